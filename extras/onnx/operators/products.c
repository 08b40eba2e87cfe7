/* Matrix products. */
#include <stdlib.h>

#include "extras/onnx/operators/operator.h"

/* int32's products and their sums are exact in float64 wherever they fit the result, but int64's are not. */
static tg_tensor *factor(struct use *use, int input)
{
    if (tg_dtype_of(use->in[input]) != TG_INT64) return as_float(use->in[input]);
    return tgi_onnx_refuse(use, TG_ERROR_DTYPE, "products of int64 tensors are not supported");
}

static tg_tensor *run_mat_mul(struct use *use)
{
    return like_first(use, tg_matmul(factor(use, 0), factor(use, 1)));
}

/* A dense layer adds its bias and activation on the way, but needs its weights as [in, out]. A compiled step
 * transposes them once, and up to this size the copy costs an eager call little. */
enum { MOST_TO_TRANSPOSE = 1 << 18 };

static tg_tensor *run_gemm(struct use *use)
{
    if (!tgi_onnx_has_rank(use, 0, 2, 2) || !tgi_onnx_has_rank(use, 1, 2, 2)) return NULL;
    tg_tensor *a = factor(use, 0), *b = factor(use, 1), *c = use->in[2];
    bool transposes_a = int_of(use, "transA", 0), transposes_b = int_of(use, "transB", 0);
    double alpha = float_of(use, "alpha", 1), beta = float_of(use, "beta", 1);
    bool has_bias = is_present(c) && rank_of(c) == 1 && tg_size(c) == tg_dim(b, !transposes_b) && beta == 1;
    if (has_bias && alpha == 1 && !transposes_a && (!transposes_b || tg_size(b) <= MOST_TO_TRANSPOSE))
        return like_first(
            use, tg_dense(a, transposes_b ? tg_transpose(b, TG_ALL_AXES) : b, as_float(c), "identity"));

    tg_tensor *y = tg_matmul_with(a, b, transposes_a, transposes_b);
    if (alpha != 1) y = tg_scale(y, alpha);
    if (is_present(c) && beta != 0) y = tg_add(y, beta == 1 ? c : tg_scale(as_float(c), beta));
    return like_first(use, y);
}

static tg_tensor *run_einsum(struct use *use)
{
    ProtobufCBinaryData given = attribute_of(use, "equation")->s;
    char *equation = tgi_onnx_alloc(given.len + 1, 1);
    if (!equation) return NULL;
    if (given.len > 0) memcpy(equation, given.data, given.len);
    tg_dtype dtype = tg_dtype_of(use->in[0]);
    for (int i = 0; i < use->count; i++) use->in[i] = factor(use, i);
    tg_tensor *y = in_dtype(tg_einsum(equation, use->in, use->count), dtype);
    free(equation);
    return y;
}

const struct operator_row tgi_onnx_products[] = {
    {"MatMul", 1, 2, 2, "", run_mat_mul, .parameters = 1 << 1},
    {"Gemm", 7, 2, 3, "alpha:f beta:f transA:i transB:i", run_gemm, .parameters = 3 << 1},
    {"Einsum", 12, 1, ANY_COUNT, "equation:s!", run_einsum},
    {NULL},
};
