/* Activations at kinks, infinities and NaN, in place, and with no tape. Their accuracy has tests of its own. */
#include <math.h>
#include <string.h>

#include "ops/activations/activation_list.h"
#include "tests/helpers/support.h"

#define INF INFINITY

struct point {
    double x, value, slope;
};

static const struct activation {
    const char *op;
    struct point lowest, highest; /* the limits */
    bool output_decides_slope;
    int point_count;
    struct point points[2]; /* mostly kinks */
    tg_attr attrs[2];
} activations[] = {
#define LIMITS(low, low_slope, high, high_slope) \
    {-INF, low, low_slope}, { INF, high, high_slope }
#define ALPHA(value) WITH_NUMBER("alpha", value)
#define BETA(value) WITH_NUMBER("beta", value)
    {"identity", LIMITS(-INF, 1, INF, 1), true},
    {"linear", LIMITS(INF, -2, -INF, -2), true, 1, {{3, -5, -2}}, {ALPHA(-2), BETA(1)}},
    {"linear", LIMITS(3, 0, 3, 0), true, .attrs = {ALPHA(0), BETA(3)}}, /* 0 times infinity */
    {"abs", LIMITS(INF, -1, INF, 1), false, 1, {{0, 0, 0}}},
    {"square", LIMITS(INF, -INF, INF, INF)},
    {"sqrt", LIMITS(NAN, NAN, INF, 0), true, 2, {{0, 0, INF}, {-0.0, 0, INF}}},
    {"relu", LIMITS(0, 0, INF, 1), true, 1, {{0, 0, 0}}},
    {"relu6", LIMITS(0, 0, 6, 0), false, 2, {{0, 0, 0}, {6, 6, 1}}},
    {"bounded_relu", LIMITS(0, 0, 6, 0), false, 2, {{0, 0, 0}, {6, 6, 1}}},
    {"clip",
     LIMITS(-1, 0, 2, 0),
     false,
     2,
     {{-1, -1, 1}, {2, 2, 1}},
     {WITH_NUMBER("min", -1), WITH_NUMBER("max", 2)}},
    {"clip", LIMITS(1, 0, 1, 0), false, 1, {{1.5, 1, 0}}, {WITH_NUMBER("min", 2), WITH_NUMBER("max", 1)}},
    {"leaky_relu", LIMITS(-INF, 0.2, INF, 1), true, 1, {{0, 0, 0.2}}},
    {"leaky_relu", LIMITS(0, 0, INF, 1), true, .attrs = {ALPHA(0)}},
    {"leaky_relu", LIMITS(INF, -3, INF, 1), false, 1, {{-1, 3, -3}}, {ALPHA(-3)}},
    {"thresholded_relu", LIMITS(0, 0, INF, 1), false, 2, {{1, 0, 0}, {1.5, 1.5, 1}}},
    {"step", LIMITS(0.5, 0, 1, 0), false, 1, {{0, 0.5, 0}}, {ALPHA(0.5)}},
    {"elu", LIMITS(-1, 0, INF, 1), true, 1, {{0, 0, 1}}},
    {"elu", LIMITS(-2, 0, INF, 1), true, 1, {{0, 0, 1}}, {ALPHA(2)}},
    {"elu", LIMITS(2, 0, INF, 1), false, .attrs = {ALPHA(-2)}},
    {"celu", LIMITS(-2, 0, INF, 1), true, 2, {{0, 0, 1}, {-2, 2 / M_E - 2, 1 / M_E}}, {ALPHA(2)}},
    {"celu", LIMITS(-INF, INF, INF, 1), true, 1, {{-2, 2 - 2 * M_E, M_E}}, {ALPHA(-2)}},
    {"selu", LIMITS(-1.7580993408473766, 0, INF, 1.0507009873554805), true, 1, {{0, 0, 1.7580993408473766}}},
    {"sigmoid", LIMITS(0, 0, 1, 0), true, 1, {{0, 0.5, 0.25}}},
    {"log_sigmoid", LIMITS(-INF, 1, 0, 0), true, 1, {{0, -M_LN2, 0.5}}},
    {"hard_sigmoid", LIMITS(0, 0, 1, 0), false, 2, {{-2.5, 0, 0.2}, {2.5, 1, 0.2}}},
    {"hard_sigmoid", LIMITS(1, 0, 0, 0), false, 2, {{-3, 1, -0.25}, {1, 0, -0.25}}, {ALPHA(-0.25), BETA(0.25)}},
    {"tanh", LIMITS(-1, 0, 1, 0), true, 1, {{0, 0, 1}}},
    {"scaled_tanh", LIMITS(3, 0, -3, 0), true, 1, {{0, 0, -1.5}}, {ALPHA(3), BETA(-0.5)}},
    {"scaled_tanh", LIMITS(0, 0, 0, 0), true, .attrs = {ALPHA(0), BETA(0)}},
    {"softplus", LIMITS(0, 0, INF, 1), true, 1, {{0, M_LN2, 0.5}}},
    {"softsign", LIMITS(-1, 0, 1, 0), true, 2, {{0, 0, 1}, {-3, -0.75, 0.0625}}},
    {"swish", LIMITS(0, 0, INF, 1), false, 1, {{0, 0, 0.5}}},
    {"hard_swish", LIMITS(0, 0, INF, 1), false, 2, {{-3, 0, 0}, {3, 3, 1}}},
    {"mish", LIMITS(0, 0, INF, 1), false, 1, {{0, 0, 0.6}}},
    {"gelu", LIMITS(0, 0, INF, 1), false, 1, {{0, 0, 0.5}}},
    {"gelu_erf", LIMITS(0, 0, INF, 1), false, 1, {{0, 0, 0.5}}},
    {"soft_shrink", LIMITS(-INF, 1, INF, 1), false, 2, {{-0.5, 0, 0}, {2, 1.5, 1}}},
    {"hard_shrink", LIMITS(-INF, 1, INF, 1), false, 2, {{0.5, 0, 0}, {-2, -2, 1}}},
};

