/* Convolutions and their gradients, against loops over every tap. */
#include <math.h>

#include "tests/ops/images/layouts.h"

static const struct layout layouts[] = {
    {3, 1, 1, 16, 2, {{28, 3, 1, 1}, {28, 3, 1, 1}}, true, "one channel in"},
    {70, 1, 17, 5, 2, {{4, 2, 1, 1}, {5, 3, 1, 1}}, true, "several images in a box, and a short last box"},
    {2, 1, 70, 9, 2, {{9, 3, 1, 2}, {11, 3, 2, 1, 2, 1}}, false, "patches longer than a block of depth"},
    {1, 1, 3, 2, 2, {{61, 3, 1, 1}, {40, 3, 1, 1}}, true, "boxes that cut an image between rows"},
    {2, 1, 2, 3, 1, {{2500, 3, 2, 1}}, true, "boxes that cut a row"},
    {1, 1, 2, 3, 1, {{1300, 3, 1, 2}}, false, "the same, with no padding"},
    {5, 1, 3, 1, 2, {{40, 2, 2, 1}, {39, 5, 3, 1}}, true, "one channel out"},
    {1, 1, 18, 67, 2, {{5, 3, 1, 1}, {4, 3, 1, 1}}, true, "more channels out than a tile has"},
    {1, 1, 5, 270, 1, {{9, 2, 2, 1}}, true, "more channels out than a block has"},
    {1, 1, 40, 6, 2, {{3, 3, 1, 1}, {3, 3, 1, 1}}, true, "too few pixels to turn the filter round"},
    {1, 1, 130, 260, 2, {{3, 2, 1, 1}, {4, 2, 1, 1}}, true, "so few pixels that threads share the filter"},
    {1, 1, 129, 128, 1, {{140, 2, 1, 1}}, true, "the same, where they share out rows"},
    {3, 1, 33, 20, 2, {{9, 1, 1, 1}, {8, 1, 1, 1}}, false, "one tap"},
    {3, 1, 16, 32, 2, {{9, 1, 2, 1}, {8, 1, 2, 1}}, false, "strides that skip pixels"},
    {2, 1, 3, 4, 2, {{30, 2, 9, 1, 1, 1}, {7, 3, 1, 20, 20, 20}}, false, "gaps longer than the taps"},
    {2, 1, 4, 4, 2, {{3, 2, 1, 1, 4, 3}, {3, 1, 1, 1, 0, 2}}, false, "windows that see only padding"},
    {2, 3, 5, 18, 2, {{7, 3, 1, 1}, {6, 2, 2, 1}}, true, "groups"},
    {1, 2, 2, 3, 3, {{14, 3, 1, 1}, {10, 2, 1, 2}, {9, 2, 1, 1}}, true, "boxes that cut between slices"},
    {5, 32, 1, 1, 2, {{18, 3, 1, 1}, {17, 3, 1, 1}}, true, "depthwise, in whole vectors"},
    {2, 83, 1, 1, 2, {{9, 3, 2, 1}, {11, 3, 2, 1}}, true, "depthwise, with strides and part of a vector"},
    {1, 272, 1, 1, 2, {{4, 2, 1, 1}, {3, 2, 1, 1}}, false, "depthwise, in two blocks"},
    {3, 3, 1, 1, 2, {{45, 5, 1, 1}, {21, 5, 1, 2}}, true, "depthwise, with rows folded"},
    {2, 5, 1, 3, 2, {{6, 2, 1, 1}, {7, 3, 1, 1}}, false, "depthwise, with a multiplier"},
    {2, 1, 0, 3, 2, {{3, 2, 1, 1}, {3, 2, 1, 1}}, false, "no channels in"},
    {2, 1, 3, 0, 2, {{3, 2, 1, 1}, {3, 2, 1, 1}}, false, "no channels out"},
};

static struct problem convolved(const struct layout *l, tg_dtype dtype)
{
    struct settings s = settings_of(l);
    int64_t in = l->groups * l->in, out = l->groups * l->out, taps = size_of(s.taps);
    struct problem p = drawn_problem(dtype, with_axis(s.inputs, in), with_axis(with_axis(s.taps, l->in), out),
                                     with_axis(s.outputs, out));
    const double *x = elements_of(p.xs[0]), *filter = elements_of(p.xs[1]), *dy = elements_of(p.dy);
    for (int64_t i = 0, count = size_of(s.outputs) * taps; i < count; i++) {
        int64_t pixel = i / taps, tap = i % taps, under = pixel_under(l, pixel, tap);
        for (int64_t o = 0; under >= 0 && o < out; o++) {
            int64_t from = under * in + o / l->out * l->in, weight = tap * l->in * out + o,
                    to = pixel * out + o;
            for (int64_t end = from + l->in; from < end; from++, weight += out) {
                p.y[to] += x[from] * filter[weight];
                p.gradients[0][from] += dy[to] * filter[weight];
                p.gradients[1][weight] += dy[to] * x[from];
            }
        }
    }
    return p;
}

