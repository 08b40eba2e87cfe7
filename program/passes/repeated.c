/* Computes each value once: merges equal small constants and equal steps, and looks through views that change
 * nothing. */
#include "program/passes/passes.h"
#include "runtime/memory/id_map.h"

static const struct op barrier_op = {"barrier", INPUTS({"x", ALL_DTYPES, 0}), .shape = tgi_share_first_input,
                                     .gradient = tgi_pass_gradient};

tg_tensor *tgi_behind_barrier(tg_tensor *x)
{
    return value_at(x)->is_weak ? tg_clone(x) : tgi_run(&barrier_op, &x, 1, NULL);
}

static uint64_t mixed(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001B3);
    return hash | 1;
}

static tg_status merge_constants(const struct trace *trace, int *equals, struct id_map *seen, const char *who)
{
    enum { SMALL_BYTES = 64 };
    for (int term = 0; term < trace->term_count; term++) {
        const struct value *value = value_in(trace, term);
        equals[term] = term;
        if (trace->terms[term].origin != CONSTANT || bytes_of(value) > SMALL_BYTES) continue;
        uint64_t hash = mixed(mixed(value->dtype, value->data, bytes_of(value)), value->shape.at,
                              (size_t)value->shape.count * sizeof(int64_t));
        int earlier = tgi_look_up(seen, hash);
        if (earlier != NO_TERM && have_same_elements(value, value_in(trace, earlier)))
            equals[term] = earlier;
        else if (tgi_map(seen, hash, term, who))
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

/* Attributes that differ only in their padding keep two steps apart, which is harmless. */
static bool repeats(const struct trace *trace, const struct step *step, const struct step *earlier)
{
    return step->op == earlier->op && step->count == earlier->count &&
           (step->out[1] == NO_TERM || earlier->out[1] != NO_TERM) &&
           memcmp(step->in, earlier->in, (size_t)step->count * sizeof(int)) == 0 &&
           memcmp(step->attrs, earlier->attrs, step->attrs_size) == 0 &&
           is_described_alike(value_in(trace, *step->out), value_in(trace, *earlier->out));
}

static tg_status merge_step(const struct trace *trace, int index, int *equals, struct id_map *seen,
                            const char *who)
{
    struct step *step = &trace->steps[index];
    if (step->op == &barrier_op) return TG_OK;
    if (step->kind == VIEW_STEP &&
        is_described_alike(value_in(trace, *step->in), value_in(trace, *step->out))) {
        equals[*step->out] = *step->in;
        step->kind = DROPPED;
        return TG_OK;
    }
    uint64_t hash = mixed(mixed((uintptr_t)step->op, step->in, (size_t)step->count * sizeof(int)), step->attrs,
                          step->attrs_size);
    int earlier = tgi_look_up(seen, hash);
    if (earlier == NO_STEP || !repeats(trace, step, &trace->steps[earlier]))
        return tgi_map(seen, hash, index, who);
    for (int i = 0; i < step->out_count; i++)
        if (step->out[i] != NO_TERM) equals[step->out[i]] = trace->steps[earlier].out[i];
    step->kind = DROPPED;
    return TG_OK;
}

static void substitute(int *terms, int count, const int *equals)
{
    for (int i = 0; i < count; i++)
        if (terms[i] != NO_TERM) terms[i] = equals[terms[i]];
}

tg_status tgi_merge_repeated_steps(struct trace *trace, const char *who)
{
    int *equals = tgi_alloc((size_t)trace->term_count, sizeof(int), who);
    if (!equals) return TG_ERROR_MEMORY;
    struct id_map constants = {0}, steps = {0};
    tg_status status = merge_constants(trace, equals, &constants, who);
    for (int index = 0; status == TG_OK && index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        substitute(step->in, step->count, equals);
        if (step->kind == KERNEL_STEP || step->kind == VIEW_STEP)
            status = merge_step(trace, index, equals, &steps, who);
    }
    if (status == TG_OK) substitute(trace->outputs, trace->output_count, equals);
    tgi_free(steps.places);
    tgi_free(constants.places);
    tgi_free(equals);
    return status;
}
