/* Element-wise ops. Operands broadcast as in NumPy, and mixed dtypes promote as in PyTorch. Integers wrap
 * on overflow. Those marked (c) also take complex tensors. */
#ifndef TAPEGRAD_ELEMENTWISE_H
#define TAPEGRAD_ELEMENTWISE_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* ---- Of a float tensor: the functions of <math.h>, 1 / sqrt(x) and 1 / x ---- */
TG_API tg_tensor *tg_exp(tg_tensor *x); /* (c) */
TG_API tg_tensor *tg_expm1(tg_tensor *x);
TG_API tg_tensor *tg_log(tg_tensor *x); /* (c) */
TG_API tg_tensor *tg_log1p(tg_tensor *x);
TG_API tg_tensor *tg_log2(tg_tensor *x);
TG_API tg_tensor *tg_log10(tg_tensor *x);
TG_API tg_tensor *tg_rsqrt(tg_tensor *x);
TG_API tg_tensor *tg_reciprocal(tg_tensor *x); /* (c) */
TG_API tg_tensor *tg_sin(tg_tensor *x);
TG_API tg_tensor *tg_cos(tg_tensor *x);
TG_API tg_tensor *tg_tan(tg_tensor *x);
TG_API tg_tensor *tg_asin(tg_tensor *x);
TG_API tg_tensor *tg_acos(tg_tensor *x);
TG_API tg_tensor *tg_atan(tg_tensor *x);
TG_API tg_tensor *tg_sinh(tg_tensor *x);
TG_API tg_tensor *tg_cosh(tg_tensor *x);
TG_API tg_tensor *tg_asinh(tg_tensor *x);
TG_API tg_tensor *tg_acosh(tg_tensor *x);
TG_API tg_tensor *tg_atanh(tg_tensor *x);
TG_API tg_tensor *tg_erf(tg_tensor *x);
TG_API tg_tensor *tg_erfc(tg_tensor *x);
TG_API tg_tensor *tg_lgamma(tg_tensor *x);

/* The slope of tg_lgamma. NaN at a negative whole number. */
TG_API tg_tensor *tg_digamma(tg_tensor *x);

/* ln(e^a + e^b) of two float tensors, without overflow. */
TG_API tg_tensor *tg_logaddexp(tg_tensor *a, tg_tensor *b);

/* Whole numbers, with a gradient of zeros. tg_round takes halves to even. */
TG_API tg_tensor *tg_floor(tg_tensor *x);
TG_API tg_tensor *tg_ceil(tg_tensor *x);
TG_API tg_tensor *tg_round(tg_tensor *x);

/* Tests, as bool. */
TG_API tg_tensor *tg_is_nan(tg_tensor *x);
TG_API tg_tensor *tg_is_inf(tg_tensor *x);
TG_API tg_tensor *tg_is_finite(tg_tensor *x);

/* ---- Arithmetic on floats and integers ---- */
TG_API tg_tensor *tg_neg(tg_tensor *x);                              /* -x (c) */
TG_API tg_tensor *tg_sign(tg_tensor *x);                             /* -1, 0, 1 or NaN */
TG_API tg_tensor *tg_add(tg_tensor *a, tg_tensor *b);                /* a + b (c) */
TG_API tg_tensor *tg_sub(tg_tensor *a, tg_tensor *b);                /* a - b (c) */
TG_API tg_tensor *tg_mul(tg_tensor *a, tg_tensor *b);                /* a b (c) */
TG_API tg_tensor *tg_div(tg_tensor *a, tg_tensor *b);                /* a / b; integers give float32 (c) */
TG_API tg_tensor *tg_div_no_nan(tg_tensor *a, tg_tensor *b);         /* the same, but 0 where b is 0 */
TG_API tg_tensor *tg_floor_div(tg_tensor *a, tg_tensor *b);          /* fails on an integer b of 0 */
TG_API tg_tensor *tg_mod(tg_tensor *a, tg_tensor *b);                /* likewise; has the sign of b */
TG_API tg_tensor *tg_pow(tg_tensor *a, tg_tensor *b);                /* a to the power b */
TG_API tg_tensor *tg_maximum(tg_tensor *a, tg_tensor *b);            /* a tie sends the gradient to a */
TG_API tg_tensor *tg_minimum(tg_tensor *a, tg_tensor *b);            /* likewise */
TG_API tg_tensor *tg_squared_difference(tg_tensor *a, tg_tensor *b); /* (a - b)^2 */
TG_API tg_tensor *tg_atan2(tg_tensor *a, tg_tensor *b);              /* the angle of the point (b, a) */

/* The sum of tensors of one shape and dtype. */
TG_API tg_tensor *tg_add_n(tg_tensor *const *xs, int count);

/* x times, or plus, a C number. Integers give float32. (c) */
TG_API tg_tensor *tg_scale(tg_tensor *x, double factor);
TG_API tg_tensor *tg_shift(tg_tensor *x, double term);

/* ---- Comparisons, as bool. Integers are compared exactly with a tg_scalar. ---- */
TG_API tg_tensor *tg_equal(tg_tensor *a, tg_tensor *b);     /* (c) */
TG_API tg_tensor *tg_not_equal(tg_tensor *a, tg_tensor *b); /* (c) */
TG_API tg_tensor *tg_less(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_less_equal(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_greater(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_greater_equal(tg_tensor *a, tg_tensor *b);

/* ---- Logic on bool tensors ---- */
TG_API tg_tensor *tg_logical_and(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_or(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_xor(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_not(tg_tensor *x);

/* a where the bool condition holds, else b. (c) */
TG_API tg_tensor *tg_where(tg_tensor *condition, tg_tensor *a, tg_tensor *b);

/* ---- Complex numbers. A gradient is dL/dRe + i dL/dIm. A float tensor counts as having no imaginary part. */
TG_API tg_tensor *tg_complex(tg_tensor *real, tg_tensor *imag); /* from two float tensors */
TG_API tg_tensor *tg_real(tg_tensor *x);
TG_API tg_tensor *tg_imag(tg_tensor *x);
TG_API tg_tensor *tg_conj(tg_tensor *x);
TG_API tg_tensor *tg_angle(tg_tensor *x); /* in [-pi, pi] */

TG_END_DECLARATIONS

#endif
