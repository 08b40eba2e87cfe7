/* A mapped loop is a loop of a mapped body; and any step can be mapped by a loop. */
#include "ops/attrs.h"
#include "ops/promote.h"
#include "program/control/loop.h"
#include "program/transforms/batching.h"

struct batched_body {
    struct batcher batcher;
    const bool *marks; /* of the terms that are batched in some step */
    const char *who;
};

static tg_status batched_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct batched_body *self = context;
    const struct trace *body = self->batcher.interpreter.trace;
    bool *is_batched = self->batcher.is_batched;
    for (int i = 0; i < body->input_count; i++) is_batched[body->inputs[i]] = self->marks[body->inputs[i]];
    if (tgi_evaluate_trace(&self->batcher.interpreter, inputs, outputs, self->who)) return tg_error();
    for (int i = 0; i < body->output_count; i++)
        if (self->marks[i < body->carry_count ? body->inputs[i] : body->outputs[i]] &&
            !is_batched[body->outputs[i]])
            outputs[i] = for_each_example(outputs[i], self->batcher.length);
    return TG_OK;
}

static tg_tensor *with_first_axes_swapped(tg_tensor *x)
{
    if (!x) return NULL;
    tg_dims order = {value_at(x)->shape.count, {1, 0}};
    for (int axis = 2; axis < order.count; axis++) order.at[axis] = axis;
    return tg_transpose(x, order);
}

tg_status tgi_batch_loop(const struct batched_step *batch, bool *is_done)
{
    const struct step *step = batch->step;
    struct loop loop = *(const struct loop *)step->attrs;
    const struct trace *body = &loop.body->trace;
    int64_t length = batch->batcher->length;
    SCOPED bool *marks = tgi_alloc((size_t)body->term_count, 2, step->who);
    if (!marks) return TG_ERROR_MEMORY;
    memset(marks, 0, 2 * (size_t)body->term_count);
    for (int i = 0; i < body->input_count; i++) marks[body->inputs[i]] = is_batched(batch, 1 + i);
    if (tgi_spread(body, marks, false)) return tg_error();
    if (!(*is_done = !is_batched(batch, 0) && !(loop.is_while && marks[*body->inputs]))) return TG_OK;

    uint64_t variant = (uint64_t)length;
    for (int i = 0; i < body->input_count; i++) {
        tg_tensor **x = &batch->inputs[1 + i];
        variant = mixed(variant, marks[body->inputs[i]]);
        if (!marks[body->inputs[i]]) continue;
        if (!is_batched(batch, 1 + i)) *x = for_each_example(*x, length);
        if (i >= body->carry_count && i < body->carry_count + body->row_count && !loop.is_call)
            *x = with_first_axes_swapped(*x);
    }
    struct batched_body self = {{{body, tgi_run_batched}, marks + body->term_count, length}, marks, step->who};
    struct subject subject = {{batched_body, &self, body->input_count, body->output_count, step->who},
                              .carry_count = body->carry_count,
                              .row_count = body->row_count,
                              .parent = loop.body,
                              .variant = variant};
    if (tgi_run_derived(&subject, loop, batch->inputs, batch->results)) return tg_error();
    for (int i = 0; i < step->result_count; i++) {
        bool has_batch = batch->batcher->is_batched[step->out[i]] =
            i < body->output_count && marks[i < body->carry_count ? body->inputs[i] : body->outputs[i]];
        if (has_batch && i >= body->carry_count && !loop.is_call &&
            !(batch->results[i] = with_first_axes_swapped(batch->results[i])))
            return tg_error();
    }
    return TG_OK;
}

/* ---- A scan over the examples. Its rows are the batched inputs, and the others stay the same. ---- */

struct one_example {
    const struct batched_step *batch;
    const int *places; /* of each input among the body's, or -1 */
    tg_tensor **lists;
};

static tg_status run_on_example(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct one_example *self = context;
    const struct step *step = self->batch->step;
    tg_tensor **results = self->lists + step->count;
    for (int i = 0; i < step->count; i++) {
        tg_tensor *x = self->places[i] < 0 ? TG_NO_TENSOR : inputs[self->places[i]];
        bool is_weak = is_batched(self->batch, i) &&
                       value_in(self->batch->batcher->interpreter.trace, step->in[i])->is_weak &&
                       value_at(x)->dtype == TG_FLOAT64;
        self->lists[i] = is_weak ? weakened(x) : x;
    }
    memcpy(results, self->batch->results, (size_t)step->result_count * sizeof(void *));
    GUARDED formula = tgi_begin_formula(step->who);
    if (tgi_run_step(NULL, step, self->lists, results, false) ||
        tgi_end_formula(formula, results, step->result_count))
        return tg_error();
    for (int i = 0; i < step->result_count; i++)
        if (!self->batch->results[i]) *outputs++ = results[i];
    return TG_OK;
}

tg_status tgi_scan_examples(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    size_t room = 1 + (size_t)step->count + (size_t)step->result_count;
    SCOPED tg_tensor **operands = tgi_alloc(room, 2 * sizeof(void *) + sizeof(int), step->who);
    if (!operands) return TG_ERROR_MEMORY;
    int *places = (int *)(operands + 2 * room), rows = 0, wanted = 0;
    uint64_t variant =
        mixed_bytes(mixed((uintptr_t)step->op, (uintptr_t)step->who), step->attrs, step->op->attrs_size);
    *operands = TG_NO_TENSOR;
    for (int i = 0; i < step->count; i++) rows += is_batched(batch, i);
    int count = rows;
    for (int i = 0, row = 0; i < step->count; i++) {
        places[i] = batch->inputs[i] == TG_NO_TENSOR ? -1 : is_batched(batch, i) ? row++ : count++;
        if (places[i] >= 0) operands[1 + places[i]] = batch->inputs[i];
        variant = mixed(variant, (uint64_t)places[i]);
    }
    for (int i = 0; i < step->result_count; i++)
        wanted += !batch->results[i], variant = mixed(variant, !batch->results[i]);

    struct one_example self = {batch, places, operands + room};
    struct subject subject = {{run_on_example, &self, count, wanted, step->who},
                              .row_count = rows,
                              .parent = routine_in(step),
                              .variant = variant};
    tg_tensor **results = operands + 1 + count;
    if (tgi_run_derived(&subject, (struct loop){.length = batch->batcher->length}, operands, results))
        return tg_error();
    for (int i = 0; i < step->result_count; i++)
        if (!batch->results[i]) batch->results[i] = *results++;
    return TG_OK;
}
