/* Reductions, scans, sorting and softmax against naive loops. */
#include <math.h>

#include "tests/ops/naive.h"

static double sum_of(const double *x, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += x[i];
    return sum;
}

static double mean_of(const double *x, int64_t count) { return sum_of(x, count) / (double)count; }

#define FOLD(name, start, step, finish)                   \
    static double name(const double *x, int64_t count)    \
    {                                                     \
        double total = start;                             \
        for (int64_t i = 0; i < count; i++) total = step; \
        return finish;                                    \
    }

FOLD(prod_of, 1, total *x[i], total)
FOLD(max_of, -INFINITY, fmax(total, x[i]), total)
FOLD(min_of, INFINITY, fmin(total, x[i]), total)
FOLD(all_of, 1, fmin(total, x[i]), total)
FOLD(any_of, 0, fmax(total, x[i]), total)
FOLD(logsumexp_of, 0, total + exp(x[i]), log(total))
FOLD(variance_of, 0, total + x[i] * x[i], total / (double)count - pow(mean_of(x, count), 2))
FOLD(norm_of, 0, total + x[i] * x[i], sqrt(total))

static double deviation_of(const double *x, int64_t count) { return sqrt(variance_of(x, count)); }

static tg_tensor *norm(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_norm_with(x, axes, keep_dims, 2);
}
static tg_tensor *deviation(tg_tensor *x, tg_dims axes, bool keep_dims)
{
    return tg_deviation_with(x, axes, keep_dims, 0);
}

static tg_tensor *drawn_signs(tg_dtype dtype, tg_dims shape)
{
    return tg_cast(tg_sign(drawn_tensor(TG_FLOAT64, shape, -1, 1)), dtype);
}

/* Wide enough that the extreme is in one place only. */
static tg_tensor *drawn_spread(tg_dtype dtype, tg_dims shape) { return drawn_tensor(dtype, shape, -1e7, 1e7); }

static tg_tensor *drawn_truths(tg_dtype dtype, tg_dims shape)
{
    (void)dtype;
    return tg_less(drawn_tensor(TG_FLOAT32, shape, 0, 1), tg_scalar(draw_below(2) ? 0.05 : 0.95));
}

static const struct reduction {
    tg_tensor *(*op)(tg_tensor *x, tg_dims axes, bool keep_dims);
    double (*naive)(const double *x, int64_t count);
    tg_tensor *(*draw)(tg_dtype dtype, tg_dims shape);
    double tolerance;
    bool needs_elements;
} reductions[] = {
    {tg_sum_with, sum_of, drawn_wholes},
    {tg_prod_with, prod_of, drawn_signs},
    {tg_max_with, max_of, drawn_spread, .needs_elements = true},
    {tg_min_with, min_of, drawn_spread, .needs_elements = true},
    {norm, norm_of, drawn_wholes, 1e-7},
    {tg_all_with, all_of, drawn_truths},
    {tg_any_with, any_of, drawn_truths},
    {tg_mean_with, mean_of, drawn_wholes, 1e-7},
    {tg_variance_with, variance_of, drawn_wholes, 1e-6},
    {deviation, deviation_of, drawn_wholes, 1e-6},
    {tg_logsumexp_with, logsumexp_of, drawn_wholes, 1e-6},
};

/* Bit i of `reduced` stands for axis i. */
static const char *wrong_reduction(const struct reduction *reduction, tg_dtype dtype, tg_dims shape,
                                   int64_t reduced)
{
    tg_dims axes = {0}, kept = shape, group = shape, dropped = {0};
    for (int axis = 0; axis < shape.count; axis++) {
        bool is_reduced = reduced >> axis & 1;
        (is_reduced ? &kept : &group)->at[axis] = 1;
        if (is_reduced)
            axes.at[axes.count++] = axis % 2 ? axis : axis - shape.count;
        else
            dropped.at[dropped.count++] = shape.at[axis];
    }
    int64_t count = size_of(group);
    if (count == 0 && reduction->needs_elements) return NULL;

    tg_tensor *x = reduction->draw(dtype, shape);
    const double *elements = elements_of(x);
    double *grouped = zeroed_doubles(size_of(shape)), *y = zeroed_doubles(size_of(kept));
    for (int64_t i = 0; i < size_of(shape); i++) {
        tg_dims position = position_of(i, shape);
        grouped[index_of(position, kept) * count + index_of(position, group)] = elements[i];
    }
    for (int64_t i = 0; i < size_of(kept); i++) y[i] = reduction->naive(grouped + i * count, count);
    bool keeps = draw_below(2);
    return wrong_tensor(reduction->op(x, axes, keeps), tg_from_doubles(keeps ? kept : dropped, y),
                        reduction->tolerance, reduction->tolerance);
}

