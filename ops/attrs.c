#include "ops/attrs.h"

#include <math.h>

#include "runtime/platform/text.h"

tg_attr tg_number_attr(const char *name, double number)
{
    return (tg_attr){name, TG_ATTR_NUMBER, {.number = number}};
}

tg_attr tg_dims_attr(const char *name, tg_dims dims) { return (tg_attr){name, TG_ATTR_DIMS, {.dims = dims}}; }

tg_attr tg_text_attr(const char *name, const char *text)
{
    return (tg_attr){name, TG_ATTR_TEXT, {.text = text}};
}

tg_status tgi_check_attrs(const tg_attr *attrs, int count, const char *who)
{
    enum { MOST_GIVEN = 64 };
    if (!tgi_is_array(attrs, count, who, "attrs")) return TG_ERROR_ARGUMENT;
    if (count > MOST_GIVEN) return tg_fail(TG_ERROR_ARGUMENT, "%s: no op takes %d attributes", who, count);
    for (int i = 0; i < count; i++) {
        const tg_attr *attr = &attrs[i];
        if (!attr->name) return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute %d has no name", who, i);
        if ((unsigned)attr->kind > TG_ATTR_TEXT || (attr->kind == TG_ATTR_TEXT && !attr->as.text))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' is not a number, dims or text", who,
                           attr->name);
        for (int j = 0; j < i; j++)
            if (same_text(attrs[j].name, attr->name))
                return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' is given twice", who, attr->name);
    }
    return TG_OK;
}

tg_status tgi_check_attr_kind(const struct attr *attr, const tg_attr *value, const char *who)
{
    static const char *const kinds[] = {"a number", "dims", "text"};
    if (value->kind == attr->kind) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' must be %s, but got %s", who, value->name,
                   kinds[attr->kind], kinds[value->kind]);
}

static tg_status check_whole(const tg_attr *value, double lowest, double highest, const char *who)
{
    double number = value->as.number;
    if (number >= lowest && number <= highest && number == floor(number)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' must be a whole number from %.0f to %.0f, but got %g",
                   who, value->name, lowest, highest, number);
}

static tg_status parse_by_type(const struct attr *attr, const tg_attr *value, void *field, const char *who)
{
    if (tgi_check_attr_kind(attr, value, who)) return TG_ERROR_ARGUMENT;
    switch (attr->type) {
    case ATTR_DOUBLE: *(double *)field = value->as.number; return TG_OK;
    case ATTR_DIMS: *(tg_dims *)field = value->as.dims; return TG_OK;
    case ATTR_INT:
        if (check_whole(value, INT32_MIN, INT32_MAX, who)) return TG_ERROR_ARGUMENT;
        *(int *)field = (int)value->as.number;
        return TG_OK;
    case ATTR_INT64:
        if (check_whole(value, -0x1p53, 0x1p53, who)) return TG_ERROR_ARGUMENT;
        *(int64_t *)field = (int64_t)value->as.number;
        return TG_OK;
    case ATTR_FLAG: *(bool *)field = value->as.number != 0; return check_whole(value, 0, 1, who);
    case ATTR_DTYPE:
        if ((*(tg_dtype *)field = tgi_dtype_named(value->as.text)) != TG_NO_DTYPE) return TG_OK;
        return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' must be %s, but got '%s'", who, value->name,
                       tgi_dtypes_text(ALL_DTYPES).text, value->as.text);
    default: *(tg_attr *)field = (tg_attr){attr->name, value->kind, value->as}; return TG_OK;
    }
}

static const tg_attr *take(struct given_attrs *given, const char *name)
{
    for (int i = 0; i < given->count; i++) {
        if (!same_text(given->all[i].name, name)) continue;
        given->used |= UINT64_C(1) << i;
        return &given->all[i];
    }
    return NULL;
}

/* In place, since to copy what has just been written would take as long as a small op does. */
static inline const tg_attr *set_to_fallback(tg_attr *value, const struct attr *attr)
{
    memset(value, 0, sizeof *value);
    value->name = attr->name, value->kind = attr->kind;
    if (attr->kind == TG_ATTR_NUMBER) value->as.number = attr->fallback.number;
    if (attr->kind == TG_ATTR_DIMS) value->as.dims = *attr->fallback.dims;
    if (attr->kind == TG_ATTR_TEXT) value->as.text = attr->fallback.text;
    return value;
}

