/* Mini-batches, and the train and test split. */
#include <math.h>

#include "tests/ops/random/seeded.h"

enum { ROWS = 23, BATCH_SIZE = 5, LENGTH = 5 };

static tg_tensor *features_of(tg_tensor *ids) { return tg_mul(tg_expand_dims(ids, 1), TG_VECTOR(1, -10)); }
static tg_tensor *all_ids(void) { return tg_range(TG_INT32, 0, ROWS, 1); }
static tg_tensor *sorted(tg_tensor *x) { return tg_gather(x, tg_argsort(x, 0, false), 0); }

/* Each row's number, and features that follow from it. */
#define DATA_SET ((tg_tensor *[]){all_ids(), features_of(all_ids())})

/* The ids in the next batches, whose features must have stayed with them. */
static tg_tensor *next_ids(tg_batcher *batcher, int batches)
{
    tg_tensor *ids = tg_zeros(TG_INT32, TG_DIMS(0));
    for (int i = 0; i < batches; i++) {
        tg_tensor *batch[2];
        ASSERT_OK(tg_batcher_next(batcher, batch, 2));
        ASSERT_COPY(batch[1], features_of(batch[0]));
        ids = tg_concat((tg_tensor *[]){ids, batch[0]}, 2, 0);
    }
    return ids;
}

START_TEST(each_epoch_has_every_row_once_in_a_new_order)
{
    tg_scope_begin();
    tg_batcher *batcher = tg_batcher_shuffled(SEEDED(1), DATA_SET, 2, BATCH_SIZE);
    tg_scope_end(); /* the batcher outlives the tensors */
    ck_assert_int_eq(tg_batcher_length(batcher), LENGTH);
    tg_tensor *first = next_ids(batcher, LENGTH), *second = next_ids(batcher, LENGTH);
    ASSERT_COPY(sorted(first), all_ids());
    ASSERT_COPY(sorted(second), all_ids());
    ck_assert(wrong_copy(first, all_ids()) && wrong_copy(first, second));
    for (int i = 0; i < LENGTH; i++) ck_assert_int_eq(tg_size(next_ids(batcher, 1)), i < 4 ? BATCH_SIZE : 3);
    tg_batcher_free(batcher);
}
END_TEST

START_TEST(batches_in_order_share_the_buffer_and_keep_the_old_values)
{
    tg_tensor *x = tg_variable(TG_VECTOR(1, 2, 3)), *batch = NULL;
    tg_batcher *batcher = tg_batcher_in_order(&x, 1, 2);
    ASSERT_OK(tg_batcher_next(batcher, &batch, 1));
    ck_assert_ptr_eq(tg_data(batch), tg_data(x));
    ASSERT_OK(tg_assign(x, TG_VECTOR(7, 8, 9)));
    ASSERT_OK(tg_batcher_next(batcher, &batch, 1));
    ASSERT_EXACTLY(batch, 3);
    ASSERT_OK(tg_batcher_next(batcher, &batch, 1));
    ASSERT_EXACTLY(batch, 1, 2);
    tg_batcher_free(batcher);
    tg_dispose(x);
}
END_TEST

START_TEST(a_batch_can_be_all_the_data_and_passes_gradients)
{
    tg_tensor *xs[] = {TG_VECTOR(1, 2, 3),
                       tg_from_data(TG_STRING, TG_DIMS(3), (const char *[]){"1", "2", "3"})};
    tg_batcher *batcher = tg_batcher_shuffled(SEEDED(1), xs, 2, INT64_MAX);
    ck_assert_int_eq(tg_batcher_length(batcher), 1);
    tg_tensor *batch[2];
    tg_tape_begin();
    ASSERT_OK(tg_batcher_next(batcher, batch, 2));
    ASSERT_EXACTLY(backward_by(tg_square(batch[0]), xs[0]), 2, 4, 6);
    const char *const *names = tg_data(batch[1]);
    for (int i = 0; i < 3; i++) ck_assert_double_eq(names[i][0] - '0', elements_of(batch[0])[i]);
    tg_batcher_free(batcher);
}
END_TEST

