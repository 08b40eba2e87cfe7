/* Watching a function for a replay: what it does to state becomes steps too, and what cannot is refused. */
#include "program/program.h"
#include "program/trace/tracer.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/scope.h"

struct capture {
    struct tracer tracer;
    struct plan *plan;
    const struct plan *expected;
    tg_tensor **inputs; /* as f gets them */
    bool has_seen_failure;
    char refusal[320]; /* the first, which holds even if f ignores it */

    /* Of the outermost callback that is running: */
    int callback_depth, first_step, first_term;
    bool is_opaque; /* it does something that only calling it again can repeat */
};

static tg_status fail_again(const struct capture *capture)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s", capture->refusal);
}

static tg_status refuse(struct capture *capture, const char *who, const char *problem)
{
    if (capture->callback_depth > 0) {
        capture->is_opaque = true;
        return TG_OK;
    }
    if (!*capture->refusal) tgi_format(capture->refusal, sizeof capture->refusal, "%s: %s", who, problem);
    return fail_again(capture);
}

static tg_status check_reading(struct capture *capture, const struct event *event)
{
    int term = NO_TERM;
    if (tgi_find_term(&capture->tracer, value_at(event->tensor), event->tensor, &term)) return TG_ERROR_MEMORY;
    if (!capture->plan->trace.terms[term].varies && capture->callback_depth == 0) return TG_OK;
    return refuse(capture, event->who,
                  "a compiled function cannot read elements that may change from run to run; make the tensor "
                  "an output, and move this call out of 'f'");
}

/* So that a tensor from outside is missed at the end, even if nothing else used it. */
static tg_status note_disposal(struct tracer *tracer, tg_tensor *x)
{
    return value_at(x)->id < tracer->first_id ? tgi_find_term(tracer, value_at(x), x, &(int){0}) : TG_OK;
}

static tg_status add_assumption(struct plan *plan, const struct assumption *assumption, const char *who)
{
    enum { LOOKS_BACK = 8 }; /* a repeat that is missed costs only time */
    for (size_t back = 1; back <= LOOKS_BACK && back <= plan->assumption_count; back++)
        if (memcmp(&plan->assumptions[plan->assumption_count - back], assumption, sizeof *assumption) == 0)
            return TG_OK;
    if (plan->assumption_count == plan->assumption_capacity) {
        struct assumption *assumptions =
            tgi_grow(plan->assumptions, &plan->assumption_capacity, 1, sizeof *assumptions, who);
        if (!assumptions) return TG_ERROR_MEMORY;
        plan->assumptions = assumptions;
    }
    plan->assumptions[plan->assumption_count++] = *assumption;
    return TG_OK;
}

/* ---- Steps ---- */

/* A new constant such as a large tensor of zeros is cheaper to fill than to keep and copy. */
static tg_status trace_if_filled(struct tracer *tracer, const tg_tensor *x)
{
    const struct value *value = value_at(x);
    if (slot_at(x)->is_variable || value->id < tracer->first_id ||
        tgi_look_up(&tracer->by_id, value->id) != NO_TERM || !is_large_and_uniform(value, 4096))
        return TG_OK;
    int term = NO_TERM;
    return tgi_add_filled_term(tracer->trace, value, &term, tracer->who)
               ? TG_ERROR_MEMORY
               : tgi_map(&tracer->by_id, value->id, term, tracer->who);
}

static tg_status trace_op(struct capture *capture, const struct event *event)
{
    const struct call *call = event->call;
    for (int i = 0; i < call->count; i++)
        if (call->in[i] && trace_if_filled(&capture->tracer, call->inputs[i])) return TG_ERROR_MEMORY;
    if (tgi_trace_event(&capture->tracer, event)) return TG_ERROR_MEMORY;
    return capture->expected ? tgi_reconcile_attrs(capture->tracer.trace, &capture->expected->captured, call)
                             : TG_OK;
}

/* The tape holds no elements of a value that the gradient does not read. */
static tg_status find_saved_term(struct tracer *tracer, const struct value *value, int *term)
{
    if (value->buffer) return tgi_find_term(tracer, value, NULL, term);
    return value->id && (*term = tgi_add_term(tracer->trace, value, UNKNOWN, tracer->who)) == NO_TERM
               ? TG_ERROR_MEMORY
               : TG_OK;
}

static tg_status trace_gradient(struct tracer *tracer, const struct event *event)
{
    const struct node *node = event->node;
    int count = node->count;
    struct step *step =
        tgi_add_step(tracer->trace,
                     (struct step){GRADIENT_STEP, node->op, .who = node->who,
                                   .attrs = (void *)(uintptr_t)node->attrs, .attrs_size = node->op->attrs_size,
                                   .count = count + GRADIENT_EXTRAS, .out_count = count});
    if (!step) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++)
        if (find_saved_term(tracer, &node->in[i], &step->in[i]) ||
            (event->dx[i] != TG_NO_TENSOR &&
             tgi_define_term(tracer, value_at(event->dx[i]), NULL, COMPUTED, &step->out[i])))
            return TG_ERROR_MEMORY;
    return find_saved_term(tracer, node->out, &step->in[count]) ||
                   tgi_find_term(tracer, *node->memo ? &(*node->memo)->value : NULL, NULL,
                                 &step->in[count + 1]) ||
                   tgi_find_term(tracer, event->dy, NULL, &step->in[count + 2])
               ? TG_ERROR_MEMORY
               : TG_OK;
}