static const tg_dtype dtypes[] = {TG_FLOAT32, TG_FLOAT64, TG_INT32, TG_INT64};

static const char *wrong_random_reduction(void)
{
    const struct reduction *reduction = &reductions[draw_below(COUNT(reductions))];
    tg_dtype dtype = dtypes[draw_below(COUNT(dtypes))];
    tg_dims shape = drawn_shape(0, 5000);
    return wrong_reduction(reduction, dtype, shape, draw_below(32));
}

START_TEST(reductions_hold_on_random_axes) { run_seeds(_i, 400, wrong_random_reduction); }
END_TEST

static const struct {
    tg_dims shape;
    int reduced;
    const char *why;
} large[] = {
    {DIMS_OF(160001), 1, "one row, cut into parts"},
    {DIMS_OF(41, 4099), 2, "rows that are halved, shared among threads"},
    {DIMS_OF(2, 27001, 5), 2, "few columns, cut into parts"},
    {DIMS_OF(77, 2051), 1, "several strips of columns"},
    {DIMS_OF(70, 35, 67), 5, "two passes"},
};

START_TEST(large_reductions_hold)
{
    choose_threads(_i);
    for (int i = 0; i < COUNT(reductions); i++) {
        tg_scope_begin();
        ASSERT_FOR(
            wrong_reduction(&reductions[i], dtypes[(i + _i) % 3], large[_i / 2].shape, large[_i / 2].reduced),
            "reduction %d of %s", i, large[_i / 2].why);
        tg_scope_end();
    }
}
END_TEST

START_TEST(nan_wins_an_extreme_from_any_place)
{
    for (int place = 0; place < 3 * 70; place++) {
        double x[3 * 70] = {0};
        x[place] = NAN;
        tg_tensor *rows = tensor_from(every_float_dtype[_i], TG_DIMS(3, 70), x);
        int row = place / 70, column = place % 70;
        ASSERT_EXACTLY(tg_rows(tg_argmax(rows, 1), row, 1), column);
        ASSERT_EXACTLY(tg_rows(tg_argmin(rows, 0), column, 1), row);
        ASSERT_EXACTLY(tg_max(rows, TG_ALL_AXES), NAN);
        ASSERT_EXACTLY(tg_min(tg_min(rows, TG_DIMS(0)), TG_ALL_AXES), NAN);
    }
}
END_TEST

START_TEST(ties_share_the_gradient_and_zeros_do_not_break_a_product)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 5, 0, 5, 0, 0, 3);
    tg_tape_begin();
    ASSERT_EXACTLY(gradient_by(tg_max(x, TG_DIMS(1)), x), 0.5, 0, 0.5, 0, 0, 1);
    ASSERT_NEAR(gradient_by(tg_min(x, TG_ALL_AXES), x), 0, 1.0 / 3, 0, 1.0 / 3, 1.0 / 3, 0);
    ASSERT_EXACTLY(gradient_by(tg_prod(x, TG_DIMS(1)), x), 0, 25, 0, 0, 0, 0);
    ASSERT_EXACTLY(gradient_by(tg_cumprod(x, 1), x), 1, 30, 0, 1, 0, 0);
}
END_TEST

/* ---- Along one axis ---- */

/* Sets y from a line of x. What `option` means is the op's own affair. */
typedef void line_rule(const double *x, double *y, int64_t length, int option);

