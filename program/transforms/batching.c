/* A rule for each family of ops, which an op joins by a trait. One that is in none goes through its formula,
 * unless that would skip its check, or else runs once for each example. */
#include "program/transforms/batching.h"

#include "ops/attrs.h"
#include "ops/unbroadcast.h"

static inline const tg_dims *shape_of(const struct batched_step *batch, int input)
{
    return &value_in(batch->trace, batch->step->in[input])->shape;
}

static inline bool is_batched(const struct batched_step *batch, int input)
{
    return batch->step->in[input] != NO_TERM && batch->is_batched[batch->step->in[input]];
}

static bool is_only_first_batched(const struct batched_step *batch)
{
    for (int i = 1; i < batch->step->count; i++)
        if (is_batched(batch, i)) return false;
    return true;
}

static inline tg_dims result_shape(const struct batched_step *batch)
{
    return with_first_axis(value_in(batch->trace, *batch->step->out)->shape, batch->length);
}

static tg_tensor *run_with(const struct batched_step *batch, void *attrs)
{
    const struct step *step = batch->step;
    bool is_in_place = step->is_in_place && batch->is_last_use && !is_pointwise(step->op);
    return reshaped_if_other(
        (is_in_place ? tgi_run_in_place : tgi_run)(step->op, batch->inputs, step->count, attrs),
        result_shape(batch));
}

/* Gives a batched input that shape, behind axes of length 1 up to the rank, so that it broadcasts as before. */
static void align(const struct batched_step *batch, int input, tg_dims shape, int rank)
{
    if (!is_batched(batch, input)) return;
    while (shape.count < rank) tgi_insert_axis(&shape, 0, 1);
    batch->inputs[input] = reshaped_if_other(batch->inputs[input], with_first_axis(shape, batch->length));
}

static void batch_all_inputs(const struct batched_step *batch, int rank)
{
    for (int i = 0; i < batch->step->count; i++) {
        tg_dims shape = *shape_of(batch, i);
        while (shape.count < rank) tgi_insert_axis(&shape, 0, 1);
        batch->inputs[i] = (is_batched(batch, i) ? reshaped_if_other : tg_broadcast_to)(
            batch->inputs[i], with_first_axis(shape, batch->length));
    }
}

static tg_tensor *pointwise_rule(const struct batched_step *batch)
{
    int rank = result_shape(batch).count - 1;
    if (!(batch->step->op->flags & OP_ELEMENTWISE)) batch_all_inputs(batch, rank);
    for (int i = 0; i < batch->step->count; i++) align(batch, i, *shape_of(batch, i), rank);
    return run_with(batch, batch->step->attrs);
}

static tg_tensor *view_rule(const struct batched_step *batch)
{
    int64_t whole = value_in(batch->trace, *batch->step->in)->size,
            part = value_in(batch->trace, *batch->step->out)->size;
    tg_tensor *x = *batch->inputs;
    if (part < whole)
        x = tg_slice(tg_reshape(x, TG_DIMS(batch->length, whole)), TG_DIMS(0, batch->step->view_start),
                     TG_DIMS(-1, part));
    return tg_reshape(x, result_shape(batch));
}

static tg_tensor *per_sample_rule(const struct batched_step *batch)
{
    tg_dims shape = *shape_of(batch, 0);
    shape.at[0] *= batch->length;
    *batch->inputs = tg_reshape(*batch->inputs, shape);
    union any_attrs attrs; /* in which the shape rule may note the number of samples */
    return run_with(batch, memcpy(&attrs, batch->step->attrs, batch->step->attrs_size));
}

static void shift_axes(tg_dims *axes, int rank)
{
    if (axes->count == TG_ALL_AXES.count)
        for (axes->count = 0; axes->count < rank; axes->count++) axes->at[axes->count] = axes->count;
    for (int i = 0; i < axes->count; i++) axes->at[i] += axes->at[i] >= 0;
}

/* Attributes are known by their names, which mean the same in every op. */
static void skip_first_axis(const struct op *op, void *attrs, int rank, int64_t length)
{
    const struct {
        const char *name;
        int64_t first;
    } lists[] = {{"begin", 0},  {"size", length}, {"end", length},   {"strides", 1}, {"reps", 1},
                 {"before", 0}, {"after", 0},     {"shape", length}, {"perm", 0}};
    int *axis = tgi_attr_field(op, attrs, "axis");
    tg_dims *axes = tgi_attr_field(op, attrs, "axes"), *perm = tgi_attr_field(op, attrs, "perm");
    if (axis) *axis += *axis >= 0;
    if (axes || perm) shift_axes(axes ? axes : perm, rank);
    for (int i = 0; i < COUNT(lists); i++) {
        tg_dims *list = tgi_attr_field(op, attrs, lists[i].name);
        if (list && (list->count > 0 || rank == 0 || !same_text(lists[i].name, "strides")))
            tgi_insert_axis(list, 0, lists[i].first);
    }
}

