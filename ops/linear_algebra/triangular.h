/* What other gradient rules use of the triangular ops. */
#ifndef TAPEGRAD_OPS_LINEAR_ALGEBRA_TRIANGULAR_H
#define TAPEGRAD_OPS_LINEAR_ALGEBRA_TRIANGULAR_H

#include "runtime/op/op.h"

/* For the x with a x = b, or with a^T x = b: the gradient of a, from that of b. */
tg_tensor *tgi_system_gradient(const struct node *node, tg_tensor *db, bool is_transposed);

#endif
