/* The tensors that a graph keeps: which of them are weights, and writing them back. */
#include <stdlib.h>

#include "extras/onnx/graph/layers.h"

/* Backwards, so that whatever decides a value that is read is read too. */
static void find_uses(struct graph *graph)
{
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const struct node *node = graph->nodes[index];
        bool is_read = false;
        for (int i = 0; i < node->out_count; i++)
            is_read |= node->out[i] != NO_SLOT && graph->slots[node->out[i]].is_read;
        for (int i = 0; i < node->count; i++) {
            if (node->in[i] == NO_SLOT) continue;
            struct slot *slot = &graph->slots[node->in[i]];
            slot->last_use = slot->is_captured ? INT_MAX : (int)max64(slot->last_use, index);
            if (has_bit(node->row->describes, i)) continue;
            slot->is_read |= !slot->varies && (is_read || has_bit(node->row->reads, i));
            slot->is_statistic |= has_bit(node->row->statistics, i);
            slot->is_parameter |= has_bit(node->row->parameters, i);
        }
    }
    for (int i = 0; i < graph->port_counts[OUTPUTS]; i++)
        graph->slots[graph->ports[OUTPUTS][i].slot].last_use = INT_MAX;
}

/* ---- Weights ---- */

enum { LONGEST_NAME = 480 };

/* A Constant of one element is most often a number in a formula. */
static bool can_be_weight(const struct slot *slot)
{
    tg_tensor *x = slot->tensor;
    return slot->name && !slot->is_read && is_float(tg_dtype_of(x)) && rank_of(x) > 0 &&
           (!slot->is_node || slot->is_parameter || tg_size(x) > 1);
}

static tg_status settle_constant(struct graph *graph, struct slot *slot, struct names *taken)
{
    tg_tensor *x = slot->tensor;
    if (slot->proto) tgi_onnx_drop_elements(slot->proto);
    if (!can_be_weight(slot)) {
        if (stays_on_host(slot, x)) slot->elements = tg_data(x);
        return TG_OK;
    }
    /* Converters join the names of all the layers that they fuse, and two branches may use one name. */
    char name[LONGEST_NAME + 16];
    tgi_format(name, LONGEST_NAME + 1, "%s", slot->name);
    if (!same_text(printable(name), slot->name) || strchr(name, '~') ||
        tgi_onnx_look_up(taken, name, &(int){0})) {
        tgi_append(name, sizeof name, "~%d", (int)(slot - graph->slots));
        slot->name = NULL;
    }
    if (tgi_onnx_bind(taken, slot->name, 0)) return tg_error();
    tg_tensor *variable = (slot->is_statistic ? tg_nn_buffer : tg_nn_parameter_from)(graph->weights, name, x);
    if (!variable) return tg_error();
    tg_dispose(x);
    slot->tensor = variable;
    slot->is_weight = true;
    return TG_OK;
}

static const char *weight_name(const struct graph *graph, int slot)
{
    return slot != NO_SLOT && graph->slots[slot].is_weight ? graph->slots[slot].name : NULL;
}

/* By its bias, which the next node may add, or else by what the file says. A path lacks the modules that were
 * not called themselves, such as lists. */
static struct layer_name layer_at(const struct graph *graph, int index)
{
    const struct node *node = graph->nodes[index],
                      *next = graph->nodes[min64(index + 1, graph->node_count - 1)];
    bool adds = same_text(next->row->name, "Add") && (next->in[0] == *node->out || next->in[1] == *node->out);
    const char *bias = node->count > 2 ? weight_name(graph, node->in[2])
                       : adds          ? weight_name(graph, next->in[next->in[0] == *node->out])
                                       : NULL;
    const char *dot = bias ? strrchr(bias, '.') : NULL;
    struct layer_name layer = tgi_onnx_layer_of(node->proto);
    size_t length = strlen(layer.text);
    const char *last = strrchr(layer.text, '.');
    if (last) length = strlen(++last);
    if (dot && same_text(dot, ".bias") && (size_t)(dot - bias) >= length &&
        strncmp(dot - length, last ? last : layer.text, length) == 0)
        tgi_format(layer.text, sizeof layer.text, "%.*s", (int)(dot - bias), bias);
    return layer;
}

/* A weight that has lost its layer's name gets a second one. That is not PyTorch's, which would let a state
 * dict put a matrix where its transpose belongs. */
