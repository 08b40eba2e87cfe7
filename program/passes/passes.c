#include "program/passes/passes.h"

#include "ops/matmul/joined.h"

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
        if (!step->op) continue;
        if (is_view(step)) note_view(trace, step);
        for (int i = written_count(step); !is_view(step) && i < step->count; i++)
            note_use(trace, step->in[i], index);
        for (int i = 0; i < step->result_count; i++)
            if (step->out[i] != NO_TERM) trace->terms[step->out[i]].step = index;
        for (int i = 0; i < written_count(step); i++) trace->terms[step->in[i]].overwritten = index;
    }
    for (int i = 0; i < trace->output_count; i++) note_use(trace, trace->outputs[i], NEVER);
}

struct step *tgi_producer(const struct trace *trace, int term, const struct op *op)
{
    int index = term == NO_TERM ? NO_STEP : trace->terms[term].step;
    struct step *step = index == NO_STEP ? NULL : &trace->steps[index];
    return step && is_fixed_kernel(step) && step->op == op && *step->out == term ? step : NULL;
}

bool tgi_product_in(const struct trace *trace, const struct step *step, struct product *product)
{
    if (!is_fixed_kernel(step) || step->count > MOST_INPUTS || step->result_count != 1) return false;
    const struct value *in[MOST_INPUTS];
    struct value out;
    struct call call = tgi_call_of(step, &trace->terms->value, sizeof *trace->terms, in, &out);
    return tgi_find_product(&call, product);
}

static tg_status put_steady_steps_first(struct trace *trace, const char *who)
{
    struct step *steps = tgi_alloc((size_t)trace->step_count, sizeof *steps, who);
    if (!steps) return TG_ERROR_MEMORY;
    int count = 0;
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < trace->step_count; i++)
            if (trace->steps[i].op && trace->steps[i].is_steady == (round == 0))
                steps[count++] = trace->steps[i];
    replace_steps(trace, steps, count, (size_t)trace->step_count);
    return TG_OK;
}

/* Products take their transposes in before constants are folded, so that no weights are kept twice. */
tg_status tgi_run_passes(struct trace *trace, pass_set passes, const char *who)
{
    static const struct {
        enum pass pass;
        pass_function *run;
    } order[] = {{DEAD_PASS, tgi_drop_dead_steps},       {REPEATED_PASS, tgi_merge_repeated_steps},
                 {TRANSPOSES_PASS, tgi_fold_transposes}, {DEAD_PASS, tgi_drop_dead_steps},
                 {CONSTANTS_PASS, tgi_fold_constants},   {CONSTANTS_PASS, tgi_fold_comparisons},
                 {DEAD_PASS, tgi_drop_dead_steps},       {EPILOGUES_PASS, tgi_fold_epilogues},
                 {SEQUENCES_PASS, tgi_turn_sequences},   {SEQUENCES_PASS, tgi_merge_repeated_steps},
                 {STEADY_PASS, tgi_mark_steady_steps},   {SEQUENCES_PASS, tgi_deepen_products},
                 {PACKING_PASS, tgi_pack_weights},       {STEADY_PASS, tgi_mark_steady_steps},
                 {JOINING_PASS, tgi_join_products}};
    for (struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (step->has_live_attrs && step->op->kernel) step->view_start = NOT_A_VIEW;
        if (is_view(step)) step->count = 1; /* the others matter only to a tape */
    }
    for (int i = 0; i < COUNT(order); i++) {
        if (!(passes >> order[i].pass & 1)) continue;
        tgi_survey(trace);
        if (order[i].run(trace, who)) return tg_error();
    }
    if (put_steady_steps_first(trace, who)) return TG_ERROR_MEMORY;
    tgi_survey(trace);
    return TG_OK;
}
