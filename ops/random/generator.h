/* Generators, and how an op draws from one. */
#ifndef TAPEGRAD_OPS_RANDOM_GENERATOR_H
#define TAPEGRAD_OPS_RANDOM_GENERATOR_H

#include "ops/random/stream.h"
#include "runtime/op/op.h"
#include "runtime/platform/object.h"

static inline struct generator *generator_of(const tg_generator *generator, const char *who)
{
    return tgi_object_of(generator, GENERATOR_OBJECT, who, "generator");
}

/* An op that draws takes the stream's position as an input, an int64 scalar, and so is a function of its inputs
 * like any other. This puts it in inputs[place], runs the op, and moves the generator on by `words` if that
 * succeeds. */
tg_tensor *tgi_run_drawing(const struct op *op, tg_tensor **inputs, int place, void *attrs,
                           tg_generator *generator, int64_t words, const char *who);

/* The op that does so gives the position before the words. It also moves the generator by its input, if that is
 * there: a difference of two positions. */
struct drawing {
    tg_generator *generator;
    int64_t words;
};
extern const struct op tgi_draw_op;

static inline tg_tensor *take_words(tg_generator *generator, int64_t words, tg_tensor *distance)
{
    return tgi_run(&tgi_draw_op, &distance, 1, &(struct drawing){generator, words});
}

/* A position that is so many words on. */
tg_tensor *tgi_position_after(tg_tensor *position, int64_t words);

/* For INPUTS(...), and for the op's kernel. */
#define STREAM_INPUT(flags)                                                     \
    {                                                                           \
        "stream", TG_DTYPE_BIT(TG_INT64), INPUT_SAVED | INPUT_INDEXES | (flags) \
    }
static inline struct generator stream_in(const struct value *position)
{
    return *(const struct generator *)position->data;
}

/* Sets order to 0 to count - 1, shuffled by the stream's next count words. */
void tgi_permute(struct generator stream, int64_t *order, int64_t count);

#endif
