/* The transforms against their definition. */
#include <complex.h>
#include <math.h>

#include "tests/helpers/support.h"

/* Each radix; short and long lines; large primes alone, doubled and squared; and halves of all these. */
static const int64_t lengths[] = {1,   2,   3,   4,   5,   7,   8,    9,    16,   18,   30,  32,
                                  34,  49,  60,  61,  64,  65,  67,   74,   77,   96,   97,  122,
                                  128, 134, 183, 243, 256, 625, 1000, 1009, 2018, 4096, 4489};

/* Some of the terms, or all of a short line's. */
static int64_t step_for(int64_t length) { return length / 50 + 1; }

static double complex term_of(const double *line, int64_t length, int64_t k, int sign)
{
    double complex sum = 0;
    for (int64_t j = 0; j < length; j++)
        sum += (line[2 * j] + line[2 * j + 1] * I) *
               cexp(sign * 2 * M_PI * (double)(j * k % length) / (double)length * I);
    return sum;
}

/* Of terms whose size is about 1. */
static double bound_in(tg_dtype dtype) { return dtype == TG_COMPLEX64 || dtype == TG_FLOAT32 ? 2e-6 : 1e-14; }

static void check_last_line(tg_tensor *y, tg_tensor *x, int sign, double scale)
{
    int64_t length = tg_dim(x, 1), last = tg_dim(x, 0) - 1;
    const double *line = elements_of(tg_cast(tg_rows(x, last, 1), TG_COMPLEX128)),
                 *got = elements_of(tg_rows(y, last, 1));
    for (int64_t k = tg_dim(y, 1) - 1; k >= 0; k -= step_for(length)) {
        double error = cabs((got[2 * k] + got[2 * k + 1] * I) / scale - term_of(line, length, k, sign));
        ck_assert_msg(error <= bound_in(tg_dtype_of(y)) * sqrt((double)length),
                      "term %d of %d in %s is off by %g", (int)k, (int)length, tg_dtype_name(tg_dtype_of(y)),
                      error);
    }
}

/* Enough lines to fill a vector take another way than one alone does. */
static int64_t lines_for(int use) { return use % 2 == 0 ? 1 : lengths[use / 2] > 700 ? 2 : 11; }

START_TEST(complex_transforms_follow_the_definition)
{
    int64_t length = lengths[_i / 2];
    for (tg_dtype dtype = TG_COMPLEX64; dtype <= TG_COMPLEX128; dtype++) {
        tg_tensor *x = drawn_tensor(dtype, TG_DIMS(lines_for(_i), length), -1, 1), *y = tg_fft(x, -1);
        check_last_line(y, x, -1, 1);
        check_last_line(tg_ifft(x, 1), x, 1, 1 / (double)length);
        ASSERT_NOTHING_WRONG(wrong_tensor(tg_ifft(y, -1), x, 0, bound_in(dtype)));
        ASSERT_COPY(tg_fft(tg_transpose(x, TG_ALL_AXES), 0), tg_transpose(y, TG_ALL_AXES));
    }
}
END_TEST

START_TEST(real_transforms_follow_the_definition)
{
    int64_t length = lengths[_i / 2];
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *x = drawn_tensor(dtype, TG_DIMS(lines_for(_i), length), -1, 1), *y = tg_rfft(x, -1);
        ASSERT_SHAPE(y, dtype == TG_FLOAT32 ? TG_COMPLEX64 : TG_COMPLEX128,
                     TG_DIMS(lines_for(_i), length / 2 + 1));
        check_last_line(y, x, -1, 1);
        ASSERT_NOTHING_WRONG(wrong_tensor(tg_irfft(y, -1, length), x, 0, bound_in(dtype)));
    }
}
END_TEST

static double inner_product(tg_tensor *a, tg_tensor *b)
{
    return tg_item(tg_sum(tg_real(tg_mul(a, tg_conj(b))), TG_ALL_AXES));
}

