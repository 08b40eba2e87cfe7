#include <stdlib.h>
#include <unistd.h>

#include "extras/files/safetensors/named.h"
#include "tests/helpers/allocator.h"
#include "tests/train/optimizers/problems.h"

#define FIXTURE SOURCE_ROOT "/tests/extras/files/checkpoint_v1.safetensors"

static char path[1024];

static void make_file(void)
{
    snprintf(path, sizeof path, "%s/tapegrad-checkpoint-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    close(mkstemp(path));
}

static void remove_file(void) { unlink(path); }

/* ---- A run with every kind of item ---- */

enum { WEIGHTS, BIAS, OPTIMIZER, GENERATOR, BATCHER, BEST, EPOCH, ITEMS };

struct run {
    tg_tensor *w[2], *batch;
    tg_optimizer *optimizer;
    tg_generator *generator;
    tg_batcher *batcher;
    double best;
    int64_t epoch;
    tg_checkpoint_item items[ITEMS];
};

typedef tg_optimizer *constructor(tg_tensor *const *variables, int count, double learning_rate);

static tg_optimizer *amsgrad(tg_tensor *const *variables, int count, double rate)
{
    return tg_adam_with(variables, count, rate, 0.9, 0.9, 1e-8, 0, true);
}

static tg_optimizer *dampened(tg_tensor *const *variables, int count, double rate)
{
    return tg_sgd_with(variables, count, rate, 0.9, 0.5, 0, false);
}

static void begin_run(struct run *run, constructor *make, tg_dtype dtype, uint64_t seed)
{
    tg_tensor *data = tg_reshape(tg_linspace(TG_FLOAT64, -1, 1, 30), TG_DIMS(10, 3));
    *run = (struct run){.generator = tg_generator_new(seed), .best = INFINITY};
    run->w[0] = tg_variable(tg_cast(tg_glorot_normal(run->generator, TG_FLOAT64, TG_DIMS(3, 2)), dtype));
    run->w[1] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(2)));
    run->optimizer = make(run->w, 2, 0.05);
    run->batcher = tg_batcher_shuffled(run->generator, &data, 1, 4);
    ASSERT_OK(tg_optimizer_set_cosine_decay(run->optimizer, 20, 0));
    run->items[WEIGHTS] = tg_checkpoint_variable("weights", run->w[0]);
    run->items[BIAS] = tg_checkpoint_variable("bias", run->w[1]);
    run->items[OPTIMIZER] = tg_checkpoint_optimizer("optimizer", run->optimizer);
    run->items[GENERATOR] = tg_checkpoint_generator("generator", run->generator);
    run->items[BATCHER] = tg_checkpoint_batcher("batcher", run->batcher);
    run->items[BEST] = tg_checkpoint_number("best", &run->best);
    run->items[EPOCH] = tg_checkpoint_integer("epoch", &run->epoch);
}

static void end_run(struct run *run)
{
    free_with_variables(run->optimizer);
    tg_generator_free(run->generator);
    tg_batcher_free(run->batcher);
}

static tg_tensor *batch_loss(tg_tensor *const *w, void *batch)
{
    return ripples(tg_abs(tg_add(tg_matmul(tg_cast(batch, tg_dtype_of(w[0])), w[0]), w[1])));
}

static void train(struct run *run, int steps)
{
    for (int i = 0; i < steps; i++) {
        double loss = 0;
        ASSERT_OK(tg_batcher_next(run->batcher, &run->batch, 1));
        ASSERT_OK(tg_minimize_function(run->optimizer, batch_loss, tg_dropout(run->generator, run->batch, 0.2),
                                       &loss));
        run->best = fmin(run->best, loss);
        run->epoch++;
    }
}

/* Trains both on, so that all of their state has its say. */
static void assert_same_future(struct run *a, struct run *b)
{
    train(a, 5);
    train(b, 5);
    for (int i = 0; i < 2; i++) ASSERT_COPY(a->w[i], b->w[i]);
    ck_assert(isfinite(a->best) && a->best == b->best);
    ck_assert_int_eq(a->epoch, b->epoch);
    end_run(a);
    end_run(b);
}

