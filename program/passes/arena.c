/* Gives each value its place in one block, from the step that makes it to the last that reads it. */
#include "program/passes/hosting.h"

enum { NO_SPAN = 0, BINS = 64, MOST_TRIES = 8 };

/* The block is a list of spans. Free ones are also in a bin for their power of two, and never neighbours. */
struct span {
    size_t start, size;
    int before, after, previous_in_bin, next_in_bin;
    bool is_free;
};

struct stay {
    int span;       /* of a term in the arena */
    int next_dying; /* with it */
};

struct planner {
    struct trace *trace;
    bool reuses;
    dtype_set dtypes;
    struct span *spans; /* the first stands for none */
    int span_count, last_span;
    int bins[BINS];
    struct lodging *lodgings; /* for each term */
    struct stay *stays;       /* likewise */
    int *first_dying;         /* for each step */
};

static inline bool is_planned(const struct planner *planner, const struct term *term)
{
    return dtype_in(term->value.dtype, planner->dtypes);
}

static inline int bin_of(size_t size) { return BINS - 1 - __builtin_clzll(size); }

static void put_in_bin(struct planner *planner, int index)
{
    struct span *span = &planner->spans[index];
    int *bin = &planner->bins[bin_of(span->size)];
    span->is_free = true;
    span->previous_in_bin = NO_SPAN;
    span->next_in_bin = *bin;
    planner->spans[*bin].previous_in_bin = index;
    *bin = index;
}

static void take_from_bin(struct planner *planner, int index)
{
    struct span *spans = planner->spans, *span = &spans[index];
    span->is_free = false;
    spans[span->next_in_bin].previous_in_bin = span->previous_in_bin;
    *(span->previous_in_bin ? &spans[span->previous_in_bin].next_in_bin : &planner->bins[bin_of(span->size)]) =
        span->next_in_bin;
}

static int add_span_after(struct planner *planner, int before, size_t size)
{
    struct span *spans = planner->spans;
    int index = planner->span_count++, after = before ? spans[before].after : NO_SPAN;
    spans[index] = (struct span){spans[before].start + spans[before].size, size, before, after};
    spans[before].after = spans[after].before = index;
    if (!after) planner->last_span = index;
    return index;
}

static int find_free_span(const struct planner *planner, size_t size)
{
    for (int bin = bin_of(size); bin < BINS; bin++)
        for (int index = planner->bins[bin], tries = 0; index && tries < MOST_TRIES;
             index = planner->spans[index].next_in_bin, tries++)
            if (planner->spans[index].size >= size) return index;
    return planner->spans[planner->last_span].is_free ? planner->last_span : NO_SPAN; /* which can grow */
}

static int take_span(struct planner *planner, size_t size)
{
    int index = find_free_span(planner, size);
    if (!index) return add_span_after(planner, planner->last_span, size);
    take_from_bin(planner, index);
    size_t had = planner->spans[index].size;
    planner->spans[index].size = size;
    if (had > size) put_in_bin(planner, add_span_after(planner, index, had - size));
    return index;
}

static void swallow_next(struct planner *planner, int index)
{
    struct span *spans = planner->spans, *span = &spans[index];
    span->size += spans[span->after].size;
    span->after = spans[span->after].after;
    spans[span->after].before = index;
    if (!span->after) planner->last_span = index;
}

static void free_span(struct planner *planner, int index)
{
    int before = planner->spans[index].before, after = planner->spans[index].after;
    if (planner->spans[after].is_free) {
        take_from_bin(planner, after);
        swallow_next(planner, index);
    }
    if (planner->spans[before].is_free) {
        take_from_bin(planner, before);
        swallow_next(planner, index = before);
    }
    put_in_bin(planner, index);
}

