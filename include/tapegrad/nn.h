/* Layers that keep their parameters in a model (model.h). Each makes them at its first call, under its name and
 * from its input's shape, and finds them afterwards; then another shape is TG_ERROR_SHAPE. Two calls of one
 * kind of layer with one name share them; another kind is TG_ERROR_ARGUMENT, and shares by tg_model_tie. The
 * name "" stands for the model or part itself.
 *
 * Defaults, initial distributions and the parameters' names are those of the PyTorch module in brackets. The
 * batch is the first axis, and channels are the last. In options, a field left 0 takes its default, and a NULL
 * pointer takes them all. */
#ifndef TAPEGRAD_NN_H
#define TAPEGRAD_NN_H

#include "base.h"
#include "model.h"

TG_BEGIN_DECLARATIONS

/* ---- For the caller's own layers. Each gives a variable that stays the model's. ---- */

/* A parameter that starts normal, or constant if deviation is 0. */
TG_API tg_tensor *tg_nn_parameter(tg_model *model, const char *name, tg_dims shape, double mean,
                                  double deviation);

/* A parameter that starts as a copy of initial, in its float or complex dtype. */
TG_API tg_tensor *tg_nn_parameter_from(tg_model *model, const char *name, tg_tensor *initial);

/* The same for a buffer, which is saved but not trained, and may also be integer or bool. */
TG_API tg_tensor *tg_nn_buffer(tg_model *model, const char *name, tg_tensor *initial);

/* ---- Dense [Linear], embedding and dropout ---- */

typedef struct tg_nn_dense_options {
    bool no_bias;
    const tg_attr *attrs; /* the activation's */
    int attr_count;
} tg_nn_dense_options;

/* From x [..., in] to [..., units]. */
TG_API tg_tensor *tg_nn_dense(tg_model *model, const char *name, tg_tensor *x, int64_t units,
                              const char *activation);
TG_API tg_tensor *tg_nn_dense_with(tg_model *model, const char *name, tg_tensor *x, int64_t units,
                                   const char *activation, const tg_nn_dense_options *options);

typedef struct tg_nn_embedding_options {
    bool has_padding_id;
    int64_t padding_id; /* whose row starts as zeros, and gets no gradient from here */
} tg_nn_embedding_options;

/* From int32 or int64 ids [...], each below count, to [..., width]. */
TG_API tg_tensor *tg_nn_embedding(tg_model *model, const char *name, tg_tensor *ids, int64_t count,
                                  int64_t width);
TG_API tg_tensor *tg_nn_embedding_with(tg_model *model, const char *name, tg_tensor *ids, int64_t count,
                                       int64_t width, const tg_nn_embedding_options *options);

/* tg_dropout while training, and otherwise a clone of x. */
TG_API tg_tensor *tg_nn_dropout(tg_model *model, tg_tensor *x, double rate);

/* ---- Convolutions [Conv1d to Conv3d, ConvTranspose1d to 3d] of x [batch, 1 to 3 lengths, in] ---- */

/* A list here, and the filter's size, has one number for all axes or one for each. */
typedef struct tg_nn_conv_options {
    const char *activation;
    bool no_bias;
    int64_t groups; /* as many as there are channels in make it depthwise */
    tg_dims strides, dilations;
    tg_dims padding;        /* on both sides; or two for each axis, or TG_PADDING_SAME */
    tg_dims output_padding; /* of the transpose alone */
    const tg_attr *attrs;   /* the activation's */
    int attr_count;
} tg_nn_conv_options;

TG_API tg_tensor *tg_nn_conv(tg_model *model, const char *name, tg_tensor *x, int64_t channels, int64_t size,
                             int64_t stride, int64_t padding);
TG_API tg_tensor *tg_nn_conv_with(tg_model *model, const char *name, tg_tensor *x, int64_t channels,
                                  tg_dims size, const tg_nn_conv_options *options);
TG_API tg_tensor *tg_nn_conv_transpose(tg_model *model, const char *name, tg_tensor *x, int64_t channels,
                                       int64_t size, int64_t stride, int64_t padding);
TG_API tg_tensor *tg_nn_conv_transpose_with(tg_model *model, const char *name, tg_tensor *x, int64_t channels,
                                            tg_dims size, const tg_nn_conv_options *options);

/* From x [batch, ..., channels] to [batch, all the rest], channel by channel. That is the order of PyTorch's
 * Flatten, for which the weights of its next layer were trained; tg_reshape has another. */
TG_API tg_tensor *tg_nn_flatten(tg_tensor *x);

/* ---- Norms of x [..., channels] ---- */

typedef struct tg_nn_norm_options {
    double momentum;         /* of batch norm alone: 0.1 */
    bool no_weight, no_bias; /* both for PyTorch's affine=False */
    double epsilon;          /* 1e-5; in RMS norm, the spacing of floats at 1 */
} tg_nn_norm_options;