static tg_optimizer *short_lbfgs(tg_tensor *const *variables, int count, double rate)
{
    return tg_lbfgs_with(variables, count, rate, 2, 10, 0, 0, 3);
}

static const struct resumption {
    constructor *make;
    tg_dtype dtype;
} resumptions[] = {
    {tg_sgd, TG_FLOAT32},       {dampened, TG_FLOAT32},      {tg_adam, TG_FLOAT32},
    {amsgrad, TG_FLOAT64},      {tg_adamw, TG_BFLOAT16},     {tg_adamax, TG_FLOAT16},
    {tg_rmsprop, TG_COMPLEX64}, {tg_adagrad, TG_COMPLEX128}, {tg_adadelta, TG_FLOAT32},
    {short_lbfgs, TG_FLOAT64},
};

START_TEST(a_resumed_run_ends_with_the_same_bits)
{
    struct run unbroken, resumed;
    begin_run(&unbroken, resumptions[_i].make, resumptions[_i].dtype, 1);
    train(&unbroken, 4); /* into the second epoch */
    ASSERT_OK(tg_optimizer_set_learning_rate(unbroken.optimizer, 0.03));
    ASSERT_OK(tg_save_checkpoint(path, unbroken.items, ITEMS));

    begin_run(&resumed, resumptions[_i].make, resumptions[_i].dtype, 2);
    tg_tensor *clone = tg_clone(resumed.w[1]);
    ASSERT_OK(tg_load_checkpoint(path, resumed.items, ITEMS));
    ASSERT_EXACTLY(clone, 0, 0);
    assert_same_future(&unbroken, &resumed);
}
END_TEST

static tg_optimizer *in_reverse(constructor *make, tg_tensor *const *variables)
{
    return make((tg_tensor *[]){variables[1], variables[0]}, 2, 0.05);
}

START_TEST(state_follows_names_rather_than_order)
{
    struct run first, second;
    begin_run(&first, _i ? short_lbfgs : tg_adam, TG_FLOAT32, 1);
    begin_run(&second, tg_sgd, TG_FLOAT32, 2);
    train(&first, 2);
    ASSERT_OK(tg_save_checkpoint(path, first.items, ITEMS));
    tg_optimizer *reversed = in_reverse(_i ? short_lbfgs : tg_adam, second.w);
    ASSERT_OK(tg_optimizer_set_cosine_decay(reversed, 20, 0));
    second.items[OPTIMIZER] = tg_checkpoint_optimizer("optimizer", reversed);
    if (_i) {
        ASSERT_FAILS_WITH(tg_load_checkpoint(path, second.items, ITEMS), TG_ERROR_ARGUMENT,
                          "'optimizer/bias/index' is 0 here, but 1 in");
    } else {
        ASSERT_OK(tg_load_checkpoint(path, second.items, ITEMS));
        ASSERT_OK(tg_apply_gradients(first.optimizer, first.w, 2));
        ASSERT_OK(tg_apply_gradients(reversed, (tg_tensor *[]){second.w[1], second.w[0]}, 2));
        ASSERT_COPY(first.w[0], second.w[0]);
    }
    tg_optimizer_free(reversed);
    end_run(&first);
    end_run(&second);
}
END_TEST

/* ---- The committed file, which every later version must load ---- */

