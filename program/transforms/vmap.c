/* f runs on the first example under a tracer. If it was nothing but ops, those run again on all examples
 * together; if not, its results stand, and it is called for the others. */
#include "program/trace/interpreter.h"
#include "program/trace/tracer.h"
#include "program/transforms/batching.h"
#include "runtime/tensors/scope.h"

struct mapping {
    struct interpreter interpreter; /* first, so that its function can find the rest */
    const struct step_function *function;
    tg_tensor *const *inputs;
    const bool *is_mapped;
    int64_t length;
    tg_tensor **example, **traced; /* one of each for each input */
    bool *is_batched;              /* for each term */
};

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct tracer *tracer = (struct tracer *)watcher;
    enum event_kind kind = event->kind;
    tracer->has_lost_track |= kind == READS_ELEMENTS || kind == CANNOT_REPLAY || kind == WILL_ACT ||
                              kind == HAS_FAILED ||
                              (kind == REPLACED_VALUE && outside_term(tracer, event->tensor) != NO_TERM);
    return tracer->has_lost_track ? TG_OK : tgi_trace_event(tracer, event);
}

static tg_status take_example(const struct mapping *mapping, int64_t index)
{
    for (int i = 0; i < mapping->function->input_count; i++) {
        tg_tensor *x = mapping->inputs[i];
        mapping->traced[i] = x != TG_NO_TENSOR && (!mapping->is_mapped || mapping->is_mapped[i])
                                 ? example_of(x, index)
                                 : TG_NO_TENSOR;
        if (!(mapping->example[i] = mapping->traced[i] == TG_NO_TENSOR ? x : mapping->traced[i]))
            return tg_error();
    }
    return TG_OK;
}

/* ---- One example at a time ---- */

static tg_tensor *stacked(tg_tensor **results, int64_t count, int output, const char *who)
{
    for (int64_t i = 1; i < count; i++) {
        bool is_absent = results[i] == TG_NO_TENSOR;
        if (is_absent != (*results == TG_NO_TENSOR) ||
            (!is_absent && !same_shape(&value_at(results[i])->shape, &value_at(*results)->shape)))
            return tgi_fail_null(TG_ERROR_SHAPE,
                                 "%s: output %d of 'f' has another shape for example %lld than for the first",
                                 who, output, (long long)i);
    }
    return *results == TG_NO_TENSOR ? TG_NO_TENSOR : tg_stack(results, (int)count, 0);
}

/* `outputs` starts with the first example's. */
static tg_status loop(const struct mapping *mapping, tg_tensor **outputs)
{
    const struct step_function *function = mapping->function;
    int64_t length = mapping->length;
    tg_tensor **results =
        tgi_alloc((size_t)length, (size_t)function->output_count * sizeof(void *), function->who);
    tg_status status = status_of(results);
    for (int64_t index = 0; results && status == TG_OK && index < length; index++) {
        if (index > 0) {
            tg_scope_begin();
            status =
                take_example(mapping, index) ? tg_error() : tgi_call_step(function, mapping->example, outputs);
            tgi_end_scope(tgi_thread(), outputs, status ? 0 : function->output_count);
        }
        for (int i = 0; i < function->output_count; i++) results[i * length + index] = outputs[i];
    }
    for (int i = 0; results && status == TG_OK && i < function->output_count; i++)
        status = status_of(outputs[i] = stacked(results + i * length, length, i, function->who));
    tgi_free(results);
    return status;
}

/* ---- All together ---- */

static tg_tensor *run_step(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                           bool is_last_use)
{
    const struct mapping *mapping = (struct mapping *)interpreter;
    bool *is_batched = &mapping->is_batched[*step->out];
    for (int i = 0; i < (tgi_passes_first_input(interpreter->trace, step) ? 1 : step->count); i++)
        *is_batched |= step->in[i] != NO_TERM && mapping->is_batched[step->in[i]];
    if (!*is_batched) return tgi_run_step(interpreter, step, inputs, is_last_use);
    return tgi_run_batched(&(struct batched_step){interpreter->trace, step, inputs, mapping->is_batched,
                                                  mapping->length, is_last_use});
}

static tg_tensor *batched_output(const struct mapping *mapping, int term)
{
    if (term == NO_TERM) return TG_NO_TENSOR;
    tg_tensor *y = mapping->interpreter.tensors[term];
    return mapping->is_batched[term] ? y
                                     : tg_broadcast_to(y, with_first_axis(value_at(y)->shape, mapping->length));
}

