/* The tools for finding mistakes: the gradient checker, debug numerics and the tape as a graph. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/helpers/support.h"

/* A square whose rule is wrong in a way that the context chooses. */
enum flaw { SLIGHTLY_OFF, CONSTANT_SLOPE, NO_CONJUGATE, MAKES_NAN };

static tg_tensor *square_forward(tg_frame *frame) { return tg_square(frame->inputs[0]); }

static void flawed_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    tg_tensor *slope = tg_scale(frame->inputs[0], 2);
    switch (*(const enum flaw *)frame->context) {
    case SLIGHTLY_OFF: slope = tg_mul(slope, LIST_OF(TG_FLOAT64, 1, 1.0001, 1)); break;
    case CONSTANT_SLOPE: slope = tg_stop_gradient(slope); break;
    case MAKES_NAN: slope = tg_mul(slope, LIST_OF(TG_FLOAT64, NAN, 1, 1)); break;
    case NO_CONJUGATE: break;
    }
    gradients[0] = tg_mul(dy, slope);
}

/* Of indices, a sound input and the flawed one. */
static tg_tensor *flawed(tg_tensor *const *xs, void *context)
{
    return tg_add(tg_gather(xs[1], xs[0], 0),
                  tg_custom_gradient(square_forward, flawed_backward, context, xs + 2, 1));
}

static tg_status check_flawed(enum flaw flaw, int order, double tolerance, tg_gradient_report *report)
{
    tg_tensor *x =
        flaw == NO_CONJUGATE ? LIST_OF(TG_COMPLEX64, 1, 2, 3, 4, 5, 6) : LIST_OF(TG_FLOAT16, 1, 2, 3);
    *report = (tg_gradient_report){sizeof *report};
    return tg_check_gradients(flawed, &flaw, (tg_tensor *[]){LIST_OF(TG_INT32, 1, 0, 1), TG_VECTOR(4, 5), x}, 3,
                              order, tolerance, report);
}

START_TEST(the_checker_names_a_slightly_wrong_element)
{
    tg_gradient_report report;
    ASSERT_FAILS_WITH(check_flawed(SLIGHTLY_OFF, 2, 1e-6, &report), TG_ERROR_GRADIENT,
                      "at order 1, element 1 of input 2");
    ck_assert(report.order == 1 && report.input == 2 && report.element == 1);
    ck_assert_double_eq_tol(report.analytic / report.numeric, 1.0001, 1e-8);
    ck_assert_double_eq_tol(report.error, 1e-4, 1e-8);
    ASSERT_OK(check_flawed(SLIGHTLY_OFF, 1, 1e-3, &report));
    ck_assert_double_eq_tol(report.error, 1e-4, 1e-8);
}
END_TEST

START_TEST(the_checker_catches_what_is_wrong_only_at_second_order)
{
    tg_gradient_report report;
    ASSERT_OK(check_flawed(CONSTANT_SLOPE, 1, 1e-6, &report));
    ASSERT_FAILS_WITH(check_flawed(CONSTANT_SLOPE, 2, 1e-6, &report), TG_ERROR_GRADIENT, "at order 2");
    ck_assert(report.order == 2 && report.input == 2 && report.analytic == 0);
}
END_TEST

START_TEST(the_checker_catches_a_missing_conjugate_and_a_nan)
{
    tg_gradient_report report;
    ASSERT_FAILS_WITH(check_flawed(NO_CONJUGATE, 1, 1e-6, &report), TG_ERROR_GRADIENT, "of input 2");
    ASSERT_FAILS_WITH(check_flawed(MAKES_NAN, 2, INFINITY, &report), TG_ERROR_GRADIENT, "element 0 of input 2");
}
END_TEST

static tg_tensor *through_op(tg_tensor *const *xs, void *context) { return tg_call(context, xs, 1, NULL, 0); }

static tg_tensor *off_the_tape(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_from_doubles(tg_shape(xs[0]), tg_data(xs[0]));
}

START_TEST(the_checker_catches_a_cut_graph_and_leaves_its_input_alone)
{
    tg_tensor *x = LIST_OF(TG_FLOAT64, 0.1, 1e6);
    const void *data = tg_data(x);
    size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
    tg_tape_begin();
    ASSERT_OK(tg_check_gradients(through_op, "log", &x, 1, 2, 1e-6, NULL));
    ASSERT_FAILS_WITH(tg_check_gradients(off_the_tape, NULL, &x, 1, 1, 1e-6, NULL), TG_ERROR_GRADIENT,
                      "has gradient 0");
    ck_assert(tg_data(x) == data && tg_live_tensors() == tensors && tg_live_bytes() == bytes);
    ASSERT_EXACTLY(x, 0.1, 1e6);
}
END_TEST

START_TEST(the_checker_refuses_what_it_cannot_check)
{
    tg_tensor *x = TG_VECTOR(1), *wholes = LIST_OF(TG_INT32, 1);
    ASSERT_FAILS_WITH(tg_check_gradients(through_op, "exp", &x, 1, 3, 1e-6, NULL), TG_ERROR_ARGUMENT,
                      "must be 1 or 2");
    ASSERT_FAILS_WITH(tg_check_gradients(through_op, "exp", &x, 1, 1, NAN, NULL), TG_ERROR_ARGUMENT,
                      "'tolerance'");
    ASSERT_FAILS_WITH(tg_check_gradients(through_op, "abs", &wholes, 1, 1, 1e-6, NULL), TG_ERROR_DTYPE,
                      "no x is a float");
    ASSERT_FAILS_WITH(tg_check_gradients(through_op, "is_nan", &x, 1, 1, 1e-6, NULL), TG_ERROR_DTYPE,
                      "'f(xs)'");
    ASSERT_FAILS_WITH(tg_check_gradients(through_op, "nonesuch", &x, 1, 2, 1e-6, NULL), TG_ERROR_ARGUMENT,
                      "unknown op");
}
END_TEST