static tg_tensor *apply(const struct activation *row, tg_tensor *x)
{
    return tg_activate_with(x, row->op, NAMED_IN(row->attrs));
}

/* Both reach the unrolled body, a single vector and the tail. For the longer, the tape keeps the slope. */
enum { SHORT = 32 + 16 + 11, LONG = 256 + SHORT };

/* By every way to a slope. */
static void check_filled(const struct activation *row, struct point point, tg_dtype dtype, tg_dims shape)
{
    tg_tensor *x = tg_fill(dtype, shape, point.x);
    tg_tape_begin();
    tg_tensor *y = apply(row, x), *results[] = {y, gradient_by(y, x), NULL, NULL};
    tg_tape_end();
    tg_tape_begin();
    results[2] = backward_by(apply(row, x), x);
    results[3] = tg_activation_gradient(x, tg_ones_like(x), row->op, NAMED_IN(row->attrs));
    for (int i = 0; i < COUNT(results); i++)
        ASSERT_FOR(wrong_tensor(results[i], tg_fill(TG_FLOAT64, shape, i ? point.slope : point.value),
                                tolerance_in(dtype), 0),
                   "result %d of %s at %g in %s", i, row->op, point.x, tg_dtype_name(dtype));
}

static void check_point(const struct activation *row, struct point point, tg_dtype dtype)
{
    check_filled(row, point, dtype, TG_DIMS(SHORT));
    check_filled(row, point, dtype, TG_DIMS(LONG));
}

START_TEST(limits_and_kinks_hold)
{
    const struct activation *row = &activations[_i];
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        check_point(row, row->lowest, every_float_dtype[d]);
        check_point(row, row->highest, every_float_dtype[d]);
        for (int i = 0; i < row->point_count; i++) check_point(row, row->points[i], every_float_dtype[d]);
    }
}
END_TEST

