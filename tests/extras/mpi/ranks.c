/* Runs on two ranks, each of which goes through every case. */
#include <stdlib.h>
#include <string.h>
#include <tapegrad/mpi.h>

#include "tests/train/optimizers/problems.h"

static int rank;
static int all_reduces, handler_calls;
static bool is_mpi_broken;

/* MPI's profiling interface lets a program stand in front of any of its functions. */
int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    all_reduces++;
    return is_mpi_broken ? MPI_ERR_OTHER : PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

static void assert_same_on_both_ranks(tg_tensor *x)
{
    tg_tensor *first = tg_variable(x);
    ASSERT_OK(tg_mpi_broadcast(&first, 1, 0, MPI_COMM_WORLD));
    ASSERT_COPY(x, first);
    tg_dispose(first);
}

START_TEST(a_broadcast_gives_the_roots_values)
{
    tg_tensor *w[] = {tg_variable(TG_VECTOR(rank, 5 * rank)), tg_variable(LIST_OF(TG_INT64, 7 + rank))};
    tg_tensor *clone = tg_clone(w[0]);
    ASSERT_OK(tg_mpi_broadcast(w, 2, 1, MPI_COMM_WORLD));
    ASSERT_EXACTLY(w[0], 1, 5);
    ASSERT_EXACTLY(w[1], 8);
    ASSERT_EXACTLY(clone, rank, 5 * rank);
    for (int i = 0; i < 2; i++) tg_dispose(w[i]);
}
END_TEST

static tg_tensor *loss_of(tg_tensor *const *w, tg_tensor *x)
{
    tg_tape_begin();
    return tg_mean_squared_error(tg_dense(tg_dense(x, w[0], w[1], "tanh"), w[2], TG_NO_TENSOR, "identity"),
                                 tg_sin(x));
}

START_TEST(two_ranks_match_one_on_the_doubled_batch)
{
    enum { BATCH = 8, STEPS = 20 };
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    const tg_dims shapes[] = {TG_DIMS(3, 7), TG_DIMS(7), TG_DIMS(7, 3)};
    tg_tensor *shared[3], *alone[3];
    for (int i = 0; i < 3; i++) {
        shared[i] = tg_variable(drawn_tensor(dtype, shapes[i], -1, 1));
        alone[i] = tg_variable(shared[i]);
    }
    /* Unlike Adam, SGD shows a gradient of the wrong size. */
    tg_optimizer *sgd = tg_sgd_with(shared, 3, 0.05, 0.9, 0, 0, false);
    tg_optimizer *reference = tg_sgd_with(alone, 3, 0.05, 0.9, 0, 0, false);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    all_reduces = 0;
    for (int step = 0; step < STEPS; step++) {
        tg_tensor *x = drawn_tensor(dtype, TG_DIMS(2, BATCH, 3), -2, 2);
        ASSERT_OK(tg_minimize(reference, loss_of(alone, x)));
        ASSERT_OK(tg_mpi_minimize(together, loss_of(shared, tg_rows(x, rank, 1))));
    }
    ck_assert_int_eq(all_reduces, STEPS);
    for (int i = 0; i < 3; i++) {
        ASSERT_NOTHING_WRONG(wrong_tensor(shared[i], alone[i], 0, _i ? 1e-14 : 2e-6));
        assert_same_on_both_ranks(shared[i]);
    }
    tg_mpi_optimizer_free(together);
    free_with_variables(sgd);
    free_with_variables(reference);
}
END_TEST

START_TEST(mixed_dtypes_and_unconnected_variables_average)
{
    tg_tensor *w[] = {tg_variable(LIST_OF(TG_COMPLEX64, 0, 0)), tg_variable(LIST_OF(TG_FLOAT16, 0)),
                      tg_variable(LIST_OF(_i ? TG_FLOAT64 : TG_FLOAT32, 0)), tg_variable(TG_VECTOR(9))};
    tg_tensor *gradients[] = {LIST_OF(TG_COMPLEX64, rank, 4), LIST_OF(TG_FLOAT16, 60000),
                              rank ? tg_ones_like(w[2]) : TG_NO_TENSOR, TG_NO_TENSOR};
    tg_optimizer *sgd = tg_sgd(w, 4, 1);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    ASSERT_FAILS_WITH(tg_mpi_apply_gradients(together, gradients, 4), TG_ERROR_GRADIENT, "variable number 3");
    ASSERT_OK(tg_optimizer_set_skip_unconnected(sgd, true));
    ASSERT_OK(tg_mpi_apply_gradients(together, gradients, 4));
    ASSERT_EXACTLY(w[0], -0.5, -4);
    ASSERT_EXACTLY(w[1], -60000);
    ASSERT_EXACTLY(w[2], -0.5);
    ASSERT_EXACTLY(w[3], 9);
    tg_mpi_optimizer_free(together);
    free_with_variables(sgd);
}
END_TEST

