/* Whole training steps, which go on from where the library left them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/extras/export_c/builder.h"

enum { MOST_VARIABLES = 12, RUNS = 4 };

static struct model {
    tg_dtype dtype;
    tg_tensor *(*loss)(tg_tensor *const *batch);
    tg_tensor *variables[MOST_VARIABLES];
    int count, next;
    tg_optimizer *optimizer;
    tg_generator *generator;
} model;

/* The first call of the loss makes its variables, and later ones find them in that order. */
static tg_tensor *variable(tg_dims shape)
{
    if (model.next == model.count)
        model.variables[model.count++] = tg_variable(drawn_tensor(model.dtype, shape, -0.5, 0.5));
    return model.variables[model.next++];
}

static tg_tensor *dense(tg_tensor *x, int64_t width, const char *activation)
{
    tg_tensor *weights = variable(TG_DIMS(tg_dim(x, -1), width));
    return tg_dense(x, weights, variable(TG_DIMS(width)), activation);
}

static tg_tensor *mlp(tg_tensor *const *batch)
{
    return tg_softmax_cross_entropy(dense(dense(batch[0], 16, "elu"), 3, "identity"), batch[1]);
}

static tg_tensor *embedding(tg_tensor *const *batch)
{
    return tg_mean_squared_error(dense(tg_gather(variable(TG_DIMS(7, 4)), batch[1], 0), 2, "tanh"), batch[0]);
}

static tg_tensor *cnn(tg_tensor *const *batch)
{
    tg_tensor *x = tg_conv2d(batch[0], variable(TG_DIMS(3, 3, 2, 4)), TG_NO_TENSOR, TG_PADDING_SAME, "swish");
    x = tg_max_pool(tg_group_norm(x, variable(TG_DIMS(4)), TG_NO_TENSOR, 2, 1e-3), TG_DIMS(2, 2));
    x = tg_dropout(model.generator, tg_reshape(x, TG_DIMS(tg_dim(x, 0), -1)), 0.25);
    return tg_softmax_cross_entropy(dense(x, 3, "identity"), batch[1]);
}

static tg_tensor *transformer(tg_tensor *const *batch)
{
    tg_tensor *x = dense(batch[0], 8, "identity"),
              *normal = tg_layer_norm(x, variable(TG_DIMS(8)), TG_NO_TENSOR, 1e-5);
    tg_attention_options options = {.causal = true, .dropout = 0.2, .generator = model.generator};
    x = tg_add(x, tg_attention_with(dense(normal, 8, "identity"), normal, normal, TG_NO_TENSOR, &options));
    return tg_softmax_cross_entropy(dense(tg_mean(dense(x, 12, "gelu"), TG_DIMS(1)), 3, "identity"), batch[1]);
}

static tg_tensor *recurrent(tg_tensor *const *batch)
{
    tg_tensor *in = variable(TG_DIMS(2, 16)), *across = variable(TG_DIMS(4, 16));
    tg_tensor *states = tg_lstm(batch[0], in, across, variable(TG_DIMS(16)));
    return tg_softmax_cross_entropy(dense(tg_max(states, TG_DIMS(1)), 3, "identity"), batch[1]);
}

static tg_tensor *with_curvature(tg_tensor *const *batch)
{
    tg_tensor *u = dense(dense(batch[0], 64, "tanh"), 2, "softplus"), *slope = NULL, *curvature = NULL;
    tg_gradients(u, TG_NO_TENSOR, batch, 1, &slope);
    tg_gradients(slope, TG_NO_TENSOR, batch, 1, &curvature);
    return tg_mean_squared_error(curvature, u);
}

static tg_status train(tg_tensor *const *batch, tg_tensor **outputs, void *context)
{
    (void)context;
    model.next = 0;
    tg_tape_begin();
    outputs[0] = model.loss(batch);
    outputs[1] = tg_clone(model.variables[0]);
    tg_status status = tg_minimize(model.optimizer, outputs[0]);
    for (int i = 0; i < model.count; i++) outputs[2 + i] = model.variables[i];
    return status;
}

