/* A rule for each family of ops, which an op joins by a trait. One that is in none goes through its formula,
 * unless that would skip its check or cost its memory, or else runs in a scan over the examples. */
#include "program/transforms/batching.h"

#include "ops/attrs.h"
#include "ops/fused.h"
#include "ops/indexing/indexing.h"
#include "ops/promote.h"
#include "ops/unbroadcast.h"
#include "program/control/loop.h"

static inline const struct value *described(const struct batched_step *batch, int term)
{
    return value_in(batch->batcher->interpreter.trace, term);
}

static inline const tg_dims *shape_of(const struct batched_step *batch, int input)
{
    return &described(batch, batch->step->in[input])->shape;
}

static inline tg_dims result_shape(const struct batched_step *batch, int result)
{
    return with_first_axis(described(batch, batch->step->out[result])->shape, batch->batcher->length);
}

static bool is_only_first_batched(const struct batched_step *batch)
{
    for (int i = 1; i < batch->step->count; i++)
        if (is_batched(batch, i)) return false;
    return true;
}

static tg_status shape_results(const struct batched_step *batch)
{
    for (int i = 0; i < batch->step->result_count; i++)
        if (batch->results[i] != TG_NO_TENSOR &&
            !(batch->results[i] = reshaped_if_other(batch->results[i], result_shape(batch, i))))
            return tg_error();
    return TG_OK;
}

static tg_status run_with(const struct batched_step *batch, void *attrs)
{
    struct step step = *batch->step;
    step.attrs = attrs;
    return tgi_run_step(NULL, &step, batch->inputs, batch->results, batch->is_last_use) ? tg_error()
                                                                                        : shape_results(batch);
}

/* Gives a batched input that shape, behind axes of length 1 up to the rank, so that it broadcasts as before. */
static void align(const struct batched_step *batch, int input, tg_dims shape, int rank)
{
    if (!is_batched(batch, input)) return;
    while (shape.count < rank) tgi_insert_axis(&shape, 0, 1);
    batch->inputs[input] =
        reshaped_if_other(batch->inputs[input], with_first_axis(shape, batch->batcher->length));
}

static void batch_inputs(const struct batched_step *batch, int count, int rank)
{
    for (int i = 0; i < count; i++) {
        if (batch->step->in[i] == NO_TERM) continue;
        tg_dims shape = *shape_of(batch, i);
        while (shape.count < rank) tgi_insert_axis(&shape, 0, 1);
        batch->inputs[i] = (is_batched(batch, i) ? reshaped_if_other : tg_broadcast_to)(
            batch->inputs[i], with_first_axis(shape, batch->batcher->length));
    }
}

static tg_status pointwise_rule(const struct batched_step *batch)
{
    int rank = result_shape(batch, 0).count - 1;
    if (!(batch->step->op->flags & OP_ELEMENTWISE)) batch_inputs(batch, batch->step->count, rank);
    for (int i = 0; i < batch->step->count; i++) align(batch, i, *shape_of(batch, i), rank);
    return run_with(batch, batch->step->attrs);
}

static tg_status view_rule(const struct batched_step *batch)
{
    int64_t whole = described(batch, *batch->step->in)->size, part = described(batch, *batch->step->out)->size;
    tg_tensor *x = *batch->inputs;
    if (part < whole)
        x = tg_slice(tg_reshape(x, TG_DIMS(batch->batcher->length, whole)), TG_DIMS(0, batch->step->view_start),
                     TG_DIMS(-1, part));
    return status_of(*batch->results = tg_reshape(x, result_shape(batch, 0)));
}

static tg_status per_sample_rule(const struct batched_step *batch)
{
    tg_dims shape = *shape_of(batch, 0);
    shape.at[0] *= batch->batcher->length;
    *batch->inputs = tg_reshape(*batch->inputs, shape);
    return run_with(batch, batch->step->attrs);
}

