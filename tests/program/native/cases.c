/* What machine code must keep of the kernels' behaviour, and when it steps aside. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "ops/indexing/indexing.h"
#include "program/program.h"
#include "runtime/platform/pool.h"
#include "tests/helpers/allocator.h"
#include "tests/program/running.h"

static int calls;
static tg_tensor *other;

/* Runs f once as a program, which must hold that much machine code. */
static tg_tensor *run_fused(tg_step_function *f, tg_tensor *x, int pieces)
{
    tg_program *program = tg_compile(f, NULL, 1, 1);
    tg_tensor *y = run_on(program, x);
    if (y) ck_assert_int_eq(count_in(printed(program), "as machine code"), tgi_can_make_native() ? pieces : 0);
    tg_program_free(program);
    return y;
}

static tg_tensor *eagerly(tg_step_function *f, tg_tensor *x)
{
    tg_tensor *y = NULL;
    ASSERT_OK(f(&x, &y, NULL));
    return y;
}

/* ---- Sums ---- */

STEP(sum_of_all, tg_sum(tg_neg(*x), TG_ALL_AXES))
STEP(sum_of_short_rows, tg_sum(tg_sub(tg_zeros(tg_dtype_of(*x), TG_DIMS(15)), *x), TG_ALL_AXES))
STEP(sum_of_rows, tg_sum(tg_neg(*x), TG_DIMS(1)))
STEP(sum_of_columns, tg_sum(tg_neg(*x), TG_DIMS(0)))

static const struct {
    tg_step_function *f;
    tg_dims shape;
} long_sums[] = {{sum_of_short_rows, DIMS_OF(4096, 15)},
                 {sum_of_all, DIMS_OF(2000003)},
                 {sum_of_rows, DIMS_OF(3, 700001)},
                 {sum_of_columns, DIMS_OF(200003, 11)}};

/* Added one by one in float32, these would be wrong in the second or third digit. */
START_TEST(long_sums_keep_their_digits)
{
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *x = tg_fill(dtype, long_sums[_i].shape, -0.1), *y = run_fused(long_sums[_i].f, x, 1);
        double exact = (double)tg_size(x) / (double)tg_size(y) * (dtype == TG_FLOAT32 ? (double)0.1F : 0.1);
        ASSERT_NOTHING_WRONG(
            wrong_tensor(y, tg_fill(TG_FLOAT64, tg_shape(y), exact), dtype == TG_FLOAT32 ? 2e-6 : 4e-15, 0));
    }
}
END_TEST

static tg_step_function *const sums[] = {sum_of_all, sum_of_rows, sum_of_columns};

START_TEST(a_sum_of_negative_zeros_is_negative_at_any_width)
{
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++)
        for (int64_t width = 17; width <= 33; width++) {
            tg_tensor *y = run_fused(sums[_i], tg_zeros(dtype, TG_DIMS(1201, width)), 1);
            ASSERT_COPY(tg_reciprocal(y), tg_fill(dtype, tg_shape(y), -HUGE_VAL));
        }
}
END_TEST

STEP(pulls, tg_sum(tg_square(tg_sub(tg_expand_dims(*x, 1), *x)), TG_DIMS(0)))

/* With x[i][k] = i + k, the sum over i of (i - j)^2 is a known cubic. */
START_TEST(pairs_of_short_rows_are_summed_in_one_nest)
{
    enum { N = 203 };
    tg_tensor *j = tg_expand_dims(tg_range(TG_FLOAT64, 0, N, 1), 1),
              *x = tg_add(j, LIST_OF(TG_FLOAT64, 0, 1, 2));
    tg_tensor *expected = tg_shift(tg_mul(j, tg_linear(j, N, -N * (N - 1))), (N - 1.0) * N * (2 * N - 1) / 6);
    ASSERT_COPY(run_fused(pulls, x, 1), tg_broadcast_to(expected, tg_shape(x)));
}
END_TEST

static tg_status long_chain(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    *y = *x;
    for (int i = 0; i < 3000; i++) *y = tg_shift(*y, 1);
    return tg_error();
}

START_TEST(a_long_chain_is_one_nest)
{
    tg_program *program = tg_compile(long_chain, NULL, 1, 1);
    ASSERT_COPY(run_on(program, tg_range(TG_FLOAT32, 0, 29, 1)), tg_range(TG_FLOAT32, 3000, 3029, 1));
    LATEST latest = tgi_latest_of(program, __func__);
    ck_assert_int_eq(tgi_plan_of(latest.script->routine, __func__)->trace.step_count,
                     tgi_can_make_native() ? 1 : 3000);
    tg_program_free(program);
}
END_TEST