static tg_tensor *along(tg_tensor *x, int axis, line_rule *rule, int option)
{
    tg_dims shape = tg_shape(x), starts = shape;
    int64_t length = shape.at[axis], step = 1;
    starts.at[axis] = 1;
    for (int i = axis + 1; i < shape.count; i++) step *= shape.at[i];
    const double *elements = elements_of(x);
    double *y = zeroed_doubles(size_of(shape)), *line = zeroed_doubles(length),
           *result = zeroed_doubles(length);
    for (int64_t i = 0; i < size_of(starts) && length > 0; i++) {
        int64_t start = index_of(position_of(i, starts), shape);
        for (int64_t j = 0; j < length; j++) line[j] = elements[start + j * step];
        rule(line, result, length, option);
        for (int64_t j = 0; j < length; j++) y[start + j * step] = result[j];
    }
    return tg_from_doubles(shape, y);
}

enum { EXCLUSIVE = 1, REVERSE = 2, MULTIPLIES = 4 };

static void scan(const double *x, double *y, int64_t length, int option)
{
    for (int64_t i = 0, skip = option & EXCLUSIVE; i < length; i++)
        y[i] = (option & MULTIPLIES ? prod_of : sum_of)(option & REVERSE ? x + i + skip : x,
                                                        (option & REVERSE ? length - i : i + 1) - skip);
}

/* An element's place is the count of those that come before it. */
static void sort(const double *x, double *y, int64_t length, int descending)
{
    for (int64_t i = 0; i < length; i++) {
        int64_t place = 0;
        for (int64_t j = 0; j < length; j++) place += x[j] == x[i] ? j < i : (x[j] > x[i]) == descending;
        y[place] = (double)i;
    }
}

/* Of the sum of the running products: each one that has a factor gives it the product of its others. */
static void product_slopes(const double *x, double *y, int64_t length, int option)
{
    int64_t first = option & REVERSE ? length - 1 : 0, step = option & REVERSE ? -1 : 1;
    for (int64_t i = 0; i < length; i++) {
        double others = 1, sum = 0;
        for (int64_t last = 0; last < length - (option & EXCLUSIVE); last++) {
            if (last != i) others *= x[first + last * step];
            if (last >= i) sum += others;
        }
        y[first + i * step] = sum;
    }
}

static const char *wrong_scan(tg_dtype dtype, tg_dims shape, int axis, int option)
{
    tg_tensor *x = (option & MULTIPLIES ? drawn_signs : drawn_wholes)(dtype, shape);
    tg_tape_begin();
    tg_tensor *y =
        (option & MULTIPLIES ? tg_cumprod_with : tg_cumsum_with)(x, axis, option & EXCLUSIVE, option & REVERSE);
    const char *wrong = wrong_copy(y, tg_cast(along(x, axis, scan, option), dtype));
    if (!wrong && (option & MULTIPLIES) && (dtype == TG_FLOAT32 || dtype == TG_FLOAT64))
        wrong = wrong_copy(gradient_by(y, x), tg_cast(along(x, axis, product_slopes, option), dtype));
    tg_tape_end();
    return wrong;
}

static const char *wrong_random_scan(void)
{
    tg_dims shape = drawn_shape(1, 2000);
    int axis = (int)draw_below(shape.count), option = (int)draw_below(8);
    return wrong_scan(dtypes[draw_below(COUNT(dtypes))], shape, axis, option);
}

/* More lines than go side by side at once, shared among threads. */
START_TEST(scans_of_many_lines_hold)
{
    static const tg_dims shapes[] = {DIMS_OF(3, 5, 1101), DIMS_OF(5203, 3), DIMS_OF(401, 13, 3)};
    ASSERT_OK(tg_set_threads(2));
    for (int i = 0; i < COUNT(shapes); i++)
        ASSERT_FOR(wrong_scan(dtypes[(i + _i) % COUNT(dtypes)], shapes[i], 1, _i), "shape %d", i);
}
END_TEST

/* A wrapped bool may be any byte. The expected values come from the int64 loops, which are checked above. */
START_TEST(bytes_and_truths_reduce_as_their_numbers_do)
{
    static uint8_t bytes[37 * 70];
    for (int i = 0; i < COUNT(bytes); i++) bytes[i] = (uint8_t)(i % 1000 < 3 ? 0 : 1 + 2 * draw_below(128));
    tg_tensor *x = tg_wrap(_i ? TG_BOOL : TG_UINT8, TG_DIMS(37, 70), bytes, NULL, NULL),
              *wide = tg_cast(x, TG_INT64);
    for (int axis = 0; axis < 2; axis++) {
        for (int i = 0; i < 4; i++)
            ASSERT_COPY(
                reductions[i].op(x, TG_DIMS(axis), false),
                tg_cast(reductions[i].op(wide, TG_DIMS(axis), false), i < 2 ? TG_INT32 : tg_dtype_of(x)));
        ASSERT_COPY(tg_argmin(x, axis), tg_argmin(wide, axis));
        ASSERT_COPY(tg_cumsum(x, axis), tg_cast(tg_cumsum(wide, axis), TG_INT32));
    }
}
END_TEST