START_TEST(debug_numerics_names_the_first_op_to_go_wrong)
{
    tg_tensor *x = LIST_OF(every_float_dtype[_i], 0, -1), *zero = tg_rows(x, 0, 1), *own = tg_neg(tg_abs(x));
    tg_set_debug_numerics(true);
    ASSERT_NULL_WITH(tg_exp(tg_sqrt(x)), TG_ERROR_NUMERIC, "'sqrt' made a NaN in a tensor of shape [2]");
    ASSERT_NULL_WITH(tg_reciprocal(x), TG_ERROR_NUMERIC, "'reciprocal' made an infinity");
    ASSERT_NULL_WITH(tg_rms_norm(zero, TG_NO_TENSOR, 0), TG_ERROR_NUMERIC, "'rms_norm' made a NaN");
    ASSERT_NULL_WITH(tg_grad(tg_sqrt, zero, TG_NO_TENSOR), TG_ERROR_NUMERIC,
                     "the gradient of 'sqrt' made an infinity");
    ASSERT_NULL_WITH(tg_activate_in_place(own, "sqrt", NULL, 0), TG_ERROR_NUMERIC, "'sqrt'");
    ASSERT_EXACTLY(own, 0, -1);
    tg_set_debug_numerics(false);
    ASSERT_EXACTLY(tg_sqrt(x), 0, NAN);
}
END_TEST

START_TEST(debug_numerics_does_not_blame_an_op_that_passes_it_on)
{
    tg_tensor *infinite = TG_VECTOR(-INFINITY, 0), *steps = tg_ones(TG_FLOAT32, TG_DIMS(2, 1));
    tg_set_debug_numerics(true);
    ASSERT_EXACTLY(tg_log_softmax(infinite, 0), -INFINITY, 0);
    ASSERT_EXACTLY(tg_grad(tg_sigmoid, TG_VECTOR(NAN), TG_NO_TENSOR), NAN);
    ASSERT_EXACTLY(tg_attention(steps, steps, steps, true), 1, 1); /* its mask is -inf on purpose */
    ASSERT_NULL_WITH(tg_sub(infinite, infinite), TG_ERROR_NUMERIC, "'sub' made a NaN");
    ASSERT_NULL_WITH(tg_cast(TG_VECTOR(1e5), TG_FLOAT16), TG_ERROR_NUMERIC, "'cast' made an infinity");
    ASSERT_NULL_WITH(tg_log(LIST_OF(TG_COMPLEX64, 0, 0)), TG_ERROR_NUMERIC, "'log' made an infinity");
    tg_set_debug_numerics(false);
}
END_TEST

/* The id of the first node whose statement goes on as given. */
static unsigned long long id_of(const char *graph, const char *rest)
{
    const char *place = strstr(graph, rest);
    ck_assert_msg(place, "no %s in %s", rest, graph);
    while (place[-1] != 'v') place--;
    return strtoull(place, NULL, 10);
}

static void expect_edge(const char *graph, const char *from, const char *to, const char *input)
{
    char edge[128];
    snprintf(edge, sizeof edge, "v%llu -> v%llu [label=\"%s\"];\n", id_of(graph, from), id_of(graph, to),
             input);
    ck_assert_msg(strstr(graph, edge), "no %s in %s", edge, graph);
}

START_TEST(the_innermost_tape_is_written_as_a_graph)
{
    char graph[2048] = "";
    FILE *stream = fmemopen(graph, sizeof graph, "w");
    ASSERT_FAILS_WITH(tg_tape_write_dot(stream), TG_ERROR_GRADIENT, "no tape is open");
    tg_tape_begin();
    tg_tensor *x = tg_exp(TG_VECTOR(1, 2, 3));
    tg_tape_begin();
    tg_tanh(tg_dense(x, tg_ones(TG_FLOAT32, TG_DIMS(3, 2)), TG_NO_TENSOR, "identity"));
    ASSERT_OK(tg_tape_write_dot(stream));
    fclose(stream);

    const char *dense = " [label=\"dense: affine\\nfloat32[2]\", shape=box]";
    expect_edge(graph, " [label=\"float32[3]\", shape=ellipse]", dense, "x");
    expect_edge(graph, " [label=\"float32[3, 2]\", shape=ellipse]", dense, "weights");
    expect_edge(graph, dense, " [label=\"tanh\\nfloat32[2]\", shape=box]", "x");
    ck_assert(strstr(graph, "digraph tape {\n") == graph && strcmp(strrchr(graph, ';'), ";\n}\n") == 0);
    ck_assert(!strstr(graph, "exp") && !strstr(graph, "bias"));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, the_checker_names_a_slightly_wrong_element);
    tcase_add_test(cases, the_checker_catches_what_is_wrong_only_at_second_order);
    tcase_add_test(cases, the_checker_catches_a_missing_conjugate_and_a_nan);
    tcase_add_test(cases, the_checker_catches_a_cut_graph_and_leaves_its_input_alone);
    tcase_add_test(cases, the_checker_refuses_what_it_cannot_check);
    ADD_FOR_ROWS(debug_numerics_names_the_first_op_to_go_wrong, every_float_dtype);
    tcase_add_test(cases, debug_numerics_does_not_blame_an_op_that_passes_it_on);
    tcase_add_test(cases, the_innermost_tape_is_written_as_a_graph);
}
