/* What an ONNX operator is: a row of a table, with a short function over ordinary ops. */
#ifndef TAPEGRAD_EXTRAS_ONNX_OPERATORS_OPERATOR_H
#define TAPEGRAD_EXTRAS_ONNX_OPERATORS_OPERATOR_H

#include <limits.h>
#include <math.h>

#include "extras/onnx/file/tensors.h"

enum { NEWEST_OPSET = 26, MOST_FIXED_INPUTS = 8, ANY_COUNT = INT_MAX };

/* ONNX has images as [batch, channels, lengths...]. Once an operator has needed them with the channels last,
 * they stay so until one needs them otherwise. */
enum layout {
    AS_IN_ONNX,
    AS_IMAGE,      /* the first input and the result have the channels last */
    FOLLOWS_FIRST, /* the first input comes as it is held, and the results go back alike */
    ALL_ALIKE,     /* all inputs and the result have the channels last, if one of the highest rank has */
};

struct attribute {
    const char *name;
    Onnx__AttributeProto *value; /* whose own name may be that of a function's attribute */
};

/* A node's inputs and attributes, as its operator sees them. */
struct use {
    const struct operator_row *row;
    int64_t opset;
    const struct attribute *attributes;
    int attribute_count;
    tg_tensor **in;       /* TG_NO_TENSOR for one that is left out, up to MOST_FIXED_INPUTS at least */
    const bool *is_known; /* for each: it is the same on every run, so a compiled step may read it */
    tg_tensor **out;      /* for results after the first */
    int count, out_count;
    bool is_channels_last; /* of the inputs, as the layout says; the function may change it for the results */
    tg_tensor *table; /* TG_NO_TENSOR, unless the first input is a sequence; and then likewise for the result */
    tg_generator *generator; /* for a row that draws */
    tg_status refusal;       /* the first, which holds whatever the function goes on to do */
    char cause[320];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which a row reads well */
struct operator_row {
    const char *name;
    int since; /* the first opset of this row, which serves until that of a later row with its name */
    int least_inputs, most_inputs;

    /* Words such as "axis:i", "to:e!" and "mode:s=edge|wrap": a name, a kind, '!' if it is required, and the
     * values that are supported unless all are. The kinds are i, f, s, t and g for an integer, a float, a text,
     * a tensor and a graph, capitals for their lists, and e for an element type. A tensor becomes one more
     * input. */
    const char *attributes;

    tg_tensor *(*run)(struct use *use);
    enum layout layout;
    int more_outputs; /* that it may have after the first */

    /* Bit i stands for input i, of which it reads the elements on the host; of which it uses only the dtype and
     * shape; which is a statistic and no parameter; or which is the weight or the bias of a layer. */
    unsigned reads, describes, statistics, parameters;
    bool draws;
    enum { A_TENSOR, A_SEQUENCE, EITHER } first; /* input; the others are tensors */

