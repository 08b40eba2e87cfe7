/* Attributes. Each op keeps them in a struct of its own, which its typed function fills directly. A table
 * describes every field, so that they can be parsed, copied, compared, printed and mapped as data. */
#ifndef TAPEGRAD_OPS_ATTRS_H
#define TAPEGRAD_OPS_ATTRS_H

#include "runtime/op/op.h"

/* A caller's attributes, while they are being read. */
struct given_attrs {
    const char *who;
    const tg_attr *all;
    int count;
    uint64_t used; /* bit i stands for all[i] */
};

typedef tg_status attr_parser(const struct attr *attr, const tg_attr *value, void *field,
                              struct given_attrs *given);

enum attr_type {
    ATTR_BYTES, /* anything else, which must have no padding */
    ATTR_DOUBLE,
    ATTR_INT,
    ATTR_INT64,
    ATTR_FLAG,
    ATTR_DIMS,
    ATTR_DTYPE,
    ATTR_VERBATIM, /* a tg_attr */
    ATTR_ACTIVATION
};

/* What becomes of an attribute when all tensors gain a first axis. */
enum attr_role {
    STAYS,
    NAMES_AXIS,
    NAMES_AXES,
    ORDERS_AXES,
    LISTS_STARTS,  /* gains a 0 */
    LISTS_STEPS,   /* gains a 1 */
    LISTS_LENGTHS, /* gains the new axis's */
    GIVES_SHAPE    /* likewise, and the inputs broadcast to it */
};

struct attr {
    const char *name; /* an entry with none is skipped */
    union {
        double number;
        const tg_dims *dims;
        const char *text;
    } fallback;
    tg_attr_kind kind;
    enum attr_type type;
    uint16_t offset, size;
    bool is_required;
    bool is_inner; /* callers cannot give it */
    enum attr_role role;
    attr_parser *parse; /* NULL where the type says how */
};

/* Rows of the table, for a field of `struct owner` that has the attribute's name. More fields of the row may
 * follow the arguments. */
#define FIELD_OF(owner, field) (((struct owner *)0)->field)
#define TYPE_OF(field)            \
    _Generic((field), double      \
             : ATTR_DOUBLE, int   \
             : ATTR_INT, unsigned \
             : ATTR_INT, int64_t  \
             : ATTR_INT64, bool   \
             : ATTR_FLAG, tg_dims \
             : ATTR_DIMS, default \
             : ATTR_BYTES)
// NOLINTBEGIN(bugprone-sizeof-expression): an attribute may be a pointer
#define TYPED_ATTR(owner, field, of_type, ...)                                      \
    {                                                                               \
        .name = #field, .type = (of_type), .offset = offsetof(struct owner, field), \
        .size = sizeof FIELD_OF(owner, field), __VA_ARGS__                          \
    }
// NOLINTEND(bugprone-sizeof-expression)
#define ATTR(owner, field, ...) TYPED_ATTR(owner, field, TYPE_OF(FIELD_OF(owner, field)), __VA_ARGS__)

#define NUMBER_ATTR(owner, field, value) ATTR(owner, field, .fallback.number = (value))
#define AXIS_ATTR(owner, value) ATTR(owner, axis, .fallback.number = (value), .role = NAMES_AXIS)
#define REQUIRED_ATTR(owner, field) ATTR(owner, field, .is_required = true)
#define INNER_ATTR(owner, field) ATTR(owner, field, .is_inner = true)
#define DIMS_ATTR(owner, field, of_role, ...) \
    ATTR(owner, field, .kind = TG_ATTR_DIMS, .fallback.dims = &(const tg_dims){__VA_ARGS__}, .role = (of_role))
#define REQUIRED_DIMS_ATTR(owner, field, of_role) \
    ATTR(owner, field, .kind = TG_ATTR_DIMS, .is_required = true, .role = (of_role))
#define TEXT_ATTR(owner, field, parser, value) \
    ATTR(owner, field, .kind = TG_ATTR_TEXT, .fallback.text = (value), .parse = (parser))
#define DTYPE_ATTR(owner, value, required)                                               \
    TYPED_ATTR(owner, dtype, ATTR_DTYPE, .kind = TG_ATTR_TEXT, .fallback.text = (value), \
               .is_required = (required))

/* For an op's initializer: a table, or the rows themselves. */
#define ATTRS(owner, table) .attrs = (table), .attr_count = COUNT(table), .attrs_size = sizeof(struct owner)
#define ATTR_ROWS(owner, ...) ATTRS(owner, ((const struct attr[]){__VA_ARGS__}))

/* Room for any op's attributes. */
union any_attrs {
    max_align_t alignment;
    tg_attr bytes[MOST_ATTRS];
};

static inline void *field_in(void *fields, const struct attr *attr) { return (char *)fields + attr->offset; }

/* Copies what the table describes and leaves zeros elsewhere, so that equal attributes have equal bytes. */
void tgi_copy_attrs(const struct op *op, void *to, const void *from);

/* Sets the bytes that tgi_copy_attrs would copy to all ones, and the others to zeros. */
void tgi_mask_attrs(const struct op *op, void *mask, const void *fields);

/* The field of an op's struct that has the attribute; NULL if it has none of that name. */
void *tgi_attr_field(const struct op *op, void *fields, const char *name);

/* What a field holds, as a number, dims or text. Its name is NULL if it is none of those. */
tg_attr tgi_read_attr(const struct attr *attr, const void *fields);

/* Checks that a list is well formed and repeats no name. */
tg_status tgi_check_attrs(const tg_attr *attrs, int count, const char *who);

/* Fails unless the value has the attribute's kind. */
tg_status tgi_check_attr_kind(const struct attr *attr, const tg_attr *value, const char *who);

/* Fills the op's struct from those of the given attributes that it knows, and from its defaults. */
tg_status tgi_take_attrs(const struct op *op, struct given_attrs *given, void *fields);

/* The same for a whole list, all of which the op must know. */
tg_status tgi_parse_attrs(const struct op *op, const tg_attr *attrs, int count, const char *who, void *fields);

static inline bool can_be_given(const struct attr *attr) { return attr->name && !attr->is_inner; }

#endif