tg_status tgi_take_attrs(const struct op *op, struct given_attrs *given, void *fields)
{
    for (const struct attr *attr = op->attrs; attr && attr < op->attrs + op->attr_count; attr++) {
        if (!can_be_given(attr)) continue;
        const tg_attr *value = take(given, attr->name);
        if (!value && attr->is_required)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' is missing", given->who, attr->name);
        tg_attr fallback;
        if (!value) value = set_to_fallback(&fallback, attr);
        if (attr->parse ? attr->parse(attr, value, field_in(fields, attr), given)
                        : parse_by_type(attr, value, field_in(fields, attr), given->who))
            return tg_error();
    }
    return TG_OK;
}

COLD static tg_status fail_unknown(const struct op *op, const char *name, const char *who)
{
    char known[256] = "";
    for (int i = 0; i < op->attr_count; i++)
        if (can_be_given(&op->attrs[i]))
            tgi_append(known, sizeof known, "%s%s", *known ? ", " : "", op->attrs[i].name);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: unknown attribute '%s'; '%s' takes %s", who, name, op->name,
                   *known ? known : "none");
}

tg_status tgi_parse_attrs(const struct op *op, const tg_attr *attrs, int count, const char *who, void *fields)
{
    struct given_attrs given = {who, attrs, count, 0};
    if (tgi_check_attrs(attrs, count, who) || tgi_take_attrs(op, &given, fields)) return tg_error();
    for (int i = 0; i < count; i++)
        if (!(given.used >> i & 1)) return fail_unknown(op, attrs[i].name, who);
    return TG_OK;
}

void *tgi_attr_field(const struct op *op, void *fields, const char *name)
{
    for (int i = 0; i < op->attr_count; i++)
        if (op->attrs[i].name && same_text(op->attrs[i].name, name)) return field_in(fields, &op->attrs[i]);
    return NULL;
}

tg_attr tgi_read_attr(const struct attr *attr, const void *fields)
{
    const void *field = (const char *)fields + attr->offset;
    const char *name = attr->name;
    switch (attr->type) {
    case ATTR_DOUBLE: return tg_number_attr(name, *(const double *)field);
    case ATTR_INT: return tg_number_attr(name, *(const int *)field);
    case ATTR_INT64: return tg_number_attr(name, (double)*(const int64_t *)field);
    case ATTR_FLAG: return tg_number_attr(name, *(const bool *)field);
    case ATTR_DIMS: return tg_dims_attr(name, *(const tg_dims *)field);
    case ATTR_DTYPE: return tg_text_attr(name, tg_dtype_name(*(const tg_dtype *)field));
    default: return (tg_attr){0};
    }
}

/* An activation's field is a pointer and then doubles, which leaves a gap on some 32-bit systems. */
static void clear_gap(const struct attr *attr, void *fields)
{
    struct start {
        void *pointer;
        double first;
    };
    if (attr->type == ATTR_ACTIVATION)
        memset((char *)field_in(fields, attr) + sizeof(void *), 0,
               offsetof(struct start, first) - sizeof(void *));
}

void tgi_copy_attrs(const struct op *op, void *to, const void *from)
{
    memset(to, 0, op->attrs_size);
    for (int i = 0; i < op->attr_count; i++) {
        const struct attr *attr = &op->attrs[i];
        const void *field = (const char *)from + attr->offset;
        if (attr->type == ATTR_DIMS)
            copy_dims(field_in(to, attr), field);
        else
            memcpy(field_in(to, attr), field, attr->size);
        clear_gap(attr, to);
    }
}

void tgi_mask_attrs(const struct op *op, void *mask, const void *fields)
{
    memset(mask, 0, op->attrs_size);
    for (int i = 0; i < op->attr_count; i++) {
        const struct attr *attr = &op->attrs[i];
        if (attr->type != ATTR_DIMS) {
            memset(field_in(mask, attr), -1, attr->size);
            clear_gap(attr, mask);
            continue;
        }
        tg_dims *dims = field_in(mask, attr);
        int count = ((const tg_dims *)((const char *)fields + attr->offset))->count;
        dims->count = -1;
        for (int axis = 0; axis < count && axis < TG_MAX_RANK; axis++) dims->at[axis] = -1;
    }
}
