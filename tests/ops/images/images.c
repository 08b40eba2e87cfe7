/* Convolutions and pooling, and their gradients, against loops over every tap. */
#include <math.h>

#include "tests/ops/naive.h"

struct axis {
    int64_t input, taps, stride, dilation, before, after, output;
};

static const struct layout {
    int64_t images, channels, out;
    struct axis down, across;
    bool is_same;
    const char *why;
} layouts[] = {
    {3, 1, 16, {28, 3, 1, 1}, {28, 3, 1, 1}, true, "steps of pixels that end inside an image"},
    {40, 17, 5, {4, 2, 1, 1}, {5, 3, 1, 1}, true, "several images in one step"},
    {2, 70, 9, {9, 3, 1, 2}, {11, 3, 2, 1, 2, 1}, false, "patches longer than a block of depth"},
    {5, 3, 1, {40, 2, 2, 1}, {39, 5, 3, 1}, true, "one channel out, which is a thin product"},
    {9, 33, 2, {17, 3, 2, 1}, {16, 2, 2, 1}, false, "enough work for threads to share a pooling"},
    {2, 0, 3, {3, 2, 1, 1}, {3, 2, 1, 1}, false, "no channels in"},
    {2, 3, 0, {3, 2, 1, 1}, {3, 2, 1, 1}, false, "no channels out"},
};

/* TensorFlow's rules. */
static void complete(struct axis *axis, bool is_same)
{
    int64_t span = (axis->taps - 1) * axis->dilation + 1;
    if (is_same) {
        int64_t missing =
            ((axis->input + axis->stride - 1) / axis->stride - 1) * axis->stride + span - axis->input;
        axis->before = missing > 0 ? missing / 2 : 0;
        axis->after = missing > 0 ? missing - axis->before : 0;
    }
    axis->output = (axis->before + axis->input + axis->after - span) / axis->stride + 1;
}

static struct layout completed(struct layout l)
{
    complete(&l.down, l.is_same);
    complete(&l.across, l.is_same);
    return l;
}

static struct axis drawn_axis(void)
{
    struct axis axis = {.taps = 1 + draw_below(3)};
    axis.stride = 1 + draw_below(3);
    axis.dilation = 1 + draw_below(2);
    axis.before = draw_below(axis.taps);
    axis.after = draw_below(axis.taps);
    axis.input = (axis.taps - 1) * axis.dilation + 1 + draw_below(6);
    return axis;
}

static struct layout drawn_layout(void)
{
    struct layout l = {.images = draw_below(4)};
    l.channels = 1 + draw_below(19);
    l.out = 1 + draw_below(draw_below(2) ? 2 : 19);
    l.down = drawn_axis();
    l.across = drawn_axis();
    l.is_same = draw_below(2);
    return l;
}

static tg_dims padding_of(struct layout l)
{
    return l.is_same ? TG_PADDING_SAME : TG_DIMS(l.down.before, l.down.after, l.across.before, l.across.after);
}

/* The pixel of the input under one tap of one output pixel's window, or -1 in the padding. */
static int64_t pixel_under(const struct layout *l, int64_t pixel, int64_t tap)
{
    tg_dims at = position_of(pixel, TG_DIMS(l->images, l->down.output, l->across.output));
    int64_t row = at.at[1] * l->down.stride + tap / l->across.taps * l->down.dilation - l->down.before;
    int64_t column = at.at[2] * l->across.stride + tap % l->across.taps * l->across.dilation - l->across.before;
    bool is_inside = row >= 0 && row < l->down.input && column >= 0 && column < l->across.input;
    return is_inside ? (at.at[0] * l->down.input + row) * l->across.input + column : -1;
}

/* Inputs, and what is expected of them. */
struct problem {
    tg_tensor *xs[2], *dy;
    double *y, *gradients[2];
};

