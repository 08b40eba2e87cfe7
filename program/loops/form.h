/* The loop form: what a few steps do, as two loops around a list of expressions in single numbers.
 *
 *     for (row = 0; row < rows; row++)
 *         for (column = 0; column < columns; column++)
 *             each expression in turn
 *
 * Short axes are unrolled into the list, so tiny tensors need no loop at all: both lengths are then 1. Machine
 * code and exported C are two printers of this form. */
#ifndef TAPEGRAD_PROGRAM_LOOPS_FORM_H
#define TAPEGRAD_PROGRAM_LOOPS_FORM_H

#include "ops/activations/activation.h"
#include "program/trace/trace.h"

enum { NO_OPERAND = -1 };

/* An expression is a real of the nest's dtype, or a truth. Its operands are a, b and c. In a quick nest a real
 * may stand for an integer, and is converted where it is loaded and stored. */
enum opcode {
    DO_CONSTANT, /* its `number` */
    DO_LOAD,     /* the element at its `access`; in a quick scan, a places on if there is an a */
    DO_CARRY,    /* in column 0 the same; after that, what its DO_NEXT was given in the column before */

    DO_ADD,
    DO_SUB,
    DO_MUL,
    DO_DIV,
    DO_FMA, /* a b + c, rounded once where that is cheap */
    DO_MAX, /* these two are NaN if either operand is */
    DO_MIN,
    DO_NEG,
    DO_ABS,
    DO_FLOOR, /* only in a quick nest */
    DO_SQRT,
    DO_EQUAL,
    DO_LESS,
    DO_LESS_EQUAL,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_NOT,
    DO_SELECT, /* a ? b : c */
    DO_CALL,   /* its `callee` of a, and of b if that is there */
    DO_SLOPE,  /* that of its `callee` at a: an activation or, in a quick nest, the sine */

    /* The rest are effects, and have no value. */
    DO_STORE,    /* a, to its `access` */
    DO_SUM,      /* its `access` gets the sum of all the a's that come to it; no other expression reaches that
                    element */
    DO_LARGEST,  /* likewise */
    DO_SMALLEST, /* likewise */
    DO_ADD_TO,   /* a is added at its `access`, in a buffer that starts as zeros. Only in a quick nest */
    DO_NEXT,     /* a becomes the DO_CARRY b, all at once when the column ends; its `access` gets the last */
    DO_REQUIRE,  /* unless a is true, a step fails: a matrix is singular, or not positive definite */
    DO_EXPECT,   /* unless a is true, the kernels find the results more carefully. Only in a quick nest */
};

/* The element offset + row * row_stride + column * column_stride of a buffer. The buffers are the trace's
 * inputs and then its outputs. None overlaps one that is written, and none is both read and written. */
struct access {
    int buffer;
    int64_t offset, row_stride, column_stride;
    /* Only in a quick nest: */
    int64_t row_shift, column_shift; /* added to the row or the column, modulo its length */
    bool is_picked;                  /* the row is first looked up in the next, and must lie in the buffer */
    int indices;                     /* a buffer of int32 or int64 */
    tg_dtype dtype;                  /* the buffer's, which may then be an integer's */
};

/* A function that has its one source elsewhere. */
struct callee {
    const struct op *op;                /* an element-wise op of reals, or a built-in activation */
    double parameters[MOST_PARAMETERS]; /* the activation's */
};

struct expression {
    enum opcode opcode;
    int operands[3]; /* earlier expressions; NO_OPERAND after the last */
    bool is_truth;   /* for an effect: a is. A truth in a buffer is a byte, 0 or 1 */
    bool
        expects_number; /* as if with a DO_EXPECT that it, or its whole sum, is not NaN. Only in a quick nest */
    bool is_gradient;   /* it follows from a carry that is one */
    int callee;         /* among the nest's */
    double number;      /* already rounded to the dtype */
    struct access access;
};

/* Every expression is needed by an effect or an expectation, or has indices to be checked. */
struct nest {
    tg_dtype dtype; /* float32 or float64 */
    int64_t rows, columns;
    bool is_scan; /* it has one row, and a column for each step of the loop, however many those are */
    struct expression *expressions;
    struct callee *callees;
    int count, callee_count;
    size_t capacity, callee_capacity;
};

static inline const struct expression *end_of_expressions(const struct nest *nest)
{
    return nest->expressions ? nest->expressions + nest->count : NULL;
}

static inline bool is_integer(tg_dtype dtype) { return dtype_in(dtype, INTEGER_DTYPES); }

/* Smaller integers of the dtype are exact in those reals. */
static inline double whole_limit(tg_dtype reals, tg_dtype dtype)
{
    return reals == TG_FLOAT32 ? 0x1p24 : dtype == TG_INT64 ? 0x1p53 : 0x1p31;
}

static inline bool is_effect(enum opcode opcode) { return opcode >= DO_STORE; }
static inline bool is_reduction(enum opcode opcode) { return opcode >= DO_SUM && opcode <= DO_SMALLEST; }
static inline bool is_call(enum opcode opcode) { return opcode == DO_CALL || opcode == DO_SLOPE; }

/* An exact nest is right for all numbers. A quick one has expectations, and whoever runs it must turn to the
 * kernels if one is not met. */
enum nest_kind { EXACT_NEST, QUICK_NEST };

/* Fills a nest that starts as zeros, from the trace of a tgi_nest_op's routine or from the body of a scan or a
 * while. In a body, the buffers of carries hold the first and the last values, and rows are stacked along the
 * columns. The count stays 0 if the trace has no such form, as a body has none unless all its tensors are tiny.
 * Either way, and after a failure, the nest is for tgi_free_nest. */
tg_status tgi_lower_to_nest(const struct trace *trace, enum nest_kind kind, struct nest *nest, const char *who);

void tgi_free_nest(struct nest *nest);

/* Stands for the steps of routine_in(step), with that routine's inputs and outputs. It has no kernel. */
extern const struct op tgi_nest_op;

/* Says whether a routine should take the place of its steps. */
typedef tg_status nest_judge(struct routine *routine, bool *is_accepted, const char *who);

/* For tgi_fuse. Each term that it adds keeps in `place` another, before which it should not be computed. */
tg_status tgi_recompute_cheap_steps(struct trace *trace, const char *who);

/* Replaces groups of steps by tgi_nest_op's, after tgi_run_passes, and leaves the survey fresh. Steady steps
 * stay. */
tg_status tgi_fuse(struct trace *trace, enum nest_kind kind, nest_judge *judge, const char *who);

#endif
