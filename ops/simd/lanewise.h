/* The part of vector.h that holds for any number of lanes, one included. */
#ifndef TAPEGRAD_OPS_SIMD_LANEWISE_H
#define TAPEGRAD_OPS_SIMD_LANEWISE_H

/* These keep NaN. */
ALWAYS_INLINE vreal v_at_least(vreal x, double lowest) { return v_max(v_splat(lowest), x); }
ALWAYS_INLINE vreal v_at_most(vreal x, double highest) { return v_min(v_splat(highest), x); }
ALWAYS_INLINE vreal v_clamp(vreal x, double lowest, double highest)
{
    return v_at_most(v_at_least(x, lowest), highest);
}
ALWAYS_INLINE vreal v_maximum(vreal a, vreal b) { return v_keep_nan(a, v_max(a, b)); }
ALWAYS_INLINE vreal v_minimum(vreal a, vreal b) { return v_keep_nan(a, v_min(a, b)); }
ALWAYS_INLINE vreal v_sign(vreal x) { return v_select(v_abs(x) > 0, v_times_sign(v_splat(1), x), x); }

/* The product of the chain rule. Where dy is zero the factor had no part in the result, so it is ignored even
 * if it is NaN. A factor of zero stops an infinite dy, but not a NaN. */
ALWAYS_INLINE vreal v_chain(vreal dy, vreal factor)
{
    vreal product = dy * factor;
#if FAVOURS_SPEED
    if (__builtin_expect(!v_any_nan(product, product), 1)) return product;
#endif
    return v_unless(v_is_nan(product) & ((dy == 0) | v_are_numbers(dy, factor)), product);
}

#endif
