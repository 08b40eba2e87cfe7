/* A nest takes longer to store a tensor, and a later one to load it, than to do a little arithmetic. So a cheap
 * step is done again just before each later reader, if what it needs is kept that long anyway.
 *
 * A term's depth is the most kernels on a path to it. Steps of different depths seldom share a nest. */
#include "program/loops/walk.h"
#include "program/passes/passes.h"

enum { LEAST_BYTES = 4096, LONGEST_CHAIN = 2, MOST_LOADS = 2 };

struct note {
    int depth, last_depth; /* the second, of its deepest reader */
    bool is_stored;        /* whatever this pass does */
};

struct recomputer {
    struct trace *trace;
    struct note *notes;
};

static inline bool is_fusible(const struct step *step)
{
    return is_fixed_kernel(step) && is_pointwise(step->op) && !step->is_steady;
}

static int deepest_input(const struct recomputer *self, const struct step *step)
{
    int deepest = NO_TERM;
    for (const int *in = step->in; in < step->in + step->count; in++)
        if (*in != NO_TERM && (deepest == NO_TERM || self->notes[*in].depth > self->notes[deepest].depth))
            deepest = *in;
    return deepest;
}

static void take_notes(const struct recomputer *self)
{
    const struct trace *trace = self->trace;
    memset(self->notes, 0, (size_t)trace->term_count * sizeof *self->notes);
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        int deepest = deepest_input(self, step);
        int depth =
            (deepest == NO_TERM ? 0 : self->notes[deepest].depth) + !(is_fusible(step) || is_view(step));
        for (const int *in = step->in; in < step->in + step->count; in++) {
            if (*in == NO_TERM) continue;
            self->notes[*in].last_depth = (int)max64(self->notes[*in].last_depth, depth);
            self->notes[*in].is_stored |= !is_fusible(step);
        }
        for (const int *out = step->out; out < step->out + step->result_count; out++)
            if (*out != NO_TERM) self->notes[*out].depth = depth;
    }
    for (int i = 0; i < trace->output_count; i++)
        if (trace->outputs[i] != NO_TERM) self->notes[trace->outputs[i]].is_stored = true;
}

/* How many tensors a reader at that depth would have to load in place of the term; more than MOST_LOADS if it
 * should load the term. */
static int loads_for(const struct recomputer *self, int term, int depth, int chain)
{
    const struct term *made = &self->trace->terms[term];
    const struct step *step = made->origin == COMPUTED ? &self->trace->steps[made->step] : NULL;
    if (!step || chain == 0 || self->notes[term].is_stored || self->notes[term].depth >= depth ||
        !is_fusible(step) || !is_cheap_function(step->op) || step->result_count > 1 ||
        !dtype_in(made->value.dtype, REAL_DTYPES) || bytes_of(&made->value) < LEAST_BYTES)
        return MOST_LOADS + 1;
    int loads = 0;
    for (const int *in = step->in; in < step->in + step->count; in++) {
        if (value_in(self->trace, *in)->size < made->value.size) continue;
        int further = loads_for(self, *in, depth, chain - 1);
        loads += further > MOST_LOADS && self->notes[*in].last_depth >= depth ? 1 : further;
    }
    return loads;
}

/* Replaces its inputs with copies, which are made before the step `reader`. */
static tg_status take_copies(const struct recomputer *self, struct step step, int reader, int anchor, int chain)
{
    struct trace *trace = self->trace;
    for (int i = 0; is_fusible(&step) && i < step.count; i++) {
        int term = step.in[i], in[MOST_INPUTS];
        if (term == NO_TERM || value_in(trace, term)->size < value_in(trace, *step.out)->size ||
            loads_for(self, term, self->notes[anchor].depth, chain) > MOST_LOADS)
            continue;
        struct step copy = trace->steps[trace->terms[term].step];
        copy.in = memcpy(in, copy.in, (size_t)copy.count * sizeof *in);
        if (take_copies(self, copy, reader, anchor, chain - 1) ||
            (step.in[i] = tgi_insert_step_like(trace, reader, copy, *value_in(trace, term))) == NO_TERM)
            return TG_ERROR_MEMORY;
        trace->terms[step.in[i]].place = (size_t)anchor;
    }
    return TG_OK;
}

tg_status tgi_recompute_cheap_steps(struct trace *trace, const char *who)
{
    SCOPED struct note *notes = tgi_alloc((size_t)trace->term_count, sizeof *notes, who);
    if (!notes) return TG_ERROR_MEMORY;
    struct recomputer self = {trace, notes};
    int count = trace->step_count;
    take_notes(&self);
    for (int i = count - 1; i >= 0; i--) /* so that a step is copied as it was */
        if (take_copies(&self, trace->steps[i], i, deepest_input(&self, &trace->steps[i]), LONGEST_CHAIN))
            return TG_ERROR_MEMORY;
    if (trace->step_count == count) return TG_OK;
    return tgi_order_steps(trace, count, who) ? TG_ERROR_MEMORY : tgi_run_passes(trace, 1 << DEAD_PASS, who);
}
