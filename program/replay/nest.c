/* The kernel of fused steps: their machine code or, where that gives up, their own kernels after all. */
#include "program/replay/plan.h"

COLD static tg_status run_kernels(struct plan *plan, const struct call *call)
{
    const struct trace *trace = &plan->trace;
    SCOPED char *arena = tgi_alloc(1, plan->arena_bytes, call->who);
    struct run *run = arena ? tgi_borrow_run(plan, call->who) : NULL;
    if (!run) return TG_ERROR_MEMORY;
    place_run(run, arena, call->thread);
    for (int i = 0; i < trace->input_count; i++) bind_elements(run, trace->inputs[i], call->in[i]->data);
    for (int i = 0; i < trace->output_count; i++) aim_output(run, i, call->out[i].data);
    tg_status status = run_instructions(run, 0, run->count);
    tgi_return_run(plan, run);
    return status;
}

tg_status tgi_run_nest(const struct call *call)
{
    struct plan *plan = (struct plan *)((struct routine *)shared_of(call->op, call->attrs))->plan;
    bool is_done = false;
    if (tgi_run_native(plan->native, call, &is_done)) return tg_error();
    return is_done ? TG_OK : run_kernels(plan, call);
}
