/* Pooling, dilation and lrn, with their gradients, against loops over every tap. */
#include <math.h>

#include "tests/ops/images/layouts.h"

enum kind { MAXIMA, MEANS, DILATION, KINDS };
enum { MOST_TAPS = 27 };

static const struct layout layouts[] = {
    {9, 1, 33, 0, 2, {{17, 3, 2, 1}, {16, 2, 2, 1}}, false, "enough work for threads to share"},
    {3, 1, 70, 0, 2, {{8, 2, 2, 1}, {7, 2, 2, 1}}, true, "windows that tile the image"},
    {2, 1, 3, 0, 2, {{40, 2, 2, 1}, {39, 5, 3, 1}}, true, "fewer channels than lanes"},
    {2, 1, 0, 0, 2, {{3, 2, 1, 1}, {3, 2, 1, 1}}, false, "no channels"},
};

/* Whole numbers tie often, and then the first gets the gradient. */
static struct problem pooled(const struct layout *l, tg_dtype dtype, enum kind kind)
{
    struct settings s = settings_of(l);
    struct problem p =
        drawn_problem(dtype, with_axis(s.inputs, l->in), with_axis(s.taps, l->in), with_axis(s.outputs, l->in));
    const double *x = elements_of(p.xs[0]), *filter = elements_of(p.xs[1]), *dy = elements_of(p.dy);
    for (int64_t to = 0, size = tg_size(p.dy), taps = size_of(s.taps); to < size; to++) {
        struct choice {
            int64_t from, weight;
            double value;
        } chosen[MOST_TAPS] = {0};
        int count = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            struct choice c = {pixel_under(l, to / l->in, tap) * l->in + to % l->in, tap * l->in + to % l->in};
            if (c.from < 0) continue;
            c.value = x[c.from] + (kind == DILATION ? filter[c.weight] : 0);
            if (kind == MEANS || count == 0)
                chosen[count++] = c;
            else if (c.value > chosen[0].value)
                chosen[0] = c;
        }
        if (count == 0) p.y[to] = -INFINITY;
        for (int i = 0; i < count; i++) {
            p.y[to] += chosen[i].value / count;
            p.gradients[0][chosen[i].from] += dy[to] / count;
            p.gradients[1][chosen[i].weight] += dy[to];
        }
    }
    return p;
}

static const char *wrong_pooling(struct layout l, tg_dtype dtype, enum kind kind)
{
    for (int i = 0; kind != DILATION && i < l.rank; i++) l.axes[i].dilation = 1;
    l = completed(l);
    struct problem p = pooled(&l, dtype, kind);
    struct settings s = settings_of(&l);
    tg_tape_begin();
    if (kind == DILATION)
        return wrong_outcome(&p, tg_dilation2d(p.xs[0], p.xs[1], s.strides, s.dilations, s.padding), 2, 0);
    if (kind == MAXIMA)
        return wrong_outcome(
            &p, (l.rank == 2 ? tg_max_pool_with : tg_max_pool3d)(p.xs[0], s.taps, s.strides, s.padding), 1, 0);
    return wrong_outcome(
        &p, (l.rank == 2 ? tg_avg_pool_with : tg_avg_pool3d)(p.xs[0], s.taps, s.strides, s.padding), 1,
        tolerance_in(dtype));
}

START_TEST(chosen_layouts_hold)
{
    choose_threads(_i);
    for (int i = 0; i < COUNT(layouts); i++)
        for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++)
            ASSERT_FOR(wrong_pooling(layouts[i], dtype, (enum kind)(_i / 2)), "%s", layouts[i].why);
}
END_TEST

static const char *wrong_random_pooling(void)
{
    enum kind kind = (enum kind)draw_below(KINDS);
    struct layout l = drawn_layout(kind == DILATION ? 2 : 2 + (int)draw_below(2));
    return wrong_pooling(l, draw_below(2) ? TG_FLOAT32 : TG_FLOAT64, kind);
}

START_TEST(random_layouts_hold) { run_seeds(_i, 100, wrong_random_pooling); }
END_TEST

START_TEST(max_pool_keeps_nan_and_does_not_count_padding)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1, 5, 1), NAN, 1, 1, NAN, -INFINITY);
    ASSERT_EXACTLY(tg_max_pool_with(x, TG_DIMS(1, 2), TG_NO_DIMS, TG_PADDING_SAME), NAN, NAN, -INFINITY);
}
END_TEST

static const char *wrong_lrn(void)
{
    tg_dims shape = drawn_shape(1, 2000);
    int64_t channels = shape.at[shape.count - 1], radius = draw_below(8);
    tg_tensor *x = drawn_wholes(draw_below(2) ? TG_FLOAT32 : TG_FLOAT64, shape);
    const double *xs = elements_of(x);
    double *y = zeroed_doubles(size_of(shape));
    for (int64_t i = 0, size = size_of(shape); i < size; i++) {
        double sum = 0;
        for (int64_t j = -radius; j <= radius; j++)
            if (i % channels + j >= 0 && i % channels + j < channels) sum += xs[i + j] * xs[i + j];
        y[i] = xs[i] / pow(2 + 0.25 * sum, 0.75);
    }
    return wrong_values(tg_lrn(x, radius, 2, 0.25, 0.75), y, size_of(shape), tolerance_in(tg_dtype_of(x)), 0);
}

START_TEST(lrn_divides_by_the_channels_within_its_radius) { run_seeds(_i, 40, wrong_lrn); }
END_TEST

START_TEST(refusals_name_the_cause)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(1, 3, 3, 4));
    ASSERT_NULL_WITH(tg_max_pool3d(x, TG_DIMS(1, 1, 1), TG_NO_DIMS, TG_NO_DIMS), TG_ERROR_SHAPE,
                     "[batch, depth, height");
    ASSERT_NULL_WITH(tg_dilation2d(x, x, TG_NO_DIMS, TG_NO_DIMS, TG_NO_DIMS), TG_ERROR_SHAPE,
                     "and [height, width, channels]");
    ASSERT_NULL_WITH(tg_lrn(tg_scalar(1), 1, 1, 1, 1), TG_ERROR_SHAPE, "an axis of channels");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, chosen_layouts_hold, 0, 2 * KINDS);
    tcase_add_loop_test(cases, random_layouts_hold, 0, 4);
    tcase_add_test(cases, max_pool_keeps_nan_and_does_not_count_padding);
    tcase_add_loop_test(cases, lrn_divides_by_the_channels_within_its_radius, 0, 2);
    tcase_add_test(cases, refusals_name_the_cause);
}