static void count_call(tg_status status, const char *message, void *context)
{
    (void)status;
    (void)message;
    (void)context;
    handler_calls++;
}

/* The handler heard of it once, and the first function that the message names is one of this library's. */
static void assert_failed(tg_status result, tg_status status, const char *text)
{
    const char *name = strstr(tg_error_message(), "tg_");
    ck_assert_msg(name && strncmp(name, "tg_mpi_", 7) == 0 && !strstr(name, ": tg_"), "%s", tg_error_message());
    ASSERT_FAILS_WITH(result, status, text);
    ck_assert_int_eq(handler_calls, 1);
    handler_calls = 0;
}

/* Rank 1 made the mistake. */
static void assert_both_failed(tg_status result, tg_status status, const char *text)
{
    assert_failed(result, rank ? status : TG_ERROR_ARGUMENT, rank ? text : "another rank failed");
}

static void assert_no_tape(void)
{
    ASSERT_NO_TAPE();
    handler_calls = 0;
}

START_TEST(one_ranks_bad_step_fails_both)
{
    tg_set_error_handler(count_call, NULL); /* for the later cases too */
    tg_tensor *w = tg_variable(TG_VECTOR(1, 2)), *stale = tg_clone(w);
    tg_dispose(stale);
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    const struct {
        tg_tensor *tensor;
        tg_status status;
    } rows[] = {{NULL, TG_ERROR_ARGUMENT},
                {stale, TG_ERROR_ARGUMENT},
                {TG_VECTOR(1, 2, 3), TG_ERROR_SHAPE},
                {LIST_OF(TG_INT32, 1), TG_ERROR_DTYPE},
                {LIST_OF(TG_COMPLEX64, 1, 2), TG_ERROR_DTYPE}};
    for (int i = 0; i < COUNT(rows); i++) {
        tg_tape_begin();
        assert_both_failed(tg_mpi_minimize(together, rank ? rows[i].tensor : total(w)), rows[i].status,
                           "'loss'");
        assert_no_tape();
        assert_both_failed(tg_mpi_apply_gradients(together, rank ? &rows[i].tensor : &w, 1), rows[i].status,
                           "'gradients'");
    }
    assert_both_failed(tg_mpi_apply_gradients(together, &w, 1 + rank), TG_ERROR_ARGUMENT,
                       "must hold 1 tensors");
    ASSERT_OK(tg_optimizer_set_require_finite(sgd, true));
    assert_failed(tg_mpi_apply_gradients(together, (tg_tensor *[]){TG_VECTOR(0, rank ? NAN : 0)}, 1),
                  TG_ERROR_NUMERIC, "a NaN");
    ASSERT_EXACTLY(w, 1, 2);

    tg_tape_begin();
    ASSERT_OK(tg_mpi_minimize(together, total(w)));
    ASSERT_EXACTLY(w, 0, 1);
    tg_mpi_optimizer_free(together);
    free_with_variables(sgd);
}
END_TEST

START_TEST(one_ranks_sums_or_freed_optimizer_fail_both)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1, 2));
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    tg_tape_begin();
    ASSERT_OK(tg_accumulate(sgd, total(w), 1));
    if (rank == 0) ASSERT_OK(tg_discard_accumulated(sgd));
    assert_both_failed(tg_mpi_apply_gradients(together, &w, 1), TG_ERROR_ARGUMENT, "accumulated gradients");
    if (rank) tg_optimizer_free(sgd);
    tg_tape_begin();
    assert_both_failed(tg_mpi_minimize(together, total(w)), TG_ERROR_ARGUMENT, "it is freed");
    ASSERT_EXACTLY(w, 1, 2);
    tg_mpi_optimizer_free(together);
    tg_optimizer_free(sgd);
    tg_dispose(w);
}
END_TEST

