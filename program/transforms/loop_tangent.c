/* The tangent of a loop is a loop whose carry, rows and steady inputs are each followed by their tangents. */
#include "program/control/loop.h"
#include "program/trace/interpreter.h"
#include "program/transforms/tangent.h"

struct moving_body {
    const struct trace *body;
    const char *who;
    int *in, *out; /* for each input and output, its place in the new body and then its tangent's, or -1 */
};

static tg_status evaluate(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct moving_body *self = context;
    return tgi_evaluate_trace(&(struct interpreter){self->body, tgi_run_step}, inputs, outputs, self->who);
}

static tg_status moving_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct moving_body *self = context;
    int count = self->body->input_count, results = self->body->output_count;
    SCOPED tg_tensor **xs = tgi_alloc((size_t)count + (size_t)results, 2 * sizeof(void *), self->who);
    if (!xs) return TG_ERROR_MEMORY;
    tg_tensor **made = xs + count + count;
    for (int i = 0; i < 2 * count; i++) xs[i] = self->in[i] < 0 ? TG_NO_TENSOR : inputs[self->in[i]];
    if (tgi_find_tangents(&(struct step_function){evaluate, context, count, results, self->who}, xs, xs + count,
                          made))
        return tg_error();
    for (int i = 0; i < 2 * results; i++)
        if (self->out[i] >= 0)
            outputs[self->out[i]] =
                made[i] && made[i] != TG_NO_TENSOR ? made[i] : tg_zeros_like(made[i - results]);
    return TG_OK;
}

struct placer {
    const struct trace *body;
    const bool *moves;
    int *places, count; /* of the terms, whose tangents' places follow theirs */
    int done, used;
};

/* Gives places to the terms up to `end`, and then to the tangents of those. Returns how many are then used. */
static int place(struct placer *self, const int *terms, int end)
{
    for (int i = self->done; i < end; i++) self->places[i] = self->used++;
    for (int i = self->done; i < end; i++) {
        bool has_tangent =
            self->moves[terms[i]] && dtype_in(value_in(self->body, terms[i])->dtype, DIFFERENTIABLE_DTYPES);
        self->places[self->count + i] = has_tangent ? self->used++ : -1;
    }
    self->done = end;
    return self->used;
}

tg_status tgi_loop_tangent(const struct call *call, tg_tensor **in, tg_tensor **out)
{
    struct loop loop = *(const struct loop *)call->attrs;
    const struct trace *body = &loop.body->trace;
    int count = body->input_count, results = body->output_count, carries = body->carry_count,
        moving = carries + body->row_count;
    size_t room = 2 * (size_t)(1 + count + results);
    SCOPED tg_tensor **operands =
        tgi_alloc(1, room * (sizeof(void *) + sizeof(int)) + (size_t)body->term_count, call->who);
    if (!operands) return TG_ERROR_MEMORY;
    int *places = (int *)(operands + room);
    struct moving_body self = {body, call->who, places, places + count + count};
    bool *moves = memset(places + room, 0, (size_t)body->term_count);
    for (int i = 0; i < count; i++) moves[body->inputs[i]] = in[1 + i] != TG_NO_TENSOR;
    if (tgi_spread(body, moves, true)) return tg_error();

    struct placer inputs = {body, moves, self.in, count}, outputs = {body, moves, self.out, results};
    int carry_count = place(&inputs, body->inputs, carries), rows_end = place(&inputs, body->inputs, moving),
        input_count = place(&inputs, body->inputs, count);
    place(&outputs, body->inputs, carries);
    int output_count = place(&outputs, body->outputs, results);
    *operands = *call->inputs;
    for (int i = 0; i < count; i++) {
        operands[1 + self.in[i]] = call->inputs[1 + i];
        if (self.in[count + i] >= 0)
            operands[1 + self.in[count + i]] =
                in[1 + i] == TG_NO_TENSOR ? tg_zeros_like(call->inputs[1 + i]) : in[1 + i];
    }
    struct subject subject = {{moving_body, &self, input_count, output_count, call->who},
                              .carry_count = carry_count,
                              .row_count = rows_end - carry_count,
                              .parent = loop.body,
                              .variant = mixed_bytes(0, self.in, 2 * (size_t)count * sizeof(int))};
    tg_tensor **made = operands + 1 + input_count;
    if (tgi_run_derived(&subject, loop, operands, made)) return tg_error();
    for (int i = 0; i < results; i++)
        if (self.out[results + i] >= 0) out[i] = made[self.out[results + i]];
    return TG_OK;
}
