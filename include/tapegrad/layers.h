/* Layers and losses, on float tensors. A bias, scale or offset may be TG_NO_TENSOR. */
#ifndef TAPEGRAD_LAYERS_H
#define TAPEGRAD_LAYERS_H

#include "base.h"
#include "images.h"
#include "products.h"
#include "random.h"

TG_BEGIN_DECLARATIONS

/* ---- Normalization, dropout and attention ---- */

/* (x - mean) / sqrt(variance + epsilon) * scale + offset. The parameters broadcast to x. */
TG_API tg_tensor *tg_batch_norm(tg_tensor *x, tg_tensor *mean, tg_tensor *variance, tg_tensor *offset,
                                tg_tensor *scale, double epsilon);

/* tg_batch_norm with the batch's own mean and variance over all axes but the last, and gradients through them.
 * Moves the float variables running_mean and running_variance [channels] towards those by the fraction
 * momentum, such as 0.1, with the variance divided by n - 1, as PyTorch does. A batch that would bring a NaN or
 * an infinity into either moves neither. A 16-bit one rounds so that it never stalls. To evaluate, pass the two
 * to tg_batch_norm. */
TG_API tg_tensor *tg_batch_norm_training(tg_tensor *x, tg_tensor *running_mean, tg_tensor *running_variance,
                                         tg_tensor *offset, tg_tensor *scale, double epsilon, double momentum);

/* tg_batch_norm with the mean and variance of x's last axis. The scale comes first here, as in PyTorch; in
 * tg_batch_norm the offset does, as in TensorFlow.js. */
TG_API tg_tensor *tg_layer_norm(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, double epsilon);

/* The same for x [batch, ..., channels], with the mean and variance of each group of neighbouring channels in
 * each example. groups divides the channels; with one channel in each, this is instance norm. */
TG_API tg_tensor *tg_group_norm(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, int64_t groups,
                                double epsilon);

/* x / sqrt(mean(x x) + epsilon) * scale, along the last axis. */
TG_API tg_tensor *tg_rms_norm(tg_tensor *x, tg_tensor *scale, double epsilon);

/* Zeros each element of a float x with probability rate, from 0 up to but without 1, and divides the rest by
 * 1 - rate. Has gradients of every order, and keeps no mask for them. To evaluate, pass a rate of 0, which
 * draws nothing. */
TG_API tg_tensor *tg_dropout(tg_generator *generator, tg_tensor *x, double rate);

/* softmax(q k' / sqrt(d)) v over [..., steps, d]. If causal, step i sees steps 0 to i only. */
TG_API tg_tensor *tg_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v, bool causal);

/* A field left 0 takes its default, and a NULL pointer takes them all. */
typedef struct tg_attention_options {
    tg_generator *generator; /* for a dropout above 0 */
    double scale;            /* of the scores: 1 / sqrt(d) */
    double dropout;          /* the rate at which weights are dropped, as tg_dropout would drop them */
    int64_t offset; /* if causal, query i sees keys 0 to i + offset: the steps that a cache held before */
    bool causal;
} tg_attention_options;

/* The mask is TG_NO_TENSOR, or broadcasts to the scores [..., queries, keys]. A bool one is true where a query
 * may look; a float one is added, and has a gradient. A query that sees nothing gives zeros, and a key that no
 * query sees may hold anything. A value that is not finite, and that only some queries see, may make the others
 * NaN too. Memory is linear in the steps, except in a backward pass that is itself
 * recorded. */
TG_API tg_tensor *tg_attention_with(tg_tensor *q, tg_tensor *k, tg_tensor *v, tg_tensor *mask,
                                    const tg_attention_options *options);

/* ---- Recurrent layers. x is [batch, steps, in], and the result is h at every step: [batch, steps, h]. ---- */

/* The weights are [in, 4 h] and [h, 4 h], and the bias [4 h], for the gates i, f, g and o. */
TG_API tg_tensor *tg_lstm(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights,
                          tg_tensor *bias);

