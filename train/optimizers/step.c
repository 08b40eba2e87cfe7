/* The ways to a step's gradients: from a loss, from a function, or from the caller. */
#include "grad/backward.h"
#include "grad/function.h"
#include "runtime/tensors/scope.h"
#include "train/optimizers/optimizer.h"

static bool is_loss(const tg_tensor *loss, const char *who)
{
    const struct value *value = value_of(loss, who, "loss");
    if (!value || tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, who, "loss")) return false;
    if (value->size != 1)
        tg_fail(TG_ERROR_SHAPE, "%s: 'loss' must be a scalar, but has shape %s; take its tg_mean or tg_sum",
                who, DIMS_TEXT(&value->shape));
    return value->size == 1;
}

static bool can_skip_rows(const struct optimizer *optimizer)
{
    bool rests = optimizer->method.rests_at_zero;
    for (int i = 0; rests && i < optimizer->count; i++) rests = optimizer->members[i].group.weight_decay == 0;
    return rests || optimizer->is_lazy;
}

static bool still_skips_alike(const void *handle, int64_t skipped)
{
    const struct optimizer *optimizer = tgi_live_object(handle, OPTIMIZER_OBJECT);
    return optimizer && can_skip_rows(optimizer) == skipped;
}

/* Whether a step may leave alone the rows that no gradient reaches. */
static bool takes_rows(const struct optimizer *optimizer, const char *who)
{
    bool skips = can_skip_rows(optimizer);
    assume(tgi_thread(), (struct assumption){still_skips_alike, optimizer->handle, skips}, who);
    return skips;
}

tg_status tgi_find_gradients(struct optimizer *optimizer, tg_tensor *loss, bool in_rows, const char *who)
{
    /* Without a y, the backward pass only ends the tape and passes on the pending error. */
    tg_tensor *y = tgi_has_live_variables(optimizer, who) && is_loss(loss, who) ? loss : NULL,
              *dy = TG_NO_TENSOR;
    struct backward_request request = {
        who, &y, &dy, 1, .unconnected = TG_UNCONNECTED_NO_TENSOR, .ends_tape = true};
    if (y) {
        request.xs = optimizer->variables, request.count = optimizer->count,
        request.gradients = optimizer->gradients;
        request.takes_rows = in_rows && takes_rows(optimizer, who);
    }
    return tgi_backward(tgi_thread(), &request);
}

tg_status tgi_evaluate(struct optimizer *optimizer, tg_function *f, void *context, double *loss,
                       const char *who)
{
    struct thread *thread = tgi_thread();
    tg_tape_begin();
    tg_tensor *y = tgi_call_function(thread, f, context, optimizer->variables, who);
    if (tgi_find_gradients(optimizer, y, !optimizer->method.search, who)) return tg_error();
    if (loss && !elements_to_read(y, who, "loss")) return tg_error();
    if (loss) *loss = tg_item(y);
    return TG_OK;
}

static bool has_no_sums(const struct optimizer *optimizer, const char *who)
{
    if (optimizer->accumulations)
        tg_fail(TG_ERROR_ARGUMENT,
                "%s: 'optimizer' holds accumulated gradients; call tg_apply_accumulated first", who);
    return !optimizer->accumulations;
}

void tgi_gather_values(struct optimizer *optimizer)
{
    for (int i = 0; i < 2 * optimizer->count; i++) /* the rows follow the gradients */
        optimizer->values[i] =
            optimizer->gradients[i] == TG_NO_TENSOR ? NULL : value_at(optimizer->gradients[i]);
}

HOT static tg_status update_kernel(const struct call *call)
{
    struct optimizer *optimizer = tgi_optimizer_of_call(call);
    return optimizer && has_no_sums(optimizer, call->who)
               ? tgi_update(optimizer, call->in + optimizer->count, call->who)
               : tg_error();
}

const struct op tgi_update_op = {"update", ACTS_ON_OPTIMIZER(OP_WRITES_INPUTS), .kernel = update_kernel};

/* A callback may have ended the handle, and the step is still taken. */
static tg_status update(struct optimizer *optimizer, const char *who)
{
    const struct thread *thread = tgi_thread();
    if (thread->watcher || thread->tape.is_recording)
        return tgi_act(&tgi_update_op, who, optimizer->variables, 3 * optimizer->count, &optimizer->handle,
                       optimizer->count);
    tgi_gather_values(optimizer);
    return tgi_update(optimizer, optimizer->values, who);
}

void tgi_end_step(struct optimizer *const *optimizer)
{
    for (int i = 0; *optimizer && i < (*optimizer)->count; i++) (*optimizer)->rows[i] = TG_NO_TENSOR;
    tgi_release_optimizer(*optimizer);
}

static tg_status minimize(struct optimizer *optimizer, tg_tensor *loss, const char *who)
{
    GUARDED guard = begin_guard(own_thread());
    bool has_failed = tgi_find_gradients(optimizer, loss, true, who) || !has_no_sums(optimizer, who) ||
                      update(optimizer, who);
    tgi_end_scope(guard.thread, NULL, 0);
    return has_failed ? tg_error() : TG_OK;
}

/* ---- To a tracer, that is one call. Its inputs are the variables and the loss. ---- */

struct minimizing {
    tg_optimizer *optimizer;
    int64_t records;
    bool takes_rows, is_recorded; /* the second, by an outer tape */
};

