/* Every op, by name. */
#ifndef TAPEGRAD_OPS_REGISTRY_H
#define TAPEGRAD_OPS_REGISTRY_H

#include "runtime/op.h"

/* The built-in ops: each file of ops ends with its list, closed by NULL. */
struct op_family {
    const char *title;
    const struct op *const *ops;
};

extern const struct op *const tgi_activation_ops[],
    *const tgi_gated_ops[],
        *const tgi_softmax_ops[],
            *const tgi_quantization_ops[],
                *const tgi_math_ops[],
                    *const tgi_arithmetic_ops[],
                        *const tgi_logic_ops[],
                            *const tgi_copy_ops[],
                                *const tgi_complex_ops[],
                                    *const tgi_reduction_ops[],
                                        *const tgi_statistics_ops[],
                                            *const tgi_order_ops[],
                                                *const tgi_scan_ops[],
                                                    *const tgi_view_ops[],
                                                        *const tgi_rearranging_ops[],
                                                            *const tgi_joining_ops[],
                                                                *const tgi_indexing_ops[],
                                                                    *const tgi_matmul_ops[],
                                                                        *const tgi_convolution_ops[],
                                                                            *const tgi_pooling_ops[],
                                                                                *const tgi_normalization_ops[],
                                                                                    *const tgi_attention_ops[],
                                                                                        *const tgi_loss_ops[];

/* Closed by a family with no title. */
extern const struct op_family tgi_op_families[];

/* NULL, with no error, if there is none. Neither takes a lock. */
const struct op *tgi_find_op(const char *name);
const struct op *tgi_op_at(int index);

/* Fails unless the name is a C identifier, which keeps it safe in messages, graphs and docs. */
tg_status tgi_check_new_name(const char *name, const char *who);

/* Adds an op that lives as long as the process. Fails if its name is taken. */
tg_status tgi_register(const struct op *op, const char *who);

#endif
