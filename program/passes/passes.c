#include "program/passes/passes.h"

static void note_use(struct trace *trace, int term, int step)
{
    if (term == NO_TERM) return;
    trace->terms[term].readers++;
    struct term *root = root_of(trace, term);
    if (step > root->last_use) root->last_use = step;
}

static void note_view(struct trace *trace, const struct step *step)
{
    struct term *whole = &trace->terms[*step->in], *view = &trace->terms[*step->out],
                *root = root_of(trace, *step->in);
    whole->readers++;
    view->root = whole->root;
    view->offset = whole->offset + (size_t)step->view_start * dtype_size(whole->value.dtype);
    view->next_view = root->next_view;
    root->next_view = *step->out;
}

void tgi_survey(struct trace *trace)
{
    for (int i = 0; i < trace->term_count; i++) {
        struct term *term = &trace->terms[i];
        term->step = term->last_use = NO_STEP;
        term->readers = 0;
        term->root = i;
        term->next_view = NO_TERM;
        term->offset = 0;
        term->overwritten = NEVER;
    }
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        if (step->kind == DROPPED) continue;
        if (step->kind == VIEW_STEP) note_view(trace, step);
        for (int i = 0; step->kind != VIEW_STEP && i < step->count; i++) note_use(trace, step->in[i], index);
        for (int i = 0; i < result_count(step); i++)
            if (step->out[i] != NO_TERM) trace->terms[step->out[i]].step = index;
        for (int i = 0; i < step->written_count; i++) trace->terms[step->overwritten[i]].overwritten = index;
    }
    for (int i = 0; i < trace->output_count; i++) note_use(trace, trace->outputs[i], NEVER);
}

struct step *tgi_producer(const struct trace *trace, int term, const struct op *op)
{
    int index = term == NO_TERM ? NO_STEP : trace->terms[term].step;
    struct step *step = index == NO_STEP ? NULL : &trace->steps[index];
    return step && step->kind == KERNEL_STEP && step->op == op && *step->out == term ? step : NULL;
}

static tg_status put_steady_steps_first(struct trace *trace, const char *who)
{
    struct step *steps = tgi_alloc((size_t)trace->step_count, sizeof *steps, who);
    if (!steps) return TG_ERROR_MEMORY;
    int count = 0;
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < trace->step_count; i++)
            if (trace->steps[i].kind != DROPPED && trace->steps[i].is_steady == (round == 0))
                steps[count++] = trace->steps[i];
    replace_steps(trace, steps, count, (size_t)trace->step_count);
    return TG_OK;
}

tg_status tgi_run_passes(struct trace *trace, pass_set passes, size_t *arena_bytes, const char *who)
{
    static const struct {
        enum pass pass;
        pass_function *run;
    } order[] = {{DEAD_PASS, tgi_drop_dead_steps},       {REPEATED_PASS, tgi_merge_repeated_steps},
                 {TRANSPOSES_PASS, tgi_fold_transposes}, {DEAD_PASS, tgi_drop_dead_steps},
                 {EPILOGUES_PASS, tgi_fold_epilogues},   {CONSTANTS_PASS, tgi_settle_constants},
                 {PACKING_PASS, tgi_pack_weights},       {PASS_COUNT, put_steady_steps_first},
                 {CHAINS_PASS, tgi_find_chains}};
    for (int i = 0; i < COUNT(order); i++) {
        if (order[i].pass != PASS_COUNT && !(passes >> order[i].pass & 1)) continue;
        tgi_survey(trace);
        if (order[i].run(trace, who)) return tg_error();
    }
    tgi_survey(trace);
    return tgi_plan_arena(trace, passes >> ARENA_PASS & 1, ALL_DTYPES, arena_bytes, who);
}
