/* Trains a 784-256-128-10 network to 87% on Zalando's Fashion-MNIST.
 *
 *     fashion_mnist [EPOCHS [DIRECTORY]]      fewer than the usual 5 epochs need only reach 84%
 */
#include <stdlib.h>
#include <tapegrad.h>

enum { PIXELS = 784, CLASSES = 10, EPOCHS = 5, BATCH_SIZE = 128 };
enum { IMAGES, LABELS };

static tg_tensor *elu_through_clones(tg_tensor *x) { return tg_clone(tg_elu(tg_clone(x))); }

static tg_tensor *load(const char *directory, const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-ubyte.gz", directory, name);
    return tg_load(path);
}

static tg_tensor *logits_of(tg_model *model, tg_tensor *images)
{
    tg_tensor *x = tg_scale(tg_reshape(images, TG_DIMS(-1, PIXELS)), 1.0 / 255);
    x = tg_nn_dense(model, "fc1", x, 256, "elu");
    x = tg_nn_dense(model, "fc2", x, 128, "elu");
    return tg_nn_dense(model, "out", x, CLASSES, "identity");
}

static void train_epoch(int epoch, tg_model *model, tg_optimizer *adam, tg_batcher *batcher)
{
    char label[32];
    snprintf(label, sizeof label, "epoch %d", epoch);
    tg_progress *progress = tg_progress_new(stdout, label, tg_batcher_length(batcher));
    for (int64_t step = 0; step < tg_batcher_length(batcher); step++) {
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
}

int main(int argc, char **argv)
{
    int epochs = argc > 1 ? (int)strtol(argv[1], NULL, 10) : EPOCHS;
    const char *directory = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
    tg_scope_begin();
    printf("elu's gradient at [1, 3, -2, 0.4]: ");
    tg_print(tg_grad(elu_through_clones, TG_VECTOR(1, 3, -2, 0.4), TG_NO_TENSOR));
    printf("target: %s, threads: %d, allocator: %s\n", tg_target(), tg_threads(), tg_allocator());

    tg_tensor *train[] = {load(directory, "train-images-idx3"), load(directory, "train-labels-idx1")};
    tg_tensor *test[] = {load(directory, "t10k-images-idx3"), load(directory, "t10k-labels-idx1")};
    if (tg_error() != TG_OK) {
        fprintf(stderr, "%s\nThis example needs Debian's dataset-fashion-mnist.\n", tg_error_message());
        tg_scope_end();
        return 1;
    }
    tg_set_error_handler(tg_abort_on_error, NULL);

    tg_model *model = tg_model_new(1);
    logits_of(model, tg_rows(train[IMAGES], 0, 1)); /* makes the parameters */
    tg_batcher *batcher = tg_batcher_shuffled(tg_model_generator(model), train, 2, BATCH_SIZE);
    tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 3e-3);
    tg_optimizer_set_cosine_decay(adam, epochs * tg_batcher_length(batcher), 0);

    size_t live_bytes = 0;
    bool is_steady = true;
    for (int epoch = 1; epoch <= epochs; epoch++) {
        train_epoch(epoch, model, adam, batcher);
        if (epoch > 1 && tg_live_bytes() != live_bytes) is_steady = false;
        live_bytes = tg_live_bytes();
        printf("  live bytes: %zu\n", live_bytes);
    }
    double accuracy = tg_accuracy(logits_of(model, test[IMAGES]), test[LABELS]);
    printf("test accuracy: %.1f%%\n", 100 * accuracy);

    tg_optimizer_free(adam);
    tg_batcher_free(batcher);
    tg_model_free(model);
    tg_scope_end();
    return is_steady && accuracy >= (epochs < EPOCHS ? 0.84 : 0.87) ? 0 : 1;
}
