/* A graph while it runs. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_RUN_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_RUN_H

#include "extras/onnx/graph/graph.h"

/* What a slot holds. */
struct operand {
    tg_tensor *tensor;
    bool is_channels_last, is_known;
    bool is_ours;         /* a node made it, so its last use disposes it */
    tg_tensor *table;     /* of a sequence; else NULL */
    const void *elements; /* as in a slot */
};

struct run {
    const struct graph *graph;
    struct operand *operands;
    tg_tensor **in, **out; /* of the node at hand. The second has room for twice as many */
    bool *is_known;
    bool is_traced; /* the node at hand */
    double steps;   /* for which the node at hand stands, in the loops that are being traced */
    double work;    /* of all blocks so far */
};

struct operand tgi_onnx_operand_at(const struct run *run, int slot);
tg_status tgi_onnx_set_operand(const struct run *run, int slot, struct operand x);

/* In ONNX's layout. Fails for a sequence. */
tg_tensor *tgi_onnx_tensor_of(struct operand x);

static inline void let_go(const struct operand *x)
{
    if (!x->is_ours) return;
    tg_dispose(x->tensor);
    tg_dispose(x->table);
}

tg_status tgi_onnx_run_nodes(struct run *run, int first, int end);

/* An If, a Loop or a Scan. */
tg_status tgi_onnx_run_control(struct run *run, const struct node *node);

#endif