static tg_tensor *along_axes_rule(const struct batched_step *batch)
{
    const struct op *op = batch->step->op;
    union any_attrs attrs;
    memcpy(&attrs, batch->step->attrs, op->attrs_size);
    skip_first_axis(op, &attrs, shape_of(batch, 0)->count, batch->length);
    if (op->picks_rows) return run_with(batch, &attrs);
    int rank = tgi_attr_field(op, &attrs, "shape") ? result_shape(batch).count - 1 : 0;
    for (int i = 0; i < batch->step->count; i++) rank = (int)max64(rank, shape_of(batch, i)->count);
    batch_all_inputs(batch, rank);
    return run_with(batch, &attrs);
}

/* For matmul, whose vectors become matrices. */
static tg_tensor *product_rule(const struct batched_step *batch)
{
    tg_dims a = *shape_of(batch, 0), b = *shape_of(batch, 1);
    if (a.count == 1) tgi_insert_axis(&a, 0, 1);
    if (b.count == 1) tgi_insert_axis(&b, 1, 1);
    align(batch, 0, a, (int)max64(a.count, b.count));
    align(batch, 1, b, (int)max64(a.count, b.count));
    return run_with(batch, batch->step->attrs);
}

static tg_status call_formula(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    const struct batched_step *batch = context;
    const struct step *step = batch->step;
    const struct value *in[MOST_INPUTS];
    for (int i = 0; i < step->count; i++) in[i] = value_in(batch->trace, step->in[i]);
    struct value out = *value_in(batch->trace, *step->out);
    struct call call = {step->op, step->who, tgi_thread(), inputs, in, step->count, step->attrs, &out};
    return status_of(*output = tgi_run_formula(&call, step->op->formula));
}

static tg_tensor *formula_rule(const struct batched_step *batch)
{
    bool is_mapped[MOST_INPUTS];
    for (int i = 0; i < batch->step->count; i++) is_mapped[i] = is_batched(batch, i);
    struct batched_step context = *batch;
    tg_tensor *y = NULL;
    tgi_map_function(&(struct step_function){call_formula, &context, batch->step->count, 1, batch->step->who},
                     batch->inputs, is_mapped, batch->length, &y);
    return y;
}

static tg_tensor *loop_rule(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    tg_tensor **results = tgi_alloc((size_t)(batch->length + step->count), sizeof(void *), step->who);
    if (!results) return NULL;
    tg_tensor **inputs = results + batch->length, *y = TG_NO_TENSOR;
    for (int64_t index = 0; y && index < batch->length; index++) {
        tg_scope_begin();
        for (int i = 0; i < step->count; i++)
            inputs[i] = is_batched(batch, i) ? example_of(batch->inputs[i], index) : batch->inputs[i];
        y = results[index] = tg_scope_return(tgi_run(step->op, inputs, step->count, step->attrs));
    }
    if (y) y = tg_stack(results, (int)batch->length, 0);
    tgi_free(results);
    return y;
}

/* One that has attributes keeps them for a gradient rule, which was written for one example. */
bool tgi_passes_first_input(const struct trace *trace, const struct step *step)
{
    return step->kind == VIEW_STEP &&
           same_shape(&value_in(trace, *step->in)->shape, &value_in(trace, *step->out)->shape) &&
           !(step->op->traits & IS_LINEAR) &&
           (step->attrs_size == 0 || step->is_paused || !keeps_derivatives(tgi_thread()));
}

tg_tensor *tgi_run_batched(const struct batched_step *batch)
{
    const struct step *step = batch->step;
    unsigned traits = step->op->traits;
    if (tgi_passes_first_input(batch->trace, step)) return run_with(batch, step->attrs);
    if (step->kind == VIEW_STEP) return traits & IS_LINEAR ? view_rule(batch) : loop_rule(batch);
    if (is_pointwise(step->op)) return pointwise_rule(batch);
    if ((traits & WORKS_PER_SAMPLE) && is_only_first_batched(batch) && shape_of(batch, 0)->count > 1)
        return per_sample_rule(batch);
    if (step->op->picks_rows && is_only_first_batched(batch)) return along_axes_rule(batch);
    if (step->op->picks_rows && step->op->picks_rows(step->attrs) && !is_batched(batch, 0))
        return run_with(batch, step->attrs);
    if (traits & WORKS_ALONG_AXES) return traits & IS_BILINEAR ? product_rule(batch) : along_axes_rule(batch);
    return step->op->formula && !step->op->check ? formula_rule(batch) : loop_rule(batch);
}
