/* The non-linearities of Graphcore's poplibs, forward and with their stand-alone backward operation. */
#include <math.h>

#include "tests/behaviour/standard.h"

enum type { RELU, SIGMOID, TANH, HARD_SIGMOID, GELU, GELU_ERF, SWISH };
enum { SOFTMAX_SCALING = 62000 };

static const struct {
    const char *op;
    bool takes_output;       /* in its backward operation */
    double forward[2], d[2]; /* at -1 and 2 */
} types[] = {
    [RELU] = {"relu", true, {0, 2}, {0, 1}},
    [SIGMOID] = {"sigmoid", true, {0.2689414, 0.8807971}, {-2, -2}},
    [TANH] = {"tanh", true, {-0.7615942, 0.9640276}, {0, -3}},
    [HARD_SIGMOID] = {"hard_sigmoid", false, {0.3, 0.9}, {0.2, 0.2}},
    [GELU] = {"gelu", false, {-0.158808, 1.954598}, {-0.08296408, 1.086099}},
    [GELU_ERF] = {"gelu_erf", false, {-0.1586553, 1.9545}, {-0.08331547, 1.085232}},
    [SWISH] = {"swish", false, {-0.2689414, 1.761594}, {0.07232949, 1.090784}},
};

struct point {
    double forward, d;
};

static struct point formula(enum type type, double x)
{
    const double k = 0.7978845608, m = 0.044715;
    double s = 1 / (1 + exp(-x)), t = tanh(k * x * (1 + m * x * x)), phi = (1 + erf(x / sqrt(2))) / 2;
    switch (type) {
    case RELU: return (struct point){fmax(x, 0), x > 0};
    case SIGMOID: return (struct point){s, x * (1 - x)};
    case TANH: return (struct point){tanh(x), 1 - x * x};
    case HARD_SIGMOID: return (struct point){fmin(fmax(0.2 * x + 0.5, 0), 1), fabs(x) <= 2.5 ? 0.2 : 0};
    case GELU: return (struct point){x * (1 + t) / 2, (1 + t + k * x * (1 - t * t) * (1 + 3 * m * x * x)) / 2};
    case GELU_ERF: return (struct point){x * phi, phi + x * exp(-x * x / 2) / sqrt(2 * M_PI)};
    default: return (struct point){x * s, s * (1 + x * (1 - s))};
    }
}

static tg_tensor *backward(int type, tg_tensor *v, tg_tensor *g)
{
    return (types[type].takes_output ? tg_activation_gradient_from_output
                                     : tg_activation_gradient)(v, g, types[type].op, NULL, 0);
}

START_TEST(each_type_has_its_values)
{
    ASSERT_FOR(off_standard(tg_activate(TG_VECTOR(-1, 2), types[_i].op), types[_i].forward, 2), "%s",
               types[_i].op);
    ASSERT_FOR(off_standard(backward(_i, TG_VECTOR(-1, 2), TG_VECTOR(1, 1)), types[_i].d, 2), "%s",
               types[_i].op);
}
END_TEST

enum { STEPS = 3000 };

static tg_tensor *sawtooth(void)
{
    float x[STEPS] = {-100};
    for (int i = 1; i < STEPS; i++) {
        x[i] = (float)((double)x[i - 1] + 7.01);
        if (x[i] > 200) x[i] -= 400;
    }
    ASSERT_NEAR(TG_VECTOR(x[14], x[42], x[43], x[2999]), -1.859995, 194.41997, -198.57004, 122.98562);
    return tg_from_floats(TG_DIMS(1, 1, 100, 30, 1), x);
}