STEP(waves, tg_mul(tg_sin(*x), tg_roll(*x, 3, 1)))
STEP(largest_of_columns, tg_max(tg_sin(*x), TG_DIMS(0)))
static tg_step_function *const large_steps[] = {sum_of_all, sum_of_rows, sum_of_columns, waves,
                                                largest_of_columns};

START_TEST(threads_change_no_bit)
{
    int threads = tg_threads();
    for (int is_tall = 0; is_tall < 2; is_tall++) {
        tg_tensor *x = drawn_tensor(TG_FLOAT32, is_tall ? TG_DIMS(9001, 53) : TG_DIMS(17, 28001), -1, 1);
        ASSERT_OK(tg_set_threads(1));
        tg_tensor *alone = run_fused(large_steps[_i], x, 1);
        ASSERT_NOTHING_WRONG(wrong_tensor(alone, eagerly(large_steps[_i], x), 1e-4, 1e-4));
        ASSERT_OK(tg_set_threads(3));
        unsigned serial = tgi_pool_serial();
        ASSERT_COPY(run_fused(large_steps[_i], x, 1), alone);
        ck_assert_uint_ne(tgi_pool_serial(), serial);
    }
    ASSERT_OK(tg_set_threads(threads));
}
END_TEST

/* ---- Rolls ---- */

static int64_t reach;

static tg_status stencil(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *flux = tg_mul(*x, other);
    *y = tg_add(tg_sub(tg_roll(flux, reach, 1), tg_roll(*x, -reach, 1)), tg_tanh(tg_roll(flux, -1, 0)));
    return tg_error();
}

/* A wrap falls in every lane, and the product is found again wherever it is rolled to. */
START_TEST(a_stencil_is_one_nest_at_any_width)
{
    static const int64_t widths[] = {8, 9, 16, 23, 32, 63, 64, 65, 300};
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++)
        for (int i = 0; i < COUNT(widths); i++) {
            tg_tensor *x = drawn_tensor(dtype, TG_DIMS(5, widths[i]), -1, 1);
            other = drawn_tensor(dtype, i % 2 ? TG_DIMS(widths[i]) : tg_shape(x), -1, 1), reach = _i;
            ASSERT_COPY(run_fused(stencil, x, 1), eagerly(stencil, x));
        }
}
END_TEST

/* ---- What it leaves to the kernels ---- */

static tg_tensor *weighted_root(tg_tensor *x) { return tg_mul(tg_sqrt(x), other); }
static tg_tensor *masked_root(tg_tensor *x) { return tg_where(tg_greater(x, tg_scalar(0)), tg_sqrt(x), x); }
STEP(slope_of_weighted, tg_grad(weighted_root, *x, TG_NO_TENSOR))
STEP(slope_of_masked, tg_grad(masked_root, *x, TG_NO_TENSOR))

START_TEST(a_gradient_of_zero_stops_nan_and_infinity)
{
    tg_dims copies = TG_DIMS(_i ? 25 : 1);
    other = tg_tile(LIST_OF(TG_FLOAT64, 1, 0, 2), copies);
    ASSERT_COPY(run_fused(slope_of_weighted, tg_tile(LIST_OF(TG_FLOAT64, 4, 0, 1), copies), 1),
                tg_tile(LIST_OF(TG_FLOAT64, 0.25, 0, 1), copies));
    ASSERT_COPY(run_fused(slope_of_masked, tg_tile(LIST_OF(TG_FLOAT64, 4, 0, -1), copies), 1),
                tg_tile(LIST_OF(TG_FLOAT64, 0.25, 1, 1), copies));
}
END_TEST

STEP(solved, tg_solve(tg_neg(*x), LIST_OF(TG_FLOAT64, 1, 2)))
STEP(factored, tg_cholesky(tg_neg(*x)))
STEP(log_determinant, tg_log_abs_det(tg_neg(*x)))
STEP(mean_of_negated, tg_mean(tg_neg(*x), TG_ALL_AXES))

START_TEST(tiny_matrices_fail_and_take_care_as_large_ones_do)
{
    tg_dims square = TG_DIMS(2, 2);
    ASSERT_NEAR(run_fused(solved, TENSOR_OF(TG_FLOAT64, square, 0, -2, -4, 0), 1), 0.5, 0.5);
    ASSERT_NULL_WITH(run_fused(solved, TENSOR_OF(TG_FLOAT64, square, 1, 2, 2, 4), 1), TG_ERROR_NUMERIC,
                     "singular");
    ASSERT_NEAR(run_fused(factored, TENSOR_OF(TG_FLOAT64, square, -4, -2, -2, -10), 1), 2, 0, 1, 3);
    ASSERT_NULL_WITH(run_fused(factored, TENSOR_OF(TG_FLOAT64, square, -1, -2, -2, -1), 1), TG_ERROR_NUMERIC,
                     "definite");
    ASSERT_NULL_WITH(run_fused(factored, TENSOR_OF(TG_FLOAT64, square, -4, -1, -2, -9), 1), TG_ERROR_NUMERIC,
                     "symmetric");
    ASSERT_NEAR(run_fused(log_determinant, TENSOR_OF(TG_FLOAT64, square, 1e300, 0, 0, 1e300), 1),
                600 * log(10));
    ASSERT_EXACTLY(run_fused(log_determinant, TENSOR_OF(TG_FLOAT64, square, 1, 2, 2, 4), 1), -INFINITY);
    ASSERT_NEAR(run_fused(mean_of_negated, LIST_OF(TG_FLOAT64, -1e308, -1.5e308), 1), 1.25e308);
}
END_TEST

