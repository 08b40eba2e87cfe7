/* Your own activations, gradients and ops. Registration is for the whole process, lasts until it ends and
 * may happen on any thread. A name that is registered already, or "identity", is TG_ERROR_ARGUMENT. A built-in
 * op gives way to a program's own wherever ops are named. */
#ifndef TAPEGRAD_CUSTOM_H
#define TAPEGRAD_CUSTOM_H

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

/* ---- Activations ---- */

/* One order of an activation, for one element or, faster, for a float32 array; y may be x. */
typedef double tg_element_function(double x);
typedef void tg_array_function(const float *x, float *y, size_t count);

/* Give a formula or functions. From a formula (formula.h) every derivative follows; it runs fused, and exports
 * to C and ONNX. Of functions, give each order in either form or both: float64 prefers the element form, other
 * dtypes the array form. Asking for an order that was left out is TG_ERROR_GRADIENT. The functions may run on
 * several threads. */
typedef struct tg_activation_definition {
    const char *name;
    tg_element_function *value, *derivative, *second_derivative;
    tg_array_function *values, *derivatives, *second_derivatives;
    const char *formula;  /* element-wise, in x and the attributes, such as "x + sin(a * x)^2 / a" */
    const tg_attr *attrs; /* numbers, each with its default */
    int attr_count;       /* at most 4 */
} tg_activation_definition;

/* Makes it known to tg_activate, tg_dense, tg_conv2d, tg_call and formulas; and, if it has functions, to the
 * kernel registry. The definition and its strings are copied. */
TG_API tg_status tg_register_activation(const tg_activation_definition *definition);

/* ---- Gradients and ops ---- */

/* What the library hands to one call's forward and backward functions. Pass the pointer on, never a copy. */
typedef struct tg_frame {
    tg_tensor *const *inputs;
    int input_count;
    const tg_attr *attrs; /* a registered op's, all of them, in the order of its definition */
    int attr_count;
    void *context;
    /* For the backward function only: */
    tg_tensor *output;
    tg_tensor *const *saved; /* in the order of saving */
    int saved_count;
    const bool *wanted; /* for each input, whether its gradient is needed */
} tg_frame;

/* Returns the result, or NULL to fail. It runs in a scope of its own, and its ops are not recorded, so the
 * gradient of a tensor that it takes from outside is TG_ERROR_GRADIENT. To write elements directly, use
 * tg_mutable_data on a new tensor. */
typedef tg_tensor *tg_forward_function(tg_frame *frame);

/* Sets gradients[i] for each wanted input, with that input's shape and dtype; TG_NO_TENSOR stands for zeros.
 * If it is made of ordinary ops on dy, the inputs and the output, higher orders follow. A higher order
 * through any other saved tensor, or through elements that it reads, is TG_ERROR_GRADIENT. */
typedef void tg_backward_function(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients);

/* In a forward function, keeps x's current value for the backward function. */
TG_API tg_status tg_frame_save(tg_frame *frame, tg_tensor *x);

/* Calls forward, and records it as one op whose gradient is backward. context must outlive the tape. */
TG_API tg_tensor *tg_custom_gradient(tg_forward_function *forward, tg_backward_function *backward,
                                     void *context, tg_tensor *const *inputs, int count);

/* The bit of a dtype in tg_op_definition's dtypes. */
#define TG_DTYPE_BIT(dtype) (UINT32_C(1) << (dtype))

typedef struct tg_op_definition {
    const char *name;
    const char *const *input_names;
    int input_count;      /* 1 to 8 */
    uint32_t dtypes;      /* those that the inputs may have; 0 is any */
    const tg_attr *attrs; /* each attribute, with its default */
    int attr_count;       /* at most 8 */
    tg_forward_function *forward;
    tg_backward_function *backward; /* NULL makes a gradient through the op an error */
    void *context;
} tg_op_definition;

/* Makes the op known to tg_call. The definition and its strings are copied. */
TG_API tg_status tg_register_op(const tg_op_definition *definition);

TG_END_DECLARATIONS

#endif
