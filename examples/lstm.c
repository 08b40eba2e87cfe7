/* A bidirectional LSTM of two layers learns to mark the letters that a word has more than once, which takes
 * what comes both before and after each. The words differ in length. Its target is 98% of unseen letters.
 *
 *     lstm [STEPS]      fewer than the usual 1000 steps need only reach 70%
 */
#include <stdlib.h>
#include <tapegrad.h>

enum { LETTERS = 12, SHORTEST = 4, LONGEST = 16, WIDTH = 16, UNITS = 48 };
enum { STEPS = 1000, BATCH_SIZE = 64, TEST_WORDS = 2000, PADDING = -1 };

/* For each of the letters [batch, LONGEST], the logits of "once" and "more than once". */
static tg_tensor *logits_of(tg_model *model, tg_tensor *letters, tg_tensor *lengths)
{
    tg_tensor *x = tg_nn_embedding(model, "embedding", letters, LETTERS, WIDTH);
    x = tg_nn_lstm_with(model, "lstm", x, UNITS, TG_NO_TENSOR, TG_NO_TENSOR, lengths, NULL, NULL,
                        &(tg_nn_recurrent_options){.layers = 2, .bidirectional = true, .dropout = 0.1});
    return tg_nn_dense(model, "out", x, 2, "identity");
}

struct words {
    tg_tensor *letters, *lengths, *is_letter, *labels;
};

static struct words draw_words(tg_generator *generator, int count)
{
    struct words words = {.letters =
                              tg_random_integers(generator, TG_INT32, TG_DIMS(count, LONGEST), 0, LETTERS)};
    words.lengths = tg_random_integers(generator, TG_INT32, TG_DIMS(count), SHORTEST, LONGEST + 1);
    words.is_letter = tg_less(tg_range(TG_INT32, 0, LONGEST, 1), tg_expand_dims(words.lengths, 1));
    tg_tensor *are_alike = tg_equal(tg_expand_dims(words.letters, 2), tg_expand_dims(words.letters, 1));
    tg_tensor *times = tg_sum(tg_logical_and(are_alike, tg_expand_dims(words.is_letter, 1)), TG_DIMS(2));
    words.labels = tg_where(words.is_letter, tg_cast(tg_greater(times, tg_scalar(1)), TG_INT32),
                            tg_fill(TG_INT32, TG_NO_DIMS, PADDING));
    return words;
}

struct run {
    tg_model *model;
    tg_optimizer *adam;
    tg_generator *generator;
};

/* It draws its own batch, so it has no input. */
static tg_status train_step(tg_tensor *const *inputs, tg_tensor **loss, void *context)
{
    (void)inputs;
    const struct run *run = context;
    struct words words = draw_words(run->generator, BATCH_SIZE);
    tg_tape_begin();
    *loss = tg_softmax_cross_entropy_with_options(
        logits_of(run->model, words.letters, words.lengths), words.labels,
        &(tg_cross_entropy_options){.has_ignore_label = true, .ignore_label = PADDING});
    return tg_minimize(run->adam, *loss);
}

static double accuracy_on(tg_model *model, const struct words *words)
{
    tg_model_set_training(model, false);
    tg_tensor *is_right =
        tg_equal(tg_argmax(logits_of(model, words->letters, words->lengths), -1), words->labels);
    tg_model_set_training(model, true);
    return tg_item(tg_sum(is_right, TG_ALL_AXES)) / tg_item(tg_sum(words->is_letter, TG_ALL_AXES));
}

int main(int argc, char **argv)
{
    int64_t steps = argc > 1 ? strtol(argv[1], NULL, 10) : STEPS;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    struct run run = {tg_model_new(1), .generator = tg_generator_new(1)};
    struct words test = draw_words(run.generator, TEST_WORDS);
    printf("before training: %.1f%%\n", 100 * accuracy_on(run.model, &test)); /* which makes the parameters */

    run.adam = tg_adam(tg_model_trainable(run.model), tg_model_trainable_count(run.model), 1e-2);
    tg_optimizer_set_cosine_decay(run.adam, steps, 0.05);
    tg_optimizer_set_clip_norm(run.adam, 1);
    tg_program *step = tg_compile(train_step, &run, 0, 1);
    tg_progress *progress = tg_progress_new(stdout, "training", steps);
    for (int64_t i = 0; i < steps; i++) {
        tg_scope_begin();
        tg_tensor *loss;
        tg_run(step, NULL, &loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    double accuracy = accuracy_on(run.model, &test);
    printf("after training: %.1f%%\n", 100 * accuracy);

    tg_program_free(step);
    tg_optimizer_free(run.adam);
    tg_generator_free(run.generator);
    tg_model_free(run.model);
    tg_scope_end();
    return accuracy >= (steps < STEPS ? 0.70 : 0.98) ? 0 : 1;
}
