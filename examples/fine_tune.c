/* Fine-tunes the last layer of an ONNX classifier, and saves it as ONNX again.
 *
 *     fine_tune MODEL.onnx PATTERN INPUTS.npy LABELS.npy TUNED.onnx
 *
 * PATTERN names the weights to train, such as "fc.*". With no arguments, it trains and saves a small model on
 * one task, and then tunes that for another. */
#include <stdlib.h>
#include <tapegrad.h>
#include <tapegrad/onnx.h>
#include <unistd.h>

enum { STEPS = 300 };

struct training {
    tg_step_function *predict;
    void *model;
    tg_optimizer *adam;
};

static tg_status train_step(tg_tensor *const *batch, tg_tensor **loss, void *context)
{
    const struct training *training = context;
    tg_tensor *logits = NULL;
    tg_tape_begin();
    training->predict(batch, &logits, training->model);
    *loss = tg_softmax_cross_entropy(logits, batch[1]);
    return tg_minimize(training->adam, *loss);
}

static void train(tg_step_function *predict, void *model, tg_model *weights, tg_tensor *const *batch)
{
    struct training training = {predict, model,
                                tg_adam(tg_model_trainable(weights), tg_model_trainable_count(weights), 0.05)};
    tg_program *step = tg_compile(train_step, &training, 2, 1);
    for (int i = 0; i < STEPS; i++) {
        tg_scope_begin();
        tg_tensor *loss;
        tg_run(step, batch, &loss);
        tg_scope_end();
    }
    tg_program_free(step);
    tg_optimizer_free(training.adam);
}

static tg_status run_onnx(tg_tensor *const *inputs, tg_tensor **logits, void *model)
{
    return tg_onnx_run(model, inputs, logits);
}

static double accuracy_of(const char *path, tg_tensor *const *batch)
{
    tg_onnx *model = tg_onnx_load(path);
    tg_tensor *logits = NULL;
    tg_onnx_run(model, batch, &logits);
    tg_onnx_free(model);
    double accuracy = tg_accuracy(logits, batch[1]);
    printf("%s: %.1f%% right\n", path, 100 * accuracy);
    return accuracy;
}

/* With no pattern, it trains the last two weights. Returns the accuracy afterwards. */
static double fine_tune(const char *path, const char *pattern, tg_tensor *const *batch, const char *tuned)
{
    tg_onnx *model = tg_onnx_load(path);
    if (tg_onnx_input_count(model) != 1 || tg_onnx_output_count(model) != 1)
        tg_fail(TG_ERROR_ARGUMENT, "the model must have one input and one output");
    accuracy_of(path, batch);

    tg_model *weights = tg_onnx_weights(model);
    tg_model_set_frozen(weights, "*", true);
    tg_tensor *names = tg_model_names(weights);
    for (int64_t i = tg_size(names) - (pattern ? 1 : 2); i < tg_size(names); i++)
        tg_model_set_frozen(weights, pattern ? pattern : ((const char *const *)tg_data(names))[i], false);
    train(run_onnx, model, weights, batch);

    tg_onnx_write_back(model, tuned);
    tg_onnx_free(model);
    return accuracy_of(tuned, batch);
}

/* ---- A model to start from ---- */

static tg_status run_small(tg_tensor *const *points, tg_tensor **logits, void *model)
{
    *logits = tg_nn_dense(model, "head", tg_nn_dense(model, "hidden", *points, 32, "tanh"), 2, "identity");
    return tg_error();
}

static void pretrain(const char *path, tg_tensor *const *batch)
{
    tg_model *model = tg_model_new(1);
    tg_program *inference = tg_compile(run_small, model, 1, 1);
    tg_tensor *logits = NULL;
    tg_run(inference, batch, &logits);
    train(run_small, model, model, batch);
    tg_onnx_save(inference, path);
    tg_program_free(inference);
    tg_model_free(model);
}

/* From telling the quadrants apart to finding a disc. */
static bool demonstrate(void)
{
    char path[] = "/tmp/fine_tune_XXXXXX";
    int descriptor = mkstemp(path);
    if (descriptor < 0) return false;
    close(descriptor);
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *points = tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(256, 2), -1, 1);
    tg_generator_free(generator);
    tg_tensor *quadrants = tg_cast(tg_greater(tg_prod(points, TG_DIMS(1)), tg_scalar(0)), TG_INT32);
    tg_tensor *disc = tg_cast(tg_less(tg_norm(points, TG_DIMS(1)), tg_scalar(0.8)), TG_INT32);

    pretrain(path, (tg_tensor *[]){points, quadrants});
    double accuracy = fine_tune(path, NULL, (tg_tensor *[]){points, disc}, path);
    unlink(path);
    return accuracy > 0.85;
}

int main(int argc, char **argv)
{
    if (argc != 1 && argc != 6) {
        fputs("usage: fine_tune [MODEL.onnx PATTERN INPUTS.npy LABELS.npy TUNED.onnx]\n", stderr);
        return EXIT_FAILURE;
    }
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    bool has_worked = argc > 1 || demonstrate();
    if (argc > 1) fine_tune(argv[1], argv[2], (tg_tensor *[]){tg_load(argv[3]), tg_load(argv[4])}, argv[5]);
    tg_scope_end();
    return has_worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
