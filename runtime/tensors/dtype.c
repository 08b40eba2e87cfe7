#include "runtime/tensors/dtype.h"

#include "runtime/platform/text.h"

static const struct {
    const char *name;
    int height; /* a dtype promotes to a higher one; 0 does not promote */
} dtypes[DTYPE_COUNT] = {
    [TG_NO_DTYPE] = {"unknown", 0},      [TG_BOOL] = {"bool", 1},
    [TG_UINT8] = {"uint8", 2},           [TG_INT32] = {"int32", 3},
    [TG_INT64] = {"int64", 4},           [TG_FLOAT16] = {"float16", 5},
    [TG_BFLOAT16] = {"bfloat16", 5},     [TG_FLOAT32] = {"float32", 6},
    [TG_FLOAT64] = {"float64", 7},       [TG_COMPLEX64] = {"complex64", 7},
    [TG_COMPLEX128] = {"complex128", 8}, [TG_STRING] = {"string", 0},
    [TG_QUINT8] = {"quint8", 0},         [TG_QINT8] = {"qint8", 0},
    [TG_QINT16] = {"qint16", 0},
};

const char *tg_dtype_name(tg_dtype dtype)
{
    return dtypes[dtype_in(dtype, ALL_DTYPES) ? dtype : TG_NO_DTYPE].name;
}

size_t tg_dtype_size(tg_dtype dtype) { return dtype_in(dtype, ALL_DTYPES) ? dtype_size(dtype) : 0; }

tg_dtype tgi_dtype_named(const char *name)
{
    for (int dtype = TG_FLOAT32; dtype < DTYPE_COUNT; dtype++)
        if (same_text(dtypes[dtype].name, name)) return (tg_dtype)dtype;
    return TG_NO_DTYPE;
}

tg_dtype tgi_promote_dtypes(tg_dtype a, tg_dtype b)
{
    if (a == b) return a;
    if (!dtypes[a].height || !dtypes[b].height) return TG_NO_DTYPE;
    if (dtypes[a].height == dtypes[b].height) return dtype_in(a, HALF_DTYPES) ? TG_FLOAT32 : TG_COMPLEX128;
    return dtypes[a].height > dtypes[b].height ? a : b;
}

struct dtypes_text tgi_dtypes_text(dtype_set set)
{
    struct dtypes_text list = {""};
    for (dtype_set rest = set & ALL_DTYPES; rest; rest &= rest - 1) {
        const char *separator = !list.text[0] ? "" : (rest & (rest - 1)) ? ", " : " or ";
        tgi_append(list.text, sizeof list.text, "%s%s", separator, dtypes[__builtin_ctz(rest)].name);
    }
    return list;
}

tg_status tgi_check_tensor_dtype(tg_dtype dtype, dtype_set wanted, const char *who, const char *argument)
{
    if (dtype_in(dtype, wanted)) return TG_OK;
    dtype_set others = wanted & (wanted - 1);
    return tg_fail(TG_ERROR_DTYPE, "Argument '%s' passed to '%s' must be %s tensor, but got %s tensor%s%s",
                   argument, who, dtypes[__builtin_ctz(wanted)].name, tg_dtype_name(dtype),
                   others ? "; it also takes " : "", tgi_dtypes_text(others).text);
}

tg_status tgi_check_dtype(tg_dtype dtype, dtype_set wanted, const char *who)
{
    if (dtype_in(dtype, wanted)) return TG_OK;
    if (dtype == TG_NO_DTYPE && tg_error() != TG_OK) return tg_error(); /* from a tg_dtype_of that failed */
    return tg_fail(TG_ERROR_DTYPE, "Argument 'dtype' passed to '%s' must be %s, but got %s", who,
                   tgi_dtypes_text(wanted).text, tg_dtype_name(dtype));
}
