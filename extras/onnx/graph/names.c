#include "extras/onnx/graph/names.h"

#include <search.h>
#include <stdlib.h>

/* ---- Values ---- */

struct binding {
    const char *name;
    int slot;
};

static int compare_bindings(const void *a, const void *b)
{
    return strcmp(((const struct binding *)a)->name, ((const struct binding *)b)->name);
}

tg_status tgi_onnx_bind(struct names *names, const char *name, int slot)
{
    if (!*text_or_empty(name)) return TG_OK;
    struct binding *binding = tgi_onnx_alloc(1, sizeof *binding);
    if (!binding) return TG_ERROR_MEMORY;
    *binding = (struct binding){name, slot};
    void **found = tsearch(binding, &names->tree, compare_bindings);
    if (found && *found == binding) return TG_OK;
    free(binding);
    return found ? tg_fail(TG_ERROR_FORMAT, "it defines '%s' twice", name)
                 : tg_fail(TG_ERROR_MEMORY, "out of memory");
}

bool tgi_onnx_look_up(const struct names *names, const char *name, int *slot)
{
    *slot = NO_SLOT;
    for (; *name && names; names = names->outer) {
        void **found = tfind(&(struct binding){name}, &names->tree, compare_bindings);
        if (!found) continue;
        *slot = ((const struct binding *)*found)->slot;
        return true;
    }
    return !*name;
}

void tgi_onnx_free_names(struct names *names) { tdestroy(names->tree, free); }

/* ---- Functions ---- */

/* Fields that not every release of the schema has, and that schema.sed therefore takes out of all. */
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };

static int compare_functions(const void *first, const void *second)
{
    const struct function *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    if (order == 0) order = strcmp(a->domain, b->domain);
    if (order == 0) order = (a->overload.len > b->overload.len) - (a->overload.len < b->overload.len);
    return order || a->overload.len == 0 ? order : memcmp(a->overload.data, b->overload.data, a->overload.len);
}

static struct function key_of(const char *domain, const char *name, const ProtobufCMessage *message,
                              uint32_t field)
{
    struct function key = {is_onnx_domain(domain) ? "" : domain, text_or_empty(name)};
    tgi_onnx_find_newer(message, field, &(unsigned){0}, &key.overload);
    return key;
}

static tg_status read_defaults(struct function *function, struct graph *graph, int *messages)
{
    ProtobufCBinaryData bytes;
    function->first_default = graph->default_count;
    for (unsigned next = 0; tgi_onnx_find_newer(&function->proto->base, FUNCTION_DEFAULTS, &next, &bytes);) {
        if (function->default_count++ == MOST_ATTRIBUTES)
            return tg_fail(TG_ERROR_FORMAT, "the function '%s' has more than %d attributes", function->name,
                           MOST_ATTRIBUTES);
        if (tgi_onnx_grow(&graph->defaults, graph->default_count, sizeof(void *)) ||
            !(graph->defaults[graph->default_count] =
                  tgi_onnx_unpack(&onnx__attribute_proto__descriptor, bytes, messages)))
            return tg_error();
        graph->default_count++;
    }
    return TG_OK;
}

tg_status tgi_onnx_list_functions(struct functions *functions, struct graph *graph)
{
    const Onnx__ModelProto *model = graph->proto;
    int64_t opset = opset_among(model->opset_import, model->n_opset_import, 0);
    struct function *all = tgi_onnx_alloc(model->n_functions, sizeof *all);
    if (!all) return TG_ERROR_MEMORY;
    *functions = (struct functions){all, model->n_functions};
    int messages = 0;
    for (size_t i = 0; i < functions->count; i++) {
        Onnx__FunctionProto *proto = model->functions[i];
        all[i] = key_of(proto->domain, proto->name, &proto->base, FUNCTION_OVERLOAD);
        all[i].proto = proto;
        all[i].opset = opset_among(proto->opset_import, proto->n_opset_import, opset);
        if (read_defaults(&all[i], graph, &messages)) return tg_error();
    }
    qsort(all, functions->count, sizeof *all, compare_functions);
    for (size_t i = 1; i < functions->count; i++)
        if (compare_functions(&all[i - 1], &all[i]) == 0)
            return tg_fail(TG_ERROR_FORMAT, "it defines the function '%s' twice", all[i].name);
    return TG_OK;
}

struct function *tgi_onnx_find_function(const struct functions *functions, const Onnx__NodeProto *node)
{
    struct function key = key_of(node->domain, node->op_type, &node->base, NODE_OVERLOAD);
    return bsearch(&key, functions->sorted, functions->count, sizeof key, compare_functions);
}
