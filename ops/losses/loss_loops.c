#include "ops/elements/transpose.h"
#include "ops/losses/losses.h"
#include "ops/simd/exponential.h"

enum { TURNED_ROWS = 32 };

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

/* Of a vector of rows, less their largest logits. Its term is 1, and is kept out of the sum, where it would
 * swamp the others. So logits of +inf share everything. */
struct totals {
    vreal rest, own, mean; /* the sum of the other terms; the label's logit; and the logits' mean */
    vmask labels;
};

/* Leaves the terms in place of the logits. */
ALWAYS_INLINE struct totals find_totals(real *x, const real *end, vreal share, vmask labels)
{
    struct totals totals = {.labels = labels};
    vreal largest = v_splat(-BY_PRECISION((double)FLT_MAX, DBL_MAX)), ties = v_splat(-1);
    for (const real *at = x; at < end; at += TURNED_ROWS) largest = v_max(v_load(at), largest);
    for (; x < end; x += TURNED_ROWS, labels -= 1) {
        vmask is_largest = v_load(x) == largest;
        vreal shifted = v_unless(is_largest, v_load(x) - largest), e = v_exp(shifted);
        v_store(x, e);
        totals.rest += v_unless(is_largest, e), ties += v_if(is_largest, v_splat(1));
        totals.own = v_select(labels == 0, shifted, totals.own),
        totals.mean = v_fma(shifted, share, totals.mean);
    }
    totals.rest += v_at_least(ties, 0);
    return totals;
}

ALWAYS_INLINE void turn_to_slopes(real *x, const real *end, struct totals totals)
{
    vreal inverse = 1 / (1 + totals.rest);
    for (vmask labels = totals.labels; x < end; x += TURNED_ROWS, labels -= 1) {
        vreal p = v_load(x) * inverse;
        v_store(x, v_select(labels == 0, v_select(totals.own == 0, -totals.rest * inverse, p - 1), p));
    }
}

ALWAYS_INLINE vreal loss_of(struct totals totals, double smoothing)
{
    vreal log = v_log1p_of_any(totals.rest), loss = log - totals.own;
    if (smoothing != 0)
        loss =
            (real)smoothing * (log - totals.mean) + (smoothing < 1 ? (real)(1 - smoothing) * loss : v_splat(0));
    return v_if(totals.labels >= 0, loss);
}

/* Each stage goes through several vectors of rows, which need not wait for each other. */
static double cross_entropy(const struct labelled_rows *rows, int64_t first, int64_t end)
{
    _Alignas(vreal) real turned[FEW_CLASSES * TURNED_ROWS];
    int64_t classes = rows->classes;
    double total = 0;
    for (; first < end; first += TURNED_ROWS) {
        int64_t count = min64(end - first, TURNED_ROWS);
        for (int64_t i = 0; count % LANES && i < classes; i++)
            v_store(turned + i * TURNED_ROWS + (count & -LANES), v_splat(0));
        SIBLING_LOOPS(transpose)->copy(turned, TURNED_ROWS, (const real *)rows->logits->data + first * classes,
                                       classes, count, classes);
        struct totals totals[TURNED_ROWS / LANES];
        const real *last = turned + classes * TURNED_ROWS;
        for (int64_t i = 0; i * LANES < count; i++)
            totals[i] = find_totals(turned + i * LANES, last, v_broadcast(1 / (real)classes),
                                    classes_at(rows, first + i * LANES, count - i * LANES));
        for (int64_t i = 0; rows->slopes && i * LANES < count; i++)
            turn_to_slopes(turned + i * LANES, last, totals[i]);
        vreal mean = v_splat(0); /* which cannot overflow */
        for (int64_t i = 0; i * LANES < count; i++) {
            vreal losses = loss_of(totals[i], rows->attrs->label_smoothing);
            if (rows->losses)
                v_store_up_to((real *)rows->losses + first + i * LANES, losses, count - i * LANES);
            mean = v_fma(losses, v_splat(1.0 / TURNED_ROWS), mean);
        }
        total += (double)v_across(v_add, mean)[0] * (TURNED_ROWS * rows->share);
        if (rows->slopes)
            SIBLING_LOOPS(transpose)->copy((real *)rows->slopes + first * classes, classes, turned, TURNED_ROWS,
                                           classes, count);
    }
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
