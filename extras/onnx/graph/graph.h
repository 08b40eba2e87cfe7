/* A loaded model: one flat list of nodes over numbered slots, with its functions inlined. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_GRAPH_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_GRAPH_H

#include "extras/onnx/operators/operator.h"

enum { NO_SLOT = -1 };

struct slot {
    tg_tensor *tensor;        /* of a constant or a weight; else NULL */
    Onnx__TensorProto *proto; /* that it came from, if any */
    const void *elements; /* of a constant that each run takes from the host, so that a capture may read it */
    const char *name;     /* of a constant that could be a weight */
    int last_use;         /* by that node */
    bool varies;          /* with the elements of the model's inputs */
    bool is_read;         /* on the host, or decides what is */
    bool is_captured;     /* by a block, from outside it */
    bool is_statistic, is_parameter; /* to some node */
    bool is_int8;                    /* held as int32 */
    bool is_node;                    /* a Constant */
    bool is_weight;                  /* its tensor belongs to the weights */
};

/* The graph of an If, a Loop or a Scan, whose nodes follow that one. */
struct block {
    const Onnx__GraphProto *proto;
    int first, end;  /* nodes. That at the end never runs: its inputs are the results */
    int first_input; /* of consecutive slots */
};

struct node {
    const Onnx__NodeProto *proto;
    const struct operator_row *row; /* which has no function if there are blocks */
    struct block blocks[2];
    int64_t opset;
    int *in, *out; /* any may be NO_SLOT */
    int count, out_count, attribute_count;
    struct attribute attributes[];
};

/* An input or an output. */
struct port {
    const char *name;
    tg_dtype dtype;
    tg_dims shape;
    int slot;
};

enum side { INPUTS, OUTPUTS };

struct graph {
    Onnx__ModelProto *proto;
    Onnx__AttributeProto **defaults; /* of functions, which the schema leaves as bytes */
    struct node **nodes;
    struct slot *slots;
    struct port *ports[2];
    int default_count, node_count, slot_count, port_counts[2];
    int widest; /* the most inputs or outputs of a node */
    tg_model *weights;
};

/* Takes over the message, which may be NULL after a failure. External data lies beside the path, if there is
 * one. Also lists the ports, and what is not supported, on the stream unless that is NULL. NULL on failure. */
struct graph *tgi_onnx_load_graph(Onnx__ModelProto *model, const char *path, FILE *stream);
void tgi_onnx_free_graph(struct graph *graph);

/* Sorts the constants of a graph whose nodes are complete into weights and the rest, and finds the last uses.
 */
tg_status tgi_onnx_settle_slots(struct graph *graph);

tg_status tgi_onnx_write_graph(struct graph *graph, const char *path);

/* Makes an input a constant. */
tg_status tgi_onnx_pin_input(struct graph *graph, const char *name, tg_tensor *value);

/* The inputs are tensors. On failure the outputs may hold anything. */
tg_status tgi_onnx_run_graph(const struct graph *graph, bool is_traced, tg_tensor *const *inputs,
                             tg_tensor **outputs);

/* Fails unless x is as the port says. */
tg_status tgi_onnx_check_fit(const struct port *port, enum side side, tg_tensor *x);

/* For messages: "node 'conv1'", or "the node of 'y'" for one with no name; and "float32[?, 3]". */
struct label {
    char text[TG_MAX_RANK * 22 + 16];
};
struct label tgi_onnx_node_label(const Onnx__NodeProto *node);
struct label tgi_onnx_tensor_label(tg_dtype dtype, tg_dims shape);

/* Whether each use of a tensor that is the same on every run copies it from the host. */
static inline bool stays_on_host(const struct slot *slot, tg_tensor *x)
{
    enum { MOST_BYTES_TO_COPY = 1024 };
    return slot->is_read || bytes_in(x) <= MOST_BYTES_TO_COPY;
}

static inline bool has_bit(unsigned bits, int index) { return index < MOST_FIXED_INPUTS && bits >> index & 1; }

#endif
