/* A graph while it is being loaded: its slots, their names, and its nodes. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_BUILDER_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_BUILDER_H

#include "extras/onnx/graph/names.h"
#include "extras/onnx/graph/support.h"

enum {
    MOST_PARTS = 1 << 22, /* nodes, and their inputs, outputs and attributes, with functions inlined */
    BYTES_PER_PART = 256, /* of a function's constants and names, which count at each call */
};

struct loader {
    struct graph *graph;
    struct folder folder;
    struct functions functions;
    struct gaps gaps;
    size_t parts;
};

/* A graph, a branch, a loop's body or the call of a function, while its nodes are added. */
struct frame {
    struct names names;
    int64_t opset;
    int depth;
    const struct function *function;   /* NULL outside any */
    const struct attribute *arguments; /* of its call */
    int argument_count;
    int block_start; /* the first slot of the innermost block, which must not dispose the earlier ones */
};

/* A node of the file, with the attributes that it has in its frame. */
struct site {
    Onnx__NodeProto *proto;
    struct attribute attributes[MOST_ATTRIBUTES];
    int attribute_count;
};

/* Fails once there are too many. */
tg_status tgi_onnx_spend(struct loader *loader, size_t parts);

tg_status tgi_onnx_add_slot(struct graph *graph, struct slot slot, int *index);
tg_status tgi_onnx_bind_name(struct loader *loader, struct frame *frame, const char *name, int slot);

/* Unless it is needed, a name may stand for NO_SLOT. */
tg_status tgi_onnx_find_slot(struct loader *loader, const struct frame *frame, const char *name, bool is_needed,
                             int *slot);

/* Ends a scope in which x was made. */
tg_status tgi_onnx_keep_constant(struct loader *loader, const struct frame *frame, tg_tensor *x,
                                 Onnx__TensorProto *proto, int *slot);

tg_status tgi_onnx_add_constant(struct loader *loader, const struct frame *frame, Onnx__TensorProto *proto,
                                const char *where, int *slot);
tg_status tgi_onnx_add_initializers(struct loader *loader, struct frame *frame, const Onnx__GraphProto *graph);

/* Its slots are for the caller to fill. NULL on failure. */
struct node *tgi_onnx_add_node(struct graph *graph, const struct site *site, const struct operator_row *row,
                               int count, int out_count);

/* Gives each output a new slot; they are consecutive. */
tg_status tgi_onnx_add_outputs(struct loader *loader, struct frame *frame, const Onnx__NodeProto *proto,
                               bool varies);

#endif
