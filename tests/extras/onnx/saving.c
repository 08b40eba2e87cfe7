/* What is saved is loaded again and must give what the function gives, also on inputs that it was not run on.
 * The loader answers to ONNX's own tests, and ./dev interop asks ONNX Runtime too. */
#include "extras/onnx/file/messages.h"
#include "tests/extras/onnx/models.h"
#include "tests/extras/onnx/steps.h"
#include "tests/helpers/allocator.h"
#include "tests/ops/samples.h"

static tg_tensor *drawn_input(const struct step *step) { return drawn_tensor(TG_FLOAT32, step->shape, -4, 4); }

static tg_status save(const struct step *step)
{
    tg_tensor *x = drawn_input(step), *y = NULL;
    tg_program *program = tg_compile(run_step, (void *)step, 1, 1);
    ASSERT_OK(tg_run(program, &x, &y));
    tg_status status = tg_onnx_save(program, scratch_path("saved.onnx"));
    tg_program_free(program);
    return status;
}

static void assert_saved_rightly(const struct step *step, tg_tensor *x)
{
    ck_assert_msg(save(step) == TG_OK, "%s: %s", step->name, tg_error_message());
    tg_tensor *y = output_of(scratch_path("saved.onnx"), &x), *expected = step->f(x, step->name);
    ck_assert_msg(y, "%s: %s", step->name, tg_error_message());
    ASSERT_FOR(wrong_tensor(y, expected, 1e-4, 2e-5), "%s", step->name);
    ck_assert_int_eq(tg_dtype_of(y), tg_dtype_of(expected));
}

static int count_nodes(const char *op)
{
    Onnx__ModelProto *model = tgi_onnx_read_model(scratch_path("saved.onnx"));
    int count = 0;
    for (size_t i = 0; i < model->graph->n_node; i++) count += same_text(model->graph->node[i]->op_type, op);
    onnx__model_proto__free_unpacked(model, NULL);
    return count;
}

START_TEST(each_step_comes_back)
{
    const struct step *step = &steps[_i];
    assert_saved_rightly(step, drawn_input(step));
    if (step->needs) ck_assert_int_gt(count_nodes(step->needs), 0);
}
END_TEST

START_TEST(each_activation_comes_back_with_its_slope_at_the_kinks)
{
    tg_tensor *x = TG_VECTOR(-7, -3, -2.5F, -1, -0.5F, -0.25F, 0, 0.25F, 0.5F, 1, 2.5F, 3, 4, 6, 7);
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i)))
            assert_saved_rightly(&(struct step){tg_op_name(i), activation_and_slopes, tg_shape(x)}, x);
}
END_TEST

static void check_sample(int sample, tg_dtype dtype)
{
    struct trial trial = trial_of(sample, dtype, 3), fresh = trial_of(sample, dtype, 3);
    tg_tensor *got[TRIAL_OUTPUTS], *expected[TRIAL_OUTPUTS];
    tg_program *program = tg_compile(with_gradients, &trial, trial.count, TRIAL_OUTPUTS);
    ASSERT_OK(tg_run(program, trial.inputs, got));
    ASSERT_OK(tg_run(program, fresh.inputs, expected));
    tg_status status = tg_onnx_save(program, scratch_path("saved.onnx"));
    tg_program_free(program);
    if (status) {
        ASSERT_ERROR(status == TG_ERROR_DTYPE ? status : TG_ERROR_ARGUMENT, "cannot be sa");
        return;
    }
    tg_onnx *model = tg_onnx_load(scratch_path("saved.onnx"));
    ck_assert_msg(tg_onnx_run(model, fresh.inputs, got) == TG_OK, "%s: %s", trial.op, tg_error_message());
    for (int i = 0; i < tg_onnx_output_count(model); i++)
        ASSERT_FOR(wrong_tensor(got[i], expected[i], 1e-4, 1e-4), "output %d of %s on %s", i, trial.op,
                   tg_dtype_name(dtype));
    tg_onnx_free(model);
}

