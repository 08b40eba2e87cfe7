/* Trains a small residual network to 89% on Zalando's Fashion-MNIST. It stops halfway and resumes from its
 * checkpoint, from which it also takes the model to evaluate.
 *
 *     resnet [STEPS]      fewer than the usual 1800 steps, which are two epochs, need only reach 70%
 */
#include <stdlib.h>
#include <tapegrad.h>
#include <unistd.h>

#define DATA "/usr/share/datasets/fashion-mnist/"

enum { STEPS = 1800, BATCH_SIZE = 64, TEST_BATCH_SIZE = 100 };
enum { IMAGES, LABELS };

/* ---- The model ---- */

static tg_tensor *conv_bn(tg_model *model, tg_tensor *x, int channels, int size, int stride)
{
    tg_nn_conv_options options = {.no_bias = true, .strides = TG_DIMS(stride), .padding = TG_DIMS(size / 2)};
    return tg_nn_batch_norm(model, "bn", tg_nn_conv_with(model, "conv", x, channels, TG_DIMS(size), &options));
}

static tg_tensor *block(tg_model *model, tg_tensor *x, int channels, int stride)
{
    tg_tensor *y = tg_relu(conv_bn(tg_model_part(model, "first"), x, channels, 3, stride));
    y = conv_bn(tg_model_part(model, "second"), y, channels, 3, 1);
    if (stride > 1) x = conv_bn(tg_model_part(model, "shortcut"), x, channels, 1, stride);
    return tg_relu(tg_add(x, y));
}

static tg_tensor *logits_of(tg_model *model, tg_tensor *images)
{
    tg_tensor *x = tg_scale(tg_expand_dims(images, -1), 1.0 / 255);
    x = tg_relu(conv_bn(tg_model_part(model, "stem"), x, 16, 3, 2));
    for (int i = 0; i < 3; i++) x = block(tg_model_part(model, "blocks.%d", i), x, 16 << i, i ? 2 : 1);
    return tg_nn_dense(model, "fc", tg_mean(x, TG_DIMS(1, 2)), 10, "identity");
}

/* A first call gives it its tensors. */
static tg_model *new_model(tg_tensor *images)
{
    tg_model *model = tg_model_new(1);
    tg_dispose(logits_of(model, tg_rows(images, 0, 1)));
    return model;
}

/* ---- Training ---- */

struct run {
    tg_model *model;
    tg_optimizer *adam;
};

static tg_status train_step(tg_tensor *const *batch, tg_tensor **loss, void *context)
{
    const struct run *run = context;
    tg_tape_begin();
    *loss = tg_softmax_cross_entropy(logits_of(run->model, batch[IMAGES]), batch[LABELS]);
    return tg_minimize(run->adam, *loss);
}

/* Goes on from the checkpoint, if there is one, up to step `until` of `steps`, and saves. */
static void fit(const char *path, tg_tensor *const *train, int64_t until, int64_t steps)
{
    tg_model *model = new_model(train[IMAGES]);
    struct run run = {model, tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 5e-3)};
    tg_optimizer_set_cosine_decay(run.adam, steps, 0);
    tg_batcher *batcher = tg_batcher_shuffled(tg_model_generator(model), train, 2, BATCH_SIZE);
    tg_batcher_drop_last(batcher);
    const tg_checkpoint_item items[] = {tg_checkpoint_model("model", model),
                                        tg_checkpoint_optimizer("adam", run.adam),
                                        tg_checkpoint_batcher("batches", batcher)};
    bool resumes = access(path, F_OK) == 0;
    if (resumes) tg_load_checkpoint(path, items, 3);

    tg_program *step = tg_compile(train_step, &run, 2, 1);
    tg_progress *progress =
        tg_progress_new(stdout, resumes ? "resumed" : "training", until - tg_optimizer_steps(run.adam));
    while (tg_optimizer_steps(run.adam) < until) {
        tg_scope_begin();
        tg_tensor *batch[2], *loss;
        tg_batcher_next(batcher, batch, 2);
        tg_run(step, batch, &loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    tg_save_checkpoint(path, items, 3);
    tg_program_free(step);
    tg_batcher_free(batcher);
    tg_optimizer_free(run.adam);
    tg_model_free(model);
}

/* ---- Evaluation ---- */

static tg_status predict(tg_tensor *const *images, tg_tensor **logits, void *model)
{
    *logits = logits_of(model, *images);
    return tg_error();
}

static double evaluate(const char *path, tg_tensor *const *test)
{
    tg_model *model = new_model(test[IMAGES]);
    tg_load_checkpoint_with(path, (tg_checkpoint_item[]){tg_checkpoint_model("model", model)}, 1, true, NULL);
    tg_model_set_training(model, false);
    tg_program *program = tg_compile(predict, model, 1, 1);
    int64_t rows = tg_dim(test[IMAGES], 0);
    double right = 0;
    for (int64_t first = 0; first < rows; first += TEST_BATCH_SIZE) {
        tg_scope_begin();
        tg_tensor *images = tg_rows(test[IMAGES], first, TEST_BATCH_SIZE), *logits;
        tg_run(program, &images, &logits);
        right += TEST_BATCH_SIZE * tg_accuracy(logits, tg_rows(test[LABELS], first, TEST_BATCH_SIZE));
        tg_scope_end();
    }
    tg_program_free(program);
    tg_model_free(model);
    return right / (double)rows;
}

int main(int argc, char **argv)
{
    int64_t steps = argc > 1 ? strtol(argv[1], NULL, 10) : STEPS;
    tg_scope_begin();
    tg_tensor *train[] = {tg_load(DATA "train-images-idx3-ubyte.gz"),
                          tg_load(DATA "train-labels-idx1-ubyte.gz")};
    tg_tensor *test[] = {tg_load(DATA "t10k-images-idx3-ubyte.gz"), tg_load(DATA "t10k-labels-idx1-ubyte.gz")};
    if (tg_error() != TG_OK) {
        fprintf(stderr, "%s\nThis example needs Debian's dataset-fashion-mnist.\n", tg_error_message());
        tg_scope_end();
        return 1;
    }
    tg_set_error_handler(tg_abort_on_error, NULL);

    char path[64];
    snprintf(path, sizeof path, "resnet-%ld.safetensors", (long)getpid());
    fit(path, train, steps / 2, steps);
    fit(path, train, steps, steps);
    double accuracy = evaluate(path, test);
    printf("test accuracy: %.1f%%\n", 100 * accuracy);
    remove(path);
    tg_scope_end();
    return accuracy >= (steps < STEPS ? 0.70 : 0.89) ? 0 : 1;
}
