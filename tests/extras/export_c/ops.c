/* Cases that are chosen for the exporter's own loops, against the library. sweep.c has every op. */
#include <math.h>
#include <string.h>

#include "tests/extras/export_c/builder.h"
#include "tests/ops/samples.h"

/* ---- Many trials as one step, since a compiler takes long to start ---- */

enum { MOST_TRIALS = 28 };

struct bundle {
    struct trial trials[MOST_TRIALS];
    tg_tensor *inputs[MOST_ARGUMENTS];
    const char *labels[MOST_ARGUMENTS];
    int count, input_count, output_count;
    int order; /* of the highest gradient */
    double relative, absolute;
};

static bool is_float(tg_tensor *x) { return is_among(tg_dtype_of(x), FLOATS); }

/* Weights that differ from element to element. */
static tg_tensor *weighted_sum(tg_tensor *y)
{
    tg_tensor *weights = tg_shift(tg_cos(tg_range(tg_dtype_of(y), 0, (double)tg_size(y), 1)), 0.25);
    return tg_sum(tg_mul(y, tg_reshape(weights, tg_shape(y))), TG_ALL_AXES);
}

/* Gives the result, and then a gradient or TG_NO_TENSOR for each input. */
static void run_one(struct trial trial, int order, tg_tensor **outputs)
{
    outputs[0] = run_trial(&trial);
    tg_tensor *xs[MOST_SAMPLE_INPUTS], *gradients[MOST_SAMPLE_INPUTS];
    int count = 0;
    for (int i = 0; outputs[0] && order > 0 && is_float(outputs[0]) && i < trial.count; i++)
        if (is_float(trial.inputs[i])) xs[count++] = trial.inputs[i];
    if (count > 0) {
        tg_tape_begin();
        tg_tensor *y = weighted_sum(run_trial(&trial));
        if (order == 2) tg_gradients(y, TG_NO_TENSOR, xs, 1, gradients);
        tg_backward_with(order == 2 ? weighted_sum(*gradients) : y, TG_NO_TENSOR, xs, count, gradients,
                         TG_UNCONNECTED_ZEROS);
    }
    for (int i = 0; i < trial.count; i++) outputs[1 + i] = i < count ? gradients[i] : TG_NO_TENSOR;
}

static tg_status run_bundle(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct bundle *bundle = context;
    for (int i = 0; i < bundle->count; i++) {
        struct trial trial = bundle->trials[i];
        for (int j = 0; j < trial.count; j++) trial.inputs[j] = *inputs++;
        run_one(trial, bundle->order, outputs);
        outputs += 1 + trial.count;
    }
    return tg_error();
}

static void export_bundle(struct bundle *bundle)
{
    if (bundle->count == 0) return;
    export_step(run_bundle, bundle, bundle->inputs, bundle->input_count, bundle->output_count);
    expect_run(bundle->inputs, bundle->relative, bundle->absolute, bundle->labels);
    bundle->count = bundle->input_count = bundle->output_count = 0;
}

static void add_trial(struct bundle *bundle, struct trial trial)
{
    bundle->trials[bundle->count++] = trial;
    for (int i = 0; i < trial.count; i++) bundle->inputs[bundle->input_count++] = tg_clone(trial.inputs[i]);
    for (int i = 0; i <= trial.count; i++) bundle->labels[bundle->output_count++] = trial.op;
    if (bundle->count == MOST_TRIALS) export_bundle(bundle);
}

static void finish(struct bundle *bundle)
{
    export_bundle(bundle);
    build_and_compare();
}

/* ---- Chosen cases ---- */

