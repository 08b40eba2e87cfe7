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
    SCOPED tg_tensor **xs = tgi_alloc((size_t)(count + results), 2 * sizeof(void *), self->who);
    if (!xs) return TG_ERROR_MEMORY;
    tg_tensor **made = xs + 2 * count;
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

/* Gives places from `next` on to some of the terms, and then to the tangents of those. Returns the next free
 * one. */
static int place(const struct trace *body, const int *terms, const bool *moves, int first, int end, int *places,
                 int count, int next)
{
    for (int i = first; i < end; i++) places[i] = next++;
    for (int i = first; i < end; i++)
        places[count + i] =
            moves[terms[i]] && dtype_in(value_in(body, terms[i])->dtype, DIFFERENTIABLE_DTYPES) ? next++ : -1;
    return next;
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
    struct moving_body self = {body, call->who, places, places + 2 * count};
    bool *moves = memset(places + room, 0, (size_t)body->term_count);
    for (int i = 0; i < count; i++) moves[body->inputs[i]] = in[1 + i] != TG_NO_TENSOR;
    if (tgi_spread(body, moves, true)) return tg_error();

    int carry_count = place(body, body->inputs, moves, 0, carries, self.in, count, 0);
    int rows_end = place(body, body->inputs, moves, carries, moving, self.in, count, carry_count);
    int input_count = place(body, body->inputs, moves, moving, count, self.in, count, rows_end);
    place(body, body->inputs, moves, 0, carries, self.out, results, 0);
    int output_count = place(body, body->outputs, moves, carries, results, self.out, results, carry_count);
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