/* It holds w = (1, -2) after one step of Adam, at rate 0.25 with both betas 0.5, on the gradient (2, -4). */
START_TEST(version_1_loads)
{
    tg_tensor *w = tg_variable(TG_VECTOR(0, 0)), *data = tg_range(TG_INT32, 0, 10, 1),
              *gradient = TG_VECTOR(5, 2);
    tg_optimizer *adam = tg_adam_with(&w, 1, 9, 0.5, 0.5, 1e-8, 0, false);
    tg_generator *generator = tg_generator_new(0);
    tg_batcher *batcher = tg_batcher_shuffled(generator, &data, 1, 4);
    double best = 0;
    int64_t epoch = 0;
    tg_checkpoint_item items[] = {tg_checkpoint_variable("w", w),
                                  tg_checkpoint_optimizer("adam", adam),
                                  tg_checkpoint_generator("generator", generator),
                                  tg_checkpoint_batcher("batcher", batcher),
                                  tg_checkpoint_number("best", &best),
                                  tg_checkpoint_integer("epoch", &epoch)};
    ASSERT_OK(tg_load_checkpoint(FIXTURE, items, COUNT(items)));
    tg_safetensors *file = tg_safetensors_open(FIXTURE);
    ck_assert_int_eq(tg_safetensors_metadata_count(file), 0); /* all of its keys are reserved */
    ck_assert_str_eq(tg_safetensors_metadata(file, "tapegrad.checkpoint"), "1");
    tg_safetensors_close(file);

    uint64_t word = 0;
    tg_batcher_state place = {0};
    ASSERT_OK(tg_generator_get_state(generator, &word));
    ASSERT_OK(tg_batcher_get_state(batcher, &place));
    ck_assert_uint_eq(word, UINT64_MAX - 1);
    ck_assert(place.seed == 77 && place.position == 5 && best == 0.1 && epoch == (INT64_C(1) << 60) + 1);
    ASSERT_EXACTLY(w, 0.75, -1.75);

    /* The corrected moments are (g1 + 2 g2) / 3 = (4, 0) and (g1^2 + 2 g2^2) / 3 = (18, 8). */
    ASSERT_OK(tg_apply_gradients(adam, &gradient, 1));
    ASSERT_NEAR(w, 0.75 - 0.25 * 4 / sqrt(18), -1.75);
    ck_assert_int_eq(tg_optimizer_steps(adam), 2);
    free_with_variables(adam);
    tg_generator_free(generator);
    tg_batcher_free(batcher);
}
END_TEST

START_TEST(a_part_loads_on_request)
{
    tg_tensor *w = tg_variable(TG_VECTOR(0, 0));
    tg_checkpoint_item item = tg_checkpoint_variable("w", w);
    ASSERT_FAILS_WITH(tg_load_checkpoint(FIXTURE, &item, 1), TG_ERROR_ARGUMENT,
                      "for which 'items' has no place");
    tg_file_limits limits = {.max_header_bytes = 10};
    ASSERT_FAILS_WITH(tg_load_checkpoint_with(FIXTURE, &item, 1, true, &limits), TG_ERROR_FORMAT, "header");
    ASSERT_EXACTLY(w, 0, 0);
    ASSERT_OK(tg_load_checkpoint_with(FIXTURE, &item, 1, true, NULL));
    ASSERT_COPY(w, tg_load_named(FIXTURE, "w"));
    tg_dispose(w);
}
END_TEST

/* ---- Failures ---- */

static void assert_item_refused(struct run *run, int index, tg_checkpoint_item item, tg_status status,
                                const char *text)
{
    tg_checkpoint_item kept = run->items[index];
    run->items[index] = item;
    ASSERT_FAILS_WITH(tg_load_checkpoint_with(path, run->items, ITEMS, true, NULL), status, text);
    run->items[index] = kept;
}

