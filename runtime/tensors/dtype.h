/* Dtypes, sets of them, and promotion. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_DTYPE_H
#define TAPEGRAD_RUNTIME_TENSORS_DTYPE_H

#include "runtime/platform/base.h"

enum { DTYPE_COUNT = TG_QINT16 + 1 };

typedef uint32_t dtype_set;

enum {
    HALF_DTYPES = TG_DTYPE_BIT(TG_FLOAT16) | TG_DTYPE_BIT(TG_BFLOAT16),
    REAL_DTYPES = TG_DTYPE_BIT(TG_FLOAT32) | TG_DTYPE_BIT(TG_FLOAT64), /* what vector kernels compute in */
    FLOAT_DTYPES = REAL_DTYPES | HALF_DTYPES,
    COMPLEX_DTYPES = TG_DTYPE_BIT(TG_COMPLEX64) | TG_DTYPE_BIT(TG_COMPLEX128),
    INDEX_DTYPES = TG_DTYPE_BIT(TG_INT32) | TG_DTYPE_BIT(TG_INT64),
    INTEGER_DTYPES = INDEX_DTYPES | TG_DTYPE_BIT(TG_UINT8),
    BOOL_DTYPE = TG_DTYPE_BIT(TG_BOOL),
    QUANTIZED_DTYPES = TG_DTYPE_BIT(TG_QUINT8) | TG_DTYPE_BIT(TG_QINT8) | TG_DTYPE_BIT(TG_QINT16),
    DIFFERENTIABLE_DTYPES = FLOAT_DTYPES | COMPLEX_DTYPES,
    WHOLE_DTYPES = INTEGER_DTYPES | BOOL_DTYPE,
    ORDERED_DTYPES = FLOAT_DTYPES | WHOLE_DTYPES,
    NUMERIC_DTYPES = ORDERED_DTYPES | COMPLEX_DTYPES,
    NUMERIC_BUT_HALVES = NUMERIC_DTYPES & ~HALF_DTYPES,
    ALL_DTYPES = NUMERIC_DTYPES | QUANTIZED_DTYPES | TG_DTYPE_BIT(TG_STRING),
};

static inline bool dtype_in(tg_dtype dtype, dtype_set set)
{
    return (unsigned)dtype < DTYPE_COUNT && (set >> dtype & 1);
}

static inline size_t dtype_size(tg_dtype dtype)
{
    static const uint8_t sizes[DTYPE_COUNT] = {
        [TG_FLOAT32] = 4,
        [TG_FLOAT64] = 8,
        [TG_FLOAT16] = 2,
        [TG_BFLOAT16] = 2,
        [TG_COMPLEX64] = 8,
        [TG_COMPLEX128] = 16,
        [TG_INT32] = 4,
        [TG_INT64] = 8,
        [TG_UINT8] = 1,
        [TG_BOOL] = 1,
        [TG_STRING] = sizeof(char *),
        [TG_QUINT8] = 1,
        [TG_QINT8] = 1,
        [TG_QINT16] = 2,
    };
    return sizes[dtype];
}

/* The dtype of a complex number's parts; any other dtype itself. */
static inline tg_dtype part_dtype(tg_dtype dtype)
{
    return dtype == TG_COMPLEX64 ? TG_FLOAT32 : dtype == TG_COMPLEX128 ? TG_FLOAT64 : dtype;
}

/* The dtype of a sum or a product of many. */
static inline tg_dtype total_dtype(tg_dtype dtype)
{
    return dtype == TG_BOOL || dtype == TG_UINT8 ? TG_INT32 : dtype;
}

/* The address of an element. */
static inline void *element_at(void *data, int64_t index, tg_dtype dtype)
{
    return (char *)data + index * (int64_t)dtype_size(dtype);
}

static inline const void *const_element_at(const void *data, int64_t index, tg_dtype dtype)
{
    return (const char *)data + index * (int64_t)dtype_size(dtype);
}

/* TG_NO_DTYPE for an unknown name. */
tg_dtype tgi_dtype_named(const char *name);

/* The dtype that holds both, as torch.promote_types has it; TG_NO_DTYPE if there is none. */
tg_dtype tgi_promote_dtypes(tg_dtype a, tg_dtype b);

/* Fails unless a tensor argument's dtype is in the set. */
tg_status tgi_check_tensor_dtype(tg_dtype dtype, dtype_set wanted, const char *who, const char *argument);

/* The same for an argument named dtype. */
tg_status tgi_check_dtype(tg_dtype dtype, dtype_set wanted, const char *who);

/* The set's names, as "float32, float64 or int32". */
struct dtypes_text {
    char text[160];
};
struct dtypes_text tgi_dtypes_text(dtype_set set);

#endif