static tg_optimizer *with_nesterov(tg_tensor *const *v, int count, double rate)
{
    return tg_sgd_with(v, count, rate, 0.9, 0, 0.1, true);
}
static tg_optimizer *with_amsgrad(tg_tensor *const *v, int count, double rate)
{
    return tg_adam_with(v, count, rate, 0.5, 0.6, 1e-3, 0.1, true);
}
static tg_optimizer *centered(tg_tensor *const *v, int count, double rate)
{
    return tg_rmsprop_with(v, count, rate, 0.8, 1e-3, 0, 0.5, true);
}
static tg_optimizer *decaying(tg_tensor *const *v, int count, double rate)
{
    return tg_adagrad_with(v, count, rate, 0.3, 0.1, 1e-3, 0);
}

static void schedule(void)
{
    ASSERT_OK(tg_optimizer_set_warmup(model.optimizer, 2));
    ASSERT_OK(tg_optimizer_set_cosine_decay(model.optimizer, 5, 0.1));
    ASSERT_OK(tg_optimizer_set_step_decay(model.optimizer, 2, 0.5));
}

static void clip(void)
{
    ASSERT_OK(tg_optimizer_set_clip_norm(model.optimizer, 0.1));
    ASSERT_OK(tg_optimizer_set_clip_value(model.optimizer, 0.01));
}

static void be_lazy(void) { ASSERT_OK(tg_optimizer_set_lazy(model.optimizer, true)); }
static void guard(void) { ASSERT_OK(tg_optimizer_set_require_finite(model.optimizer, true)); }
static void group(void)
{
    ASSERT_OK(tg_optimizer_set_group(model.optimizer, model.variables + 1, 2, 0.25, 0.5));
}

static const struct training {
    tg_tensor *(*loss)(tg_tensor *const *batch);
    tg_dims x;
    tg_optimizer *(*optimizer)(tg_tensor *const *variables, int count, double rate);
    void (*set_up)(void);
    tg_dtype dtype;
} trainings[] = {
    {mlp, DIMS_OF(6, 2), tg_sgd, clip, TG_FLOAT32},
    {mlp, DIMS_OF(6, 2), with_nesterov, schedule, TG_FLOAT32},
    {mlp, DIMS_OF(32, 2), tg_adam, guard, TG_FLOAT32},
    {mlp, DIMS_OF(6, 2), tg_adamw, group, TG_FLOAT64},
    {mlp, DIMS_OF(6, 2), with_amsgrad, group, TG_FLOAT32},
    {mlp, DIMS_OF(6, 2), tg_adamax, clip, TG_FLOAT64},
    {mlp, DIMS_OF(6, 2), centered, NULL, TG_FLOAT32},
    {mlp, DIMS_OF(6, 2), tg_adadelta, NULL, TG_FLOAT64},
    {embedding, DIMS_OF(6, 2), decaying, clip, TG_FLOAT32},
    {embedding, DIMS_OF(6, 2), tg_adam, be_lazy, TG_FLOAT64},
    {cnn, DIMS_OF(3, 4, 6, 2), with_amsgrad, NULL, TG_FLOAT32},
    {transformer, DIMS_OF(2, 5, 3), with_amsgrad, schedule, TG_FLOAT32},
    {recurrent, DIMS_OF(3, 4, 2), tg_rmsprop, NULL, TG_FLOAT64},
    {with_curvature, DIMS_OF(5, 2), tg_adam, NULL, TG_FLOAT64},
};

static tg_tensor *const *new_batch(const struct training *training)
{
    static tg_tensor *batch[2];
    batch[0] = drawn_tensor(training->dtype, training->x, -2, 2);
    batch[1] = drawn_tensor(TG_INT32, TG_DIMS(training->x.at[0]), 0, 3);
    return batch;
}

static void export_training(const struct training *training)
{
    model = (struct model){training->dtype, training->loss, .generator = tg_generator_new(3)};
    tg_tape_begin();
    ck_assert_ptr_nonnull(model.loss(new_batch(training)));
    tg_tape_end();
    model.optimizer = training->optimizer(model.variables, model.count, 0.05);
    if (training->set_up) training->set_up();
    export_step(train, NULL, new_batch(training), 2, 2 + model.count);
}