static tg_conv_options options_of(const struct layout *l)
{
    struct settings s = settings_of(l);
    return (tg_conv_options){s.strides, s.dilations, s.padding, .groups = l->groups};
}

typedef tg_tensor *convolver(tg_tensor *x, tg_tensor *filter, tg_tensor *bias, const tg_conv_options *options);

/* Given the result that has neither a bias nor an activation. */
static const char *wrong_fusion(convolver *convolve, tg_tensor *x, tg_tensor *filter, tg_conv_options options,
                                tg_tensor *y)
{
    tg_tensor *bias = drawn_wholes(tg_dtype_of(y), TG_DIMS(tg_shape(y).at[tg_shape(y).count - 1]));
    options.activation = "square";
    return wrong_copy(convolve(x, filter, bias, &options), tg_square(tg_add(y, bias)));
}

/* The padding is spelled out, since the shape that TG_PADDING_SAME gives a transpose is only one of several. */
static const char *wrong_transpose(struct layout l, const struct problem *p)
{
    l.is_same = false;
    tg_conv_options options = options_of(&l);
    for (const struct axis *a = l.axes; a < l.axes + l.rank; a++)
        options.output_padding =
            with_axis(options.output_padding,
                      (a->before + a->input + a->after - (a->taps - 1) * a->dilation - 1) % a->stride);
    tg_tensor *expected = tensor_from(tg_dtype_of(p->dy), tg_shape(p->xs[0]), p->gradients[0]);
    return wrong_fusion(tg_conv_transpose, p->dy, p->xs[1], options, expected);
}

static const char *wrong_conv(struct layout l, tg_dtype dtype)
{
    l = completed(l);
    struct problem p = convolved(&l, dtype);
    tg_conv_options options = options_of(&l);
    tg_tape_begin();
    tg_tensor *y = tg_conv(p.xs[0], p.xs[1], TG_NO_TENSOR, &options);
    const char *wrong = wrong_outcome(&p, y, 2, 0);
    if (!wrong) wrong = wrong_fusion(tg_conv, p.xs[0], p.xs[1], options, y);
    return wrong ? wrong : wrong_transpose(l, &p);
}

START_TEST(chosen_layouts_hold)
{
    choose_threads(_i);
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++)
        ASSERT_FOR(wrong_conv(layouts[_i / 2], dtype), "%s", layouts[_i / 2].why);
}
END_TEST

static tg_dtype drawn_dtype(void) { return draw_below(2) ? TG_FLOAT32 : TG_FLOAT64; }

static const char *wrong_random_conv(void)
{
    struct layout l = drawn_layout(1 + (int)draw_below(3));
    if (draw_below(2)) l.groups = 1 + draw_below(3);
    return wrong_conv(l, drawn_dtype());
}

static const char *wrong_depthwise(void)
{
    struct layout l = completed(drawn_layout(2));
    l.groups = l.in;
    l.in = 1;
    l.out = 1 + l.out % 2;
    struct problem p = convolved(&l, drawn_dtype());
    tg_conv_options options = options_of(&l);
    options.groups = 0;
    tg_tape_begin();
    tg_tensor *filter = tg_reshape(p.xs[1], TG_DIMS(l.axes[0].taps, l.axes[1].taps, l.groups, l.out));
    tg_tensor *y = tg_depthwise_conv2d(p.xs[0], filter, options.strides, options.dilations, options.padding);
    const char *wrong = wrong_outcome(&p, y, 2, 0);
    return wrong ? wrong : wrong_fusion(tg_depthwise_conv2d_with, p.xs[0], filter, options, y);
}

static const char *wrong_conv2d(void)
{
    struct layout l = completed(drawn_layout(2));
    struct problem p = convolved(&l, drawn_dtype());
    struct settings s = settings_of(&l);
    tg_tape_begin();
    return wrong_outcome(
        &p,
        tg_conv2d_with(p.xs[0], p.xs[1], TG_NO_TENSOR, s.strides, s.dilations, s.padding, "identity", NULL, 0),
        2, 0);
}