/* The bound is relative alone. The slopes that cross 0 do so far from these. */
START_TEST(activations_keep_their_tails)
{
    struct bundle bundle = {.order = 1, .relative = 2e-6, .absolute = 1e-37};
    ASSERT_OK(tg_register_activation(
        &(tg_activation_definition){"by_formula", .formula = "x > 0 ? log1p(x) : a * expm1(x)",
                                    .attrs = &(tg_attr)WITH_NUMBER("a", 0.3), .attr_count = 1}));
    begin_exports("tails");
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *sizes = LIST_OF(dtype, 0, 1e-30, 1e-7, 0.125, 3, 4, 8, 16, 64, 1e4, 1e18, HUGE_VAL, NAN);
        tg_tensor *x = tg_concat((tg_tensor *[]){sizes, tg_neg(sizes)}, 2, 0);
        for (int op = 0; op < tg_op_count(); op++)
            if (tg_is_activation(tg_op_name(op)) && strcmp(tg_op_name(op), "clip") != 0)
                add_trial(&bundle, (struct trial){tg_op_name(op), {x}, 1});
    }
    finish(&bundle);
}
END_TEST

START_TEST(special_values_agree)
{
    static const char *const unary[] = {"sign",    "round",  "is_inf", "is_finite", "softmax", "log_softmax",
                                        "argsort", "argmax", "argmin", "max",       "min",     "cumprod"},
                             *const binary[] = {"maximum",   "minimum", "mod", "floor_div", "div_no_nan",
                                                "logaddexp", "pow",     "mul", "less"};
    struct bundle bundle = {.relative = 2e-6, .absolute = 1e-37};
    begin_exports("special");
    tg_tensor *x =
        LIST_OF(TG_FLOAT32, 2.5, -HUGE_VAL, -0.0, HUGE_VAL, 0, -7, HUGE_VAL, 3e9, NAN, 0.5, NAN, -3e19);
    for (int i = 0; i < COUNT(unary); i++)
        for (int length = 2; length <= 12; length += 5)
            add_trial(&bundle, (struct trial){unary[i], {tg_rows(x, 0, length)}, 1});
    for (int i = 0; i < COUNT(binary); i++)
        add_trial(&bundle, (struct trial){binary[i], {x, tg_expand_dims(tg_rows(x, 0, 7), 1)}, 2});
    add_trial(&bundle, (struct trial){"softmax", {LIST_OF(TG_FLOAT32, -HUGE_VAL, -HUGE_VAL)}, 1});
    add_trial(&bundle,
              (struct trial){"log_softmax", {TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 30, 0, -2, 1, 1, 1)}, 1});
    static const char *const dtypes[] = {"int32", "int64", "uint8", "bool", "float64"};
    for (int i = 0; i < COUNT(dtypes); i++)
        add_trial(&bundle, (struct trial){"cast", {x}, 1, {tg_text_attr("dtype", dtypes[i])}, 1});
    tg_tensor *wholes = LIST_OF(TG_INT32, INT32_MIN, -1, 3, INT32_MAX);
    for (int i = 0; i < 4; i++)
        add_trial(&bundle, (struct trial){(const char *[]){"add", "mul", "mod", "floor_div"}[i],
                                          {wholes, tg_expand_dims(wholes, 1)},
                                          2});
    finish(&bundle);
}
END_TEST

static tg_tensor *any(tg_dims shape) { return drawn_tensor(TG_FLOAT32, shape, -1, 1); }