STEP(messages, tg_segment_sum(tg_square(tg_gather(other, *x, 0)), *x, 3))

START_TEST(indices_are_checked_and_frequent_ones_added_with_care)
{
    other = tg_fill(TG_FLOAT32, TG_DIMS(3, 8), 0.3);
    ASSERT_CLOSE(tg_at(tg_swap_axes(run_fused(messages, LIST_OF(TG_INT64, 2, 0, 2, 2), 1), 0, 1), 7), 1e-6, 0,
                 0.09, 0, 0.27);
    ASSERT_NULL_WITH(run_fused(messages, LIST_OF(TG_INT32, 2, 0, 3, 2), 1), TG_ERROR_SHAPE, "is 3, outside");
    ASSERT_NULL_WITH(run_fused(messages, LIST_OF(TG_INT64, 2, -1, 0, 2), 1), TG_ERROR_SHAPE, "is -1, outside");
    ASSERT_CLOSE(tg_max(run_fused(messages, tg_ones(TG_INT32, TG_DIMS(100000)), 1), TG_ALL_AXES), 1e-6, 0,
                 9000);
}
END_TEST

/* In each group of 16 it takes one place, which is the same or moves on by the golden ratio; or it comes all at
 * the start, or all at the end. */
START_TEST(a_frequent_index_is_found_wherever_it_lies)
{
    enum { GROUP = 16, TIMES = 4097, SIZE = GROUP * TIMES };
    tg_tensor *indices = tg_zeros(TG_INT32, TG_DIMS(SIZE));
    int32_t *index = tg_mutable_data(indices);
    for (int i = 0; i < SIZE; i++) index[i] = 1 + i % 1000;
    int place = 0;
    for (int i = 0; i < TIMES; i++) {
        int moving = (int)(((uint32_t)i * 0x9E3779B9U >> 28) + (uint32_t)_i) % GROUP;
        place = _i < 2 ? i * GROUP + moving : _i == 2 ? i * GROUP : _i == 3 ? i : SIZE - TIMES + i;
        index[place] = 0;
    }
    ck_assert(tgi_has_frequent_index(value_at(indices)));
    ck_assert(tgi_has_frequent_index(value_at(tg_cast(indices, TG_INT64))));
    index[place] = 1;
    ck_assert(!tgi_has_frequent_index(value_at(indices)));
}
END_TEST

START_TEST(a_frequent_index_is_found_whatever_its_last_bits)
{
    tg_tensor *indices = tg_zeros(TG_INT32, TG_DIMS(8193));
    int32_t *index = tg_mutable_data(indices);
    for (int i = 0; i < 8193; i++) index[i] = i % 2 ? _i + 1 + i % 3 : _i;
    ck_assert(tgi_has_frequent_index(value_at(indices)));
    ck_assert(!tgi_has_frequent_index(value_at(tg_rows(indices, 0, 8192))));
}
END_TEST

static tg_status three_ways(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *first = tg_segment_sum(tg_neg(*x), other, 3), *square = tg_square(*x);
    *y = tg_add(tg_add(first, tg_segment_sum(square, other, 3)),
                tg_segment_sum(square, tg_reverse(other, TG_DIMS(0)), 3));
    if (calls) *y = tg_mul(*y, first);
    return tg_error();
}

/* Unless one is also needed by itself. */
START_TEST(scatters_that_are_added_share_a_table)
{
    other = LIST_OF(TG_INT32, 2, 0, 0, 1, 2), calls = _i;
    tg_tensor *x = tg_reshape(tg_range(TG_FLOAT32, 0, 55, 1), TG_DIMS(5, 11));
    tg_program *program = tg_compile(three_ways, NULL, 1, 1);
    ASSERT_COPY(run_on(program, x), eagerly(three_ways, x));
    if (!calls && tgi_can_make_native()) ck_assert_int_eq(count_in(printed(program), "                  t"), 7);
    tg_program_free(program);
}
END_TEST

/* The sigmoids are 0 or 1, so the sums are exact in any order. */
static tg_status gated_messages(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *gates = tg_sigmoid(tg_gather(other, x[0], 0));
    y[0] = tg_segment_sum(gates, x[0], 301), y[1] = tg_segment_sum(tg_linear(gates, -3, 1), x[1], 77);
    return tg_error();
}

