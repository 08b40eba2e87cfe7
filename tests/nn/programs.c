/* Models in compiled functions: each case has an eager twin with the same seed. */
#include <math.h>

#include "tests/nn/models.h"

struct run {
    tg_model *model, *cache;
    tg_optimizer *adam;
    int calls;
};

static tg_status predict(tg_tensor *const *x, tg_tensor **y, void *context)
{
    struct run *run = context;
    run->calls++;
    *y = network(run->model, *x);
    return tg_error();
}

static tg_tensor *result_of(tg_program *program, tg_tensor *const *inputs)
{
    tg_tensor *y = NULL;
    ASSERT_OK(tg_run(program, inputs, &y));
    return y;
}

START_TEST(each_mode_has_its_own_plan)
{
    struct run run = {tg_model_new(1)};
    tg_model *twin = tg_model_new(1);
    tg_program *program = tg_compile(predict, &run, 1, 1);
    ASSERT_OK(tg_program_set_checking(program, false));
    for (int i = 0; i < 9; i++) { /* the first only makes the parameters */
        tg_model *both[] = {run.model, twin};
        for (int j = 0; j < COUNT(both); j++) {
            tg_model_set_training(both[j], i % 3 != 1);
            if (i % 3 == 2) tg_model_set_training(tg_model_part(both[j], "norm"), false);
        }
        tg_tensor *x = i == 6 ? tg_fill(TG_FLOAT32, TG_DIMS(4, 5), NAN) : drawn(TG_DIMS(4, 5));
        ASSERT_ALIKE(result_of(program, &x), network(twin, x));
        ASSERT_ALIKE(elements_in(run.model), elements_in(twin));
    }
    ck_assert_int_eq(run.calls, 1 + 3);

    tg_model_free(run.model);
    tg_tensor *y = NULL;
    ASSERT_FAILS_WITH(tg_run(program, (tg_tensor *[]){drawn(TG_DIMS(4, 5))}, &y), TG_ERROR_ARGUMENT, "");
    tg_program_free(program);
    tg_model_free(twin);
}
END_TEST

static tg_status set_mode(tg_tensor *const *x, tg_tensor **y, void *model)
{
    *y = *x;
    return tg_model_set_training(model, false);
}

START_TEST(a_compiled_function_cannot_set_the_mode)
{
    tg_model *model = tg_model_new(1);
    tg_program *program = tg_compile(set_mode, model, 1, 1);
    tg_tensor *x = TG_VECTOR(1);
    ASSERT_FAILS_WITH(tg_run(program, &x, &x), TG_ERROR_ARGUMENT, "tg_model_set_training");
    tg_program_free(program);
    tg_model_free(model);
}
END_TEST

static tg_status train(tg_tensor *const *x, tg_tensor **y, void *context)
{
    struct run *run = context;
    run->calls++;
    *y = *x;
    return train_network(run->model, run->adam, *x);
}

START_TEST(a_compiled_step_follows_its_groups)
{
    struct run runs[2] = {{new_network(1)}, {new_network(1)}};
    for (int i = 0; i < 2; i++) runs[i].adam = adam_for(runs[i].model);
    tg_program *program = tg_compile(train, runs, 1, 1);
    ASSERT_OK(tg_program_set_checking(program, false));
    for (int step = 0; step < 4; step++) {
        for (int i = 0; step == 2 && i < 2; i++)
            ASSERT_OK(tg_optimizer_set_group_by_name(runs[i].adam, runs[i].model, "out.*", 0.1, 0.5));
        tg_tensor *x = drawn(TG_DIMS(8, 5));
        result_of(program, &x);
        ASSERT_OK(train(&x, &x, &runs[1]));
        ASSERT_ALIKE(elements_in(runs[0].model), elements_in(runs[1].model));
    }
    ck_assert_int_eq(runs->calls, 1);
    tg_program_free(program);
    for (int i = 0; i < 2; i++) {
        tg_optimizer_free(runs[i].adam);
        tg_model_free(runs[i].model);
    }
}
END_TEST

static tg_status read_first_row(tg_tensor *const *x, tg_tensor **y, void *context)
{
    const struct run *run = context;
    tg_tape_begin();
    *y = tg_nn_embedding(run->model, "", *x, 2, 1);
    return tg_minimize(run->adam, *y);
}

/* Without weight decay, the step costs only the rows that it reads. */
START_TEST(weight_decay_reaches_the_rows_that_a_plan_left_out)
{
    struct run run = {tg_model_new(1)};
    tg_tensor *table = tg_nn_parameter(run.model, "weight", TG_DIMS(2, 1), 8, 0), *id = LIST_OF(TG_INT32, 0);
    run.adam = tg_sgd(&table, 1, 1);
    tg_program *program = tg_compile(read_first_row, &run, 1, 1);
    for (int i = 0; i < 2; i++) result_of(program, &id);
    ASSERT_EXACTLY(table, 6, 8);
    ASSERT_OK(tg_optimizer_set_group(run.adam, &table, 1, 1, 0.5));
    result_of(program, &id);
    ASSERT_EXACTLY(table, 2, 4);
    tg_program_free(program);
    tg_optimizer_free(run.adam);
    tg_model_free(run.model);
}
END_TEST

static tg_status decode(tg_tensor *const *inputs, tg_tensor **y, void *context)
{
    struct run *run = context;
    run->calls++;
    *y = tg_nn_self_attention_with(
        run->model, "", inputs[0], 2, true, TG_NO_TENSOR,
        TG_OPTIONS(tg_nn_attention_options, .cache = run->cache, .cache_steps = 5, .positions = inputs[1]));
    return tg_error();
}

START_TEST(one_plan_serves_every_place_of_a_cache)
{
    struct run run = {tg_model_new(1), tg_model_new(0)};
    tg_program *program = tg_compile(decode, &run, 2, 1);
    ASSERT_OK(tg_program_set_checking(program, false));
    tg_tensor *x = drawn(TG_DIMS(2, 5, 8)), *whole = tg_nn_self_attention(run.model, "", x, 2, true),
              *inputs[2];
    for (int i = 0; i < 5; i++) {
        inputs[0] = tg_slice(x, TG_DIMS(0, i), TG_DIMS(2, 1));
        inputs[1] = LIST_OF(TG_INT64, i);
        ASSERT_ALIKE(result_of(program, inputs), tg_slice(whole, TG_DIMS(0, i), TG_DIMS(2, 1)));
    }
    ck_assert_int_eq(run.calls, 1);
    inputs[1] = LIST_OF(TG_INT64, 5);
    ASSERT_FAILS_WITH(tg_run(program, inputs, &x), TG_ERROR_SHAPE, "position 5 is outside");
    tg_program_free(program);
    tg_model_free(run.cache);
    tg_model_free(run.model);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, each_mode_has_its_own_plan);
    tcase_add_test(cases, a_compiled_function_cannot_set_the_mode);
    tcase_add_test(cases, a_compiled_step_follows_its_groups);
    tcase_add_test(cases, weight_decay_reaches_the_rows_that_a_plan_left_out);
    tcase_add_test(cases, one_plan_serves_every_place_of_a_cache);
}
