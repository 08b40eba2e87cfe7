/* f runs unrecorded under a tracer. Then one op is recorded, whose inputs are the result, the trace and all
 * that f read, and whose gradient rule runs the trace again on a tape of its own. What an action gave, such as
 * a generator's position, counts as read, so actions are not repeated. */
#include "grad/function.h"
#include "program/passes/passes.h"
#include "program/trace/interpreter.h"
#include "program/trace/tracer.h"
#include "runtime/tensors/scope.h"

enum { RESULT, HOLDER, FIRST_READ };

/* Each constant's term becomes an input, so that only the tape holds its elements. */
static inline bool is_read(const struct term *term) { return term->origin == INPUT; }

/* `lists` has room for a tensor for each term, and two for each input. */
static void differentiate_again(const struct node *node, tg_tensor *dy, tg_tensor **dx, tg_tensor **lists)
{
    const struct trace *trace = node->in[HOLDER].data;
    struct interpreter interpreter = {trace, lists, tgi_run_step};
    tg_tensor **xs = lists + trace->term_count, **gradients = xs + node->count;
    int wanted = 0;
    bool has_failed = false;
    for (int term = 0, i = FIRST_READ; term < trace->term_count; term++) {
        if (!is_read(&trace->terms[term])) continue;
        has_failed |= !(lists[term] = tgi_behind_barrier(node->inputs[i]));
        if (node->wanted[i++]) xs[wanted++] = lists[term];
    }
    tg_tape_begin();
    tg_tensor *y = has_failed || tgi_interpret(&interpreter, node->who) ? NULL : lists[*trace->outputs];
    tg_backward_with(y, dy, xs, wanted, gradients, TG_UNCONNECTED_NO_TENSOR);
    for (int i = FIRST_READ, next = 0; i < node->count; i++)
        if (node->wanted[i]) dx[i] = gradients[next++];
}

static void recomputed_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct trace *trace = node->in[HOLDER].data;
    tg_tensor **lists =
        tgi_alloc((size_t)trace->term_count + 2 * (size_t)node->count, sizeof(void *), node->who);
    if (lists)
        differentiate_again(node, dy, dx, lists);
    else
        tgi_clear_results(dx, node->count);
    tgi_free(lists);
}

/* Its attribute is the number of steps, and keeps vmap from taking it for a clone. */
static const struct op recomputed_op = {
    "recomputed", INPUTS({"result", ALL_DTYPES, 0}, {"read", ALL_DTYPES, INPUT_SAVED}),
    .attrs_size = sizeof(int), .shape = tgi_share_first_input, .gradient = recomputed_gradient};

static void free_held_trace(void *trace)
{
    tgi_free_trace(trace);
    tgi_free(trace);
}

/* A tensor whose elements are the trace, which it owns from now on, even on failure. */
static tg_tensor *holder_of(struct trace *trace, const char *who)
{
    struct thread *thread = tgi_thread();
    struct value value = {trace, tgi_foreign_buffer(thread->heap, true, who), new_id(thread), .dtype = TG_UINT8,
                          .shape = TG_DIMS(0)};
    if (!value.buffer) {
        free_held_trace(trace);
        return NULL;
    }
    tgi_on_buffer_release(value.buffer, free_held_trace, trace);
    tg_tensor *holder = tgi_handle_to(thread, &value, who);
    release_value(thread, &value);
    return holder;
}

/* Counts as read the terms from which a tape would have seen a path to the result. */
static void find_paths(const struct trace *trace)
{
    trace->terms[*trace->outputs].readers = 1;
    for (const struct step *step = trace->steps + trace->step_count; step-- > trace->steps;) {
        const struct term *out = &trace->terms[*step->out];
        if (step->is_paused || !out->readers ||
            !dtype_in(out->value.dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES))
            continue;
        for (int i = 0; i < step->count; i++)
            if (step->in[i] != NO_TERM) trace->terms[step->in[i]].readers++;
    }
}

static tg_tensor *record(struct trace *trace, tg_tensor *result, tg_tensor *holder, const char *who)
{
    struct thread *thread = tgi_thread();
    tg_tensor **inputs = tgi_alloc(FIRST_READ + (size_t)trace->term_count, sizeof(void *), who);
    if (!inputs) return NULL;
    int count = FIRST_READ;
    find_paths(trace);
    inputs[RESULT] = result;
    inputs[HOLDER] = holder;
    for (struct term *term = trace->terms; term < trace->terms + trace->term_count; term++) {
        if (term->origin != CONSTANT) continue;
        tg_tensor *read = tgi_handle_to(thread, &term->value, who);
        inputs[count++] = term->readers ? read : tg_detach(read);
        release_value(thread, &term->value);
        term->origin = INPUT;
    }
    tg_tensor *y = tgi_run(&recomputed_op, inputs, count, &trace->step_count);
    tgi_free(inputs);
    return y;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct tracer *tracer = (struct tracer *)watcher;
    bool lets_out = (event->kind == CANNOT_REPLAY && same_text(event->who, "tg_keep")) ||
                    (event->kind == REPLACED_VALUE && outside_term(tracer, event->tensor) != NO_TERM);
    if (!lets_out) return tgi_trace_event(tracer, event);
    tracer->has_lost_track = true;
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: no gradient would pass through a tensor that leaves tg_recompute's 'f' this way",
                   event->who);
}

static tg_tensor *call_unrecorded(struct trace *trace, tg_function *f, void *context, tg_tensor *const *xs,
                                  const char *who)
{
    struct thread *thread = tgi_thread();
    struct tracer tracer = {{notice, NEEDS_DERIVATIVES}, trace, who};
    set_pauses(thread, thread->tape.pauses + 1);
    tg_tensor *y = NULL;
    if (tgi_begin_tracing(&tracer, NULL, 0) == TG_OK) {
        y = tg_clone(tgi_call_function(thread, f, context, xs, who));
        if (tgi_end_tracing(&tracer, y ? &y : NULL, 1)) y = NULL;
    }
    set_pauses(thread, thread->tape.pauses - 1);
    if (!y || !tracer.has_lost_track) return y;
    return tg_error() ? NULL
                      : tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'f' went on after a call that failed", who);
}

tg_tensor *tg_recompute(tg_function *f, void *context, tg_tensor *const *xs, int count)
{
    struct thread *thread = tgi_thread();
    if (!f) tgi_fail_missing(__func__, "f");
    if (!f || !tgi_is_array(xs, count, __func__, "xs")) return NULL;
    for (int i = 0; i < count; i++)
        if (xs[i] != TG_NO_TENSOR && !value_of(xs[i], __func__, "xs")) return NULL;
    if (!thread->tape.is_recording) return tgi_call_function(thread, f, context, xs, __func__);

    struct trace *trace = tgi_alloc(1, sizeof *trace, __func__);
    if (!trace) return NULL;
    *trace = (struct trace){0};
    struct formula formula = tgi_begin_formula(__func__);
    tg_tensor *holder = holder_of(trace, __func__),
              *y = holder ? call_unrecorded(trace, f, context, xs, __func__) : NULL;
    if (y) y = record(trace, y, holder, __func__);
    tgi_end_formula(formula, &y, 1);
    return y;
}
