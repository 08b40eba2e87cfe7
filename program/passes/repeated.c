/* Computes each value once: merges equal small constants and equal steps, and looks through views that change
 * nothing. */
#include "ops/promote.h"
#include "ops/registry.h"
#include "program/passes/passes.h"
#include "runtime/memory/id_map.h"

static tg_status merge_constants(const struct trace *trace, int *equals, struct id_map *seen, const char *who)
{
    enum { SMALL_BYTES = 64 };
    for (int term = 0; term < trace->term_count; term++) {
        const struct value *value = value_in(trace, term);
        equals[term] = term;
        if (trace->terms[term].origin != CONSTANT || trace->terms[term].varies || bytes_of(value) > SMALL_BYTES)
            continue;
        uint64_t hash =
            mixed_bytes(mixed((uint64_t)value->dtype << 8 | (uint64_t)value->shape.count << 1 | value->is_weak,
                              (uint64_t)value->size),
                        value->data, storage_of(value));
        int earlier = tgi_look_up(seen, hash);
        if (earlier != NO_TERM && have_same_elements(value, value_in(trace, earlier)))
            equals[term] = earlier;
        else if (tgi_map(seen, hash, term, who))
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

static bool repeats(const struct trace *trace, const struct step *step, const struct step *earlier)
{
    bool is_same = is_view(step) ? step->view_start == earlier->view_start && *step->in == *earlier->in
                                 : step->op == earlier->op && step->count == earlier->count &&
                                       step->result_count <= earlier->result_count &&
                                       memcmp(step->in, earlier->in, (size_t)step->count * sizeof(int)) == 0 &&
                                       tgi_have_same_attrs(step, earlier);
    for (int i = 0; is_same && i < step->result_count; i++)
        is_same = step->out[i] == NO_TERM ||
                  (earlier->out[i] != NO_TERM &&
                   is_described_alike(value_in(trace, step->out[i]), value_in(trace, earlier->out[i])));
    return is_same;
}

/* Only a cast sees more of a weak scalar than a float32 has, so it reads the float64 that that was made of. */
static void look_behind_weak(const struct trace *trace, struct step *step, const struct op *cast)
{
    const struct step *weaken = step->op == cast ? tgi_producer(trace, *step->in, &tgi_weaken_op) : NULL;
    if (!weaken || is_view(step)) return;
    *step->in = *weaken->in;
    if (value_in(trace, *step->out)->dtype == TG_FLOAT64) step->view_start = 0;
}

static tg_status merge_step(const struct trace *trace, int index, int *equals, struct id_map *seen,
                            const char *who)
{
    struct step *step = &trace->steps[index];
    if (is_view(step) && is_described_alike(value_in(trace, *step->in), value_in(trace, *step->out))) {
        equals[*step->out] = *step->in;
        step->op = NULL;
        return TG_OK;
    }
    uint64_t hash = is_view(step) ? mixed((uint64_t)step->view_start,
                                          (uint64_t)value_in(trace, *step->out)->size << 4 |
                                              (uint64_t)value_in(trace, *step->out)->shape.count)
                                  : mixed_bytes((uintptr_t)step->op, step->attrs, step->op->attrs_size);
    hash = mixed_bytes(hash, step->in, (size_t)step->count * sizeof(int));
    int earlier = tgi_look_up(seen, hash);
    if (earlier == NO_STEP || !repeats(trace, step, &trace->steps[earlier]))
        return tgi_map(seen, hash, index, who);
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) equals[step->out[i]] = trace->steps[earlier].out[i];
    step->op = NULL;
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
    const struct op *cast = tgi_builtin_op("cast");
    struct id_map constants = {0}, steps = {0};
    tg_status status = merge_constants(trace, equals, &constants, who);
    for (int index = 0; status == TG_OK && index < trace->step_count; index++) {
        struct step *step = &trace->steps[index];
        if (!step->op) continue;
        substitute(step->in, step->count, equals);
        look_behind_weak(trace, step, cast);
        if (!changes_state(step->op) && (is_view(step) || !step->has_live_attrs))
            status = merge_step(trace, index, equals, &steps, who);
    }
    if (status == TG_OK) substitute(trace->outputs, trace->output_count, equals);
    tgi_free(steps.places);
    tgi_free(constants.places);
    tgi_free(equals);
    return status;
}