static const struct op minimize_op = {
    "minimize", INPUTS({"operands", ALL_DTYPES, INPUT_REPEATS}),
    ATTR_ROWS(minimizing, INNER_ATTR(minimizing, optimizer), INNER_ATTR(minimizing, records),
              INNER_ATTR(minimizing, takes_rows), INNER_ATTR(minimizing, is_recorded)),
    .flags = OP_WRITES_INPUTS};

struct minimizing_call {
    struct call call;
    struct optimizer *optimizer;
};

static tg_tensor *minimize_after_all(struct call *call)
{
    struct optimizer *optimizer = ((struct minimizing_call *)call)->optimizer;
    return minimize(optimizer, call->inputs[optimizer->count], call->who) ? NULL : TG_NO_TENSOR;
}

/* The loss borrows the place of the first gradient. Whatever must fail does so in the plain way. */
static inline tg_status trace_minimizing(struct thread *thread, struct optimizer *self, tg_tensor *loss,
                                         const char *who)
{
    struct tape_state *tape = &thread->tape;
    int depth = tape->depth, count = self->count;
    if (RARELY(self->accumulations || depth <= tape->floor || lacks_mark(tape)))
        return minimize(self, loss, who);
    *self->gradients = loss;
    for (int i = 0; i <= count; i++) {
        const struct slot *slot = live_slot(self->variables[i]);
        if (RARELY(!slot)) return minimize(self, loss, who);
        self->values[i] = &slot->value;
    }
    struct minimizing attrs = {self->handle, (int64_t)(tape->length - tape->start), takes_rows(self, who),
                               depth > 1 && tape->records->marks[depth - 1].pauses == 0};
    struct minimizing_call call = {
        {&minimize_op, who, thread, self->variables, self->values, count + 1, &attrs, .result_count = count},
        self};
    tg_status status = status_of(thread->tracer->intercept(&call.call, minimize_after_all));
    if (tape->depth == depth) drop_unowned_records(thread, leave_tape(thread)); /* it was only followed */
    return status;
}

HOT tg_status tg_minimize(tg_optimizer *optimizer, tg_tensor *loss)
{
    struct thread *thread = own_thread();
    ON_EXIT(tgi_end_step) struct optimizer *self = hold_optimizer(optimizer, __func__);
    return self && thread->tracer ? trace_minimizing(thread, self, loss, __func__)
                                  : minimize(self, loss, __func__);
}

tg_status tg_minimize_function(tg_optimizer *optimizer, tg_function *f, void *context, double *loss)
{
    struct optimizer *self = optimizer_in_step(optimizer, __func__);
    if (!tgi_has_live_variables(self, __func__) || !has_no_sums(self, __func__)) return tg_error();
    if (!f) return tgi_fail_missing(__func__, "f");
    if (self->method.search && check_not_captured("tg_minimize_function with L-BFGS")) return tg_error();

    double first_loss = 0;
    ON_EXIT(tgi_end_step) UNUSED struct optimizer *held = hold_optimizer(optimizer, __func__);
    GUARDED guard = begin_guard(tgi_thread());
    bool has_failed =
        self->method.search
            ? self->method.search(self, f, context, &first_loss, __func__) != TG_OK
            : tgi_evaluate(self, f, context, loss ? &first_loss : NULL, __func__) || update(self, __func__);
    tgi_end_scope(guard.thread, NULL, 0);
    if (has_failed) return tg_error();
    if (loss) *loss = first_loss;
    return TG_OK;
}

bool tgi_is_one_for_each(const struct optimizer *optimizer, const void *gradients, int count, const char *who)
{
    if (count == optimizer->count) return is_given(gradients, who, "gradients");
    tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be %d, as the optimizer has that many variables, but got %d",
            who, optimizer->count, count);
    return false;
}

/* A handle with its own hold, so that a gradient which is itself a variable keeps its value through the step.
 */
static tg_tensor *checked_gradient(tg_tensor *gradient, const struct value *variable, int index,
                                   const char *who)
{
    if (gradient == TG_NO_TENSOR) return gradient;
    const struct value *value = optional_value_of(gradient, who, "gradients");
    if (!value) return NULL;
    bool fits_dtype = value->dtype == variable->dtype || value->dtype == state_dtype(variable->dtype);
    if (fits_dtype && same_shape(&value->shape, &variable->shape))
        return share_tensor(tgi_thread(), gradient, who);
    return tgi_fail_null(fits_dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                         "%s: number %d of 'gradients' must be %s%s, as its variable is, but got %s%s", who,
                         index, tg_dtype_name(variable->dtype), DIMS_TEXT(&variable->shape),
                         tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape));
}

tg_status tg_apply_gradients(tg_optimizer *optimizer, tg_tensor *const *gradients, int count)
{
    struct optimizer *self = optimizer_in_step(optimizer, __func__);
    if (!tgi_has_live_variables(self, __func__) || !has_no_sums(self, __func__) ||
        !tgi_is_one_for_each(self, gradients, count, __func__))
        return tg_error();

    struct thread *thread = tgi_thread();
    tg_status status = TG_OK;
    begin_scope(thread);
    for (int i = 0; status == TG_OK && i < count; i++) {
        self->gradients[i] = checked_gradient(gradients[i], value_at(self->variables[i]), i, __func__);
        status = status_of(self->gradients[i]);
    }
    if (status == TG_OK) status = update(self, __func__);
    tgi_end_scope(thread, NULL, 0);
    return status;
}
