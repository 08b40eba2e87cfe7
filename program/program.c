/* A program's life, and the choice between a plan, one op and a plain call. */
#include "program/program.h"

#include "program/control/loop.h"

static inline struct program *program_of(const tg_program *program, const char *who)
{
    return tgi_object_of(program, PROGRAM_OBJECT, who, "program");
}

tg_program *tg_compile(tg_step_function *f, void *context, int input_count, int output_count)
{
    if (!f) tgi_fail_missing(__func__, "f");
    if (!f || !tgi_is_array("", input_count, __func__, "inputs") ||
        !tgi_is_array("", output_count, __func__, "outputs"))
        return NULL;
    struct program *self = tgi_alloc(1, sizeof *self, __func__);
    if (self) *self = (struct program){{f, context, input_count, output_count, "tg_run"}, 1, .checks = true};
    tg_program *program = tgi_publish_object(self, PROGRAM_OBJECT, __func__);
    if (!program) tgi_free(self);
    return program;
}

static void release_program(struct program *self)
{
    if (atomic_fetch_sub(&self->holders, 1) == 1) tgi_free(self);
}

/* ---- Workspaces. Each holds the program, which f may free. ---- */

/* In each place of a program that has been freed. */
static struct workspace closed;

static void free_workspace(struct program *self, struct workspace *workspace)
{
    tgi_clear_cache(&workspace->cache);
    for (struct block *block = workspace->scratch, *next = NULL; block; block = next) {
        next = block->next;
        tgi_free(payload_of(block));
    }
    release_buffer(tgi_heap(), workspace->arena);
    tgi_free(workspace->kept);
    tgi_free(workspace->places.places);
    tgi_free(workspace);
    release_program(self);
}

void tg_program_free(tg_program *program)
{
    struct program *self = tgi_retire_object(program, PROGRAM_OBJECT, __func__, "program");
    for (int i = 0; self && i < MOST_WORKSPACES; i++) {
        struct workspace *idle = atomic_exchange(&self->idle[i], &closed);
        if (idle) free_workspace(self, idle);
    }
    if (self) release_program(self);
}

/* The workspace is NULL if none is idle. */
static inline struct latest take_workspace(struct program *self)
{
    struct latest latest = {self};
    for (int i = 0; !latest.workspace && i < MOST_WORKSPACES; i++)
        if (self->idle[i]) latest.workspace = atomic_exchange(&self->idle[i], NULL);
    return latest;
}

/* Returns the one that it displaces; or itself, if the program has been freed. */
static inline struct workspace *put_workspace(struct workspace *_Atomic *place, struct workspace *workspace)
{
    struct workspace *displaced = NULL;
    while (RARELY(!atomic_compare_exchange_weak(place, &displaced, workspace)))
        if (displaced == &closed) return workspace;
    return displaced;
}

/* The first place is for the latest run that has a script. */
HOT void tgi_end_latest(const struct latest *latest)
{
    struct workspace *left = latest->workspace;
    for (int i = 0; left && left->cache.scripts && i < MOST_WORKSPACES; i++)
        left = put_workspace(&latest->program->idle[i], left);
    if (left) free_workspace(latest->program, left);
}

struct latest tgi_latest_of(const tg_program *program, const char *who)
{
    struct program *self = program_of(program, who);
    if (!self) return (struct latest){0};
    struct latest latest = take_workspace(self);
    if (!latest.workspace || !(latest.script = latest.workspace->cache.scripts))
        tg_fail(TG_ERROR_ARGUMENT, "%s: 'program' has no plan yet; call tg_run first", who);
    return latest;
}

tg_status tg_program_set_checking(tg_program *program, bool on)
{
    struct program *self = program_of(program, __func__);
    if (self) self->promises += self->checks && !on, self->checks = on;
    return status_of(self);
}

