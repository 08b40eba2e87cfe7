/* Making complex numbers and taking them apart. A gradient is dL/dRe + i dL/dIm. */
#include <complex.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"

BINARY_LOOP(complex_loop, double complex, __builtin_complex(creal(a), creal(b)))
UNARY_LOOP(imag_loop, double complex, cimag(x))
UNARY_LOOP(conj_loop, double complex, conj(x))
UNARY_LOOP(angle_loop, double complex, carg(x))
UNARY_LOOP(abs_loop, double complex, cabs(x))
UNARY_LOOP(sqrt_loop, double complex, csqrt(x))

static void complex_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = sum_to_input(node, 0, tg_real(dy));
    if (node->wanted[1]) dx[1] = sum_to_input(node, 1, tg_imag(dy));
}

static tg_tensor *times_i(tg_tensor *x) { return tg_complex(tg_scalar(0), x); }

static bool is_of_complex(const struct node *node) { return dtype_in(node->in[0].dtype, COMPLEX_DTYPES); }

static void imag_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (is_of_complex(node)) *dx = times_i(dy);
}

static void conj_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)node;
    *dx = tgi_conjugate(dy);
}

static void angle_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (!is_of_complex(node)) return;
    tg_tensor *size = tgi_complex_abs(node->inputs[0]);
    *dx = tgi_chain_mul(times_i(tgi_chain_div(dy, size)), tgi_chain_div(node->inputs[0], size));
}

static void abs_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_mul(dy, tgi_chain_div(node->inputs[0], node->output));
}

static void sqrt_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tgi_chain_div(tg_scale(dy, 0.5), tg_conj(node->output));
}

static tg_tensor *real_compose(const struct call *call)
{
    return tg_cast(call->inputs[0], part_dtype(call->in[0]->dtype));
}

#define OF_COMPLEX(op_flags, loop, work, gives) \
    ELEMENTWISE(DIFFERENTIABLE_DTYPES, op_flags, NO_REAL_LOOP, work, NULL, loop, gives)

static const struct op complex_op = {
    "complex", "real + i imag", INPUTS({"real", FLOAT_DTYPES, 0}, {"imag", FLOAT_DTYPES, 0}),
    ELEMENTWISE(REAL_DTYPES, 0, NO_REAL_LOOP, CHEAP, NULL, complex_loop, GIVES_COMPLEX),
    .gradient = complex_gradient};
static const struct op real_op = {"real", "the real part", INPUTS({"x", DIFFERENTIABLE_DTYPES, 0}),
                                  .compose = real_compose};
static const struct op imag_op = {"imag", "the imaginary part", INPUTS({"x", DIFFERENTIABLE_DTYPES, 0}),
                                  OF_COMPLEX(0, imag_loop, CHEAP, GIVES_PART), .gradient = imag_gradient};
static const struct op conj_op = {"conj", "the conjugate", INPUTS({"x", DIFFERENTIABLE_DTYPES, 0}),
                                  OF_COMPLEX(0, conj_loop, CHEAP, GIVES_SAME), .gradient = conj_gradient};
static const struct op angle_op = {"angle", "the argument, from -pi to pi",
                                   INPUTS({"x", DIFFERENTIABLE_DTYPES, INPUT_SAVED}),
                                   OF_COMPLEX(0, angle_loop, COSTLY, GIVES_PART), .gradient = angle_gradient};
static const struct op abs_op = {"complex_abs", INPUTS({"x", COMPLEX_DTYPES, INPUT_SAVED}),
                                 OF_COMPLEX(OP_SAVES_OUTPUT, abs_loop, COSTLY, GIVES_PART),
                                 .gradient = abs_gradient};
static const struct op sqrt_op = {"complex_sqrt", INPUTS({"x", COMPLEX_DTYPES, 0}),
                                  OF_COMPLEX(OP_SAVES_OUTPUT, sqrt_loop, COSTLY, GIVES_SAME),
                                  .gradient = sqrt_gradient};

const struct op *const tgi_complex_ops[] = {&complex_op, &real_op, &imag_op, &conj_op,
                                            &angle_op,   &abs_op,  &sqrt_op, NULL};

tg_tensor *tg_complex(tg_tensor *real, tg_tensor *imag) { return run_binary(&complex_op, real, imag); }
tg_tensor *tg_real(tg_tensor *x) { return run_unary(&real_op, x); }
tg_tensor *tg_imag(tg_tensor *x) { return run_unary(&imag_op, x); }
tg_tensor *tg_conj(tg_tensor *x) { return run_unary(&conj_op, x); }
tg_tensor *tg_angle(tg_tensor *x) { return run_unary(&angle_op, x); }
tg_tensor *tgi_complex_abs(tg_tensor *x) { return run_unary(&abs_op, x); }
tg_tensor *tgi_complex_square(tg_tensor *x) { return tg_mul(x, x); }
tg_tensor *tgi_complex_sqrt(tg_tensor *x) { return run_unary(&sqrt_op, x); }

tg_tensor *tgi_conjugate(tg_tensor *x)
{
    return x && dtype_in(value_at(x)->dtype, COMPLEX_DTYPES) ? tg_conj(x) : x;
}