START_TEST(a_mismatch_changes_nothing)
{
    struct run saved, run, twin;
    begin_run(&saved, amsgrad, TG_FLOAT32, 1);
    train(&saved, 2);
    ASSERT_OK(tg_save_checkpoint(path, saved.items, ITEMS));
    end_run(&saved);
    begin_run(&run, amsgrad, TG_FLOAT32, 2);
    begin_run(&twin, amsgrad, TG_FLOAT32, 2);

    tg_tensor *rows = tg_zeros(TG_FLOAT32, TG_DIMS(11));
    tg_generator *generator = tg_generator_new(1);
    tg_batcher *batcher = tg_batcher_shuffled(generator, &rows, 1, 4);
    tg_generator_free(generator);
    tg_optimizer *adam = tg_adam(run.w, 2, 1), *adamw = tg_adamw(run.w, 2, 1);
    assert_item_refused(&run, EPOCH, tg_checkpoint_integer("era", &run.epoch), TG_ERROR_ARGUMENT,
                        "has no item 'era'");
    assert_item_refused(&run, OPTIMIZER, tg_checkpoint_optimizer("optimizer", adamw), TG_ERROR_ARGUMENT,
                        "'optimizer' is of kind adamw here, but of kind adam in");
    assert_item_refused(&run, OPTIMIZER, tg_checkpoint_optimizer("optimizer", adam), TG_ERROR_ARGUMENT,
                        "has 'optimizer/bias/max_exp_avg_sq', for which");
    assert_item_refused(&run, BATCHER, tg_checkpoint_batcher("batcher", batcher), TG_ERROR_ARGUMENT,
                        "'batcher/rows' is 11 here, but 10 in");

    tg_tensor *longer = tg_variable(TG_VECTOR(1, 2, 3)), *wider = tg_variable(LIST_OF(TG_FLOAT64, 1, 2));
    tg_checkpoint_item pair[] = {run.items[WEIGHTS], tg_checkpoint_variable("bias", longer)};
    ASSERT_FAILS_WITH(tg_load_checkpoint(path, pair, 2), TG_ERROR_SHAPE,
                      "'bias' is float32[3] here, but float32[2] in");
    pair[1] = tg_checkpoint_variable("bias", wider);
    ASSERT_FAILS_WITH(tg_load_checkpoint(path, pair, 2), TG_ERROR_DTYPE, "'bias' is float64[2] here");

    assert_same_future(&run, &twin);
    tg_dispose(longer);
    tg_dispose(wider);
    tg_optimizer_free(adam);
    tg_optimizer_free(adamw);
    tg_batcher_free(batcher);
}
END_TEST

static const struct forgery {
    const char *version;
    double steps, rate;
    int count;
    tg_status status;
    const char *text;
} forgeries[] = {
    {NULL, 0, 1, 4, TG_ERROR_FORMAT, "is not a checkpoint"},
    {"2", 0, 1, 4, TG_ERROR_FORMAT, "is a checkpoint of version 2, but this library reads only 1"},
    {"1", -1, 1, 4, TG_ERROR_FORMAT, "'sgd/steps' cannot be -1"},
    {"1", 0x1p63, 1, 4, TG_ERROR_FORMAT, "'sgd/steps' cannot be 9.22337e+18"},
    {"1", 0, NAN, 4, TG_ERROR_FORMAT, "'sgd/learning_rate' cannot be nan"},
    {"1", 0, 1, 3, TG_ERROR_ARGUMENT, "has no 'sgd/w/steps'"},
};

START_TEST(a_damaged_checkpoint_is_refused)
{
    const struct forgery *row = &forgeries[_i];
    tg_tensor *steps = TENSOR_OF(TG_INT64, TG_NO_DIMS, row->steps), *w = tg_variable(TG_VECTOR(0));
    ASSERT_OK(tgi_save_named(
        path, (const char *[]){"w", "sgd/steps", "sgd/learning_rate", "sgd/w/steps"},
        (tg_tensor *[]){TG_VECTOR(1), steps, TENSOR_OF(TG_FLOAT64, TG_NO_DIMS, row->rate), steps}, row->count,
        (struct metadata){
            (const char *[]){"tapegrad.checkpoint/w", "tapegrad.checkpoint/sgd", "tapegrad.checkpoint"},
            (const char *[]){"variable", "sgd", row->version}, row->version ? 3 : 2, true},
        __func__));
    tg_optimizer *sgd = tg_sgd(&w, 1, 1);
    tg_checkpoint_item items[] = {tg_checkpoint_variable("w", w), tg_checkpoint_optimizer("sgd", sgd)};
    ASSERT_FAILS_WITH(tg_load_checkpoint(path, items, 2), row->status, row->text);
    ASSERT_EXACTLY(w, 0);
    free_with_variables(sgd);
}
END_TEST