START_TEST(threads_share_a_scatter_and_lose_no_term)
{
    enum { EDGES = 9001, WIDTH = 19 };
    int threads = tg_threads();
    ASSERT_OK(tg_set_threads(_i));
    tg_tensor *signs = tg_sign(drawn_tensor(TG_FLOAT64, TG_DIMS(301, WIDTH), -1, 1)), *ends[2], *sums[2];
    double *expected[] = {zeroed_doubles(301 * (int64_t)WIDTH), zeroed_doubles(77 * (int64_t)WIDTH)};
    for (int i = 0; i < 2; i++)
        ends[i] = tg_cast(drawn_tensor(TG_FLOAT64, TG_DIMS(EDGES), 0, i ? 77 : 301), TG_INT32);
    const int32_t *from = tg_data(ends[0]), *to = tg_data(ends[1]);
    for (int64_t edge = 0; edge < EDGES; edge++)
        for (int j = 0; j < WIDTH; j++) {
            bool is_open = ((const double *)tg_data(signs))[from[edge] * WIDTH + j] > 0;
            expected[0][from[edge] * WIDTH + j] += is_open,
                expected[1][to[edge] * WIDTH + j] += is_open ? -2 : 1;
        }
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        other = tg_cast(tg_scale(signs, 1000), dtype);
        tg_program *program = tg_compile(gated_messages, NULL, 2, 2);
        for (int run = 0; run < 2; run++) { /* the second finds its spare tables used */
            unsigned serial = tgi_pool_serial();
            ASSERT_OK(tg_run(program, ends, sums));
            ck_assert_int_eq(tgi_pool_serial() != serial, _i > 1);
            for (int i = 0; i < 2; i++)
                ASSERT_NOTHING_WRONG(wrong_values(sums[i], expected[i], tg_size(sums[i]), 0, 0));
        }
        ck_assert_int_eq(count_in(printed(program), "as machine code"), tgi_can_make_native());
        tg_program_free(program);
    }
    ASSERT_OK(tg_set_threads(threads));
}
END_TEST

static tg_status gated_halves(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *halves[2];
    if (tg_split(*x, 1, halves, 2)) return tg_error();
    return status_of(*y = tg_mul(tg_sigmoid(halves[0]), tg_tanh(halves[1])));
}

/* Long rows are read where they lie, and short ones are copied. */
START_TEST(activations_take_slices_of_any_width)
{
    for (int64_t width = 31; width <= 260; width += width % 32 == 1 ? 30 : 1) {
        tg_tensor *x = drawn_tensor(_i ? TG_FLOAT64 : TG_FLOAT32, TG_DIMS(21, 2 * width), -3, 3);
        const double *xs = elements_of(x);
        double *expected = zeroed_doubles(21 * width);
        for (int64_t i = 0; i < 21 * width; i++) {
            const double *left = xs + i + i / width * width;
            expected[i] = tanh(left[width]) / (1 + exp(-*left));
        }
        ASSERT_NOTHING_WRONG(
            wrong_values(run_fused(gated_halves, x, 1), expected, 21 * width, _i ? 1e-14 : 1e-6, 0));
    }
}
END_TEST

STEP(unused_rows, tg_neg(tg_zeros_like(tg_gather(other, *x, 0))))

/* The gradient of the rows needs none of them, so it can be found before they are. */
static tg_status rows_and_gradient(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tape_begin();
    tg_tensor *rows = tg_neg(tg_gather(other, *x, 0)), *gradient = NULL;
    tg_gradients(tg_add(tg_sum(rows, TG_ALL_AXES), tg_sum(tg_square(other), TG_ALL_AXES)), TG_NO_TENSOR, &other,
                 1, &gradient);
    tg_tape_end();
    *y = tg_concat((tg_tensor *[]){tg_tanh(rows), gradient}, 2, 0);
    return tg_error();
}

static tg_tensor *loss_for_labels(tg_tensor *x) { return tg_softmax_cross_entropy(x, other); }
STEP(steady_gradient, tg_add(*x, tg_grad(loss_for_labels, tg_ones(TG_FLOAT32, TG_DIMS(2, 3)), TG_NO_TENSOR)))

START_TEST(no_order_of_steps_lets_a_bad_index_pass)
{
    other = tg_ones(TG_FLOAT32, TG_DIMS(9, 32));
    tg_tensor *ids = tg_tile(LIST_OF(TG_INT32, 1, 2000000000), TG_DIMS(8));
    ASSERT_NULL_WITH(run_fused(unused_rows, ids, 1), TG_ERROR_SHAPE, "is 2000000000, outside");
    ASSERT_NULL_WITH(run_fused(rows_and_gradient, ids, 1), TG_ERROR_SHAPE, "is 2000000000, outside");
    other = tg_rows(ids, 0, 2);
    ASSERT_NULL_WITH(run_fused(steady_gradient, tg_ones(TG_FLOAT32, TG_NO_DIMS), 0), TG_ERROR_SHAPE,
                     "is 2000000000, outside");
}
END_TEST

