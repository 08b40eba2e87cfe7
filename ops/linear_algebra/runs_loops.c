#include "ops/linear_algebra/long_runs.h"
#include "ops/simd/vector.h"

static double long_dot(const void *first, const void *second, int64_t length)
{
    const real *x = first, *y = second;
    vreal even = v_splat(0), odd = even;
    int64_t i = 0;
    for (; i + 2 * LANES <= length; i += 2 * LANES) {
        even = v_fma(v_load(x + i), v_load(y + i), even);
        odd = v_fma(v_load(x + i + LANES), v_load(y + i + LANES), odd);
    }
    for (; i < length; i += LANES)
        even = v_fma(v_load_up_to(x + i, length - i), v_load_up_to(y + i, length - i), even);
    return (double)v_across(v_add, even + odd)[0];
}

/* The last vector may overlap the one before it, so it is worked out first and stored last. */
static void long_add_multiple(void *first, double factor, const void *second, int64_t length)
{
    real *x = first;
    const real *y = second;
    int64_t end = length - LANES;
    vreal weight = v_splat(factor), last = v_fma(weight, v_load(y + end), v_load(x + end));
    for (int64_t i = 0; i < end; i += LANES) v_store(x + i, v_fma(weight, v_load(y + i), v_load(x + i)));
    v_store(x + end, last);
}

static void long_rotate(void *first, void *second, double cosine, double sine, int64_t length)
{
    real *x = first, *y = second;
    int64_t end = length - LANES;
    vreal c = v_splat(cosine), s = v_splat(sine), last_x = v_load(x + end), last_y = v_load(y + end);
    for (int64_t i = 0; i < end; i += LANES) {
        vreal old_x = v_load(x + i), old_y = v_load(y + i);
        v_store(x + i, v_fma(c, old_x, s * old_y));
        v_store(y + i, v_fma(-s, old_x, c * old_y));
    }
    v_store(x + end, v_fma(c, last_x, s * last_y));
    v_store(y + end, v_fma(-s, last_x, c * last_y));
}

DEFINE_LOOPS(runs) = {long_dot, long_add_multiple, long_rotate};