START_TEST(bad_items_are_named)
{
    struct run run;
    begin_run(&run, tg_adam, TG_FLOAT32, 1);
    tg_tensor *text = tg_variable(tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"a"}));
    const struct {
        tg_checkpoint_item item;
        const char *text;
    } rows[] = {
        {{"a", 0, &run}, "number 6 of 'items' was not made by a tg_checkpoint_ function"},
        {tg_checkpoint_number(NULL, &run.best), "must have a name"},
        {tg_checkpoint_number("a/b", &run.best), "without '/'"},
        {tg_checkpoint_number("bias", &run.best), "has the name 'bias' twice"},
        {tg_checkpoint_optimizer("a", NULL),
         "Argument 'a' passed to 'tg_load_checkpoint_with' must be a tg_optimizer, but got NULL"},
        {tg_checkpoint_variable("a", TG_VECTOR(1)), "must be a variable"},
    };
    for (int i = 0; i < COUNT(rows); i++)
        assert_item_refused(&run, EPOCH, rows[i].item, TG_ERROR_ARGUMENT, rows[i].text);
    assert_item_refused(&run, EPOCH, tg_checkpoint_variable("a", text), TG_ERROR_DTYPE, "string");

    ASSERT_FAILS_WITH(tg_save_checkpoint(path, run.items + 1, ITEMS - 1), TG_ERROR_ARGUMENT,
                      "variable number 0 of 'optimizer' is not among 'items'");
    ASSERT_FAILS_WITH(tg_save_checkpoint(path, run.items, 0), TG_ERROR_ARGUMENT, "'count'");
    ASSERT_FAILS_WITH(tg_save_checkpoint(path, NULL, 1), TG_ERROR_ARGUMENT, "'items'");
    ASSERT_FAILS_WITH(tg_save_checkpoint(NULL, run.items, ITEMS), TG_ERROR_ARGUMENT, "'path'");
    ASSERT_FAILS_WITH(tg_save_checkpoint(FIXTURE "/a", run.items, ITEMS), TG_ERROR_FILE,
                      "tg_save_checkpoint: ");
    ASSERT_FAILS_WITH(tg_load_checkpoint(FIXTURE "/a", run.items, ITEMS), TG_ERROR_FILE,
                      "tg_load_checkpoint: ");
    tg_tape_begin();
    ASSERT_OK(tg_accumulate(run.optimizer, ripples(run.w[0]), 1));
    ASSERT_FAILS_WITH(tg_save_checkpoint(path, run.items, ITEMS), TG_ERROR_ARGUMENT,
                      "holds accumulated gradients");
    tg_dispose(text);
    end_run(&run);
}
END_TEST

START_TEST(running_out_of_memory_changes_nothing)
{
    use_counting_allocator();
    bool was_refused = true;
    for (long allowed = 0; was_refused; allowed++) {
        struct run saved, run, twin;
        tg_scope_begin();
        begin_run(&saved, tg_adam, TG_FLOAT32, 1);
        begin_run(&run, tg_adam, TG_FLOAT32, 2);
        tg_clone(run.w[1]);
        refuse_allocation_after(allowed);
        bool has_failed =
            tg_save_checkpoint(path, saved.items, ITEMS) || tg_load_checkpoint(path, run.items, ITEMS);
        was_refused = stop_refusing();
        ck_assert_int_eq(has_failed, was_refused);
        if (has_failed) ASSERT_ERROR(TG_ERROR_MEMORY, "_checkpoint");
        begin_run(&twin, tg_adam, TG_FLOAT32, has_failed ? 2 : 1);
        assert_same_future(&run, &twin);
        end_run(&saved);
        tg_scope_end();
    }
}
END_TEST