START_TEST(a_bad_handle_a_missing_tape_and_a_failure_of_mpi_are_errors)
{
    tg_tensor *w = tg_variable(TG_VECTOR(1));
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    assert_failed(tg_mpi_minimize(together, w), TG_ERROR_GRADIENT, "tape");
    is_mpi_broken = true;
    assert_failed(tg_mpi_apply_gradients(together, &w, 1), TG_ERROR_COMMUNICATION, "MPI failed");
    is_mpi_broken = false;

    for (int i = 0; i < 2; i++) tg_mpi_optimizer_free(together);
    assert_failed(tg_mpi_minimize(together, w), TG_ERROR_ARGUMENT, "it is freed");
    assert_failed(tg_mpi_apply_gradients(together, &w, 1), TG_ERROR_ARGUMENT, "it is freed");
    assert_failed(tg_mpi_apply_gradients((void *)sgd, &w, 1), TG_ERROR_ARGUMENT, "got a tg_optimizer");
    assert_failed(tg_mpi_apply_gradients((void *)&w, &w, 1), TG_ERROR_ARGUMENT, "never was");
    free_with_variables(sgd);
    ck_assert_ptr_null(tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD));
    assert_failed(tg_error(), TG_ERROR_ARGUMENT, "it is freed");
}
END_TEST

START_TEST(ranks_that_disagree_fail_together)
{
    tg_tensor *w = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(2 + rank, 3 - rank))),
              *same = tg_variable(TG_VECTOR(1));
    tg_tensor *text = tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"a"});
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    assert_failed(tg_mpi_broadcast(&w, 1, 0, MPI_COMM_WORLD), TG_ERROR_SHAPE, "the ranks differ");
    assert_failed(tg_mpi_broadcast(&same, 1, rank, MPI_COMM_WORLD), TG_ERROR_SHAPE, "'root'");
    assert_both_failed(tg_mpi_broadcast(&same, 1, 2 * rank, MPI_COMM_WORLD), TG_ERROR_ARGUMENT,
                       "'root' must be 0 to 1");
    assert_both_failed(tg_mpi_broadcast(&same, 1 - rank, 0, MPI_COMM_WORLD), TG_ERROR_ARGUMENT, "'count'");
    assert_both_failed(tg_mpi_broadcast(rank ? NULL : &same, 1, 0, MPI_COMM_WORLD), TG_ERROR_ARGUMENT,
                       "'tensors'");
    assert_both_failed(tg_mpi_broadcast(rank ? &text : &same, 1, 0, MPI_COMM_WORLD), TG_ERROR_DTYPE, "string");
    assert_failed(tg_mpi_broadcast(&same, 1, 0, MPI_COMM_NULL), TG_ERROR_ARGUMENT, "MPI_COMM_NULL");

    ck_assert_ptr_null(tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD));
    assert_failed(tg_error(), TG_ERROR_SHAPE, "the ranks differ");
    ck_assert_ptr_null(tg_mpi_optimizer_new(rank ? NULL : sgd, MPI_COMM_WORLD));
    assert_both_failed(tg_error(), TG_ERROR_ARGUMENT, "'optimizer'");
    if (rank) tg_set_memory_limit(0);
    ck_assert_ptr_null(tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD));
    tg_set_memory_limit(SIZE_MAX);
    assert_both_failed(tg_error(), TG_ERROR_MEMORY, "memory");

    tg_tape_begin();
    assert_failed(tg_mpi_minimize(NULL, total(w)), TG_ERROR_ARGUMENT, "'optimizer'");
    assert_no_tape();
    tg_mpi_optimizer_free(NULL);
    tg_dispose(same);
    free_with_variables(sgd);
}
END_TEST

START_TEST(calls_fail_once_mpi_is_finalized)
{
    MPI_Finalize();
    assert_failed(tg_mpi_broadcast(NULL, 1, 0, MPI_COMM_WORLD), TG_ERROR_ARGUMENT,
                  "between MPI_Init and MPI_Finalize");
}
END_TEST

void add_tests(TCase *cases)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setenv("CK_FORK", "no", 1);
    if (rank > 0) unsetenv("CK_TAP_LOG_FILE_NAME"); /* its failures still show in the exit status */

    tcase_add_test(cases, a_broadcast_gives_the_roots_values);
    tcase_add_loop_test(cases, two_ranks_match_one_on_the_doubled_batch, 0, 2);
    tcase_add_loop_test(cases, mixed_dtypes_and_unconnected_variables_average, 0, 2);
    tcase_add_test(cases, one_ranks_bad_step_fails_both);
    tcase_add_test(cases, one_ranks_sums_or_freed_optimizer_fail_both);
    tcase_add_test(cases, a_bad_handle_a_missing_tape_and_a_failure_of_mpi_are_errors);
    tcase_add_test(cases, ranks_that_disagree_fail_together);
    tcase_add_test(cases, calls_fail_once_mpi_is_finalized);
}
