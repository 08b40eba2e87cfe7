/* Every public function, with each bad argument and with each allocation refused. */
#include <signal.h>
#include <string.h>

#include "tests/host/calls/probe.h"
#include "tests/host/traps.h"

static void (*const groups[])(void) = {
    call_runtime,    call_tensors,    call_elementwise,    call_activations, call_shapes,
    call_reductions, call_products,   call_linear_algebra, call_fourier,     call_images,
    call_layers,     call_gradients,  call_programs,       call_registry,    call_random,
    call_data,       call_optimizers, call_progress,       call_models,      call_nn,
    call_solvers,
#ifdef HAS_IO
    call_files,      call_exchange,
#endif
};

START_TEST(a_bad_argument_is_an_error_that_names_function_and_cause)
{
    ck_assert_int_eq(probe(groups[_i], BAD_ARGUMENTS), 0);
}
END_TEST

START_TEST(a_refused_allocation_is_an_error_and_no_leak) { ck_assert_int_eq(probe(groups[_i], NO_MEMORY), 0); }
END_TEST

START_TEST(a_valid_call_neither_traps_nor_raises_a_floating_point_exception)
{
    begin_trapping();
    ck_assert_int_eq(probe(groups[_i], NO_FAULT), 0);
    ck_assert_int_eq(end_trapping(), 0);
}
END_TEST

START_TEST(abort_on_error_aborts_even_without_a_message)
{
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    tg_abort_on_error(TG_ERROR_SHAPE, NULL, NULL);
}
END_TEST

START_TEST(no_exported_function_is_left_out)
{
    for (int i = 0; i < COUNT(groups); i++) ck_assert_int_eq(probe(groups[i], NO_FAULT), 0);
    FILE *exports = fopen(EXPORTS, "r");
    ck_assert_ptr_nonnull(exports);
    int count = 0, missing = 0, for_companions = 0;
    for (char name[128]; fscanf(exports, "%127s", name) == 1; count++) {
        for_companions += strncmp(name, "tgi_", 4) == 0;
        /* The sanitizers add exports of their own. */
        if (strncmp(name, "tg_", 3) != 0 || was_probed(name) || strcmp(name, "tg_abort_on_error") == 0)
            continue;
        /* One macro makes these, and the tests that walk the registry reach each new one. */
        if (tg_is_activation(name + 3)) continue;
        fprintf(stderr, "%s needs a line in tests/host/calls/\n", name);
        missing++;
    }
    fclose(exports);
    ck_assert_int_gt(count, 0);
    ck_assert_int_eq(missing, 0);
    ck_assert_int_le(for_companions, 19); /* those marked COMPANION_API */
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_bad_argument_is_an_error_that_names_function_and_cause, 0, COUNT(groups));
    tcase_add_loop_test(cases, a_refused_allocation_is_an_error_and_no_leak, 0, COUNT(groups));
    ADD_FOR_ROWS(a_valid_call_neither_traps_nor_raises_a_floating_point_exception, groups);
    tcase_add_test_raise_signal(cases, abort_on_error_aborts_even_without_a_message, SIGABRT);
    tcase_add_test(cases, no_exported_function_is_left_out);
}