static struct problem drawn_problem(const struct layout *l, tg_dtype dtype, int64_t channels_out)
{
    struct problem p = {{drawn_wholes(dtype, TG_DIMS(l->images, l->down.input, l->across.input, l->channels))}};
    p.xs[1] = drawn_wholes(dtype, TG_DIMS(l->down.taps, l->across.taps, l->channels, l->out));
    p.dy = drawn_wholes(dtype, TG_DIMS(l->images, l->down.output, l->across.output, channels_out));
    p.y = zeroed_doubles(tg_size(p.dy));
    for (int i = 0; i < 2; i++) p.gradients[i] = zeroed_doubles(tg_size(p.xs[i]));
    return p;
}

/* Ends the tape that y is on. */
static const char *wrong_outcome(const struct problem *p, tg_tensor *y, int input_count, double tolerance)
{
    tg_tensor *gradients[2] = {NULL, NULL};
    tg_backward(y, p->dy, p->xs, input_count, gradients);
    const char *wrong = wrong_values(y, p->y, tg_size(p->dy), tolerance, tolerance);
    for (int i = 0; i < input_count && !wrong; i++)
        wrong = wrong_values(gradients[i], p->gradients[i], tg_size(p->xs[i]), tolerance, tolerance);
    return wrong;
}

static struct problem convolved(const struct layout *l, tg_dtype dtype, bool is_depthwise)
{
    int64_t width = is_depthwise ? l->channels * l->out : l->out, taps = l->down.taps * l->across.taps;
    struct problem p = drawn_problem(l, dtype, width);
    const double *x = elements_of(p.xs[0]), *filter = elements_of(p.xs[1]), *dy = elements_of(p.dy);
    for (int64_t i = 0; i < l->images * l->down.output * l->across.output * taps; i++) {
        int64_t pixel = i / taps, tap = i % taps, under = pixel_under(l, pixel, tap);
        for (int64_t pair = 0; under >= 0 && pair < l->channels * l->out; pair++) {
            int64_t from = under * l->channels + pair / l->out, weight = tap * l->channels * l->out + pair;
            int64_t to = pixel * width + pair % width;
            p.y[to] += x[from] * filter[weight];
            p.gradients[0][from] += dy[to] * filter[weight];
            p.gradients[1][weight] += dy[to] * x[from];
        }
    }
    return p;
}

static tg_dims strides_of(struct layout l) { return TG_DIMS(l.down.stride, l.across.stride); }
static tg_dims dilations_of(struct layout l) { return TG_DIMS(l.down.dilation, l.across.dilation); }

static const char *wrong_conv2d(struct layout l, tg_dtype dtype)
{
    l = completed(l);
    struct problem p = convolved(&l, dtype, false);
    tg_tape_begin();
    tg_tensor *y = tg_conv2d_with(p.xs[0], p.xs[1], TG_NO_TENSOR, strides_of(l), dilations_of(l), padding_of(l),
                                  "identity", NULL, 0);
    const char *wrong = wrong_outcome(&p, y, 2, 0);
    tg_tensor *bias = drawn_wholes(dtype, TG_DIMS(l.out));
    tg_tensor *fused = tg_conv2d_with(p.xs[0], p.xs[1], bias, strides_of(l), dilations_of(l), padding_of(l),
                                      "square", NULL, 0);
    return wrong ? wrong : wrong_copy(fused, tg_square(tg_add(y, bias)));
}

static const char *wrong_depthwise(struct layout l, tg_dtype dtype)
{
    l = completed(l);
    struct problem p = convolved(&l, dtype, true);
    tg_tape_begin();
    return wrong_outcome(
        &p, tg_depthwise_conv2d(p.xs[0], p.xs[1], strides_of(l), dilations_of(l), padding_of(l)), 2, 0);
}

static const char *wrong_transpose(struct layout l, tg_dtype dtype)
{
    l.down.dilation = l.across.dilation = 1;
    l = completed(l);
    struct problem p = convolved(&l, dtype, false);
    tg_tensor *y = tg_conv2d_transpose(p.dy, p.xs[1], tg_shape(p.xs[0]), strides_of(l), padding_of(l));
    return wrong_copy(y, tensor_from(dtype, tg_shape(p.xs[0]), p.gradients[0]));
}