START_TEST(sizes_that_cross_tiles_agree)
{
    struct bundle bundle = {.order = 1, .relative = 2e-5, .absolute = 1e-4};
    begin_exports("tiles");
    for (int turns = 0; turns < 4; turns++)
        add_trial(&bundle, (struct trial){"matmul",
                                          {any(turns & 1 ? TG_DIMS(70, 9) : TG_DIMS(9, 70)),
                                           any(turns & 2 ? TG_DIMS(83, 70) : TG_DIMS(70, 83))},
                                          2,
                                          {tg_number_attr("transpose_a", turns & 1),
                                           tg_number_attr("transpose_b", turns >> 1)},
                                          2});
    add_trial(&bundle, (struct trial){"matmul", {any(TG_DIMS(2, 1, 3, 70)), any(TG_DIMS(3, 70, 1))}, 2});
    add_trial(&bundle, (struct trial){"conv2d",
                                      {any(TG_DIMS(2, 5, 4, 3)), any(TG_DIMS(3, 2, 3, 19)), any(TG_DIMS(19))},
                                      3,
                                      {tg_text_attr("padding", "same")},
                                      1});
    add_trial(&bundle, (struct trial){"conv2d",
                                      {any(TG_DIMS(1, 1, 1, 1)), any(TG_DIMS(1, 1, 1, 1))},
                                      2,
                                      {tg_dims_attr("padding", TG_DIMS(1, 0, 0, 0)),
                                       tg_dims_attr("strides", TG_DIMS(2, 2))},
                                      2});
    add_trial(&bundle, (struct trial){"matmul", {any(TG_DIMS(2, 70)), any(TG_DIMS(70, 40))}, 2});
    add_trial(&bundle, (struct trial){"gelu", {any(TG_DIMS(300))}, 1});
    add_trial(&bundle, (struct trial){"argsort", {tg_round(tg_scale(any(TG_DIMS(200)), 20))}, 1});
    add_trial(&bundle,
              (struct trial){"variance", {any(TG_DIMS(3, 37))}, 1, {tg_dims_attr("axes", TG_DIMS(1))}, 1});
    add_trial(
        &bundle,
        (struct trial){
            "sum", {tg_fill(TG_FLOAT32, TG_DIMS(50000, 2), 0.1)}, 1, {tg_dims_attr("axes", TG_DIMS(0))}, 1});
    export_bundle(&bundle);
    bundle.order = 2; /* from this size on, the library keeps the slope with the value */
    add_trial(&bundle, (struct trial){"tanh", {any(TG_DIMS(300))}, 1});
    finish(&bundle);
}
END_TEST

/* With enough channels for products of tiles, and enough terms for sums in doubles. */
START_TEST(wide_windows_and_long_sums_agree)
{
    static const struct {
        tg_dims x, filter, strides, dilations, padding;
        int groups;
    } convolutions[] = {
        {DIMS_OF(2, 5, 9, 40), DIMS_OF(3, 3, 40, 36), DIMS_OF(1, 1), DIMS_OF(1, 1), DIMS_OF(1, 1, 1, 1), 1},
        {DIMS_OF(1, 6, 7, 10), DIMS_OF(2, 3, 5, 14), DIMS_OF(2, 3), DIMS_OF(1, 2), DIMS_OF(0, 2, 5, 1), 2},
        {DIMS_OF(1, 1, 1, 4), DIMS_OF(1, 1, 4, 4), DIMS_OF(2, 2), DIMS_OF(1, 1), DIMS_OF(1, 0, 1, 0), 1},
        {DIMS_OF(2, 3, 3, 4, 4), DIMS_OF(2, 2, 2, 4, 5), DIMS_OF(1, 2, 1), DIMS_OF(1, 1, 1),
         DIMS_OF(1, 0, 0, 1, 0, 0), 1},
    };
    struct bundle bundle = {.order = 1, .relative = 2e-5, .absolute = 1e-4};
    begin_exports("wide");
    for (int i = 0; i < COUNT(convolutions); i++)
        add_trial(&bundle, (struct trial){"conv",
                                          {any(convolutions[i].x), any(convolutions[i].filter)},
                                          2,
                                          {tg_dims_attr("strides", convolutions[i].strides),
                                           tg_dims_attr("dilations", convolutions[i].dilations),
                                           tg_dims_attr("padding", convolutions[i].padding),
                                           tg_number_attr("groups", convolutions[i].groups)},
                                          4});
    add_trial(&bundle,
              (struct trial){"max_pool",
                             {tg_round(any(TG_DIMS(1, 4, 5, 48)))},
                             1,
                             {tg_dims_attr("window", TG_DIMS(2, 3)), tg_dims_attr("strides", TG_DIMS(1, 2))},
                             2});
    add_trial(&bundle, (struct trial){"softmax", {any(TG_DIMS(3, 37))}, 1});
    export_bundle(&bundle);
    bundle.order = 0;
    add_trial(&bundle, (struct trial){
                           "variance", {any(TG_DIMS(2, 4100, 48))}, 1, {tg_dims_attr("axes", TG_DIMS(1))}, 1});
    add_trial(
        &bundle,
        (struct trial){"variance", {any(TG_DIMS(3, 2, 2000))}, 1, {tg_dims_attr("axes", TG_DIMS(0, 2))}, 1});
    add_trial(&bundle, (struct trial){"mean", {any(TG_DIMS(4099))}, 1});
    finish(&bundle);
}
END_TEST

