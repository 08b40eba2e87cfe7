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
/* clang-format off */
#define FOR_EACH_REAL_LOOP(apply) \
    apply(LOOP_EXP) apply(LOOP_EXPM1) apply(LOOP_LOG) apply(LOOP_LOG1P) apply(LOOP_LOG2) apply(LOOP_LOG10) \
    apply(LOOP_RSQRT) apply(LOOP_RECIPROCAL) apply(LOOP_SIN) apply(LOOP_COS) apply(LOOP_TAN) \
    apply(LOOP_ASIN) apply(LOOP_ACOS) apply(LOOP_ATAN) apply(LOOP_SINH) apply(LOOP_COSH) apply(LOOP_ASINH) \
    apply(LOOP_ACOSH) apply(LOOP_ATANH) apply(LOOP_ERF) apply(LOOP_ERFC) apply(LOOP_LGAMMA) \
    apply(LOOP_FLOOR) apply(LOOP_CEIL) apply(LOOP_ROUND) apply(LOOP_NEG) apply(LOOP_SIGN) apply(LOOP_IS_NAN) \
    apply(LOOP_IS_INF) apply(LOOP_IS_FINITE) apply(LOOP_ADD) apply(LOOP_SUB) apply(LOOP_MUL) apply(LOOP_DIV) \
    apply(LOOP_DIV_NO_NAN) apply(LOOP_CHAIN_MUL) apply(LOOP_CHAIN_MUL_EITHER) apply(LOOP_CHAIN_MUL_BESIDE) \
    apply(LOOP_CHAIN_DIV) apply(LOOP_POW) apply(LOOP_MAXIMUM) apply(LOOP_MINIMUM) \
    apply(LOOP_SQUARED_DIFFERENCE) apply(LOOP_FLOOR_DIV) apply(LOOP_MOD) apply(LOOP_ATAN2) apply(LOOP_HYPOT) \
    apply(LOOP_LOGADDEXP) apply(LOOP_EQUAL) apply(LOOP_NOT_EQUAL) apply(LOOP_LESS) apply(LOOP_LESS_EQUAL) \
    apply(LOOP_GREATER) apply(LOOP_GREATER_EQUAL) apply(LOOP_WHERE)
/* clang-format on */
#define REAL_LOOP_INDEX(name) name,
enum real_loop { NO_REAL_LOOP, FOR_EACH_REAL_LOOP(REAL_LOOP_INDEX) REAL_LOOP_COUNT };

typedef rows_loop *rows_entry;
#define REAL_LOOP_TABLE(name) TABLE_OF(rows_entry, name)
FOR_EACH_REAL_LOOP(REAL_LOOP_TABLE)
#define NO_REAL_LOOP_table NULL

/* The sine and its slope, which share their work, as an activation's loop has them. */
typedef value_and_slope_loop *slope_entry;
TABLE_OF(slope_entry, sine_and_cosine)

struct elementwise_loops {
    /* Of numbers whose parts are reals. Goes from `first` up to one that it cannot find, and returns its place.
     */
    int64_t (*complex_mul)(const void *const *in, void *out, int64_t first, int64_t count);
};
DECLARE_LOOPS(elementwise)

/* For other kernels: tgi_chain_mul of two arrays of reals. dx may be either. */
static inline void chain_mul_elements(tg_dtype dtype, const void *dy, const void *factor, void *dx,
                                      int64_t count)
{
    (*LOOP_CHAIN_MUL_table[current_target()][dtype == TG_FLOAT64])((struct row_operand[]){{dy}, {factor}}, dx,
                                                                   1, count);
}

/* Rough nanoseconds for each element. */
#define CHEAP 0.12
#define COSTLY 1.5

enum result_dtype { GIVES_SAME, GIVES_BOOL, GIVES_PART, GIVES_COMPLEX };

/* An element-wise op's family. With no loop for them, bools are computed as float32. */
struct elementwise {
    const rows_entry *const (*table)[2]; /* of the next */
    enum real_loop real;
    double work;
    elementwise_loop *whole, *complex_numbers;
    enum result_dtype result;
    /* For the commonest ops, which would spend most of their time converting: */
    elementwise_loop *int32, *bools, *complex64;
};

#define TABLE_OF_FIRST(loop, ...) loop##_table
#define ELEMENTWISE_FAMILY(...) (&(const struct elementwise){TABLE_OF_FIRST(__VA_ARGS__, ), __VA_ARGS__})

static inline rows_loop *real_loop_of(const struct elementwise *family, tg_dtype dtype)
{
    return *family->table[current_target()][dtype == TG_FLOAT64];
}

tg_status tgi_elementwise_shape(struct call *call);
tg_status tgi_elementwise_kernel(const struct call *call);

/* For other kernels: one of the cheap loops over two real values that broadcast to out. out may be a. */
void tgi_combine(const struct elementwise *family, const struct value *a, const struct value *b,
                 struct value *out);
#define COMBINE(loop, a, b, out) tgi_combine(ELEMENTWISE_FAMILY(loop, CHEAP), a, b, out)

/* For an op's initializer: the dtypes that it has loops for, and then its struct elementwise. */
#define ELEMENTWISE(...) ELEMENTWISE_BY(tgi_promote, __VA_ARGS__)
#define ELEMENTWISE_BY(adapter, dtypes, op_flags, ...)                                                     \
    .native_dtypes = (dtypes), .adapt = (adapter), .flags = OP_ELEMENTWISE | OP_READS_HALVES | (op_flags), \
    .shape = tgi_elementwise_shape, .kernel = tgi_elementwise_kernel,                                      \
    .family = ELEMENTWISE_FAMILY(__VA_ARGS__)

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
