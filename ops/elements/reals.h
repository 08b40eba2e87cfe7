/* Single elements of a float32 or float64 array, for the work around a kernel's loops. */
#ifndef TAPEGRAD_OPS_ELEMENTS_REALS_H
#define TAPEGRAD_OPS_ELEMENTS_REALS_H

#include "runtime/tensors/value.h"

static inline double real_at(const void *data, int64_t index, tg_dtype dtype)
{
    return dtype == TG_FLOAT32 ? (double)((const float *)data)[index] : ((const double *)data)[index];
}

static inline void set_real_at(void *data, int64_t index, tg_dtype dtype, double value)
{
    if (dtype == TG_FLOAT32)
        ((float *)data)[index] = (float)value;
    else
        ((double *)data)[index] = value;
}

/* The elements of an input that may be left out, or NULL. */
static inline const void *data_if_given(const struct value *value) { return value ? value->data : NULL; }

/* The address of an element of an array that may be NULL. */
static inline void *element_if_given(void *data, int64_t index, tg_dtype dtype)
{
    return data ? element_at(data, index, dtype) : NULL;
}

#endif
