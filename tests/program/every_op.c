/* Every op of the registry in a program and under each transform, and what those rely on in its record. */
#include <stdlib.h>

#include "ops/attrs.h"
#include "ops/registry.h"
#include "program/program.h"
#include "runtime/tensors/scope.h"
#include "tests/ops/samples.h"

enum { OUTPUTS = TRIAL_OUTPUTS, EXAMPLES = 3 };

static tg_tensor *result_of(tg_tensor *const *xs, void *context)
{
    const struct trial *trial = context;
    return tg_call(trial->op, xs, trial->count, trial->attrs, trial->attr_count);
}

static struct step_function function_for(struct trial *trial)
{
    return (struct step_function){with_gradients, trial, trial->count, OUTPUTS, "test"};
}

static void assert_same(tg_tensor *got, tg_tensor *expected, double tolerance, const struct trial *trial,
                        int output)
{
    if (expected == TG_NO_TENSOR)
        ck_assert_ptr_eq(got, expected);
    else
        ASSERT_FOR(tolerance ? wrong_tensor(got, expected, tolerance, tolerance) : wrong_copy(got, expected),
                   "output %d of %s", output, trial->op);
}

START_TEST(a_replay_on_fresh_inputs_is_the_call_and_checking_agrees)
{
    static const tg_dtype dtypes[] = {TG_FLOAT32, TG_BFLOAT16, TG_COMPLEX64, TG_INT32, TG_QINT8};
    for (int i = 0; i < COUNT(dtypes); i++) {
        if (i > 0 && !takes(_i, dtypes[i])) continue;
        struct trial trial = trial_of(_i, dtype_for(_i, dtypes[i]), 3);
        struct step_function function = function_for(&trial);
        tg_program *program = tg_compile(with_gradients, &trial, trial.count, OUTPUTS);
        for (int run = 0; run < 4; run++) {
            struct trial fresh = trial_of(_i, dtype_for(_i, dtypes[i]), 3);
            tg_tensor *got[OUTPUTS], *expected[OUTPUTS];
            ASSERT_OK(tg_program_set_checking(program, run == 3));
            ASSERT_OK(tgi_call_step(&function, fresh.inputs, expected));
            ASSERT_OK(tg_run(program, fresh.inputs, got));
            for (int j = 0; j < OUTPUTS; j++)
                assert_same(got[j], expected[j], j == 0 ? 0 : tolerance_in(dtypes[i == 1]), &trial, j);
        }
        ck_assert_ptr_null(tgi_latest_plan(program, "")->obstacle);
        tg_program_free(program);
    }
}
END_TEST

static tg_tensor *input_for_map(const struct trial *trials, int i, bool is_mapped)
{
    if (!is_mapped) return trials->inputs[i];
    return tg_stack((tg_tensor *[]){trials[0].inputs[i], trials[1].inputs[i], trials[2].inputs[i]}, EXAMPLES,
                    0);
}

/* Maps every input, and then each alone. */
START_TEST(a_map_is_a_loop)
{
    struct trial trials[EXAMPLES];
    for (int i = 0; i < EXAMPLES; i++) trials[i] = trial_of(_i, dtype_for(_i, TG_FLOAT64), 2);
    struct step_function function = function_for(trials);
    for (int chosen = -1; chosen < (trials->count > 1 ? trials->count : 0); chosen++) {
        tg_tensor *inputs[MOST_SAMPLE_INPUTS], *got[OUTPUTS], *expected[OUTPUTS];
        bool is_mapped[MOST_SAMPLE_INPUTS];
        for (int i = 0; i < trials->count; i++) {
            is_mapped[i] = chosen < 0 || chosen == i;
            inputs[i] = input_for_map(trials, i, is_mapped[i]);
        }
        ck_assert_msg(tg_vmap(with_gradients, trials, inputs, is_mapped, trials->count, got, OUTPUTS) == TG_OK,
                      "%s: %s", trials->op, tg_error_message());
        for (int index = 0; index < EXAMPLES; index++) {
            for (int i = 0; i < trials->count; i++) inputs[i] = trials[is_mapped[i] ? index : 0].inputs[i];
            ASSERT_OK(tgi_call_step(&function, inputs, expected));
            for (int j = 0; j < OUTPUTS; j++)
                assert_same(got[j] == TG_NO_TENSOR ? got[j] : tg_squeeze(tg_rows(got[j], index, 1), TG_DIMS(0)),
                            expected[j], 1e-10, trials, j);
        }
    }
}
END_TEST

