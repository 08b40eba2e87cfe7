/* Cases that are one op on random inputs. */
#ifndef TAPEGRAD_BENCH_OP_CASE_H
#define TAPEGRAD_BENCH_OP_CASE_H

#include "bench/bench.h"

enum { MOST_OPERANDS = 3 };

/* Drawn evenly from low to high. */
struct operand {
    const char *role; /* NULL for no operand */
    tg_dtype dtype;
    tg_dims shape;
    double low, high;
};

#define OF(dtype, ...)                              \
    {                                               \
        "plain", dtype, TG_DIMS(__VA_ARGS__), -6, 6 \
    }
#define ANY(...) OF(TG_FLOAT32, __VA_ARGS__)
#define BETWEEN(low, high, ...)                              \
    {                                                        \
        "plain", TG_FLOAT32, TG_DIMS(__VA_ARGS__), low, high \
    }
#define BELOW(limit, ...)                                 \
    {                                                     \
        "plain", TG_INT64, TG_DIMS(__VA_ARGS__), 0, limit \
    }
#define IN_ROLE(role, ...)                            \
    {                                                 \
        role, TG_FLOAT32, TG_DIMS(__VA_ARGS__), -1, 1 \
    }
#define DEFINITE(...) IN_ROLE("definite", __VA_ARGS__) /* symmetric, with eigenvalues from about 1 to 3 */

struct op_case {
    const char *op, *label; /* its name is group/op/label */
    struct operand inputs[MOST_OPERANDS];
    tg_attr attrs[MOST_ATTRS];
    tg_tensor *(*function)(tg_tensor *x); /* for what tg_call cannot run */
};

struct op_group {
    const char *name;
    bool has_twins, has_gradients;
    void (*print_note)(const struct row *row, double seconds);
};

void measure_op(const struct op_group *group, const struct op_case *op_case);

#endif
