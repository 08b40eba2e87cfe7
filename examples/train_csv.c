/* Trains a classifier on a table, and writes a checkpoint after each epoch. Stop it at any moment: run again,
 * it goes on from there, and ends just as it would have.
 *
 *     train_csv FILE [LABEL_COLUMN [CHECKPOINT]]
 *
 * The classes are in the last column unless one is named, and the checkpoint is FILE.checkpoint. With no FILE,
 * it makes up a table, and stops and resumes halfway. */
#include <math.h>
#include <stdlib.h>
#include <tapegrad.h>
#include <unistd.h>

enum { HIDDEN = 32, BATCH = 32, EPOCHS = 30, PATH_SIZE = 4096 };

static tg_tensor *logits_of(tg_model *model, tg_tensor *x, int64_t classes)
{
    return tg_nn_dense(model, "out", tg_nn_dense(model, "hidden", x, HIDDEN, "elu"), classes, "identity");
}

static void train_epoch(tg_model *model, int64_t classes, tg_optimizer *adam, tg_batcher *batcher)
{
    for (int64_t step = 0; step < tg_batcher_length(batcher); step++) {
        tg_scope_begin();
        tg_tensor *batch[2];
        tg_batcher_next(batcher, batch, 2);
        tg_tape_begin();
        tg_minimize(adam, tg_softmax_cross_entropy(logits_of(model, batch[0], classes), batch[1]));
        tg_scope_end();
    }
}

/* Trains up to last_epoch, and returns the accuracy on rows that were held out. */
static double train(const char *path, const char *label, const char *checkpoint, int last_epoch)
{
    tg_scope_begin();
    tg_table table = {0};
    tg_csv_options options = {.label_column = label, .label_position = label ? 0 : -1};
    tg_load_csv(path, &options, &table);

    tg_model *model = tg_model_new(1);
    tg_generator *generator = tg_model_generator(model);
    tg_tensor *seen[2], *unseen[2];
    tg_train_test_split(generator, (tg_tensor *[]){table.values, table.labels}, 2, 0.2, seen, unseen);
    unseen[0] = tg_standardize(unseen[0], seen[0], TG_DIMS(0));
    seen[0] = tg_standardize(seen[0], seen[0], TG_DIMS(0));
    tg_batcher *batcher = tg_batcher_shuffled(generator, seen, 2, BATCH);

    int64_t features = tg_dim(table.values, 1), classes = tg_size(table.class_names), epoch = 0;
    logits_of(model, tg_rows(seen[0], 0, 1), classes); /* makes the parameters */
    tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 0.02);
    tg_optimizer_set_cosine_decay(adam, EPOCHS * tg_batcher_length(batcher), 0);

    const tg_checkpoint_item run[] = {
        tg_checkpoint_model("model", model), tg_checkpoint_optimizer("adam", adam),
        tg_checkpoint_batcher("batches", batcher), tg_checkpoint_integer("epoch", &epoch)};
    const int items = sizeof run / sizeof *run;
    if (access(checkpoint, F_OK) == 0) {
        tg_load_checkpoint(checkpoint, run, items);
        printf("resuming after epoch %lld\n", (long long)epoch);
    }
    while (epoch < last_epoch) {
        train_epoch(model, classes, adam, batcher);
        epoch++;
        tg_save_checkpoint(checkpoint, run, items);
    }
    double accuracy = tg_accuracy(logits_of(model, unseen[0], classes), unseen[1]);
    printf("%lld features, %lld classes, epoch %lld: test accuracy %.1f%%\n", (long long)features,
           (long long)classes, (long long)epoch, 100 * accuracy);

    tg_optimizer_free(adam);
    tg_batcher_free(batcher);
    tg_model_free(model);
    tg_scope_end();
    return accuracy;
}

/* Points on three rings, with columns of very different sizes. */
static bool write_rings(FILE *file)
{
    static const char *const rings[] = {"inner", "middle", "outer"};
    fprintf(file, "east,north,ring\n");
    for (int i = 0; i < 600; i++) {
        double radius = 1 + i % 3 + 0.2 * sin(7.0 * i);
        fprintf(file, "%.1f,%.4f,%s\n", 1000 * radius * cos(i), radius * sin(i), rings[i % 3]);
    }
    return fclose(file) == 0;
}

/* A mistake in the user's file deserves a message, not a core dump. */
static void exit_on_error(tg_status status, const char *message, void *context)
{
    (void)context;
    fprintf(stderr, "%s\n", message);
    exit((int)status);
}

int main(int argc, char **argv)
{
    tg_set_error_handler(exit_on_error, NULL);
    char checkpoint[PATH_SIZE], path[] = "/tmp/rings-XXXXXX";
    if (argc > 1) {
        snprintf(checkpoint, sizeof checkpoint, "%s.checkpoint", argv[1]);
        train(argv[1], argc > 2 ? argv[2] : NULL, argc > 3 ? argv[3] : checkpoint, EPOCHS);
        return EXIT_SUCCESS;
    }

    FILE *file = fdopen(mkstemp(path), "w");
    if (!file || !write_rings(file)) {
        perror(path);
        return EXIT_FAILURE;
    }
    snprintf(checkpoint, sizeof checkpoint, "%s.checkpoint", path);
    train(path, NULL, checkpoint, EPOCHS / 2);
    double accuracy = train(path, NULL, checkpoint, EPOCHS);
    remove(path);
    remove(checkpoint);
    return accuracy >= 0.97 ? EXIT_SUCCESS : EXIT_FAILURE;
}