static double dot(tg_tensor *a, tg_tensor *b)
{
    return tg_item(tg_sum(tg_add(tg_mul(tg_real(a), tg_real(b)), tg_mul(tg_imag(a), tg_imag(b))), TG_ALL_AXES));
}

/* dy . (J t) = (J' dy) . t, and the gradients are held against differences elsewhere. */
static void check_transforms(int sample, tg_dtype dtype)
{
    struct trial trial = trial_of(sample, dtype, 2), directions = trial_of(sample, dtype, 2);
    struct outcome outcome = outcome_of(&trial);
    for (int chosen = -1; outcome.dy && chosen < trial.count; chosen++) {
        tg_tensor *tangents[MOST_SAMPLE_INPUTS], *value = NULL;
        double expected = 0;
        bool moves = false;
        for (int i = 0; i < trial.count; i++) {
            tangents[i] = outcome.gradients[i] != TG_NO_TENSOR && (chosen < 0 || chosen == i)
                              ? directions.inputs[i]
                              : TG_NO_TENSOR;
            moves |= tangents[i] != TG_NO_TENSOR;
            if (tangents[i] != TG_NO_TENSOR) expected += dot(outcome.gradients[i], tangents[i]);
        }
        if (!moves) continue;
        tg_tensor *tangent =
            tg_value_and_tangent(result_of, &trial, trial.inputs, trial.count, tangents, &value);
        ck_assert_msg(tangent, "%s: %s", trial.op, tg_error_message());
        assert_same(value, outcome.y, 1e-12, &trial, 0);
        ck_assert_msg(fabs(dot(outcome.dy, tangent) - expected) <= 1e-9 * (1 + fabs(expected)), "%s, input %d",
                      trial.op, chosen);
        if (chosen < 0) continue;
        tg_tensor *gradient = NULL;
        tg_tape_begin();
        ASSERT_OK(tg_backward(tg_recompute(result_of, &trial, trial.inputs, trial.count), outcome.dy,
                              &trial.inputs[chosen], 1, &gradient));
        assert_same(gradient, outcome.gradients[chosen], 1e-12, &trial, 1 + chosen);
    }
}

START_TEST(tangents_and_recomputation_agree_with_the_gradients)
{
    check_transforms(_i, dtype_for(_i, TG_FLOAT64));
    if (takes(_i, TG_COMPLEX128)) check_transforms(_i, TG_COMPLEX128);
}
END_TEST

/* ---- Records ---- */

START_TEST(each_op_has_a_name_of_its_own_and_attributes_within_its_size)
{
    int count = 0;
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *entry = family->ops; *entry; entry++, count++) {
            const struct op *op = *entry;
            ck_assert_msg(tgi_builtin_op(op->name) == op, "two ops are called %s", op->name);
            ck_assert_msg(op->attrs_size <= sizeof(union any_attrs), "%s", op->name);
            for (int i = 0; i < op->attr_count; i++)
                ck_assert_msg(op->attrs[i].offset < op->attrs_size, "%s", op->name);
        }
    ck_assert_int_gt(count, tg_op_count());
}
END_TEST

static int audited;

/* A copy of exactly the declared size, so that the sanitizer sees any read past it. */
static struct call with_own_attrs(const struct call *call, struct value *out)
{
    struct call again = *call;
    again.attrs =
        call->op->attrs_size ? memcpy(malloc(call->op->attrs_size), call->attrs, call->op->attrs_size) : NULL;
    again.out = out;
    again.memo = NULL;
    again.view_start = NOT_A_VIEW;
    return again;
}

