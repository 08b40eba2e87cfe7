/* Writing a program's entries as an ONNX graph. Protobuf's repeated fields may simply follow each other, so
 * each node is packed as soon as it is known. After a failure, nothing here does any harm. */
#ifndef TAPEGRAD_EXTRAS_ONNX_SAVE_WRITER_H
#define TAPEGRAD_EXTRAS_ONNX_SAVE_WRITER_H

#include <tapegrad/onnx.h>

#include "extras/onnx/operators/operator.h"
#include "ops/activations/texts.h"

enum { SAVED_OPSET = 18, SAVED_IR_VERSION = 8 };

/* A tensor of the graph. One that is all zeros stands for an input that is left out. */
struct symbol {
    int id;
    tg_dtype dtype;
    tg_dims shape;          /* as the program has it */
    bool is_channels_first; /* the graph has it with the last axis second, as ONNX's images are */
    tg_tensor *constant;    /* is rearranged on the host, and written when a node needs it */
    int addition;           /* if it is not 0, there is no id yet: see tgi_onnx_settle */
};

/* The fields of a graph, while they are written. Starts as zeros. */
struct subgraph {
    FILE *stream, *outer;
    char *bytes;
    size_t size;
    ProtobufCMessageUnknownField field; /* once it has ended */
};

struct writer {
    FILE *stream, *main; /* of the graph at hand, and of the outermost, which has all constants */
    tg_status status;
    int last_id;
    struct mark {
        bool is_written;        /* of a constant */
        bool is_nearly_neutral; /* a double that ONNX Runtime takes for 0 or 1, and drops from sums and products
                                 */
        bool may_be_scaled;     /* by a number, once a runtime has dropped what does nothing */
    } * marks;                  /* by id */
    struct symbol *entries;
    int entry_count, addition_count;
    struct addition *additions;
    struct open_loop *loop, *ended; /* the innermost, and the latest */

    const tg_program_entry *entry; /* at hand */
};

/* An attribute of a node. */
struct setting {
    const char *name;
    Onnx__AttributeProto__AttributeType type;
    double number;
    tg_dims dims;
    const char *text;
    ProtobufCMessageUnknownField *graph;
};

struct new_node {
    const char *op;
    int in[MOST_FIXED_INPUTS]; /* ids */
    struct setting settings[8];
    int more_outputs; /* whose ids follow the first's */
    const int *list;  /* in place of `in` */
    int list_count;
};

/* Returns the id of the first output. */
int tgi_onnx_emit(struct writer *writer, const struct new_node *node);
#define EMIT(writer, ...) tgi_onnx_emit(writer, &(struct new_node){__VA_ARGS__})

int tgi_onnx_new_id(struct writer *writer);

/* Makes a plain symbol an input or an output of the graph at hand, and returns its id. */
enum port_side { INPUT_PORT, OUTPUT_PORT };
int tgi_onnx_declare(struct writer *writer, struct symbol x, enum port_side side);

/* The node that copies a plain symbol to an output. ONNX Runtime would drop an Identity, and so lose the input
 * of a Gemm that it has fused. */
struct new_node tgi_onnx_copy_of(struct writer *writer, struct symbol x);

/* Declares the entry at hand, which if it is an output is a copy of that id. */
struct symbol tgi_onnx_emit_port(struct writer *writer, int id);

/* Between these two, all goes into that graph, which the setting then holds until the graph is freed. */
void tgi_onnx_begin_subgraph(struct writer *writer, struct subgraph *graph);
struct setting tgi_onnx_end_subgraph(struct writer *writer, struct subgraph *graph, const char *name);
void tgi_onnx_free_subgraph(struct subgraph *graph);

struct symbol tgi_onnx_constant(struct writer *writer, tg_tensor *x);

/* The id of the symbol as it is held, which for a constant writes it. */
int tgi_onnx_id(struct writer *writer, struct symbol x);

/* These take and give symbols in the program's layout. */
struct symbol tgi_onnx_permuted(struct writer *writer, struct symbol x, tg_dims perm);
struct symbol tgi_onnx_reshaped(struct writer *writer, struct symbol x, tg_dims shape);
struct symbol tgi_onnx_cast(struct writer *writer, struct symbol x, tg_dtype dtype);

/* The same symbol, held in that way. For channels first it gains leading axes up to the rank. */
struct symbol tgi_onnx_plain(struct writer *writer, struct symbol x);
struct symbol tgi_onnx_channels_first(struct writer *writer, struct symbol x, int rank);