/* With a span of its own, unless one is given. */
static void settle(struct planner *planner, int index, int span)
{
    struct term *term = &planner->trace->terms[index];
    struct stay *stay = &planner->stays[index];
    struct lodging lodging = planner->lodgings[index];
    if (lodging.host != NO_TERM && lodging.host != index) {
        const struct term *host = &planner->trace->terms[lodging.host];
        if (host->home == NOWHERE) settle(planner, lodging.host, NO_SPAN);
        term->home = IN_ARENA, term->place = host->place + lodging.offset;
        return;
    }
    size_t bytes = storage_of(&term->value) + !term->value.size;
    if (!span)
        span = take_span(planner, planner->dtypes == ALL_DTYPES
                                      ? skewed_room(bytes)
                                      : (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT));
    term->home = IN_ARENA;
    term->place = planner->spans[span].start;
    int end = planner->reuses ? end_of_life(planner->trace, term) : NEVER;
    stay->span = span, stay->next_dying = end == NEVER ? NO_TERM : planner->first_dying[end];
    if (end != NEVER) planner->first_dying[end] = index;
}

/* Takes the span of the step's first input if its result can have it; else gives NO_SPAN. */
static int inherited_span(struct planner *planner, int index)
{
    const struct trace *trace = planner->trace;
    const struct step *step = &trace->steps[index];
    if (!planner->reuses || !can_overwrite(trace, step)) return NO_SPAN;
    const struct term *root = root_of(trace, *step->in);
    if (root->home != IN_ARENA || !is_planned(planner, root) || root->last_use != index ||
        end_of_life(trace, root) == NEVER || planner->lodgings[root->root].host != NO_TERM ||
        planner->lodgings[*step->out].host != NO_TERM)
        return NO_SPAN;
    struct stay *stay = &planner->stays[root->root];
    int span = stay->span;
    stay->span = NO_SPAN;
    return span;
}

/* A value from outside that is still needed when its tensor is written must be copied first. */
static inline bool needs_copy(const struct term *term)
{
    return term->home == NOWHERE && term->overwritten != NEVER && term->last_use >= term->overwritten;
}

static void plan_step(struct planner *planner, int index)
{
    const struct step *step = &planner->trace->steps[index];
    for (int i = 0; !is_view(step) && i < step->result_count; i++) {
        const struct term *out = step->out[i] == NO_TERM ? NULL : &planner->trace->terms[step->out[i]];
        if (out && out->home == NOWHERE && is_planned(planner, out) &&
            (out->origin == COMPUTED || needs_copy(out)))
            settle(planner, step->out[i], i == 0 ? inherited_span(planner, index) : NO_SPAN);
    }
    for (int term = planner->first_dying[index]; term != NO_TERM; term = planner->stays[term].next_dying)
        if (planner->stays[term].span) free_span(planner, planner->stays[term].span);
}

/* What a term's step only changes a part of, and would have to copy if it lay elsewhere; or NULL. */
static struct term *earlier_state(const struct trace *trace, const struct term *term)
{
    const struct step *step = &trace->steps[term->step];
    if (is_pointwise(step->op) || !can_overwrite(trace, step) || term != &trace->terms[*step->out]) return NULL;
    struct term *old = root_of(trace, *step->in);
    return can_move(old) && old->last_use == term->step ? old : NULL;
}

/* A step writes an output where it is handed out, unless that is only a part of what it makes. */
static void house_outputs(struct trace *trace, bool with_earlier_states)
{
    for (int i = 0; i < trace->output_count; i++) {
        struct term *root = trace->outputs[i] == NO_TERM ? NULL : root_of(trace, trace->outputs[i]);
        if (!root || root->origin != COMPUTED || root->home != NOWHERE || root->is_steady ||
            storage_of(&root->value) != storage_of(value_in(trace, trace->outputs[i])) ||
            (trace->is_body && i >= trace->carry_count && root->value.is_weak))
            continue;
        for (; root; root = with_earlier_states ? earlier_state(trace, root) : NULL)
            root->home = IN_OUTPUT, root->place = (size_t)i;
    }
}

/* Puts a result where `old` lies, if it follows from that in place. A variable must stay as it is if anything
 * fails, so nothing else may come between the first such step and the one, `end`, that writes it. */