START_TEST(nan_gives_nan_unless_the_slope_is_constant)
{
    const struct activation *row = &activations[_i];
    bool is_constant =
        strcmp(row->op, "identity") == 0 || strcmp(row->op, "linear") == 0 || strcmp(row->op, "step") == 0;
    for (int d = 0; d < COUNT(every_float_dtype); d++)
        check_point(row, (struct point){NAN, NAN, is_constant ? row->lowest.slope : (double)NAN},
                    every_float_dtype[d]);
}
END_TEST

/* An activation whose slope has a finite limit flattens out, and nothing on the way there may overflow. */
START_TEST(far_out_the_slope_is_its_limit_and_the_curvature_zero)
{
    const struct activation *row = &activations[_i];
    const struct point *ends[] = {&row->lowest, &row->highest};
    for (int i = 0; i < COUNT(ends); i++) {
        if (!isfinite(ends[i]->slope)) continue;
        tg_tensor *x = tg_scale(TG_VECTOR(1e25, 3e38, INF), i ? 1 : -1);
        tg_tape_begin();
        tg_tensor *slope = gradient_by(apply(row, x), x);
        ASSERT_FOR(wrong_tensor(slope, tg_fill(TG_FLOAT32, TG_DIMS(3), ends[i]->slope), 0, 1e-12),
                   "the slope of %s", row->op);
        ASSERT_FOR(wrong_tensor(backward_by(slope, x), tg_zeros_like(x), 0, 1e-35), "the curvature of %s",
                   row->op);
    }
}
END_TEST

START_TEST(the_output_gives_the_slope_where_it_decides_it)
{
    const struct activation *row = &activations[_i];
    tg_tensor *x = drawn_tensor(TG_FLOAT64, TG_DIMS(37), -3, 3),
              *dy = drawn_tensor(TG_FLOAT64, TG_DIMS(37), -2, 2), *dx = NULL;
    tg_tape_begin();
    tg_tensor *y = apply(row, x);
    ASSERT_OK(tg_gradients(y, dy, &x, 1, &dx));
    ASSERT_FOR(wrong_copy(tg_activation_gradient(x, dy, row->op, NAMED_IN(row->attrs)), dx), "%s", row->op);
    tg_tensor *from_output = tg_activation_gradient_from_output(y, dy, row->op, NAMED_IN(row->attrs));
    if (row->output_decides_slope)
        ASSERT_FOR(wrong_tensor(from_output, dx, 1e-12, 0), "%s", row->op);
    else
        ASSERT_NULL_WITH(from_output, TG_ERROR_GRADIENT, "does not decide its slope");
}
END_TEST

static tg_tensor *stand_alone_gradients(tg_tensor *const *xs, void *context)
{
    (void)context;
    tg_tensor *terms[] = {tg_activation_gradient(xs[0], xs[1], "mish", NULL, 0),
                          tg_activation_gradient_from_output(xs[0], xs[1], "tanh", NULL, 0),
                          tg_softmax_gradient_from_output(xs[0], xs[1], 0)};
    return tg_stack(terms, COUNT(terms), 0);
}

START_TEST(stand_alone_gradients_are_ordinary_ops)
{
    tg_tensor *xs[] = {TG_VECTOR(0.3, -0.8), TG_VECTOR(2, -1)}, *one = TG_VECTOR(1);
    ASSERT_OK(tg_check_gradients(stand_alone_gradients, NULL, xs, 2, 2, 1e-6, NULL));
    ck_assert_ptr_nonnull(stand_alone_gradients(xs, NULL));
    ASSERT_EXACTLY(xs[1], 2, -1);
    ASSERT_NULL_WITH(tg_activation_gradient(xs[0], one, "elu", NULL, 0), TG_ERROR_SHAPE, "must be equal");
    ASSERT_NULL_WITH(tg_activation_gradient_from_output(xs[0], one, "elu", NULL, 0), TG_ERROR_SHAPE,
                     "must be equal");
    ASSERT_NULL_WITH(tg_softmax_gradient_from_output(xs[0], one, 0), TG_ERROR_SHAPE, "must be equal");
}
END_TEST

