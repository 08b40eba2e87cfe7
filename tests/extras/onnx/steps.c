#include "tests/extras/onnx/steps.h"

#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define FUNCTION(name) tg_tensor *name(tg_tensor *x, __attribute__((unused)) const char *op)

/* All of the results, as one vector. */
#define ALL(...) joined((tg_tensor *[]){__VA_ARGS__}, COUNT(((tg_tensor *[]){__VA_ARGS__})))

static tg_tensor *joined(tg_tensor **xs, int count)
{
    for (int i = 0; i < count; i++) xs[i] = tg_reshape(tg_cast(xs[i], TG_FLOAT32), TG_DIMS(-1));
    return tg_concat(xs, count, 0);
}

/* No two alike, and none in a pattern that would hide a wrong order. */
static tg_tensor *weights(tg_dims shape)
{
    tg_tensor *places = tg_range(TG_FLOAT64, 1, (double)tg_size(tg_zeros(TG_BOOL, shape)) + 1, 1);
    return tg_reshape(tg_cast(tg_scale(tg_sin(tg_square(places)), 0.4), TG_FLOAT32), shape);
}

static tg_tensor *slope_of(tg_tensor *y, tg_tensor *x)
{
    tg_tensor *dx = NULL;
    tg_backward(y, weights(tg_shape(y)), &x, 1, &dx);
    return dx;
}

FUNCTION(activation_and_slopes)
{
    tg_attr bounds[] = {tg_number_attr("min", -1), tg_number_attr("max", 3)};
    int count = strcmp(op, "clip") == 0 ? 2 : 0;
    if (strcmp(op, "sqrt") == 0) x = tg_shift(x, 8);
    tg_tape_begin();
    tg_tensor *y = tg_activate_with(x, op, bounds, count), *slope = slope_of(y, x);
    return ALL(y, slope, tg_activation_gradient(x, y, op, bounds, count));
}

static FUNCTION(functions)
{
    tg_tensor *small = tg_scale(x, 0.2), *large = tg_shift(x, 6);
    return ALL(tg_exp(x), tg_expm1(x), tg_log(large), tg_log1p(small), tg_log1p(large), tg_log2(large),
               tg_log10(large), tg_rsqrt(large), tg_reciprocal(large), tg_sin(x), tg_cos(x), tg_tan(small),
               tg_asin(small), tg_acos(small), tg_atan(x), tg_sinh(x), tg_cosh(x), tg_asinh(x), tg_acosh(large),
               tg_atanh(small), tg_erf(x), tg_floor(x), tg_ceil(x), tg_round(x), tg_sign(x),
               tg_pow(large, small), tg_logaddexp(x, small));
}

static FUNCTION(arithmetic)
{
    tg_tensor *b = TG_VECTOR(1.5F, -2, 3), *whole = tg_cast(tg_scale(x, 5), TG_INT32),
              *divisor = tg_cast(b, TG_INT32);
    tg_tensor *bytes = tg_cast(tg_abs(whole), TG_UINT8);
    return ALL(tg_sub(x, b), tg_div(x, b), tg_div_no_nan(x, TG_VECTOR(0, 1, 2)), tg_floor_div(x, b),
               tg_mod(x, b), tg_floor_div(whole, divisor), tg_mod(whole, divisor), tg_maximum(x, b),
               tg_minimum(x, b), tg_squared_difference(x, b), tg_neg(bytes), tg_mul(bytes, bytes),
               tg_zeros_like(x), tg_ones_like(whole), tg_detach(x), tg_prelu(x, b));
}

static FUNCTION(logic)
{
    tg_tensor *b = tg_round(tg_scale(x, 0.9)), *a = tg_round(x), *low = tg_less(x, b),
              *odd = tg_div(b, tg_relu(a));
    return ALL(tg_equal(a, b), tg_not_equal(a, b), tg_less_equal(a, b), tg_greater_equal(a, b), tg_is_nan(odd),
               tg_is_inf(odd), tg_is_finite(odd), tg_logical_and(low, tg_greater(a, b)),
               tg_logical_or(low, tg_equal(a, b)), tg_logical_xor(low, tg_equal(a, b)), tg_logical_not(low),
               tg_where(low, x, b), tg_add(low, low), tg_all(low, TG_DIMS(0)), tg_any(low, TG_DIMS(-1)));
}

