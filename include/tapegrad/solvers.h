/* Solvers, for float32 and float64. Parameters are whatever tensors the function reaches from outside, a
 * model's too, and gradients reach them. The function is traced by shapes, as a loop's body is, and may not
 * read elements, draw or assign. All of this has gradients of any order and tangents, maps with tg_vmap, nests,
 * compiles, and exports to C.
 *
 * Not reaching a tolerance within the limit, or meeting a NaN that a shorter step does not cure, is
 * TG_ERROR_NUMERIC, and says how far the solver came. */
#ifndef TAPEGRAD_SOLVERS_H
#define TAPEGRAD_SOLVERS_H

#include "gradients.h"

TG_BEGIN_DECLARATIONS

/* ---- Ordinary differential equations ---- */

typedef enum tg_ode_method {
    TG_ODE_DORMAND_PRINCE, /* adaptive, of order 5; its failure on a stiff problem names the next */
    TG_ODE_ROSENBROCK,     /* adaptive and L-stable, of order 4; each step factors the Jacobian */
    TG_ODE_RUNGE_KUTTA     /* of order 4, with no error control; needs `step` */
} tg_ode_method;

typedef struct tg_ode_options {
    tg_ode_method method;
    double relative_tolerance, absolute_tolerance; /* of a step: 1e-8 and 1e-10, or for float32 1e-5 and 1e-7 */
    double step;                                   /* no step is longer */
    int64_t limit;                                 /* of steps, the rejected ones too: 100,000 */
} tg_ode_options;

/* y at each of the times, stacked. They are a vector that rises or falls, and the first is y0's. slope gets {t,
 * y}, and gives y's dtype and shape. The gradient is that of the steps taken, with their sizes as constants. */
TG_API tg_tensor *tg_solve_ode(tg_function *slope, void *context, tg_tensor *y0, tg_tensor *times,
                               const tg_ode_options *options);

/* ---- Equations. Gradients come from the solution, by the implicit function theorem, not through the
 * iterations. So that of a guess is zeros. ---- */

typedef struct tg_solver_options {
    double tolerance; /* relative: 1e-10, or for float32 1e-5 */
    int64_t limit;    /* of iterations */
} tg_solver_options;

/* A z, shaped like the guess, with residual(z) = 0, which has as many elements: Newton's method, damped. The
 * tolerance is for z, and the limit is 100 by default. */
TG_API tg_tensor *tg_find_root(tg_unary_function *residual, void *context, tg_tensor *guess,
                               const tg_solver_options *options);

/* The z, downhill from the guess, where the sum of residuals(z)^2 falls no further: Levenberg-Marquardt. The
 * tolerance is for z, and the limit is 1,000 by default. */
TG_API tg_tensor *tg_least_squares(tg_unary_function *residuals, void *context, tg_tensor *guess,
                                   const tg_solver_options *options);

/* The z with multiply(z) = b, for a symmetric positive definite map that is never formed. The tolerance is for
 * the norm of b - multiply(z), beyond what rounding z and the product adds, and the limit is by default 100 and
 * 10 more for each element. */
TG_API tg_tensor *tg_conjugate_gradient(tg_unary_function *multiply, void *context, tg_tensor *b,
                                        const tg_solver_options *options);

TG_END_DECLARATIONS

#endif
