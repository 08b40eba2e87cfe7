/* Trains two convolutions to 89% on Zalando's Fashion-MNIST.
 *
 *     cnn [STEPS]      fewer than the usual 2800 steps, which are three epochs, need only reach 70%
 */
#include <stdlib.h>
#include <tapegrad.h>

#define DATA "/usr/share/datasets/fashion-mnist/"

enum { STEPS = 2800, BATCH_SIZE = 64 };
enum { IMAGES, LABELS };

static tg_tensor *logits_of(tg_model *model, tg_tensor *images)
{
    tg_nn_conv_options options = {.activation = "relu", .padding = TG_PADDING_SAME};
    tg_tensor *x = tg_scale(tg_expand_dims(images, -1), 1.0 / 255);
    x = tg_max_pool(tg_nn_conv_with(model, "conv1", x, 16, TG_DIMS(3), &options), TG_DIMS(2, 2));
    x = tg_max_pool(tg_nn_conv_with(model, "conv2", x, 32, TG_DIMS(3), &options), TG_DIMS(2, 2));
    return tg_nn_dense(model, "fc", tg_nn_dropout(model, tg_nn_flatten(x), 0.1), 10, "identity");
}

static void fit(tg_model *model, tg_tensor *const *train, int64_t steps)
{
    logits_of(model, tg_rows(train[IMAGES], 0, 1)); /* makes the parameters */
    tg_batcher *batcher = tg_batcher_shuffled(tg_model_generator(model), train, 2, BATCH_SIZE);
    tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 5e-3);
    tg_optimizer_set_cosine_decay(adam, steps, 0);
    tg_progress *progress = tg_progress_new(stdout, "training", steps);
    for (int64_t step = 0; step < steps; step++) {
        tg_scope_begin();
        tg_tensor *batch[2];
        tg_batcher_next(batcher, batch, 2);
        tg_tape_begin();
        tg_tensor *loss = tg_softmax_cross_entropy(logits_of(model, batch[IMAGES]), batch[LABELS]);
        tg_minimize(adam, loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    tg_optimizer_free(adam);
    tg_batcher_free(batcher);
}

/* In equal batches, since the feature maps of the whole test set would take a gigabyte. */
static double evaluate(tg_model *model, tg_tensor *const *test)
{
    tg_model_set_training(model, false);
    tg_batcher *batcher = tg_batcher_in_order(test, 2, 100);
    int64_t batches = tg_batcher_length(batcher);
    double sum = 0;
    for (int64_t i = 0; i < batches; i++) {
        tg_scope_begin();
        tg_tensor *batch[2];
        tg_batcher_next(batcher, batch, 2);
        sum += tg_accuracy(logits_of(model, batch[IMAGES]), batch[LABELS]);
        tg_scope_end();
    }
    tg_batcher_free(batcher);
    return sum / (double)batches;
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

    tg_model *model = tg_model_new(1);
    fit(model, train, steps);
    double accuracy = evaluate(model, test);
    printf("test accuracy: %.1f%%\n", 100 * accuracy);

    tg_model_free(model);
    tg_scope_end();
    return accuracy >= (steps < STEPS ? 0.70 : 0.89) ? 0 : 1;
}
