#include "tests/embedding/calls/arguments.h"

void call_elementwise(void)
{
    CALL(tg_exp, matrix());
    CALL(tg_expm1, matrix());
    CALL(tg_log, matrix());
    CALL(tg_log1p, matrix());
    CALL(tg_rsqrt, matrix());
    CALL(tg_reciprocal, matrix());
    CALL(tg_sin, matrix());
    CALL(tg_cos, matrix());
    CALL(tg_tan, matrix());
    CALL(tg_asin, matrix());
    CALL(tg_acos, matrix());
    CALL(tg_atan, matrix());
    CALL(tg_sinh, matrix());
    CALL(tg_cosh, matrix());
    CALL(tg_asinh, matrix());
    CALL(tg_acosh, matrix());
    CALL(tg_atanh, matrix());
    CALL(tg_erf, matrix());
    CALL(tg_floor, matrix());
    CALL(tg_ceil, matrix());
    CALL(tg_round, matrix());
    CALL(tg_is_nan, matrix());
    CALL(tg_is_inf, matrix());
    CALL(tg_is_finite, matrix());
    CALL(tg_neg, matrix());
    CALL(tg_sign, matrix());
    CALL(tg_zeros_like, matrix());
    CALL(tg_ones_like, matrix());
    CALL(tg_real, matrix());
    CALL(tg_imag, matrix());
    CALL(tg_conj, matrix());
    CALL(tg_angle, matrix());
    CALL(tg_add, matrix(), matching());
    CALL(tg_sub, matrix(), matching());
    CALL(tg_mul, matrix(), matching());
    CALL(tg_div, matrix(), matching());
    CALL(tg_div_no_nan, matrix(), matching());
    CALL(tg_floor_div, matrix(), matching());
    CALL(tg_mod, matrix(), matching());
    CALL(tg_pow, matrix(), matching());
    CALL(tg_maximum, matrix(), matching());
    CALL(tg_minimum, matrix(), matching());
    CALL(tg_squared_difference, matrix(), matching());
    CALL(tg_atan2, matrix(), matching());
    CALL(tg_equal, matrix(), matching());
    CALL(tg_not_equal, matrix(), matching());
    CALL(tg_less, matrix(), matching());
    CALL(tg_less_equal, matrix(), matching());
    CALL(tg_greater, matrix(), matching());
    CALL(tg_greater_equal, matrix(), matching());
    CALL(tg_complex, matrix(), matching());
    CALL(tg_logical_and, flags(), flags());
    CALL(tg_logical_or, flags(), flags());
    CALL(tg_logical_xor, flags(), flags());
    CALL(tg_logical_not, flags());
    CALL(tg_scale, matrix(), 2);
    CALL(tg_shift, matrix(), 2);
    CALL(tg_clone, anything());
    CALL(tg_stop_gradient, anything());
    CALL(tg_add_n, PAIR(matrix(), matching()), two());
    CALL(tg_where, flags(), matrix(), matching());
    CALL(tg_cast, matrix(), dtype(TG_FLOAT16));
}

#define ALPHA GIVEN(((tg_attr[]){tg_number_attr(attr_name("alpha"), 0.5)}))