START_TEST(a_restored_state_gives_the_same_batches)
{
    tg_generator *g = SEEDED(1);
    tg_batcher *first = tg_batcher_shuffled(g, DATA_SET, 2, BATCH_SIZE);
    tg_batcher *second = tg_batcher_shuffled(g, DATA_SET, 2, BATCH_SIZE);
    ck_assert_ptr_nonnull(wrong_copy(next_ids(first, 1), next_ids(second, 1)));
    next_ids(first, _i);
    tg_batcher_state state = {0};
    ASSERT_OK(tg_batcher_get_state(first, &state));
    ck_assert(state.rows == ROWS && state.batch_size == BATCH_SIZE && state.position == 1 + _i);
    ASSERT_OK(tg_batcher_set_state(second, &state));
    ASSERT_COPY(next_ids(second, 12), next_ids(first, 12));
    tg_batcher_free(first);
    tg_batcher_free(second);
}
END_TEST

START_TEST(a_state_for_other_data_is_refused)
{
    tg_batcher *batcher = tg_batcher_in_order(DATA_SET, 2, BATCH_SIZE);
    ASSERT_FAILS_WITH(tg_batcher_set_state(batcher, &(tg_batcher_state){24, BATCH_SIZE, 0, 1}),
                      TG_ERROR_ARGUMENT, "24 rows");
    ASSERT_FAILS_WITH(tg_batcher_set_state(batcher, &(tg_batcher_state){ROWS, 6, 0, 1}), TG_ERROR_ARGUMENT,
                      "batches of 6");
    ASSERT_FAILS_WITH(tg_batcher_set_state(batcher, &(tg_batcher_state){ROWS, BATCH_SIZE, 0, -1}),
                      TG_ERROR_ARGUMENT, "position");
    ASSERT_FAILS_WITH(tg_batcher_get_state(batcher, NULL), TG_ERROR_ARGUMENT, "'state'");
    ASSERT_FAILS_WITH(tg_batcher_set_state(NULL, NULL), TG_ERROR_ARGUMENT, "'batcher'");
    ASSERT_EXACTLY(next_ids(batcher, 1), 0, 1, 2, 3, 4);

    ASSERT_OK(tg_batcher_set_state(batcher, &(tg_batcher_state){ROWS, BATCH_SIZE, 0, INT64_MAX}));
    ck_assert_int_eq(tg_size(next_ids(batcher, 2)), 10); /* the position does not overflow */
    tg_batcher_free(batcher);
}
END_TEST

START_TEST(bad_data_sets_are_refused)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *x = TG_VECTOR(1, 2), *stale = TG_VECTOR(1, 2), *scalar = tg_scalar(1), *empty = tg_rows(x, 0, 0);
    tg_dispose(stale);
    ASSERT_NULL_WITH(tg_batcher_shuffled(NULL, &x, 1, 1), TG_ERROR_ARGUMENT, "'generator'");
    ASSERT_NULL_WITH(tg_batcher_shuffled(g, NULL, 1, 1), TG_ERROR_ARGUMENT, "'xs'");
    ASSERT_NULL_WITH(tg_batcher_shuffled(g, &x, 0, 1), TG_ERROR_ARGUMENT, "at least 1");
    ASSERT_NULL_WITH(tg_batcher_shuffled(g, &x, 1, 0), TG_ERROR_ARGUMENT, "'batch_size'");
    ASSERT_NULL_WITH(tg_batcher_in_order(&stale, 1, 1), TG_ERROR_ARGUMENT, "disposed");
    ASSERT_NULL_WITH(tg_batcher_in_order(&scalar, 1, 1), TG_ERROR_SHAPE, "must be rows");
    ASSERT_NULL_WITH(tg_batcher_in_order(&empty, 1, 1), TG_ERROR_SHAPE, "must be rows");
    ASSERT_NULL_WITH(tg_batcher_in_order((tg_tensor *[]){x, all_ids()}, 2, 1), TG_ERROR_SHAPE,
                     "xs[1] has shape [23]");
    ck_assert_uint_eq(state_of(g), 1);

    tg_batcher *batcher = tg_batcher_in_order(DATA_SET, 2, BATCH_SIZE);
    ASSERT_FAILS_WITH(tg_batcher_next(batcher, &x, 1), TG_ERROR_ARGUMENT, "the count of 'batch'");
    ck_assert_ptr_null(x);
    ASSERT_FAILS_WITH(tg_batcher_next(batcher, NULL, 2), TG_ERROR_ARGUMENT, "'batch'");
    ck_assert_int_eq(tg_batcher_length(NULL), -1);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "'batcher'");
    tg_batcher_free(batcher);
    tg_batcher_free(NULL);
}
END_TEST