static void skip_first_axis(const struct attr *attr, void *field, int rank, int64_t length)
{
    tg_dims *list = field;
    if (attr->role == NAMES_AXIS) *(int *)field += *(int *)field >= 0;
    if (attr->role == NAMES_AXES || attr->role == ORDERS_AXES) {
        if (list->count == TG_ALL_AXES.count)
            for (list->count = 0; list->count < rank; list->count++) list->at[list->count] = list->count;
        for (int i = 0; i < list->count; i++) list->at[i] += list->at[i] >= 0;
    }
    /* No steps at all are steps of 1. */
    if (attr->role >= ORDERS_AXES && !(attr->role == LISTS_STEPS && list->count == 0 && rank > 0))
        tgi_insert_axis(list, 0, attr->role >= LISTS_LENGTHS ? length : attr->role == LISTS_STEPS);
}

/* The last input stays as it is if `shares_last`. */
static tg_status along_axes_rule(const struct batched_step *batch, bool shares_last)
{
    const struct op *op = batch->step->op;
    union any_attrs attrs;
    memcpy(&attrs, batch->step->attrs, op->attrs_size);
    int rank = 0, count = batch->step->count - shares_last;
    for (const struct attr *attr = op->attrs; attr && attr < op->attrs + op->attr_count; attr++) {
        skip_first_axis(attr, field_in(&attrs, attr), shape_of(batch, 0)->count, batch->batcher->length);
        if (attr->role == GIVES_SHAPE) rank = result_shape(batch, 0).count - 1;
    }
    for (int i = 0; !shares_last && i < count; i++)
        if (batch->step->in[i] != NO_TERM) rank = (int)max64(rank, shape_of(batch, i)->count);
    batch_inputs(batch, count, rank);
    return run_with(batch, &attrs);
}

/* For matmul, whose vectors become matrices. */
static tg_status product_rule(const struct batched_step *batch)
{
    tg_dims a = *shape_of(batch, 0), b = *shape_of(batch, 1);
    if (a.count == 1) tgi_insert_axis(&a, 0, 1);
    if (b.count == 1) tgi_insert_axis(&b, 1, 1);
    align(batch, 0, a, (int)max64(a.count, b.count));
    align(batch, 1, b, (int)max64(a.count, b.count));
    return run_with(batch, batch->step->attrs);
}

/* For a gather, or a sum into segments, in which each example has indices of its own: one for each element. */
static tg_status own_indices_rule(const struct batched_step *batch)
{
    const struct op *op = batch->step->op;
    int last = batch->step->count - 1, axis = *(const int *)tgi_attr_field(op, batch->step->attrs, "axis");
    bool gathers = op == &tgi_gather_op;
    const struct value *table = described(batch, gathers ? *batch->step->in : *batch->step->out);
    struct around_axis around = around_axis(&table->shape, axis);
    int64_t length = batch->batcher->length, picks = described(batch, batch->step->in[last])->size;
    tg_dims whole = TG_DIMS(length, around.outer, around.length, around.inner),
            part = TG_DIMS(length, around.outer, picks, around.inner);
    batch_inputs(batch, last, 0);
    tg_tensor **in = batch->inputs,
              *places = tg_broadcast_to(tg_reshape(in[last], TG_DIMS(length, 1, picks, 1)), part);
    tg_tensor *x = op == &tgi_segment_sum_op ? tg_zeros(table->dtype, whole) : tg_reshape(*in, whole);
    if (op == &tgi_add_to_segments_op && batch->is_last_use) tgi_dispose(tgi_thread(), *in);
    *batch->results =
        gathers ? tg_take_along_axis(x, places, 2)
                : tgi_run_in_place(&tgi_scatter_add_op,
                                   (tg_tensor *[]){x, places, tg_reshape(in[last - 1], part)}, 3, &(int){2});
    return shape_results(batch);
}

static tg_status call_formula(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct batched_step *batch = context;
    for (int i = 0; i < batch->step->result_count; i++)
        outputs[i] = batch->step->out[i] == NO_TERM ? TG_NO_TENSOR : NULL;
    return tgi_run_formula_of(batch->batcher->interpreter.trace, batch->step, inputs, outputs);
}

static tg_status formula_rule(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    bool is_mapped[MOST_OPERANDS];
    for (int i = 0; i < step->count; i++) is_mapped[i] = is_batched(batch, i);
    struct batched_step context = *batch;
    return tgi_map_function(
        &(struct step_function){call_formula, &context, step->count, step->result_count, step->who},
        batch->inputs, is_mapped, batch->batcher->length, batch->results);
}

