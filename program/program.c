/* A program's life, and the choice between a replay, a capture and a plain call. */
#include "program/program.h"

#include "runtime/platform/target.h"

enum { IDLE, RUNNING, FREED_WHILE_RUNNING };

tg_program *tg_compile(tg_step_function *f, void *context, int input_count, int output_count)
{
    if (!f) tgi_fail_missing(__func__, "f");
    if (!f || !tgi_is_array("", input_count, __func__, "inputs") ||
        !tgi_is_array("", output_count, __func__, "outputs"))
        return NULL;
    int place_bits = 65 - __builtin_clzll((unsigned long long)input_count + 1);
    struct program *self = tgi_alloc(
        1, sizeof *self + (size_t)input_count * sizeof(struct input_key) + (sizeof(int) << place_bits),
        __func__);
    if (!self) return NULL;
    *self = (struct program){{f, context, input_count, output_count, "tg_run"},
                             .passes = ALL_PASSES,
                             .keys = (void *)(self + 1),
                             .place_bits = place_bits};
    self->places = (void *)(self->keys + input_count);
    tg_program *program = tgi_publish_object(self, PROGRAM_OBJECT, __func__);
    if (!program) tgi_free(self);
    return program;
}

static void free_program(struct program *self)
{
    for (int i = 0; i < MOST_PLANS; i++) tgi_free_plan(self->plans[i]);
    tgi_free(self);
}

void tg_program_free(tg_program *program)
{
    struct program *self = tgi_retire_object(program, PROGRAM_OBJECT, __func__, "program");
    if (self && atomic_exchange(&self->state, FREED_WHILE_RUNNING) == IDLE) free_program(self);
}

tg_status tg_program_set_checking(tg_program *program, bool on)
{
    struct program *self = program_of(program, __func__);
    if (self) self->checks = on;
    return status_of(self);
}

tg_status tg_program_set_profiling(tg_program *program, bool on)
{
    struct program *self = program_of(program, __func__);
    if (!self) return tg_error();
    for (int i = 0; on && i < MOST_PLANS && self->plans[i]; i++)
        if (self->plans[i]->seconds)
            memset(self->plans[i]->seconds, 0, (size_t)self->plans[i]->trace.step_count * sizeof(double));
    self->is_timed = on;
    return TG_OK;
}

struct plan *tgi_latest_plan(const tg_program *program, const char *who)
{
    const struct program *self = program_of(program, who);
    if (!self) return NULL;
    return *self->plans
               ? *self->plans
               : tgi_fail_null(TG_ERROR_ARGUMENT,
                               "%s: 'program' has no plan yet; call tg_run first, outside any tape", who);
}

/* ---- Choosing a plan ---- */

/* Holds the index of the first input that is x, or else -1. */
static inline int *place_of(const struct program *self, tg_tensor *const *inputs, const tg_tensor *x)
{
    size_t at = hash_of((uintptr_t)x, self->place_bits);
    while (self->places[at] >= 0 && inputs[self->places[at]] != x)
        at = (at + 1) & (((size_t)1 << self->place_bits) - 1);
    return &self->places[at];
}

static inline void find_keys(struct program *self, tg_tensor *const *inputs)
{
    memset(self->places, -1, sizeof(int) << self->place_bits);
    for (int i = 0; i < self->function.input_count; i++) {
        tg_tensor *x = inputs[i];
        int *first = place_of(self, inputs, x);
        if (*first < 0) *first = i;
        self->keys[i] = (struct input_key){x == TG_NO_TENSOR || slot_at(x)->is_variable ? x : NULL, *first};
    }
}

/* An input that f also reaches from outside is one value to its tapes, and so has a plan of its own. */
static inline bool serves(const struct plan *plan, const struct program *self, tg_tensor *const *inputs)
{
    const struct term *terms = plan->trace.terms;
    for (int i = 0; i < self->function.input_count; i++)
        if (plan->keys[i].only != self->keys[i].only || plan->keys[i].first != self->keys[i].first ||
            (terms[i].origin == INPUT && !is_described_alike(&terms[i].value, value_at(inputs[i]))))
            return false;
    for (int i = 0; i < self->function.input_count; i++)
        if (terms[i].is_named && terms[i].tensor != inputs[i]) return false;
    for (int i = 0; i < plan->source_count; i++) {
        const struct source *source = &plan->sources[i];
        if (!source->is_variable && *place_of(self, inputs, terms[source->term].tensor) >= 0) return false;
    }
    for (size_t i = 0; i < plan->assumption_count; i++) {
        const struct assumption *fact = &plan->assumptions[i];
        if (!fact->holds(fact->handle, fact->number)) return false;
    }
    return plan->target == current_target();
}

/* Moves the plans before `index` back, over whatever is there. */
static inline void put_first(struct program *self, struct plan *plan, int index)
{
    for (; index > 0; index--) self->plans[index] = self->plans[index - 1];
    *self->plans = plan;
}

static inline struct plan *find_plan(struct program *self, tg_tensor *const *inputs)
{
    for (int i = 0; i < MOST_PLANS && self->plans[i]; i++) {
        if (!serves(self->plans[i], self, inputs)) continue;
        put_first(self, self->plans[i], i);
        return *self->plans;
    }
    return NULL;
}

