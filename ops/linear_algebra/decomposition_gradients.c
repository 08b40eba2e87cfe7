/* Each rule divides how much the loss gains from turning a vector by how much a must change to turn it: the gap
 * between two values, or a value itself. At a tie, where that is a rounding error, the vector was a free
 * choice.
 *
 * If the loss follows the choice, it has no gradient. If it does not, that can be because values and vectors
 * make up for each other, as in v sqrt(values) v^T. The quotient is then a second derivative of the loss, which
 * a rule cannot see. Both give NaN. Only a tie that shows no sign of either is harmless, and gives 0. */
#include "ops/linear_algebra/decomposition_gradients.h"

#include <math.h>

#include "ops/elementwise/arithmetic.h"

static bool is_used(const tg_tensor *dy) { return dy != TG_NO_TENSOR; }
static tg_tensor *or_zeros(tg_tensor *dy, tg_tensor *y) { return is_used(dy) ? dy : tg_zeros_like(y); }
static tg_tensor *as_row(tg_tensor *x) { return tg_expand_dims(x, -2); }
static tg_tensor *as_column(tg_tensor *x) { return tg_expand_dims(x, -1); }
static tg_tensor *sizes_along(tg_tensor *x, int axis) { return tg_sum(tg_abs(x), TG_DIMS(axis)); }
static tg_tensor *largest_of(tg_tensor *x) { return tg_max_with(tg_abs(x), TG_DIMS(-1), true); }
static int64_t shorter_side(const struct value *a) { return min64(rows_of(&a->shape), last_length(&a->shape)); }
static tg_tensor *diagonal_places(const struct value *a)
{
    return tg_eye(TG_BOOL, shorter_side(a), shorter_side(a));
}

/* Whether x is within the rounding errors of working with numbers of that size. */
static tg_tensor *is_noise(tg_tensor *x, tg_tensor *size, const struct value *a)
{
    return tg_less_equal(tg_abs(x), tg_scale(size, 32 * epsilon_of(a->dtype)));
}

/* It stays linear in the gain, so that forward mode and higher orders meet a tie as a division by zero. */
static tg_tensor *quotient(tg_tensor *gain, tg_tensor *gap, tg_tensor *is_tie, tg_tensor *is_harmless)
{
    tg_tensor *zero = tg_scalar(0),
              *at_ties = tg_where(is_tie, tg_where(is_harmless, gain, tg_scalar((double)NAN)), zero);
    return tgi_chain_div(tg_sub(gain, tg_stop_gradient(at_ties)), tg_where(is_tie, zero, gap));
}

/* ---- QR ---- */

/* The first so many, with zeros for any that x lacks. */
static tg_tensor *columns_of(tg_tensor *x, int64_t count)
{
    if (!x || last_length(&value_at(x)->shape) == count) return x;
    tg_dims size = value_at(x)->shape, none = {size.count}, more = none;
    more.at[size.count - 1] = count - last_length(&size);
    size.at[size.count - 1] = count;
    return last_length(&more) > 0 ? tg_pad(x, none, more, 0) : tg_slice(x, none, size);
}

/* da = q dr + gains r^-T, where each column of the gains is for turning that of q towards the later ones, or
 * out of their span. A tie is a column of a that depends on the earlier ones, unless they leave it no
 * direction. */
static tg_tensor *qr_gradient(struct parts y, struct parts dy, const struct value *a)
{
    int64_t m = rows_of(&a->shape), k = shorter_side(a);
    tg_tensor *q = y.left, *r = columns_of(y.right, k), *dq = or_zeros(dy.left, q),
              *dr = or_zeros(dy.right, y.right);
    tg_tensor *of_q = tg_matmul_with(q, dq, true, false), *of_r = tg_matmul_with(dr, y.right, false, true);
    tg_tensor *both = tg_sub(of_q, of_r), *gains = tg_band_part(tg_sub(both, transposed(both)), -1, 0);
    gains = m > k ? tg_add(dq, tg_matmul(q, tg_sub(gains, of_q))) : tg_matmul(q, gains);

    tg_tensor *is_dependent = as_row(is_noise(tg_diagonal(r), sizes_along(r, -2), a));
    tg_tensor *has_room = tg_less(tg_range(TG_INT64, 0, (double)k, 1), tg_scalar((double)m - 1));
    tg_tensor *sizes = tg_add(sizes_along(dq, -2), largest_of(sizes_along(of_r, -1)));
    tg_tensor *is_harmless = is_noise(gains, as_row(sizes), a);
    if (is_used(dy.left) && is_used(dy.right)) {
        tg_tensor *rows = sizes_along(dr, -1);
        is_harmless = tg_logical_and(is_harmless, as_row(is_noise(rows, largest_of(rows), a)));
    }
    gains = quotient(gains, tg_ones(a->dtype, TG_NO_DIMS), tg_logical_and(is_dependent, has_room), is_harmless);

    r = tg_where(tg_logical_and(is_dependent, diagonal_places(a)), tg_scalar(1), r);
    gains = transposed(tg_triangular_solve(r, transposed(gains), false));
    return tg_add(tg_matmul(q, dr), columns_of(gains, last_length(&a->shape)));
}

/* ---- Eigenvalues and singular values ---- */

struct spectrum {
    const struct value *a;
    tg_tensor *values, *d_values;
    tg_tensor *sizes; /* of each value's vectors' gradients */
};