/* Fails for the entry at hand, with "'op' cannot be <done>". */
struct symbol tgi_onnx_cannot_be(struct writer *writer, const char *done);

/* ---- Translating an entry ---- */

/* One for each kind that a loop has. */
struct symbol tgi_onnx_begin_loop(struct writer *writer);
struct symbol tgi_onnx_loop_input(struct writer *writer);
struct symbol tgi_onnx_end_loop(struct writer *writer);
struct symbol tgi_onnx_loop_result(struct writer *writer);
void tgi_onnx_free_loops(struct writer *writer);

/* No operator works in place, so a chain of additions to slices waits for its first reader, and is then written
 * as one. This does that for the inputs of the entry at hand. */
void tgi_onnx_settle(struct writer *writer);

/* Sets of the dtypes that arithmetic_dtype gives. */
enum { WHOLES = TG_DTYPE_BIT(TG_INT32) | TG_DTYPE_BIT(TG_INT64), DOUBLES = TG_DTYPE_BIT(TG_FLOAT64) };

struct translation {
    const char *op;
    struct symbol (*write)(struct writer *writer, const char *text); /* NULL for a part of other formulas */
    const char *text;                                                /* an operator's name, or a formula */
    uint32_t dtypes;                                                 /* that it serves; 0 for all */
};

/* A row with no op closes each. */
extern const struct translation tgi_onnx_formulas[], tgi_onnx_moves[], tgi_onnx_along_axes[], tgi_onnx_layers[],
    tgi_onnx_recurrent_layers[];

/* The first row that serves, or NULL. */
static inline const struct translation *find_translation(const struct translation *row, const char *op,
                                                         tg_dtype dtype)
{
    for (; row->op; row++)
        if ((!row->dtypes || (row->dtypes & TG_DTYPE_BIT(dtype))) && same_text(row->op, op)) return row;
    return NULL;
}

/* In the grammar of tapegrad/formula.h, such as "Mul(a, sigmoid(b))", with a (or x), b and c for the ids. A
 * function, or the op that a sign stands for, is a row of tgi_onnx_formulas, an activation, or else an
 * operator, which gets the settings if _ follows its name. A number, a list_of one, or the name of one of the
 * entry's attributes, is a constant of the dtype. */
enum { LONGEST_ROW = 512 };

struct formula {
    const char *text;
    tg_dtype dtype;
    int ids[3];
    struct setting settings[3];
};

struct symbol tgi_onnx_activation(struct writer *writer, const char *formula);

int tgi_onnx_evaluate(struct writer *writer, const struct formula *formula);
#define EVALUATE(writer, ...) tgi_onnx_evaluate(writer, &(struct formula){__VA_ARGS__})

static inline struct mark mark_of(const struct writer *writer, int id)
{
    return id > 0 && !writer->status ? writer->marks[id - 1] : (struct mark){0};
}

static inline struct symbol input_of(const struct writer *writer, int index)
{
    const tg_program_entry *entry = writer->entry;
    return index < entry->input_count && entry->inputs[index] >= 0 ? writer->entries[entry->inputs[index]]
                                                                   : (struct symbol){0};
}

static inline int plain_id(struct writer *writer, struct symbol x)
{
    return tgi_onnx_id(writer, tgi_onnx_plain(writer, x));
}
static inline int plain_input(struct writer *writer, int index)
{
    return plain_id(writer, input_of(writer, index));
}
static inline int constant_id(struct writer *writer, tg_tensor *x)
{
    return tgi_onnx_id(writer, tgi_onnx_constant(writer, x));
}

static inline int dims_id(struct writer *writer, tg_dims dims)
{
    return constant_id(writer, tg_from_data(TG_INT64, TG_DIMS(dims.count), dims.at));
}

/* Shaped like the entry; the caller's last step casts it. */
static inline struct symbol result(const struct writer *writer, int id, tg_dtype dtype, bool is_channels_first)
{
    return (struct symbol){id, dtype, writer->entry->shape, is_channels_first};
}

static inline struct symbol plain_result(const struct writer *writer, int id)
{
    return result(writer, id, writer->entry->dtype, false);
}

/* Zeros if the entry lacks it. */
static inline tg_attr attr_of(const struct writer *writer, const char *name)
{
    for (int i = 0; i < writer->entry->attr_count; i++)
        if (same_text(writer->entry->attrs[i].name, name)) return writer->entry->attrs[i];
    return (tg_attr){.as.dims = {0}};
}

