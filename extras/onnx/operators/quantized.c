/* Quantized models, computed in floats. Codes of INT8 are held as int32, which no other codes are. */
#include "extras/onnx/operators/operator.h"

/* A scale or a zero point, shaped to broadcast against x: one number, one for each place along the axis, or one
 * for each block there. */
static tg_tensor *spread_over(struct use *use, tg_tensor *x, tg_tensor *numbers, int64_t axis)
{
    if (!is_present(numbers)) return tg_scalar(0);
    if (tg_size(numbers) == 1) return tg_reshape(numbers, TG_NO_DIMS);
    int place = tgi_onnx_axis(use, axis, rank_of(x));
    int64_t block = int_of(use, "block_size", 0);
    if (block > 0) return tg_gather(numbers, tg_floor_div(counting(tg_dim(x, place)), whole(block)), place);
    return rank_of(numbers) == 1 ? laid_along(numbers, place, rank_of(x)) : numbers;
}

static tg_tensor *less_zero(struct use *use, tg_tensor *codes, tg_tensor *zero, int64_t axis, tg_dtype dtype)
{
    return tg_sub(tg_cast(codes, dtype), tg_cast(spread_over(use, codes, zero, axis), dtype));
}

/* For numbers that have been divided by their scale. */
static tg_tensor *codes_for(tg_tensor *x, tg_tensor *zero, bool is_signed)
{
    x = tg_add(tg_round(x), tg_cast(zero, TG_FLOAT32));
    return is_signed ? tg_cast(tg_clip(x, INT8_MIN, INT8_MAX), TG_INT32) : tg_cast(x, TG_UINT8);
}

static bool is_signed(tg_tensor *zero) { return is_present(zero) && tg_dtype_of(zero) == TG_INT32; }

static tg_tensor *run_quantize(struct use *use)
{
    tg_tensor *x = use->in[0];
    int64_t axis = int_of(use, "axis", 1);
    return codes_for(tg_div(x, spread_over(use, x, use->in[1], axis)), spread_over(use, x, use->in[2], axis),
                     is_signed(use->in[2]) ||
                         int_of(use, "output_dtype", 0) == ONNX__TENSOR_PROTO__DATA_TYPE__INT8);
}

static tg_tensor *run_dequantize(struct use *use)
{
    int64_t axis = int_of(use, "axis", 1), type = int_of(use, "output_dtype", 0);
    tg_tensor *y = tg_mul(less_zero(use, use->in[0], use->in[2], axis, TG_FLOAT32),
                          spread_over(use, use->in[0], use->in[1], axis));
    return in_dtype(y, type ? tgi_onnx_dtype_of_type(type) : tg_dtype_of(use->in[1]));
}

static tg_tensor *run_dynamic_quantize(struct use *use)
{
    tg_tensor *x = use->in[0], *with_zero = tg_pad(tg_reshape(x, TG_DIMS(-1)), TG_DIMS(0), TG_DIMS(1), 0);
    tg_tensor *least = tg_min(with_zero, TG_ALL_AXES), *range = tg_sub(tg_max(with_zero, TG_ALL_AXES), least);
    tg_tensor *scale =
        tg_where(tg_equal(range, tg_scalar(0)), tg_scalar(1), tg_div(range, tg_scalar(UINT8_MAX)));
    tg_tensor *zero = codes_for(tg_neg(tg_div(least, scale)), tg_scalar(0), false);
    if (use->out_count > 1) use->out[1] = scale;
    if (use->out_count > 2) use->out[2] = zero;
    return codes_for(tg_div(x, scale), zero, false);
}

/* ---- Products ---- */

/* In which a sum of so many products of codes is exact. */
static tg_dtype exact_dtype(int64_t terms)
{
    return terms <= (1 << 24) / (UINT8_MAX * UINT8_MAX) ? TG_FLOAT32 : TG_FLOAT64;
}

static tg_tensor *whole_product(struct use *use, tg_tensor *a, tg_tensor *a_zero, tg_tensor *b,
                                tg_tensor *b_zero)
{
    tg_dtype dtype = exact_dtype(tg_dim(a, -1));
    return tg_matmul(less_zero(use, a, a_zero, -2, dtype), less_zero(use, b, b_zero, -1, dtype));
}

static tg_tensor *whole_convolution(struct use *use, tg_tensor *x_zero, tg_tensor *w, tg_tensor *w_zero)
{
    tg_dtype dtype = exact_dtype(tg_size(w) / max64(tg_shape(w).at[0], 1));
    tg_tensor **in = use->in, *x = *in;
    use->in = (tg_tensor *[]){less_zero(use, x, x_zero, -1, dtype), less_zero(use, w, w_zero, 0, dtype),
                              TG_NO_TENSOR};
    tg_tensor *y = use->in[0] && use->in[1] ? tgi_onnx_run_conv(use) : NULL;
    use->in = in;
    return y;
}

static tg_tensor *run_mat_mul_integer(struct use *use)
{
    return tg_cast(whole_product(use, use->in[0], use->in[2], use->in[1], use->in[3]), TG_INT32);
}

static tg_tensor *run_conv_integer(struct use *use)
{
    return tg_cast(whole_convolution(use, use->in[2], use->in[1], use->in[3]), TG_INT32);
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static tg_tensor *requantized(struct use *use, tg_tensor *sums)
{
    tg_tensor **in = use->in;
    if (!sums) return NULL;
    tg_tensor *scales = tg_mul(tg_cast(spread_over(use, sums, in[A_SCALE], -2), TG_FLOAT32),
                               spread_over(use, sums, in[B_SCALE], -1));
    sums = tg_mul(tg_cast(sums, TG_FLOAT32), tg_div(scales, spread_over(use, sums, in[Y_SCALE], -2)));
    return codes_for(sums, spread_over(use, sums, in[Y_ZERO], -2), is_signed(in[Y_ZERO]));
}

static tg_tensor *run_linear_mat_mul(struct use *use)
{
    return requantized(use, whole_product(use, use->in[A], use->in[A_ZERO], use->in[B], use->in[B_ZERO]));
}

static tg_tensor *run_linear_conv(struct use *use)
{
    tg_tensor *sums = whole_convolution(use, use->in[A_ZERO], use->in[B], use->in[B_ZERO]);
    return requantized(use,
                       use->count > BIAS && is_present(use->in[BIAS]) ? tg_add(sums, use->in[BIAS]) : sums);
}

enum { SCALES = 1 << A_SCALE | 1 << B_SCALE | 1 << Y_SCALE };

const struct operator_row tgi_onnx_quantized[] = {
    {"QuantizeLinear", 10, 2, 3, "axis:i block_size:i saturate:i precision:i=0 output_dtype:i=0|2|3",
     run_quantize, .statistics = 1 << 1},
    {"DequantizeLinear", 10, 2, 3, "axis:i block_size:i output_dtype:i=0|1|10|16", run_dequantize,
     .statistics = 1 << 1},
    {"DynamicQuantizeLinear", 11, 1, 1, "", run_dynamic_quantize, .more_outputs = 2},
    {"MatMulInteger", 10, 2, 4, "", run_mat_mul_integer},
    {"ConvInteger", 10, 2, 4, CONVOLUTION, run_conv_integer, AS_IMAGE},
    {"QLinearMatMul", 10, 8, 8, "", run_linear_mat_mul, .statistics = SCALES},
    {"QLinearConv", 10, 8, 9, CONVOLUTION, run_linear_conv, AS_IMAGE, .statistics = SCALES},
    {NULL},
};
