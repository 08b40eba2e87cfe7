/* A recurrent layer is exported as its formula, and so is its gradient, which scans again to keep residuals.
 * Here the first scan keeps those, and the second goes. */
#include "extras/export_c/exporter.h"
#include "program/control/loop.h"

/* `twins` has, for each term of a that is no constant, the one of b that equals it. */
static bool are_twins(const struct trace *a, const struct trace *b, const int *twins, int x, int y)
{
    if (x == NO_TERM || y == NO_TERM) return x == y;
    if (a->terms[x].origin != CONSTANT) return twins[x] == y;
    return b->terms[y].origin == CONSTANT && have_same_elements(value_in(a, x), value_in(b, y));
}

/* The term that those steps, from `first` on, only hand on. */
static int before_clones(const struct trace *trace, int first, int term)
{
    for (const struct step *step = end_of_steps(trace); step-- > trace->steps + first;)
        if (is_view(step) && *step->out == term &&
            is_described_alike(value_in(trace, *step->in), value_in(trace, term)))
            term = *step->in;
    return term;
}

/* Whether b takes the steps of a and then only views, and has a's outputs as its first. */
static bool extends(const struct trace *a, const struct trace *b, int *twins)
{
    bool is_so = a->step_count <= b->step_count && a->carry_count == b->carry_count &&
                 a->row_count == b->row_count && a->output_count <= b->output_count;
    for (int index = a->step_count; is_so && index < b->step_count; index++) is_so = is_view(&b->steps[index]);
    for (int i = 0; i < a->input_count; i++) twins[a->inputs[i]] = b->inputs[i];
    for (int index = 0; is_so && index < a->step_count; index++) {
        const struct step *x = &a->steps[index], *y = &b->steps[index];
        is_so = x->op == y->op && x->count == y->count && x->result_count <= y->result_count &&
                x->view_start == y->view_start && tgi_have_same_attrs(x, y);
        for (int i = 0; is_so && i < x->count; i++) is_so = are_twins(a, b, twins, x->in[i], y->in[i]);
        for (int i = 0; is_so && i < x->result_count; i++)
            if (x->out[i] != NO_TERM) twins[x->out[i]] = y->out[i];
    }
    for (int i = 0; is_so && i < a->output_count; i++)
        is_so = are_twins(a, b, twins, a->outputs[i], before_clones(b, a->step_count, b->outputs[i]));
    return is_so;
}

static inline bool is_own_constant(const struct term *term)
{
    return term->origin == CONSTANT && !term->varies;
}

static bool scan_alike(const struct trace *trace, const struct step *first, const struct step *second)
{
    const struct loop *a = first->attrs, *b = second->attrs;
    bool is_so = first->op == &tgi_scan_op && !a->is_call && a->length == b->length &&
                 a->reverse == b->reverse && first->is_steady == second->is_steady &&
                 first->count == second->count && *first->in == *second->in;
    for (int i = 1; is_so && i < first->count; i++) {
        const struct term *x = &trace->terms[first->in[i]], *y = &trace->terms[second->in[i]];
        is_so =
            x == y || (is_own_constant(x) && is_own_constant(y) && have_same_elements(&x->value, &y->value));
    }
    return is_so;
}

static void replace_term(int *terms, int count, int old, int new)
{
    for (int i = 0; i < count; i++)
        if (terms[i] == old) terms[i] = new;
}

static void take_place(struct trace *trace, struct step *first, struct step *second)
{
    for (int i = 0; i < first->result_count; i++) {
        for (struct step *step = second + 1; step < end_of_steps(trace); step++)
            replace_term(step->in, step->count, second->out[i], first->out[i]);
        replace_term(trace->outputs, trace->output_count, second->out[i], first->out[i]);
        second->out[i] = first->out[i];
    }
    *first = *second;
    second->op = NULL;
}

tg_status tgi_merge_twin_scans(struct trace *trace)
{
    for (struct step *second = trace->steps; second < end_of_steps(trace); second++) {
        const struct loop *loop = second->attrs;
        if (second->op != &tgi_scan_op || loop->is_call || !loop->body->trace.is_recorded) continue;
        for (struct step *first = trace->steps; second->op && first < second; first++) {
            if (!scan_alike(trace, first, second)) continue;
            SCOPED int *twins = tgi_alloc((size_t)routine_in(first)->trace.term_count, sizeof(int), EXPORTER);
            if (!twins) return TG_ERROR_MEMORY;
            if (extends(&routine_in(first)->trace, &loop->body->trace, twins)) take_place(trace, first, second);
        }
    }
    return tgi_run_passes(trace, 0, EXPORTER);
}