static inline double number_of(const struct writer *writer, const char *name)
{
    return attr_of(writer, name).as.number;
}
static inline tg_dims dims_of(const struct writer *writer, const char *name)
{
    return attr_of(writer, name).as.dims;
}

static inline int axis_of(const struct writer *writer, int rank)
{
    int axis = (int)number_of(writer, "axis");
    return axis < 0 ? axis + rank : axis;
}

static inline tg_dims axes_of(const struct writer *writer)
{
    tg_dims axes = dims_of(writer, "axes");
    int rank = input_of(writer, 0).shape.count;
    for (int i = 0; i < axes.count; i++) axes.at[i] += axes.at[i] < 0 ? rank : 0;
    return axes.count < 0 ? axes_between(0, rank) : axes;
}

/* Where a symbol is held with that axis. */
static inline int64_t place_of(struct symbol x, int64_t axis)
{
    if (!x.is_channels_first || axis == 0) return axis;
    return axis == x.shape.count - 1 ? 1 : axis + 1;
}

static inline int64_t size_of(tg_dims shape) { return product_between(&shape, 0, shape.count); }

/* ONNX does no arithmetic on bool, and little on uint8. 16-bit floats are computed in float32, as ours are. */
static inline tg_dtype arithmetic_dtype(tg_dtype dtype)
{
    if (dtype == TG_FLOAT16 || dtype == TG_BFLOAT16) return TG_FLOAT32;
    return dtype == TG_BOOL || dtype == TG_UINT8 ? TG_INT32 : dtype;
}

/* A runtime adds one term after another, so a long sum needs more digits than its result has. */
static inline tg_dtype dtype_for_sum(const struct writer *writer, int64_t terms)
{
    tg_dtype dtype = arithmetic_dtype(writer->entry->dtype);
    return dtype == TG_FLOAT32 && terms > 4096 ? TG_FLOAT64 : dtype;
}

static inline struct symbol numbers_of(struct writer *writer, int index)
{
    return tgi_onnx_cast(writer, input_of(writer, index), arithmetic_dtype(input_of(writer, index).dtype));
}

/* An input as int64. The run fails, as the op does, unless each is at least 0 and below the limit. */
static inline struct symbol indices_of(struct writer *writer, int index, int64_t limit)
{
    struct symbol x = tgi_onnx_cast(writer, input_of(writer, index), TG_INT64);
    if (!x.id || size_of(x.shape) == 0) return x;
    int id =
        EVALUATE(writer, "below(a, b)", TG_INT64, {plain_id(writer, x), constant_id(writer, whole(limit))});
    return (struct symbol){id, TG_INT64, x.shape};
}

/* It gains leading axes, unless it has that many. */
static inline struct symbol with_rank(struct writer *writer, struct symbol x, int rank)
{
    if (x.shape.count >= rank) return x;
    tg_dims shape = repeated(rank, 1);
    for (int axis = 0; axis < x.shape.count; axis++) shape.at[rank - x.shape.count + axis] = x.shape.at[axis];
    return tgi_onnx_reshaped(writer, x, shape);
}

static inline struct symbol expanded_to(struct writer *writer, struct symbol x, tg_dims shape)
{
    x = tgi_onnx_cast(writer, x, arithmetic_dtype(x.dtype));
    return (struct symbol){EMIT(writer, "Expand", {plain_id(writer, x), dims_id(writer, shape)}), x.dtype,
                           shape};
}

static inline struct symbol filled(struct writer *writer, tg_dtype dtype, tg_dims shape, double value)
{
    return expanded_to(writer, tgi_onnx_constant(writer, tg_fill(dtype, TG_NO_DIMS, value)), shape);
}

/* These have the entry's shape. */
static inline struct symbol expanded(struct writer *writer, struct symbol x)
{
    return expanded_to(writer, x, writer->entry->shape);
}

static inline struct symbol filled_with(struct writer *writer, double value)
{
    return filled(writer, writer->entry->dtype, writer->entry->shape, value);
}

static inline struct setting int_setting(const char *name, double number)
{
    return (struct setting){name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT, number};
}

static inline struct setting float_setting(const char *name, double number)
{
    return (struct setting){name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT, number};
}

static inline struct setting dims_setting(const char *name, tg_dims dims)
{
    return (struct setting){name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS, .dims = dims};
}

static inline struct setting text_setting(const char *name, const char *text)
{
    return (struct setting){name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING, .text = text};
}

#endif
