/* A tiny causal transformer learns to predict the next byte of a text, and then writes its own. Its target is
 * a loss a fifth below that of knowing only how common each byte is.
 *
 *     char_transformer [FILE [STEPS]]      README.md and 1500 steps by default
 */
#include <stdlib.h>
#include <tapegrad.h>

enum { BYTES = 256, CONTEXT = 32, WIDTH = 64, HEADS = 4, HIDDEN = 128, BLOCKS = 2 };
enum { STEPS = 1500, BATCH_SIZE = 16, SAMPLE_BYTES = 400 };

/* The model is one array of matrices: these three, and then those of each block. */
enum { TOKENS, POSITIONS, OUTPUT, FIRST_BLOCK };
enum { QUERY, KEY, VALUE, MIX, EXPAND, CONTRACT, PER_BLOCK };
enum { VARIABLES = FIRST_BLOCK + BLOCKS * PER_BLOCK };

static tg_dims shape_of(int variable)
{
    if (variable == TOKENS) return TG_DIMS(BYTES, WIDTH);
    if (variable == POSITIONS) return TG_DIMS(CONTEXT, WIDTH);
    if (variable == OUTPUT) return TG_DIMS(WIDTH, BYTES);
    int part = (variable - FIRST_BLOCK) % PER_BLOCK;
    return TG_DIMS(part == CONTRACT ? HIDDEN : WIDTH, part == EXPAND ? HIDDEN : WIDTH);
}

static tg_tensor *normalized(tg_tensor *x) { return tg_rms_norm(x, TG_NO_TENSOR, 1e-6); }

/* Projects x [batch, steps, WIDTH] to [batch, HEADS, steps, WIDTH / HEADS]. */
static tg_tensor *heads(tg_tensor *x, tg_tensor *weights)
{
    tg_dims shape = TG_DIMS(tg_dim(x, 0), tg_dim(x, 1), HEADS, -1);
    return tg_transpose(tg_reshape(tg_matmul(x, weights), shape), TG_DIMS(0, 2, 1, 3));
}

static tg_tensor *block(tg_tensor *const *w, tg_tensor *x)
{
    tg_tensor *h = normalized(x);
    h = tg_attention(heads(h, w[QUERY]), heads(h, w[KEY]), heads(h, w[VALUE]), true);
    x = tg_add(x, tg_matmul(tg_reshape(tg_transpose(h, TG_DIMS(0, 2, 1, 3)), tg_shape(x)), w[MIX]));
    return tg_add(x, tg_matmul(tg_dense(normalized(x), w[EXPAND], TG_NO_TENSOR, "gelu"), w[CONTRACT]));
}

/* For each of the bytes [batch, CONTEXT], the logits of the one after it. */
static tg_tensor *logits_of(tg_tensor *const *v, tg_tensor *bytes)
{
    tg_tensor *x = tg_add(tg_gather(v[TOKENS], bytes, 0), v[POSITIONS]);
    for (int first = FIRST_BLOCK; first < VARIABLES; first += PER_BLOCK) x = block(v + first, x);
    return tg_matmul(normalized(x), v[OUTPUT]);
}

/* On that many windows from random places in the text. */
static tg_tensor *loss_of(tg_tensor *const *v, tg_tensor *text, tg_generator *generator, int windows)
{
    tg_tensor *starts =
        tg_random_integers(generator, TG_INT64, TG_DIMS(windows, 1), 0, tg_size(text) - CONTEXT);
    tg_tensor *places = tg_add(starts, tg_range(TG_INT64, 0, CONTEXT, 1));
    tg_tensor *next_bytes = tg_gather(tg_rows(text, 1, -1), places, 0);
    return tg_softmax_cross_entropy(logits_of(v, tg_gather(text, places, 0)), next_bytes);
}

static void fit(tg_tensor *const *v, tg_tensor *text, tg_generator *generator, int64_t steps)
{
    tg_optimizer *adamw = tg_adamw(v, VARIABLES, 5e-3);
    tg_optimizer_set_warmup(adamw, steps / 20);
    tg_optimizer_set_cosine_decay(adamw, steps - steps / 20, 0.1);
    tg_optimizer_set_clip_norm(adamw, 1);
    tg_progress *progress = tg_progress_new(stdout, "training", steps);
    for (int64_t step = 0; step < steps; step++) {
        tg_scope_begin();
        tg_tape_begin();
        tg_tensor *loss = loss_of(v, text, generator, BATCH_SIZE);
        tg_minimize(adamw, loss);
        tg_progress_step(progress, tg_item(loss));
        tg_scope_end();
    }
    tg_progress_free(progress);
    tg_optimizer_free(adamw);
}

/* Goes on from the text's first bytes. */
static void sample(tg_tensor *const *v, tg_tensor *text, tg_generator *generator)
{
    int32_t bytes[CONTEXT + SAMPLE_BYTES];
    tg_read_int32s(tg_rows(text, 0, CONTEXT), bytes, CONTEXT);
    for (int i = 0; i < SAMPLE_BYTES; i++) {
        tg_scope_begin();
        tg_tensor *logits = logits_of(v, tg_from_int32s(TG_DIMS(1, CONTEXT), bytes + i));
        tg_tensor *last = tg_slice(logits, TG_DIMS(0, CONTEXT - 1), TG_DIMS(1, 1));
        bytes[CONTEXT + i] = (int32_t)tg_item(tg_random_categorical(generator, tg_scale(last, 1 / 0.7), 1));
        tg_scope_end();
    }
    for (int i = 0; i < CONTEXT + SAMPLE_BYTES; i++)
        putchar(bytes[i] < ' ' && bytes[i] != '\n' ? ' ' : bytes[i]);
    putchar('\n');
}

static double entropy_of_bytes(tg_tensor *text)
{
    tg_tensor *counts = tg_segment_sum(tg_ones(TG_FLOAT64, tg_shape(text)), text, BYTES);
    tg_tensor *shares = tg_scale(counts, 1 / (double)tg_size(text));
    return tg_item(tg_softmax_cross_entropy(tg_log(shares), shares));
}

/* The file's bytes as int32; NULL if it cannot be read. */
static tg_tensor *read_text(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    tg_tensor *bytes = NULL;
    long size = fgetc(file) != EOF && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (size >= 0 && fseek(file, 0, SEEK_SET) == 0) bytes = tg_zeros(TG_UINT8, TG_DIMS(size));
    bool is_read = bytes && fread(tg_mutable_data(bytes), 1, (size_t)size, file) == (size_t)size;
    fclose(file);
    return is_read ? tg_cast(bytes, TG_INT32) : NULL;
}

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "README.md";
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_tensor *text = read_text(path);
    if (!text || tg_size(text) <= CONTEXT) {
        fprintf(stderr, "%s must be a readable file of more than %d bytes\n", path, CONTEXT);
        tg_scope_end();
        return 1;
    }
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[VARIABLES];
    for (int i = 0; i < VARIABLES; i++)
        v[i] = tg_variable(tg_random_truncated_normal(generator, TG_FLOAT32, shape_of(i), 0, 0.05));

    fit(v, text, generator, argc > 2 ? strtol(argv[2], NULL, 10) : STEPS);
    sample(v, text, generator);
    double loss = tg_item(loss_of(v, text, generator, 128)), baseline = entropy_of_bytes(text);
    printf("\nloss on the text: %.2f nats a byte, against %.2f from byte counts alone\n", loss, baseline);

    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return loss < 0.8 * baseline ? 0 : 1;
}
