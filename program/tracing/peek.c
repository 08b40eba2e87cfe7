/* Elements for a function that asks for them while it is traced. */
#include "ops/random/generator.h"
#include "program/trace/interpreter.h"
#include "program/tracing/tracing.h"

tg_status tgi_tell_outside(const struct tracing *tracing, const struct event *event)
{
    struct thread *thread = tracing->thread;
    struct watcher *watcher = thread->watcher;
    struct tracer *tracer = thread->tracer;
    thread->watcher = tracing->outer.watcher, thread->tracer = tracing->outer.tracer;
    tg_status status = thread->watcher ? tgi_tell_watchers(thread, event) : TG_OK;
    thread->watcher = watcher, thread->tracer = tracer;
    return status;
}

static tg_status fail_to_peek(const char *who)
{
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: these elements are not known while the function is traced, since a loop or a change of "
                   "state makes them; move this call out of it",
                   who);
}

static tg_tensor *source_tensor(const struct tracing *tracing, int term, const char *who)
{
    const struct source *source = tgi_source_of(tracing, term);
    if (source->is_local) return tgi_tensor_of(tracing->thread, &source->value, who);
    tg_tensor *x = tgi_handle_to(tracing->thread, &source->value, who);
    if (!x || tgi_tell_outside(tracing, &(struct event){READS_ELEMENTS, who, .tensor = x})) return NULL;
    return value_at(x)->buffer || fail_to_peek(who) == TG_OK ? x : NULL;
}

/* Where the generator will stand after the draws before this one. */
static tg_tensor *position_at(const struct trace *trace, const struct step *draw, const char *who)
{
    tg_generator *generator = ((const struct drawing *)draw->attrs)->generator;
    int64_t words = 0;
    for (const struct step *step = trace->steps; step < draw; step++) {
        const struct drawing *drawing = step->attrs;
        if (step->op != &tgi_draw_op || drawing->generator != generator) continue;
        if (*step->in != NO_TERM && fail_to_peek(who)) return NULL;
        words += drawing->words;
    }
    return tgi_position_after(take_words(generator, 0, TG_NO_TENSOR), words);
}

/* For a step whose inputs are known. */
static tg_status compute(struct tracing *tracing, const struct step *step, tg_tensor **inputs, const char *who)
{
    tg_tensor **results = inputs + step->count;
    for (int i = written_count(step); i < step->count; i++)
        inputs[i] = step->in[i] == NO_TERM ? TG_NO_TENSOR
                                           : tgi_handle_to(tracing->thread, &tracing->peeked[step->in[i]], who);
    for (int i = 0; i < step->result_count; i++) results[i] = step->out[i] == NO_TERM ? TG_NO_TENSOR : NULL;
    if (step->op == &tgi_assign_op || step->op == &tgi_replace_op)
        *results = inputs[1];
    else if (step->op == &tgi_draw_op)
        *results = position_at(&tracing->trace, step, who);
    else if (changes_state(step->op) ? fail_to_peek(who) : tgi_run_step(NULL, step, inputs, results, false))
        return tg_error();
    if (!*results) return tg_error();
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) hold_value(&tracing->peeked[step->out[i]], value_at(results[i]));
    return TG_OK;
}

/* The first input of a step that is not known yet; else NO_TERM. */
static int missing_input(const struct tracing *tracing, const struct step *step)
{
    for (int i = written_count(step); i < step->count; i++)
        if (step->in[i] != NO_TERM && !tracing->peeked[step->in[i]].buffer) return step->in[i];
    return NO_TERM;
}

static tg_status settle(struct tracing *tracing, int term, const char *who)
{
    GUARDED unseen = tgi_begin_unseen(tracing->thread);
    if (tracing->trace.terms[term].origin != INPUT) {
        const struct step *step = &tracing->trace.steps[tracing->trace.terms[term].step];
        SCOPED tg_tensor **lists =
            tgi_alloc((size_t)step->count + (size_t)step->result_count, sizeof(void *), who);
        return lists ? compute(tracing, step, lists, who) : TG_ERROR_MEMORY;
    }
    const tg_tensor *x = source_tensor(tracing, term, who);
    if (x) hold_value(&tracing->peeked[term], value_at(x));
    return status_of(x);
}

/* Until a term is known, its place has the id of the one that waits for it, so no chain is too deep. */
static tg_status find_elements(struct tracing *tracing, int wanted, const char *who)
{
    const struct trace *trace = &tracing->trace;
    for (int term = wanted; !tracing->peeked[wanted].buffer;) {
        int step = trace->terms[term].step,
            missing = step == NO_STEP ? NO_TERM : missing_input(tracing, &trace->steps[step]);
        if (missing != NO_TERM) {
            tracing->peeked[missing].id = (uint64_t)term;
            term = missing;
            continue;
        }
        int waiting = (int)tracing->peeked[term].id;
        if (settle(tracing, term, who)) return tg_error();
        term = waiting;
    }
    return TG_OK;
}

tg_status tgi_peek(struct tracing *tracing, tg_tensor *x, const char *who)
{
    struct value *value = value_at(x);
    if (value->buffer && value->id < FIRST_DESCRIBED_ID) return TG_OK;
    int term = NO_TERM;
    if (tgi_stop_following(tracing) || tgi_find_term(tracing, value, x, &term)) return tg_error();
    if (!is_inside(tracing, x))
        return is_described_by(tracing, value)
                   ? fail_to_peek(who)
                   : tgi_tell_outside(tracing, &(struct event){READS_ELEMENTS, who, .tensor = x});

    size_t had = tracing->peeked_count;
    if ((size_t)tracing->trace.term_count > had) {
        struct value *peeked = tgi_grow(tracing->peeked, &tracing->peeked_count,
                                        (size_t)tracing->trace.term_count, sizeof *peeked, who);
        if (!peeked) return TG_ERROR_MEMORY;
        memset((tracing->peeked = peeked) + had, 0, (tracing->peeked_count - had) * sizeof *peeked);
    }
    if (find_elements(tracing, term, who)) return tg_error();
    release_value(tracing->thread, value);
    value->data = tracing->peeked[term].data;
    hold_buffer(value->buffer = tracing->peeked[term].buffer);
    return TG_OK;
}
