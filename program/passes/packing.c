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

/* Adds a step to `steps` that packs the weights, unless an earlier one has. */
static tg_status use_packed(struct trace *trace, struct step *step, struct packed_form form,
                            struct id_map *packed, struct step **steps)
{
    uint64_t key = key_of(step, form);
    int term = tgi_look_up(packed, key);
    if (term == NO_TERM) {
        term = tgi_add_term(trace, value_in(trace, step->in[1]), COMPUTED, step->who);
        int *list = term == NO_TERM
                        ? NULL
                        : store_array(&trace->storage, 2, sizeof(int), (int[]){step->in[1], term}, step->who);
        if (!list || tgi_map(packed, key, term, step->who)) return TG_ERROR_MEMORY;
        *(*steps)++ = (struct step){form.pack, step->who, list, list, list + 1, 1, 1, NOT_A_VIEW, step->traced};
    }
    step->op = form.op;
    step->in[1] = term;
    return TG_OK;
}

tg_status tgi_pack_weights(struct trace *trace, const char *who)
{
    struct id_map uses = {0}, packed = {0};
    size_t capacity = 2 * (size_t)trace->step_count;
    struct step *steps = count_uses(trace, &uses, who) ? NULL : tgi_alloc(capacity, sizeof *steps, who),
                *next = steps;
    tg_status status = status_of(steps);
    for (struct step *step = trace->steps; steps && status == TG_OK && step < end_of_steps(trace); step++) {
        struct packed_form form = packed_form_of(trace, step);
        if (form.op && tgi_look_up(&uses, key_of(step, form)) >= LEAST_USES)
            status = use_packed(trace, step, form, &packed, &next);
        *next++ = *step;
    }
    tgi_free(uses.places);
    tgi_free(packed.places);
    if (!steps) return status;
    replace_steps(trace, steps, (int)(next - steps), capacity);
    return status;
}