static void drop_latest_plan(struct program *self)
{
    tgi_free_plan(*self->plans);
    memmove(self->plans, self->plans + 1, (MOST_PLANS - 1) * sizeof(void *));
    self->plans[MOST_PLANS - 1] = NULL;
}

/* The first tensor from outside that is gone, or is no longer as the plan found it; else NULL. */
static inline const struct term *stale_source(const struct plan *plan)
{
    for (const struct source *source = plan->sources; source < plan->sources + plan->source_count; source++) {
        const struct term *term = &plan->trace.terms[source->term];
        const struct slot *slot = live_slot(term->tensor);
        if (!slot || !is_described_alike(&slot->value, &term->value)) return term;
    }
    return NULL;
}

/* ---- Running ---- */

static tg_status keep_plan(struct program *self, struct plan *plan)
{
    const char *who = self->function.who;
    if (!(plan->keys = tgi_trace_alloc(&plan->trace, (size_t)self->function.input_count * sizeof *plan->keys,
                                       self->keys, who)) ||
        (!plan->obstacle && tgi_finish_plan(plan, self->passes, who)))
        return tg_error();
    plan->target = current_target();
    tgi_free_plan(self->plans[MOST_PLANS - 1]);
    put_first(self, plan, MOST_PLANS - 1);
    return TG_OK;
}

/* Compares f with the expected plan, or else keeps a new one. */
static tg_status capture(struct program *self, const struct plan *expected, tg_tensor *const *inputs,
                         tg_tensor **outputs)
{
    const struct step_function *function = &self->function;
    struct plan *plan = tgi_alloc(1, sizeof *plan, function->who);
    if (!plan) return TG_ERROR_MEMORY;
    *plan = (struct plan){0};
    bool is_whole = false;
    tg_status status = tgi_capture(self, plan, expected, inputs, outputs, &is_whole);
    if (status == TG_OK && is_whole) {
        status = expected ? tgi_compare_traces(&plan->trace, &expected->captured, function->who)
                          : keep_plan(self, plan);
        for (int i = 0; status && i < function->output_count; i++) tg_dispose(outputs[i]);
    }
    if (plan != *self->plans) tgi_free_plan(plan);
    return status;
}

/* Without `self`, nothing is captured. f gets an array of its own for its outputs, which may be the inputs'. */
COLD static tg_status call_f(struct step_function function, struct program *self, const struct plan *expected,
                             tg_tensor *const *inputs, tg_tensor **outputs)
{
    tg_tensor **results = tgi_alloc((size_t)function.output_count, sizeof(void *), function.who);
    if (!results) return TG_ERROR_MEMORY;
    tg_status status =
        self ? capture(self, expected, inputs, results) : tgi_call_step(&function, inputs, results);
    for (int i = 0; status == TG_OK && i < function.output_count; i++) outputs[i] = results[i];
    tgi_free(results);
    return status;
}

static inline tg_status run(struct program *self, tg_tensor *const *inputs, tg_tensor **outputs)
{
    find_keys(self, inputs);
    struct plan *plan = find_plan(self, inputs);
    if (plan && plan->obstacle) return call_f(self->function, NULL, NULL, inputs, outputs);
    const struct term *stale = plan ? stale_source(plan) : NULL;
    if (plan && !stale && !self->checks)
        return tgi_replay(plan, inputs, outputs, self->is_timed, self->function.who);
    if (!stale) return call_f(self->function, self, plan, inputs, outputs);

    tg_status status =
        live_slot(stale->tensor)
            ? TG_OK
            : tg_fail(TG_ERROR_ARGUMENT, "%s: a tensor that 'f' reaches from outside, %s%s, has been disposed",
                      self->function.who, tg_dtype_name(stale->value.dtype), DIMS_TEXT(&stale->value.shape));
    drop_latest_plan(self);
    return status ? status : call_f(self->function, self, NULL, inputs, outputs);
}

tg_status tg_run(tg_program *program, tg_tensor *const *inputs, tg_tensor **outputs)
{
    struct program *self = program_of(program, __func__);
    if (!self) return tg_error();
    const struct thread *thread = tgi_thread();
    int output_count = self->function.output_count, idle = IDLE;
    if (tgi_check_step_inputs(&self->function, inputs, outputs))
        return tgi_clear_results(outputs, output_count);

    /* Tapes, watchers and the check of numerics must see each op, and a plan serves one run at a time. */
    if (thread->tape.is_recording || thread->watcher || thread->checks_numerics ||
        !atomic_compare_exchange_strong(&self->state, &idle, RUNNING))
        return call_f(self->function, NULL, NULL, inputs, outputs) ? tgi_clear_results(outputs, output_count)
                                                                   : TG_OK;
    tg_status status = run(self, inputs, outputs);
    if (atomic_exchange(&self->state, IDLE) == FREED_WHILE_RUNNING) free_program(self);
    return status ? tgi_clear_results(outputs, output_count) : TG_OK;
}
