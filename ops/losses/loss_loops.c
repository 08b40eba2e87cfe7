#include "ops/elements/transpose.h"
#include "ops/losses/losses.h"
#include "ops/simd/exponential.h"

typedef double vdouble __attribute__((vector_size(LANES * sizeof(double))));

/* Lanes past the last row are ignored. */
ALWAYS_INLINE vmask classes_at(const struct labelled_rows *rows, int64_t row, int64_t count)
{
    vmask classes = {0};
    if (count >= LANES && rows->labels->dtype == BY_PRECISION(TG_INT32, TG_INT64) &&
        isnan(rows->attrs->ignore_label)) {
        memcpy(&classes, (const real_mask *)rows->labels->data + row, sizeof classes);
        return classes;
    }
    real_mask each[LANES];
#pragma GCC unroll 1
    for (int i = 0; i < LANES; i++)
        each[i] = i < count ? (real_mask)class_of(rows->labels, row + i, rows->attrs->ignore_label) : -1;
    memcpy(&classes, each, sizeof classes);
    return classes;
}

/* Returns the losses of a vector of rows, and leaves their slopes in place of their logits. The largest term of
 * a row is 1, and is kept out of the sum, where it would swamp the others. So logits of +inf share everything.
 */
ALWAYS_INLINE vreal cross_entropy_of(const struct labelled_rows *rows, real *x, int64_t stride, vmask labels)
{
    const vreal one = v_splat(1), share = v_broadcast(1 / (real)rows->classes);
    const real *end = x + rows->classes * stride;
    double smoothing = rows->attrs->label_smoothing;
    vreal largest = v_splat(BY_PRECISION(-FLT_MAX, -DBL_MAX)), rest = {0}, ties = {0}, own = {0}, mean = {0};
    for (const real *at = x; at < end; at += stride) largest = v_max(v_load(at), largest);
    vmask index = {0};
    for (real *at = x; at < end; at += stride, index += 1) {
        vmask is_largest = v_load(at) == largest;
        vreal shifted = v_unless(is_largest, v_load(at) - largest), e = v_exp(shifted);
        v_store(at, e);
        rest += v_unless(is_largest, e), ties += v_if(is_largest, one);
        own = v_select(index == labels, shifted, own), mean = v_fma(shifted, share, mean);
    }
    rest += v_at_least(ties - 1, 0);
    vreal inverse = one / (one + rest), log = v_log1p_of_any(rest), loss = log - own;
    for (real *at = x; rows->slopes && at < end; at += stride, labels -= 1) {
        vreal p = v_load(at) * inverse;
        v_store(at, v_select(labels == 0, v_select(own == 0, -rest * inverse, p - 1), p));
    }
    if (smoothing == 0) return loss;
    return (real)smoothing * (log - mean) + (smoothing < 1 ? (real)(1 - smoothing) * loss : v_splat(0));
}

static double cross_entropy(const struct labelled_rows *rows, int64_t first, int64_t end)
{
    enum { STRIDE = 32 };
    _Alignas(vreal) real turned[FEW_CLASSES * STRIDE];
    int64_t classes = rows->classes;
    vdouble sums = {0};
    for (; first < end; first += STRIDE) {
        int64_t count = min64(end - first, STRIDE);
        for (int64_t i = 0; count % LANES && i < classes; i++)
            v_store(turned + i * STRIDE + (count & -LANES), v_splat(0));
        SIBLING_LOOPS(transpose)->copy(turned, STRIDE, (const real *)rows->logits->data + first * classes,
                                       classes, count, classes);
        for (int64_t i = 0; i < count; i += LANES) {
            vmask labels = classes_at(rows, first + i, count - i);
            vreal losses = v_if(labels >= 0, cross_entropy_of(rows, turned + i, STRIDE, labels));
            if (rows->losses) v_store_up_to((real *)rows->losses + first + i, losses, count - i);
            sums += __builtin_convertvector(losses, vdouble) * rows->share;
        }
        if (rows->slopes)
            SIBLING_LOOPS(transpose)->copy((real *)rows->slopes + first * classes, classes, turned, STRIDE,
                                           classes, count);
    }
    double total = 0;
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) total += sums[i];
    return total;
}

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

static void rescale(void *to, const void *row, int64_t count, double factor, double term)
{
    for (int64_t at = 0; at < count; at += LANES)
        v_store_up_to((real *)to + at,
                      v_load_up_to((const real *)row + at, count - at) * (real)factor - (real)term, count - at);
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

DEFINE_LOOPS(loss) = {cross_entropy, sum, rescale, huber};
