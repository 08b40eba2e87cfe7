/* A small GPT learns the lines of a text, byte by byte, and then writes lines of its own. Its target is half
 * the loss of knowing only how common each byte is.
 *
 *     gpt [FILE [STEPS]]      README.md and 1000 steps by default; fewer need only be a fifth below that loss
 */
#include <stdlib.h>
#include <tapegrad.h>

enum { TOKENS = 256, CONTEXT = 64, WIDTH = 64, HIDDEN = 4 * WIDTH, HEADS = 4, BLOCKS = 2 };
enum { STEPS = 1000, BATCH_SIZE = 16, MOST_LINES = 1024, SAMPLE_LINES = 8, PADDING = 0 };

/* ---- The model ---- */

static tg_tensor *block(tg_model *model, tg_tensor *x, const tg_nn_attention_options *options)
{
    tg_tensor *h = tg_nn_layer_norm(model, "ln_1", x);
    x = tg_add(x, tg_nn_self_attention_with(model, "attn", h, HEADS, true, TG_NO_TENSOR, options));
    h = tg_nn_dense(model, "fc", tg_nn_layer_norm(model, "ln_2", x), HIDDEN, "gelu");
    return tg_add(x, tg_nn_dense(model, "proj", h, WIDTH, "identity"));
}

/* For each of the tokens [batch, steps], the logits of the one after it. cache may be NULL. */
static tg_tensor *logits_of(tg_model *model, tg_tensor *tokens, tg_tensor *positions, tg_model *cache)
{
    tg_nn_attention_options options = {
        .cache = cache, .cache_steps = cache ? CONTEXT : 0, .positions = cache ? positions : NULL};
    tg_tensor *x = tg_nn_embedding(model, "wte", tokens, TOKENS, WIDTH);
    x = tg_add(x, tg_nn_embedding(model, "wpe", positions, CONTEXT, WIDTH));
    for (int i = 0; i < BLOCKS; i++) x = block(tg_model_part(model, "blocks.%d", i), x, &options);
    tg_model_tie(model, "head.weight", "wte.weight");
    return tg_nn_dense(model, "head", tg_nn_layer_norm(model, "ln_f", x), TOKENS, "identity");
}

/* ---- Training ---- */

struct run {
    tg_model *model, *cache;
    tg_optimizer *adamw;
};

/* Of lines [batch, CONTEXT + 1]. Padding comes last, so no token of a line sees it. */
static tg_tensor *loss_of(tg_model *model, tg_tensor *lines)
{
    tg_tensor *tokens = tg_slice(lines, TG_DIMS(0, 0), TG_DIMS(-1, CONTEXT));
    return tg_softmax_cross_entropy_with_options(
        logits_of(model, tokens, tg_range(TG_INT32, 0, CONTEXT, 1), NULL),
        tg_slice(lines, TG_DIMS(0, 1), TG_DIMS(-1, CONTEXT)),
        &(tg_cross_entropy_options){.has_ignore_label = true, .ignore_label = PADDING});
}

static tg_status train_step(tg_tensor *const *lines, tg_tensor **loss, void *context)
{
    const struct run *run = context;
    tg_tape_begin();
    *loss = loss_of(run->model, *lines);
    return tg_minimize(run->adamw, *loss);
}