/* [BatchNorm1d to 3d] While training, it uses the batch's statistics and moves its running ones towards them,
 * as tg_batch_norm_training does. With no tape, the call that makes the layer leaves them at 0 and 1, and may
 * have a single row. */
TG_API tg_tensor *tg_nn_batch_norm(tg_model *model, const char *name, tg_tensor *x);
TG_API tg_tensor *tg_nn_batch_norm_with(tg_model *model, const char *name, tg_tensor *x,
                                        const tg_nn_norm_options *options);

/* [LayerNorm, RMSNorm] Along the last axis. */
TG_API tg_tensor *tg_nn_layer_norm(tg_model *model, const char *name, tg_tensor *x);
TG_API tg_tensor *tg_nn_layer_norm_with(tg_model *model, const char *name, tg_tensor *x,
                                        const tg_nn_norm_options *options);
TG_API tg_tensor *tg_nn_rms_norm(tg_model *model, const char *name, tg_tensor *x);
TG_API tg_tensor *tg_nn_rms_norm_with(tg_model *model, const char *name, tg_tensor *x,
                                      const tg_nn_norm_options *options);

/* [GroupNorm] */
TG_API tg_tensor *tg_nn_group_norm(tg_model *model, const char *name, tg_tensor *x, int64_t groups);
TG_API tg_tensor *tg_nn_group_norm_with(tg_model *model, const char *name, tg_tensor *x, int64_t groups,
                                        const tg_nn_norm_options *options);

/* ---- Attention [MultiheadAttention] from x [batch, steps, width] to the same shape ----
 * A mask is TG_NO_TENSOR, or as in tg_attention_with for scores [batch, heads, steps, keys]: true is where a
 * query may look, which is the opposite of that module's masks. */

/* A cache is a second model, in which each layer keeps its keys and values as buffers. Two calls with one name
 * need a part of it each. It carries no gradient, so under a tape it is TG_ERROR_GRADIENT. Causal
 * self-attention writes those of x at `positions`, and each step sees the cache up to its own place. So one
 * compiled plan serves every place, and to start again at 0 begins a new sequence. Cross-attention writes those
 * of its memory, and reads them back when the memory is TG_NO_TENSOR. */
typedef struct tg_nn_attention_options {
    tg_model *cache;
    bool no_bias;
    double dropout;       /* of the attention weights, while training */
    int64_t cache_steps;  /* of self-attention: how many places the cache has */
    tg_tensor *positions; /* of self-attention: int32 or int64 [steps]. A cache needs them */
    /* Heads of keys and values, each of which serves that share of the heads. Unless it is 0, the parameters
     * are four dense layers, named q_proj, k_proj, v_proj and o_proj as in Llama. */
    int64_t kv_heads;
    /* Of self-attention, such as 10000. Unless it is 0, queries and keys are turned by their positions, which
     * count from 0 if there are none. The two halves of a head form the pairs. */
    double rotary_base;
} tg_nn_attention_options;

TG_API tg_tensor *tg_nn_self_attention(tg_model *model, const char *name, tg_tensor *x, int64_t heads,
                                       bool causal);
TG_API tg_tensor *tg_nn_self_attention_with(tg_model *model, const char *name, tg_tensor *x, int64_t heads,
                                            bool causal, tg_tensor *mask,
                                            const tg_nn_attention_options *options);

/* The keys and values come from memory [batch, keys, any width]. */
TG_API tg_tensor *tg_nn_cross_attention(tg_model *model, const char *name, tg_tensor *x, tg_tensor *memory,
                                        int64_t heads);
TG_API tg_tensor *tg_nn_cross_attention_with(tg_model *model, const char *name, tg_tensor *x, tg_tensor *memory,
                                             int64_t heads, tg_tensor *mask,
                                             const tg_nn_attention_options *options);

/* ---- [LSTM, GRU] from x [batch, steps, in] to [batch, steps, directions * units] ----
 * The states are [layers * directions, batch, units]; otherwise they and lengths are as in tg_lstm_with. */

typedef struct tg_nn_recurrent_options {
    double dropout; /* between the layers, while training */
    bool bidirectional, no_bias;
    int layers; /* 1 */
} tg_nn_recurrent_options;

TG_API tg_tensor *tg_nn_lstm(tg_model *model, const char *name, tg_tensor *x, int64_t units);
TG_API tg_tensor *tg_nn_lstm_with(tg_model *model, const char *name, tg_tensor *x, int64_t units, tg_tensor *h0,
                                  tg_tensor *c0, tg_tensor *lengths, tg_tensor **last_h, tg_tensor **last_c,
                                  const tg_nn_recurrent_options *options);
TG_API tg_tensor *tg_nn_gru(tg_model *model, const char *name, tg_tensor *x, int64_t units);
TG_API tg_tensor *tg_nn_gru_with(tg_model *model, const char *name, tg_tensor *x, int64_t units, tg_tensor *h0,
                                 tg_tensor *lengths, tg_tensor **last_h,
                                 const tg_nn_recurrent_options *options);

TG_END_DECLARATIONS

#endif
