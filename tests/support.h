/* What every test program shares. A test file defines add_tests; support.c has main.
 *
 * Each case runs in a scope, and fails if it leaves an error pending or a tensor or a byte alive. */
#ifndef TAPEGRAD_TESTS_SUPPORT_H
#define TAPEGRAD_TESTS_SUPPORT_H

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

#endif
