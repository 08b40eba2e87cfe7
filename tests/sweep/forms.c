/* The sweep's cases compiled, mapped, recomputed and in forward mode. */
#include <math.h>

#include "tests/sweep/sweep.h"

typedef void form(struct tally *tally, struct sweep_case *c);

/* The plan is made on the plain feed, and replayed on each. The last run checks it against another capture. */
static void compiled(struct tally *tally, struct sweep_case *c)
{
    tg_tensor *outputs[MOST_CASE_OUTPUTS];
    tg_program *program = tg_compile(run_case, c, c->input_count, c->output_count);
    for (int i = -1; i <= FEED_COUNT; i++) {
        struct run run = eager_run(c, i < 0 || i == FEED_COUNT ? PLAIN_FEED : i);
        if (i == FEED_COUNT - 1) ASSERT_OK(tg_program_set_checking(program, false));
        tally_run(tally, c, &run, tg_run(program, run.inputs, outputs), outputs);
    }
    tg_program_free(program);
}

/* ---- Mapped ---- */

/* As many as a square case's lengths. */
enum { EXAMPLES = 3 };

/* Maps the chosen input, or all of them for -1. The others are the last example's. */
static void map_over(struct tally *tally, struct sweep_case *c, struct run *runs, int chosen)
{
    tg_tensor *inputs[MOST_CASE_INPUTS] = {0}, *outputs[MOST_CASE_OUTPUTS], *parts[MOST_CASE_OUTPUTS][EXAMPLES];
    bool is_mapped[MOST_CASE_INPUTS] = {0};
    for (int i = 0; i < c->input_count; i++) {
        tg_tensor *each[] = {runs[0].inputs[i], runs[1].inputs[i], runs[2].inputs[i]};
        is_mapped[i] = chosen < 0 || chosen == i;
        inputs[i] = is_mapped[i] ? tg_stack(each, EXAMPLES, 0) : each[EXAMPLES - 1];
    }

    struct run loop[EXAMPLES];
    tg_status of_loop = TG_OK;
    restart_draws();
    for (int example = 0; example < EXAMPLES; example++) {
        loop[example] = runs[example];
        for (int i = 0; i < c->input_count; i++)
            if (!is_mapped[i]) loop[example].inputs[i] = inputs[i];
        if (!of_loop) of_loop = run_case(loop[example].inputs, loop[example].outputs, c);
    }
    tg_error_clear();

    restart_draws();
    tg_status status = tg_vmap(run_case, c, inputs, is_mapped, c->input_count, outputs, c->output_count);
    for (int i = 0; !status && i < c->output_count; i++) status = tg_unstack(outputs[i], 0, parts[i], EXAMPLES);
    for (int example = status || of_loop ? EXAMPLES - 1 : 0; example < EXAMPLES; example++) {
        for (int i = 0; !status && i < c->output_count; i++) outputs[i] = parts[i][example];
        loop[example].status = of_loop;
        tally_run(tally, c, &loop[example], status, outputs);
    }
}

/* What is wrong in one example must not reach the others. */
static void mapped(struct tally *tally, struct sweep_case *c)
{
    struct run runs[EXAMPLES] = {eager_run(c, PLAIN_FEED), eager_run(c, MASKED_FEED)};
    for (int feed = 0; feed < FEED_COUNT; feed++) {
        runs[EXAMPLES - 1] = eager_run(c, feed);
        map_over(tally, c, runs, -1);
        for (int i = 0; feed == TIED_FEED && c->input_count > 1 && i < c->input_count; i++)
            map_over(tally, c, runs, i);
    }
}

/* ---- Recomputed ---- */

static void recomputed(struct tally *tally, struct sweep_case *c)
{
    struct sweep_case once = *c;
    once.output_count = 1 + c->moving_count;
    for (int feed = 0; feed < FEED_COUNT; feed++) {
        once.order = 1;
        struct run run = eager_run(&once, feed);
        tg_tensor *xs[MOST_SAMPLE_INPUTS], *outputs[MOST_CASE_OUTPUTS];
        for (int i = 0; i < c->moving_count; i++) xs[i] = run.inputs[c->moving[i]];
        tg_tape_begin();
        *outputs = tg_recompute(case_result, c, run.inputs, c->operand_count);
        tg_status status = tg_backward_with(*outputs, run.inputs[c->operand_count], xs, c->moving_count,
                                            outputs + 1, TG_UNCONNECTED_ZEROS);
        tally_run(tally, &once, &run, status, outputs);
    }
}

