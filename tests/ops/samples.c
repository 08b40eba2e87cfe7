#include "tests/ops/samples.h"

#include <string.h>

#define PASTE(a, b) a##b
#define TYPED_IN(family, line) PASTE(family, line)
#define TYPED_AT(line) TYPED_IN(FAMILY, line)
#define UNWRAP(...) __VA_ARGS__

#define SAMPLE(op, dtypes, inputs, call, ...)                            \
    static tg_tensor *TYPED_AT(__LINE__)(tg_tensor *const *x, int64_t n) \
    {                                                                    \
        (void)n;                                                         \
        return call;                                                     \
    }
#include "tests/ops/sample_list.h"
#undef SAMPLE

static const struct sample samples[] = {
#define SAMPLE(op, dtypes, inputs, call, ...) \
    {#op, (dtypes)&ANYTHING, ((dtypes)&ONE_THREAD) != 0, TYPED_AT(__LINE__), {UNWRAP inputs}, {__VA_ARGS__}},
#include "tests/ops/sample_list.h"
};

static bool needs_plain_sample(const char *op)
{
    for (int i = 0; i < COUNT(samples); i++)
        if (strcmp(samples[i].op, op) == 0) return false;
    return tg_is_activation(op);
}

int sample_count(void)
{
    int count = COUNT(samples);
    for (int i = 0; i < tg_op_count(); i++) count += needs_plain_sample(tg_op_name(i));
    return count;
}

struct sample sample_at(int index)
{
    if (index < COUNT(samples)) return samples[index];
    int op = -1;
    for (int found = COUNT(samples); found <= index;) found += needs_plain_sample(tg_op_name(++op));
    return (struct sample){tg_op_name(op), FLOATS | CODES, .inputs = {WIDE(N, 3)}};
}

static tg_dims with_length(tg_dims dims, int64_t n)
{
    for (int i = 0; i < dims.count; i++)
        if (dims.at[i] == N) dims.at[i] = n;
    return dims;
}

tg_tensor *draw_operand(struct operand operand, tg_dtype dtype, int64_t n)
{
    tg_dims shape = with_length(operand.shape, n);
    if (dtype == TG_STRING)
        return tg_broadcast_to(tg_from_data(dtype, TG_NO_DIMS, (const char *[]){"text"}), shape);
    if (dtype == TG_BOOL) return tg_cast(drawn_tensor(TG_INT32, shape, 0, 2), dtype);
    if (operand.diagonal != 0 && is_among(dtype, FLOATS)) {
        tg_tensor *x = drawn_tensor(dtype, shape, operand.low, operand.high);
        if (operand.is_symmetric) x = tg_maximum(x, tg_swap_axes(x, -1, -2));
        tg_tensor *steps = tg_scale(tg_range(dtype, 1, (double)tg_dim(x, -1) + 1, 1), operand.diagonal);
        return tg_add(x, tg_mul(tg_eye(dtype, tg_dim(x, -2), tg_dim(x, -1)), steps));
    }
    if (!is_among(dtype, CODES)) return drawn_tensor(dtype, shape, operand.low, operand.high);
    return tg_quantize(drawn_tensor(TG_FLOAT32, shape, operand.low, operand.high), dtype, 0.125, 0);
}

struct trial trial_of(int sample, tg_dtype dtype, int64_t n)
{
    struct sample from = sample_at(sample);
    struct trial trial = {from.op, .attr_count = count_named(from.attrs, MOST_SAMPLE_ATTRS)};
    for (int i = 0; i < MOST_SAMPLE_INPUTS && from.inputs[i].low < from.inputs[i].high; i++)
        trial.inputs[trial.count++] =
            draw_operand(from.inputs[i], from.inputs[i].dtype ? from.inputs[i].dtype : dtype, n);
    for (int i = 0; i < trial.attr_count; i++) {
        trial.attrs[i] = from.attrs[i];
        if (from.attrs[i].kind == TG_ATTR_DIMS) trial.attrs[i].as.dims = with_length(from.attrs[i].as.dims, n);
    }
    return trial;
}

struct trial recast(struct trial trial, tg_dtype from, tg_dtype to)
{
    for (int i = 0; i < trial.count; i++)
        if (tg_dtype_of(trial.inputs[i]) == from) trial.inputs[i] = tg_cast(trial.inputs[i], to);
    return trial;
}

tg_tensor *run_trial(const struct trial *trial)
{
    return tg_call(trial->op, trial->inputs, trial->count, trial->attrs, trial->attr_count);
}

static tg_tensor *weights_for(tg_tensor *y)
{
    int64_t size = tg_size(y);
    double *weights = zeroed_doubles(size);
    for (int64_t i = 0; i < size; i++) weights[i] = (double)((i * 5 + 6) % 7) / 4 - 0.625;
    return tg_cast(tg_from_doubles(tg_shape(y), weights), tg_dtype_of(y));
}

/* Ops may take another path on a tape, so the result is from a run without one. */
struct outcome outcome_of(const struct trial *trial)
{
    struct outcome outcome = {run_trial(trial)};
    ck_assert_msg(outcome.y, "%s", tg_error_message());
    bool has_gradients = is_among(tg_dtype_of(outcome.y), FLOATS | COMPLEX);
    if (has_gradients) outcome.dy = weights_for(outcome.y);
    for (int i = 0; i < trial->count; i++) {
        outcome.gradients[i] = TG_NO_TENSOR;
        if (!has_gradients || !is_among(tg_dtype_of(trial->inputs[i]), FLOATS | COMPLEX)) continue;
        tg_tape_begin();
        ASSERT_OK(tg_backward(run_trial(trial), outcome.dy, &trial->inputs[i], 1, &outcome.gradients[i]));
    }
    return outcome;
}

tg_status with_gradients(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct trial *trial = context;
    tg_tensor *xs[MOST_SAMPLE_INPUTS];
    int count = 0;
    for (int i = 0; i < TRIAL_OUTPUTS; i++) outputs[i] = TG_NO_TENSOR;
    for (int i = 0; i < trial->count; i++)
        if (is_smooth(inputs[i])) xs[count++] = inputs[i];
    tg_tape_begin();
    tg_tensor *y = *outputs = tg_call(trial->op, inputs, trial->count, trial->attrs, trial->attr_count);
    return y && count && is_smooth(y) ? tg_backward_with(y, y, xs, count, outputs + 1, TG_UNCONNECTED_ZEROS)
                                      : tg_error();
}
