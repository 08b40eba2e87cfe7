/* Bringing an op's inputs to a dtype that it computes in. */
#ifndef TAPEGRAD_OPS_PROMOTE_H
#define TAPEGRAD_OPS_PROMOTE_H

#include "runtime/op/op.h"

/* The usual adapter. Casts the inputs to their common dtype, or to float32 if the op lacks that one, runs the
 * op, and rounds a 16-bit op's result back. The casts are recorded, so 16-bit gradients are computed in
 * float32 and rounded once as well. */
tg_tensor *tgi_promote(struct call *call);

static inline tg_tensor *cast_if_other(tg_tensor *x, tg_dtype dtype)
{
    return x && value_at(x)->dtype != dtype ? tg_cast(x, dtype) : x;
}

/* In float32, unless it is float64: x may be integers, and its squares may not fit 16 bits. */
static inline tg_tensor *widened(tg_tensor *x)
{
    return x && value_at(x)->dtype == TG_FLOAT64 ? x : cast_if_other(x, TG_FLOAT32);
}

/* For an op's initializer. */
#define COMPUTES_IN(dtypes) .native_dtypes = (dtypes), .adapt = tgi_promote

#endif
