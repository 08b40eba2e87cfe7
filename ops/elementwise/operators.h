/* The element-wise ops that are neither an operator of C nor a function of <math.h>. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_OPERATORS_H
#define TAPEGRAD_OPS_ELEMENTWISE_OPERATORS_H

#include "ops/simd/exponential.h"

ALWAYS_INLINE vreal v_truth(vmask mask) { return v_if(mask, v_splat(1)); }
ALWAYS_INLINE vreal v_square(vreal x) { return x * x; }

ALWAYS_INLINE vreal v_div_no_nan(vreal a, vreal b) { return v_unless(b == 0, a / b); }

ALWAYS_INLINE vmask v_signs_differ(vreal rest, vreal b) { return (rest != 0) & ((rest < 0) ^ (b < 0)); }

/* These two take the exact remainder, as fmod gives it, because a / b may round up to a whole number. */
ALWAYS_INLINE vreal v_mod(vreal rest, vreal b) { return rest + v_if(v_signs_differ(rest, b), b); }

ALWAYS_INLINE vreal v_floor_div(vreal rest, vreal a, vreal b)
{
    vreal quotient = v_round((a - rest) / b) - v_truth(v_signs_differ(rest, b));
    return v_select(v_is_nan(rest), a / b, quotient);
}

/* Equal infinities have no difference. */
ALWAYS_INLINE vreal v_logaddexp(vreal a, vreal b)
{
    return v_max(a, b) + v_log1p(v_exp(v_unless(a == b, v_minus_abs(a - b))));
}

ALWAYS_INLINE vreal v_chain_either(vreal a, vreal b)
{
    return v_unless(((a == 0) | (b == 0)) & v_is_nan(a * b), a * b);
}

ALWAYS_INLINE vreal v_chain_beside(vreal dy, vreal factor, vreal x)
{
    return v_keep_nan(v_if((dy != 0) & (factor == 0), x), v_chain(dy, factor));
}

ALWAYS_INLINE vreal v_chain_div(vreal dy, vreal divisor)
{
    vreal quotient = dy / divisor;
    return v_unless((dy == 0) & v_is_nan(quotient), quotient);
}

#endif
