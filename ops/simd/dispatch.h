/* A file of loops is compiled once for each target and precision, and ends with a table of them. This
 * declares those tables, and picks one. */
#ifndef TAPEGRAD_OPS_SIMD_DISPATCH_H
#define TAPEGRAD_OPS_SIMD_DISPATCH_H

#include "runtime/platform/target.h"

/* Value and slope together. y may be x. */
typedef void value_and_slope_loop(const void *x, void *y, void *slope, int64_t count, const double *parameters);

#define DECLARE_LOOP_TABLES(name, target) \
    extern const struct name##_loops tgi_##name##_##target##_32, tgi_##name##_##target##_64;
#define LOOP_TABLES(name, target) {&tgi_##name##_##target##_32, &tgi_##name##_##target##_64},

/* Given `struct x_loops`, defines x_loops_for(target, dtype) and x_loops(dtype). Any dtype but float64 gets
 * the float32 table. */
#define DECLARE_LOOPS(name)                                                                         \
    FOR_EACH_TARGET(DECLARE_LOOP_TABLES, name)                                                      \
    static inline const struct name##_loops *name##_loops_for(int target, tg_dtype dtype)           \
    {                                                                                               \
        static const struct name##_loops *const tables[][2] = {FOR_EACH_TARGET(LOOP_TABLES, name)}; \
        return tables[target][dtype == TG_FLOAT64];                                                 \
    }                                                                                               \
    static inline const struct name##_loops *name##_loops(tg_dtype dtype)                           \
    {                                                                                               \
        return name##_loops_for(current_target(), dtype);                                           \
    }

/* In the file of loops: DEFINE_LOOPS(x) = {...}; */
#define LOOP_TABLE_NAME(name, target, precision) tgi_##name##_##target##_##precision
#define EXPANDED_TABLE_NAME(name, target, precision) LOOP_TABLE_NAME(name, target, precision)
#define DEFINE_LOOPS(name) const struct name##_loops EXPANDED_TABLE_NAME(name, TARGET, PRECISION)

/* The linker keeps all of a table or none. So where most programs use few of the loops, each has a table of its
 * own, by target and precision: TABLE_OF(type, x) declares x_table, and DEFINE_ENTRY(type, x) = ... fills it.
 */
#define ENTRY_NAMES(name, target) , tgi_##name##_##target##_32, tgi_##name##_##target##_64
// NOLINTBEGIN(bugprone-macro-parentheses, misc-misplaced-const): they declare constants of any type
#define TABLE_OF(type, name)                                                   \
    INTERNAL const type tgi_##name##_first FOR_EACH_TARGET(ENTRY_NAMES, name); \
    UNUSED static const type *const name##_table[][2] = {FOR_EACH_TARGET(LOOP_TABLES, name)};
#define DEFINE_ENTRY(type, name) const type EXPANDED_TABLE_NAME(name, TARGET, PRECISION)
// NOLINTEND(bugprone-macro-parentheses, misc-misplaced-const)

/* In a file of loops: another file's table, for the same target and precision. */
#define SIBLING_LOOPS(name) (&EXPANDED_TABLE_NAME(name, TARGET, PRECISION))

#endif
