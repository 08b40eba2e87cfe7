/* What every test program shares. A test file defines add_tests; main.c has main.
 *
 * Each case runs in a scope, and fails if it leaves an error pending or a tensor or a byte alive. */
#ifndef TAPEGRAD_TESTS_HELPERS_SUPPORT_H
#define TAPEGRAD_TESTS_HELPERS_SUPPORT_H

#include <check.h>
#include <tapegrad.h>

#ifndef COUNT
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#endif

void add_tests(TCase *cases);

/* Each says what is wrong, or gives NULL. */
const char *wrong_values(tg_tensor *x, const double *expected, int64_t count, double relative, double absolute);
const char *wrong_shape(tg_tensor *x, tg_dtype dtype, tg_dims shape);
const char *wrong_error(tg_status status, const char *text);

#define ASSERT_NOTHING_WRONG(check)         \
    do {                                    \
        const char *wrong = (check);        \
        ck_assert_msg(!wrong, "%s", wrong); \
    } while (0)

/* Each element is within absolute + relative |expected|. NaN matches only NaN, and an infinity only itself.
 * A complex element counts as two. */
#define ASSERT_CLOSE(x, relative, absolute, ...)                        \
    ASSERT_NOTHING_WRONG(wrong_values(x, (const double[]){__VA_ARGS__}, \
                                      COUNT(((const double[]){__VA_ARGS__})), relative, absolute))
#define ASSERT_NEAR(x, ...) ASSERT_CLOSE(x, 1e-6, 1e-7, __VA_ARGS__)
#define ASSERT_EXACTLY(x, ...) ASSERT_CLOSE(x, 0, 0, __VA_ARGS__)
#define ASSERT_SHAPE(x, dtype, shape) ASSERT_NOTHING_WRONG(wrong_shape(x, dtype, shape))

/* The pending error has the status, and its message holds the text. Clears it. */
#define ASSERT_ERROR(status, text) ASSERT_NOTHING_WRONG(wrong_error(status, text))

/* The same, after a call that must return NULL, or that status. */
#define ASSERT_NULL_WITH(call, status, text) \
    do {                                     \
        ck_assert_ptr_null(call);            \
        ASSERT_ERROR(status, text);          \
    } while (0)
#define ASSERT_FAILS_WITH(call, status, text) \
    do {                                      \
        ck_assert_int_eq(call, status);       \
        ASSERT_ERROR(status, text);           \
    } while (0)

#define ASSERT_OK(call) ck_assert_msg((call) == TG_OK, "%s", tg_error_message())

/* ASSERT_NOTHING_WRONG, with a printf format that says which row or size it was. */
#define ASSERT_FOR(check, format, ...)                            \
    do {                                                          \
        const char *wrong = (check);                              \
        ck_assert_msg(!wrong, format ": %s", __VA_ARGS__, wrong); \
    } while (0)

/* x has the shape of expected and elements close to its; then the dtype too, and the very same elements. */
const char *wrong_tensor(tg_tensor *x, tg_tensor *expected, double relative, double absolute);
const char *wrong_copy(tg_tensor *x, tg_tensor *expected);
#define ASSERT_COPY(x, expected) ASSERT_NOTHING_WRONG(wrong_copy(x, expected))

/* ---- Tables ---- */

/* Runs a test once for each row, as _i. */
#define ADD_FOR_ROWS(test, table) tcase_add_loop_test(cases, test, 0, COUNT(table))

/* TG_DIMS and attributes, for static initializers. */
/* clang-format off */
#define DIMS_OF(...) {COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}}
#define WITH_NUMBER(name, value) {name, TG_ATTR_NUMBER, {.number = (value)}}
#define WITH_TEXT(name, value) {name, TG_ATTR_TEXT, {.text = (value)}}
#define WITH_DIMS(name, ...) {name, TG_ATTR_DIMS, {.dims = DIMS_OF(__VA_ARGS__)}}
/* clang-format on */

/* How many of a row's attributes have a name. */
int count_named(const tg_attr *attrs, int capacity);
#define NAMED_IN(attrs) attrs, count_named(attrs, COUNT(attrs))

extern const tg_dtype every_float_dtype[4];

/* The relative error to allow a short computation: one ULP for the 16-bit floats, which round only once. */
double tolerance_in(tg_dtype dtype);

/* ---- Tensors and arrays, all of which belong to the current scope. A complex element counts as two. ---- */

tg_tensor *tensor_from(tg_dtype dtype, tg_dims shape, const double *values);
tg_tensor *list_from(tg_dtype dtype, const double *values, int64_t count);
#define TENSOR_OF(dtype, shape, ...) tg_reshape(LIST_OF(dtype, __VA_ARGS__), shape)
#define LIST_OF(dtype, ...) \
    list_from(dtype, (const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__})))

const double *elements_of(tg_tensor *x);
double *zeroed_doubles(int64_t count);

/* The gradient of the sum of y, from tg_gradients and from tg_backward; NULL on failure. */
tg_tensor *gradient_by(tg_tensor *y, tg_tensor *x);
tg_tensor *backward_by(tg_tensor *y, tg_tensor *x);

/* An allocator that counts all that the library takes, records and tables included. For one thread. */
extern const tg_allocator_definition metering_allocator;
extern struct metered {
    size_t allocations, bytes, peak;
} metered;

/* ---- Pseudo-random input. Each case starts from seed 0. ---- */

void draw_from_seed(uint64_t seed);
int64_t draw_below(int64_t limit);
double draw_between(double low, double high);
tg_tensor *drawn_tensor(tg_dtype dtype, tg_dims shape, double low, double high);

#endif
