/* SAMPLE(op, dtypes, (inputs), the typed call on x and n, attributes...). samples.c includes this twice. */

/* clang-format off */
#define FROM(low, high, ...) {low, high, TG_NO_DTYPE, DIMS_OF(__VA_ARGS__)}
#define ANY(...) FROM(-2, 2, __VA_ARGS__)
#define WIDE(...) FROM(-7, 7, __VA_ARGS__) /* reaches past every activation's kinks */
#define SMALL(...) FROM(-0.8, 0.8, __VA_ARGS__)
#define POSITIVE(...) FROM(1.2, 3.2, __VA_ARGS__)
#define BELOW(limit, ...) {0, limit, TG_INT32, DIMS_OF(__VA_ARGS__)}
#define TRUTHS(...) {0, 1, TG_BOOL, DIMS_OF(__VA_ARGS__)}
#define NONE {0}

#define UNARY(op, dtypes, range) SAMPLE(op, dtypes, (range(N, 3)), tg_##op(x[0]), NONE)
#define BINARY(op, dtypes, a, b) SAMPLE(op, dtypes, (a(N, 1, 3), b(2, 1)), tg_##op(x[0], x[1]), NONE)
#define ALIGNED(op, dtypes, a, b) SAMPLE(op, dtypes, (a(N, 3), b(N, 3)), tg_##op(x[0], x[1]), NONE)
#define REDUCTION(op, dtypes) \
    SAMPLE(op, dtypes, (ANY(2, N, 3)), tg_##op(x[0], TG_DIMS(0, -1)), WITH_DIMS("axes", 0, -1))
#define KEEPING(op, dtypes) \
    SAMPLE(op, dtypes, (ANY(N, 4)), tg_##op##_with(x[0], TG_DIMS(1), true), WITH_DIMS("axes", 1), \
           WITH_NUMBER("keep_dims", 1))
#define SCAN(op, exclusive, reverse) \
    SAMPLE(op, ORDERED, (ANY(4, N)), tg_##op##_with(x[0], 0, exclusive, reverse), \
           WITH_NUMBER("exclusive", exclusive), WITH_NUMBER("reverse", reverse))
#define MATMUL(a, b, transpose_a, transpose_b) \
    SAMPLE(matmul, FLOATS | COMPLEX, (a, b), tg_matmul_with(x[0], x[1], transpose_a, transpose_b), \
           WITH_NUMBER("transpose_a", transpose_a), WITH_NUMBER("transpose_b", transpose_b))
#define LOSS(op, reduction, name) \
    SAMPLE(op, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_##op##_with(x[0], x[1], reduction), WITH_TEXT("reduction", name))

/* Activations that take more dtypes, or have parameters or a domain. */
UNARY(identity, FLOATS | CODES | INTEGERS, ANY)
UNARY(abs, FLOATS | CODES | INTEGERS | COMPLEX, ANY)
UNARY(square, FLOATS | CODES | INTEGERS | COMPLEX, ANY)
UNARY(sqrt, FLOATS | CODES | COMPLEX, POSITIVE)
UNARY(relu, FLOATS | CODES | INTEGERS, ANY)
UNARY(relu6, FLOATS | CODES | INTEGERS, WIDE)
SAMPLE(clip, FLOATS | CODES | INTEGERS, (WIDE(N, 3)), tg_clip(x[0], -3, 2), WITH_NUMBER("min", -3),
       WITH_NUMBER("max", 2))
SAMPLE(elu, FLOATS | CODES, (ANY(N, 3)), tg_elu_with(x[0], 0.7), WITH_NUMBER("alpha", 0.7))
SAMPLE(celu, FLOATS | CODES, (ANY(N, 3)), tg_celu(x[0], 0.7), WITH_NUMBER("alpha", 0.7))
SAMPLE(celu, FLOATS | CODES, (ANY(N, 3)), tg_celu(x[0], -1.5), WITH_NUMBER("alpha", -1.5))
SAMPLE(scaled_tanh, FLOATS | CODES, (ANY(N, 3)), tg_scaled_tanh(x[0], 1.7, -0.6), WITH_NUMBER("alpha", 1.7),
       WITH_NUMBER("beta", -0.6))

BINARY(prelu, FLOATS, ANY, ANY)
SAMPLE(glu, FLOATS, (ANY(4, N)), tg_glu(x[0], 0), WITH_NUMBER("axis", 0))
SAMPLE(softmax, FLOATS, (ANY(N, 5)), tg_softmax(x[0], -1), NONE)
SAMPLE(softmax, FLOATS, (ANY(2, 3, N)), tg_softmax_with(x[0], 1, 2.5), WITH_NUMBER("axis", 1),
       WITH_NUMBER("scale", 2.5))
SAMPLE(log_softmax, FLOATS, (ANY(N, 5)), tg_log_softmax(x[0], -1), NONE)
SAMPLE(log_softmax, FLOATS, (ANY(2, 3, N)), tg_log_softmax(x[0], 1), WITH_NUMBER("axis", 1))
SAMPLE(quantize, FLOATS, (ANY(N, 3)), tg_quantize(x[0], TG_QINT8, 0.25, 3), WITH_TEXT("dtype", "qint8"),
       WITH_NUMBER("scale", 0.25), WITH_NUMBER("offset", 3))
UNARY(dequantize, CODES, ANY)

UNARY(exp, FLOATS | COMPLEX, ANY)
UNARY(expm1, FLOATS, ANY)
UNARY(log, FLOATS | COMPLEX, POSITIVE)
UNARY(log1p, FLOATS, SMALL)
UNARY(rsqrt, FLOATS, POSITIVE)
UNARY(reciprocal, FLOATS | COMPLEX, POSITIVE)
UNARY(sin, FLOATS, WIDE)
UNARY(cos, FLOATS, WIDE)
UNARY(tan, FLOATS, SMALL)
UNARY(asin, FLOATS, SMALL)
UNARY(acos, FLOATS, SMALL)
UNARY(atan, FLOATS, ANY)
UNARY(sinh, FLOATS, ANY)
UNARY(cosh, FLOATS, ANY)
UNARY(asinh, FLOATS, ANY)
UNARY(acosh, FLOATS, POSITIVE)
UNARY(atanh, FLOATS, SMALL)
UNARY(erf, FLOATS, ANY)
UNARY(floor, FLOATS, WIDE)
UNARY(ceil, FLOATS, WIDE)
UNARY(round, FLOATS, WIDE)
UNARY(neg, FLOATS | INTEGERS | COMPLEX, ANY)
UNARY(sign, FLOATS | INTEGERS, ANY)
UNARY(is_nan, FLOATS, ANY)
UNARY(is_inf, FLOATS, ANY)
UNARY(is_finite, FLOATS, ANY)

BINARY(add, NUMBERS, ANY, ANY)
ALIGNED(add, NUMBERS, ANY, ANY)
BINARY(sub, NUMBERS, ANY, ANY)
BINARY(mul, NUMBERS, ANY, ANY)
ALIGNED(mul, NUMBERS, ANY, ANY)
BINARY(div, NUMBERS, ANY, POSITIVE)
BINARY(div_no_nan, ORDERED, ANY, POSITIVE)
BINARY(floor_div, ORDERED, WIDE, POSITIVE)
BINARY(mod, ORDERED, WIDE, POSITIVE)
BINARY(pow, ORDERED, POSITIVE, POSITIVE)
BINARY(maximum, ORDERED, ANY, ANY)
BINARY(minimum, ORDERED, ANY, ANY)
BINARY(squared_difference, ORDERED, ANY, ANY)
BINARY(atan2, ORDERED, POSITIVE, ANY)
SAMPLE(add_n, NUMBERS, (ANY(N, 3), ANY(N, 3), ANY(N, 3)), tg_add_n(x, 3), NONE)
BINARY(equal, NUMBERS, ANY, ANY)
BINARY(not_equal, NUMBERS, ANY, ANY)
BINARY(less, ORDERED, ANY, ANY)
BINARY(less_equal, ORDERED, ANY, ANY)
BINARY(greater, ORDERED, ANY, ANY)
BINARY(greater_equal, ORDERED, ANY, ANY)
BINARY(logical_and, BOOLS, ANY, ANY)
BINARY(logical_or, BOOLS, ANY, ANY)
BINARY(logical_xor, BOOLS, ANY, ANY)
UNARY(logical_not, BOOLS, ANY)
SAMPLE(where, NUMBERS, (TRUTHS(N, 2, 1), ANY(N, 1, 3), ANY(2, 3)), tg_where(x[0], x[1], x[2]), NONE)

UNARY(clone, ANYTHING, ANY)
UNARY(stop_gradient, ANYTHING, ANY)
UNARY(zeros_like, NUMBERS, ANY)
UNARY(ones_like, NUMBERS, ANY)
SAMPLE(cast, NUMBERS, (ANY(N, 3)), tg_cast(x[0], TG_FLOAT64), WITH_TEXT("dtype", "float64"))
BINARY(complex, FLOATS, ANY, ANY)
UNARY(real, FLOATS | COMPLEX, ANY)
UNARY(imag, FLOATS | COMPLEX, ANY)
UNARY(conj, FLOATS | COMPLEX, ANY)
UNARY(angle, FLOATS | COMPLEX, POSITIVE)

REDUCTION(sum, NUMBERS)
KEEPING(sum, NUMBERS)
SAMPLE(sum, NUMBERS, (SMALL(N, 2)), tg_sum(x[0], TG_ALL_AXES), NONE)
REDUCTION(mean, NUMBERS)
KEEPING(mean, NUMBERS)
REDUCTION(prod, ORDERED)
KEEPING(prod, ORDERED)
REDUCTION(max, ORDERED)
KEEPING(max, ORDERED)
REDUCTION(min, ORDERED)
REDUCTION(logsumexp, ORDERED)
KEEPING(logsumexp, ORDERED)
REDUCTION(variance, ORDERED)
KEEPING(variance, ORDERED)
REDUCTION(all, BOOLS)
KEEPING(any, BOOLS)
SAMPLE(argmax, ORDERED, (ANY(4, N)), tg_argmax(x[0], 0), NONE)
SAMPLE(argmin, ORDERED, (ANY(N, 4)), tg_argmin(x[0], 1), WITH_NUMBER("axis", 1))
SAMPLE(argsort, ORDERED, (ANY(N, 5)), tg_argsort(x[0], -1, false), NONE)
SAMPLE(argsort, ORDERED, (ANY(5, N)), tg_argsort(x[0], 0, true), WITH_NUMBER("axis", 0),
       WITH_NUMBER("descending", 1))
SAMPLE(cumsum, ORDERED, (ANY(N, 4)), tg_cumsum(x[0], 1), WITH_NUMBER("axis", 1))
SCAN(cumsum, 1, 1)
SAMPLE(cumprod, ORDERED, (ANY(N, 4)), tg_cumprod(x[0], 1), WITH_NUMBER("axis", 1))
SCAN(cumprod, 0, 1)
SCAN(cumprod, 1, 0)
SCAN(cumprod, 1, 1)

SAMPLE(reshape, ANYTHING, (ANY(N, 2, 3)), tg_reshape(x[0], TG_DIMS(-1, 2)), WITH_DIMS("shape", -1, 2))
SAMPLE(expand_dims, ANYTHING, (ANY(N, 3)), tg_expand_dims(x[0], -2), WITH_NUMBER("axis", -2))
SAMPLE(squeeze, ANYTHING, (ANY(N, 1, 3)), tg_squeeze(x[0], TG_DIMS(1)), WITH_DIMS("axes", 1))
SAMPLE(transpose, ANYTHING, (ANY(N, 2, 3)), tg_transpose(x[0], TG_DIMS(1, -1, 0)), WITH_DIMS("perm", 1, -1, 0))
SAMPLE(transpose, ANYTHING, (ANY(N, 3)), tg_transpose(x[0], TG_ALL_AXES), NONE)
SAMPLE(broadcast_to, ANYTHING, (ANY(N, 1)), tg_broadcast_to(x[0], TG_DIMS(2, n, 3)), WITH_DIMS("shape", 2, N, 3))
SAMPLE(slice, ANYTHING, (ANY(N, 4, 2)), tg_slice(x[0], TG_DIMS(0, 1), TG_DIMS(-1, 2)), WITH_DIMS("begin", 0, 1),
       WITH_DIMS("size", -1, 2))
SAMPLE(slice, ANYTHING, (ANY(4, N)), tg_rows(x[0], 1, 2), WITH_DIMS("begin", 1), WITH_DIMS("size", 2))
SAMPLE(concat, ANYTHING, (ANY(2, N), ANY(2, 1), ANY(2, 3)), tg_concat(x, 3, 1), WITH_NUMBER("axis", 1))
SAMPLE(stack, ANYTHING, (ANY(N, 3), ANY(N, 3)), tg_stack(x, 2, -2), WITH_NUMBER("axis", -2))
SAMPLE(tile, ANYTHING, (ANY(2, N, 2)), tg_tile(x[0], TG_DIMS(2, 1, 3)), WITH_DIMS("reps", 2, 1, 3))
SAMPLE(pad, ANYTHING, (ANY(N, 3)), tg_pad(x[0], TG_DIMS(1, 0), TG_DIMS(0, 2), 5), WITH_DIMS("before", 1, 0),
       WITH_DIMS("after", 0, 2), WITH_NUMBER("value", 5))
SAMPLE(reverse, ANYTHING, (ANY(N, 2, 3)), tg_reverse(x[0], TG_DIMS(0, 2)), WITH_DIMS("axes", 0, 2))
SAMPLE(gather, ANYTHING, (ANY(2, 3, 2), BELOW(3, N, 2)), tg_gather(x[0], x[1], 1), WITH_NUMBER("axis", 1))
SAMPLE(segment_sum, NUMBERS & ~BOOLS, (ANY(N, 3), BELOW(2, N)), tg_segment_sum(x[0], x[1], 3),
       WITH_NUMBER("segments", 3))
SAMPLE(one_hot, INDICES, (POSITIVE(N, 2)), tg_one_hot(x[0], 4, TG_FLOAT32), WITH_NUMBER("depth", 4))
SAMPLE(band_part, NUMBERS, (ANY(N, 3, 4)), tg_band_part(x[0], 1, 0), WITH_NUMBER("lower", 1),
       WITH_NUMBER("upper", 0))

SAMPLE(matmul, FLOATS | COMPLEX, (ANY(N, 3), ANY(3, 2)), tg_matmul(x[0], x[1]), NONE)
MATMUL(SMALL(N, 3), SMALL(N, 2), 1, 0)
MATMUL(ANY(N, 2, 3), ANY(4, 3), 0, 1)
MATMUL(ANY(N, 1, 3, 2), ANY(2, 1, 3), 1, 1)
MATMUL(ANY(3), ANY(N, 3, 2), 0, 0)
MATMUL(ANY(N, 2, 3), ANY(3), 0, 0)
MATMUL(SMALL(N), SMALL(N), 0, 0)
SAMPLE(dense, FLOATS, (ANY(N, 3), SMALL(3, 4), ANY(4)), tg_dense(x[0], x[1], x[2], "gelu"),
       WITH_TEXT("activation", "gelu"))
SAMPLE(dense, FLOATS, (ANY(N, 2, 3), SMALL(3, 2), ANY(2)),
       tg_dense_with(x[0], x[1], x[2], "elu", &(tg_attr)WITH_NUMBER("alpha", 0.5), 1),
       WITH_TEXT("activation", "elu"), WITH_NUMBER("alpha", 0.5))
SAMPLE(dense, FLOATS, (SMALL(N), SMALL(N, 2)), tg_dense(x[0], x[1], TG_NO_TENSOR, "identity"), NONE)
SAMPLE(conv2d, FLOATS, (SMALL(N, 3, 3, 2), SMALL(2, 2, 2, 2), ANY(2)),
       tg_conv2d(x[0], x[1], x[2], TG_PADDING_SAME, "tanh"), WITH_TEXT("padding", "same"),
       WITH_TEXT("activation", "tanh"))
SAMPLE(conv2d, FLOATS, (SMALL(N, 4, 3, 1), SMALL(2, 2, 1, 2)),
       tg_conv2d_with(x[0], x[1], TG_NO_TENSOR, TG_DIMS(2, 1), TG_DIMS(1, 2), TG_DIMS(1, 0, 0, 1), "identity", NULL, 0),
       WITH_DIMS("strides", 2, 1), WITH_DIMS("dilations", 1, 2), WITH_DIMS("padding", 1, 0, 0, 1))
SAMPLE(depthwise_conv2d, FLOATS, (SMALL(N, 3, 3, 2), SMALL(2, 2, 2, 2)),
       tg_depthwise_conv2d(x[0], x[1], TG_DIMS(1, 2), TG_NO_DIMS, TG_PADDING_VALID), WITH_DIMS("strides", 1, 2))
SAMPLE(conv2d_transpose, FLOATS, (SMALL(N, 2, 2, 2), SMALL(3, 2, 1, 2)),
       tg_conv2d_transpose(x[0], x[1], TG_DIMS(n, 4, 3, 1), TG_DIMS(2, 2), TG_PADDING_SAME),
       WITH_DIMS("shape", N, 4, 3, 1), WITH_DIMS("strides", 2, 2), WITH_TEXT("padding", "same"))
SAMPLE(conv1d, FLOATS, (SMALL(N, 6, 2), SMALL(2, 2, 3)), tg_conv1d(x[0], x[1], 2, 3, TG_DIMS(1, 2)),
       WITH_NUMBER("stride", 2), WITH_NUMBER("dilation", 3), WITH_DIMS("padding", 1, 2))
SAMPLE(max_pool, FLOATS, (ANY(N, 4, 2, 2)), tg_max_pool(x[0], TG_DIMS(2, 2)), WITH_DIMS("window", 2, 2))
SAMPLE(max_pool, FLOATS, (ANY(N, 3, 3, 1)), tg_max_pool_with(x[0], TG_DIMS(2, 3), TG_DIMS(1, 2), TG_PADDING_SAME),
       WITH_DIMS("window", 2, 3), WITH_DIMS("strides", 1, 2), WITH_TEXT("padding", "same"))
SAMPLE(avg_pool, FLOATS, (ANY(N, 4, 2, 2)), tg_avg_pool(x[0], TG_DIMS(2, 2)), WITH_DIMS("window", 2, 2))
SAMPLE(avg_pool, FLOATS, (ANY(N, 3, 3, 1)), tg_avg_pool_with(x[0], TG_DIMS(2, 3), TG_DIMS(1, 2), TG_PADDING_SAME),
       WITH_DIMS("window", 2, 3), WITH_DIMS("strides", 1, 2), WITH_TEXT("padding", "same"))
SAMPLE(batch_norm, FLOATS, (ANY(N, 3), ANY(3), POSITIVE(3), ANY(3), ANY(3)),
       tg_batch_norm(x[0], x[1], x[2], x[3], x[4], 0.001), NONE)
SAMPLE(layer_norm, FLOATS, (WIDE(N, 5), ANY(5), ANY(5)), tg_layer_norm(x[0], x[1], x[2], 1e-5), NONE)
SAMPLE(layer_norm, FLOATS, (ANY(N, 5)), tg_layer_norm(x[0], TG_NO_TENSOR, TG_NO_TENSOR, 0.5),
       WITH_NUMBER("epsilon", 0.5))
SAMPLE(rms_norm, FLOATS, (WIDE(N, 5), ANY(5)), tg_rms_norm(x[0], x[1], 1e-6), NONE)
SAMPLE(attention, FLOATS, (ANY(N, 2, 2), ANY(3, 2), ANY(3, 4)), tg_attention(x[0], x[1], x[2], false), NONE)
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 3, 2), ANY(N, 3, 1)), tg_attention(x[0], x[1], x[2], true),
       WITH_NUMBER("causal", 1))

/* These labels are negative too, and do not sum to 1. */
LOSS(softmax_cross_entropy, TG_REDUCE_NONE, "none")
ALIGNED(softmax_cross_entropy, FLOATS, ANY, ANY)
SAMPLE(softmax_cross_entropy, FLOATS, (ANY(N, 3), BELOW(3, N)), tg_softmax_cross_entropy(x[0], x[1]), NONE)
LOSS(sigmoid_cross_entropy, TG_REDUCE_NONE, "none")
ALIGNED(sigmoid_cross_entropy, FLOATS, ANY, ANY)
LOSS(mean_squared_error, TG_REDUCE_SUM, "sum")
ALIGNED(mean_squared_error, FLOATS, ANY, ANY)
LOSS(mean_absolute_error, TG_REDUCE_NONE, "none")
ALIGNED(mean_absolute_error, FLOATS, ANY, ANY)
SAMPLE(huber_loss, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_huber_loss(x[0], x[1], 1), NONE)
SAMPLE(huber_loss, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_huber_loss_with(x[0], x[1], 1.5, TG_REDUCE_NONE),
       WITH_NUMBER("delta", 1.5), WITH_TEXT("reduction", "none"))
/* clang-format on */