static tg_status add_up(tg_tensor *const *in, tg_tensor **y, void *context)
{
    (void)context;
    int64_t count = tg_size(*in);
    tg_tensor *column = tg_expand_dims(*in, 1), *table = tg_zeros(TG_FLOAT32, TG_DIMS(count));
    tg_tensor *filter = tg_ones(TG_FLOAT32, TG_DIMS(1, 1, 1, 1));
    *y++ = tg_segment_sum(*in, in[1], 1);
    *y++ = tg_scatter_add(tg_zeros(TG_FLOAT32, TG_DIMS(1)), in[1], *in, 0);
    *y++ = tg_matmul_with(column, column, true, false);
    *y++ = tg_dense(*in, tg_tile(column, TG_DIMS(1, 2)), TG_NO_TENSOR, "relu");
    tg_tape_begin();
    tg_tensor *picked = tg_mul(tg_add(tg_gather(table, in[1], 0), table), *in),
              *images = tg_call("conv", (tg_tensor *[]){tg_reshape(*in, TG_DIMS(1, 1, count, 1)), filter}, 2,
                                NULL, 0);
    return tg_backward(tg_add(tg_sum(picked, TG_ALL_AXES), tg_sum(images, TG_ALL_AXES)), TG_NO_TENSOR,
                       (tg_tensor *[]){table, filter}, 2, y);
}

/* Added one by one in float32, these would be wrong in the third digit. */
START_TEST(very_long_running_sums_keep_their_digits)
{
    tg_tensor *inputs[] = {tg_fill(TG_FLOAT32, TG_DIMS(300000), 0.1), tg_zeros(TG_INT32, TG_DIMS(300000))};
    begin_exports("running");
    export_step(add_up, NULL, inputs, 2, 6);
    expect_run(inputs, 5e-5, 0, NULL);
    build_and_compare();
}
END_TEST

static tg_status draw(tg_tensor *const *logits, tg_tensor **y, void *generator)
{
    *y++ = tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(7), -1, 3);
    *y++ = tg_random_uniform(generator, TG_FLOAT64, TG_DIMS(50), 0.1, 0.7);
    *y++ = tg_random_normal(generator, TG_FLOAT64, TG_DIMS(200), 0.3, 1.7);
    *y++ = tg_random_truncated_normal(generator, TG_FLOAT32, TG_DIMS(100), 0, 1);
    *y++ = tg_random_integers(generator, TG_INT32, TG_DIMS(9), -5, 6);
    *y++ = tg_random_integers(generator, TG_INT64, TG_DIMS(9), INT64_MIN, 1000);
    *y++ = tg_random_permutation(generator, TG_INT32, 12);
    *y++ = tg_random_categorical(generator, *logits, 6);
    *y++ = tg_dropout(generator, *logits, 0.3);
    return tg_error();
}

START_TEST(draws_have_the_same_bits)
{
    tg_generator *generator = tg_generator_new(7);
    tg_tensor *logits = any(TG_DIMS(3, 5)), *spoiled = tg_log(logits);
    begin_exports("draws");
    export_step(draw, generator, &logits, 1, 9);
    for (int run = 0; run < 3; run++) expect_run(run == 1 ? &spoiled : &logits, 0, 0, NULL);
    build_and_compare();
    tg_generator_free(generator);
}
END_TEST

struct learner {
    tg_tensor *weights[2];
    tg_optimizer *optimizer;
    tg_generator *generator;
};

