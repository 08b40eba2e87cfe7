/* Bringing an op's inputs to a dtype that it computes in. */
#ifndef TAPEGRAD_OPS_PROMOTE_H
#define TAPEGRAD_OPS_PROMOTE_H

#include "runtime/op.h"

/* The usual adapter. Casts the inputs to their common dtype, or to float32 if the op lacks that one, runs the
 * op, and rounds a 16-bit op's result back. The casts are recorded, so 16-bit gradients are computed in
 * float32 and rounded once as well. */
tg_tensor *tgi_promote(struct call *call);

static inline tg_tensor *cast_if_other(tg_tensor *x, tg_dtype dtype)
{
    return x && value_at(x)->dtype != dtype ? tg_cast(x, dtype) : x;
}

/* For an op's initializer. */
#define COMPUTES_IN(dtypes) .native_dtypes = (dtypes), .adapt = tgi_promote

#endif
