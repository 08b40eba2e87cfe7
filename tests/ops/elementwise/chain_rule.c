/* What a zero in a gradient stops, and what it must not, for every element-wise op in the registry. */
#include <math.h>

#include "ops/activations/activation.h"
#include "ops/registry.h"
#include "tests/helpers/support.h"

static const tg_attr bounds[] = {WITH_NUMBER("min", -2), WITH_NUMBER("max", 2)};

static tg_tensor *apply(const struct op *op, tg_tensor *const *xs)
{
    return tg_call(op->name, xs, op->input_count, bounds, strcmp(op->name, "clip") == 0 ? COUNT(bounds) : 0);
}

/* The op of that number, if it is element-wise and takes floats to something with a gradient. */
static const struct op *pointwise_op(int index)
{
    const struct op *op = tgi_find_op(tg_op_name(index));
    bool is_pointwise = activation_of(op) || (op->flags & OP_ELEMENTWISE);
    return is_pointwise && (op->gradient || op->compose) && dtype_in(TG_FLOAT32, op->inputs->dtypes) ? op
                                                                                                     : NULL;
}

START_TEST(a_masked_square_root_has_every_derivative)
{
    tg_tensor *x = LIST_OF(every_float_dtype[_i], -1, 0, 4);
    tg_tape_begin();
    tg_tensor *y = tg_where(tg_greater(x, tg_scalar(0)), tg_sqrt(x), tg_scalar(0)), *slope = gradient_by(y, x);
    ASSERT_EXACTLY(slope, 0, 0, 0.25);
    ASSERT_EXACTLY(gradient_by(slope, x), 0, 0, -1.0 / 32);
    ASSERT_EXACTLY(gradient_by(gradient_by(slope, x), x), 0, 0, 3.0 / 256);
    ASSERT_EXACTLY(backward_by(y, x), 0, 0, 0.25);
}
END_TEST

/* Poles, the ends of domains and what lies beyond them. Their pairs are enough to keep an activation's slope.
 */
static const double hazards[] = {NAN,  INFINITY, -INFINITY, 0,     1,   -1,   2,   -2,
                                 -0.5, 1e-30,    1e30,      -1e30, 100, -100, 1e3, -1e3};
enum { HAZARDS = COUNT(hazards), PAIRS = HAZARDS * HAZARDS };

/* A gradient of that order by one input, where all but the last element of the result are masked. Each order
 * squares the last, so that gradients flow through dy too. */
static tg_tensor *masked_gradient(const struct op *op, tg_tensor *const *xs, int input, int order)
{
    tg_tensor *is_last = tg_equal(tg_range(TG_INT32, 0, PAIRS + 1, 1), tg_scalar(PAIRS));
    tg_tape_begin();
    tg_tensor *y = tg_where(is_last, apply(op, xs), tg_scalar(0));
    for (int i = 1; i < order; i++) y = gradient_by(tg_square(tg_abs(y)), xs[i % op->input_count]);
    return backward_by(tg_square(tg_abs(y)), xs[input]);
}

START_TEST(nothing_comes_of_a_masked_element_at_any_order)
{
    tg_dtype dtype = _i % 2 ? TG_FLOAT64 : TG_FLOAT32;
    int order = _i / 2 + 1, tried = 0;
    double a[PAIRS + 1] = {[PAIRS] = 0.625}, b[PAIRS + 1] = {[PAIRS] = 0.75}, expected[PAIRS + 1] = {0};
    for (int i = 0; i < PAIRS; i++) {
        a[i] = hazards[i / HAZARDS];
        b[i] = hazards[i % HAZARDS];
    }
    for (int index = 0; index < tg_op_count(); index++) {
        const struct op *op = pointwise_op(index);
        tg_scope_begin();
        tg_tensor *xs[] = {list_from(dtype, a, COUNT(a)), list_from(dtype, b, COUNT(b))};
        tg_tensor *harmless[] = {tg_fill(dtype, tg_shape(xs[0]), a[PAIRS]),
                                 tg_fill(dtype, tg_shape(xs[1]), b[PAIRS])};
        for (int input = 0; op && input < op->input_count; input++, tried++) {
            expected[PAIRS] = elements_of(masked_gradient(op, harmless, input, order))[PAIRS];
            ASSERT_FOR(wrong_values(masked_gradient(op, xs, input, order), expected, COUNT(expected), 1e-6, 0),
                       "%s by input %d", op->name, input);
        }
        tg_scope_end();
    }
    ck_assert_int_gt(tried, 70);
}
END_TEST

START_TEST(nothing_comes_of_a_masked_complex_element)
{
    static tg_tensor *(*const functions[])(tg_tensor *) = {tg_exp,    tg_log, tg_reciprocal, tg_sqrt,
                                                           tg_square, tg_abs, tg_angle};
    tg_tensor *z = LIST_OF(TG_COMPLEX64, 0, 0, NAN, 1, INFINITY, 0), *nowhere = LIST_OF(TG_BOOL, 0);
    tg_tape_begin();
    for (int i = 0; i < COUNT(functions); i++) {
        tg_tensor *y = tg_where(nowhere, tg_div(tg_mul(functions[i](z), z), z), tg_scalar(0));
        tg_tensor *slope = gradient_by(tg_real(y), z);
        ASSERT_EXACTLY(slope, 0, 0, 0, 0, 0, 0);
        ASSERT_EXACTLY(gradient_by(tg_real(slope), z), 0, 0, 0, 0, 0, 0);
    }
}
END_TEST

