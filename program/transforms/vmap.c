/* f runs on the first example, and is watched. If it was nothing but ops and draws, those run again on all
 * examples together; if not, its results stand, and it is called for the others. */
#include "grad/unseen.h"
#include "ops/promote.h"
#include "ops/random/generator.h"
#include "program/transforms/batching.h"

/* What one example takes of a generator. */
struct turn {
    tg_generator *generator;
    int64_t words, taken;
    int draws_left;
};

struct mapping {
    struct batcher batcher; /* first, so that its function can find the rest */
    struct watcher watcher;
    const struct step_function *function;
    tg_tensor *const *inputs;
    const bool *is_mapped;
    tg_tensor **example; /* one for each input */

    struct trace trace;
    struct id_map terms;
    struct held_values sources; /* of the trace's inputs */
    struct turn *turns;         /* which end at one with no generator */
    int pauses, scope_depth;
    bool has_lost_track;
};

static void free_mapping(struct mapping *mapping)
{
    tgi_free_trace(&mapping->trace);
    tgi_free(mapping->terms.places);
    tgi_release_values(&mapping->sources);
}

static inline bool is_mapped_input(const struct mapping *mapping, int index)
{
    return mapping->inputs[index] != TG_NO_TENSOR && (!mapping->is_mapped || mapping->is_mapped[index]);
}

static tg_status take_example(const struct mapping *mapping, int64_t index)
{
    for (int i = 0; i < mapping->function->input_count; i++)
        if (!(mapping->example[i] =
                  is_mapped_input(mapping, i) ? tg_at(mapping->inputs[i], index) : mapping->inputs[i]))
            return tg_error();
    return TG_OK;
}

/* ---- Watching ---- */

static tg_status find_term(struct mapping *mapping, const struct value *value, enum origin origin, int *term)
{
    const char *who = mapping->function->who;
    if (!value || !is_there(value) || (*term = tgi_look_up(&mapping->terms, value->id)) != NO_TERM)
        return TG_OK;
    mapping->has_lost_track |= value->shape.count == TG_MAX_RANK;
    return (*term = tgi_add_term(&mapping->trace, value, origin, who)) == NO_TERM ||
                   tgi_map(&mapping->terms, value->id, *term, who) ||
                   (origin == INPUT && tgi_hold_another(&mapping->sources, value, who))
               ? TG_ERROR_MEMORY
               : TG_OK;
}

static tg_status add_step(struct mapping *mapping, const struct call *call)
{
    struct step *step = tgi_add_step(
        &mapping->trace, &(struct step){call->op, call->who, call->attrs, .count = call->count,
                                        .result_count = call->result_count, .view_start = call->view_start,
                                        .is_paused = all_pauses(call->thread) > mapping->pauses});
    tg_status status = status_of(step);
    for (int i = 0; step && status == TG_OK && i < call->count; i++)
        status = find_term(mapping, call->in[i], INPUT, &step->in[i]);
    for (int i = 0; step && status == TG_OK && i < call->result_count; i++)
        status = find_term(mapping, &call->out[i], COMPUTED, &step->out[i]);
    return status;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct mapping *mapping = (void *)((char *)watcher - offsetof(struct mapping, watcher));
    enum event_kind kind = event->kind;
    bool acts = kind == RAN_OP && changes_state(event->call->op) &&
                (event->call->op != &tgi_draw_op || *event->call->in);
    mapping->has_lost_track |=
        acts || kind == READS_ELEMENTS || kind == CANNOT_REPLAY || kind == HAS_FAILED ||
        (kind == REPLACES_VALUE && !is_owned_below(tgi_thread(), event->tensor, mapping->scope_depth));
    if (mapping->has_lost_track || (kind != RAN_OP && kind != REPLACES_VALUE)) return TG_OK;
    /* An input is held before an op can overwrite it. */
    if (!(kind == RAN_OP ? add_step(mapping, event->call)
                         : find_term(mapping, value_at(event->tensor), INPUT, &(int){0})))
        return TG_OK;
    mapping->has_lost_track = true;
    return TG_ERROR_MEMORY;
}