START_TEST(a_split_gives_each_row_to_one_side)
{
    tg_generator *g = SEEDED(1);
    tg_tensor **train = DATA_SET, *test[2], *other[2];
    ASSERT_OK(tg_train_test_split(g, train, 2, 0.25, train, test)); /* over its own input */
    ASSERT_SHAPE(test[0], TG_INT32, TG_DIMS(6));                    /* 5.75 rows */
    ASSERT_COPY(sorted(tg_concat((tg_tensor *[]){train[0], test[0]}, 2, 0)), all_ids());
    ASSERT_COPY(train[1], features_of(train[0]));
    ASSERT_COPY(test[1], features_of(test[0]));
    ASSERT_OK(tg_train_test_split(g, DATA_SET, 2, 0.25, train, other));
    ck_assert_ptr_nonnull(wrong_copy(sorted(other[0]), sorted(test[0])));
}
END_TEST

START_TEST(a_split_needs_rows_on_each_side)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *x = all_ids(), *train = x, *test = x;
    const double fractions[] = {0, 0.02, 0.98, 1, -0.5, NAN, INFINITY};
    for (int i = 0; i < COUNT(fractions); i++)
        ASSERT_FAILS_WITH(tg_train_test_split(g, &x, 1, fractions[i], &train, &test), TG_ERROR_ARGUMENT,
                          "'test_fraction'");
    ck_assert(!train && !test && state_of(g) == 1);
    ASSERT_FAILS_WITH(tg_train_test_split(g, &x, 1, 0.5, &train, NULL), TG_ERROR_ARGUMENT, "'test'");
    ASSERT_FAILS_WITH(tg_train_test_split(g, &x, -1, 0.5, &train, &test), TG_ERROR_ARGUMENT, "'xs'");
}
END_TEST

START_TEST(a_short_last_batch_can_be_dropped)
{
    tg_tensor *x = TG_VECTOR(1, 2, 3, 4, 5), *batch = NULL;
    tg_batcher *batcher = tg_batcher_in_order(&x, 1, 2), *too_large = tg_batcher_in_order(&x, 1, 6);
    ASSERT_OK(tg_batcher_drop_last(batcher));
    ck_assert_int_eq(tg_batcher_length(batcher), 2);
    for (int i = 0; i < 5; i++) {
        ASSERT_OK(tg_batcher_next(batcher, &batch, 1));
        ASSERT_EXACTLY(batch, i % 2 ? 3 : 1, i % 2 ? 4 : 2);
    }
    ASSERT_FAILS_WITH(tg_batcher_drop_last(batcher), TG_ERROR_ARGUMENT, "before the first");
    ASSERT_FAILS_WITH(tg_batcher_drop_last(too_large), TG_ERROR_ARGUMENT, "do not fill a batch of 6");
    tg_batcher_free(batcher);
    tg_batcher_free(too_large);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, each_epoch_has_every_row_once_in_a_new_order);
    tcase_add_test(cases, batches_in_order_share_the_buffer_and_keep_the_old_values);
    tcase_add_test(cases, a_batch_can_be_all_the_data_and_passes_gradients);
    tcase_add_loop_test(cases, a_restored_state_gives_the_same_batches, 2, 7);
    tcase_add_test(cases, a_state_for_other_data_is_refused);
    tcase_add_test(cases, bad_data_sets_are_refused);
    tcase_add_test(cases, a_split_gives_each_row_to_one_side);
    tcase_add_test(cases, a_split_needs_rows_on_each_side);
    tcase_add_test(cases, a_short_last_batch_can_be_dropped);
}
