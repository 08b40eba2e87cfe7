#include "program/replay/plan.h"

#include "program/loops/form.h"

pass_set tgi_passes = ALL_PASSES;

static void end_plan(struct shared *shared)
{
    struct plan *plan = (struct plan *)shared;
    for (int i = 0; i < COUNT(plan->spares); i++) tgi_free_run(plan->spares[i]);
    tgi_free_native(plan->native);
    tgi_free_trace(&plan->trace);
    tgi_free(plan);
}

static tg_status has_machine_code(struct routine *routine, bool *is_accepted, const char *who)
{
    const struct plan *plan = tgi_plan_of(routine, who);
    *is_accepted = plan && plan->native;
    return status_of(plan);
}

/* The body of a loop becomes machine code as a whole if it can, before any pass makes steps that only kernels
 * know. */
static tg_status improve(struct plan *plan, const char *who)
{
    struct trace *trace = &plan->trace;
    bool fuses = (tgi_passes >> FUSING_PASS & 1) && tgi_can_make_native();
    if (fuses && trace->is_body &&
        (tgi_run_passes(trace, tgi_passes & SIMPLIFYING_PASSES, who) ||
         tgi_make_native(trace, &plan->native, &plan->bytes, who)))
        return tg_error();
    pass_set late = tgi_passes & 1U << JOINING_PASS;
    return tgi_run_passes(trace, tgi_passes & ~late & ~((pass_set)!fuses << SEQUENCES_PASS), who) ||
                   (fuses && !plan->native && tgi_fuse(trace, QUICK_NEST, has_machine_code, who)) ||
                   tgi_run_passes(trace, late, who)
               ? tg_error()
               : TG_OK;
}

/* Inner plans are made now, so that a failure in planning comes before anything runs. */
static tg_status make_plan(struct plan *plan, const struct routine *routine, const char *who)
{
    struct trace *trace = &plan->trace;
    if (routine->trace.nest_rows) { /* its trace is ready, and is only borrowed */
        *trace = routine->trace, trace->storage = (struct storage){0};
        plan->arena_bytes = trace->nest_arena_bytes, plan->bytes = routine->trace.storage.bytes;
        return tgi_make_native(trace, &plan->native, &plan->bytes, who);
    }
    if (tgi_copy_trace(trace, &routine->trace, who) || improve(plan, who) ||
        tgi_plan_arena(trace, tgi_passes >> ARENA_PASS & 1, ALL_DTYPES, &plan->arena_bytes, who))
        return tg_error();
    plan->bytes += routine->trace.storage.bytes + trace->storage.bytes;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        const struct plan *inner = routine_in(step) ? tgi_plan_of(routine_in(step), who) : NULL;
        if (routine_in(step) && !inner) return tg_error();
        if (inner) plan->bytes += inner->bytes;
    }
    tgi_stop_counting(&trace->storage);
    return TG_OK;
}

struct plan *tgi_plan_of(struct routine *routine, const char *who)
{
    struct shared *made = routine->plan;
    if (made) return (struct plan *)made;
    struct plan *plan = tgi_alloc(1, sizeof *plan, who);
    if (!plan) return NULL;
    *plan = (struct plan){{1, end_plan}};
    if (make_plan(plan, routine, who) == TG_OK &&
        atomic_compare_exchange_strong(&routine->plan, &made, &plan->shared))
        return plan;
    end_plan(&plan->shared);
    return (struct plan *)made;
}
