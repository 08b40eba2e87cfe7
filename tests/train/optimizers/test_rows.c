/* Steps on tables of which a loss gathers a few rows. */
#include "tests/train/optimizers/problems.h"

static tg_optimizer *with_momentum(tg_tensor *const *w, int count, double rate)
{
    return tg_sgd_with(w, count, rate, 0.9, 0, 0, false);
}
static tg_optimizer *with_decay(tg_tensor *const *w, int count, double rate)
{
    return tg_adagrad_with(w, count, rate, 0.1, 0.5, 1e-10, 0.1);
}

static tg_optimizer *(*const methods[])(tg_tensor *const *, int, double) = {tg_sgd, tg_adagrad, with_momentum,
                                                                            with_decay, tg_adam};
static const tg_dtype dtypes[] = {TG_FLOAT32, TG_FLOAT64, TG_COMPLEX64};

/* Rows repeat within a lookup and across two, and the second table is also read whole. */
static tg_tensor *loss_of(tg_tensor *const *tables, void *step)
{
    int first = *(int *)step;
    tg_tensor *ids = TENSOR_OF(TG_INT32, TG_DIMS(2, 2), first, 7, 7, 2),
              *one = TENSOR_OF(TG_INT64, TG_NO_DIMS, 2);
    tg_tensor *a = tg_mul(tg_gather(tables[0], ids, 0), tg_gather(tables[0], one, 0));
    tg_tensor *b = tg_mul(tg_gather(tables[1], ids, 0), tg_sum(tables[1], TG_DIMS(0)));
    return total(tg_sin(tg_real(tg_add(a, b))));
}

START_TEST(a_step_is_the_one_that_dense_gradients_give)
{
    tg_tensor *tables[2][2], *gradients[2];
    tg_optimizer *optimizers[2];
    tg_tensor *start = drawn_tensor(dtypes[_i % COUNT(dtypes)], TG_DIMS(9, 19), -1, 1);
    for (int i = 0; i < 2; i++) {
        tables[i][0] = tg_variable(start);
        tables[i][1] = tg_variable(tg_neg(start));
        optimizers[i] = methods[_i / COUNT(dtypes)](tables[i], 2, 0.1);
        ASSERT_OK(tg_optimizer_set_clip_norm(optimizers[i], 3));
    }
    for (int step = 0; step < 3; step++) {
        ASSERT_OK(tg_minimize_function(optimizers[0], loss_of, &step, NULL));
        ASSERT_OK(tg_grads(loss_of, &step, tables[1], 2, TG_NO_TENSOR, gradients));
        ASSERT_OK(tg_apply_gradients(optimizers[1], gradients, 2));
    }
    for (int i = 0; i < 2; i++) ASSERT_FOR(wrong_tensor(tables[0][i], tables[1][i], 1e-4, 1e-5), "table %d", i);
    for (int i = 0; i < 2; i++) free_with_variables(optimizers[i]);
}
END_TEST

static void step_on_row(tg_optimizer *optimizer, tg_tensor *table, int row)
{
    tg_tape_begin();
    ASSERT_OK(tg_minimize(optimizer, total(tg_gather(table, LIST_OF(TG_INT32, row, row), 0))));
}

START_TEST(a_step_takes_no_memory_for_the_other_rows)
{
    tg_tensor *table = tg_variable(tg_zeros(every_float_dtype[_i], TG_DIMS(10000, 2)));
    tg_optimizer *sgd = tg_sgd(&table, 1, 0.25);
    tg_reset_peak_bytes();
    size_t before = tg_live_bytes();
    step_on_row(sgd, table, 9998);
    ck_assert_uint_lt(tg_peak_bytes() - before, 4000); /* with the tape; the table has 40,000 or more */
    ASSERT_EXACTLY(tg_rows(table, 9997, 3), 0, 0, -0.5, -0.5, 0, 0);
    free_with_variables(sgd);
}
END_TEST

/* At step t, a row's first gradient moves it by rate (1 - b1) / (1 - b1^t) / sqrt((1 - b2) / (1 - b2^t)). */
START_TEST(a_lazy_adam_leaves_the_rows_that_it_did_not_read)
{
    tg_tensor *table = tg_variable(tg_zeros(TG_FLOAT64, TG_DIMS(3)));
    tg_optimizer *adam = tg_adam(&table, 1, 1);
    ASSERT_OK(tg_optimizer_set_lazy(adam, true));
    step_on_row(adam, table, 0);
    step_on_row(adam, table, 2);
    ASSERT_CLOSE(table, 1e-6, 0, -1, 0, -sqrt(1.999) / 1.9);

    tg_optimizer *lbfgs = tg_lbfgs(&table, 1, 1);
    ASSERT_FAILS_WITH(tg_optimizer_set_lazy(lbfgs, true), TG_ERROR_ARGUMENT, "cannot be lazy");
    tg_optimizer_free(lbfgs);
    free_with_variables(adam);
}
END_TEST

START_TEST(a_lookup_of_nothing_is_a_step_that_changes_nothing)
{
    tg_tensor *table = tg_variable(TG_VECTOR(1, 2));
    tg_optimizer *sgd = tg_sgd(&table, 1, 1);
    tg_tape_begin();
    ASSERT_OK(tg_minimize(sgd, total(tg_gather(table, tg_zeros(TG_INT32, TG_DIMS(0)), 0))));
    ASSERT_EXACTLY(table, 1, 2);
    free_with_variables(sgd);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_step_is_the_one_that_dense_gradients_give, 0, COUNT(methods) * COUNT(dtypes));
    ADD_FOR_ROWS(a_step_takes_no_memory_for_the_other_rows, every_float_dtype);
    tcase_add_test(cases, a_lazy_adam_leaves_the_rows_that_it_did_not_read);
    tcase_add_test(cases, a_lookup_of_nothing_is_a_step_that_changes_nothing);
}
