/* New steps join the end of the list, each with its future place as its `record`, which no plan needs. */
#include "grad/walk.h"
#include "ops/shapes/joining.h"
#include "program/passes/passes.h"

int tgi_insert_step_like(struct trace *trace, int before, struct step step, struct value result)
{
    step.traced = trace->steps[before].traced, step.record = before;
    int term = tgi_add_term(trace, &result, COMPUTED, step.who);
    step.out = &term, step.result_count = 1;
    return term != NO_TERM && tgi_add_step(trace, &step) ? term : NO_TERM;
}

int tgi_insert_step(struct trace *trace, int before, struct step step, tg_dims shape)
{
    if (*step.in == NO_TERM) return NO_TERM;
    step.who = trace->steps[before].who;
    struct value result = *value_in(trace, *step.in);
    result.shape = shape, result.size = product_of(&shape, 0, shape.count);
    return tgi_insert_step_like(trace, before, step, result);
}

int tgi_insert_view(struct trace *trace, int before, int term, tg_dims shape)
{
    return tgi_insert_step(trace, before, (struct step){&tgi_tie_op, .in = &term, .count = 1}, shape);
}

int tgi_insert_join(struct trace *trace, int before, int *parts, int count)
{
    int64_t width = last_length(&value_in(trace, *parts)->shape), size = 0;
    for (int i = 0; i < count; i++) size += value_in(trace, parts[i])->size;
    struct step join = {&tgi_concat_op, .attrs = &(int){0}, parts, .count = count, .view_start = NOT_A_VIEW};
    return tgi_insert_step(trace, before, join, TG_DIMS(size / width, width));
}

tg_status tgi_order_steps(struct trace *trace, int old_count, const char *who)
{
    int count = trace->step_count;
    if (count == old_count) return TG_OK;
    SCOPED int *places = tgi_alloc((size_t)old_count + 1, sizeof(int), who);
    struct step *steps = places ? tgi_alloc((size_t)count, sizeof *steps, who) : NULL;
    if (!steps) return TG_ERROR_MEMORY;
    memset(places, 0, ((size_t)old_count + 1) * sizeof(int));
    for (int i = old_count; i < count; i++) places[trace->steps[i].record + 1]++;
    for (int i = 0; i < old_count; i++) places[i + 1] += places[i] + 1;
    for (int i = old_count; i < count; i++) steps[places[trace->steps[i].record]++] = trace->steps[i];
    for (int i = 0; i < old_count; i++) steps[places[i]] = trace->steps[i];
    replace_steps(trace, steps, count, (size_t)count);
    return TG_OK;
}