static inline struct step *last_step(const struct trace *trace) { return &trace->steps[trace->step_count - 1]; }

static tg_status begin_action(struct tracer *tracer, const struct action *action)
{
    struct step *step = tgi_add_step(
        tracer->trace, (struct step){ACTION_STEP, .action = action->type, .who = action->who,
                                     .attrs = (void *)(uintptr_t)action->attrs,
                                     .attrs_size = action->attrs_size, .count = action->count,
                                     .out_count = action->out_count, .written_count = action->written_count});
    if (!step) return TG_ERROR_MEMORY;
    for (int i = 0; i < action->count; i++)
        if (tgi_find_term(tracer, action->in[i], NULL, &step->in[i])) return TG_ERROR_MEMORY;
    for (int i = 0; i < action->written_count; i++) {
        tg_tensor *x = action->written[i];
        if ((step->overwritten[i] = outside_term(tracer, x)) == NO_TERM &&
            tgi_define_term(tracer, value_at(x), x, OUTSIDE, &step->overwritten[i]))
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

/* A result that a callback only passes on keeps the term that it has, if that is below `first_term`. */
static tg_status end_action(struct tracer *tracer, const struct action *action, int first_term)
{
    int *out = last_step(tracer->trace)->out;
    for (int i = 0; i < action->out_count; i++) {
        int known = action->out[i] ? tgi_look_up(&tracer->by_id, action->out[i]->id) : NO_TERM;
        if (action->out[i] && (known == NO_TERM || known >= first_term) &&
            tgi_define_term(tracer, action->out[i], NULL, COMPUTED, &out[i]))
            return TG_ERROR_MEMORY;
    }
    for (int i = 0; i < action->written_count; i++)
        if (tgi_define_term(tracer, value_at(action->written[i]), action->written[i], OUTSIDE,
                            &out[action->out_count + i]))
            return TG_ERROR_MEMORY;
    return TG_OK;
}

/* An op in place on a tensor from outside is that op and then an assignment. */
static tg_status trace_replacement(struct capture *capture, const struct event *event)
{
    struct tracer *tracer = &capture->tracer;
    const struct value *value = value_at(event->tensor);
    int old = outside_term(tracer, event->tensor);
    if (old == NO_TERM) return TG_OK;
    if (!is_described_alike(value, value_in(tracer->trace, old))) tracer->has_lost_track = true;
    struct action action = {
        &tgi_assign_action,        event->who,        &event->tensor, sizeof(void *), &value, 1,
        .written = &event->tensor, .written_count = 1};
    return begin_action(tracer, &action) ? TG_ERROR_MEMORY : end_action(tracer, &action, 0);
}

/* ---- Callbacks. One that is made of ops stays in the trace as those. ---- */

static void open_callback(struct capture *capture)
{
    if (capture->callback_depth++ > 0) return;
    capture->first_step = capture->plan->trace.step_count;
    capture->first_term = capture->plan->trace.term_count;
    capture->is_opaque = false;
}

static tg_status close_callback(struct capture *capture, const struct action *action)
{
    struct trace *trace = &capture->plan->trace;
    if (--capture->callback_depth > 0 || !capture->is_opaque) return TG_OK;
    if (!action)
        capture->plan->obstacle =
            "a function of tg_custom_gradient reads elements, and its context may not last";
    for (; trace->step_count > capture->first_step; trace->step_count--)
        capture->tracer.has_lost_track |= last_step(trace)->written_count > 0;
    for (int term = capture->first_term; term < trace->term_count; term++)
        if (trace->terms[term].origin == COMPUTED) trace->terms[term].origin = UNKNOWN;
    return action && (begin_action(&capture->tracer, action) ||
                      end_action(&capture->tracer, action, capture->first_term))
               ? TG_ERROR_MEMORY
               : TG_OK;
}

static tg_status handle_event(struct capture *capture, const struct event *event)
{
    struct tracer *tracer = &capture->tracer;
    switch (event->kind) {
    case USES_TENSOR:
        return trace_if_filled(tracer, event->tensor) ? TG_ERROR_MEMORY : tgi_trace_event(tracer, event);
    case DISPOSES: return note_disposal(tracer, event->tensor);
    case READS_ELEMENTS: return check_reading(capture, event);
    case CANNOT_REPLAY:
        return refuse(capture, event->who, "a compiled function cannot replay this call; move it out of 'f'");
    case ASSUMES: return add_assumption(capture->plan, event->assumption, event->who);
    case RAN_OP: return trace_op(capture, event);
    case RAN_GRADIENT_KERNEL: return trace_gradient(tracer, event);
    case REPLACED_VALUE: return trace_replacement(capture, event);
    case WILL_ACT: return *capture->refusal ? fail_again(capture) : begin_action(tracer, event->action);
    case HAS_ACTED: return end_action(tracer, event->action, 0);
    case HAS_FAILED: capture->has_seen_failure = true; break;
    case OPENS_CALLBACK: open_callback(capture); break;
    case CLOSES_CALLBACK: return close_callback(capture, event->action);
    }
    return TG_OK;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct capture *capture = (struct capture *)watcher;
    tg_status status = handle_event(capture, event);
    capture->has_seen_failure |= status != TG_OK;
    return status;
}

/* ---- The call ---- */

/* Other handles tell an input from the same tensor reached from outside. `traced` has each of them once. */
static tg_status share_inputs(const struct program *program, tg_tensor *const *inputs, tg_tensor **handles,
                              tg_tensor **traced)
{
    for (int i = 0; i < program->function.input_count; i++) {
        struct input_key key = program->keys[i];
        traced[i] = key.only || key.first < i
                        ? TG_NO_TENSOR
                        : tgi_handle_to(tgi_thread(), value_at(inputs[i]), program->function.who);
        if (!(handles[i] = key.only ? key.only : traced[key.first])) return tg_error();
    }
    return TG_OK;
}

static inline bool still_has(const tg_tensor *x, const struct term *term)
{
    return live_slot(x) && value_at(x)->id == term->value.id;
}

static tg_status check_what_f_left(struct capture *capture, tg_tensor *const *traced)
{
    const struct trace *trace = &capture->plan->trace;
    for (int i = 0; i < trace->term_count; i++) {
        const struct term *term = &trace->terms[i];
        if (term->origin == INPUT && !(still_has(traced[i], term) && still_has(term->tensor, term)))
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: 'f' disposed or overwrote input %d, which is no variable; move that out of 'f'",
                           capture->tracer.who, i);
        if (term->origin == OUTSIDE && term->tensor && !live_slot(term->tensor))
            return tg_fail(TG_ERROR_ARGUMENT,
                           "%s: 'f' disposed a tensor from outside, of shape %s; move that out of 'f'",
                           capture->tracer.who, DIMS_TEXT(&term->value.shape));
        if (term->origin == OUTSIDE && term->tensor && outside_term(&capture->tracer, term->tensor) == i)
            capture->tracer.has_lost_track |= !still_has(term->tensor, term);
        if (term->value.dtype == TG_STRING && term->origin != CONSTANT)
            capture->plan->obstacle = "it computes with strings";
    }
    if (capture->tracer.has_lost_track && !capture->plan->obstacle)
        capture->plan->obstacle =
            "a callback that reads elements also writes a tensor from outside, or is differentiated twice";
    return TG_OK;
}

static tg_status watch(struct capture *capture, const struct step_function *function, tg_tensor *const *inputs,
                       tg_tensor *const *traced, tg_tensor **outputs)
{
    if (tgi_begin_tracing(&capture->tracer, traced, function->input_count)) return TG_ERROR_MEMORY;
    for (int i = 0; i < function->input_count; i++) capture->plan->trace.terms[i].tensor = inputs[i];
    tg_status status = tgi_call_step(function, capture->inputs, outputs);
    if (*capture->refusal)
        status = same_text(capture->refusal, tg_error_message()) ? tg_error() : fail_again(capture);
    if (status == TG_OK) status = check_what_f_left(capture, traced);
    return tgi_end_tracing(&capture->tracer, status ? NULL : outputs, function->output_count) ? TG_ERROR_MEMORY
                                                                                              : status;
}

tg_status tgi_capture(const struct program *program, struct plan *plan, const struct plan *expected,
                      tg_tensor *const *inputs, tg_tensor **outputs, bool *is_whole)
{
    const struct step_function *function = &program->function;
    struct thread *thread = tgi_thread();
    struct capture capture = {
        {{notice, expected ? NEEDS_INPUTS : 0}, &plan->trace, function->who, .follows_outside = true},
        plan,
        expected,
        tgi_alloc(2 * (size_t)function->input_count, sizeof(void *), function->who)};
    if (!capture.inputs) return TG_ERROR_MEMORY;
    tg_tensor **traced = capture.inputs + function->input_count;
    begin_scope(thread);
    bool has_failed = share_inputs(program, inputs, capture.inputs, traced) ||
                      watch(&capture, function, inputs, traced, outputs);
    tgi_end_scope(thread, outputs, has_failed ? 0 : function->output_count);
    tgi_free(capture.inputs);
    *is_whole = !capture.has_seen_failure;
    return has_failed ? tg_error() : TG_OK;
}
