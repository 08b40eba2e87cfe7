#include "ops/layers/losses.h"
#include "ops/simd/exponential.h"

/* In blocks, so that a long row keeps its accuracy. */
ALWAYS_INLINE double sum_terms(const real *row, int64_t count, bool exponentiates, double factor)
{
    double sum = 0;
    for (int64_t at = 0; at < count;) {
        vreal block = v_splat(0);
        for (int64_t end = min64(at + 64 * LANES, count); at < end; at += LANES) {
            vreal x = v_load_up_to(row + at, end - at);
            vreal term = exponentiates ? v_exp(x) : x * (real)factor;
            block += end - at >= LANES ? term : v_if(v_first_lanes(end - at), term);
        }
        sum += (double)v_across(v_add, block)[0];
    }
    return sum;
}

static double sum(const void *row, int64_t count, double factor)
{
    return sum_terms(row, count, false, factor);
}

static double sum_exponentials(const void *row, int64_t count) { return sum_terms(row, count, true, 1); }

static void rescale(void *row, int64_t count, double factor, double term)
{
    for (real *x = row; count > 0; x += LANES, count -= LANES)
        v_store_up_to(x, v_load_up_to(x, count) * (real)factor - (real)term, count);
}

static void huber(void *terms, const void *errors, int64_t count, double delta)
{
    vreal limit = v_splat(delta), half = v_splat(0.5);
    for (int64_t at = 0; at < count; at += LANES) {
        vreal size = v_abs(v_load_up_to((const real *)errors + at, count - at));
        v_store_up_to((real *)terms + at,
                      v_select(size <= limit, half * size * size, limit * (size - half * limit)), count - at);
    }
}

DEFINE_LOOPS(loss) = {sum, sum_exponentials, rescale, huber};