/* ---- In forward mode, which gives the second derivatives of a case as tangents ---- */

struct motion {
    struct sweep_case *c;
    tg_tensor *tangents[MOST_CASE_INPUTS];
    int output;
};

static tg_tensor *gradient_of_case(tg_tensor *const *inputs, void *context)
{
    const struct motion *motion = context;
    struct sweep_case once = *motion->c;
    tg_tensor *outputs[MOST_CASE_OUTPUTS];
    once.order = 1;
    return run_case(inputs, outputs, &once) ? NULL : outputs[motion->output];
}

static tg_tensor *tangent_of_case(tg_tensor *const *inputs, void *context)
{
    const struct motion *motion = context;
    return tg_value_and_tangent(case_result, motion->c, inputs, motion->c->operand_count, motion->tangents,
                                NULL);
}

/* dy . f''(v, v) = v . (H v) */
static void move_twice(struct tally *tally, struct motion *motion, const struct run *run)
{
    const struct sweep_case *c = motion->c;
    tg_tensor *expected = NULL;
    for (int i = 0; i < c->moving_count; i++) {
        tg_tensor *term = inner_product(run->outputs[1 + c->moving_count + i], motion->tangents[c->moving[i]]);
        expected = i ? tg_add(expected, term) : term;
    }
    restart_draws();
    tg_tensor *second =
        tg_value_and_tangent(tangent_of_case, motion, run->inputs, c->operand_count, motion->tangents, NULL);
    tg_tensor *got = second ? inner_product(second, run->inputs[c->operand_count]) : NULL;
    tally_fault(tally, c, run->feed, "the tangent of its tangent",
                got ? wrong_output(c, run->feed, 2, tg_cast(got, tg_dtype_of(expected)), expected)
                    : tg_error_message());
    tg_error_clear();
}

static void forward(struct tally *tally, struct sweep_case *c)
{
    for (int feed = 0; feed < FEED_COUNT; feed++) {
        struct run run = eager_run(c, feed);
        struct motion motion = {c};
        tg_tensor *outputs[MOST_CASE_OUTPUTS];
        for (int i = 0; i < c->input_count; i++)
            motion.tangents[i] =
                i < c->operand_count && is_smooth(run.inputs[i]) ? direction_for(run.inputs[i]) : TG_NO_TENSOR;
        outputs[c->output_count - 1] =
            tg_value_and_tangent(case_result, c, run.inputs, c->operand_count, motion.tangents, outputs);
        for (motion.output = 1; motion.output <= c->moving_count && !tg_error(); motion.output++) {
            restart_draws();
            outputs[c->moving_count + motion.output] =
                tg_value_and_tangent(gradient_of_case, &motion, run.inputs, c->input_count, motion.tangents,
                                     &outputs[motion.output]);
        }
        tally_run(tally, c, &run, tg_error(), outputs);
        if (feed == PLAIN_FEED && !run.status) move_twice(tally, &motion, &run);
    }
}

static const struct {
    const char *name;
    form *run;
    int from_order;
} forms[] = {
    {"compiled", compiled}, {"mapped", mapped}, {"recomputed", recomputed, 2}, {"forward", forward, 2}};

START_TEST(a_form_means_what_eager_calls_do)
{
    struct tally tally = {forms[_i].name, .from_order = forms[_i].from_order};
    for (int i = 0; i < case_count(); i++) {
        tg_scope_begin();
        struct sweep_case c = case_at(i);
        ck_assert_msg(c.result, "%s (%s): %s", c.sample.op, c.setting, tg_error_message());
        if (c.order >= tally.from_order) forms[_i].run(&tally, &c);
        tg_scope_end();
    }
    ASSERT_NOTHING_WRONG(wrong_tally(&tally));
}
END_TEST

void add_tests(TCase *cases)
{
    case_count();
    ADD_FOR_ROWS(a_form_means_what_eager_calls_do, forms);
}