START_TEST(nothing_comes_of_a_masked_line_of_logits)
{
    tg_tensor *logits = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), NAN, 1, 0, 0);
    tg_tensor *first = TENSOR_OF(TG_BOOL, TG_DIMS(2, 2), 0, 0, 1, 0);
    tg_tape_begin();
    tg_tensor *y = tg_where(first, _i ? tg_log_softmax(logits, 1) : tg_softmax(logits, 1), tg_scalar(0));
    double slope = _i ? 0.5 : 0.25;
    ASSERT_NEAR(gradient_by(y, logits), 0, 0, slope, -slope);
    ASSERT_NEAR(backward_by(y, logits), 0, 0, slope, -slope);
}
END_TEST

START_TEST(a_nan_that_reaches_the_result_reaches_the_gradient)
{
    int tried = 0;
    for (int index = 0; index < tg_op_count(); index++) {
        const struct op *op = pointwise_op(index);
        if (!op || op->gradient == tgi_zero_gradient || strcmp(op->name, "step") == 0) continue;
        if (strcmp(op->name, "angle") == 0) continue; /* which is flat on reals too */
        for (int input = 0; input < op->input_count; input++) {
            tg_scope_begin();
            tg_tensor *x = tg_fill(TG_FLOAT32, TG_DIMS(PAIRS), -1);
            tg_tensor *other = tg_tile(TG_VECTOR(0, 0.5, 1, 2), TG_DIMS(PAIRS / 4));
            tg_tape_begin();
            tg_tensor *y = apply(op, (tg_tensor *[]){input ? other : tg_sqrt(x), input ? tg_sqrt(x) : other});
            if (tg_dtype_of(y) == TG_COMPLEX64) y = tg_add(tg_real(y), tg_imag(y));
            tg_tensor *gradient = _i ? gradient_by(y, x) : backward_by(y, x);
            tg_tensor *is_hidden = tg_logical_and(tg_is_nan(y), tg_logical_not(tg_is_nan(gradient)));
            ASSERT_FOR(wrong_values(tg_any(is_hidden, TG_ALL_AXES), (double[]){0}, 1, 0, 0), "%s by input %d",
                       op->name, input);
            tried++;
            tg_scope_end();
        }
    }
    ck_assert_int_gt(tried, 60);
}
END_TEST

START_TEST(a_factor_of_zero_is_no_mask)
{
    tg_tensor *x = tg_tile(TG_VECTOR(-1, 4), TG_DIMS(50));
    tg_tape_begin();
    tg_tensor *y = tg_mul(tg_sqrt(x), tg_step(x, 0)), *expected = tg_tile(TG_VECTOR(NAN, 0.25), TG_DIMS(50));
    ASSERT_NOTHING_WRONG(wrong_tensor(gradient_by(y, x), expected, 0, 0));
    ASSERT_NOTHING_WRONG(wrong_tensor(backward_by(y, x), expected, 0, 0));
}
END_TEST

/* For each triple of hazards. */
static void assert_formula_holds(const struct op *op)
{
    tg_tensor *x = list_from(TG_FLOAT32, hazards, HAZARDS);
    tg_tensor *xs[] = {x, tg_reshape(x, TG_DIMS(HAZARDS, 1)), tg_reshape(x, TG_DIMS(HAZARDS, 1, 1))};
    struct op composed = *op;
    composed.kernel = NULL;
    composed.compose = op->formula;
    ASSERT_FOR(wrong_tensor(tgi_run(&composed, xs, op->input_count, NULL),
                            tgi_run(op, xs, op->input_count, NULL), 1e-6, 0),
               "%s", op->name);
}

START_TEST(formulas_agree_with_their_kernels)
{
    for (const struct op *const *op = tgi_chain_rule_ops; *op; op++) assert_formula_holds(*op);
    assert_formula_holds(tgi_find_op("log2"));
    assert_formula_holds(tgi_find_op("log10"));
    assert_formula_holds(tgi_find_op("logaddexp"));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(a_masked_square_root_has_every_derivative, every_float_dtype);
    tcase_add_loop_test(cases, nothing_comes_of_a_masked_element_at_any_order, 0, 2 * 3);
    tcase_add_test(cases, nothing_comes_of_a_masked_complex_element);
    tcase_add_loop_test(cases, nothing_comes_of_a_masked_line_of_logits, 0, 2);
    tcase_add_loop_test(cases, a_nan_that_reaches_the_result_reaches_the_gradient, 0, 2);
    tcase_add_test(cases, a_factor_of_zero_is_no_mask);
    tcase_add_test(cases, formulas_agree_with_their_kernels);
}
