/* Sums of gradients over micro-batches. */
#include "ops/elementwise/arithmetic.h"
#include "runtime/tensors/scope.h"
#include "train/optimizers/optimizer.h"

/* Turns each term into its variable's new sum, and leaves the old sums alone in case one fails. */
static tg_status add_terms(struct optimizer *optimizer, gradient_list terms, const char *who)
{
    tg_tensor **sums = optimizer->gradients;
    for (int i = 0; i < optimizer->count; i++) {
        tg_tensor *old = optimizer->members[i].sum;
        sums[i] = tgi_tensor_of(tgi_thread(), terms[i], who);
        if (terms[i] && old) sums[i] = tgi_add_in_place(sums[i], old);
        if (!sums[i]) return tg_error();
    }
    tgi_gather_values(optimizer);
    if (tgi_check_finite(optimizer, optimizer->values, who)) return tg_error();

    for (int i = 0; i < optimizer->count; i++) {
        if (sums[i] == TG_NO_TENSOR) continue;
        tg_dispose(optimizer->members[i].sum);
        optimizer->members[i].sum = tg_keep(sums[i]);
    }
    optimizer->accumulations++;
    return TG_OK;
}

static tg_status accumulate_kernel(const struct call *call)
{
    struct optimizer *optimizer = tgi_optimizer_of_call(call);
    GUARDED unseen = tgi_begin_unseen(call->thread);
    return optimizer ? add_terms(optimizer, call->in, call->who) : tg_error();
}

static const struct op accumulate_op = {"accumulate", ACTS_ON_OPTIMIZER(OP_CHANGES_STATE),
                                        .kernel = accumulate_kernel};

/* The weight is applied in float32 at least, where a small one cannot make a 16-bit gradient underflow. */
static tg_status accumulate(struct optimizer *optimizer, tg_tensor *loss, double weight, const char *who)
{
    if (tgi_find_gradients(optimizer, loss, false, who) ||
        !tgi_is_in_range(weight, NOT_NEGATIVE, who, "weight"))
        return tg_error();
    tg_tensor **terms = optimizer->gradients;
    tg_tape_pause();
    for (int i = 0; i < optimizer->count; i++)
        if (terms[i] != TG_NO_TENSOR)
            terms[i] = tg_scale(tg_cast(terms[i], state_dtype(value_at(terms[i])->dtype)), weight);
    tg_tape_resume();
    return contains(terms, optimizer->count, NULL)
               ? tg_error()
               : tgi_act(&accumulate_op, who, terms, optimizer->count, &optimizer->handle, 0);
}

tg_status tg_accumulate(tg_optimizer *optimizer, tg_tensor *loss, double weight)
{
    ON_EXIT(tgi_end_step) struct optimizer *self = hold_optimizer(optimizer, __func__);
    GUARDED guard = begin_guard(tgi_thread());
    tg_status status = accumulate(self, loss, weight, __func__);
    tgi_end_scope(guard.thread, NULL, 0);
    return status;
}

int64_t tg_optimizer_accumulations(const tg_optimizer *optimizer)
{
    const struct optimizer *self = optimizer_of(optimizer, __func__);
    return self ? self->accumulations : -1;
}

static bool has_sums(const struct optimizer *optimizer, const char *who)
{
    if (!optimizer->accumulations)
        tg_fail(TG_ERROR_ARGUMENT, "%s: 'optimizer' holds no gradients; call tg_accumulate first", who);
    return optimizer->accumulations > 0;
}

static tg_status apply_kernel(const struct call *call)
{
    struct optimizer *self = tgi_optimizer_of_call(call);
    if (!self || !has_sums(self, call->who)) return tg_error();
    GUARDED unseen = tgi_begin_unseen(call->thread);
    for (int i = 0; i < self->count; i++)
        self->gradients[i] = self->members[i].sum ? self->members[i].sum : TG_NO_TENSOR;
    tgi_gather_values(self);
    return tgi_update(self, self->values, call->who) ? tg_error() : tg_discard_accumulated(self->handle);
}

static const struct op apply_op = {"apply_accumulated", ACTS_ON_OPTIMIZER(OP_WRITES_INPUTS),
                                   .kernel = apply_kernel};

tg_status tg_apply_accumulated(tg_optimizer *optimizer)
{
    struct optimizer *self = optimizer_in_step(optimizer, __func__);
    if (!tgi_has_live_variables(self, __func__)) return tg_error();
    return tgi_act(&apply_op, __func__, self->variables, self->count, &optimizer, self->count);
}

tg_status tg_take_accumulated(tg_optimizer *optimizer, tg_tensor **gradients, int count)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self || !tgi_is_one_for_each(self, gradients, count, __func__) || !has_sums(self, __func__))
        return tgi_clear_results(gradients, count);

    struct thread *thread = tgi_thread();
    begin_scope(thread);
    tgi_clear_results(gradients, count);
    for (int i = 0; i < count && (i == 0 || gradients[i - 1]); i++) {
        const tg_tensor *sum = self->members[i].sum;
        gradients[i] = sum ? tgi_handle_to(thread, value_at(sum), __func__) : TG_NO_TENSOR;
    }
    return tgi_end_scope_with_all(thread, gradients, count) ? tg_error() : tg_discard_accumulated(optimizer);
}

tg_status tg_discard_accumulated(tg_optimizer *optimizer)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    if (!self) return tg_error();
    for (int i = 0; i < self->count; i++) {
        tg_dispose(self->members[i].sum);
        self->members[i].sum = NULL;
    }
    self->accumulations = 0;
    return TG_OK;
}