/* A user's backward function was written for one example, and may read its elements. */
static tg_status example_rule(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    int64_t length = batch->batcher->length;
    SCOPED tg_tensor **results = tgi_alloc((size_t)(length + step->count), sizeof(void *), step->who);
    if (!results) return TG_ERROR_MEMORY;
    for (int64_t index = 0; index < length; index++) {
        tg_scope_begin();
        for (int i = 0; i < step->count; i++)
            results[length + i] = is_batched(batch, i) ? tg_at(batch->inputs[i], index) : batch->inputs[i];
        if (!(results[index] = tg_scope_return(tgi_run(step->op, results + length, step->count, step->attrs))))
            return tg_error();
    }
    return status_of(*batch->results = tg_stack(results, (int)length, 0));
}

static inline bool calls_back(const struct step *step)
{
    return (step->op->flags & OP_IS_OPEN) && !step->is_paused && keeps_derivatives(tgi_thread());
}

/* Whether the op's result is its first input as it stands, whatever the others are. */
static bool passes_first_input(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    return is_view(step) && same_shape(shape_of(batch, 0), &described(batch, *step->out)->shape) &&
           !(step->op->traits & IS_LINEAR) && !calls_back(step);
}

static tg_status run_rule(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    const struct op *op = step->op;
    unsigned traits = op->traits;
    if (passes_first_input(batch)) return run_with(batch, step->attrs);
    if (is_view(step)) return calls_back(step) ? example_rule(batch) : view_rule(batch);
    if (is_pointwise(op)) return pointwise_rule(batch);
    if ((traits & WORKS_PER_SAMPLE) && is_only_first_batched(batch) && shape_of(batch, 0)->count > 1)
        return per_sample_rule(batch);
    if ((traits & SHARES_INDICES) && !is_batched(batch, step->count - 1)) return along_axes_rule(batch, true);
    if (op->picks_rows && op->picks_rows(step->attrs) && !is_batched(batch, 0))
        return run_with(batch, step->attrs);
    if (op == &tgi_gather_op || op == &tgi_segment_sum_op || op == &tgi_add_to_segments_op)
        return own_indices_rule(batch);
    if (traits & WORKS_ALONG_AXES)
        return traits & IS_BILINEAR ? product_rule(batch) : along_axes_rule(batch, false);
    bool is_fused = op->shape == tgi_backward_shape ||
                    (op->memo && step->result_count > 1 && batch->results[1] != TG_NO_TENSOR) || op->tangent;
    return op->formula && !op->check && !is_fused && !routine_in(step) ? formula_rule(batch)
                                                                       : tgi_scan_examples(batch);
}

/* A batch of weak scalars is float64, and is rounded only for an op that would read them as float32. */
static tg_status round_weak_inputs(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    bool keeps_digits = is_loop(step->op) || (step->op == &tgi_cast_op && !is_view(step)) ||
                        (*step->out != NO_TERM && described(batch, *step->out)->is_weak);
    for (int i = 0; !keeps_digits && i < step->count; i++)
        if (is_batched(batch, i) && described(batch, step->in[i])->is_weak &&
            !(batch->inputs[i] = tg_cast(batch->inputs[i], TG_FLOAT32)))
            return tg_error();
    return TG_OK;
}

tg_status tgi_run_batched(struct interpreter *interpreter, const struct step *step, tg_tensor **inputs,
                          tg_tensor **results, bool is_last_use)
{
    const struct batcher *batcher = (struct batcher *)interpreter;
    struct batched_step batch = {batcher, step, inputs, results, is_last_use};
    bool has_batch = false, is_done = false;
    for (int i = 0; i < (passes_first_input(&batch) ? 1 : step->count); i++) has_batch |= is_batched(&batch, i);
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) batcher->is_batched[step->out[i]] = has_batch;
    if (!has_batch) return tgi_run_step(interpreter, step, inputs, results, is_last_use);
    if (step->op == &tgi_weaken_op) return status_of(*results = tg_clone(*inputs));
    if (round_weak_inputs(&batch) || (is_loop(step->op) && tgi_batch_loop(&batch, &is_done))) return tg_error();
    return is_done ? TG_OK : run_rule(&batch);
}