static FUNCTION(moves)
{
    return ALL(tg_transpose(x, TG_ALL_AXES), tg_transpose(x, TG_DIMS(-1, 0, 1)),
               tg_broadcast_to(x, TG_DIMS(2, 3, 4, 5)), tg_tile(x, TG_DIMS(1, 2, 1)), tg_rows(x, 1, 2),
               tg_slice(x, TG_DIMS(0, 1), TG_DIMS(2, 2)),
               tg_strided_slice(x, TG_DIMS(-1, 0), TG_DIMS(INT64_MIN, 9), TG_DIMS(-2, 3)),
               tg_reverse(x, TG_DIMS(0, -1)), tg_pad(x, TG_DIMS(1, 0, 2), TG_DIMS(0, 0, 1), 7),
               tg_roll(x, 2, -1), tg_mirror_pad(x, TG_DIMS(1, 0, 2), TG_DIMS(0, 0, 1), TG_PAD_SYMMETRIC),
               tg_slice_update(x, tg_neg(tg_rows(x, 0, 1)), TG_DIMS(1)),
               tg_stack((tg_tensor *[]){x, tg_neg(x)}, 2, -2), tg_band_part(x, 1, 0));
}

static FUNCTION(picks)
{
    tg_tensor *ids = tg_argmax(x, -1), *values = NULL, *places = NULL;
    tg_top_k(x, 2, &values, &places);
    return ALL(ids, tg_argmin(x, 0), tg_gather(x, ids, -1), tg_one_hot(ids, 5, TG_FLOAT32),
               tg_segment_sum(x, ids, 6), tg_sort(x, 0, false), values, places);
}

static FUNCTION(reductions)
{
    return ALL(tg_sum(x, TG_ALL_AXES), tg_sum(x, TG_NO_DIMS), tg_mean_with(x, TG_DIMS(0, -1), true),
               tg_prod(x, TG_DIMS(0)), tg_max(x, TG_DIMS(1)), tg_min(x, TG_DIMS(1)),
               tg_logsumexp(x, TG_DIMS(2)), tg_variance(x, TG_DIMS(1)), tg_deviation(x, TG_DIMS(1)),
               tg_norm(x, TG_DIMS(2)), tg_cumsum_with(x, -2, true, true), tg_softmax_with(x, 0, 3),
               tg_log_softmax(x, -1));
}

static FUNCTION(products)
{
    tg_tensor *w = weights(TG_DIMS(5, 4)), *bias = weights(TG_DIMS(4));
    return ALL(tg_dense(x, w, bias, "elu"), tg_dense(tg_reshape(x, TG_DIMS(-1, 5)), w, bias, "identity"),
               tg_dense(x, w, TG_NO_TENSOR, "relu"), tg_matmul_with(x, x, true, false),
               tg_matmul_with(x, w, true, true), tg_einsum("bij,bkj->ik", (tg_tensor *[]){x, x}, 2));
}

FUNCTION(convolutions)
{
    tg_tensor *bias = weights(TG_DIMS(6));
    tg_conv_options options = {TG_DIMS(2, 1), TG_DIMS(1, 2), TG_DIMS(1, 0, 2, 3), .activation = "relu6",
                               .groups = 2};
    x = tg_add(tg_conv(x, weights(TG_DIMS(3, 2, 2, 6)), bias, &options), bias);
    x = tg_concat((tg_tensor *[]){tg_max_pool_with(x, TG_DIMS(2, 3), TG_DIMS(1, 2), TG_PADDING_SAME),
                                  tg_avg_pool_with(x, TG_DIMS(3, 2), TG_DIMS(1, 2), TG_PADDING_SAME)},
                  2, -1);
    x = tg_sub(tg_pad(tg_slice(x, TG_DIMS(0, 1), TG_NO_DIMS), TG_DIMS(0, 0, 1, 0), TG_DIMS(0, 0, 0, 0), 1),
               tg_mean_with(x, TG_DIMS(1, 2), true));
    options = (tg_conv_options){TG_DIMS(2, 3), .padding = TG_DIMS(1, 0, 0, 0), .output_padding = TG_DIMS(0, 2),
                                .groups = 2};
    return tg_conv_transpose(x, weights(TG_DIMS(2, 2, 3, 12)), bias, &options);
}

