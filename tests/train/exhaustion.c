/* Out of memory at each allocation in turn: the error says so, nothing leaks and nothing changes. */

#include "runtime/os/allocators.h"
#include "runtime/tensors/thread.h"
#include "tests/ops/random/seeded.h"

static long allocations_left, blocks;

static void *allocate(size_t size, size_t alignment, void *context)
{
    void *block = allocations_left-- == 0 ? NULL : tgi_system_allocator.allocate(size, alignment, context);
    blocks += block != NULL;
    return block;
}

static void release(void *block, size_t size, void *context)
{
    blocks--;
    tgi_system_allocator.release(block, size, context);
}

/* What the calls work on, and may change only when they succeed. */
static tg_generator *generator;
static tg_tensor *data[2], *running[2];
static tg_batcher *batchers[2];

static bool new_generator(void)
{
    tg_generator *made = tg_generator_new(1);
    tg_generator_free(made);
    return made;
}

static bool new_batcher(void)
{
    tg_batcher *made = tg_batcher_shuffled(generator, data, 2, 2);
    tg_batcher_free(made);
    return made;
}

static bool new_progress(void)
{
    tg_progress *made = tg_progress_new(stdout, "", 1);
    tg_progress_free(made);
    return made;
}

static bool long_plot(void)
{
    tg_plot *plot = tg_plot_new("");
    int step = 0;
    while (step < 100 && tg_plot_add(plot, "curve", step, 1) == TG_OK) step++;
    tg_plot_free(plot);
    return step == 100;
}

static bool weights(void) { return tg_he_normal(generator, TG_FLOAT32, TG_DIMS(2, 2)); }
static bool integers(void) { return tg_random_integers(generator, TG_INT32, TG_DIMS(2), 0, 5); }
static bool permutation(void) { return tg_random_permutation(generator, TG_INT32, 3); }
static bool categorical(void) { return tg_random_categorical(generator, data[0], 2); }
static bool dropout(void) { return tg_dropout(generator, data[0], 0.5); }
static bool shuffled_batch(void) { return tg_batcher_next(batchers[0], (tg_tensor *[2]){0}, 2) == TG_OK; }
static bool ordered_batch(void) { return tg_batcher_next(batchers[1], (tg_tensor *[2]){0}, 2) == TG_OK; }
static bool standardize(void) { return tg_standardize(data[0], data[0], TG_DIMS(0)); }
static bool accuracy(void) { return tg_accuracy(data[0], data[1]) >= 0; }

static bool split(void)
{
    tg_tensor *train[2], *test[2];
    return tg_train_test_split(generator, data, 2, 0.5, train, test) == TG_OK;
}

static bool batch_norm(void)
{
    return tg_batch_norm_training(data[0], running[0], running[1], TG_NO_TENSOR, TG_NO_TENSOR, 1e-3, 0.1);
}

static bool (*const calls[])(void) = {new_generator, new_batcher, new_progress, long_plot, weights,
                                      integers,      permutation, categorical,  dropout,   shuffled_batch,
                                      ordered_batch, standardize, accuracy,     split,     batch_norm};

static int64_t position_of(const tg_batcher *batcher)
{
    tg_batcher_state state = {0};
    ASSERT_OK(tg_batcher_get_state(batcher, &state));
    return state.position;
}

/* Whether the call succeeds when the allocation after that many fails. */
static bool succeeds(bool (*call)(void), long allocations)
{
    tg_scope_begin();
    tg_tensor *old_running[] = {tg_clone(running[0]), tg_clone(running[1])};
    uint64_t old_state = state_of(generator);
    int64_t old_positions = position_of(batchers[0]) + position_of(batchers[1]);
    size_t old_tensors = tg_live_tensors();
    tg_tape_begin();
    allocations_left = allocations;
    bool has_succeeded = call();
    allocations_left = -1;
    if (!has_succeeded) {
        ASSERT_ERROR(TG_ERROR_MEMORY, "");
        ck_assert_uint_eq(tg_live_tensors(), old_tensors);
        ck_assert_uint_eq(tgi_thread()->tape.length, 0);
        ck_assert_uint_eq(state_of(generator), old_state);
        ck_assert_int_eq(position_of(batchers[0]) + position_of(batchers[1]), old_positions);
        for (int i = 0; i < 2; i++) ASSERT_COPY(running[i], old_running[i]);
    }
    tg_scope_end();
    return has_succeeded;
}

START_TEST(a_call_without_memory_changes_nothing)
{
    allocations_left = -1;
    tg_set_cache_limit(0);
    ASSERT_OK(tg_set_allocator(&(tg_allocator_definition){allocate, release, NULL}));
    generator = SEEDED(0);
    data[0] = drawn_tensor(TG_FLOAT16, TG_DIMS(4, 2), -1, 1);
    data[1] = LIST_OF(TG_INT32, 0, 1, 1, 0);
    batchers[0] = tg_batcher_shuffled(generator, data, 2, 2);
    batchers[1] = tg_batcher_in_order(data, 2, 2);
    for (int i = 0; i < 2; i++) running[i] = tg_variable(TG_VECTOR(1, 1));

    ck_assert(succeeds(calls[_i], -1)); /* and grows what the thread keeps for good */
    long allocations = 0, old_blocks = blocks;
    while (!succeeds(calls[_i], allocations)) allocations++;
    ck_assert_int_gt(allocations, 0);
    ck_assert_int_eq(blocks, old_blocks);

    for (int i = 0; i < 2; i++) {
        tg_batcher_free(batchers[i]);
        tg_dispose(running[i]);
    }
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(a_call_without_memory_changes_nothing, calls); }