STEP(chosen_by_number, tg_where(tg_cast(*x, TG_BOOL), other, tg_neg(other)))
STEP(inverse_of_largest, tg_reciprocal(tg_max(tg_neg(*x), TG_ALL_AXES)))

START_TEST(a_tiny_scalar_is_true_and_a_largest_zero_keeps_its_sign)
{
    other = LIST_OF(TG_FLOAT32, 1, 2);
    ASSERT_EXACTLY(run_fused(chosen_by_number, tg_scalar(1e-60), 0), 1, 2);
    ASSERT_EXACTLY(run_fused(inverse_of_largest, tg_zeros(TG_FLOAT32, TG_DIMS(8192)), 1), -INFINITY);
}
END_TEST

static void give_sevens(UNUSED const void *x, void *y, size_t count, UNUSED const double *parameters,
                        UNUSED void *context)
{
    for (size_t i = 0; i < count; i++) ((float *)y)[i] = 7;
}

STEP(negated_square, tg_neg(tg_square(*x)))

START_TEST(a_kernel_or_a_target_that_is_chosen_later_is_used)
{
    tg_program *program = tg_compile(negated_square, NULL, 1, 1);
    tg_tensor *x = LIST_OF(TG_FLOAT32, 1, 3);
    ASSERT_EXACTLY(run_on(program, x), -1, -9);
    const char *target = tg_target();
    tg_kernel kernel = {"square", target, TG_FLOAT32, "any", "sevens", give_sevens};
    ASSERT_OK(tg_register_kernel(&kernel) || tg_select_kernel(&kernel));
    ASSERT_EXACTLY(run_on(program, x), -7, -7);
    ASSERT_OK(tg_set_target("portable"));
    kernel.alias = "def";
    ASSERT_OK(tg_select_kernel(&kernel));
    ASSERT_EXACTLY(run_on(program, x), -1, -9);
    ASSERT_OK(tg_set_target(target));
    tg_program_free(program);
}
END_TEST

START_TEST(each_target_has_plans_of_its_own)
{
    const char *target = tg_target();
    tg_tensor *x = LIST_OF(TG_FLOAT32, 1, 3);
    ASSERT_OK(tg_set_target("portable"));
    tg_program *earlier = tg_compile(negated_square, NULL, 1, 1);
    ASSERT_EXACTLY(run_on(earlier, x), -1, -9);
    ASSERT_OK(tg_set_target(target));
    ASSERT_EXACTLY(run_fused(negated_square, x, 1), -1, -9);
    tg_program_free(earlier);
}
END_TEST

/* ---- Loops ---- */

static tg_tensor *is_far(tg_tensor *const *x, UNUSED void *context)
{
    return tg_greater(tg_abs(tg_sub(tg_cos(*x), *x)), tg_scalar(1e-12));
}
STEP(cosine, tg_cos(*x))

static tg_status fixed_point(tg_tensor *const *x, tg_tensor **y, void *limit)
{
    *y = *x;
    return tg_while(is_far, cosine, NULL, y, 1, limit ? *(int *)limit : 100);
}

START_TEST(a_while_ends_by_its_condition_or_fails_at_its_limit)
{
    tg_tensor *start = tg_ones(TG_FLOAT64, TG_NO_DIMS), *y = NULL;
    tg_program *program = tg_compile(fixed_point, NULL, 1, 1);
    ASSERT_CLOSE(run_on(program, start), 2e-12, 0, 0.7390851332151607);
    ck_assert_int_eq(strstr(printed(program), "reverse=0 as machine code") != NULL, tgi_can_make_native());
    tg_program_free(program);
    ASSERT_FAILS_WITH(fixed_point(&start, &y, &(int){20}), TG_ERROR_NUMERIC, "limit of 20 steps");
}
END_TEST

/* The sine needs no carry, so it is found for many steps at once. */
static tg_status add_sine(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    y[0] = y[1] = tg_add(x[0], tg_mul(tg_sin(x[1]), other));
    return tg_error();
}

