/* The host's threads and processes. ./dev tsan runs these under ThreadSanitizer. */
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/helpers/support.h"
#include "tests/host/model.h"

enum { THREADS = 8, LARGE = 1 << 18 /* elements, which the pool shares out */ };

struct worker {
    int number;
    tg_tensor *shared;
    uint64_t result;
};

static void run_workers(void *(*work)(void *), struct worker *workers, tg_tensor *shared)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){i, shared, 0};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}

static tg_tensor *negate(tg_frame *frame) { return tg_neg(frame->inputs[0]); }

/* Registers a copy of tanh's kernel and selects it, while other threads run tanh. */
static tg_status select_new_kernel(const char *alias)
{
    const tg_kernel *found = NULL;
    if (tg_find_kernels("tanh", tg_target(), TG_FLOAT32, NULL, "def", &found, 1) != 1) return TG_ERROR_ARGUMENT;
    tg_kernel copy = *found;
    copy.alias = alias;
    if (tg_register_kernel(&copy) ||
        tg_find_kernels("tanh", tg_target(), TG_FLOAT32, NULL, alias, &found, 1) != 1)
        return TG_ERROR_ARGUMENT;
    return tg_select_kernel(found);
}

/* Registers an activation, an op and a kernel under new names, and runs x through them and through the pool. */
static tg_tensor *through_new_ops(tg_tensor *x, int number)
{
    static _Atomic int names;
    char activation[32], op[32];
    snprintf(activation, sizeof activation, "sine_%d", names++);
    snprintf(op, sizeof op, "negate_%d", names++);
    if (select_new_kernel(op) ||
        tg_register_activation(&(tg_activation_definition){activation, .value = sin}) ||
        tg_register_op(&(tg_op_definition){op, (const char *[]){"x"}, 1, .forward = negate}))
        return NULL;
    x = tg_activate(x, activation);
    return tg_add(tg_call(op, &x, 1, NULL, 0),
                  tg_mean(tg_tanh(tg_fill(TG_FLOAT32, TG_DIMS(LARGE), number)), TG_ALL_AXES));
}

/* Trains a model of its own, on what the shared weights make of its images. */
static void *train(void *context)
{
    struct worker *worker = context;
    for (int round = 0; round < 4; round++) {
        tg_scope_begin();
        tg_tape_begin();
        tg_tensor *images = tg_mul(some_images(8), worker->shared), *slope = NULL;
        tg_backward(images, TG_NO_TENSOR, &worker->shared, 1, &slope);
        uint64_t hash = hash_after_training(round, through_new_ops(tg_add(images, slope), worker->number));
        worker->result = hash && (round == 0 || worker->result) ? worker->result + hash : 0;
        tg_scope_end();
    }
    return NULL;
}

START_TEST(threads_that_train_share_weights_and_register_get_the_bits_of_one_alone)
{
    struct worker workers[THREADS];
    ASSERT_OK(tg_set_threads(3));
    tg_tensor *weights = tg_variable(some_images(1));
    run_workers(train, workers, weights);
    for (int i = 0; i < THREADS; i++) {
        struct worker alone = {i, weights, 0};
        train(&alone);
        ck_assert_uint_ne(alone.result, 0);
        ck_assert_uint_eq(workers[i].result, alone.result);
    }
    tg_dispose(weights);
}
END_TEST

static tg_status loss_and_slope(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct model *model = context;
    tg_tape_begin();
    outputs[0] = model_loss(model, *inputs);
    tg_backward(outputs[0], TG_NO_TENSOR, model->variables, 1, &outputs[1]);
    return tg_error();
}

static struct model shared_model;
static tg_program *shared_program;

/* Counts the runs that differ from a plain call. The threads' batches have three shapes, and so three plans. */
static void *run_shared_program(void *context)
{
    struct worker *worker = context;
    for (int round = 0; round < 50; round++) {
        tg_scope_begin();
        tg_tensor *images = tg_mul(some_images(2 + worker->number % 3), tg_scalar(1 + worker->number));
        tg_tensor *got[2], *expected[2];
        worker->result += tg_run(shared_program, &images, got) ||
                          loss_and_slope(&images, expected, &shared_model) ||
                          hash_of(got[0]) != hash_of(expected[0]) || hash_of(got[1]) != hash_of(expected[1]);
        tg_scope_end();
    }
    return NULL;
}

START_TEST(threads_that_run_one_program_each_get_their_own_results)
{
    struct worker workers[THREADS];
    shared_model = new_model(1);
    shared_program = tg_compile(loss_and_slope, &shared_model, 1, 2);
    run_workers(run_shared_program, workers, NULL);
    for (int i = 0; i < THREADS; i++) ck_assert_uint_eq(workers[i].result, 0);
    tg_program_free(shared_program);
    free_model(&shared_model);
}
END_TEST