void call_activations(void)
{
    CALL(tg_abs, matrix());
    CALL(tg_square, matrix());
    CALL(tg_sqrt, matrix());
    CALL(tg_relu, matrix());
    CALL(tg_relu6, matrix());
    CALL(tg_elu, matrix());
    CALL(tg_selu, matrix());
    CALL(tg_sigmoid, matrix());
    CALL(tg_log_sigmoid, matrix());
    CALL(tg_tanh, matrix());
    CALL(tg_softplus, matrix());
    CALL(tg_softsign, matrix());
    CALL(tg_swish, matrix());
    CALL(tg_hard_swish, matrix());
    CALL(tg_mish, matrix());
    CALL(tg_gelu, matrix());
    CALL(tg_gelu_erf, matrix());
    CALL(tg_identity, matrix());
    CALL(tg_bounded_relu, matrix(), 0.5);
    CALL(tg_leaky_relu, matrix(), 0.5);
    CALL(tg_thresholded_relu, matrix(), 0.5);
    CALL(tg_step, matrix(), 0.5);
    CALL(tg_celu, matrix(), 0.5);
    CALL(tg_soft_shrink, matrix(), 0.5);
    CALL(tg_hard_shrink, matrix(), 0.5);
    CALL(tg_elu_with, matrix(), 0.5);
    CALL(tg_linear, matrix(), 0.5, 2);
    CALL(tg_clip, matrix(), 0.5, 2);
    CALL(tg_hard_sigmoid, matrix(), 0.5, 2);
    CALL(tg_scaled_tanh, matrix(), 0.5, 2);
    CALL_AS("elu", tg_activate, matrix(), name("elu"));
    CALL_AS("elu", tg_activate_with, matrix(), name("elu"), ALPHA, (int)amount(1));
    CALL_AS("elu", tg_activate_in_place, matrix(), name("elu"), ALPHA, (int)amount(1));
    CALL_AS("elu", tg_activation_gradient, matrix(), matching(), name("elu"), ALPHA, (int)amount(1));
    CALL_AS("elu", tg_activation_gradient_from_output, matrix(), matching(), name("elu"), ALPHA,
            (int)amount(1));
    CALL(tg_prelu, matrix(), matching());
    CALL(tg_glu, matrix(), axis());
    CALL(tg_softmax, matrix(), axis());
    CALL(tg_log_softmax, matrix(), axis());
    CALL(tg_softmax_with, matrix(), axis(), 2);
    CALL_AS("softmax", tg_softmax_in_place, matrix(), axis(), 2);
    CALL_AS("softmax_gradient", tg_softmax_gradient_from_output, matrix(), matching(), axis());
    CALL(tg_quantize, matrix(), dtype(TG_QINT8), positive(0.5), EITHER(0, 999, "999"));
    CALL(tg_dequantize, quantized());
}

void call_shapes(void)
{
    CALL(tg_reshape, anything(), shape(TG_DIMS(4, 1)));
    CALL(tg_expand_dims, anything(), axis());
    CALL(tg_squeeze, handle(ones(TG_FLOAT32, TG_DIMS(2, 1))), axes());
    CALL(tg_transpose, anything(), dims(TG_DIMS(axis(), 0), "9"));
    CALL(tg_broadcast_to, anything(), shape(TG_DIMS(3, 2, 2)));
    CALL(tg_slice, anything(), shape(TG_DIMS(0, 1)), shape(TG_DIMS(2, 1)));
    CALL_AS("slice", tg_rows, anything(), amount(1), amount(1));
    CALL(tg_concat, PAIR(matrix(), matching()), two(), axis());
    CALL(tg_stack, PAIR(matrix(), matching()), two(), axis());
    CALL(tg_split, anything(), axis(), RESULTS, two());
    CALL(tg_unstack, anything(), axis(), RESULTS, two());
    CALL(tg_tile, anything(), shape(TG_DIMS(2, 2)));
    CALL(tg_pad, anything(), shape(TG_DIMS(1, 1)), shape(TG_DIMS(1, 1)), 0);
    CALL(tg_reverse, anything(), axes());
    CALL(tg_gather, anything(), indices(), axis());
    CALL(tg_segment_sum, matrix(), indices(), amount(2));
    CALL(tg_one_hot, indices(), amount(2), dtype(TG_FLOAT32));
    CALL(tg_band_part, matrix(), 0, 1);
}