static const char *wrong_conv1d(struct layout l, tg_dtype dtype)
{
    l.down = (struct axis){1, 1, 1, 1};
    l = completed(l);
    struct problem p = convolved(&l, dtype, false);
    tg_tape_begin();
    tg_tensor *y =
        tg_conv1d(tg_squeeze(p.xs[0], TG_DIMS(1)), tg_squeeze(p.xs[1], TG_DIMS(0)), l.across.stride,
                  l.across.dilation, l.is_same ? TG_PADDING_SAME : TG_DIMS(l.across.before, l.across.after));
    return wrong_outcome(&p, tg_expand_dims(y, 1), 2, 0);
}

/* Whole numbers tie often, and then the first gets the gradient. */
static const char *wrong_pooling(struct layout l, tg_dtype dtype, bool is_max)
{
    l.down.dilation = l.across.dilation = 1;
    l = completed(l);
    struct problem p = drawn_problem(&l, dtype, l.channels);
    const double *x = elements_of(p.xs[0]), *dy = elements_of(p.dy);
    for (int64_t to = 0, size = tg_size(p.dy); to < size; to++) {
        int64_t chosen[16] = {0}, count = 0;
        for (int64_t tap = 0; tap < l.down.taps * l.across.taps; tap++) {
            int64_t from = pixel_under(&l, to / l.channels, tap) * l.channels + to % l.channels;
            if (from < 0 || (is_max && count > 0 && x[from] <= x[chosen[0]])) continue;
            if (is_max) count = 0;
            chosen[count++] = from;
        }
        for (int64_t i = 0; i < count; i++) {
            p.y[to] += x[chosen[i]] / (double)count;
            p.gradients[0][chosen[i]] += dy[to] / (double)count;
        }
    }
    tg_tape_begin();
    tg_tensor *y = (is_max ? tg_max_pool_with : tg_avg_pool_with)(p.xs[0], TG_DIMS(l.down.taps, l.across.taps),
                                                                  strides_of(l), padding_of(l));
    return wrong_outcome(&p, y, 1, is_max ? 0 : tolerance_in(dtype));
}

static const char *wrong_max_pool(struct layout l, tg_dtype dtype) { return wrong_pooling(l, dtype, true); }
static const char *wrong_avg_pool(struct layout l, tg_dtype dtype) { return wrong_pooling(l, dtype, false); }

static const struct {
    const char *op;
    const char *(*wrong)(struct layout l, tg_dtype dtype);
} checks[] = {
    {"conv2d", wrong_conv2d}, {"depthwise_conv2d", wrong_depthwise}, {"conv2d_transpose", wrong_transpose},
    {"conv1d", wrong_conv1d}, {"max_pool", wrong_max_pool},          {"avg_pool", wrong_avg_pool}};

START_TEST(chosen_layouts_hold)
{
    choose_threads(_i);
    for (int i = 0; i < COUNT(layouts); i++)
        for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++)
            ASSERT_FOR(checks[_i / 2].wrong(layouts[i], dtype), "%s with %s", checks[_i / 2].op,
                       layouts[i].why);
}
END_TEST

START_TEST(random_layouts_hold)
{
    for (int seed = 0; seed < 100; seed++) {
        draw_from_seed((uint64_t)seed);
        ASSERT_FOR(checks[_i].wrong(drawn_layout(), seed % 2 ? TG_FLOAT32 : TG_FLOAT64), "%s, seed %d",
                   checks[_i].op, seed);
    }
}
END_TEST

START_TEST(max_pool_keeps_nan_and_does_not_count_padding)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1, 5, 1), NAN, 1, 1, NAN, -INFINITY);
    ASSERT_EXACTLY(tg_max_pool_with(x, TG_DIMS(1, 2), TG_NO_DIMS, TG_PADDING_SAME), NAN, NAN, -INFINITY);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, chosen_layouts_hold, 0, 2 * COUNT(checks));
    ADD_FOR_ROWS(random_layouts_hold, checks);
    tcase_add_test(cases, max_pool_keeps_nan_and_does_not_count_padding);
}
