/* If, Loop and Scan in compiled steps, and inputs that are pinned. */
#include "tests/extras/onnx/models.h"

static tg_onnx *model;
static tg_program *program;

static void compile(const char *text)
{
    model = tg_onnx_load(encoded(text));
    ASSERT_OK(tg_error());
    program = tg_compile(run_model, model, tg_onnx_input_count(model), 1);
}

static void finish(void)
{
    tg_program_free(program);
    tg_onnx_free(model);
}

/* Also holds it against the eager run. */
static tg_tensor *compiled(tg_tensor *x, tg_tensor *second)
{
    tg_tensor *inputs[] = {x, second}, *y = NULL, *eager = NULL;
    ASSERT_OK(tg_onnx_run(model, inputs, &eager));
    if (tg_run(program, inputs, &y) == TG_OK) ASSERT_NOTHING_WRONG(wrong_tensor(y, eager, 1e-6, 0));
    return y;
}

static tg_status count_loop(const tg_program_entry *entry, void *count)
{
    *(int *)count += entry->kind == TG_ENTRY_LOOP;
    return TG_OK;
}

static int count_loops(void)
{
    int count = 0;
    ASSERT_OK(tg_program_visit(program, count_loop, &count));
    return count;
}

#define IF(then, otherwise)     \
    NODE("If", "'test'", "'y'", \
         BRANCH("then_branch", then OUTPUT("a")) BRANCH("else_branch", otherwise OUTPUT("a")))
#define TESTED X_TO_Y INPUT("test", 9)

/* A branch reads a shape that was found outside it, and has a weight with the name of the other's. */
static const char two_layers[] =
    GRAPH(18, TESTED NODE("Shape", "'x'", "'shape'", "")
                  IF(FLOATS("w", "2", 2, 3) NODE("Expand", "'w', 'shape'", "'wide'", "")
                         NODE("Mul", "'x', 'wide'", "'a'", ""),
                     FLOATS("w", "2", 10, 20) NODE("Add", "'x', 'w'", "'a'", "")));

START_TEST(one_plan_has_both_branches_and_their_weights)
{
    compile(two_layers);
    ASSERT_EXACTLY(compiled(TG_VECTOR(1, 2), LIST_OF(TG_BOOL, 1)), 2, 6);
    ASSERT_EXACTLY(compiled(TG_VECTOR(1, 2), LIST_OF(TG_BOOL, 0)), 11, 22);
    ck_assert_int_eq(count_loops(), 2);
    ck_assert_int_eq(tg_model_trainable_count(tg_onnx_weights(model)), 2);
    tg_tape_begin();
    ASSERT_EXACTLY(
        backward_by(compiled(TG_VECTOR(5, 7), LIST_OF(TG_BOOL, 1)), tg_model_get(tg_onnx_weights(model), "w")),
        5, 7);
    finish();
}
END_TEST

START_TEST(branches_of_two_shapes_compile_once_their_test_is_pinned)
{
    compile(GRAPH(18, TESTED IF(NODE("Neg", "'x'", "'a'", ""), NODE("ReduceSum", "'x'", "'a'", ""))));
    tg_tensor *x = TG_VECTOR(1, 2), *no = LIST_OF(TG_BOOL, 0);
    ASSERT_NULL_WITH(compiled(x, no), TG_ERROR_SHAPE, "the node of 'y' (If): tg_cond: the branches must give");
    ASSERT_FAILS_WITH(tg_onnx_pin(model, "test", x), TG_ERROR_DTYPE, "tg_onnx_pin: input 'test' must be bool");
    ASSERT_FAILS_WITH(tg_onnx_pin(model, "test", NULL), TG_ERROR_ARGUMENT, "'value'");
    ASSERT_OK(tg_onnx_pin(model, "test", no));
    ASSERT_FAILS_WITH(tg_onnx_pin(model, "test", no), TG_ERROR_ARGUMENT, "has no input 'test'");
    tg_program_free(program);
    program = tg_compile(run_model, model, tg_onnx_input_count(model), 1);
    ASSERT_EXACTLY(compiled(x, NULL), 3);
    finish();
}
END_TEST

#define LOOP(limit, condition, outputs, ...)            \
    NODE("Loop", limit ", " condition ", 'x'", outputs, \
         BRANCH("body", INPUT("i", 7) INPUT("c", 9) INPUT("p", 1) __VA_ARGS__))