tg_status tg_program_set_profiling(tg_program *program, bool on)
{
    struct program *self = program_of(program, __func__);
    if (!self) return tg_error();
    LATEST latest = take_workspace(self);
    for (const struct script *script = on && latest.workspace ? latest.workspace->cache.scripts : NULL; script;
         script = script->next) {
        const struct replay *replay = (const struct replay *)script->replay;
        if (replay) memset(replay->seconds, 0, (size_t)replay->run->plan->trace.step_count * sizeof(double));
    }
    self->is_timed = on;
    return TG_OK;
}

/* ---- Running ---- */

/* One op could not hand a variable's rows to its optimizer, nor call back for a transform. */
static struct obstacle obstacle_to_op(const struct tracing *tracing)
{
    const struct trace *trace = trace_of(tracing);
    const struct step *found = tgi_lasting_change(trace);
    for (const struct step *step = trace->steps; !found && step < end_of_steps(trace); step++) {
        const tg_tensor *x = step->op->picks_rows && trace->terms[*step->in].origin == INPUT
                                 ? tgi_source_of(tracing, *step->in)->tensor
                                 : NULL;
        if (live_slot(x) && slot_at(x)->is_variable) found = step;
    }
    return (struct obstacle){found               ? found->who
                             : trace->calls_user ? "f"
                                                 : NULL,
                             "must be seen by a tape or a transform"};
}

static tg_status run_as_op(struct tracing *tracing, tg_tensor **outputs)
{
    struct script *script = tracing->script;
    if (!script->is_one_op && (script->obstacle = obstacle_to_op(tracing)).who)
        return tgi_interpret_traced(tracing, outputs);
    script->is_one_op = true;
    return tgi_run_traced(tracing, (struct loop){.length = 1, .is_call = true}, TG_NO_TENSOR, NULL, outputs);
}

/* The outputs are not the inputs' array. */
static tg_status run(struct program *self, tg_tensor *const *inputs, const struct value **values,
                     tg_tensor **outputs)
{
    struct thread *thread = own_thread();
    bool is_seen = keeps_derivatives(thread);
    /* The check of numerics must see each op, and an outer program plans them with its own. */
    if (RARELY(thread->checks_numerics || (thread->watcher && !is_seen))) {
        struct step_function function = self->function; /* which may free the program */
        return tgi_call_step(&function, inputs, outputs);
    }
    LATEST taken = take_workspace(self);
    if (!taken.workspace) {
        if (!(taken.workspace = tgi_alloc(1, sizeof *taken.workspace, self->function.who)))
            return TG_ERROR_MEMORY;
        *taken.workspace = (struct workspace){.cache.is_programs = true};
        self->holders++;
    }
    for (int i = 0; i < self->function.input_count; i++)
        values[i] = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    struct subject subject = {self->function,
                              values,
                              inputs,
                              READS_IN_CALLBACKS,
                              .promise = self->checks ? 0 : self->promises,
                              .has_live_attrs = !is_seen};
    TRACING *tracing = tgi_trace(&taken.workspace->cache, &subject);
    if (!tracing) return tg_error();
    if (must_call(tracing)) return tgi_call_step(&self->function, inputs, outputs);
    if (!tracing->script) return tgi_interpret_traced(tracing, outputs);
    return is_seen ? run_as_op(tracing, outputs)
                   : tgi_replay(taken.workspace, tracing, outputs, self->is_timed);
}

HOT tg_status tg_run(tg_program *program, tg_tensor *const *inputs, tg_tensor **outputs)
{
    struct program *self = program_of(program, __func__);
    if (!self) return tg_error();
    int count = self->function.output_count;
    if (tgi_check_step_inputs(&self->function, inputs, outputs)) return tgi_clear_results(outputs, count);
    tg_tensor *few[2 * MOST_INPUTS];
    size_t room = (size_t)self->function.input_count + (size_t)count;
    SCOPED tg_tensor **many = room > COUNT(few) ? tgi_alloc(room, sizeof(void *), __func__) : NULL;
    tg_tensor **results = many ? many : few;
    if ((room > COUNT(few) && !many) || run(self, inputs, (void *)(results + count), results))
        return tgi_clear_results(outputs, count);
    if (count > 0) memcpy(outputs, results, (size_t)count * sizeof(void *));
    return TG_OK;
}
