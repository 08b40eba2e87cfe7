/* Bringing an op's inputs to a dtype that it computes in. */
#ifndef TAPEGRAD_OPS_PROMOTE_H
#define TAPEGRAD_OPS_PROMOTE_H

#include "runtime/op/op.h"

/* The usual adapter. Casts the inputs to their common dtype, or to float32 if the op lacks that one, runs the
 * op, and rounds a 16-bit op's result back. The casts are recorded, so 16-bit gradients are computed in
 * float32 and rounded once as well. */
tg_tensor *tgi_promote(struct call *call);

/* Whether a pointwise op has only weak scalars to compute with. If so, this runs it in float64, and its result
 * is weak too. */
bool tgi_is_on_weak_scalars(const struct call *call);
tg_tensor *tgi_run_on_doubles(const struct call *call);

/* The second makes a weak scalar of a float64 one. */
extern const struct op tgi_cast_op, tgi_weaken_op;

static inline tg_tensor *weakened(tg_tensor *x) { return tgi_run(&tgi_weaken_op, &x, 1, NULL); }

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