    union { /* for the functions that several rows share */
        tg_tensor *(*unary)(tg_tensor *x);
        tg_tensor *(*binary)(tg_tensor *a, tg_tensor *b);
        tg_tensor *(*reduce)(tg_tensor *x, tg_dims axes, bool keep_dims);
    };
};

/* Each file of operators ends with its table, which a row with no name closes. */
extern const struct operator_row tgi_onnx_elementwise[], tgi_onnx_shapes[], tgi_onnx_indexing[],
    tgi_onnx_reductions[], tgi_onnx_products[], tgi_onnx_windows[], tgi_onnx_resizing[], tgi_onnx_norms[],
    tgi_onnx_recurrent[], tgi_onnx_sequences[], tgi_onnx_attention[], tgi_onnx_quantized[], tgi_onnx_random[],
    tgi_onnx_sampling[], tgi_onnx_signals[];

/* Some converters write an empty auto_pad for NOTSET. */
#define WINDOW "auto_pad:s=|NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations:I pads:I strides:I "
#define CONVOLUTION WINDOW "kernel_shape:I group:i "

tg_tensor *tgi_onnx_run_conv(struct use *use);

/* NULL if there is none. */
const struct operator_row *tgi_onnx_find_operator(const char *name, int64_t opset);

/* Fails the node, and returns NULL. */
tg_tensor *tgi_onnx_refuse(struct use *use, tg_status status, const char *format, ...) TG_FORMATS(3, 4);

/* ---- Attributes, whose kinds and values have been checked ---- */

static inline Onnx__AttributeProto *find_attribute(const struct attribute *attributes, int count,
                                                   const char *name)
{
    for (int i = 0; i < count; i++)
        if (same_text(attributes[i].name, name)) return attributes[i].value;
    return NULL;
}

static inline const Onnx__AttributeProto *attribute_of(const struct use *use, const char *name)
{
    return find_attribute(use->attributes, use->attribute_count, name);
}

static inline int64_t int_of(const struct use *use, const char *name, int64_t fallback)
{
    return attribute_of(use, name) ? attribute_of(use, name)->i : fallback;
}

static inline double float_of(const struct use *use, const char *name, double fallback)
{
    return attribute_of(use, name) ? (double)attribute_of(use, name)->f : fallback;
}

static inline bool text_is(const struct use *use, const char *name, const char *text)
{
    return attribute_of(use, name) && bytes_spell(attribute_of(use, name)->s, text);
}

/* ---- Numbers on the host. After a refusal they are harmless. ---- */

/* Integers that were an attribute in early opsets, or are an input. They last as long as the node's scope. */
struct list {
    const int64_t *at;
    int64_t count;
    bool is_given;
};
enum { NO_INPUT = -1 };
struct list tgi_onnx_list(struct use *use, const char *attribute, int input);

/* The same for at most TG_MAX_RANK of them. */
tg_dims tgi_onnx_dims(struct use *use, const char *attribute, int input);

/* The same for distinct axes of a tensor of that rank, counted from 0. */
tg_dims tgi_onnx_axes(struct use *use, const char *attribute, int input, int rank);

/* The only element of an input. */
double tgi_onnx_number(struct use *use, int input, double fallback);

/* An axis of a tensor of that rank, counted from 0. */
int tgi_onnx_axis(struct use *use, int64_t axis, int rank);

/* Refuses the node unless the input has a rank from least to most. */
bool tgi_onnx_has_rank(struct use *use, int input, int least, int most);

/* ---- Shapes and layouts ---- */

static inline bool is_present(const tg_tensor *x) { return x != TG_NO_TENSOR; }
static inline int rank_of(tg_tensor *x) { return tg_shape(x).count; }

static inline int axis_attribute(struct use *use, int64_t fallback)
{
    return tgi_onnx_axis(use, int_of(use, "axis", fallback), rank_of(use->in[0]));
}

/* Where the first input has ONNX's axis. */
static inline int held_axis(const struct use *use, int64_t axis)
{
    if (!use->is_channels_last || axis == 0) return (int)axis;
    return axis == 1 ? rank_of(use->in[0]) - 1 : (int)axis - 1;
}

/* The first input's shape, as ONNX has it. */
static inline tg_dims onnx_shape(const struct use *use)
{
    tg_dims held = tg_shape(use->in[0]), shape = held;
    for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = held.at[held_axis(use, axis)];
    return shape;
}

static inline tg_dims repeated(int count, int64_t number)
{
    tg_dims dims = {count};
    for (int i = 0; i < count; i++) dims.at[i] = number;
    return dims;
}

static inline tg_dims axes_between(int first, int end)
{
    tg_dims axes = {0};
    for (int axis = first; axis < end; axis++) axes.at[axes.count++] = axis;
    return axes;
}

static inline int64_t product_between(const tg_dims *shape, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) product *= shape->at[axis];
    return product;
}

/* tg_transpose, which copies nothing if only axes of length 1 move. */
tg_tensor *tgi_onnx_permute(tg_tensor *x, tg_dims perm);

/* Takes one axis to another place. */
tg_tensor *tgi_onnx_move_axis(tg_tensor *x, int from, int to);

static inline tg_tensor *channels_last(tg_tensor *x) { return tgi_onnx_move_axis(x, 1, rank_of(x) - 1); }
static inline tg_tensor *channels_first(tg_tensor *x) { return tgi_onnx_move_axis(x, rank_of(x) - 1, 1); }

static inline tg_tensor *part_along(tg_tensor *x, int axis, int64_t first, int64_t count)
{
    tg_dims begin = repeated(axis + 1, 0), size = repeated(axis + 1, -1);
    begin.at[axis] = first;
    size.at[axis] = count;
    return tg_slice(x, begin, size);
}

static inline tg_tensor *padded_along(tg_tensor *x, int axis, int64_t before, int64_t after, double value)
{
    tg_dims befores = repeated(rank_of(x), 0), afters = befores;
    befores.at[axis] = before;
    afters.at[axis] = after;
    return before || after ? tg_pad(x, befores, afters, value) : x;
}

/* A vector, shaped to broadcast along that axis of a tensor of that rank. */
static inline tg_tensor *laid_along(tg_tensor *x, int axis, int rank)
{
    tg_dims shape = repeated(rank - axis, 1);
    shape.at[0] = tg_size(x);
    return tg_reshape(x, shape);
}

static inline tg_tensor *in_dtype(tg_tensor *x, tg_dtype dtype)
{
    return tg_dtype_of(x) == dtype ? x : tg_cast(x, dtype);
}

static inline tg_tensor *like_first(const struct use *use, tg_tensor *y)
{
    return in_dtype(y, tg_dtype_of(use->in[0]));
}

/* For an op that takes floats alone. */
static inline tg_tensor *as_float(tg_tensor *x)
{
    return is_float(tg_dtype_of(x)) ? x : tg_cast(x, TG_FLOAT64);
}

static inline tg_tensor *whole(int64_t number) { return tg_from_data(TG_INT64, TG_NO_DIMS, &number); }
static inline tg_tensor *counting(int64_t count) { return tg_range(TG_INT64, 0, (double)count, 1); }

#endif