static tg_status run_together(struct mapping *mapping, tg_tensor **outputs)
{
    const struct trace *trace = mapping->interpreter.trace;
    const char *who = mapping->function->who;
    tg_tensor **tensors = mapping->interpreter.tensors =
        tgi_alloc((size_t)trace->term_count, sizeof(void *) + sizeof(bool), who);
    if (!tensors) return TG_ERROR_MEMORY;
    mapping->is_batched = (bool *)(tensors + trace->term_count);
    for (int i = 0; i < trace->term_count; i++) {
        const struct term *term = &trace->terms[i];
        mapping->is_batched[i] = term->origin == INPUT;
        tensors[i] = term->origin == INPUT      ? mapping->inputs[i]
                     : term->origin == CONSTANT ? tgi_handle_to(tgi_thread(), &term->value, who)
                                                : TG_NO_TENSOR;
    }
    tg_status status =
        contains(tensors, trace->term_count, NULL) ? tg_error() : tgi_interpret(&mapping->interpreter, who);
    for (int i = 0; status == TG_OK && i < trace->output_count; i++)
        status = status_of(outputs[i] = batched_output(mapping, trace->outputs[i]));
    tgi_free(tensors);
    return status;
}

static bool has_room_for_axis(const struct trace *trace)
{
    for (int i = 0; i < trace->term_count; i++)
        if (trace->terms[i].value.shape.count == TG_MAX_RANK) return false;
    return true;
}

static tg_status map(struct mapping *mapping, struct trace *trace, tg_tensor **outputs)
{
    struct thread *thread = tgi_thread();
    const struct step_function *function = mapping->function;
    struct tracer tracer = {{notice, NEEDS_DERIVATIVES}, trace, function->who};
    size_t tape_length = thread->tape.length;
    if (take_example(mapping, 0) || tgi_begin_tracing(&tracer, mapping->traced, function->input_count))
        return tg_error();
    tg_status status = tgi_call_step(function, mapping->example, outputs);
    if (tgi_end_tracing(&tracer, status ? NULL : outputs, function->output_count) || status) return tg_error();
    if (tracer.has_lost_track || mapping->length == 1 || !has_room_for_axis(trace))
        return loop(mapping, outputs);
    forget_records_since(thread, tape_length);
    return run_together(mapping, outputs);
}

tg_status tgi_map_function(const struct step_function *function, tg_tensor *const *inputs,
                           const bool *is_mapped, int64_t length, tg_tensor **outputs)
{
    struct thread *thread = tgi_thread();
    struct trace trace = {0};
    size_t tape_length = thread->tape.length, count = (size_t)function->input_count;
    tg_tensor **lists = tgi_alloc(3 * count, sizeof(void *), function->who);
    if (!lists) return tgi_clear_results(outputs, function->output_count);
    /* The outputs may be the inputs' array. */
    struct mapping mapping = {{&trace, .run = run_step},
                              function,
                              memcpy(lists, inputs, count * sizeof(void *)),
                              is_mapped,
                              length,
                              lists + count,
                              lists + 2 * count};
    begin_scope(thread);
    tg_status status = map(&mapping, &trace, outputs);
    tgi_end_scope(thread, outputs, status ? 0 : function->output_count);
    tgi_free_trace(&trace);
    tgi_free(lists);
    if (status) forget_records_since(thread, tape_length);
    return status ? tgi_clear_results(outputs, function->output_count) : TG_OK;
}

/* Of the first axis that all mapped inputs share; 0, with the error set, if there is none. */
static int64_t common_length(tg_tensor *const *inputs, const bool *is_mapped, int count, const char *who)
{
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (inputs[i] == TG_NO_TENSOR || (is_mapped && !is_mapped[i])) continue;
        const tg_dims *shape = &value_at(inputs[i])->shape;
        int64_t own = shape->count ? *shape->at : 0;
        if (own < 1 || own > INT32_MAX || (length && own != length)) {
            tg_fail(
                TG_ERROR_SHAPE,
                "%s: the mapped inputs must share a first axis of 1 to %d examples, but input %d has shape %s",
                who, INT32_MAX, i, DIMS_TEXT(shape));
            return 0;
        }
        length = own;
    }
    if (!length) tg_fail(TG_ERROR_ARGUMENT, "%s: at least one of 'inputs' must be mapped", who);
    return length;
}

tg_status tg_vmap(tg_step_function *f, void *context, tg_tensor *const *inputs, const bool *is_mapped,
                  int input_count, tg_tensor **outputs, int output_count)
{
    struct step_function function = {f, context, input_count, output_count, __func__};
    if (!f) tgi_fail_missing(__func__, "f");
    int64_t length = f && tgi_check_step_inputs(&function, inputs, outputs) == TG_OK
                         ? common_length(inputs, is_mapped, input_count, __func__)
                         : 0;
    return length ? tgi_map_function(&function, inputs, is_mapped, length, outputs)
                  : tgi_clear_results(outputs, output_count);
}