static void *fail_and_read_back(void *context)
{
    struct worker *worker = context;
    char expected[16];
    snprintf(expected, sizeof expected, "thread %d", worker->number);
    for (int i = 0; i < 1000; i++) {
        tg_fail(TG_ERROR_SHAPE, "%s", expected);
        worker->result += strcmp(tg_error_message(), expected) != 0;
    }
    return NULL;
}

START_TEST(each_thread_has_its_own_error)
{
    struct worker workers[THREADS];
    run_workers(fail_and_read_back, workers, NULL);
    for (int i = 0; i < THREADS; i++) ck_assert_uint_eq(workers[i].result, 0);
    ck_assert_int_eq(tg_error(), TG_OK);
}
END_TEST

/* Each thread keeps taking the slots that the others have freed. */
static void *make_and_free_objects(void *context)
{
    struct worker *worker = context;
    for (uint64_t seed = (uint64_t)worker->number; seed < 10000; seed += THREADS) {
        uint64_t state = 0;
        tg_generator *generator = tg_generator_new(seed);
        worker->result += tg_generator_get_state(generator, &state) != TG_OK || state != seed;
        for (int i = 0; i < 2; i++) tg_generator_free(generator);
        worker->result += tg_generator_get_state(generator, &state) != TG_ERROR_ARGUMENT;
    }
    return NULL;
}

START_TEST(threads_never_get_each_others_objects)
{
    struct worker workers[THREADS];
    run_workers(make_and_free_objects, workers, NULL);
    for (int i = 0; i < THREADS; i++) ck_assert_uint_eq(workers[i].result, 0);
}
END_TEST

static tg_tensor *exit_thread(tg_tensor *x)
{
    tg_tanh(x);
    pthread_exit(NULL);
}

static void *leave_everything_open(void *context)
{
    struct worker *worker = context;
    for (int depth = 0; depth < 3; depth++) {
        tg_scope_begin();
        tg_tape_begin();
        tg_tanh(tg_square(worker->shared));
    }
    tg_tape_pause();
    worker->result = (uintptr_t)tg_keep(tg_neg(worker->shared));
    if (worker->number % 2) tg_grad(exit_thread, worker->shared, TG_NO_TENSOR);
    return NULL;
}

START_TEST(a_threads_exit_ends_its_scopes_and_tapes_but_not_what_it_kept)
{
    struct worker workers[THREADS];
    tg_tensor *x = TG_VECTOR(1, 2);
    size_t bytes = tg_live_bytes();
    run_workers(leave_everything_open, workers, x);
    ck_assert_uint_eq(tg_live_tensors(), 1 + THREADS);
    for (int i = 0; i < THREADS; i++) {
        ASSERT_EXACTLY((tg_tensor *)(uintptr_t)workers[i].result, -1, -2);
        tg_dispose((tg_tensor *)(uintptr_t)workers[i].result);
    }
    ck_assert_uint_eq(tg_live_bytes(), bytes);
}
END_TEST

static uint64_t hash_from_pool(void)
{
    tg_scope_begin();
    uint64_t hash = hash_of(tg_tanh(tg_linspace(TG_FLOAT32, -2, 2, LARGE)));
    tg_scope_end();
    return hash;
}

static _Atomic bool should_stop;

static void *keep_pool_busy(void *unused)
{
    while (!should_stop) {
        hash_from_pool();
        tg_generator_free(tg_generator_new(0));
    }
    return unused;
}

/* _i says whether another thread is inside the library at each fork. */
START_TEST(a_child_forked_after_the_pool_started_computes_the_same)
{
    pthread_t busy;
    ASSERT_OK(tg_set_threads(3));
    uint64_t expected = hash_from_pool();
    ck_assert_uint_ne(expected, 0);
    if (_i) ck_assert_int_eq(pthread_create(&busy, NULL, keep_pool_busy, NULL), 0);
    for (int i = 0; i < 8; i++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0) _exit(hash_from_pool() != expected || !tg_generator_new(0));
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert_int_eq(status, 0);
        ck_assert_uint_eq(hash_from_pool(), expected);
    }
    should_stop = true;
    if (_i) ck_assert_int_eq(pthread_join(busy, NULL), 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, threads_that_train_share_weights_and_register_get_the_bits_of_one_alone);
    tcase_add_test(cases, threads_that_run_one_program_each_get_their_own_results);
    tcase_add_test(cases, each_thread_has_its_own_error);
    tcase_add_test(cases, threads_never_get_each_others_objects);
    tcase_add_test(cases, a_threads_exit_ends_its_scopes_and_tapes_but_not_what_it_kept);
    if (CAN_FORK_AMONG_THREADS)
        tcase_add_loop_test(cases, a_child_forked_after_the_pool_started_computes_the_same, 0, 2);
}
