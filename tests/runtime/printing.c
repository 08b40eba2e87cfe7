/* Tensors as text. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/helpers/support.h"

static const char *printed(tg_tensor *x)
{
    static char text[8192];
    FILE *stream = fmemopen(text, sizeof text, "w");
    ASSERT_OK(tg_print_to(stream, x));
    fclose(stream);
    return text;
}

#define ASSERT_PRINTS(x, expected) ck_assert_str_eq(printed(x), expected "\n")

START_TEST(a_number_has_the_fewest_digits_that_identify_it)
{
    ASSERT_PRINTS(TG_VECTOR(0.1, 1.0 / 3, 100, 16777216, 1e8, 1e-7),
                  "float32[6] [0.1, 0.33333334, 100, 16777216, 1e+08, 1e-07]");
    ASSERT_PRINTS(LIST_OF(TG_FLOAT64, 0.1 + 0.2, 5e-324), "float64[2] [0.30000000000000004, 5e-324]");
    ASSERT_PRINTS(LIST_OF(TG_FLOAT16, 1.0 / 3), "float16[1] [0.3333]");
    ASSERT_PRINTS(LIST_OF(TG_BFLOAT16, 1.0 / 3), "bfloat16[1] [0.334]");
    ASSERT_PRINTS(TG_VECTOR(-NAN, -INFINITY, -0.0), "float32[3] [nan, -inf, -0]");
}
END_TEST

START_TEST(every_kind_of_element_prints)
{
    ASSERT_PRINTS(LIST_OF(TG_COMPLEX64, 1, -2, 0.5, NAN), "complex64[2] [1-2j, 0.5+nanj]");
    ASSERT_PRINTS(tg_from_data(TG_INT64, TG_NO_DIMS, &(int64_t){INT64_MAX}), "int64[] 9223372036854775807");
    ASSERT_PRINTS(LIST_OF(TG_BOOL, 1, 0), "bool[2] [true, false]");
    ASSERT_PRINTS(tg_quantize(TG_VECTOR(-1.5), TG_QUINT8, 0.5, 9), "quint8[1] [-1.5]");
    ASSERT_PRINTS(tg_from_data(TG_STRING, TG_DIMS(1, 2), (const char *[]){"a\"\\", "\033[2J"}),
                  "string[1, 2]\n[[\"a\\\"\\\\\", \"\\x1b[2J\"]]");
}
END_TEST

START_TEST(rows_line_up_and_blocks_are_set_apart)
{
    ASSERT_PRINTS(TENSOR_OF(TG_INT32, TG_DIMS(2, 2, 2), 1, -20, 3, 4, 5, 6, 7, 8), "int32[2, 2, 2]\n"
                                                                                   "[[[  1, -20],\n"
                                                                                   "  [  3,   4]],\n"
                                                                                   "\n"
                                                                                   " [[  5,   6],\n"
                                                                                   "  [  7,   8]]]");
    ASSERT_PRINTS(tg_zeros(TG_FLOAT32, TG_DIMS(3, 0)), "float32[3, 0] []");
}
END_TEST

START_TEST(above_a_thousand_elements_only_the_ends_show)
{
    ck_assert_ptr_null(strchr(printed(tg_range(TG_INT32, 0, 1000, 1)), '.'));
    ASSERT_PRINTS(tg_range(TG_INT32, 0, 1001, 1), "int32[1001] [0, 1, 2, ..., 998, 999, 1000]");
    ASSERT_PRINTS(tg_reshape(tg_range(TG_INT32, 0, 1002, 1), TG_DIMS(501, 2)), "int32[501, 2]\n"
                                                                               "[[   0,    1],\n"
                                                                               " [   2,    3],\n"
                                                                               " [   4,    5],\n"
                                                                               " ...,\n"
                                                                               " [ 996,  997],\n"
                                                                               " [ 998,  999],\n"
                                                                               " [1000, 1001]]");
}
END_TEST

START_TEST(tg_print_writes_to_stdout)
{
    FILE *file = tmpfile();
    fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    dup2(fileno(file), STDOUT_FILENO);
    tg_status status = tg_print(tg_scalar(2));
    dup2(saved, STDOUT_FILENO);
    close(saved);

    char line[32] = "";
    ASSERT_OK(status);
    ck_assert_int_eq(fseek(file, 0, SEEK_SET), 0);
    ck_assert_str_eq(fgets(line, sizeof line, file), "float32[] 2\n");
    fclose(file);
}
END_TEST

START_TEST(a_full_stream_is_an_error)
{
    char room[4];
    FILE *stream = fmemopen(room, sizeof room, "w");
    ASSERT_FAILS_WITH(tg_print_to(stream, tg_scalar(2)), TG_ERROR_FILE, "cannot write");
    fclose(stream);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_number_has_the_fewest_digits_that_identify_it);
    tcase_add_test(cases, every_kind_of_element_prints);
    tcase_add_test(cases, rows_line_up_and_blocks_are_set_apart);
    tcase_add_test(cases, above_a_thousand_elements_only_the_ends_show);
    tcase_add_test(cases, tg_print_writes_to_stdout);
    tcase_add_test(cases, a_full_stream_is_an_error);
}