static const char *wrong_random_order(void)
{
    tg_dims shape = drawn_shape(1, 2000);
    int axis = (int)draw_below(shape.count), descending = (int)draw_below(2);
    tg_tensor *x = (draw_below(2) ? drawn_wholes : drawn_spread)(dtypes[draw_below(COUNT(dtypes))], shape);
    tg_tensor *order = tg_cast(along(x, axis, sort, descending), TG_INT32);
    const char *wrong = wrong_copy(tg_argsort(x, axis, descending), order);
    if (!wrong) wrong = wrong_copy(tg_sort(x, axis, descending), tg_take_along_axis(x, order, axis));
    if (wrong || shape.at[axis] == 0) return wrong;
    return wrong_copy((descending ? tg_argmax : tg_argmin)(x, axis),
                      tg_gather(order, tg_zeros(TG_INT32, TG_NO_DIMS), axis));
}

/* Rising lines make every element a candidate. Sorting is checked above. */
static const char *wrong_random_top_k(void)
{
    tg_dims shape = TG_DIMS(1 + draw_below(3), draw_below(700));
    tg_tensor *x = (draw_below(2) ? drawn_wholes : drawn_spread)(dtypes[draw_below(COUNT(dtypes))], shape);
    if (!draw_below(4)) x = tg_sort(x, 1, false);
    if (!draw_below(4)) x = tg_div(x, drawn_wholes(TG_FLOAT32, shape)); /* infinities and NaNs */
    tg_tensor *values = NULL, *indices = NULL;
    shape.at[1] = draw_below(shape.at[1] / (1 + draw_below(30)) + 1);
    tg_top_k(x, shape.at[1], &values, &indices);
    const char *wrong = wrong_copy(indices, tg_slice(tg_argsort(x, 1, true), TG_NO_DIMS, shape));
    return wrong ? wrong : wrong_copy(values, tg_slice(tg_sort(x, 1, true), TG_NO_DIMS, shape));
}

START_TEST(scans_and_orders_hold_on_random_axes)
{
    run_seeds(_i, 200, wrong_random_scan);
    run_seeds(_i, 200, wrong_random_order);
    run_seeds(_i, 100, wrong_random_top_k);
}
END_TEST

START_TEST(orders_place_nan_zeros_and_large_integers)
{
    tg_tensor *x = TG_VECTOR(0, NAN, -0.0, -INFINITY, -NAN, INFINITY);
    ASSERT_EXACTLY(tg_argsort(x, 0, false), 3, 0, 2, 5, 1, 4);
    ASSERT_EXACTLY(tg_argsort(x, 0, true), 1, 4, 5, 0, 2, 3);
    ASSERT_EXACTLY(tg_argmax(x, 0), 1);
    ASSERT_EXACTLY(tg_argmin(x, 0), 1);
    ASSERT_EXACTLY(tg_argmax(tg_from_data(TG_INT64, TG_DIMS(2), (int64_t[]){INT64_MAX - 1, INT64_MAX}), 0), 1);
}
END_TEST

START_TEST(top_k_and_moments_give_both_results)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 1, 7, 4, 6, 6, 0), *first = NULL, *second = NULL;
    ASSERT_OK(tg_moments(x, TG_DIMS(1), true, &first, &second));
    ASSERT_COPY(first, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 4, 4));
    ASSERT_COPY(second, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 6, 8));
    tg_tape_begin();
    ASSERT_OK(tg_top_k(x, 2, &first, &second));
    ASSERT_COPY(first, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 7, 4, 6, 6));
    ASSERT_COPY(second, TENSOR_OF(TG_INT32, TG_DIMS(2, 2), 1, 2, 0, 1));
    ASSERT_EXACTLY(backward_by(first, x), 0, 1, 1, 1, 1, 0);
}
END_TEST