/* The state starts from h0 and c0 [batch, h], or from zeros if they are TG_NO_TENSOR. lengths is TG_NO_TENSOR,
 * or integers [batch]: past a row's length x is not read, the result is 0, and the state stays. With reverse,
 * each row runs from its last step to its first. last_h and last_c, unless NULL, get the final state, with
 * its gradient; on failure they get NULL. */
TG_API tg_tensor *tg_lstm_with(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights,
                               tg_tensor *bias, tg_tensor *h0, tg_tensor *c0, tg_tensor *lengths, bool reverse,
                               tg_tensor **last_h, tg_tensor **last_c);

/* Likewise, with PyTorch's three gates r, z and n, and a bias [3 h] for each of the two products. */
TG_API tg_tensor *tg_gru(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights, tg_tensor *bias,
                         tg_tensor *recurrent_bias);
TG_API tg_tensor *tg_gru_with(tg_tensor *x, tg_tensor *input_weights, tg_tensor *recurrent_weights,
                              tg_tensor *bias, tg_tensor *recurrent_bias, tg_tensor *h0, tg_tensor *lengths,
                              bool reverse, tg_tensor **last_h);

/* ---- Losses. The short forms give the mean. Predictions and targets must have equal shapes. ---- */

typedef enum tg_reduction { TG_REDUCE_MEAN, TG_REDUCE_SUM, TG_REDUCE_NONE } tg_reduction;

/* -sum(label ln softmax(logits)) for each row, where a label of 0 adds 0. labels holds an integer class for
 * each row, or floats shaped like logits, which need not sum to 1. */
TG_API tg_tensor *tg_softmax_cross_entropy(tg_tensor *logits, tg_tensor *labels);
TG_API tg_tensor *tg_softmax_cross_entropy_with(tg_tensor *logits, tg_tensor *labels, tg_reduction reduction);

/* A field left 0 takes its default, and a NULL pointer takes them all. */
typedef struct tg_cross_entropy_options {
    double label_smoothing; /* from 0 to 1: the share of each label that is spread evenly over the classes */
    int64_t ignore_label;   /* if has_ignore_label, rows of this class give 0 and do not count in the mean */
    tg_reduction reduction;
    bool has_ignore_label; /* for integer labels only */
} tg_cross_entropy_options;

TG_API tg_tensor *tg_softmax_cross_entropy_with_options(tg_tensor *logits, tg_tensor *labels,
                                                        const tg_cross_entropy_options *options);

/* -label ln s(logit) - (1 - label) ln s(-logit) for each element, where s is the sigmoid. */
TG_API tg_tensor *tg_sigmoid_cross_entropy(tg_tensor *logits, tg_tensor *labels);
TG_API tg_tensor *tg_sigmoid_cross_entropy_with(tg_tensor *logits, tg_tensor *labels, tg_reduction reduction);

/* e^2 for each error e = prediction - target. */
TG_API tg_tensor *tg_mean_squared_error(tg_tensor *predictions, tg_tensor *targets);
TG_API tg_tensor *tg_mean_squared_error_with(tg_tensor *predictions, tg_tensor *targets,
                                             tg_reduction reduction);

/* |e|, with slope 0 at 0. */
TG_API tg_tensor *tg_mean_absolute_error(tg_tensor *predictions, tg_tensor *targets);
TG_API tg_tensor *tg_mean_absolute_error_with(tg_tensor *predictions, tg_tensor *targets,
                                              tg_reduction reduction);

/* e^2 / 2 up to |e| = delta, then delta (|e| - delta / 2). */
TG_API tg_tensor *tg_huber_loss(tg_tensor *predictions, tg_tensor *targets, double delta);
TG_API tg_tensor *tg_huber_loss_with(tg_tensor *predictions, tg_tensor *targets, double delta,
                                     tg_reduction reduction);

TG_END_DECLARATIONS

#endif