static void audit_shape_rule(const struct call *call)
{
    struct value described[MOST_INPUTS], out;
    const struct value *in[MOST_INPUTS] = {0};
    for (int i = 0; i < call->count; i++) {
        if (!call->in[i]) continue;
        described[i] = *call->in[i];
        described[i].data = NULL;
        in[i] = &described[i];
    }
    struct call again = with_own_attrs(call, &out);
    again.in = in;
    out = *described;
    out.is_weak = false;
    ck_assert_msg(call->op->shape(&again) == TG_OK && is_described_alike(&out, call->out) &&
                      again.view_start == call->view_start,
                  "%s", call->op->name);
    free(again.attrs);
}

static void audit_formula(const struct call *call)
{
    struct call again = with_own_attrs(call, call->out);
    again.is_in_place = false;
    tg_tape_pause();
    tg_tensor *y = tgi_run_formula(&again, call->op->formula);
    tg_tape_resume();
    tg_tensor *expected = tgi_handle_to(call->thread, call->out, "");
    if (call->op == tgi_builtin_op("channel_moments")) /* whose mean is in two parts, of any sizes */
        y = tg_sum(y, TG_DIMS(0)), expected = tg_sum(expected, TG_DIMS(0));
    ASSERT_FOR(wrong_tensor(y, expected, 1e-9, 1e-9), "the formula of %s", call->op->name);
    free(again.attrs);
}

static tg_status audit(struct watcher *watcher, const struct event *event)
{
    ck_assert_msg(event->kind != READS_ELEMENTS && event->kind != CANNOT_REPLAY, "%s is called inside an op",
                  event->who);
    if (event->kind != RAN_OP) return TG_OK;
    const struct call *call = event->call;
    for (size_t at = 0; at + sizeof(void *) <= call->op->attrs_size && call->op->kernel; at += sizeof(void *)) {
        const char *pointer = NULL;
        memcpy(&pointer, (const char *)call->attrs + at, sizeof pointer);
        ck_assert_msg((uintptr_t)pointer - (uintptr_t)(watcher + 1) >= sizeof(struct trial),
                      "%s points into its caller's attributes", call->op->name);
    }
    if (call->op->shape && call->count <= MOST_INPUTS) audit_shape_rule(call);
    if (call->op->formula) audit_formula(call);
    audited++;
    return TG_OK;
}

START_TEST(shape_rules_need_no_elements_and_formulas_are_their_kernels)
{
    struct {
        struct watcher watcher;
        struct trial trial;
    } auditor = {{audit, NEEDS_INPUTS}, trial_of(_i, dtype_for(_i, TG_FLOAT64), 3)};
    tg_tensor *outputs[OUTPUTS];
    begin_watching(tgi_thread(), &auditor.watcher);
    ASSERT_OK(with_gradients(auditor.trial.inputs, outputs, &auditor.trial));
    if (is_among(tg_dtype_of(*outputs), FLOATS))
        tg_top_k(tg_reshape(*outputs, TG_DIMS(-1)), 1, &outputs[1], &outputs[2]);
    end_watching(tgi_thread());
    ck_assert_int_gt(audited, 0);
}
END_TEST

static bool has_gradients(int sample)
{
    tg_scope_begin();
    struct trial trial = trial_of(sample, dtype_for(sample, TG_FLOAT64), 2);
    bool has = is_smooth(run_trial(&trial)) && is_smooth(*trial.inputs);
    tg_scope_end();
    return has;
}

void add_tests(TCase *cases)
{
    tcase_add_test(cases, each_op_has_a_name_of_its_own_and_attributes_within_its_size);
    tcase_add_loop_test(cases, shape_rules_need_no_elements_and_formulas_are_their_kernels, 0, sample_count());
    tcase_add_loop_test(cases, a_replay_on_fresh_inputs_is_the_call_and_checking_agrees, 0, sample_count());
    tcase_add_loop_test(cases, a_map_is_a_loop, 0, sample_count());
    for (int i = 0; i < sample_count(); i++)
        if (has_gradients(i))
            tcase_add_loop_test(cases, tangents_and_recomputation_agree_with_the_gradients, i, i + 1);
}
