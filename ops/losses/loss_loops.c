#include "ops/losses/losses.h"
#include "ops/simd/vector.h"

/* In blocks, so that a long row keeps its accuracy. */
static double sum(const void *row, int64_t count, double factor)
{
    double total = 0;
    for (int64_t at = 0; at < count;) {
        vreal block = v_splat(0);
        for (int64_t end = min64(at + 64 * LANES, count); at < end; at += LANES)
            block += v_load_up_to((const real *)row + at, end - at) * (real)factor;
        total += (double)v_across(v_add, block)[0];
    }
    return total;
}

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

DEFINE_LOOPS(loss) = {sum, rescale, huber};