static void check_sawtooth(int type, tg_dtype dtype)
{
    tg_tensor *x = tg_cast(sawtooth(), dtype), *g = tg_cast(tg_div(sawtooth(), tg_scalar(200)), dtype);
    const double *xs = elements_of(x), *gs = elements_of(g);
    double *forward = zeroed_doubles(STEPS), *gradient = zeroed_doubles(STEPS);
    for (int i = 0; i < STEPS; i++) {
        struct point point = formula((enum type)type, xs[i]);
        forward[i] = point.forward;
        gradient[i] = gs[i] * point.d;
    }
    const char *op = types[type].op;
    ASSERT_FOR(off_standard(backward(type, x, g), gradient, STEPS), "backward %s", op);
    ASSERT_FOR(off_standard(tg_activate(x, op), forward, STEPS), "%s", op);
    ASSERT_FOR(wrong_values(x, xs, STEPS, 0, 0), "the input of %s", op);
    ck_assert_ptr_eq(tg_activate_in_place(x, op, NULL, 0), x);
    ASSERT_FOR(off_standard(x, forward, STEPS), "%s in place", op);
    ASSERT_SHAPE(x, dtype, TG_DIMS(1, 1, 100, 30, 1));
}

START_TEST(each_type_holds_over_a_sawtooth)
{
    check_sawtooth(_i, TG_FLOAT32);
    check_sawtooth(_i, TG_FLOAT16);
}
END_TEST

enum { CLASSES = 128 };

struct logits {
    tg_tensor *x, *g;
};

static struct logits logits(tg_dtype dtype, int rank)
{
    double x[2][CLASSES], g[2][CLASSES];
    for (int b = 0; b < 2; b++) {
        for (int c = 0; c < CLASSES; c++) {
            x[b][c] = (c % 2 ? -0.01 : 0.01) * c * (1 + b);
            g[b][c] = rank == 2 ? 128 * b - 2 * c : 128 - c;
        }
    }
    tg_dims shape = rank == 2 ? TG_DIMS(2, CLASSES) : TG_DIMS(CLASSES);
    return (struct logits){tensor_from(dtype, shape, (const double *)x),
                           tensor_from(dtype, shape, (const double *)g)};
}

static const struct softmax_case {
    tg_dtype dtype;
    int rank;
    double scaling;
} softmax_cases[] = {
    {TG_FLOAT32, 2, 1}, {TG_FLOAT32, 2, SOFTMAX_SCALING}, {TG_FLOAT16, 2, 1}, {TG_FLOAT16, 2, SOFTMAX_SCALING},
    {TG_FLOAT32, 1, 1}, {TG_FLOAT32, 1, SOFTMAX_SCALING}, {TG_FLOAT16, 1, 1}, {TG_FLOAT16, 1, SOFTMAX_SCALING},
};

START_TEST(softmax_holds_forward_and_backward)
{
    const struct softmax_case *row = &softmax_cases[_i];
    struct logits in = logits(row->dtype, row->rank);
    const double *x = elements_of(in.x), *g = elements_of(in.g);
    int count = (int)tg_size(in.x);
    double forward[2 * CLASSES], gradient[2 * CLASSES];
    for (int i = 0; i < count; i++) {
        double sum = 0, weighted = 0;
        for (int c = 0, j = i - i % CLASSES; c < CLASSES; c++, j++) {
            sum += exp(x[j]);
            weighted += g[j] * x[j];
        }
        forward[i] = row->scaling * exp(x[i]) / sum;
        gradient[i] = x[i] * (g[i] - weighted);
    }
    ASSERT_NOTHING_WRONG(off_standard(tg_softmax_gradient_from_output(in.x, in.g, -1), gradient, count));
    ck_assert_ptr_eq(tg_softmax_in_place(in.x, -1, row->scaling), in.x);
    ASSERT_NOTHING_WRONG(off_standard(in.x, forward, count));
}
END_TEST

static tg_tensor *outer_columns(tg_tensor *x) { return tg_gather(x, LIST_OF(TG_INT32, 0, 1, 126, 127), -1); }

