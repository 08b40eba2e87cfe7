#include "program/trace/trace.h"

int tgi_add_term(struct trace *trace, const struct value *value, enum origin origin, const char *who)
{
    struct term term = {.origin = origin, .step = NO_STEP};
    describe_like(&term.value, value);
    struct term *terms = tgi_with_room(&trace->storage, trace->terms, trace->term_count, &trace->term_capacity,
                                       sizeof *terms, who);
    if (!terms) return NO_TERM;
    trace->terms = terms;
    terms[trace->term_count] = term;
    return trace->term_count++;
}

struct step *tgi_add_step(struct trace *trace, const struct step *given)
{
    struct step step = *given;
    struct step *steps = tgi_with_room(&trace->storage, trace->steps, trace->step_count, &trace->step_capacity,
                                       sizeof *steps, step.who);
    if (!steps) return NULL;
    trace->steps = steps;
    int *lists = store_array(&trace->storage, step.count + step.result_count, sizeof(int), NULL, step.who);
    if (!lists || !(step.attrs = tgi_store_attrs(&trace->storage, step.op, step.attrs, step.who))) return NULL;
    for (int i = 0; i < step.count; i++) lists[i] = step.in ? step.in[i] : NO_TERM;
    for (int i = 0; i < step.result_count; i++) lists[step.count + i] = step.out ? step.out[i] : NO_TERM;
    step.in = lists, step.out = lists + step.count;
    trace->may_fail |= may_fail(&step);
    trace->changes_state |= changes_state(step.op);
    trace->calls_user |=
        (step.op->flags & OP_IS_OPEN) || (routine_in(&step) && routine_in(&step)->trace.calls_user);
    steps[trace->step_count] = step;
    return &steps[trace->step_count++];
}

tg_status tgi_reserve_trace(struct trace *trace, int term_count, int step_count, const char *who)
{
    struct term *terms =
        tgi_with_room(&trace->storage, trace->terms, term_count, &trace->term_capacity, sizeof *terms, who);
    if (!terms) return TG_ERROR_MEMORY;
    trace->terms = terms;
    struct step *steps =
        tgi_with_room(&trace->storage, trace->steps, step_count, &trace->step_capacity, sizeof *steps, who);
    if (steps) trace->steps = steps;
    return status_of(steps);
}

tg_status tgi_copy_start(struct trace *to, const struct trace *from, int term_count, int step_count,
                         const char *who)
{
    if (tgi_reserve_trace(to, term_count, step_count, who)) return TG_ERROR_MEMORY;
    for (int i = 0; i < term_count; i++) {
        if (tgi_add_term(to, value_in(from, i), COMPUTED, who) == NO_TERM) return TG_ERROR_MEMORY;
        to->terms[i] = from->terms[i];
    }
    for (int i = 0; i < step_count; i++)
        if (!tgi_add_step(to, &from->steps[i])) return TG_ERROR_MEMORY;
    return TG_OK;
}

tg_status tgi_copy_trace(struct trace *to, const struct trace *from, const char *who)
{
    to->input_count = from->input_count, to->output_count = from->output_count;
    to->carries_gradients = from->carries_gradients;
    to->is_body = from->is_body, to->carry_count = from->carry_count, to->row_count = from->row_count;
    return tgi_copy_start(to, from, from->term_count, from->step_count, who) ||
                   !(to->inputs =
                         store_array(&to->storage, from->input_count, sizeof(int), from->inputs, who)) ||
                   !(to->outputs =
                         store_array(&to->storage, from->output_count, sizeof(int), from->outputs, who))
               ? TG_ERROR_MEMORY
               : TG_OK;
}

tg_status tgi_make_constant(struct trace *trace, int term, const void *data, const char *who)
{
    struct value *value = value_in(trace, term);
    trace->terms[term].origin = CONSTANT;
    return status_of(value->data =
                         tgi_store(&trace->storage, storage_of(value), value->size ? data : NULL, who));
}

tg_status tgi_list_inputs(struct trace *trace, const char *who)
{
    int count = trace->input_count = 0;
    for (int i = 0; i < trace->term_count; i++) count += trace->terms[i].origin == INPUT;
    if (!(trace->inputs = store_array(&trace->storage, count, sizeof(int), NULL, who))) return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->term_count; i++)
        if (trace->terms[i].origin == INPUT) trace->inputs[trace->input_count++] = i;
    return TG_OK;
}

void tgi_free_trace(struct trace *trace)
{
    if (trace->storage.bytes == 0) return; /* empty, or borrowed */
    tgi_free_storage(&trace->storage);
    tgi_free(trace->terms);
    tgi_free(trace->steps);
    *trace = (struct trace){0};
}

static inline bool same_terms(const int *a, const int *b, int count)
{
    return count == 0 || memcmp(a, b, (size_t)count * sizeof(int)) == 0;
}

bool tgi_are_steps_alike(const struct step *a, const struct step *b)
{
    return a->op == b->op && a->count == b->count && a->result_count == b->result_count &&
           is_view(a) == is_view(b) && routine_in(a) == routine_in(b) && same_terms(a->in, b->in, a->count);
}

bool tgi_have_same_attrs(const struct step *a, const struct step *b)
{
    return memcmp(a->attrs, b->attrs, a->op->attrs_size) == 0;
}

static bool are_terms_alike(const struct trace *a, const struct trace *b, const int *terms, int count)
{
    for (int i = 0; i < count; i++)
        if (terms[i] != NO_TERM && !is_described_alike(value_in(a, terms[i]), value_in(b, terms[i])))
            return false;
    return true;
}

int tgi_first_difference(const struct trace *a, const struct trace *b)
{
    int shared = (int)min64(a->step_count, b->step_count);
    for (int i = 0; i < shared; i++) {
        const struct step *x = &a->steps[i], *y = &b->steps[i];
        if (!tgi_are_steps_alike(x, y) || x->who != y->who || x->is_paused != y->is_paused ||
            x->record != y->record || !same_terms(x->out, y->out, x->result_count) ||
            !are_terms_alike(a, b, x->in, x->count) || !are_terms_alike(a, b, x->out, x->result_count))
            return i;
    }
    bool is_rest_alike = a->step_count == b->step_count && a->term_count == b->term_count &&
                         a->output_count == b->output_count &&
                         same_terms(a->outputs, b->outputs, a->output_count);
    for (int i = 0; is_rest_alike && i < a->term_count; i++) is_rest_alike = are_terms_alike(a, b, &i, 1);
    return is_rest_alike ? NO_STEP : shared;
}

struct call tgi_call_of(const struct step *step, const struct value *values, size_t stride,
                        const struct value **in, struct value *out)
{
    for (int i = 0; i < step->count + step->result_count; i++) {
        int term = i < step->count ? step->in[i] : step->out[i - step->count];
        const struct value *value =
            term == NO_TERM ? NULL : (const void *)((const char *)values + (size_t)term * stride);
        if (i < step->count)
            in[i] = value;
        else
            out[i - step->count] = value ? *value : (struct value){0};
    }
    return (struct call){step->op,
                         step->who,
                         tgi_thread(),
                         NULL,
                         in,
                         step->count,
                         step->attrs,
                         out,
                         step->result_count,
                         .view_start = NOT_A_VIEW};
}

int tgi_widest_step(const struct trace *trace)
{
    int64_t widest = 1;
    for (int i = 0; i < trace->step_count; i++)
        widest = max64(widest, max64(trace->steps[i].count, trace->steps[i].result_count));
    return (int)widest;
}