/* The row after the last stands for softmax. */
static tg_tensor *apply_either(int index, tg_tensor *x, bool is_in_place)
{
    if (index == COUNT(activations)) return (is_in_place ? tg_softmax_in_place : tg_softmax_with)(x, 0, 2);
    const struct activation *row = &activations[index];
    return is_in_place ? tg_activate_in_place(x, row->op, NAMED_IN(row->attrs)) : apply(row, x);
}

START_TEST(in_place_allocates_nothing_unless_the_buffer_is_shared)
{
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *x = drawn_tensor(every_float_dtype[d], TG_DIMS(SHORT), -3, 3),
                  *expected = apply_either(_i, x, false);
        const double *before = elements_of(x);
        ASSERT_COPY(apply_either(_i, tg_clone(x), true), expected);
        ASSERT_NOTHING_WRONG(wrong_values(x, before, SHORT, 0, 0));

        const void *data = tg_data(x);
        size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
        tg_reset_peak_bytes();
        ck_assert_ptr_eq(apply_either(_i, x, true), x);
        ck_assert(tg_data(x) == data && tg_peak_bytes() == bytes && tg_live_tensors() == tensors);
        ASSERT_COPY(x, expected);
    }
}
END_TEST

/* Overwrites a value that exp keeps, one that nothing keeps, and the activation's own result. */
static tg_tensor *chain(int index, tg_tensor *x, bool is_in_place)
{
    tg_tensor *first = apply_either(index, tg_exp(x), is_in_place), *h = tg_add(first, x), *side = tg_sin(h);
    return tg_add(side, apply_either(index, apply_either(index, tg_add(h, x), is_in_place), is_in_place));
}

START_TEST(in_place_is_right_under_a_tape)
{
    for (int d = 0; d < COUNT(every_float_dtype); d++) {
        tg_tensor *x = drawn_tensor(every_float_dtype[d], TG_DIMS(LONG), -2, 1), *orders[2][3];
        for (int is_in_place = 0; is_in_place < 2; is_in_place++) {
            tg_tensor **order = orders[is_in_place];
            tg_tape_begin();
            order[0] = chain(_i, x, is_in_place);
            order[1] = gradient_by(order[0], x);
            order[2] = backward_by(order[1], x);
        }
        for (int i = 0; i < 3; i++) ASSERT_FOR(wrong_copy(orders[1][i], orders[0][i]), "order %d", i);
    }
}
END_TEST

START_TEST(quantized_activations_work_in_place_and_have_no_gradient)
{
    tg_tensor *x = TG_VECTOR(-1, 0.5, 2);
    for (tg_dtype dtype = TG_QUINT8; dtype <= TG_QINT16; dtype++) {
        tg_tape_begin();
        tg_tensor *codes = tg_quantize(x, dtype, 0.25, dtype == TG_QUINT8 ? 100 : 0);
        ASSERT_NULL_WITH(backward_by(tg_dequantize(tg_relu(codes)), x), TG_ERROR_GRADIENT,
                         "gradient function not found");
        ASSERT_NULL_WITH(tg_activate_in_place(codes, "abs", &(tg_attr)WITH_NUMBER("out_scale", -1), 1),
                         TG_ERROR_ARGUMENT, "scale");

        const void *data = tg_data(codes);
        ASSERT_EXACTLY(tg_activate_in_place(codes, "square", &(tg_attr)WITH_NUMBER("out_scale", 0.125), 1), 1,
                       0.25, 4);
        ck_assert_ptr_eq(tg_data(codes), data);
    }
}
END_TEST

static const char *with_none(tg_tensor *(*typed)(tg_tensor *), const char *op, tg_tensor *x)
{
    return wrong_copy(typed(x), tg_activate(x, op));
}