#define DOUBLES NODE("Add", "'p', 'p'", "'next'", "")
#define BELOW_TEN(x, name) NODE("Less", "'" x "', 'ten'", "'" name "'", "")
#define UP_TO_TEN(outputs, ...)                                    \
    GRAPH(18, X_TO_Y FLOATS("ten", "", 10) BELOW_TEN("x", "first") \
                  LOOP("''", "'first'", outputs,                   \
                       DOUBLES BELOW_TEN("next", "on") OUTPUT("on") OUTPUT("next") __VA_ARGS__))

START_TEST(a_loop_that_depends_on_elements_is_a_while)
{
    compile(UP_TO_TEN("'y'", ""));
    ASSERT_EXACTLY(compiled(TG_VECTOR(1), NULL), 16);
    ASSERT_EXACTLY(compiled(TG_VECTOR(11), NULL), 11);
    finish();
    compile(GRAPH(18, X_TO_Y INPUT("n", 7) LOOP("'n'", "''", "'y'", DOUBLES OUTPUT("c") OUTPUT("next"))));
    for (int n = 0; n < 4; n++) ASSERT_EXACTLY(compiled(TG_VECTOR(3), LIST_OF(TG_INT64, n)), 3 << n);
    finish();
    compile(UP_TO_TEN("'last', 'y'", OUTPUT("p")));
    ASSERT_NULL_WITH(compiled(TG_VECTOR(1), NULL), TG_ERROR_ARGUMENT, "(Loop): it cannot be traced");
    finish();
}
END_TEST

/* More rounds than could be run node by node. */
START_TEST(a_counted_loop_is_a_scan)
{
    compile(GRAPH(
        18, X_TO_Y INT64S("n", "", 300000)
                LOOP("'n'", "''", "'y'", NODE("Add", "'p', 'x'", "'next'", "") OUTPUT("c") OUTPUT("next"))));
    ASSERT_EXACTLY(compiled(TG_VECTOR(2), NULL), 600002);
    ck_assert_int_eq(count_loops(), 1);
    finish();
}
END_TEST

START_TEST(a_loop_whose_shapes_change_is_unrolled)
{
    compile(GRAPH(18, X_TO_Y INT64S("n", "", 2) LOOP("'n'", "''", "'y'",
                                                     NODE("Neg", "'p'", "'minus'", "")
                                                         NODE("Concat", "'p', 'minus'", "'next'",
                                                              INT("axis", 0)) OUTPUT("c") OUTPUT("next"))));
    tg_fail(TG_ERROR_FILE, "earlier");
    tg_tensor *x = TG_VECTOR(2), *y = NULL;
    ck_assert_int_eq(tg_onnx_run(model, &x, &y), TG_OK);
    ASSERT_ERROR(TG_ERROR_FILE, "earlier");
    ASSERT_EXACTLY(compiled(x, NULL), 2, -2, -2, 2);
    ck_assert_int_eq(count_loops(), 0);
    finish();
}
END_TEST

#define SUMS(attributes)                                                                                      \
    GRAPH(18, X_TO_Y FLOATS("zeros", "2", 0, 0)                                                               \
                  NODE("Scan", "'zeros', 'x'", "'last', 'y'",                                                 \
                       attributes BRANCH("body", INPUT("sum", 1) INPUT("row", 1)                              \
                                                     NODE("Add", "'sum', 'row'", "'next'", "") OUTPUT("next") \
                                                         OUTPUT("next"))))
#define ONE_X INT("num_scan_inputs", 1)

START_TEST(a_scan_has_axes_and_directions)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 1, 2, 3, 10, 20, 30);
    compile(SUMS(ONE_X INTS("scan_input_axes", -1) INTS("scan_input_directions", 1) INTS("scan_output_axes", 1)
                     INTS("scan_output_directions", 1)));
    ASSERT_EXACTLY(compiled(x, NULL), 6, 5, 3, 60, 50, 30);
    finish();
    ASSERT_NULL_WITH(output_of(encoded(SUMS(ONE_X INTS("scan_input_axes", 2))), &x), TG_ERROR_SHAPE,
                     "axis 2 is out of range");
    ASSERT_NULL_WITH(tg_onnx_load(encoded(SUMS(INT("num_scan_inputs", 3)))), TG_ERROR_FORMAT, "the body of");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, one_plan_has_both_branches_and_their_weights);
    tcase_add_test(cases, branches_of_two_shapes_compile_once_their_test_is_pinned);
    tcase_add_test(cases, a_loop_that_depends_on_elements_is_a_while);
    tcase_add_test(cases, a_counted_loop_is_a_scan);
    tcase_add_test(cases, a_loop_whose_shapes_change_is_unrolled);
    tcase_add_test(cases, a_scan_has_axes_and_directions);
}