static FUNCTION(images)
{
    tg_tensor *bias = weights(TG_DIMS(4));
    return ALL(tg_depthwise_conv2d(x, weights(TG_DIMS(3, 3, 4, 2)), TG_NO_DIMS, TG_NO_DIMS, TG_PADDING_SAME),
               tg_resize(x, TG_DIMS(9, 4)),
               tg_conv1d(tg_reshape(x, TG_DIMS(2, -1, 4)), weights(TG_DIMS(3, 4, 2)), 2, 1, TG_PADDING_VALID),
               tg_group_norm(x, bias, bias, 2, 1e-3), tg_batch_norm(x, bias, tg_exp(bias), bias, bias, 1e-3));
}

static FUNCTION(transformer)
{
    tg_tensor *scale = weights(TG_DIMS(5)), *y = tg_layer_norm(x, scale, tg_neg(scale), 1e-2);
    return ALL(tg_attention(y, x, x, true), tg_layer_norm(x, TG_NO_TENSOR, TG_NO_TENSOR, 1e-5),
               tg_rms_norm(x, scale, 1e-2));
}

static FUNCTION(lstm)
{
    tg_tensor *w = weights(TG_DIMS(5, 8)), *r = weights(TG_DIMS(2, 8)), *state = weights(TG_DIMS(3, 2)),
              *h = NULL, *c = NULL;
    tg_tensor *y = tg_lstm_with(x, w, r, weights(TG_DIMS(8)), state, tg_neg(state),
                                tg_cast(TG_VECTOR(4, 1, 3), TG_INT64), true, &h, &c);
    return ALL(y, h, c, tg_lstm(x, tg_mul(w, tg_mean(x, TG_ALL_AXES)), r, TG_NO_TENSOR));
}

static FUNCTION(gru)
{
    tg_tensor *bias = weights(TG_DIMS(6)), *h = NULL;
    tg_tensor *y = tg_gru_with(x, weights(TG_DIMS(5, 6)), weights(TG_DIMS(2, 6)), bias, tg_cos(bias),
                               weights(TG_DIMS(3, 2)), TG_NO_TENSOR, false, &h);
    return ALL(y, h);
}

/* As a physics-informed network has them. */
static FUNCTION(derivatives)
{
    tg_tensor *first = NULL;
    tg_tape_begin();
    tg_tensor *y = tg_dense(tg_layer_norm(tg_dense(x, weights(TG_DIMS(5, 7)), TG_NO_TENSOR, "tanh"),
                                          TG_NO_TENSOR, TG_NO_TENSOR, 0.1),
                            weights(TG_DIMS(7, 2)), TG_NO_TENSOR, "swish");
    tg_gradients(y, TG_NO_TENSOR, &x, 1, &first);
    return ALL(first, slope_of(tg_add(tg_rows(first, 0, 1), tg_rows(first, 1, 1)), x));
}

static FUNCTION(saliency)
{
    tg_tape_begin();
    return slope_of(tg_conv2d_with(x, weights(TG_DIMS(3, 3, 4, 2)), TG_NO_TENSOR, TG_DIMS(2, 2), TG_NO_DIMS,
                                   TG_PADDING_VALID, "gelu_erf", NULL, 0),
                    x);
}

/* clang-format off */
#define SEQUENCES {3, {3, 4, 5}}
#define IMAGES {4, {2, 7, 6, 4}}
#define STEP(name, ...) {#name, name, __VA_ARGS__}

const struct step steps[] = {
    STEP(functions, SEQUENCES),
    STEP(arithmetic, {2, {8, 3}}),
    STEP(logic, SEQUENCES),
    STEP(moves, SEQUENCES),
    STEP(picks, SEQUENCES),
    STEP(reductions, SEQUENCES),
    STEP(products, SEQUENCES, "Gemm"),
    STEP(convolutions, IMAGES, "Conv"),
    STEP(images, IMAGES),
    STEP(transformer, SEQUENCES, "LayerNormalization"),
    STEP(lstm, SEQUENCES, "LSTM"),
    STEP(gru, SEQUENCES, "GRU"),
    STEP(derivatives, SEQUENCES),
    STEP(saliency, IMAGES, "ConvTranspose"),
};
/* clang-format on */

const int step_count = COUNT(steps);

tg_status run_step(tg_tensor *const *x, tg_tensor **y, void *step)
{
    *y = ((const struct step *)step)->f(*x, ((const struct step *)step)->name);
    return *y ? TG_OK : tg_error();
}
