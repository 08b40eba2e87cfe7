/* What programs, transforms and exporters rely on in each op's record, on the sweep's cases. */
#include <stdlib.h>

#include "ops/attrs.h"
#include "ops/registry.h"
#include "runtime/tensors/scope.h"
#include "tests/program/running.h"
#include "tests/sweep/sweep.h"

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

struct auditor {
    struct watcher watcher;
    struct sweep_case c;
    int feed;
    struct tally tally;
};

/* Each between spaces. */
static char ops_that_ran[1 << 14] = " ";

static bool has_run(const char *op)
{
    char word[128];
    snprintf(word, sizeof word, " %s ", op);
    return strstr(ops_that_ran, word);
}

static void note_run(const char *op)
{
    size_t length = strlen(ops_that_ran);
    if (!has_run(op)) snprintf(ops_that_ran + length, sizeof ops_that_ran - length, "%s ", op);
}

/* A copy of exactly the declared size, so that the sanitizer sees any read past it. */
static struct call with_own_attrs(const struct call *call, struct value *out)
{
    struct call again = *call;
    again.attrs =
        call->op->attrs_size ? memcpy(malloc(call->op->attrs_size), call->attrs, call->op->attrs_size) : NULL;
    again.out = out;
    again.view_start = NOT_A_VIEW;
    return again;
}

static bool is_backward(const struct op *op) { return strstr(op->name, "_backward"); }

enum { MOST = 2 * MOST_INPUTS };

static void audit_shape_rule(const struct call *call)
{
    struct value described[MOST] = {0}, out[MOST];
    const struct value *in[MOST] = {0};
    for (int i = 0; i < call->count; i++)
        if (call->in[i]) describe_like(&described[i], call->in[i]), in[i] = &described[i];
    struct call again = with_own_attrs(call, out);
    again.in = in;
    for (int i = 0; i < call->result_count; i++)
        out[i] = described[call->op->flags & OP_WRITES_INPUTS ? i : 0], out[i].is_weak = false;
    if (call->op->shape(&again) || (is_there(call->out) && !is_described_alike(out, call->out)) ||
        again.view_start != call->view_start)
        ck_abort_msg("the shape rule of %s", call->op->name);
    free(again.attrs);
}

static void audit_formula(struct auditor *auditor, const struct call *call)
{
    struct call again = with_own_attrs(call, call->out);
    tg_tensor *results[MOST] = {0};
    if (call->op->memo && !is_pointwise(call->op)) again.result_count = 1;
    for (int i = 0; i < again.result_count; i++) results[i] = is_there(&call->out[i]) ? NULL : TG_NO_TENSOR;
    again.is_in_place = false, again.results = again.result_count > 1 ? results : NULL;
    tg_scope_begin();
    tg_tape_pause();
    *results = tgi_run_formula(&again, call->op->formula);
    for (int i = 0; i < again.result_count; i++) {
        if (!is_there(&call->out[i])) continue;
        tg_tensor *y = results[i], *expected = tgi_handle_to(call->thread, &call->out[i], "");
        if (call->op == tgi_builtin_op("channel_moments")) /* whose mean is in two parts, of any sizes */
            y = tg_sum(y, TG_DIMS(0)), expected = tg_sum(expected, TG_DIMS(0));
        tally_fault(&auditor->tally, &auditor->c, auditor->feed, call->op->name,
                    wrong_output(&auditor->c, auditor->feed, is_backward(call->op), y, expected));
    }
    tg_tape_resume();
    tg_scope_end();
    free(again.attrs);
}

static tg_status audit(struct watcher *watcher, const struct event *event)
{
    struct auditor *auditor = (struct auditor *)watcher;
    if (event->kind == CANNOT_REPLAY) ck_abort_msg("%s is called inside an op", event->who);
    if (event->kind == REPLACES_VALUE)
        tgi_handle_to(tgi_thread(), value_at(event->tensor), ""); /* for the formula */
    if (event->kind != RAN_OP) return TG_OK;
    const struct call *call = event->call;
    if (call->op->formula) audit_formula(auditor, call);
    if (auditor->feed != PLAIN_FEED) return TG_OK;
    if (call->op->kernel && !changes_state(call->op) && !is_backward(call->op) &&
        !shared_of(call->op, call->attrs) && tgi_builtin_op(call->op->name) != call->op)
        ck_abort_msg("no family lists %s", call->op->name);
    note_run(call->op->name);
    if (call->op->shape && call->count <= MOST && call->result_count <= MOST) audit_shape_rule(call);
    return TG_OK;
}

/* Some ops are found only in plans. */
static void note_plan(struct sweep_case *c)
{
    struct run run = eager_run(c, PLAIN_FEED);
    tg_program *program = tg_compile(run_case, c, c->input_count, c->output_count);
    ASSERT_OK(tg_run(program, run.inputs, run.outputs));
    const char *plan = printed(program);
    ck_assert_msg(!strstr(plan, "Every run simply calls"), "%s: %s", c->sample.op, plan);
    char op[64];
    for (; (plan = strstr(plan, " = ")); plan++)
        if (sscanf(plan, " = %63[a-z_0-9]", op) == 1) note_run(op);
    tg_program_free(program);
}

/* A watcher sees the ops that a composition runs, and not the composition. But a registered one has a sample.
 */
static void assert_every_kernel_ran(void)
{
    char missed[1024] = "";
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *op = family->ops; *op; op++)
            if (!(*op)->compose && !has_run((*op)->name))
                snprintf(missed + strlen(missed), sizeof missed - strlen(missed), " %s", (*op)->name);
    ck_assert_msg(!*missed, "no case runs these; add a use to tests/sweep/functions.c:%s", missed);
}

START_TEST(the_sweep_runs_every_op_and_each_formula_is_its_kernel)
{
    struct auditor auditor = {{audit, NEEDS_INPUTS}, .tally = {"formulas"}};
    for (int i = 0; i < case_count(); i++) {
        tg_scope_begin();
        auditor.c = case_at(i);
        for (auditor.feed = 0; auditor.feed < FEED_COUNT; auditor.feed++) {
            struct run run = eager_run(&auditor.c, auditor.feed);
            begin_watching(tgi_thread(), &auditor.watcher);
            run_case(run.inputs, run.outputs, &auditor.c);
            end_watching(tgi_thread());
            tally_feed(&auditor.tally, &auditor.c, auditor.feed);
            tg_error_clear();
        }
        note_plan(&auditor.c);
        tg_scope_end();
    }
    assert_every_kernel_ran();
    ASSERT_NOTHING_WRONG(wrong_tally(&auditor.tally));
}
END_TEST

void add_tests(TCase *cases)
{
    case_count();
    tcase_add_test(cases, each_op_has_a_name_of_its_own_and_attributes_within_its_size);
    tcase_add_test(cases, the_sweep_runs_every_op_and_each_formula_is_its_kernel);
}