START_TEST(a_long_scan_goes_either_way_with_an_unrounded_scalar)
{
    enum { STEPS = 1300 };
    tg_tensor *xs = drawn_tensor(TG_FLOAT64, TG_DIMS(STEPS), -3, 3), *sum = tg_zeros(TG_FLOAT64, TG_NO_DIMS),
              *sums = NULL;
    other = tg_scalar(0.1);
    ASSERT_OK(tg_scan(add_sine, NULL, &sum, 1, &xs, 1, &sums, 1, &(tg_scan_options){.reverse = _i}));
    double *expected = zeroed_doubles(STEPS), total = 0;
    const double *x = elements_of(xs);
    for (int i = 0; i < STEPS; i++)
        expected[_i ? STEPS - 1 - i : i] = total += 0.1 * sin(x[_i ? STEPS - 1 - i : i]);
    ASSERT_NOTHING_WRONG(wrong_values(sums, expected, STEPS, 0, 1e-13));
    ASSERT_CLOSE(sum, 0, 1e-13, total);
}
END_TEST

/* The sine needs a carry, which is also read after it, and the other carry takes its place. */
static tg_status swing(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    y[0] = tg_sub(tg_add(x[0], x[1]), tg_sin(tg_mul(x[0], x[1]))), y[1] = x[0];
    y[0] = tg_scale(y[0], 0.5);
    return tg_error();
}

START_TEST(a_scan_that_waits_for_its_calls_takes_each_step_once)
{
    tg_tensor *carry[] = {tg_fill(TG_FLOAT64, TG_NO_DIMS, 0.7), tg_fill(TG_FLOAT64, TG_NO_DIMS, 2)},
              *expected[2], *next[2];
    memcpy(expected, carry, sizeof carry);
    for (int step = 0; step < _i; step++) {
        ASSERT_OK(swing(expected, next, NULL));
        memcpy(expected, next, sizeof next);
    }
    ASSERT_OK(tg_scan(swing, NULL, carry, 2, NULL, 0, NULL, 0, &(tg_scan_options){.length = _i}));
    for (int i = 0; i < 2; i++) ASSERT_COPY(carry[i], expected[i]);
}
END_TEST

/* ---- Integers ---- */

static tg_tensor *is_below_100(tg_tensor *const *x, UNUSED void *context)
{
    return tg_less(*x, tg_scalar(100));
}

static tg_status count_and_add(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    y[0] = tg_add(x[0], tg_ones_like(x[0])), y[1] = tg_add(x[1], tg_gather(other, x[0], 0));
    return tg_error();
}

static tg_status sum_from(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *carry[] = {*x, tg_zeros(TG_FLOAT32, TG_NO_DIMS)};
    tg_while(is_below_100, count_and_add, NULL, carry, 2, 1000);
    *y = carry[1];
    return tg_error();
}

START_TEST(a_while_with_a_counter_and_a_table_is_one_nest)
{
    tg_dtype dtype = _i ? TG_INT64 : TG_INT32;
    other = tg_range(TG_FLOAT32, 0, 300, 1);
    tg_program *program = tg_compile(sum_from, NULL, 1, 1);
    ASSERT_EXACTLY(run_on(program, tg_zeros(dtype, TG_NO_DIMS)), 4950);
    ck_assert_int_eq(strstr(printed(program), "reverse=0 as machine code") != NULL, tgi_can_make_native());
    ASSERT_NULL_WITH(run_on(program, tg_fill(dtype, TG_NO_DIMS, -1)), TG_ERROR_SHAPE, "is -1, outside");
    tg_program_free(program);
}
END_TEST

static tg_tensor *is_below_other(tg_tensor *const *x, UNUSED void *context) { return tg_less(*x, other); }

static tg_status count_and_halve(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    y[0] = tg_add(x[0], tg_ones_like(x[0])), y[1] = tg_linear(x[1], 0.5, 1);
    return tg_error();
}

/* With more carries than registers too. The gradient shows how many steps it has counted. */
START_TEST(a_while_stops_at_any_step_of_a_block)
{
    static const int64_t counts[] = {0, 1, 9, 65535, 65536, 65537};
    for (int i = 0; i < COUNT(counts); i++) {
        other = tg_fill(TG_INT64, TG_NO_DIMS, (double)counts[i]);
        tg_tensor *start = tg_zeros(TG_FLOAT64, TG_DIMS(_i ? 40 : 1)), *carry[] = {tg_zeros_like(other), start},
                  *slope = NULL;
        tg_tape_begin();
        ASSERT_OK(tg_while(is_below_other, count_and_halve, NULL, carry, 2, counts[i] + i % 2 + (i == 0)));
        ASSERT_COPY(carry[0], other);
        ASSERT_OK(tg_backward(tg_at(carry[1], 0), TG_NO_TENSOR, &start, 1, &slope));
        ASSERT_EXACTLY(tg_at(slope, 0), ldexp(1, -(int)counts[i]));
        carry[0] = tg_zeros_like(other);
        if (counts[i] > 1)
            ASSERT_FAILS_WITH(tg_while(is_below_other, count_and_halve, NULL, carry, 2, counts[i] - 1),
                              TG_ERROR_NUMERIC, "its limit");
    }
}
END_TEST

