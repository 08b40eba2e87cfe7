/* The handles of objects. calls/ tries each function with bad handles. */
#include "runtime/platform/base.h"
#include "tests/helpers/support.h"

enum { MANY = 1000 };

START_TEST(a_freed_handle_never_comes_back)
{
    static tg_generator *generators[MANY];
    for (int i = 0; i < MANY; i++) {
        generators[i] = tg_generator_new((uint64_t)i);
        for (int j = 0; j < i; j++) ck_assert(generators[j] != generators[i]);
        if (i % 3) tg_generator_free(generators[i]);
    }
    for (int i = 0; i < MANY; i++) {
        uint64_t state = 0;
        if (i % 3) {
            ASSERT_FAILS_WITH(tg_generator_get_state(generators[i], &state), TG_ERROR_ARGUMENT,
                              "Argument 'generator' passed to 'tg_generator_get_state' must be a tg_generator, "
                              "but got a stale handle: it is freed");
        } else {
            ASSERT_OK(tg_generator_get_state(generators[i], &state));
            ck_assert_uint_eq(state, i);
        }
        tg_generator_free(generators[i]);
    }
}
END_TEST

START_TEST(freeing_an_object_as_another_kind_leaves_it_alive)
{
    tg_generator *generator = tg_generator_new(1);
    tg_plot_free((tg_plot *)generator);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "must be a tg_plot, but got a tg_generator");
    tg_dispose((tg_tensor *)generator);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "never was one");
    ASSERT_OK(tg_generator_set_state(generator, 2));
    tg_generator_free(generator);
}
END_TEST

START_TEST(running_out_of_handles_is_an_error_until_one_is_freed)
{
    enum { MOST = (1 << (HAS_WIDE_POINTERS ? 20 : 14)) - 1 };
    static tg_generator *generators[MOST];
    int made = 0;
    for (int i = 0; i < MOST; i++) made += (generators[i] = tg_generator_new(0)) != NULL;
    ck_assert_int_eq(made, MOST);
    tg_tensor *w = tg_variable(TG_VECTOR(1));
    ASSERT_NULL_WITH(tg_generator_new(0), TG_ERROR_MEMORY, "tg_generator_new: out of handles");
    ASSERT_NULL_WITH(tg_adam(&w, 1, 1), TG_ERROR_MEMORY, "tg_adam: out of handles");
    ASSERT_NULL_WITH(tg_batcher_in_order(&w, 1, 1), TG_ERROR_MEMORY, "out of handles");
    for (int i = 0; i < MOST; i++) tg_generator_free(generators[i]);
    tg_optimizer_free(tg_adam(&w, 1, 1));
    tg_dispose(w);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_freed_handle_never_comes_back);
    tcase_add_test(cases, freeing_an_object_as_another_kind_leaves_it_alive);
    tcase_add_test(cases, running_out_of_handles_is_an_error_until_one_is_freed);
}
