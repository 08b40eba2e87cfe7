/* Resizing against its definition, and moving blocks between space and batch. */
#include <math.h>

#include "ops/images/resize.h"
#include "ops/registry.h"
#include "tests/ops/images/layouts.h"

/* What new pixel i takes from old pixel j. */
static double weight_of(int64_t i, int64_t j, int64_t old, int64_t size, bool is_nearest, bool aligns)
{
    if (aligns && size == 1) return j == 0;
    if (is_nearest) return j == (aligns ? (2 * i * (old - 1) + size - 1) / (2 * (size - 1)) : i * old / size);
    double at = aligns ? (double)(i * (old - 1)) / (double)(size - 1)
                       : ((double)i + 0.5) * (double)old / (double)size - 0.5;
    return fmax(1 - fabs(fmin(fmax(at, 0), (double)old - 1) - (double)j), 0);
}

static const char *wrong_resize(void)
{
    int64_t lengths[4], images = draw_below(4), channels = 1 + draw_below(draw_below(2) ? 4 : 40);
    for (int i = 0; i < COUNT(lengths); i++) lengths[i] = 1 + draw_below(9);
    int64_t rows = lengths[0], columns = lengths[1], new_rows = lengths[2], new_columns = lengths[3];
    bool is_nearest = draw_below(2), aligns = draw_below(2);
    tg_dtype dtype = draw_below(2) ? TG_FLOAT32 : TG_FLOAT64;
    struct problem p = drawn_problem(dtype, TG_DIMS(images, rows, columns, channels), TG_NO_DIMS,
                                     TG_DIMS(images, new_rows, new_columns, channels));
    const double *x = elements_of(p.xs[0]), *dy = elements_of(p.dy);
    for (int64_t pixel = 0; pixel < images * new_rows * new_columns; pixel++) {
        for (int64_t old = 0; old < rows * columns; old++) {
            double weight =
                weight_of(pixel / new_columns % new_rows, old / columns, rows, new_rows, is_nearest, aligns) *
                weight_of(pixel % new_columns, old % columns, columns, new_columns, is_nearest, aligns);
            int64_t from = (pixel / (new_rows * new_columns) * rows * columns + old) * channels;
            for (int64_t c = 0; weight != 0 && c < channels; c++) {
                p.y[pixel * channels + c] += weight * x[from + c];
                p.gradients[0][from + c] += weight * dy[pixel * channels + c];
            }
        }
    }
    tg_tape_begin();
    tg_tensor *y = tg_resize_with(p.xs[0], TG_DIMS(new_rows, new_columns),
                                  is_nearest ? TG_RESIZE_NEAREST : TG_RESIZE_BILINEAR, aligns);
    return wrong_outcome(&p, y, 1, is_nearest ? 0 : 10 * tolerance_in(dtype));
}

START_TEST(random_sizes_hold) { run_seeds(_i, 100, wrong_resize); }
END_TEST

START_TEST(the_formulas_give_what_the_kernels_do)
{
    struct resize attrs = {TG_DIMS(7, 3), _i & 1 ? TG_RESIZE_NEAREST : TG_RESIZE_BILINEAR, _i & 2};
    tg_tensor *x = drawn_wholes(TG_FLOAT64, TG_DIMS(2, 4, 5, 3));
    for (const struct op *const *op = tgi_resize_ops; *op; op++) { /* there, and back */
        struct op composed = **op;
        composed.compose = composed.formula;
        composed.kernel = NULL;
        tg_tensor *y = tgi_run(*op, &x, 1, &attrs);
        ASSERT_NOTHING_WRONG(wrong_tensor(tgi_run(&composed, &x, 1, &attrs), y, 1e-12, 1e-12));
        x = y;
    }
}
END_TEST

START_TEST(an_infinity_reaches_only_the_pixels_that_take_some_of_it)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1, 3, 1), 1, 3, INFINITY);
    ASSERT_EXACTLY(tg_resize_with(x, TG_DIMS(1, 5), TG_RESIZE_BILINEAR, true), 1, 2, 3, INFINITY, INFINITY);
}
END_TEST

START_TEST(each_place_in_a_block_becomes_an_image)
{
    tg_tensor *x = tg_reshape(tg_range(TG_INT32, 0, 16, 1), TG_DIMS(2, 2, 4, 1));
    tg_tensor *y = tg_space_to_batch(x, TG_DIMS(2, 2));
    ASSERT_COPY(y,
                TENSOR_OF(TG_INT32, TG_DIMS(8, 1, 2, 1), 0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15));
    ASSERT_COPY(tg_batch_to_space(y, TG_DIMS(2, 2)), x);
}
END_TEST

START_TEST(refusals_name_the_cause)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(3, 2, 3, 1));
    tg_attr attrs[] = {WITH_DIMS("size", 2, 2), WITH_TEXT("method", "cubic")};
    ASSERT_NULL_WITH(tg_call("resize", &x, 1, attrs, 2), TG_ERROR_ARGUMENT,
                     "'bilinear' or 'nearest', but got 'cubic'");
    ASSERT_NULL_WITH(tg_resize(tg_ones(TG_FLOAT32, TG_DIMS(1, 0, 2, 1)), TG_DIMS(1, 1)), TG_ERROR_SHAPE,
                     "at least one pixel");
    ASSERT_NULL_WITH(tg_space_to_batch(x, TG_DIMS(2, 2)), TG_ERROR_SHAPE, "must divide the height and width");
    ASSERT_NULL_WITH(tg_batch_to_space(x, TG_DIMS(2, 1)), TG_ERROR_SHAPE, "must divide the batch");
    ASSERT_NULL_WITH(tg_batch_to_space(TG_VECTOR(1), TG_DIMS(1, 1)), TG_ERROR_SHAPE,
                     "[batch, height, width, channels]");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, random_sizes_hold, 0, 2);
    tcase_add_loop_test(cases, the_formulas_give_what_the_kernels_do, 0, 4);
    tcase_add_test(cases, an_infinity_reaches_only_the_pixels_that_take_some_of_it);
    tcase_add_test(cases, each_place_in_a_block_becomes_an_image);
    tcase_add_test(cases, refusals_name_the_cause);
}