static tg_status use_every_file(tg_tensor *const *in, tg_tensor **losses, void *context)
{
    const struct learner *learner = context;
    tg_tape_begin();
    for (int i = 0; i < 2; i++) {
        tg_tensor *x = learner->weights[i],
                  *noise = tg_random_normal(learner->generator, tg_dtype_of(x), TG_DIMS(5), 0, 1);
        tg_tensor *y = tg_solve(x, tg_matmul(x, tg_mod(tg_digamma(tg_exp(x)), tg_cast(*in, tg_dtype_of(x)))));
        for (int op = 0; op < tg_op_count(); op++)
            if (tg_is_activation(tg_op_name(op)) && strcmp(tg_op_name(op), "clip") != 0)
                y = tg_add(y, tg_activate(tg_exp(x), tg_op_name(op)));
        y = tg_mul(tg_add(y, tg_cast(tg_cast(noise, TG_INT32), tg_dtype_of(x))), tg_det(x));
        losses[i] = tg_mean(y, TG_ALL_AXES);
    }
    losses[2] = tg_random_categorical(learner->generator, *in, 1);
    return tg_minimize(learner->optimizer, tg_add(tg_cast(losses[0], TG_FLOAT64), tg_scale(losses[1], 0.5)));
}

START_TEST(the_embedded_files_go_together_in_both_precisions)
{
    tg_tensor *start = tg_add(tg_eye(TG_FLOAT32, 5, 5), tg_scale(any(TG_DIMS(5, 5)), 0.1)),
              *x = tg_exp(any(TG_DIMS(5)));
    struct learner learner = {
        {tg_variable(start), tg_variable(tg_cast(start, TG_FLOAT64))}, NULL, tg_generator_new(1)};
    learner.optimizer = tg_adam(learner.weights, 2, 1e-3);
    ASSERT_OK(tg_optimizer_set_clip_norm(learner.optimizer, 0.5));
    begin_exports("embedded");
    export_step(use_every_file, &learner, &x, 1, 3);
    for (int run = 0; run < 2; run++) expect_run(&x, 1e-4, 0, NULL);
    build_and_compare();
    tg_optimizer_free(learner.optimizer);
    tg_generator_free(learner.generator);
    for (int i = 0; i < 2; i++) tg_dispose(learner.weights[i]);
}
END_TEST

START_TEST(bad_indices_fail)
{
    tg_tensor *x = any(TG_DIMS(2, 3)), *good = LIST_OF(TG_INT32, 1, 1),
              *bad[] = {LIST_OF(TG_INT32, 1, -1), LIST_OF(TG_INT32, 3, 0)};
    const struct trial trials[] = {
        {"gather", {x, good}, 2},
        {"segment_sum", {x, good}, 2, {tg_number_attr("segments", 3)}, 1},
        {"take_along_axis", {tg_sum(x, TG_DIMS(0)), good}, 2},
        {"scatter_add", {tg_sum(x, TG_DIMS(0)), good, any(TG_DIMS(2))}, 3},
        {"one_hot", {good}, 1, {tg_number_attr("depth", 3)}, 1},
        {"softmax_cross_entropy", {x, good}, 2},
        {"softmax_cross_entropy", {x, good}, 2, {tg_number_attr("ignore_label", -1)}, 1},
        {"mod", {LIST_OF(TG_INT32, 5, 6), good}, 2},
    };
    begin_exports("indices");
    for (int i = 0; i < COUNT(trials); i++) {
        struct bundle bundle = {0};
        add_trial(&bundle, trials[i]);
        export_step(run_bundle, &bundle, bundle.inputs, bundle.input_count, bundle.output_count);
        for (int j = 0; j < COUNT(bad); j++) {
            bundle.inputs[trials[i].count > 1] = bad[j];
            expect_run(bundle.inputs, 1e-5, 1e-5, bundle.labels);
        }
    }
    build_and_compare();
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, activations_keep_their_tails);
    tcase_add_test(cases, special_values_agree);
    tcase_add_test(cases, sizes_that_cross_tiles_agree);
    tcase_add_test(cases, wide_windows_and_long_sums_agree);
    tcase_add_test(cases, very_long_running_sums_keep_their_digits);
    tcase_add_test(cases, draws_have_the_same_bits);
    tcase_add_test(cases, the_embedded_files_go_together_in_both_precisions);
    tcase_add_test(cases, bad_indices_fail);
}
