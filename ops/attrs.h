/* Attributes. Each op keeps them in a struct of its own, which its typed function fills directly. For
 * tg_call, a table says how to parse each field. */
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

struct attr {
    tg_attr fallback; /* the name, the kind and the default; an entry with no name is skipped */
    attr_parser *parse;
    size_t offset;
    bool is_required;
};

/* Into a double, int, int64_t, bool, tg_dims, tg_dtype and tg_attr. */
attr_parser tgi_parse_number, tgi_parse_int, tgi_parse_int64, tgi_parse_flag, tgi_parse_dims, tgi_parse_dtype,
    tgi_parse_verbatim;

/* Rows of the table, for a field of `struct type` that has the attribute's name. */
#define ATTR(type, field, parser, kind, is_required, ...)                                \
    {                                                                                    \
        {#field, kind, {__VA_ARGS__}}, parser, offsetof(struct type, field), is_required \
    }
#define NUMBER_ATTR(type, field, parser, fallback) \
    ATTR(type, field, parser, TG_ATTR_NUMBER, false, .number = (fallback))
#define TEXT_ATTR(type, field, parser, fallback) \
    ATTR(type, field, parser, TG_ATTR_TEXT, false, .text = (fallback))
#define DIMS_ATTR(type, field, ...) \
    ATTR(type, field, tgi_parse_dims, TG_ATTR_DIMS, false, .dims = {__VA_ARGS__})
#define REQUIRED_ATTR(type, field, parser, kind) ATTR(type, field, parser, kind, true, 0)

/* For an op's initializer. */
#define ATTRS(type, table) .attrs = (table), .attr_count = COUNT(table), .attrs_size = sizeof(struct type)

/* Room for any op's attributes. */
union any_attrs {
    max_align_t alignment;
    tg_attr bytes[MOST_ATTRS];
};

/* The field of an op's struct that has the attribute; NULL if it has none of that name. */
void *tgi_attr_field(const struct op *op, void *fields, const char *name);

/* What a field holds, as a caller could have given it. Its name is NULL if the parser is an op's own. */
tg_attr tgi_read_attr(const struct attr *attr, const void *fields);

/* Checks that a list is well formed and repeats no name. */
tg_status tgi_check_attrs(const tg_attr *attrs, int count, const char *who);

/* Fails unless the value has the attribute's kind. */
tg_status tgi_check_attr_kind(const struct attr *attr, const tg_attr *value, const char *who);

/* Fills the op's struct from those of the given attributes that it knows, and from its defaults. */
tg_status tgi_take_attrs(const struct op *op, struct given_attrs *given, void *fields);

/* The same for a whole list, all of which the op must know. */
tg_status tgi_parse_attrs(const struct op *op, const tg_attr *attrs, int count, const char *who, void *fields);

#endif