/* (x - x^T) / 2 over values[j] + sign values[i], with zeros on the diagonal. */
static tg_tensor *skew_over(tg_tensor *x, double sign, const struct spectrum *s)
{
    tg_tensor *mirrored = transposed(x), *gains = tg_scale(tg_sub(x, mirrored), 0.5);
    tg_tensor *gaps = tg_add(as_row(s->values), as_column(tg_scale(s->values, sign)));
    gaps = tg_where(diagonal_places(s->a), tg_scalar((double)INFINITY), gaps);
    tg_tensor *sizes = tg_add(as_row(s->sizes), as_column(s->sizes));
    tg_tensor *is_harmless =
        is_noise(is_used(s->d_values) ? tg_add(tg_abs(x), tg_abs(mirrored)) : gains, sizes, s->a);
    if (is_used(s->d_values)) {
        /* Vectors that are used, and yet have no gradient at all, were multiplied by zeros, as in ln of 1. */
        tg_tensor *others = tg_mul(s->d_values, tg_scale(tg_sign(largest_of(s->sizes)), sign));
        tg_tensor *differences = tg_add(as_row(s->d_values), as_column(others));
        is_harmless = tg_logical_and(is_harmless,
                                     is_noise(differences, as_row(tg_scale(largest_of(s->d_values), 4)), s->a));
    }
    return quotient(gains, gaps, is_noise(gaps, as_row(largest_of(s->values)), s->a), is_harmless);
}

static tg_tensor *plus_diagonal(tg_tensor *x, tg_tensor *d_values)
{
    return is_used(d_values) ? tg_add(x, tg_diagonal_matrix(d_values)) : x;
}

static tg_tensor *eigh_gradient(struct parts y, struct parts dy, const struct value *a)
{
    struct spectrum s = {a, y.values, dy.values, sizes_along(dy.left, -2)};
    tg_tensor *inner =
        plus_diagonal(skew_over(tg_matmul_with(y.left, dy.left, true, false), -1, &s), dy.values);
    return tg_matmul_with(tg_matmul(y.left, inner), y.left, false, true);
}

/* The gains from leaving the vectors' span, over their values. `along` lays a list of values along the vectors.
 */
static tg_tensor *outside_over(tg_tensor *gains, tg_tensor *(*along)(tg_tensor *), const struct spectrum *s)
{
    tg_tensor *is_harmless = is_noise(gains, along(s->sizes), s->a);
    if (is_used(s->d_values))
        is_harmless = tg_logical_and(is_harmless, along(is_noise(s->d_values, largest_of(s->d_values), s->a)));
    return quotient(gains, along(s->values), along(is_noise(s->values, largest_of(s->values), s->a)),
                    is_harmless);
}

/* Turning u and v together moves a by the values' differences, and turning them apart by their sums. The longer
 * side's vectors can also leave their span. */
static tg_tensor *svd_gradient(struct parts y, struct parts dy, const struct value *a)
{
    int64_t m = rows_of(&a->shape), n = last_length(&a->shape);
    tg_tensor *u = y.left, *vt = y.right, *du = or_zeros(dy.left, u), *dvt = or_zeros(dy.right, vt);
    struct spectrum s = {a, y.values, dy.values, tg_add(sizes_along(du, -2), sizes_along(dvt, -1))};
    tg_tensor *of_u = tg_matmul_with(u, du, true, false), *of_v = tg_matmul_with(vt, dvt, false, true);
    tg_tensor *inner = skew_over(tg_add(of_u, of_v), -1, &s);
    inner = plus_diagonal(tg_add(inner, skew_over(tg_sub(of_u, of_v), 1, &s)), dy.values);
    if (m > n) {
        inner = tg_matmul(u, inner);
        if (is_used(dy.left)) inner = tg_add(inner, outside_over(tg_sub(du, tg_matmul(u, of_u)), as_row, &s));
        return tg_matmul(inner, vt);
    }
    inner = tg_matmul(inner, vt);
    if (m < n && is_used(dy.right))
        inner = tg_add(inner, outside_over(tg_sub(dvt, tg_matmul_with(of_v, vt, true, false)), as_column, &s));
    return tg_matmul(u, inner);
}

/* Where values tie, the gradient of the values alone is right, but its own needs a derivative of dy that no
 * rule sees. So a zero is added there whose slope is NaN. */
static tg_tensor *values_gradient(enum method method, struct parts y, tg_tensor *dy, const struct value *a)
{
    tg_tensor *right = method == EIGH ? transposed(y.left) : y.right, *z = tg_matmul(y.left, right);
    tg_tensor *gaps =
        tg_where(diagonal_places(a), method == EIGH ? tg_scalar((double)INFINITY) : as_row(y.values),
                 tg_sub(as_row(y.values), as_column(y.values)));
    tg_tensor *has_tie = tg_max_with(is_noise(gaps, as_row(largest_of(y.values)), a), TG_DIMS(-2, -1), true);
    tg_tensor *slope = tg_cast(tg_where(has_tie, tg_scalar((double)NAN), tg_scalar(0)), a->dtype);
    return tg_add(tg_matmul(tg_mul(y.left, as_row(dy)), right),
                  tgi_chain_mul(tg_sub(z, tg_stop_gradient(z)), slope));
}

tg_tensor *tgi_decomposition_gradient(enum method method, struct parts y, struct parts dy,
                                      const struct value *a)
{
    if (a->size == 0) return TG_NO_TENSOR;
    if (method == QR) return qr_gradient(y, dy, a);
    if (is_used(dy.left) || is_used(dy.right)) return (method == EIGH ? eigh_gradient : svd_gradient)(y, dy, a);
    return values_gradient(method, y, dy.values, a);
}
