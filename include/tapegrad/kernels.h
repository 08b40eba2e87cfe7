/* The loops under the activations: find them, run them on your own buffers, or replace them. */
#ifndef TAPEGRAD_KERNELS_H
#define TAPEGRAD_KERNELS_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* y[i] = f(x[i]). parameters holds the activation's, in the order of its typed function. y may be x. */
typedef void tg_forward_loop(const void *x, void *y, size_t count, const double *parameters, void *context);

/* dx[i] = dy[i] f'(x[i]). dx may be x or dy. The tape keeps only the output of identity, linear, relu and step,
 * whose slopes are the same there, and passes that as x. */
typedef void tg_gradient_loop(const void *x, const void *dy, void *dx, size_t count, const double *parameters,
                              void *context);

/* A kernel and its five-part key. The library may call its loops on several threads at once. */
typedef struct tg_kernel {
    const char *op;     /* an activation's name */
    const char *target; /* as in tg_target */
    tg_dtype dtype;     /* a float dtype */
    const char *layout; /* "any", which matches every layout asked for, or a name such as "NCHW" */
    const char *alias;  /* "def" for the activation's own */
    tg_forward_loop *forward;
    tg_gradient_loop *gradient; /* may be NULL */
    void *context;
} tg_kernel;

/* Finds the kernels that this CPU can run and that match the key; NULL or TG_NO_DTYPE leaves a part open.
 * Stores up to capacity of them, each op's in the order of registration, and returns how many match, or -1
 * on failure. No match is not an error. Kernels live as long as the process. */
TG_API int tg_find_kernels(const char *op, const char *target, tg_dtype dtype, const char *layout,
                           const char *alias, const tg_kernel **kernels, int capacity);

/* Runs a found kernel on the caller's buffers, on this thread, with no tensor and no allocation.
 * Parameters past parameter_count take their defaults. */
TG_API tg_status tg_kernel_run(const tg_kernel *kernel, tg_dims shape, const void *x, void *y,
                               const double *parameters, int parameter_count);
TG_API tg_status tg_kernel_run_gradient(const tg_kernel *kernel, tg_dims shape, const void *x, const void *dy,
                                        void *dx, const double *parameters, int parameter_count);

/* Copies a kernel into the registry. Its key must be new. */
TG_API tg_status tg_register_kernel(const tg_kernel *kernel);

/* Makes ops use a found kernel for its activation, target and dtype, in the whole process. If it has no
 * gradient loop, gradients come from "def". Select "def" to go back. */
TG_API tg_status tg_select_kernel(const tg_kernel *kernel);

TG_END_DECLARATIONS

#endif