START_TEST(each_op_and_its_gradients_come_back_or_are_refused)
{
    check_sample(_i, dtype_for(_i, TG_FLOAT32));
    if (takes(_i, TG_UINT8)) check_sample(_i, TG_UINT8);
}
END_TEST

START_TEST(images_are_transposed_only_at_the_ends)
{
    ASSERT_OK(save(&(struct step){"", convolutions, DIMS_OF(2, 7, 6, 4)}));
    ck_assert_int_eq(count_nodes("Transpose"), 2);
}
END_TEST

START_TEST(any_allocation_of_a_tensor_may_fail)
{
    struct step step = {"", convolutions, DIMS_OF(1, 7, 6, 4)};
    tg_tensor *x = drawn_input(&step), *y = NULL;
    tg_program *program = tg_compile(run_step, &step, 1, 1);
    ASSERT_OK(tg_run(program, &x, &y));
    use_counting_allocator();
    for (long requests = 0;; requests++) {
        refuse_allocation_after(requests);
        tg_status status = tg_onnx_save(program, scratch_path("saved.onnx"));
        if (!stop_refusing()) break;
        if (status) ASSERT_ERROR(TG_ERROR_MEMORY, "tg_onnx_save: ");
    }
    ASSERT_NOTHING_WRONG(wrong_tensor(output_of(scratch_path("saved.onnx"), &x), y, 1e-4, 2e-5));
    tg_program_free(program);
}
END_TEST

static tg_tensor *gamma_function(tg_tensor *x, UNUSED const char *name) { return tg_lgamma(x); }
static tg_tensor *spectrum(tg_tensor *x, UNUSED const char *name) { return tg_abs(tg_complex(x, x)); }

static tg_tensor *variable;
static tg_tensor *assigning(tg_tensor *x, UNUSED const char *name) { return tg_assign(variable, x) ? NULL : x; }

static tg_tensor *pool_slope(tg_tensor *x, UNUSED const char *name)
{
    tg_tape_begin();
    return backward_by(tg_max_pool(x, TG_DIMS(2, 2)), x);
}

START_TEST(what_cannot_be_saved_is_named_and_leaves_no_file)
{
    variable = tg_variable(TG_VECTOR(1, 2));
    ASSERT_FAILS_WITH(save(&(struct step){"", gamma_function, DIMS_OF(2)}), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: 'lgamma' cannot be said in ONNX");
    ASSERT_FAILS_WITH(save(&(struct step){"", spectrum, DIMS_OF(2)}), TG_ERROR_DTYPE,
                      "the result of 'complex' is complex64");
    ASSERT_FAILS_WITH(save(&(struct step){"", assigning, DIMS_OF(2)}), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: the step must change no state");
    ASSERT_FAILS_WITH(save(&(struct step){"", pool_slope, DIMS_OF(1, 2, 2, 1)}), TG_ERROR_ARGUMENT, "max_pool");
    tg_dispose(variable);

    tg_program *program = tg_compile(run_step, NULL, 1, 1);
    ASSERT_FAILS_WITH(tg_onnx_save(program, scratch_path("saved.onnx")), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: 'program' has no plan");
    ASSERT_FAILS_WITH(tg_onnx_save(program, NULL), TG_ERROR_ARGUMENT, "'path'");
    ASSERT_FAILS_WITH(tg_onnx_save(NULL, ""), TG_ERROR_ARGUMENT, "'program'");
    tg_program_free(program);
    ASSERT_FAILS_WITH(tg_onnx_save(program, ""), TG_ERROR_ARGUMENT,
                      "passed to 'tg_onnx_save' must be a tg_program");
    ck_assert_int_eq(count_scratch_files(), 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, each_step_comes_back, 0, step_count);
    tcase_add_test(cases, each_activation_comes_back_with_its_slope_at_the_kinks);
    tcase_add_loop_test(cases, each_op_and_its_gradients_come_back_or_are_refused, 0, sample_count());
    tcase_add_test(cases, images_are_transposed_only_at_the_ends);
    tcase_add_test(cases, any_allocation_of_a_tensor_may_fail);
    tcase_add_test(cases, what_cannot_be_saved_is_named_and_leaves_no_file);
}
