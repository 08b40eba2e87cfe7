/* The combining loops of an integer type. Integers combine alike in any order, so the compiler can vectorize
 * plain loops. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_WHOLE_LOOPS_H
#define TAPEGRAD_OPS_REDUCTIONS_WHOLE_LOOPS_H

#include "ops/reductions/reduce.h"

/* Elements are cast to `term`, and then combined by an expression in a and b. */
#define WHOLE_COMBINER(name, element, term, result, combination)                                          \
    static inline result name(result a, result b) { return combination; }                                 \
    static inline result name##_term(const void *x, int64_t i)                                            \
    {                                                                                                     \
        return (result)(term)((const element *)x)[i];                                                     \
    }                                                                                                     \
    static void name##_rows(const void *x, void *y, int64_t count, int64_t length)                        \
    {                                                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                             \
            result total = name##_term(x, i * length + length - 1);                                       \
            ROLLED                                                                                        \
            for (int64_t j = 0; j < length - 1; j++) total = name(total, name##_term(x, i * length + j)); \
            ((result *)y)[i] = total;                                                                     \
        }                                                                                                 \
    }                                                                                                     \
    static void name##_columns(const void *restrict x, void *restrict y, int64_t count, int64_t length,   \
                               int64_t stride)                                                            \
    {                                                                                                     \
        ROLLED                                                                                            \
        for (int64_t j = 0; j < count; j++) ((result *)y)[j] = name##_term(x, j);                         \
        for (int64_t i = 1; i < length; i++) {                                                            \
            ROLLED                                                                                        \
            for (int64_t j = 0; j < count; j++)                                                           \
                ((result *)y)[j] = name(((result *)y)[j], name##_term(x, i * stride + j));                \
        }                                                                                                 \
    }

#define LOOPS_NAMED(name)           \
    {                               \
        name##_rows, name##_columns \
    }

/* Defines the loops name_sum and so on. The totals, of sums and products, are unsigned so that they wrap. */
#define WHOLE_LOOPS(name, element, term, total)                       \
    WHOLE_COMBINER(name##_sum, element, term, total, a + b)           \
    WHOLE_COMBINER(name##_prod, element, term, total, (a * b))        \
    WHOLE_COMBINER(name##_max, element, term, element, a > b ? a : b) \
    WHOLE_COMBINER(name##_min, element, term, element, a < b ? a : b)

#endif
