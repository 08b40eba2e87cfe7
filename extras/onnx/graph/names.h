/* What the names in a file stand for: values, and functions. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_NAMES_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_NAMES_H

#include "extras/onnx/graph/graph.h"

/* ---- Values ---- */

/* Those of a graph or a function. Starts as zeros, but for `outer`. */
struct names {
    void *tree;                /* of bindings, for tsearch: no choice of names can make it slow */
    const struct names *outer; /* of the graph around a branch */
};

/* Fails if the name has a slot already. The empty name stands for nothing. */
tg_status tgi_onnx_bind(struct names *names, const char *name, int slot);

/* Whether the name has a slot, which is NO_SLOT for the empty one. */
bool tgi_onnx_look_up(const struct names *names, const char *name, int *slot);

void tgi_onnx_free_names(struct names *names);

/* ---- Functions ---- */

struct function {
    const char *domain, *name;
    ProtobufCBinaryData overload;
    Onnx__FunctionProto *proto;
    int64_t opset;
    int first_default, default_count; /* among the graph's */
    bool is_being_inlined;
};

struct functions {
    struct function *sorted;
    size_t count;
};

/* Also gives the graph their attributes' defaults. The caller frees `sorted`, even on failure. */
tg_status tgi_onnx_list_functions(struct functions *functions, struct graph *graph);

/* The one that a node calls; else NULL. */
struct function *tgi_onnx_find_function(const struct functions *functions, const Onnx__NodeProto *node);

static inline bool is_onnx_domain(const char *domain)
{
    return !*text_or_empty(domain) || same_text(domain, "ai.onnx");
}

/* That of ONNX's own operators among the imports. */
static inline int64_t opset_among(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (is_onnx_domain(imports[i]->domain)) return imports[i]->version;
    return fallback;
}

enum { MOST_ATTRIBUTES = 64 };

#endif
