/* What a step looks for in its gradients before it changes anything. */
#include "ops/elements/convert.h"
#include "train/optimizers/optimizer.h"

double tgi_dot(const double *a, const double *b, int64_t count)
{
    enum { CHAINS = 8 }; /* independent sums, which the compiler can keep in vectors */
    double sums[CHAINS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        for (int j = 0; j < CHAINS; j++) sums[j] += a[i + j] * b[i + j];
    for (; i < count; i++) total += a[i] * b[i];
    for (int j = 0; j < CHAINS; j++) total += sums[j];
    return total;
}

/* Of the gradients' elements, each times the factor. In float64, which float32's squares cannot leave. */
static double sum_of_squares(const struct optimizer *optimizer, gradient_list gradients, double factor)
{
    union piece piece;
    double sum = 0;
    for (int index = 0; index < optimizer->count; index++) {
        if (!gradients[index]) continue;
        const struct value *value = gradients[index];
        tg_dtype dtype = part_dtype(value->dtype);
        for (int64_t i = 0, reals = reals_in(value); i < reals; i += PIECE_DOUBLES) {
            int64_t count = min64(PIECE_DOUBLES, reals - i);
            tgi_convert(piece.doubles, TG_FLOAT64, element_at(value->data, i, dtype), dtype, count);
            for (int64_t j = 0; factor != 1 && j < count; j++) piece.doubles[j] *= factor;
            sum += tgi_dot(piece.doubles, piece.doubles, count);
        }
    }
    return sum;
}

static tg_status check_finite(const struct optimizer *optimizer, gradient_list gradients, const char *who,
                              const char *consequence)
{
    for (int i = 0; i < optimizer->count; i++) {
        if (!gradients[i]) continue;
        enum finiteness worst = tgi_finiteness(gradients[i]);
        if (worst != ALL_FINITE)
            return tg_fail(TG_ERROR_NUMERIC, "%s: the gradient of variable number %d, of shape %s, holds %s%s",
                           who, i, DIMS_TEXT(&value_at(optimizer->variables[i])->shape),
                           worst == HAS_NAN ? "a NaN" : "an infinity", consequence);
    }
    return TG_OK;
}

tg_status tgi_check_finite(const struct optimizer *optimizer, gradient_list gradients, const char *who)
{
    return optimizer->requires_finite ? check_finite(optimizer, gradients, who, "") : TG_OK;
}

tg_status tgi_find_clipping_scale(const struct optimizer *optimizer, gradient_list gradients,
                                  struct coefficients *c, const char *who)
{
    c->prescale = c->scale = 1;
    if (isinf(optimizer->clip_norm)) return TG_OK;
    double factor = 1, sum = 0;
    do sum = sum_of_squares(optimizer, gradients, factor);
    while (must_sum_again(&factor, sum, optimizer->clip_norm));
    if (clip_by_norm(c, factor, sum, optimizer->clip_norm)) return TG_OK;
    return check_finite(optimizer, gradients, who, ", so there is no norm to clip");
}

tg_status tgi_check_connected(const struct optimizer *optimizer, gradient_list gradients, const char *who)
{
    for (int i = 0; !optimizer->skips_unconnected && i < optimizer->count; i++)
        if (!gradients[i])
            return tg_fail(TG_ERROR_GRADIENT,
                           "%s: the loss does not depend on variable number %d, of shape %s; if that is meant, "
                           "call tg_optimizer_set_skip_unconnected",
                           who, i, DIMS_TEXT(&value_at(optimizer->variables[i])->shape));
    return TG_OK;
}