static void fit(tg_model *model, tg_tensor *lines, int64_t steps)
{
    loss_of(model, tg_rows(lines, 0, 1)); /* makes the parameters */
    tg_tensor *wte = tg_model_get(model, "wte.weight"), *wpe = tg_model_get(model, "wpe.weight");
    tg_assign(wte, tg_scale(wte, 0.05));
    tg_assign(wpe, tg_scale(wpe, 0.05));
    tg_model_print(stdout, model);

    struct run run = {model,
                      .adamw = tg_adamw(tg_model_trainable(model), tg_model_trainable_count(model), 5e-3)};
    tg_optimizer_set_group_by_name(run.adamw, model, "*bias|*ln_*|wpe.*", 1, 0); /* no weight decay */
    tg_optimizer_set_warmup(run.adamw, steps / 20);
    tg_optimizer_set_cosine_decay(run.adamw, steps - steps / 20, 0.1);
    tg_optimizer_set_clip_norm(run.adamw, 1);
    tg_program *step = tg_compile(train_step, &run, 1, 1);
    tg_batcher *batcher = tg_batcher_shuffled(tg_model_generator(model), &lines, 1, BATCH_SIZE);
    tg_progress *progress = tg_progress_new(stdout, "training", steps);
    for (int64_t i = 0; i < steps; i++) {
        tg_scope_begin();
        tg_tensor *batch, *loss;
        tg_batcher_next(batcher, &batch, 1);
        tg_run(step, &batch, &loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    tg_batcher_free(batcher);
    tg_program_free(step);
    tg_optimizer_free(run.adamw);
}

/* ---- Writing ---- */

/* From a token [1, 1] and its position [1]; the cache has the tokens before it. */
static tg_status draw_next(tg_tensor *const *inputs, tg_tensor **token, void *context)
{
    const struct run *run = context;
    tg_tensor *logits = tg_reshape(logits_of(run->model, inputs[0], inputs[1], run->cache), TG_DIMS(1, TOKENS));
    *token = tg_random_categorical(tg_model_generator(run->model), tg_scale(logits, 1 / 0.7), 1);
    return tg_error();
}

static void write_lines(tg_model *model)
{
    struct run run = {model, .cache = tg_model_new(0)};
    tg_program *next = tg_compile(draw_next, &run, 2, 1);
    for (int line = 0; line < SAMPLE_LINES; line++) {
        tg_scope_begin();
        tg_tensor *token = tg_fill(TG_INT32, TG_DIMS(1, 1), '\n');
        for (int position = 0; position < CONTEXT; position++) {
            tg_run(next, (tg_tensor *[]){token, tg_fill(TG_INT32, TG_DIMS(1), position)}, &token);
            int byte = (int)tg_item(token);
            if (byte == '\n') break;
            putchar(byte < ' ' ? ' ' : byte);
        }
        putchar('\n');
        tg_scope_end();
    }
    tg_program_free(next);
    tg_model_free(run.cache);
}

/* ---- The text ---- */

/* The first lines that are not empty, each between two newlines, and cut or padded; NULL if there is none. */
static tg_tensor *read_lines(const char *path)
{
    static int32_t lines[MOST_LINES][CONTEXT + 1];
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    int count = 0, length = 0;
    for (int byte; count < MOST_LINES && (byte = fgetc(file)) != EOF;) {
        if (length == 0 && byte == '\n') continue;
        lines[count][0] = '\n';
        if (length < CONTEXT) lines[count][++length] = byte;
        if (byte != '\n') continue;
        count++;
        length = 0;
    }
    fclose(file);
    count += length > 0;
    return count ? tg_from_int32s(TG_DIMS(count, CONTEXT + 1), *lines) : NULL;
}

static double entropy_of_bytes(tg_tensor *lines)
{
    tg_tensor *bytes = tg_slice(lines, TG_DIMS(0, 1), TG_DIMS(-1, CONTEXT));
    tg_tensor *counts =
        tg_rows(tg_segment_sum(tg_ones(TG_FLOAT64, tg_shape(bytes)), bytes, TOKENS), PADDING + 1, -1);
    tg_tensor *shares = tg_div(counts, tg_sum(counts, TG_ALL_AXES));
    return tg_item(tg_softmax_cross_entropy(tg_log(shares), shares));
}

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "README.md";
    int64_t steps = argc > 2 ? strtol(argv[2], NULL, 10) : STEPS;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_tensor *lines = read_lines(path);
    if (!lines) {
        fprintf(stderr, "%s must be a readable file with some text\n", path);
        tg_scope_end();
        return 1;
    }
    tg_model *model = tg_model_new(1);
    fit(model, lines, steps);
    write_lines(model);
    double loss = tg_item(loss_of(model, lines)), baseline = entropy_of_bytes(lines);
    printf("\nloss on the text: %.2f nats a byte, against %.2f from byte counts alone\n", loss, baseline);
    tg_model_free(model);
    tg_scope_end();
    return loss < (steps < STEPS ? 0.8 : 0.5) * baseline ? 0 : 1;
}
