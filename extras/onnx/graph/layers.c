#include "extras/onnx/graph/layers.h"

#include <stdlib.h>

/* ---- Which layer a node is of ---- */

/* A node may be asked many times, so one with longer texts or more entries says nothing. */
enum { LONGEST_TEXT = 2048, MOST_ENTRIES = 16 };

/* From "/blocks.0/mlp/mlp.2/MatMul", where the child of a list repeats the list's name. */
static struct layer_name layer_in_path(const char *path)
{
    struct layer_name layer = {""};
    if (strnlen(path, LONGEST_TEXT) == LONGEST_TEXT) return layer;
    for (const char *part = path, *end = NULL; *part == '/' && (end = strchr(++part, '/')); part = end) {
        size_t length = (size_t)(end - part);
        if (strncmp(end + 1, part, length) != 0 || end[1 + length] != '.')
            tgi_append(layer.text, sizeof layer.text, "%s%.*s", *layer.text ? "." : "", (int)length, part);
    }
    return layer;
}

/* From "['', 'blocks.0', 'blocks.0.mlp', 'linear']", where the last is the operation. */
static bool find_in_scopes(const Onnx__NodeProto *node, struct layer_name *layer)
{
    enum { NODE_METADATA = 9, KEY_START = 2 };
    static const char key[] = "pkg.torch.onnx.name_scopes";
    ProtobufCBinaryData entry;
    if (node->base.n_unknown_fields > MOST_ENTRIES) return false;
    for (unsigned next = 0; tgi_onnx_find_newer(&node->base, NODE_METADATA, &next, &entry);) {
        if (entry.len < KEY_START + strlen(key) || entry.len > LONGEST_TEXT ||
            memcmp(entry.data + KEY_START, key, strlen(key)) != 0)
            continue;
        size_t quotes[4], count = 0;
        for (size_t at = entry.len; at-- > 0 && count < 4;)
            if (entry.data[at] == '\'') quotes[count++] = at;
        if (count < 4) return false;
        tgi_format(layer->text, sizeof layer->text, "%.*s", (int)(quotes[2] - quotes[3] - 1),
                   (const char *)entry.data + quotes[3] + 1);
        return true;
    }
    return false;
}

struct layer_name tgi_onnx_layer_of(const Onnx__NodeProto *node)
{
    struct layer_name layer;
    return find_in_scopes(node, &layer) ? layer : layer_in_path(text_or_empty(node->name));
}

/* The second call of "fc" is "fc_1". */
static bool is_call_of(const char *first, const char *later)
{
    for (; *first || *later; first++, later++) {
        if (*later == '_' && (!*first || *first == '.')) later += 1 + strspn(later + 1, "0123456789");
        if (*first != *later || !*first) break;
    }
    return *first == *later;
}

static bool is_within(const char *inner, const char *outer, size_t length)
{
    return strncmp(inner, outer, length) == 0 && (inner[length] == '.' || !inner[length]);
}

/* ---- Giving each its own ---- */

struct separator {
    struct loader *loader;
    Onnx__GraphProto *graph;
    struct names initializers;  /* of floats, with their places */
    struct names users, shared; /* the first node that reads each name, and the second */
};

static tg_status list_names(struct separator *self)
{
    const Onnx__GraphProto *graph = self->graph;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *proto = graph->initializer[i];
        if (proto->n_dims > 0 && is_float(tgi_onnx_dtype_of_type(proto->data_type)) &&
            tgi_onnx_bind(&self->initializers, proto->name, (int)i))
            return tg_error();
    }
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0;
             !same_text(text_or_empty(graph->node[i]->op_type), "Identity") && j < graph->node[i]->n_input;
             j++) {
            const char *name = graph->node[i]->input[j];
            struct names *names =
                tgi_onnx_look_up(&self->users, name, &(int){0}) ? &self->shared : &self->users;
            if (!tgi_onnx_look_up(names, name, &(int){0}) && tgi_onnx_bind(names, name, (int)i))
                return tg_error();
        }
    return TG_OK;
}

static int place_in(const struct names *names, const char *name)
{
    int place = NO_SLOT;
    tgi_onnx_look_up(names, name, &place);
    return place;
}

static struct layer_name first_layer_with(const struct separator *self, const char *name)
{
    int user = place_in(&self->users, name);
    return user == NO_SLOT ? (struct layer_name){""} : tgi_onnx_layer_of(self->graph->node[user]);
}

static tg_status add_copy(struct separator *self, int place, const char *name)
{
    Onnx__GraphProto *graph = self->graph;
    Onnx__TensorProto original = *graph->initializer[place];
    original.name = (char *)(uintptr_t)name;
    ProtobufCBinaryData bytes = {onnx__tensor_proto__get_packed_size(&original)};
    if (tgi_onnx_spend(self->loader, 1 + bytes.len / BYTES_PER_PART) ||
        !(bytes.data = tgi_onnx_alloc(bytes.len, 1)))
        return tg_error();
    onnx__tensor_proto__pack(&original, bytes.data);
    Onnx__TensorProto *copy = tgi_onnx_unpack(&onnx__tensor_proto__descriptor, bytes, &(int){0});
    free(bytes.data);
    if (!copy) return tg_error();
    graph->initializer[graph->n_initializer++] = copy;
    return tgi_onnx_bind(&self->initializers, copy->name, (int)graph->n_initializer - 1);
}

