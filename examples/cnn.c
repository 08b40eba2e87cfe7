/* Trains two convolutions to 89% on Zalando's Fashion-MNIST.
 *
 *     cnn [STEPS]      fewer than the usual 2800 steps, which are three epochs, need only reach 70%
 */
#include <stdlib.h>
#include <tapegrad.h>

#define DATA "/usr/share/datasets/fashion-mnist/"

enum { STEPS = 2800, BATCH_SIZE = 64, SKIPPED = 77 };
enum { IMAGES, LABELS };
enum { FILTER1, BIAS1, FILTER2, BIAS2, WEIGHTS, BIAS3, VARIABLES };

static tg_tensor *logits_of(tg_tensor *const *v, tg_tensor *images, tg_generator *generator, double dropout)
{
    tg_tensor *x = tg_scale(tg_expand_dims(images, -1), 1.0 / 255);
    x = tg_max_pool(tg_conv2d(x, v[FILTER1], v[BIAS1], TG_PADDING_SAME, "relu"), TG_DIMS(2, 2));
    x = tg_max_pool(tg_conv2d(x, v[FILTER2], v[BIAS2], TG_PADDING_SAME, "relu"), TG_DIMS(2, 2));
    x = tg_dropout(generator, tg_reshape(x, TG_DIMS(tg_dim(x, 0), -1)), dropout);
    return tg_dense(x, v[WEIGHTS], v[BIAS3], "identity");
}

static void fit(tg_tensor *const *v, tg_tensor *const *train, tg_generator *generator, int64_t steps)
{
    tg_batcher *batcher = tg_batcher_shuffled(generator, train, 2, BATCH_SIZE);
    tg_optimizer *adam = tg_adam(v, VARIABLES, 5e-3);
    tg_optimizer_set_cosine_decay(adam, steps, 0);
    tg_progress *progress = tg_progress_new(stdout, "training", steps);
    for (int64_t step = 0; step < steps; step++) {
        tg_scope_begin();
        tg_tensor *batch[2];
        tg_batcher_next(batcher, batch, 2);
        tg_tape_begin();
        tg_tensor *loss = tg_softmax_cross_entropy(logits_of(v, batch[IMAGES], generator, 0.1), batch[LABELS]);
        tg_minimize(adam, loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    tg_optimizer_free(adam);
    tg_batcher_free(batcher);
}

/* In equal batches, since the feature maps of the whole test set would take a gigabyte. */
static double evaluate(tg_tensor *const *v, tg_tensor *const *test, tg_generator *generator)
{
    tg_batcher *batcher = tg_batcher_in_order(test, 2, 100);
    int64_t batches = tg_batcher_length(batcher);
    double sum = 0;
    for (int64_t i = 0; i < batches; i++) {
        tg_scope_begin();
        tg_tensor *batch[2];
        tg_batcher_next(batcher, batch, 2);
        sum += tg_accuracy(logits_of(v, batch[IMAGES], generator, 0), batch[LABELS]);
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
        return tg_error() == TG_ERROR_FILE ? SKIPPED : 1;
    }
    tg_set_error_handler(tg_abort_on_error, NULL);

    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[VARIABLES];
    v[FILTER1] = tg_variable(tg_he_uniform(generator, TG_FLOAT32, TG_DIMS(3, 3, 1, 16)));
    v[BIAS1] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(16)));
    v[FILTER2] = tg_variable(tg_he_uniform(generator, TG_FLOAT32, TG_DIMS(3, 3, 16, 32)));
    v[BIAS2] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(32)));
    v[WEIGHTS] = tg_variable(tg_glorot_uniform(generator, TG_FLOAT32, TG_DIMS(1568, 10))); /* 7 x 7 x 32 */
    v[BIAS3] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(10)));

    fit(v, train, generator, steps);
    double accuracy = evaluate(v, test, generator);
    printf("test accuracy: %.1f%%\n", 100 * accuracy);

    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return accuracy >= (steps < STEPS ? 0.70 : 0.89) ? 0 : 1;
}