START_TEST(a_batcher_that_shuffles_and_one_in_order_refuse_each_others_place)
{
    tg_tensor *data = TG_VECTOR(1, 2, 3);
    tg_generator *generator = tg_generator_new(1);
    tg_batcher *batchers[] = {tg_batcher_in_order(&data, 1, 2), tg_batcher_shuffled(generator, &data, 1, 2)};
    for (int i = 0; i < 2; i++) {
        tg_checkpoint_item saved = tg_checkpoint_batcher("b", batchers[i]),
                           other = tg_checkpoint_batcher("b", batchers[1 - i]);
        ASSERT_OK(tg_save_checkpoint(path, &saved, 1));
        ASSERT_OK(tg_load_checkpoint(path, &saved, 1));
        ASSERT_FAILS_WITH(tg_load_checkpoint(path, &other, 1), TG_ERROR_ARGUMENT, "batcher_in_order");
    }
    for (int i = 0; i < 2; i++) tg_batcher_free(batchers[i]);
    tg_generator_free(generator);
}
END_TEST

START_TEST(a_batcher_that_drops_resumes_only_as_one)
{
    tg_tensor *x = TG_VECTOR(1, 2, 3, 4, 5), *batch = NULL;
    tg_batcher *saved = tg_batcher_in_order(&x, 1, 2), *resumed = tg_batcher_in_order(&x, 1, 2);
    tg_checkpoint_item items[] = {tg_checkpoint_batcher("rows", saved), tg_checkpoint_batcher("rows", resumed)};
    ASSERT_OK(tg_batcher_drop_last(saved));
    for (int i = 0; i < 3; i++) ASSERT_OK(tg_batcher_next(saved, &batch, 1));
    ASSERT_OK(tg_save_checkpoint(path, items, 1));
    ASSERT_FAILS_WITH(tg_load_checkpoint(path, items + 1, 1), TG_ERROR_ARGUMENT, "drop_last");
    ASSERT_OK(tg_batcher_drop_last(resumed));
    ASSERT_OK(tg_load_checkpoint(path, items + 1, 1));
    ASSERT_OK(tg_batcher_next(resumed, &batch, 1));
    ASSERT_EXACTLY(batch, 3, 4);
    tg_batcher_free(saved);
    tg_batcher_free(resumed);
}
END_TEST

/* So many that comparing each name with each would not end. */
START_TEST(many_items_are_saved_and_some_loaded)
{
    enum { MANY = 100000 };
    static char names[MANY][8];
    static int64_t numbers[MANY];
    static tg_checkpoint_item items[MANY];
    for (int i = 0; i < MANY; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        numbers[i] = i;
        items[i] = tg_checkpoint_integer(names[i], &numbers[i]);
    }
    ASSERT_OK(tg_save_checkpoint(path, items, MANY));
    memset(numbers, 0, sizeof numbers);
    ASSERT_OK(tg_load_checkpoint_with(path, items, MANY / 2, true, NULL));
    int wrong = 0;
    for (int i = 0; i < MANY; i++) wrong += numbers[i] != (i < MANY / 2 ? i : 0);
    ck_assert_int_eq(wrong, 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_unchecked_fixture(cases, make_file, remove_file);
    ADD_FOR_ROWS(a_resumed_run_ends_with_the_same_bits, resumptions);
    tcase_add_loop_test(cases, state_follows_names_rather_than_order, 0, 2);
    tcase_add_test(cases, version_1_loads);
    tcase_add_test(cases, a_part_loads_on_request);
    tcase_add_test(cases, a_mismatch_changes_nothing);
    ADD_FOR_ROWS(a_damaged_checkpoint_is_refused, forgeries);
    tcase_add_test(cases, bad_items_are_named);
    tcase_add_test(cases, running_out_of_memory_changes_nothing);
    tcase_add_test(cases, a_batcher_that_shuffles_and_one_in_order_refuse_each_others_place);
    tcase_add_test(cases, a_batcher_that_drops_resumes_only_as_one);
    tcase_add_test(cases, many_items_are_saved_and_some_loaded);
}