static void softmax(const double *x, double *y, int64_t length, int is_logarithm)
{
    double total = logsumexp_of(x, length);
    for (int64_t i = 0; i < length; i++) y[i] = is_logarithm ? x[i] - total : exp(x[i] - total);
}

static const char *wrong_softmax(tg_dtype dtype, tg_dims shape, int axis)
{
    tg_tensor *x = drawn_tensor(dtype, shape, -2, 2), *p = along(x, axis, softmax, false);
    double tolerance = tolerance_in(dtype), smallest = dtype == TG_FLOAT16 ? 0x1p-24 : 0;
    const char *wrong = wrong_tensor(tg_softmax(x, axis), p, tolerance, smallest);
    if (!wrong)
        wrong = wrong_tensor(tg_log_softmax(x, axis), along(x, axis, softmax, true), tolerance, tolerance);
    if (wrong) return wrong;

    tg_tensor *dy = drawn_wholes(dtype, shape), *dx = NULL;
    tg_tape_begin();
    tg_backward(tg_softmax(x, axis), dy, &x, 1, &dx);
    return wrong_tensor(dx, tg_mul(p, tg_sub(dy, tg_sum_with(tg_mul(p, dy), TG_DIMS(axis), true))), tolerance,
                        fmin(tolerance, 2e-6));
}

static const char *wrong_random_softmax(void)
{
    tg_dtype dtype = every_float_dtype[draw_below(COUNT(every_float_dtype))];
    tg_dims shape = drawn_shape(1, 5000);
    return wrong_softmax(dtype, shape, (int)draw_below(shape.count));
}

START_TEST(softmax_holds_on_every_axis)
{
    run_seeds(_i, 200, wrong_random_softmax);
    /* Lines of several blocks, and 16-bit slabs too large for the stack, shared among threads. */
    for (int i = 0; i < COUNT(every_float_dtype); i++) {
        ASSERT_NOTHING_WRONG(wrong_softmax(every_float_dtype[i], TG_DIMS(7, 4501), 1));
        ASSERT_NOTHING_WRONG(wrong_softmax(every_float_dtype[i], TG_DIMS(5, 301, 19), 1));
    }
}
END_TEST

/* Sides that are short, or near a multiple of a vector, have loops of their own. */
START_TEST(short_rows_and_narrow_columns_hold)
{
    static const int64_t heights[] = {1, 7, 8, 9, 16, 33, 261, 1029};
    for (int64_t width = 1; width <= 34; width++) {
        tg_scope_begin();
        for (int i = 0; i < 10; i++)
            ASSERT_FOR(wrong_reduction(&reductions[i % 5], dtypes[(width + _i) % 2],
                                       TG_DIMS(heights[_i], width), 1 + i / 5),
                       "reduction %d of width %d", i, (int)width);
        for (int i = 0; i < 8; i++)
            ASSERT_FOR(wrong_reduction(&reductions[i % 4], dtypes[2 + (width + _i) % 2],
                                       TG_DIMS(heights[_i], width), 1 + i / 4),
                       "integer reduction %d of width %d", i, (int)width);
        ASSERT_FOR(wrong_softmax(dtypes[(width + _i) % 2], TG_DIMS(heights[_i], width), 1), "width %d",
                   (int)width);
        tg_scope_end();
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, reductions_hold_on_random_axes, 0, 4);
    tcase_add_loop_test(cases, large_reductions_hold, 0, 2 * COUNT(large));
    ADD_FOR_ROWS(nan_wins_an_extreme_from_any_place, every_float_dtype);
    tcase_add_test(cases, ties_share_the_gradient_and_zeros_do_not_break_a_product);
    tcase_add_loop_test(cases, scans_and_orders_hold_on_random_axes, 0, 2);
    tcase_add_loop_test(cases, scans_of_many_lines_hold, 0, 8);
    tcase_add_loop_test(cases, bytes_and_truths_reduce_as_their_numbers_do, 0, 2);
    tcase_add_test(cases, orders_place_nan_zeros_and_large_integers);
    tcase_add_test(cases, top_k_and_moments_give_both_results);
    tcase_add_loop_test(cases, softmax_holds_on_every_axis, 0, 2);
    tcase_add_loop_test(cases, short_rows_and_narrow_columns_hold, 0, 8);
}