void call_reductions(void)
{
    CALL(tg_sum, matrix(), axes());
    CALL(tg_sum_with, matrix(), axes(), true);
    CALL(tg_mean, matrix(), axes());
    CALL(tg_mean_with, matrix(), axes(), true);
    CALL(tg_prod, matrix(), axes());
    CALL(tg_prod_with, matrix(), axes(), true);
    CALL(tg_max, matrix(), axes());
    CALL(tg_max_with, matrix(), axes(), true);
    CALL(tg_min, matrix(), axes());
    CALL(tg_min_with, matrix(), axes(), true);
    CALL(tg_logsumexp, matrix(), axes());
    CALL(tg_logsumexp_with, matrix(), axes(), true);
    CALL(tg_variance, matrix(), axes());
    CALL(tg_variance_with, matrix(), axes(), true);
    CALL(tg_all, flags(), axes());
    CALL(tg_all_with, flags(), axes(), true);
    CALL(tg_any, flags(), axes());
    CALL(tg_any_with, flags(), axes(), true);
    CALL(tg_argmax, matrix(), axis());
    CALL(tg_argmin, matrix(), axis());
    CALL(tg_cumsum, matrix(), axis());
    CALL(tg_cumprod, matrix(), axis());
    CALL(tg_cumsum_with, matrix(), axis(), true, true);
    CALL(tg_cumprod_with, matrix(), axis(), true, true);
    CALL(tg_argsort, matrix(), axis(), true);
    CALL(tg_moments, matrix(), axes(), true, RESULTS, RESULTS);
    CALL(tg_top_k, matrix(), amount(1), RESULTS, RESULTS);
}

static tg_tensor *images(void) { return floats(TG_DIMS(2, 2, 2, 2)); }
static tg_tensor *bias(void) { return optional(ones(TG_FLOAT32, EITHER(TG_DIMS(2), TG_DIMS(3), "3"))); }
static tg_dims steps(void) { return dims(TG_DIMS(amount(1), 1), "9"); }
static tg_dims padding(void) { return dims(TG_DIMS(amount(0), 0, 0, 0), "'padding'"); }
static tg_reduction reduction(void) { return EITHER(TG_REDUCE_SUM, (tg_reduction)9, "reduction"); }

void call_layers(void)
{
    CALL(tg_matmul, matrix(), matching());
    CALL(tg_matmul_with, matrix(), matching(), true, true);
    CALL(tg_dense, matrix(), matching(), bias(), name("elu"));
    CALL_AS("elu", tg_dense_with, matrix(), matching(), bias(), name("elu"), ALPHA, (int)amount(1));
    CALL(tg_conv2d, images(), images(), bias(), padding(), name("elu"));
    CALL_AS("elu", tg_conv2d_with, images(), images(), bias(), steps(), steps(), padding(), name("elu"), ALPHA,
            (int)amount(1));
    CALL(tg_depthwise_conv2d, images(), images(), steps(), steps(), padding());
    CALL(tg_conv2d_transpose, images(), images(), shape(TG_DIMS(2, 3, 3, 2)), steps(), padding());
    CALL(tg_conv1d, floats(TG_DIMS(2, 2, 2)), floats(TG_DIMS(2, 2, 2)), amount(1), amount(1),
         dims(TG_DIMS(amount(0), 1), "'padding'"));
    CALL(tg_max_pool, images(), steps());
    CALL(tg_avg_pool, images(), steps());
    CALL(tg_max_pool_with, images(), steps(), steps(), padding());
    CALL(tg_avg_pool_with, images(), steps(), steps(), padding());
    CALL(tg_batch_norm, matrix(), matching(), matching(), bias(), bias(), 1e-5);
    CALL(tg_layer_norm, matrix(), bias(), bias(), 1e-5);
    CALL(tg_rms_norm, matrix(), bias(), 1e-5);
    CALL(tg_attention, matrix(), matching(), matching(), true);
    CALL(tg_softmax_cross_entropy, matrix(), matching());
    CALL(tg_softmax_cross_entropy_with, matrix(), matching(), reduction());
    CALL(tg_sigmoid_cross_entropy, matrix(), matching());
    CALL(tg_sigmoid_cross_entropy_with, matrix(), matching(), reduction());
    CALL(tg_mean_squared_error, matrix(), matching());
    CALL(tg_mean_squared_error_with, matrix(), matching(), reduction());
    CALL(tg_mean_absolute_error, matrix(), matching());
    CALL(tg_mean_absolute_error_with, matrix(), matching(), reduction());
    CALL(tg_huber_loss, matrix(), matching(), positive(1));
    CALL(tg_huber_loss_with, matrix(), matching(), positive(1), reduction());
}