static void free_model(void)
{
    tg_optimizer_free(model.optimizer);
    tg_generator_free(model.generator);
    for (int i = 0; i < model.count; i++) tg_dispose(model.variables[i]);
}

/* They all link into one program. */
START_TEST(training_goes_on)
{
    begin_exports("training");
    for (const struct training *training = trainings; training < trainings + COUNT(trainings); training++) {
        export_training(training);
        for (int run = 0; run < RUNS; run++) {
            tg_tensor *batch[2];
            memcpy(batch, new_batch(training), sizeof batch);
            bool is_guarded = training->set_up == guard || training->set_up == clip;
            if (run == 1 && is_guarded) batch[0] = tg_log(batch[0]);
            if (run == 1 && training->loss == cnn) batch[1] = tg_add(batch[1], LIST_OF(TG_INT32, 3));
            if (run == 2) {
                ASSERT_OK(tg_optimizer_set_learning_rate(model.optimizer, 0.125));
                add_statement("state->optimizer0_rate = 0.125;");
            }
            expect_run(batch, 2e-5, 2e-5, NULL);
        }
        if (training->loss == recurrent) {
            char file[16];
            snprintf(file, sizeof file, "step%d.c", (int)(training - trainings));
            int scans = 0;
            for (const char *at = exported_text(file); (at = strstr(at, "/* scan */")); at++) scans++;
            ck_assert_msg(scans == 2, "it scans once each way, and not %d times", scans);
        }
        free_model();
    }
    build_and_compare();
}
END_TEST

/* ---- State without an optimizer ---- */

static tg_status filter(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    tg_tensor *const *v = context, *old = tg_clone(v[0]);
    tg_assign(v[0], tg_add(inputs[0], tg_cast(v[2], TG_FLOAT32)));
    tg_assign(v[1], old);
    outputs[0] = tg_sub(v[0], tg_reverse(old, TG_ALL_AXES));
    outputs[1] = tg_rows(v[0], 1, 2);
    outputs[2] = outputs[0];
    outputs[3] = TG_NO_TENSOR;
    outputs[4] = inputs[0];
    tg_assign(v[0], tg_mul(v[0], v[1]));
    return tg_error();
}

START_TEST(assignments_keep_their_order)
{
    tg_tensor *v[] = {tg_variable(LIST_OF(TG_FLOAT32, 1, 2, 3)), tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(3))),
                      tg_variable(LIST_OF(TG_FLOAT16, 0.5, 0.25, -3))};
    tg_tensor *inputs[] = {LIST_OF(TG_FLOAT32, 4, 5, 7), TG_NO_TENSOR, LIST_OF(TG_INT64, 0)};
    begin_exports("assignments");
    export_step(filter, v, inputs, COUNT(inputs), 5);
    add_statement("REQUIRE(state->variable1[0] == 1 && state->variable1[2] == 3);");
    for (int run = 0; run < RUNS; run++) expect_run(inputs, 0, 0, NULL);
    build_and_compare();
    ck_assert_msg(!strstr(exported_text("step0.h"), "variable2"), "what no step writes takes no RAM");
    for (int i = 0; i < COUNT(v); i++) tg_dispose(v[i]);
}
END_TEST

static tg_status normalize(tg_tensor *const *x, tg_tensor **y, void *context)
{
    tg_tensor *const *running = context;
    tg_tape_begin();
    y[0] = tg_batch_norm_training(*x, running[0], running[1], TG_NO_TENSOR, TG_NO_TENSOR, 1e-3, 0.25);
    y[1] = tg_batch_norm(*x, running[0], running[1], TG_NO_TENSOR, TG_NO_TENSOR, 1e-3);
    return tg_backward(y[0], *x, x, 1, &y[2]);
}

START_TEST(running_statistics_move_on)
{
    tg_tensor *running[] = {tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(3))),
                            tg_variable(tg_ones(TG_FLOAT32, TG_DIMS(3)))};
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(4, 2, 3), 1, 5);
    begin_exports("statistics");
    export_step(normalize, running, &x, 1, 3);
    for (int run = 0; run < RUNS; run++) expect_run(&(tg_tensor *){tg_scale(x, run + 1)}, 2e-5, 2e-5, NULL);
    build_and_compare();
    for (int i = 0; i < COUNT(running); i++) tg_dispose(running[i]);
}
END_TEST

