/* Each allocation of each way to a step is refused in turn. */
#include "tests/helpers/allocator.h"
#include "tests/train/optimizers/problems.h"

static tg_tensor *loss_of(tg_tensor *const *w, void *context)
{
    (void)context;
    return tg_add(ripples(w[0]), ripples(w[1]));
}

static tg_status minimize(tg_optimizer *optimizer, tg_tensor *const *w)
{
    tg_tape_begin();
    return tg_minimize(optimizer, loss_of(w, NULL));
}

static tg_status minimize_function(tg_optimizer *optimizer, tg_tensor *const *w)
{
    (void)w;
    return tg_minimize_function(optimizer, loss_of, NULL, NULL);
}

static tg_status apply(tg_optimizer *optimizer, tg_tensor *const *w)
{
    return tg_apply_gradients(optimizer, w, 2);
}

static tg_status accumulate(tg_optimizer *optimizer, tg_tensor *const *w)
{
    tg_tape_begin();
    return tg_accumulate(optimizer, loss_of(w, NULL), 0.5);
}

static tg_status apply_accumulated(tg_optimizer *optimizer, tg_tensor *const *w)
{
    (void)w;
    return tg_apply_accumulated(optimizer);
}

static tg_optimizer *lbfgs(tg_tensor *const *w, int count, double rate)
{
    return tg_lbfgs_with(w, count, rate, 2, 3, 0, 0, 2);
}

static const struct plan {
    tg_optimizer *(*make)(tg_tensor *const *w, int count, double rate);
    tg_status (*calls[3])(tg_optimizer *optimizer, tg_tensor *const *w);
} plans[] = {
    {tg_adam, {minimize, apply, minimize_function}},
    {tg_rmsprop, {accumulate, accumulate, apply_accumulated}},
    {lbfgs, {minimize_function, minimize_function}},
};

static bool ran_out(bool has_failed)
{
    if (has_failed) ASSERT_ERROR(TG_ERROR_MEMORY, "memory");
    return has_failed;
}

/* Repeats a call that fails, and gives the final weights. A failure that changed anything would show in them.
 */
static tg_tensor *weights_after(const struct plan *plan, long allowed, bool *was_refused)
{
    tg_scope_begin();
    tg_tensor *w[] = {tg_variable(start_of(TG_FLOAT32)), tg_variable(start_of(TG_FLOAT16))};
    tg_clone(w[1]); /* so that the write to the last variable needs memory */
    refuse_allocation_after(allowed);
    tg_optimizer *optimizer = plan->make(w, 2, 0.1);
    if (ran_out(!optimizer)) optimizer = plan->make(w, 2, 0.1);
    for (int i = 0; i < COUNT(plan->calls) && plan->calls[i]; i++)
        if (ran_out(plan->calls[i](optimizer, w))) ASSERT_OK(plan->calls[i](optimizer, w));
    *was_refused = stop_refusing();
    tg_tensor *weights = tg_concat((tg_tensor *[]){w[0], tg_cast(w[1], TG_FLOAT32)}, 2, 0);
    free_with_variables(optimizer);
    return tg_scope_return(weights);
}

START_TEST(running_out_of_memory_changes_nothing)
{
    enum { PLENTY = 1000000 };
    use_counting_allocator();
    bool was_refused = false;
    tg_tensor *expected = weights_after(&plans[_i], PLENTY, &was_refused);
    long allowed = 0;
    do ASSERT_COPY(weights_after(&plans[_i], allowed++, &was_refused), expected);
    while (was_refused);
    ck_assert_int_gt(allowed, 10);
}
END_TEST

START_TEST(an_update_allocates_nothing)
{
    use_counting_allocator();
    tg_tensor *w = tg_variable(start_of(TG_FLOAT32)), *gradient = start_of(TG_FLOAT32);
    tg_optimizer *adam = tg_adam(&w, 1, 0.1);
    ASSERT_OK(tg_apply_gradients(adam, &gradient, 1));
    refuse_allocation_after(0);
    for (int step = 0; step < 100; step++) ASSERT_OK(tg_apply_gradients(adam, &gradient, 1));
    ck_assert(!stop_refusing());
    free_with_variables(adam);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(running_out_of_memory_changes_nothing, plans);
    tcase_add_test(cases, an_update_allocates_nothing);
}
