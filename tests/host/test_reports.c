/* How often the error handler hears of a failure, in cases that calls/ cannot make. */
#include "tests/helpers/support.h"

static void count_call(tg_status status, const char *message, void *calls)
{
    (void)status;
    (void)message;
    ++*(int *)calls;
}

START_TEST(a_muted_error_is_set_but_not_reported)
{
    int calls = 0;
    tg_set_error_handler(count_call, &calls);
    ck_assert(!tg_mute_error_handler(true));
    ASSERT_NULL_WITH(tg_plot_new(NULL), TG_ERROR_ARGUMENT, "'title'");
    ck_assert(tg_mute_error_handler(false) && calls == 0);
    ASSERT_NULL_WITH(tg_plot_new(NULL), TG_ERROR_ARGUMENT, "'title'");
    ck_assert_int_eq(calls, 1);
    tg_set_error_handler(NULL, NULL);
}
END_TEST

START_TEST(a_call_with_several_results_stops_at_the_first_that_lacks_memory)
{
    tg_tensor *x = tg_zeros(TG_FLOAT64, TG_DIMS(4, 64)), *xs[] = {x, x, x}, *train[3], *test[3];
    tg_generator *generator = tg_generator_new(1);
    tg_batcher *batcher = tg_batcher_shuffled(generator, xs, 3, 2);
    int calls = 0;
    tg_set_error_handler(count_call, &calls);
    tg_set_memory_limit(tg_live_bytes() + 256); /* room for the indices, but not for a row */
    ASSERT_FAILS_WITH(tg_batcher_next(batcher, train, 3), TG_ERROR_MEMORY, "memory");
    ASSERT_FAILS_WITH(tg_train_test_split(generator, xs, 3, 0.5, train, test), TG_ERROR_MEMORY, "memory");
    ck_assert_int_eq(calls, 2);
    tg_set_memory_limit(SIZE_MAX);
    tg_set_error_handler(NULL, NULL);
    tg_batcher_free(batcher);
    tg_generator_free(generator);
}
END_TEST

#ifdef HAS_IO
START_TEST(a_scale_that_a_file_gets_wrong_is_one_failure)
{
    const char *path = SCRATCH "/bad_scale";
    const char header[] = "{\"__metadata__\":{\"tapegrad.quantization.x\":\"qint8 -1 0\"},"
                          "\"x\":{\"dtype\":\"I8\",\"shape\":[0],\"data_offsets\":[0,0]}}";
    FILE *file = fopen(path, "w");
    ck_assert(file && fwrite(&(uint64_t){sizeof header - 1}, 8, 1, file) && fputs(header, file) >= 0 &&
              fclose(file) == 0);
    int calls = 0;
    tg_set_error_handler(count_call, &calls);
    ASSERT_NULL_WITH(tg_load_named(path, "x"), TG_ERROR_FORMAT, "no dtype, scale and offset");
    ck_assert_int_eq(calls, 1);
    tg_set_error_handler(NULL, NULL);
    remove(path);
}
END_TEST
#endif

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_muted_error_is_set_but_not_reported);
    tcase_add_test(cases, a_call_with_several_results_stops_at_the_first_that_lacks_memory);
#ifdef HAS_IO
    tcase_add_test(cases, a_scale_that_a_file_gets_wrong_is_one_failure);
#endif
}
