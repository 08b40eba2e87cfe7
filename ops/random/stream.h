/* The stream of random words: SplitMix64 (Steele, Lea and Flood, 2014).
 *
 * Word i is a hash of state + (i + 1) STREAM_STEP, so any thread can compute any word. Element i of a tensor
 * depends on word i alone: if it needs more, that word seeds a stream of its own. */
#ifndef TAPEGRAD_OPS_RANDOM_STREAM_H
#define TAPEGRAD_OPS_RANDOM_STREAM_H

#include "runtime/platform/base.h"

#define STREAM_STEP UINT64_C(0x9e3779b97f4a7c15)

struct generator {
    uint64_t state;
};

static inline void skip_words(struct generator *stream, int64_t count)
{
    stream->state += (uint64_t)count * STREAM_STEP;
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

/* From 0 up to but without bound, which is not 0, each exactly as likely. The lowest 2^64 mod bound words are
 * drawn again, which leaves a multiple of bound. */
static inline uint64_t number_below(uint64_t word, uint64_t bound)
{
    struct generator retries = {word};
    while (word < bound && word < -bound % bound) word = next_word(&retries);
    return word % bound;
}

/* Fisher and Yates's shuffle, from the inside out: the place, up to its own, that the next number takes. */
static inline int64_t shuffled_place(uint64_t word, int64_t number)
{
    return (int64_t)number_below(word, (uint64_t)number + 1);
}

/* In dropout, each word decides two elements. One is dropped if its half is below the threshold. */
static inline uint32_t half_of(uint64_t word, int which) { return (uint32_t)(word >> 32 * which); }
static inline uint32_t dropout_threshold(double rate) { return (uint32_t)(rate * 0x1p32); }

#endif