START_TEST(softmax_has_its_values)
{
    struct logits two = logits(TG_FLOAT32, 2), one = logits(TG_FLOAT32, 1);
    ASSERT_STANDARD(outer_columns(tg_softmax(two.x, -1)), 0.006074023, 0.006013586, 0.02141349, 0.001705778,
                    0.003169239, 0.003106484, 0.03938919, 0.0002499465);
    ASSERT_STANDARD(outer_columns(tg_softmax_gradient_from_output(two.x, two.g, -1)), 0, 1.6456, -522.3456,
                    529.0312, 0, 0.7056, -718.9056, 729.6912);
    ASSERT_STANDARD(outer_columns(tg_softmax_gradient_from_output(one.x, one.g, -1)), 0, -1.2764, 3.3264,
                    -2.0828);
    ASSERT_NULL_WITH(tg_softmax(tg_scalar(1), -1), TG_ERROR_SHAPE, "softmax");
}
END_TEST

START_TEST(softmax_does_not_overflow)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 1000, 1000, -1000, -1000);
    ASSERT_EXACTLY(tg_softmax(x, -1), 0.5, 0.5, 0.5, 0.5);
    ASSERT_EXACTLY(tg_softmax_with(x, -1, SOFTMAX_SCALING), 31000, 31000, 31000, 31000);
}
END_TEST

/* Unlike the stand-alone operation, which does not undo the scaling. */
START_TEST(the_tape_gives_the_true_softmax_gradient)
{
    struct logits in = logits(TG_FLOAT32, 1);
    const double scalings[] = {1, SOFTMAX_SCALING};
    for (int i = 0; i < COUNT(scalings); i++) {
        tg_tensor *dx = NULL;
        tg_tape_begin();
        ASSERT_OK(tg_backward(tg_softmax_with(in.x, -1, scalings[i]), in.g, &in.x, 1, &dx));
        ASSERT_STANDARD(tg_scale(outer_columns(dx), 1 / scalings[i]), 0.4293244, 0.4190389, -1.184551,
                        -0.09606592);
    }
}
END_TEST

START_TEST(hard_sigmoid_is_exact_outside_its_ramp)
{
    tg_tensor *outside = TG_VECTOR(10, 5, 3, 2.7, 2.6, 2.55), *ones = tg_ones_like(outside);
    ASSERT_COPY(tg_activate(tg_neg(outside), "hard_sigmoid"), tg_zeros_like(outside));
    ASSERT_COPY(tg_activate(outside, "hard_sigmoid"), ones);
    ASSERT_COPY(backward(HARD_SIGMOID, tg_neg(outside), ones), tg_zeros_like(outside));
    ASSERT_COPY(backward(HARD_SIGMOID, outside, ones), tg_zeros_like(outside));
}
END_TEST

START_TEST(hard_sigmoids_ramp_includes_both_ends)
{
    tg_tensor *x = TG_VECTOR(-2.5, -2.4, -2, -1, -0.5, 0.5, 1, 2, 2.4, 2.5),
              *y = tg_activate(x, "hard_sigmoid");
    ASSERT_STANDARD(y, 0, 0.02, 0.1, 0.3, 0.4, 0.6, 0.7, 0.9, 0.98, 1);
    ck_assert(tg_item(tg_min(y, TG_ALL_AXES)) >= 0 && tg_item(tg_max(y, TG_ALL_AXES)) <= 1);
    ASSERT_COPY(backward(HARD_SIGMOID, x, tg_ones_like(x)), tg_fill(TG_FLOAT32, TG_DIMS(10), 0.2));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(each_type_has_its_values, types);
    ADD_FOR_ROWS(each_type_holds_over_a_sawtooth, types);
    ADD_FOR_ROWS(softmax_holds_forward_and_backward, softmax_cases);
    tcase_add_test(cases, softmax_has_its_values);
    tcase_add_test(cases, softmax_does_not_overflow);
    tcase_add_test(cases, the_tape_gives_the_true_softmax_gradient);
    tcase_add_test(cases, hard_sigmoid_is_exact_outside_its_ramp);
    tcase_add_test(cases, hard_sigmoids_ramp_includes_both_ends);
}