static void house_in_input(struct trace *trace, int result, int old, int end)
{
    int term = trace->terms[result].root, next = end;
    if (storage_of(value_in(trace, term)) != storage_of(value_in(trace, result))) return;
    while (term != old) {
        const struct term *made = &trace->terms[term];
        const struct step *step = made->origin == COMPUTED && made->home == NOWHERE && !made->is_steady
                                      ? &trace->steps[made->step]
                                      : NULL;
        if (!step || made->value.dtype != value_in(trace, old)->dtype || !can_overwrite(trace, step) ||
            root_of(trace, *step->in)->last_use != made->step)
            return;
        for (int between = made->step + 1; end != NEVER && between <= next && between < end; between++)
            if (between < next ? !is_view(&trace->steps[between]) : may_fail(&trace->steps[between])) return;
        next = made->step, term = trace->terms[*step->in].root;
    }
    /* What was assigned before may lie there too. */
    const struct step *writer =
        trace->terms[old].origin == WRITTEN ? &trace->steps[trace->terms[old].step] : NULL;
    const struct term *assigned = writer && is_assignment(writer->op) ? root_of(trace, writer->in[1]) : NULL;
    if (assigned && assigned->home == IN_INPUT && assigned->last_use >= next) return;
    for (term = trace->terms[result].root; term != old;
         term = trace->terms[*trace->steps[trace->terms[term].step].in].root)
        trace->terms[term].home = IN_INPUT, trace->terms[term].place = (size_t)old;
}

static void house_updates(struct trace *trace)
{
    for (int i = 0; i < trace->carry_count; i++)
        house_in_input(trace, trace->outputs[i], trace->inputs[i], NEVER);
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        if (!is_assignment(step->op)) continue;
        int written_again = trace->terms[*step->out].overwritten;
        if (written_again == NEVER || root_of(trace, step->in[1])->last_use < written_again)
            house_in_input(trace, step->in[1], *step->in, index);
    }
}

/* The plans of a program share these. */
static void house_kept(struct trace *trace)
{
    size_t count = 0;
    for (struct term *term = trace->terms; !trace->is_body && term < trace->terms + trace->term_count; term++)
        if (term->step != NO_STEP && &trace->terms[term->root] == term && outlives_steady_steps(trace, term))
            term->home = KEPT, term->place = count++;
}

tg_status tgi_plan_arena(struct trace *trace, bool reuses, dtype_set dtypes, size_t *bytes, const char *who)
{
    size_t terms = (size_t)trace->term_count, steps = (size_t)trace->step_count;
    SCOPED struct span *spans =
        tgi_alloc(1,
                  (terms + 1) * sizeof(struct span) + terms * (sizeof(struct lodging) + sizeof(struct stay)) +
                      steps * sizeof(int),
                  who);
    if (!spans) return TG_ERROR_MEMORY;
    struct planner planner = {trace, reuses, dtypes, spans, 1, .lodgings = (void *)(spans + terms + 1)};
    planner.stays = memset(planner.lodgings + terms, 0, terms * sizeof(struct stay));
    planner.first_dying = memset(planner.stays + terms, NO_TERM, steps * sizeof(int));
    *spans = (struct span){0};

    if (reuses) house_updates(trace);
    house_kept(trace);
    house_outputs(trace, reuses && dtypes == ALL_DTYPES);
    for (size_t i = 0; i < terms; i++) planner.lodgings[i] = (struct lodging){NO_TERM};
    if (reuses && dtypes == ALL_DTYPES && tgi_host_parts_in_joins(trace, planner.lodgings, who))
        return TG_ERROR_MEMORY;
    for (int term = 0; term < trace->term_count; term++)
        if (trace->terms[term].origin == INPUT && is_planned(&planner, &trace->terms[term]) &&
            needs_copy(&trace->terms[term]))
            settle(&planner, term, NO_SPAN);
    for (int index = 0; index < trace->step_count; index++) plan_step(&planner, index);
    *bytes = spans[planner.last_span].start + spans[planner.last_span].size;
    return TG_OK;
}
