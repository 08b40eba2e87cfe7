/* Products get their weights packed if that happens less often than they are used. */
#include "ops/matmul/packing.h"
#include "program/passes/passes.h"
#include "runtime/memory/id_map.h"

enum { LEAST_USES = 3 };

static struct packed_form packed_form_of(const struct trace *trace, const struct step *step)
{
    if (!is_fixed_kernel(step) || !(step->op->traits & IS_BILINEAR) || step->is_steady)
        return (struct packed_form){0};
    const struct value *in[MOST_INPUTS];
    struct value out;
    struct call call = tgi_call_of(step, &trace->terms->value, sizeof *trace->terms, in, &out);
    struct packed_form form = tgi_packed_product(&call);
    return form.op ? form : tgi_packed_convolution(&call);
}

static inline uint64_t key_of(const struct step *step, struct packed_form form)
{
    return (uint64_t)(uintptr_t)form.pack << 32 ^ (uint64_t)step->in[1];
}

static tg_status count_uses(const struct trace *trace, struct id_map *uses, const char *who)
{
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        struct packed_form form = packed_form_of(trace, step);
        if (!form.op) continue;
        int count = trace->terms[step->in[1]].is_steady || trace->terms[step->in[1]].origin == CONSTANT
                        ? LEAST_USES
                        : (int)max64(tgi_look_up(uses, key_of(step, form)), 0) + 1;
        if (tgi_map(uses, key_of(step, form), count, who)) return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

/* Adds a step that packs the weights, unless an earlier one has. */
static tg_status use_packed(struct trace *trace, int index, struct packed_form form, struct id_map *packed,
                            const char *who)
{
    uint64_t key = key_of(&trace->steps[index], form);
    int weights = trace->steps[index].in[1], term = tgi_look_up(packed, key);
    if (term == NO_TERM) {
        struct step pack = {form.pack, .in = &weights, .count = 1, .view_start = NOT_A_VIEW};
        term = tgi_insert_step(trace, index, pack, value_in(trace, weights)->shape);
        if (term == NO_TERM || tgi_map(packed, key, term, who)) return TG_ERROR_MEMORY;
    }
    trace->steps[index].op = form.op, trace->steps[index].in[1] = term;
    return TG_OK;
}

tg_status tgi_pack_weights(struct trace *trace, const char *who)
{
    struct id_map uses = {0}, packed = {0};
    int count = trace->step_count;
    tg_status status = count_uses(trace, &uses, who);
    for (int index = 0; status == TG_OK && index < count; index++) {
        struct packed_form form = packed_form_of(trace, &trace->steps[index]);
        if (form.op && tgi_look_up(&uses, key_of(&trace->steps[index], form)) >= LEAST_USES)
            status = use_packed(trace, index, form, &packed, who);
    }
    tgi_free(uses.places);
    tgi_free(packed.places);
    return status ? status : tgi_order_steps(trace, count, who);
}