static const char *with_one(tg_tensor *(*typed)(tg_tensor *, double), const char *op, tg_tensor *x)
{
    return wrong_copy(typed(x, 0.75), tg_activate_with(x, op, &(tg_attr)ALPHA(0.75), 1));
}

static const char *with_two(tg_tensor *(*typed)(tg_tensor *, double, double), const char *op, tg_tensor *x)
{
    bool is_clip = strcmp(op, "clip") == 0;
    tg_attr attrs[] = {tg_number_attr(is_clip ? "min" : "alpha", 0.25),
                       tg_number_attr(is_clip ? "max" : "beta", 0.75)};
    return wrong_copy(typed(x, 0.25, 0.75), tg_activate_with(x, op, attrs, 2));
}

/* clang-format off */
#define CHECK_TYPED(name)                                                   \
    ASSERT_FOR(_Generic(tg_##name, tg_tensor *(*)(tg_tensor *): with_none,  \
                        tg_tensor *(*)(tg_tensor *, double): with_one,      \
                        default: with_two)(tg_##name, #name, x), "%s", #name);
/* clang-format on */

START_TEST(typed_functions_pass_their_parameters)
{
    tg_tensor *x = tg_linspace(TG_FLOAT32, -2, 2, 17);
    FOR_EACH_ACTIVATION(CHECK_TYPED)
}
END_TEST

/* Holds for an activation with no row too, so that a new one needs none. */
START_TEST(every_activation_keeps_nan)
{
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i)) && strcmp(tg_op_name(i), "clip") != 0)
            ASSERT_FOR(wrong_copy(tg_activate(TG_VECTOR(NAN), tg_op_name(i)), TG_VECTOR(NAN)), "%s",
                       tg_op_name(i));
}
END_TEST

/* With this many elements the forward pass keeps the slope, which must not then pass for a constant. */
START_TEST(a_kept_slope_has_derivatives_of_its_own)
{
    enum { LENGTH = 300 };
    tg_tensor *x = tg_linspace(TG_FLOAT64, -3, 3, LENGTH);
    const double *points = elements_of(x);
    double *expected = zeroed_doubles(3 * (int64_t)LENGTH);
    for (int i = 0; i < LENGTH; i++) {
        double y = tanh(points[i]), slope = 1 - y * y;
        expected[i] = slope;
        expected[LENGTH + i] = -2 * y * slope;
        expected[2 * LENGTH + i] = slope * (6 * y * y - 2);
    }
    tg_tape_begin();
    tg_tensor *first = gradient_by(tg_tanh(x), x), *second = gradient_by(first, x),
              *third = backward_by(second, x);
    ASSERT_NOTHING_WRONG(wrong_values(tg_stack((tg_tensor *[]){first, second, third}, 3, 0), expected,
                                      3 * (int64_t)LENGTH, 0, 1e-14));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(limits_and_kinks_hold, activations);
    ADD_FOR_ROWS(nan_gives_nan_unless_the_slope_is_constant, activations);
    ADD_FOR_ROWS(far_out_the_slope_is_its_limit_and_the_curvature_zero, activations);
    ADD_FOR_ROWS(the_output_gives_the_slope_where_it_decides_it, activations);
    tcase_add_test(cases, stand_alone_gradients_are_ordinary_ops);
    tcase_add_loop_test(cases, in_place_allocates_nothing_unless_the_buffer_is_shared, 0,
                        COUNT(activations) + 1);
    tcase_add_loop_test(cases, in_place_is_right_under_a_tape, 0, COUNT(activations) + 1);
    tcase_add_test(cases, quantized_activations_work_in_place_and_have_no_gradient);
    tcase_add_test(cases, typed_functions_pass_their_parameters);
    tcase_add_test(cases, every_activation_keeps_nan);
    tcase_add_test(cases, a_kept_slope_has_derivatives_of_its_own);
}
