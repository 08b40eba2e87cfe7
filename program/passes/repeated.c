/* Computes each value once: merges equal small constants and equal steps, and looks through views that change
 * nothing. */
#include "ops/attrs.h"
#include "ops/registry.h"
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

/* All of a step's attributes, with no padding. A view needs only its start, a pointwise op's have no padding,
 * and a public op's table covers its own. Any other step stays apart. */
struct settings {
    size_t size;
    int64_t words[MOST_ATTRS * (1 + TG_MAX_RANK)];
};

static void add_setting(struct settings *settings, const void *bytes, size_t size)
{
    memcpy((char *)settings->words + settings->size, bytes, size);
    settings->size += size;
}

static bool find_settings(const struct step *step, struct settings *settings)
{
    settings->size = 0;
    if (step->kind == VIEW_STEP) add_setting(settings, &step->view_start, sizeof step->view_start);
    if (step->kind == VIEW_STEP || step->attrs_size == 0) return true;
    if (is_pointwise(step->op)) add_setting(settings, step->attrs, step->attrs_size);
    if (is_pointwise(step->op) || is_internal(step->op)) return is_pointwise(step->op);
    for (int i = 0; i < step->op->attr_count; i++) {
        tg_attr attr = tgi_read_attr(&step->op->attrs[i], step->attrs);
        if (!attr.name) return false;
        if (attr.kind == TG_ATTR_NUMBER) add_setting(settings, &attr.as.number, sizeof(double));
        if (attr.kind != TG_ATTR_DIMS) continue; /* a text is the result's dtype */
        add_setting(settings, &attr.as.dims.count, sizeof(int));
        add_setting(settings, attr.as.dims.at, (size_t)max64(attr.as.dims.count, 0) * sizeof(int64_t));
    }
    return true;
}

static bool repeats(const struct trace *trace, const struct step *step, const struct settings *settings,
                    const struct step *earlier)
{
    struct settings others;
    return step->op == earlier->op && step->kind == earlier->kind && step->count == earlier->count &&
           (step->out[1] == NO_TERM || earlier->out[1] != NO_TERM) &&
           memcmp(step->in, earlier->in, (size_t)step->count * sizeof(int)) == 0 &&
           find_settings(earlier, &others) && others.size == settings->size &&
           memcmp(others.words, settings->words, others.size) == 0 &&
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
    struct settings settings;
    if (!find_settings(step, &settings)) return TG_OK;
    uint64_t hash = mixed(mixed((uintptr_t)step->op, step->in, (size_t)step->count * sizeof(int)),
                          settings.words, settings.size);
    int earlier = tgi_look_up(seen, hash);
    if (earlier == NO_STEP || !repeats(trace, step, &settings, &trace->steps[earlier]))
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