static tg_status flip_and_count(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    y[0] = tg_logical_not(x[0]), y[1] = tg_add(x[1], tg_cast(x[0], TG_INT32));
    return tg_error();
}

START_TEST(a_scan_goes_on_past_a_false_carry)
{
    tg_tensor *carry[] = {tg_ones(TG_BOOL, TG_NO_DIMS), tg_zeros(TG_INT32, TG_NO_DIMS)};
    ASSERT_OK(tg_scan(flip_and_count, NULL, carry, 2, NULL, 0, NULL, 0, &(tg_scan_options){.length = 21}));
    ASSERT_EXACTLY(carry[1], 11);
}
END_TEST

STEP(add_entry, tg_add(tg_scale(x[0], 0.5), tg_gather(other, x[1], 0)))

static tg_status gradient_of_table(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    tg_tensor *sum = tg_zeros(TG_FLOAT32, TG_NO_DIMS);
    tg_tape_begin();
    tg_scan(add_entry, NULL, &sum, 1, x, 1, NULL, 0, NULL);
    return tg_backward(sum, TG_NO_TENSOR, &other, 1, y);
}

START_TEST(the_gradient_of_a_short_table_stays_in_the_nest)
{
    other = LIST_OF(TG_FLOAT32, 5, 6, 7);
    ASSERT_EXACTLY(run_fused(gradient_of_table, LIST_OF(TG_INT32, 2, 0, 2, 0), 2), 1.25, 0, 0.625);
}
END_TEST

STEP(triple, tg_mul(*x, tg_fill(TG_INT32, TG_NO_DIMS, 3)))

static tg_status times_power_of_3(tg_tensor *const *x, tg_tensor **y, UNUSED void *context)
{
    *y = *x;
    return tg_scan(triple, NULL, y, 1, NULL, 0, NULL, 0, &(tg_scan_options){.length = 19});
}

START_TEST(integers_wrap_round_as_in_the_kernels)
{
    ASSERT_EXACTLY(run_fused(times_power_of_3, LIST_OF(TG_INT32, 1, -1), 1), 1162261467, -1162261467);
    ASSERT_EXACTLY(run_fused(times_power_of_3, LIST_OF(TG_INT32, 1, 2), 1), 1162261467, 2324522934 - 0x1p32);
}
END_TEST

STEP(of_class_3, tg_where(tg_equal(*x, tg_scalar(3)), tg_cast(*x, TG_FLOAT32), tg_scalar(-1)))

START_TEST(labels_make_a_mask_inside_the_nest)
{
    for (tg_dtype dtype = TG_INT32; dtype <= TG_UINT8; dtype++) {
        tg_program *program = tg_compile(of_class_3, NULL, 1, 1);
        ASSERT_COPY(run_on(program, tg_tile(LIST_OF(dtype, 3, 200), TG_DIMS(25))),
                    tg_tile(LIST_OF(TG_FLOAT32, 3, -1), TG_DIMS(25)));
        LATEST latest = tgi_latest_of(program, __func__);
        if (tgi_can_make_native())
            ck_assert_int_eq(tgi_plan_of(latest.script->routine, __func__)->trace.step_count, 1);
        tg_program_free(program);
    }
}
END_TEST

STEP(of_large_class, tg_where(tg_equal(*x, tg_scalar(1 << 30)), tg_neg(tg_cast(*x, TG_FLOAT32)), tg_scalar(7)))

START_TEST(a_large_constant_keeps_only_its_own_step_out)
{
    tg_tensor *x = tg_tile(LIST_OF(TG_INT32, 1 << 30, (1 << 30) + 1), TG_DIMS(25));
    ASSERT_COPY(run_fused(of_large_class, x, 1), tg_tile(LIST_OF(TG_FLOAT32, -(1 << 30), 7), TG_DIMS(25)));
}
END_TEST

/* ---- Memory ---- */

static int executable_mappings(bool only_writable)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        count += strstr(line, only_writable ? " rwx" : "xp 00000000 00:00 0 ") != NULL;
    if (maps) fclose(maps);
    return count;
}

STEP(own_formula, tg_scale(tg_cosh(tg_shift(*x, 0.625)), 1.375))

START_TEST(code_is_never_writable_and_goes_with_its_program)
{
    int before = executable_mappings(false), writable = executable_mappings(true);
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(41));
    size_t bytes = tg_live_bytes();
    tg_program *program = tg_compile(own_formula, NULL, 1, 1);
    tg_dispose(run_on(program, x));
    ck_assert_int_eq(executable_mappings(true), writable);
    if (tgi_can_make_native()) ck_assert_uint_gt(tg_live_bytes(), bytes + 4096);
    tg_program_free(program);
    ck_assert_int_eq(executable_mappings(false), before);
    ck_assert_uint_eq(tg_live_bytes(), bytes);
}
END_TEST

