/* Random tensors. There is no hidden generator: each function takes one, and moves it on unless it fails.
 *
 * The same seed and calls give the same bits on every target, architecture and thread count. The stream is
 * SplitMix64, which is no use for secrets. One thread at a time may use a generator. A NULL one keeps the
 * pending error, as a NULL tensor does. */
#ifndef TAPEGRAD_RANDOM_H
#define TAPEGRAD_RANDOM_H

#include "base.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_generator tg_generator;

/* Any seed will do. The generator belongs to the caller. NULL on failure. */
TG_API tg_generator *tg_generator_new(uint64_t seed);

/* Silent on NULL or a second time. */
TG_API void tg_generator_free(tg_generator *generator);

/* The whole state is one number. A generator that is set to it, or seeded with it, goes on from there. */
TG_API tg_status tg_generator_get_state(const tg_generator *generator, uint64_t *state);
TG_API tg_status tg_generator_set_state(tg_generator *generator, uint64_t state);

/* ---- Floats. Every float dtype gets the same numbers, rounded. ---- */

/* From low up to but without high, even after rounding. */
TG_API tg_tensor *tg_random_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape, double low,
                                    double high);

/* Normal, with that mean and standard deviation. */
TG_API tg_tensor *tg_random_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape, double mean,
                                   double deviation);

/* The same, but what falls more than two deviations from the mean is drawn again. */
TG_API tg_tensor *tg_random_truncated_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape,
                                             double mean, double deviation);

/* ---- Integers ---- */

/* From low up to but without high, each exactly as likely. dtype is int32, int64 or uint8. */
TG_API tg_tensor *tg_random_integers(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t low,
                                     int64_t high);

/* 0 to count - 1 in random order. dtype is int32, int64 or uint8, and must hold them. */
TG_API tg_tensor *tg_random_permutation(tg_generator *generator, tg_dtype dtype, int64_t count);

/* Draws count classes, with replacement, from the softmax of each row of float logits [..., classes], as int32
 * [..., count]. A logit of -inf is never drawn. A row with a NaN, +inf or only -inf is TG_ERROR_NUMERIC. */
TG_API tg_tensor *tg_random_categorical(tg_generator *generator, tg_tensor *logits, int64_t count);

/* ---- Initial weights, for a dense layer [in, out] or a filter [..., in, out] ----
 * The fans are in and out, each times the lengths before them. */

/* Mean 0 and variance 2 / (fan in + fan out), which suits tanh, sigmoid and identity. */
TG_API tg_tensor *tg_glorot_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape);
TG_API tg_tensor *tg_glorot_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape);

/* Mean 0 and variance 2 / fan in, which suits relu and its kin. */
TG_API tg_tensor *tg_he_uniform(tg_generator *generator, tg_dtype dtype, tg_dims shape);
TG_API tg_tensor *tg_he_normal(tg_generator *generator, tg_dtype dtype, tg_dims shape);

/* The same for any shape, given how many inputs each output has and how many outputs each input has. A
 * depthwise filter [h, w, in, multiplier] has the fans h w and h w multiplier. */
TG_API tg_tensor *tg_glorot_uniform_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in,
                                         int64_t fan_out);
TG_API tg_tensor *tg_glorot_normal_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in,
                                        int64_t fan_out);
TG_API tg_tensor *tg_he_uniform_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in);
TG_API tg_tensor *tg_he_normal_with(tg_generator *generator, tg_dtype dtype, tg_dims shape, int64_t fan_in);

TG_END_DECLARATIONS

#endif
