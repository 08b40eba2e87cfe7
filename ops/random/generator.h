/* The stream of random words: SplitMix64 (Steele, Lea and Flood, 2014).
 *
 * Word i is a hash of state + (i + 1) STREAM_STEP, so any thread can compute any word. Element i of a tensor
 * depends on word i alone: if it needs more, that word seeds a stream of its own. */
#ifndef TAPEGRAD_OPS_RANDOM_GENERATOR_H
#define TAPEGRAD_OPS_RANDOM_GENERATOR_H

#include "runtime/op/op.h"
#include "runtime/platform/object.h"

#define STREAM_STEP UINT64_C(0x9e3779b97f4a7c15)

struct generator {
    uint64_t state;
};

static inline struct generator *generator_of(const tg_generator *generator, const char *who)
{
    return tgi_object_of(generator, GENERATOR_OBJECT, who, "generator");
}

static inline void skip_words(struct generator *stream, int64_t count)
{
    stream->state += (uint64_t)count * STREAM_STEP;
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

static inline uint64_t next_word(struct generator *stream)
{
    uint64_t word = stream->state += STREAM_STEP;
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

static inline uint64_t word_at(struct generator stream, int64_t index)
{
    skip_words(&stream, index);
    return next_word(&stream);
}

/* From 0 up to but without 1. */
static inline double fraction_of(uint64_t word) { return (double)(word >> 11) * 0x1p-53; }

/* From 0 up to but without bound, which is not 0, each exactly as likely. */
uint64_t tgi_number_below(uint64_t word, uint64_t bound);

/* Sets order to 0 to count - 1, shuffled by the stream's next count words. */
void tgi_permute(struct generator stream, int64_t *order, int64_t count);

#endif