static tg_status decode(tg_tensor *const *inputs, tg_tensor **y, void *context)
{
    tg_model **models = context;
    tg_nn_attention_options options = {
        .cache = models[1], .cache_steps = 6, .positions = inputs[1], .kv_heads = 2, .rotary_base = 50};
    *y = tg_nn_self_attention_with(models[0], "", inputs[0], 4, true, TG_NO_TENSOR, &options);
    return tg_error();
}

START_TEST(a_cache_of_keys_fills_and_starts_again)
{
    tg_model *models[] = {tg_model_new(3), tg_model_new(0)};
    begin_exports("decoding");
    for (int run = 0; run < 6; run++) {
        tg_tensor *inputs[] = {drawn_tensor(TG_FLOAT32, TG_DIMS(1, 2, 8), -1, 1),
                               LIST_OF(TG_INT32, 2 * (run % 4), 2 * (run % 4) + 1)};
        run == 0 ? export_step(decode, models, inputs, 2, 1) : expect_run(inputs, 2e-5, 2e-5, NULL);
    }
    build_and_compare();
    for (int i = 0; i < COUNT(models); i++) tg_model_free(models[i]);
}
END_TEST

static tg_status give_back(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    (void)inputs;
    for (int i = 0; i < 4; i++) outputs[i] = ((tg_tensor **)context)[i];
    return TG_OK;
}

START_TEST(weights_are_exact)
{
    tg_tensor *edges = LIST_OF(TG_FLOAT64, 0, -0.0, 1, -0.1, 0x1p-149, 0x1.fffffep127, 0x1p-1074,
                               0x1.fffffffffffffp1023, 1e-310, -HUGE_VAL, NAN);
    tg_tensor *reals = tg_concat((tg_tensor *[]){edges, drawn_tensor(TG_FLOAT64, TG_DIMS(100), -1, 1)}, 2, 0);
    tg_tensor *weights[] = {reals, tg_cast(reals, TG_FLOAT32), tg_cast(reals, TG_INT64),
                            tg_cast(reals, TG_INT32)};
    begin_exports("weights");
    export_step(give_back, weights, NULL, 0, COUNT(weights));
    expect_run(NULL, 0, 0, NULL);
    build_and_compare();
    ck_assert_ptr_nonnull(strstr(exported_text("step0.c"), "0x0p0, -0x0p0, 0x1p0, -0x1.999999999999ap-4,"));
}
END_TEST

START_TEST(the_header_tells_the_truth)
{
    begin_exports("header");
    export_training(&trainings[2]);
    const char *header = exported_text("step0.h"), *source = exported_text("step0.c");
    ck_assert_ptr_nonnull(
        strstr(header, "input0   float32[32, 2]\n * input1   int32[32]\n * output0  float32[]\n"));
    ck_assert_ptr_nonnull(
        strstr(source, "/* float32[32, 3] = affine(float32[32, 16], float32[16, 3], float32[3]) */"));
    ck_assert_msg(!strstr(source, "AT(tanh)") && !strstr(source, "_f64"), "it has only the files that it uses");
    /* Each of the 99 weights has two moments. */
    ck_assert_int_ge(strtol(strstr(header, "Flash:") + strlen("Flash:"), NULL, 10), sizeof(float[3][99]));
    char statement[200];
    snprintf(statement, sizeof statement,
             "REQUIRE(sizeof *state == %ld && step0_input0_size == 64 && state->variable0[31] == %a);",
             strtol(strstr(header, "RAM:") + strlen("RAM:"), NULL, 10), elements_of(model.variables[0])[31]);
    add_statement(statement);
    expect_run(new_batch(&trainings[2]), 2e-5, 2e-5, NULL);
    build_and_compare();
    free_model();
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, training_goes_on);
    tcase_add_test(cases, assignments_keep_their_order);
    tcase_add_test(cases, running_statistics_move_on);
    tcase_add_test(cases, a_cache_of_keys_fills_and_starts_again);
    tcase_add_test(cases, weights_are_exact);
    tcase_add_test(cases, the_header_tells_the_truth);
}
