/* Sums of gradients over micro-batches. */
#include "ops/elementwise/arithmetic.h"
#include "runtime/scope.h"
#include "train/optimizers/optimizer.h"

/* Turns each gradient into its variable's new sum, and leaves the old sums alone in case one fails. The weight
 * is applied here, in float32 at least, where a small one cannot make a 16-bit gradient underflow. */
static tg_status add_sums_to_gradients(tg_optimizer *optimizer, double weight)
{
    for (int i = 0; i < optimizer->count; i++) {
        tg_tensor *gradient = optimizer->gradients[i], *sum = optimizer->members[i].sum;
        if (gradient == TG_NO_TENSOR) continue;
        tg_tensor *term = tg_scale(tg_cast(gradient, state_dtype(value_at(gradient)->dtype)), weight);
        optimizer->gradients[i] = term && sum ? tgi_add_in_place(term, sum) : term;
        if (!optimizer->gradients[i]) return tg_error();
    }
    return TG_OK;
}

static tg_status accumulate(tg_optimizer *optimizer, tg_tensor *loss, double weight, const char *who)
{
    if (tgi_find_gradients(optimizer, loss, who) || !tgi_is_in_range(weight, NOT_NEGATIVE, who, "weight"))
        return tg_error();
    tg_tape_pause();
    tg_status status = add_sums_to_gradients(optimizer, weight);
    tg_tape_resume();
    if (status || tgi_check_finite(optimizer, who)) return tg_error();

    for (int i = 0; i < optimizer->count; i++) {
        if (optimizer->gradients[i] == TG_NO_TENSOR) continue;
        tg_dispose(optimizer->members[i].sum);
        optimizer->members[i].sum = tg_keep(optimizer->gradients[i]);
    }
    optimizer->has_sums = true;
    return TG_OK;
}

tg_status tg_accumulate(tg_optimizer *optimizer, tg_tensor *loss, double weight)
{
    struct thread *thread = tgi_thread();
    begin_scope(thread);
    tg_status status = accumulate(optimizer, loss, weight, __func__);
    tgi_end_scope(thread, NULL, 0);
    return status;
}

static bool has_sums(const tg_optimizer *optimizer, const char *who)
{
    if (!optimizer->has_sums)
        tg_fail(TG_ERROR_GRADIENT, "%s: 'optimizer' holds no gradients; call tg_accumulate first", who);
    return optimizer->has_sums;
}

tg_status tg_apply_accumulated(tg_optimizer *optimizer)
{
    if (!tgi_has_live_variables(optimizer, __func__) || !has_sums(optimizer, __func__)) return tg_error();
    for (int i = 0; i < optimizer->count; i++)
        optimizer->gradients[i] = optimizer->members[i].sum ? optimizer->members[i].sum : TG_NO_TENSOR;
    return tgi_update(optimizer, __func__) ? tg_error() : tg_discard_accumulated(optimizer);
}

tg_status tg_take_accumulated(tg_optimizer *optimizer, tg_tensor **gradients, int count)
{
    if (!is_made(optimizer, __func__, "optimizer") ||
        !tgi_is_one_for_each(optimizer, gradients, count, __func__) || !has_sums(optimizer, __func__))
        return tgi_clear_results(gradients, count);

    struct thread *thread = tgi_thread();
    begin_scope(thread);
    for (int i = 0; i < count; i++) {
        const tg_tensor *sum = optimizer->members[i].sum;
        gradients[i] = sum ? tgi_handle_to(thread, value_at(sum), __func__) : TG_NO_TENSOR;
    }
    return tgi_end_scope_with_all(thread, gradients, count) ? thread->error : tg_discard_accumulated(optimizer);
}

tg_status tg_discard_accumulated(tg_optimizer *optimizer)
{
    if (!is_made(optimizer, __func__, "optimizer")) return tg_error();
    for (int i = 0; i < optimizer->count; i++) {
        tg_dispose(optimizer->members[i].sum);
        optimizer->members[i].sum = NULL;
    }
    optimizer->has_sums = false;
    return TG_OK;
}
