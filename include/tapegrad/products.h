/* Matrix products, on float tensors. A bias may be TG_NO_TENSOR. */
#ifndef TAPEGRAD_PRODUCTS_H
#define TAPEGRAD_PRODUCTS_H

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

/* The matrix product, with NumPy's rules for vectors and batches. Takes complex tensors too. */
TG_API tg_tensor *tg_matmul(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_matmul_with(tg_tensor *a, tg_tensor *b, bool transpose_a, bool transpose_b);

/* Sums of products in NumPy's notation, such as "bij,bjk->bik", "ii" or "...i,...i->...", of up to 64 float or
 * complex tensors. Axes of length 1 broadcast, and an ellipsis that the result leaves out is summed. Runs as
 * matrix products, the cheapest first. */
TG_API tg_tensor *tg_einsum(const char *equation, tg_tensor *const *xs, int count);

/* activation(x weights + bias), for x [..., in], weights [in, out] and bias [out]. Any built-in or registered
 * activation will do; attrs holds its parameters. */
TG_API tg_tensor *tg_dense(tg_tensor *x, tg_tensor *weights, tg_tensor *bias, const char *activation);
TG_API tg_tensor *tg_dense_with(tg_tensor *x, tg_tensor *weights, tg_tensor *bias, const char *activation,
                                const tg_attr *attrs, int attr_count);

TG_END_DECLARATIONS

#endif