STEP(two_nests, tg_add(tg_sum(tg_exp(tg_mul(tg_expand_dims(*x, 1), *x)), TG_DIMS(0)),
                       tg_sum(tg_sin(tg_roll(tg_rows(*x, 0, 3), 1, 0)), TG_ALL_AXES)))

START_TEST(a_refused_allocation_leaks_nothing)
{
    use_counting_allocator();
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(150), -1, 1), *expected = eagerly(two_nests, x), *y = NULL;
    for (long allowed = 0, before = blocks_alive(); !y; allowed++) {
        tg_program *program = tg_compile(two_nests, NULL, 1, 1);
        refuse_allocation_after(allowed);
        y = run_on(program, x);
        stop_refusing();
        if (!y) ASSERT_ERROR(TG_ERROR_MEMORY, "out of memory");
        tg_program_free(program);
        if (!y) ck_assert_int_le(blocks_alive(), before);
    }
    ASSERT_NOTHING_WRONG(wrong_tensor(y, expected, 1e-14, 0));
}
END_TEST

#ifdef __GLIBC__
static bool refuses_code;

/* Stands in for the C library's, as a host with a policy against executable memory would answer. */
int mprotect(void *addr, size_t len, int prot)
{
    if (!refuses_code || !(prot & PROT_EXEC)) return (int)syscall(SYS_mprotect, addr, len, prot);
    errno = EACCES;
    return -1;
}

START_TEST(a_host_that_refuses_code_gets_the_kernels)
{
    refuses_code = true;
    ASSERT_NEAR(run_fused(own_formula, LIST_OF(TG_FLOAT64, -0.625, 1), 0), 1.375, 1.375 * cosh(1.625));
    ck_assert(!tgi_can_make_native());
}
END_TEST
#endif

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(long_sums_keep_their_digits, long_sums);
    ADD_FOR_ROWS(a_sum_of_negative_zeros_is_negative_at_any_width, sums);
    tcase_add_test(cases, pairs_of_short_rows_are_summed_in_one_nest);
    tcase_add_test(cases, a_long_chain_is_one_nest);
    ADD_FOR_ROWS(threads_change_no_bit, large_steps);
    tcase_add_loop_test(cases, a_gradient_of_zero_stops_nan_and_infinity, 0, 2);
    tcase_add_test(cases, tiny_matrices_fail_and_take_care_as_large_ones_do);
    tcase_add_test(cases, indices_are_checked_and_frequent_ones_added_with_care);
    tcase_add_test(cases, a_kernel_or_a_target_that_is_chosen_later_is_used);
    tcase_add_test(cases, each_target_has_plans_of_its_own);
    tcase_add_test(cases, no_order_of_steps_lets_a_bad_index_pass);
    tcase_add_test(cases, a_tiny_scalar_is_true_and_a_largest_zero_keeps_its_sign);
    tcase_add_test(cases, a_while_ends_by_its_condition_or_fails_at_its_limit);
    tcase_add_loop_test(cases, a_long_scan_goes_either_way_with_an_unrounded_scalar, 0, 2);
    tcase_add_loop_test(cases, a_while_with_a_counter_and_a_table_is_one_nest, 0, 2);
    tcase_add_loop_test(cases, a_while_stops_at_any_step_of_a_block, 0, 2);
    tcase_add_test(cases, a_scan_goes_on_past_a_false_carry);
    tcase_add_test(cases, the_gradient_of_a_short_table_stays_in_the_nest);
    tcase_add_test(cases, integers_wrap_round_as_in_the_kernels);
    tcase_add_test(cases, labels_make_a_mask_inside_the_nest);
    tcase_add_test(cases, a_large_constant_keeps_only_its_own_step_out);
    tcase_add_test(cases, code_is_never_writable_and_goes_with_its_program);
    tcase_add_test(cases, a_refused_allocation_leaks_nothing);
#ifdef __GLIBC__
    tcase_add_test(cases, a_host_that_refuses_code_gets_the_kernels);
#endif
    tcase_add_loop_test(cases, a_frequent_index_is_found_wherever_it_lies, 0, 5);
    tcase_add_loop_test(cases, a_frequent_index_is_found_whatever_its_last_bits, 0, 4);
    tcase_add_loop_test(cases, threads_share_a_scatter_and_lose_no_term, 1, 5);
    tcase_add_loop_test(cases, activations_take_slices_of_any_width, 0, 2);
    tcase_add_loop_test(cases, scatters_that_are_added_share_a_table, 0, 2);
    tcase_add_loop_test(cases, a_stencil_is_one_nest_at_any_width, 1, 19);
    tcase_add_loop_test(cases, a_scan_that_waits_for_its_calls_takes_each_step_once, 1, 6);
}
