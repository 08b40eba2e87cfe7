/* Refuses the first allocation of a whole task, then the second, and so on. Each attempt has a thread of its
 * own, so that what a thread allocates only once is refused in its turn, and is freed before blocks are
 * counted.
 */
#include <pthread.h>

#include "tests/helpers/allocator.h"
#include "tests/helpers/support.h"
#include "tests/host/model.h"

static struct model model;
static tg_tensor *images;

/* A task gives a hash of what it computed, beside what it does to the model. */
typedef tg_status task(uint64_t *hash);

static tg_status a_training_step(uint64_t *hash)
{
    *hash = 0;
    return train_step(&model, images);
}

static tg_tensor *loss_of(tg_tensor *x) { return model_loss(&model, x); }

static tg_tensor *penalty_of(tg_tensor *x) { return tg_square(tg_grad(loss_of, x, TG_NO_TENSOR)); }

static tg_status a_second_derivative(uint64_t *hash)
{
    tg_tensor *curvature = tg_grad(penalty_of, images, TG_NO_TENSOR);
    *hash = hash_of(curvature);
    tg_dispose(curvature);
    return curvature ? TG_OK : tg_error();
}

static tg_tensor *loss_of_first(tg_tensor *const *xs, void *context)
{
    (void)context;
    return loss_of(*xs);
}

static tg_tensor *recomputed_loss(tg_tensor *x) { return tg_recompute(loss_of_first, NULL, &x, 1); }

static tg_tensor *halved(tg_frame *frame)
{
    return tg_data(*frame->inputs) && !tg_frame_save(frame, *frame->inputs) ? tg_scale(*frame->inputs, 0.5)
                                                                            : NULL;
}

static void halve_gradient(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    *gradients = tg_data(*frame->saved) ? tg_scale(dy, 0.5) : NULL;
}

static tg_tensor *halved_loss(tg_tensor *x)
{
    return x ? loss_of(tg_custom_gradient(halved, halve_gradient, NULL, &x, 1)) : NULL;
}

static tg_status slope_of_example(tg_tensor *const *x, tg_tensor **slope, void *context)
{
    (void)context;
    return (*slope = tg_grad(loss_of, *x, TG_NO_TENSOR)) ? TG_OK : tg_error();
}

/* Has a callback, a chain and each transform. */
static tg_status transformed(tg_tensor *const *x, tg_tensor **y, void *context)
{
    tg_tensor *pair = tg_stack((tg_tensor *[]){*x, tg_neg(*x)}, 2, 0), *slopes = NULL;
    tg_vmap(slope_of_example, context, &pair, NULL, 1, &slopes, 1);
    tg_tensor *sum = tg_add(tg_grad(halved_loss, *x, TG_NO_TENSOR), tg_grad(recomputed_loss, *x, TG_NO_TENSOR));
    tg_tensor *many = tg_tile(tg_reshape(tg_add(slopes, sum), TG_DIMS(-1)), TG_DIMS(40));
    *y = tg_mul(tg_sin(tg_add(many, tg_ones(TG_FLOAT32, tg_shape(many)))),
                tg_value_and_tangent(loss_of_first, NULL, x, 1, x, NULL));
    return tg_error();
}

static tg_status a_capture_a_replay_and_a_check(uint64_t *hash)
{
    tg_program *program = tg_compile(transformed, NULL, 1, 1);
    tg_status status = program ? TG_OK : tg_error();
    for (int run = 0; status == TG_OK && run < 3; run++) {
        tg_tensor *y = NULL;
        tg_program_set_checking(program, run == 2);
        status = tg_run(program, &images, &y);
        *hash = hash_of(y);
        tg_dispose(y);
    }
    tg_program_free(program);
    return status;
}

#ifdef HAS_IO
static tg_status transfer_model(tg_status (*transfer)(const char *, const tg_checkpoint_item *, int),
                                const char *path)
{
    static const char *const names[MODEL_VARIABLES] = {"filter", "hidden", "bias", "output"};
    tg_checkpoint_item items[MODEL_VARIABLES + 1] = {tg_checkpoint_optimizer("adam", model.optimizer)};
    for (int i = 0; i < MODEL_VARIABLES; i++)
        items[i + 1] = tg_checkpoint_variable(names[i], model.variables[i]);
    return transfer(path, items, COUNT(items));
}