/* The older exporter leaves an Identity under the name of each weight that it has merged. Gives the place of
 * what such a node copies, or NO_SLOT. */
static int merged_by(const struct separator *self, const Onnx__NodeProto *node)
{
    if (!same_text(text_or_empty(node->op_type), "Identity") || node->n_input != 1 || node->n_output != 1 ||
        !*node->output[0])
        return NO_SLOT;
    int place = place_in(&self->initializers, *node->input);
    if (place == NO_SLOT || !names_no_layer(*node->output)) return place;
    struct layer_name later = first_layer_with(self, *node->output), bias;
    tgi_format(bias.text, sizeof bias.text, "%s.bias", later.text);
    struct layer_name first = first_layer_with(self, *node->input);
    bool has_own_bias = !same_text(first.text, later.text) && place_in(&self->users, bias.text) != NO_SLOT;
    return !has_own_bias && is_call_of(first.text, later.text) ? NO_SLOT : place;
}

/* The newer one merges small weights with no trace but that another layer reads them. */
static bool is_of_another(const struct separator *self, const Onnx__TensorProto *weight, const char *layer)
{
    enum { MOST_MERGED = 1024 };
    double size = 1;
    for (size_t axis = 0; axis < weight->n_dims; axis++) size *= (double)weight->dims[axis];
    const char *name = weight->name, *dot = strrchr(name, '.');
    if (size > MOST_MERGED || !*layer || place_in(&self->shared, name) == NO_SLOT) return false;
    if (!dot)
        return strncmp(name, "val_", strlen("val_")) == 0 && size > 1 &&
               !same_text(first_layer_with(self, name).text, layer);
    return !is_within(name, layer, strlen(layer)) && !is_within(layer, name, (size_t)(dot - name));
}

/* The trees point to the old names, so those are kept in `old` until the end. */
static tg_status separate_inputs(struct separator *self, Onnx__NodeProto *node, char ***old)
{
    struct layer_name layer = {""};
    for (size_t i = 0, has_looked = 0; i < node->n_input; i++) {
        int place = place_in(&self->initializers, node->input[i]);
        if (place != NO_SLOT && !has_looked++) find_in_scopes(node, &layer);
        if (place == NO_SLOT || !is_of_another(self, self->graph->initializer[place], layer.text)) continue;
        size_t size = strlen(layer.text) + strlen(node->input[i]) + 2;
        char *name = tgi_onnx_alloc(size, 1);
        if (!name) return TG_ERROR_MEMORY;
        tgi_format(name, size, "%s.%s", layer.text, *(*old)++ = node->input[i]);
        node->input[i] = name;
        if (place_in(&self->initializers, name) == NO_SLOT && add_copy(self, place, name)) return tg_error();
    }
    return TG_OK;
}

static tg_status separate(struct separator *self, char **old, bool *is_dropped)
{
    if (list_names(self)) return tg_error();
    for (size_t i = 0; i < self->graph->n_node; i++) {
        Onnx__NodeProto *node = self->graph->node[i];
        int place = merged_by(self, node);
        if ((is_dropped[i] = place != NO_SLOT) ? add_copy(self, place, *node->output)
                                               : separate_inputs(self, node, &old))
            return tg_error();
    }
    return TG_OK;
}

tg_status tgi_onnx_separate_layers(struct loader *loader)
{
    Onnx__GraphProto *graph = loader->graph->proto->graph;
    if (!is_from_pytorch(loader->graph)) return TG_OK;
    size_t inputs = 0, kept = 0;
    for (size_t i = 0; i < graph->n_node; i++) inputs += graph->node[i]->n_input;
    if (tgi_onnx_spend(loader, inputs)) return TG_ERROR_FORMAT;
    void *longer = reallocarray((void *)graph->initializer, graph->n_initializer + inputs + 1, sizeof(void *));
    if (!longer) return tg_fail(TG_ERROR_MEMORY, "out of memory");
    graph->initializer = longer;
    char **old = tgi_onnx_alloc(1, inputs * sizeof(char *) + graph->n_node);
    if (!old) return TG_ERROR_MEMORY;
    bool *is_dropped = (bool *)(old + inputs);
    struct separator self = {loader, graph};
    tg_status status = separate(&self, old, is_dropped);
    tgi_onnx_free_names(&self.initializers), tgi_onnx_free_names(&self.users),
        tgi_onnx_free_names(&self.shared);
    for (size_t i = 0; i < inputs; i++) free(old[i]);
    for (size_t i = 0; i < graph->n_node; i++)
        is_dropped[i] ? onnx__node_proto__free_unpacked(graph->node[i], NULL)
                      : (void)(graph->node[kept++] = graph->node[i]);
    graph->n_node = kept;
    free((void *)old);
    return status;
}
