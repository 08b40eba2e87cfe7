/* Writing a program's entries as an ONNX graph. Protobuf's repeated fields may simply follow each other, so
 * each node is packed as soon as it is known. After a failure, nothing here does any harm. */
#ifndef TAPEGRAD_EXTRAS_ONNX_SAVE_WRITER_H
#define TAPEGRAD_EXTRAS_ONNX_SAVE_WRITER_H

#include <tapegrad/onnx.h>

#include "extras/onnx/operators/operator.h"

enum { SAVED_OPSET = 18, SAVED_IR_VERSION = 8 };

/* A tensor of the graph. One that is all zeros stands for an input that is left out. */
struct symbol {
    int id;
    tg_dtype dtype;
    tg_dims shape;          /* as the program has it */
    bool is_channels_first; /* the graph has it with the last axis second, as ONNX's images are */
    tg_tensor *constant;    /* is rearranged on the host, and written when a node needs it */
};

struct writer {
    FILE *stream; /* of the graph's fields */
    tg_status status;
    int last_id;
    bool *is_written; /* by id, for constants */
    struct symbol *entries;
    int entry_count;

    const tg_program_entry *entry; /* at hand */
};

/* An attribute of a node. */
struct setting {
    const char *name;
    Onnx__AttributeProto__AttributeType type;
    double number;
    tg_dims dims;
    const char *text;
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

/* Declares an input, or an output that is a copy of that id. Returns the id that stands for an input. */
int tgi_onnx_emit_port(struct writer *writer, const tg_program_entry *entry, int id);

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

/* Fails for the entry at hand. */
struct symbol tgi_onnx_cannot_write(struct writer *writer);

/* ---- Translating an entry ---- */

struct translation {
    const char *op;
    struct symbol (*write)(struct writer *writer, const char *text);
    const char *text; /* an operator's name, or a formula */
};

/* A row with no op closes each. */
extern const struct translation tgi_onnx_formulas[], tgi_onnx_moves[], tgi_onnx_layers[];

/* The value of a formula such as "Mul(a, Sigmoid(b))", with a, b and c for the ids given. A number, or the name
 * of one of the entry's attributes, is a constant of the dtype. "Elu[alpha](a)" passes an attribute on. */
int tgi_onnx_evaluate(struct writer *writer, const char *formula, tg_dtype dtype, const int ids[3]);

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

/* ONNX does no arithmetic on bool, and little on uint8. */
static inline tg_dtype arithmetic_dtype(tg_dtype dtype)
{
    return dtype == TG_BOOL || dtype == TG_UINT8 ? TG_INT32 : dtype;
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