static tg_status a_save(uint64_t *hash)
{
    static const char path[] = SCRATCH "/saved.safetensors";
    remove(path);
    tg_status status = transfer_model(tg_save_checkpoint, path);
    FILE *file = fopen(path, "rb");
    if (!file) return status;
    *hash = 0;
    for (int byte = 0; (byte = fgetc(file)) != EOF;) *hash = *hash * 31 + (uint64_t)byte;
    fclose(file);
    return TG_OK; /* a save that fails must leave no file */
}

static const char trained_path[] = SCRATCH "/trained.safetensors";

static tg_status a_load(uint64_t *hash)
{
    *hash = 0;
    return transfer_model(tg_load_checkpoint, trained_path);
}

static void save_trained_model(void)
{
    model = new_model(2);
    ASSERT_OK(train_step(&model, images));
    ASSERT_OK(transfer_model(tg_save_checkpoint, trained_path));
    free_model(&model);
}

static task *const tasks[] = {a_training_step, a_second_derivative, a_capture_a_replay_and_a_check, a_save,
                              a_load};
#else
static task *const tasks[] = {a_training_step, a_second_derivative, a_capture_a_replay_and_a_check};
#endif

struct attempt {
    task *task;
    long allocations; /* before the refused one; -1 refuses none */
    bool was_refused, has_changed_model;
    tg_status status, error, second_status;
    uint64_t hash;
};

static void *make_attempt(void *context)
{
    struct attempt *attempt = context;
    uint64_t before = model_hash(&model);
    refuse_allocation_after(attempt->allocations);
    attempt->status = attempt->task(&attempt->hash);
    attempt->error = tg_error();
    attempt->was_refused = stop_refusing();
    attempt->has_changed_model = model_hash(&model) != before;
    tg_error_clear();
    if (attempt->was_refused) attempt->second_status = attempt->task(&attempt->hash);
    /* One more step shows any change to the optimizer's own state. */
    if (attempt->second_status == TG_OK) attempt->second_status = train_step(&model, images);
    attempt->hash ^= model_hash(&model);
    return NULL;
}

static struct attempt attempt_on_new_model(task *task, long allocations)
{
    struct attempt attempt = {.task = task, .allocations = allocations};
    pthread_t thread;
    model = new_model(1);
    ck_assert_int_eq(pthread_create(&thread, NULL, make_attempt, &attempt), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    free_model(&model);
    return attempt;
}

START_TEST(a_task_fails_cleanly_at_every_allocation_and_then_works)
{
    use_counting_allocator();
    images = some_images(3);
#ifdef HAS_IO
    save_trained_model();
#endif
    struct attempt undisturbed = attempt_on_new_model(tasks[_i], -1), attempt;
    ck_assert_int_eq(undisturbed.status, TG_OK);
    long blocks = blocks_alive(), n = 0;
    for (; (attempt = attempt_on_new_model(tasks[_i], n)).was_refused; n++) {
        ck_assert_msg(attempt.status == TG_ERROR_MEMORY && attempt.error == TG_ERROR_MEMORY,
                      "allocation %ld gave status %d and error %d", n, attempt.status, attempt.error);
        ck_assert_msg(!attempt.has_changed_model, "allocation %ld changed the model", n);
        ck_assert_msg(attempt.second_status == TG_OK, "after allocation %ld the task failed again", n);
        ck_assert_msg(attempt.hash == undisturbed.hash, "after allocation %ld the result differs", n);
        /* Short handles wear out, so their table grows now and then. A leak would come again. */
        if (sizeof(void *) < 8 && blocks_alive() == blocks + 1) blocks++, attempt_on_new_model(tasks[_i], n);
        ck_assert_msg(blocks_alive() == blocks, "allocation %ld leaked", n);
    }
    ck_assert_msg(n > 0, "the task allocated nothing");
}
END_TEST

START_TEST(a_memory_limit_fails_a_step_cleanly_until_it_is_high_enough)
{
    images = some_images(3);
    model = new_model(1);
    uint64_t before = model_hash(&model);
    size_t live = tg_live_bytes(), limit = live;
    for (tg_set_memory_limit(limit); train_step(&model, images) != TG_OK; tg_set_memory_limit(limit += 16)) {
        ASSERT_ERROR(TG_ERROR_MEMORY, "limit");
        ck_assert_uint_eq(model_hash(&model), before);
        ck_assert_uint_eq(tg_live_bytes(), live);
    }
    ck_assert_uint_gt(limit, live);
    free_model(&model);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_task_fails_cleanly_at_every_allocation_and_then_works, 0, COUNT(tasks));
    tcase_add_test(cases, a_memory_limit_fails_a_step_cleanly_until_it_is_high_enough);
}