static tg_status watch_first_example(struct mapping *mapping, tg_tensor **outputs)
{
    struct thread *thread = tgi_thread();
    struct trace *trace = &mapping->trace;
    const struct step_function *function = mapping->function;
    if (take_example(mapping, 0)) return tg_error();
    for (int i = 0; i < function->input_count; i++)
        if (is_mapped_input(mapping, i) && find_term(mapping, value_at(mapping->example[i]), INPUT, &(int){0}))
            return TG_ERROR_MEMORY;
    mapping->pauses = all_pauses(thread), mapping->scope_depth = thread->scopes.depth;
    begin_watching(thread, &mapping->watcher);
    tg_status status = tgi_call_step(function, mapping->example, outputs);
    end_watching(thread);
    if (status || !(trace->outputs =
                        store_array(&trace->storage, function->output_count, sizeof(int), NULL, function->who)))
        return tg_error();
    for (int i = 0; i < function->output_count; i++) {
        trace->outputs[trace->output_count++] = NO_TERM;
        if (outputs[i] != TG_NO_TENSOR && find_term(mapping, value_at(outputs[i]), INPUT, &trace->outputs[i]))
            return TG_ERROR_MEMORY;
    }
    return tgi_list_inputs(trace, function->who);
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
static tg_status loop(struct mapping *mapping, tg_tensor **outputs)
{
    const struct step_function *function = mapping->function;
    int64_t length = mapping->batcher.length;
    SCOPED tg_tensor **results =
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
    return status;
}

/* ---- All together ---- */

static struct turn *turn_of(struct turn *turns, const struct drawing *drawing)
{
    while (turns->generator && turns->generator != drawing->generator) turns++;
    return turns;
}

static struct turn *list_turns(const struct trace *trace, const char *who)
{
    struct turn *turns =
        tgi_alloc(trace->changes_state ? (size_t)trace->step_count + 1 : 1, sizeof *turns, who);
    if (turns) turns->generator = NULL;
    for (const struct step *step = trace->steps; turns && step < end_of_steps(trace); step++) {
        if (step->op != &tgi_draw_op) continue;
        const struct drawing *drawing = step->attrs;
        struct turn *turn = turn_of(turns, drawing);
        if (!turn->generator) turn[0] = (struct turn){drawing->generator}, turn[1].generator = NULL;
        turn->words += drawing->words, turn->draws_left++;
    }
    return turns;
}

/* Each example draws what it would if they took turns. The first has had its turn, and the others take theirs
 * at the generator's last draw, so until then it stands where the second begins. */
static tg_tensor *positions_of(const struct mapping *mapping, const struct drawing *drawing)
{
    struct turn *turn = turn_of(mapping->turns, drawing);
    int64_t length = mapping->batcher.length, before = turn->taken;
    turn->taken += drawing->words;
    tg_tensor *second = take_words(
        turn->generator, --turn->draws_left ? 0 : (int64_t)((uint64_t)turn->words * (uint64_t)(length - 1)),
        TG_NO_TENSOR);
    tg_tensor *stride = tgi_position_after(tg_zeros(TG_INT64, TG_NO_DIMS), turn->words);
    return tg_add(tgi_position_after(second, before),
                  tg_mul(tg_range(TG_INT64, -1, (double)length - 1, 1), stride));
}

static tg_status run_step(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                          tg_tensor **results, bool is_last_use)
{
    const struct mapping *mapping = (struct mapping *)interpreter;
    if (step->op != &tgi_draw_op) return tgi_run_batched(interpreter, step, inputs, results, is_last_use);
    mapping->batcher.is_batched[*step->out] = true;
    return status_of(*results = positions_of(mapping, step->attrs));
}

static tg_status run_together(struct mapping *mapping, tg_tensor **outputs)
{
    const struct trace *trace = &mapping->trace;
    const char *who = mapping->function->who;
    SCOPED tg_tensor **inputs =
        tgi_alloc(1, (size_t)trace->input_count * sizeof(void *) + (size_t)trace->term_count, who);
    SCOPED struct turn *turns = mapping->turns = inputs ? list_turns(trace, who) : NULL;
    if (!turns) return TG_ERROR_MEMORY;
    bool *is_batched = mapping->batcher.is_batched =
        memset(inputs + trace->input_count, 0, (size_t)trace->term_count);
    int count = 0;
    for (int i = 0; i < mapping->function->input_count; i++)
        if (is_mapped_input(mapping, i)) is_batched[count] = true, inputs[count++] = mapping->inputs[i];
    for (; count < trace->input_count; count++)
        if (!(inputs[count] = tgi_handle_to(tgi_thread(), &mapping->sources.at[count], who)))
            return TG_ERROR_MEMORY;
    if (tgi_evaluate_trace(&mapping->batcher.interpreter, inputs, outputs, who)) return tg_error();
    for (int i = 0; i < trace->output_count; i++) {
        int term = trace->outputs[i];
        if (term != NO_TERM &&
            !(outputs[i] = is_batched[term] ? cast_if_other(outputs[i], value_in(trace, term)->dtype)
                                            : for_each_example(outputs[i], mapping->batcher.length)))
            return tg_error();
    }
    return TG_OK;
}

tg_status tgi_map_function(const struct step_function *function, tg_tensor *const *inputs,
                           const bool *is_mapped, int64_t length, tg_tensor **outputs)
{
    size_t count = (size_t)function->input_count;
    SCOPED tg_tensor **lists = tgi_alloc(2 * count, sizeof(void *), function->who);
    if (!lists) return tgi_clear_results(outputs, function->output_count);
    /* The outputs may be the inputs' array. */
    ON_EXIT(free_mapping)
    struct mapping mapping = {{{&mapping.trace, run_step}, .length = length},
                              {notice, NEEDS_DERIVATIVES},
                              function,
                              memcpy(lists, inputs, count * sizeof(void *)),
                              is_mapped,
                              lists + count};
    GUARDED scope = begin_guard(tgi_thread());
    if (watch_first_example(&mapping, outputs)) return tgi_clear_results(outputs, function->output_count);
    bool is_together = !mapping.has_lost_track && length > 1;
    if (is_together) forget_records_since(scope.thread, scope.tape_length);
    if ((is_together ? run_together : loop)(&mapping, outputs))
        return tgi_clear_results(outputs, function->output_count);
    return tgi_end_formula(scope, outputs, function->output_count);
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
