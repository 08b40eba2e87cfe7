/* The inputs of a sample, as initializers of a struct operand with that shape. */
#ifndef TAPEGRAD_TESTS_OPS_OPERANDS_H
#define TAPEGRAD_TESTS_OPS_OPERANDS_H

/* clang-format off */
#define FROM(low, high, ...) {low, high, TG_NO_DTYPE, DIMS_OF(__VA_ARGS__)}
#define ANY(...) FROM(-2, 2, __VA_ARGS__)
#define WIDE(...) FROM(-7, 7, __VA_ARGS__) /* reaches past every activation's kinks */
#define SMALL(...) FROM(-0.8, 0.8, __VA_ARGS__)
#define POSITIVE(...) FROM(1.2, 3.2, __VA_ARGS__)
#define DOMINANT(...) {-0.2, 0.2, TG_NO_DTYPE, DIMS_OF(__VA_ARGS__), 1} /* far from singular */
#define DEFINITE(...) {-0.2, 0.2, TG_NO_DTYPE, DIMS_OF(__VA_ARGS__), 1, true}
#define ONE_BELOW(limit) {0, limit, TG_INT32, {0}}
#define BELOW(limit, ...) {0, limit, TG_INT32, DIMS_OF(__VA_ARGS__)}
#define TRUTHS(...) {0, 1, TG_BOOL, DIMS_OF(__VA_ARGS__)}
/* clang-format on */

#endif