/* For a linear f, <f(x), dy> = <x, dx>. */
START_TEST(the_real_transforms_gradients_are_their_adjoints)
{
    int64_t length = lengths[_i];
    tg_tensor *signal = drawn_tensor(TG_FLOAT64, TG_DIMS(2, length), -1, 1), *gradient = NULL;
    tg_tensor *spectrum = drawn_tensor(TG_COMPLEX128, TG_DIMS(2, length / 2 + 1), -1, 1);
    tg_tape_begin();
    tg_tensor *y = tg_rfft(signal, 1);
    ASSERT_OK(tg_backward(y, spectrum, &signal, 1, &gradient));
    ck_assert_double_eq_tol(inner_product(y, spectrum), inner_product(signal, gradient),
                            1e-13 * (double)length);
    tg_tape_begin();
    y = tg_irfft(spectrum, 1, length);
    ASSERT_OK(tg_backward(y, signal, &spectrum, 1, &gradient));
    ck_assert_double_eq_tol(inner_product(y, signal), inner_product(spectrum, gradient), 1e-13);
}
END_TEST

START_TEST(threads_that_share_one_line_give_the_bits_of_one)
{
    tg_tensor *x = drawn_tensor(TG_COMPLEX64, TG_DIMS(1, _i ? 10007 : 30000), -1, 1);
    ASSERT_OK(tg_set_threads(1));
    tg_tensor *alone = tg_fft(x, 1);
    ASSERT_OK(tg_set_threads(3));
    ASSERT_COPY(tg_fft(x, 1), alone);
    ASSERT_NOTHING_WRONG(wrong_tensor(tg_ifft(alone, 1), x, 0, bound_in(TG_COMPLEX64)));
}
END_TEST

START_TEST(a_nan_stays_in_its_line)
{
    tg_tensor *y = tg_fft(TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 4), 1, NAN, 0, 0, 1, 2, 3, 4), 1);
    ASSERT_EXACTLY(tg_is_nan(tg_abs(tg_rows(y, 0, 1))), 1, 1, 1, 1);
    ASSERT_EXACTLY(tg_rows(y, 1, 1), 10, 0, -2, 2, -2, 0, -2, -2);
}
END_TEST

START_TEST(irfft_fits_the_frequencies_to_its_length_and_ignores_what_no_signal_has)
{
    tg_tensor *spectrum = LIST_OF(TG_COMPLEX64, 10, 5, -2, 2, -2, 7);
    ASSERT_EXACTLY(tg_irfft(spectrum, 0, -1), 1, 2, 3, 4);
    ASSERT_EXACTLY(tg_irfft(spectrum, 0, 2), 4, 6);
    ASSERT_EXACTLY(tg_irfft(spectrum, 0, 1), 10);
    ASSERT_NEAR(tg_irfft(TG_VECTOR(10), 0, 5), 2, 2, 2, 2, 2);
}
END_TEST

START_TEST(lengths_that_have_no_transform_are_refused)
{
    tg_tensor *empty = tg_zeros(TG_FLOAT32, TG_DIMS(2, 0));
    ASSERT_SHAPE(tg_ifft(empty, 1), TG_COMPLEX64, TG_DIMS(2, 0));
    ASSERT_NULL_WITH(tg_rfft(empty, 1), TG_ERROR_SHAPE, "rfft: the axis must not be empty");
    ASSERT_NULL_WITH(tg_irfft(TG_VECTOR(1), 0, -1), TG_ERROR_SHAPE, "takes two frequencies");
    ASSERT_NULL_WITH(tg_irfft(TG_VECTOR(1), 0, 0), TG_ERROR_ARGUMENT, "'length' must be positive");
    ASSERT_NULL_WITH(tg_irfft(TG_VECTOR(1), 0, INT64_MAX), TG_ERROR_SHAPE, "irfft");
    ASSERT_NULL_WITH(tg_fft(tg_scalar(1), -1), TG_ERROR_SHAPE, "out of range");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, complex_transforms_follow_the_definition, 0, 2 * COUNT(lengths));
    tcase_add_loop_test(cases, real_transforms_follow_the_definition, 0, 2 * COUNT(lengths));
    ADD_FOR_ROWS(the_real_transforms_gradients_are_their_adjoints, lengths);
    tcase_add_loop_test(cases, threads_that_share_one_line_give_the_bits_of_one, 0, 2);
    tcase_add_test(cases, a_nan_stays_in_its_line);
    tcase_add_test(cases, irfft_fits_the_frequencies_to_its_length_and_ignores_what_no_signal_has);
    tcase_add_test(cases, lengths_that_have_no_transform_are_refused);
}