static tg_status name_by_layer(struct graph *graph, int index, const struct names *taken)
{
    const struct node *node = graph->nodes[index];
    for (int i = 0; i < node->count; i++) {
        const char *own = weight_name(graph, node->in[i]);
        if (!own || !names_no_layer(own) ||
            !(has_bit(node->row->parameters, i) || strncmp(own, "onnx::", strlen("onnx::")) == 0))
            continue;
        char name[LONGEST_NAME + 1];
        struct layer_name layer = layer_at(graph, index);
        if (!*layer.text || tgi_format(name, sizeof name, "%s.%s", printable(layer.text), own) > LONGEST_NAME ||
            tgi_onnx_look_up(taken, name, &(int){0}))
            continue;
        if (tg_model_tie(graph->weights, name, own) || !tg_model_get(graph->weights, name)) return tg_error();
        graph->slots[node->in[i]].name = NULL;
    }
    return TG_OK;
}

tg_status tgi_onnx_settle_slots(struct graph *graph)
{
    find_uses(graph);
    struct names taken = {0};
    bool has_failed = !(graph->weights = tg_model_new(0));
    for (int i = 0; i < graph->slot_count && !has_failed; i++)
        has_failed = graph->slots[i].tensor && settle_constant(graph, &graph->slots[i], &taken);
    for (int i = 0; i < graph->node_count && !has_failed && is_from_pytorch(graph); i++)
        has_failed = name_by_layer(graph, i, &taken);
    tgi_onnx_free_names(&taken);
    return has_failed ? tg_error() : tg_model_set_training(graph->weights, false);
}

/* ---- After loading ---- */

tg_status tgi_onnx_pin_input(struct graph *graph, const char *name, tg_tensor *value)
{
    struct port *port = graph->ports[INPUTS];
    int rest = graph->port_counts[INPUTS];
    while (rest > 0 && !same_text(port->name, name)) port++, rest--;
    if (rest == 0)
        return tg_fail(TG_ERROR_ARGUMENT, "the model has no input '%s', or it is pinned already", name);
    const void *elements = tgi_onnx_check_fit(port, INPUTS, value) ? NULL : tg_data(value);
    if (!elements) return tg_error();
    struct slot *slot = &graph->slots[port->slot];
    tg_scope_begin();
    slot->tensor = tg_keep(tg_from_data(tg_dtype_of(value), tg_shape(value), elements));
    tg_scope_end();
    if (!slot->tensor) return tg_error();
    if (stays_on_host(slot, value)) slot->elements = tg_data(slot->tensor);
    memmove(port, port + 1, (size_t)(rest - 1) * sizeof *port);
    graph->port_counts[INPUTS]--;
    return TG_OK;
}

tg_status tgi_onnx_write_graph(struct graph *graph, const char *path)
{
    tg_status status = TG_OK;
    tg_scope_begin();
    for (int i = 0; i < graph->slot_count && status == TG_OK; i++) {
        const struct slot *slot = &graph->slots[i];
        if (!slot->proto) continue;
        tg_tensor *x = is_int8(slot->proto) ? tg_cast(slot->tensor, TG_UINT8) : slot->tensor;
        const void *elements = tg_data(x);
        if (elements)
            slot->proto->raw_data = (ProtobufCBinaryData){bytes_in(x), (uint8_t *)(uintptr_t)elements};
        else
            status = tg_error();
    }
    if (status == TG_OK) status = tgi_onnx_write_model(graph->proto, path);
    tg_scope_end();
    for (int i = 0; i < graph->slot_count; i++)
        if (graph->slots[i].proto) graph->slots[i].proto->raw_data = (ProtobufCBinaryData){0};
    return status;
}

void tgi_onnx_free_graph(struct graph *graph)
{
    if (!graph) return;
    for (int i = 0; i < graph->slot_count; i++)
        if (!graph->slots[i].is_weight) tg_dispose(graph->slots[i].tensor);
    for (int i = 0; i < graph->node_count; i++) free(graph->nodes[i]);
    for (int i = 0; i < graph->default_count; i++)
        onnx__attribute_proto__free_unpacked(graph->defaults[i], NULL);
    onnx__model_proto__free_unpacked(graph->proto, NULL);
    tg_model_free(graph->weights);
    free(graph->slots);
    free(graph->nodes);
    free(graph->defaults);
    free(graph->ports[INPUTS]);
    free(graph->ports[OUTPUTS]);
    free(graph);
}
