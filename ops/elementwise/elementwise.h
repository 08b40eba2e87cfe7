/* The one broadcasting loop. It hands an op's inner loop contiguous pieces in the dtype that the op computes
 * in: float32 for floats up to that width, float64, int64 for integers and bools, or complex128; or their own,
 * if it has a loop for that. Operands that need no converting are read where they are, row by row. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_ELEMENTWISE_H
#define TAPEGRAD_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "ops/promote.h"
#include "ops/simd/dispatch.h"

/* out may be in[0]. A truth is 0 or 1. */
typedef void elementwise_loop(const void *const *in, void *out, int64_t count);

/* An operand of a loop over rows. Its stride counts elements. */
struct row_operand {
    const void *first;
    int64_t stride;
    bool repeats; /* one element stands for a whole row */
};

/* out is contiguous, and may be the first operand. A function of one operand takes one row only. */
typedef void rows_loop(const struct row_operand *in, void *out, int64_t rows, int64_t columns);

/* The loops that are written over vectors of reals. */
enum real_loop {
    NO_REAL_LOOP,
    LOOP_EXP,
    LOOP_EXPM1,
    LOOP_LOG,
    LOOP_LOG1P,
    LOOP_LOG2,
    LOOP_LOG10,
    LOOP_RSQRT,
    LOOP_RECIPROCAL,
    LOOP_SIN,
    LOOP_COS,
    LOOP_TAN,
    LOOP_ASIN,
    LOOP_ACOS,
    LOOP_ATAN,
    LOOP_SINH,
    LOOP_COSH,
    LOOP_ASINH,
    LOOP_ACOSH,
    LOOP_ATANH,
    LOOP_ERF,
    LOOP_ERFC,
    LOOP_LGAMMA,
    LOOP_FLOOR,
    LOOP_CEIL,
    LOOP_ROUND,
    LOOP_NEG,
    LOOP_SIGN,
    LOOP_IS_NAN,
    LOOP_IS_INF,
    LOOP_IS_FINITE,
    LOOP_ADD,
    LOOP_SUB,
    LOOP_MUL,
    LOOP_DIV,
    LOOP_DIV_NO_NAN,
    LOOP_CHAIN_MUL,
    LOOP_CHAIN_MUL_EITHER,
    LOOP_CHAIN_MUL_BESIDE,
    LOOP_CHAIN_DIV,
    LOOP_POW,
    LOOP_MAXIMUM,
    LOOP_MINIMUM,
    LOOP_SQUARED_DIFFERENCE,
    LOOP_FLOOR_DIV,
    LOOP_MOD,
    LOOP_ATAN2,
    LOOP_HYPOT,
    LOOP_LOGADDEXP,
    LOOP_EQUAL,
    LOOP_NOT_EQUAL,
    LOOP_LESS,
    LOOP_LESS_EQUAL,
    LOOP_GREATER,
    LOOP_GREATER_EQUAL,
    LOOP_WHERE,
    REAL_LOOP_COUNT
};

struct elementwise_loops {
    rows_loop *at[REAL_LOOP_COUNT];
    elementwise_loop *complex64_mul, *complex128_mul; /* in the float64 table alone */
};
DECLARE_LOOPS(elementwise)

/* For other kernels: tgi_chain_mul of two arrays of reals. dx may be either. */
static inline void chain_mul_elements(tg_dtype dtype, const void *dy, const void *factor, void *dx,
                                      int64_t count)
{
    elementwise_loops(dtype)->at[LOOP_CHAIN_MUL]((struct row_operand[]){{dy}, {factor}}, dx, 1, count);
}

/* Rough nanoseconds for each element. */
#define CHEAP 0.12
#define COSTLY 1.5

enum result_dtype { GIVES_SAME, GIVES_BOOL, GIVES_PART, GIVES_COMPLEX };

/* An element-wise op's family. With no loop for them, bools are computed as float32. */
struct elementwise {
    enum real_loop real;
    double work;
    elementwise_loop *whole, *complex_numbers;
    enum result_dtype result;
    /* For the commonest ops, which would spend most of their time converting: */
    elementwise_loop *int32, *bools, *complex64;
};

tg_status tgi_elementwise_shape(struct call *call);
tg_status tgi_elementwise_kernel(const struct call *call);

/* For other kernels: one of the cheap loops over two real values that broadcast to out. out may be a. */
void tgi_combine(enum real_loop loop, const struct value *a, const struct value *b, struct value *out);

/* For an op's initializer: the dtypes that it has loops for, and then its struct elementwise. */
#define ELEMENTWISE(...) ELEMENTWISE_BY(tgi_promote, __VA_ARGS__)
#define ELEMENTWISE_BY(adapter, dtypes, op_flags, ...)                                                      \
    .native_dtypes = (dtypes), .adapt = (adapter), .flags = OP_ELEMENTWISE | OP_READS_HALVES | (op_flags),  \
    .shape = tgi_elementwise_shape, .kernel = tgi_elementwise_kernel, .family = &(const struct elementwise) \
    {                                                                                                       \
        __VA_ARGS__                                                                                         \
    }

/* Defines an inner loop over elements of a type, from an expression in x, or in a and b. */
#define UNARY_LOOP(name, type, expression)                            \
    static void name(const void *const *in, void *out, int64_t count) \
    {                                                                 \
        const void *xs = in[0];                                       \
        for (int64_t i = 0; i < count; i++) {                         \
            type x = ((const type *)xs)[i];                           \
            ((type *)out)[i] = (expression);                          \
        }                                                             \
    }
#define BINARY_LOOP(name, type, expression)                            \
    static void name(const void *const *in, void *out, int64_t count)  \
    {                                                                  \
        const void *as = in[0], *bs = in[1];                           \
        for (int64_t i = 0; i < count; i++) {                          \
            type a = ((const type *)as)[i], b = ((const type *)bs)[i]; \
            ((type *)out)[i] = (expression);                           \
        }                                                              \
    }

static inline tg_tensor *run_unary(const struct op *op, tg_tensor *x) { return tgi_run(op, &x, 1, NULL); }

static inline tg_tensor *run_binary(const struct op *op, tg_tensor *a, tg_tensor *b)
{
    return tgi_run(op, (tg_tensor *[]){a, b}, 2, NULL);
}

#endif