static const char *wrong_conv2d_transpose(void)
{
    struct layout l = drawn_layout(2);
    l.axes[0].dilation = l.axes[1].dilation = 1;
    l = completed(l);
    struct problem p = convolved(&l, drawn_dtype());
    struct settings s = settings_of(&l);
    tg_tensor *y = tg_conv2d_transpose(p.dy, p.xs[1], tg_shape(p.xs[0]), s.strides, s.padding);
    return wrong_copy(y, tensor_from(tg_dtype_of(p.dy), tg_shape(p.xs[0]), p.gradients[0]));
}

static const char *wrong_conv1d(void)
{
    struct layout l = completed(drawn_layout(1));
    struct problem p = convolved(&l, drawn_dtype());
    tg_tape_begin();
    return wrong_outcome(
        &p, tg_conv1d(p.xs[0], p.xs[1], l.axes[0].stride, l.axes[0].dilation, settings_of(&l).padding), 2, 0);
}

static const char *(*const trials[])(void) = {wrong_random_conv, wrong_depthwise, wrong_conv2d,
                                              wrong_conv2d_transpose, wrong_conv1d};

START_TEST(random_layouts_hold) { run_seeds(_i, 40, trials[_i / 2]); }
END_TEST

START_TEST(a_transpose_with_same_padding_multiplies_the_lengths)
{
    tg_tensor *x = drawn_wholes(TG_FLOAT32, TG_DIMS(2, 3, 4, 5));
    tg_tensor *filter = drawn_wholes(TG_FLOAT32, TG_DIMS(5, 2, 6, 5));
    tg_conv_options options = {TG_DIMS(2, 3), .padding = TG_PADDING_SAME};
    ASSERT_COPY(tg_conv_transpose(x, filter, TG_NO_TENSOR, &options),
                tg_conv2d_transpose(x, filter, TG_DIMS(2, 6, 12, 6), TG_DIMS(2, 3), TG_PADDING_SAME));
}
END_TEST

START_TEST(an_infinity_stays_in_its_own_windows)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 4, 1), INFINITY, 1, 2, 3);
    tg_tensor *filter = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1, 1), 1, 10);
    ASSERT_EXACTLY(tg_conv(x, filter, TG_NO_TENSOR, NULL), INFINITY, 21, 32);
    ASSERT_EXACTLY(tg_conv_transpose(x, filter, TG_NO_TENSOR, NULL), INFINITY, INFINITY, 12, 23, 30);
}
END_TEST

#define WITH(...) (&(tg_conv_options){__VA_ARGS__})

START_TEST(refusals_name_the_cause)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(1, 3, 3, 4)), *filter = tg_ones(TG_FLOAT32, TG_DIMS(2, 2, 4, 4)),
              *none = TG_NO_TENSOR;
    ASSERT_NULL_WITH(tg_conv2d(x, filter, none, TG_DIMS(1, 1), "relu"), TG_ERROR_ARGUMENT,
                     "four numbers, [top, bottom, left, right]");
    ASSERT_NULL_WITH(tg_conv(x, filter, none, WITH(.groups = 3)), TG_ERROR_SHAPE, "must divide into 3 groups");
    ASSERT_NULL_WITH(tg_conv(x, filter, none, WITH(.groups = 2)), TG_ERROR_SHAPE,
                     "the channels in of one group");
    ASSERT_NULL_WITH(tg_conv(x, filter, none, WITH(.output_padding = TG_DIMS(1, 1))), TG_ERROR_ARGUMENT,
                     "only a transposed");
    ASSERT_NULL_WITH(tg_depthwise_conv2d_with(x, filter, none, WITH(.groups = 4)), TG_ERROR_ARGUMENT,
                     "takes no 'groups'");
    ASSERT_NULL_WITH(tg_conv3d(x, filter, none, TG_PADDING_SAME, "relu"), TG_ERROR_SHAPE,
                     "[batch, depth, height, width, in]");
    ASSERT_NULL_WITH(tg_conv_transpose(x, filter, none, WITH(.padding = TG_DIMS(3, 3, 0, 0))), TG_ERROR_SHAPE,
                     "makes no images");
    ASSERT_NULL_WITH(tg_conv_transpose(x, TG_VECTOR(1), none, NULL), TG_ERROR_SHAPE,
                     "[as many lengths, out, in]");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, chosen_layouts_hold, 0, 2 * COUNT(layouts));
    tcase_add_loop_test(cases, random_layouts_hold, 0, 2 * COUNT(trials));
    tcase_add_test(cases, a_transpose_with_same_padding_multiplies_the_lengths);
    tcase_add_test(cases, an_infinity_stays_in_its_own_windows);
    tcase_add_test(cases, refusals_name_the_cause);
}
