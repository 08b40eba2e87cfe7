/* Making tensors, and reading them. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/helpers/support.h"

static const struct {
    tg_dtype dtype;
    const char *name;
    size_t size;
} dtypes[] = {
    {TG_FLOAT32, "float32", 4},
    {TG_FLOAT64, "float64", 8},
    {TG_FLOAT16, "float16", 2},
    {TG_BFLOAT16, "bfloat16", 2},
    {TG_COMPLEX64, "complex64", 8},
    {TG_COMPLEX128, "complex128", 16},
    {TG_INT32, "int32", 4},
    {TG_INT64, "int64", 8},
    {TG_UINT8, "uint8", 1},
    {TG_BOOL, "bool", 1},
    {TG_STRING, "string", sizeof(char *)},
    {TG_QUINT8, "quint8", 1},
    {TG_QINT8, "qint8", 1},
    {TG_QINT16, "qint16", 2},
    {TG_NO_DTYPE, "unknown", 0},
    {(tg_dtype)99, "unknown", 0},
};

START_TEST(dtypes_have_names_and_sizes)
{
    ck_assert_str_eq(tg_dtype_name(dtypes[_i].dtype), dtypes[_i].name);
    ck_assert_uint_eq(tg_dtype_size(dtypes[_i].dtype), dtypes[_i].size);
}
END_TEST

START_TEST(data_is_copied_to_an_aligned_buffer)
{
    int32_t values[] = {1, 2, 3, 4, 5, 6};
    tg_tensor *x = tg_from_int32s(TG_DIMS(2, 3), values);
    values[0] = 0;
    ASSERT_SHAPE(x, TG_INT32, TG_DIMS(2, 3));
    ASSERT_EXACTLY(x, 1, 2, 3, 4, 5, 6);
    ck_assert(tg_size(x) == 6 && tg_dim(x, 0) == 2 && tg_dim(x, -1) == 3);
    ck_assert_uint_eq((uintptr_t)tg_data(x) & 63, 0);
    ASSERT_SHAPE(tg_from_floats(TG_DIMS(3, 0), NULL), TG_FLOAT32, TG_DIMS(3, 0));
    ck_assert_mem_eq(tg_data(tg_from_data(TG_BOOL, TG_DIMS(3), (uint8_t[]){0, 1, 7})), ((uint8_t[]){0, 1, 1}),
                     3);
}
END_TEST

START_TEST(the_text_of_strings_is_copied)
{
    char word[] = "word";
    const char *const *texts = tg_data(tg_from_data(TG_STRING, TG_DIMS(2), (const char *[]){word, ""}));
    memset(word, 0, sizeof word);
    ck_assert_str_eq(texts[0], "word");
    ck_assert_str_eq(texts[1], "");
    ASSERT_NULL_WITH(tg_from_data(TG_STRING, TG_DIMS(2), (const char *[]){"", NULL}), TG_ERROR_ARGUMENT,
                     "string 1");
}
END_TEST

START_TEST(codes_come_with_a_scale_and_an_offset)
{
    tg_tensor *x = tg_from_codes(TG_QINT8, TG_DIMS(2), (int8_t[]){-128, 7}, 0.5, 3);
    double scale = 0;
    int offset = 0;
    ASSERT_EXACTLY(x, -65.5, 2);
    ASSERT_OK(tg_quantization_of(x, &scale, NULL));
    ASSERT_OK(tg_quantization_of(x, NULL, &offset));
    ck_assert(scale == 0.5 && offset == 3);
    ASSERT_FAILS_WITH(tg_quantization_of(TG_VECTOR(1), &scale, &offset), TG_ERROR_DTYPE, "but got float32");
    ASSERT_NULL_WITH(tg_from_data(TG_QINT8, TG_DIMS(1), ""), TG_ERROR_DTYPE, "but got qint8");
    ASSERT_NULL_WITH(tg_from_codes(TG_UINT8, TG_DIMS(1), "", 1, 0), TG_ERROR_DTYPE, "but got uint8");
    ASSERT_NULL_WITH(tg_from_codes(TG_QINT8, TG_DIMS(1), "", NAN, 0), TG_ERROR_ARGUMENT, "scale");
}
END_TEST

START_TEST(rules_fill_every_numeric_dtype)
{
    tg_dtype dtype = (tg_dtype)(TG_FLOAT32 + _i);
    ASSERT_COPY(tg_zeros(dtype, TG_DIMS(2)), tg_cast(TG_VECTOR(0, 0), dtype));
    ASSERT_COPY(tg_ones(dtype, TG_DIMS(3)), tg_cast(TG_VECTOR(1, 1, 1), dtype));
    ASSERT_COPY(tg_fill(dtype, TG_NO_DIMS, 7), tg_cast(tg_scalar(7), dtype));
    ASSERT_COPY(tg_range(dtype, 0, 5, 2), tg_cast(TG_VECTOR(0, 2, 4), dtype));
    ASSERT_COPY(tg_linspace(dtype, 6, 0, 3), tg_cast(TG_VECTOR(6, 3, 0), dtype));
    ASSERT_COPY(tg_eye(dtype, 3, 2), tg_cast(TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 2), 1, 0, 0, 1, 0, 0), dtype));
}
END_TEST

START_TEST(ranges_have_the_right_ends)
{
    ASSERT_EXACTLY(tg_range(TG_FLOAT32, 1, 0, -0.25), 1, 0.75, 0.5, 0.25);
    ASSERT_NEAR(tg_range(TG_FLOAT64, 1, 1.3, 0.1), 1, 1.1, 1.2); /* though 0.3 / 0.1 rounds to above 3 */
    ASSERT_NEAR(tg_range(TG_FLOAT64, -1, -1.3, -0.1), -1, -1.1, -1.2);
    ASSERT_SHAPE(tg_range(TG_FLOAT32, 1, 0, 1), TG_FLOAT32, TG_DIMS(0));
    ASSERT_EXACTLY(tg_rows(tg_range(TG_FLOAT32, 0, 1000, 0.1), 9990, 1), 999); /* steps do not pile up error */
    ASSERT_EXACTLY(tg_rows(tg_linspace(TG_FLOAT64, 0, 1, 50), 49, 1), 1);      /* 49 (1 / 49) is not 1 */
    ASSERT_EXACTLY(tg_linspace(TG_FLOAT64, -DBL_MAX, DBL_MAX, 3), -DBL_MAX, 0, DBL_MAX);
    ASSERT_EXACTLY(tg_linspace(TG_FLOAT32, 2, 9, 1), 2);
    ASSERT_SHAPE(tg_linspace(TG_FLOAT32, 2, 9, 0), TG_FLOAT32, TG_DIMS(0));
}
END_TEST

START_TEST(constructors_refuse_what_cannot_be)
{
    ASSERT_NULL_WITH(tg_zeros(TG_STRING, TG_DIMS(1)), TG_ERROR_DTYPE, "but got string");
    ASSERT_NULL_WITH(tg_zeros(TG_NO_DTYPE, TG_DIMS(1)), TG_ERROR_DTYPE, "but got unknown");
    ASSERT_NULL_WITH(tg_zeros(TG_BOOL, TG_DIMS(2, -1)), TG_ERROR_SHAPE, "[2, -1] has a negative length");
    ASSERT_NULL_WITH(tg_zeros(TG_BOOL, TG_DIMS(0, INT64_MAX, 2)), TG_ERROR_SHAPE, "too many elements");
    ASSERT_NULL_WITH(tg_zeros(TG_BOOL, TG_DIMS_COUNTING(TG_MAX_RANK + 1)), TG_ERROR_SHAPE, "0 to 8 entries");
    ASSERT_NULL_WITH(tg_from_doubles(TG_DIMS(1), NULL), TG_ERROR_ARGUMENT, "'values'");
    ASSERT_NULL_WITH(tg_range(TG_INT32, 0, 1, 0), TG_ERROR_ARGUMENT, "step not 0");
    ASSERT_NULL_WITH(tg_range(TG_INT32, 0, 1e300, 1e-300), TG_ERROR_SHAPE, "too many elements");
    ASSERT_NULL_WITH(tg_linspace(TG_FLOAT32, 0, INFINITY, 2), TG_ERROR_ARGUMENT, "must be finite");
    ASSERT_NULL_WITH(tg_eye(TG_FLOAT32, 2, -2), TG_ERROR_SHAPE, "negative length");
}
END_TEST

START_TEST(reading_converts_and_checks_the_count)
{
    tg_tensor *x = LIST_OF(TG_FLOAT16, 1.5, -300);
    float floats[3] = {0, 0, 9};
    double doubles[2];
    int32_t wholes[2];
    ASSERT_OK(tg_read_floats(x, floats, 2));
    ASSERT_OK(tg_read_doubles(x, doubles, 2));
    ASSERT_OK(tg_read_int32s(x, wholes, 2));
    ck_assert(floats[0] == 1.5F && floats[1] == -300 && floats[2] == 9);
    ck_assert(doubles[0] == 1.5 && doubles[1] == -300 && wholes[0] == 1 && wholes[1] == -300);

    ASSERT_FAILS_WITH(tg_read_floats(x, floats, 3), TG_ERROR_SHAPE, "2 elements, not 3");
    ASSERT_FAILS_WITH(tg_read_floats(x, floats, -2), TG_ERROR_ARGUMENT, "must not be negative");
    ASSERT_FAILS_WITH(tg_read(x, TG_QINT8, floats, 2), TG_ERROR_DTYPE, "but got qint8");
    ASSERT_FAILS_WITH(tg_read_floats(tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"1"}), floats, 1),
                      TG_ERROR_DTYPE, "but got string");
}
END_TEST

START_TEST(an_item_is_the_only_element)
{
    ck_assert(tg_item(tg_fill(TG_INT64, TG_DIMS(1, 1), -4)) == -4);
    ck_assert(tg_item(LIST_OF(TG_COMPLEX64, 2, 3)) == 2);
    ck_assert(tg_item(tg_scalar(0.1)) == (double)0.1F);
    ck_assert(isnan(tg_item(TG_VECTOR(1, 2))));
    ASSERT_ERROR(TG_ERROR_SHAPE, "tg_item");
    ck_assert_int_eq(tg_dim(TG_VECTOR(1), 1), -1);
    ASSERT_ERROR(TG_ERROR_SHAPE, "axis 1 is out of range for shape [1]");
}
END_TEST

static void count_release(void *context) { ++*(int *)context; }

START_TEST(a_wrapped_buffer_is_released_once_by_its_last_user)
{
    float values[] = {3, 4};
    int releases = 0;
    size_t bytes = tg_live_bytes();
    tg_tensor *x = tg_wrap(TG_FLOAT32, TG_DIMS(2), values, count_release, &releases), *view = tg_rows(x, 1, 1);
    ck_assert(tg_data(x) == values && tg_live_bytes() == bytes);
    tg_tape_begin();
    tg_square(view);
    tg_dispose(x);
    tg_dispose(view);
    ck_assert_int_eq(releases, 0);
    tg_tape_end();
    ck_assert_int_eq(releases, 1);
}
END_TEST

START_TEST(a_wrapped_buffer_is_written_only_if_it_was_lent_and_is_not_shared)
{
    float values[] = {-3};
    int releases = 0;
    ASSERT_EXACTLY(
        tg_activate_in_place(tg_wrap(TG_FLOAT32, TG_DIMS(1), values, count_release, &releases), "abs", NULL, 0),
        3);
    *(float *)tg_mutable_data(tg_wrap(TG_FLOAT32, TG_DIMS(1), values, count_release, &releases)) = 0;
    tg_tensor *lent = tg_wrap_mutable(TG_FLOAT32, TG_DIMS(1), values, NULL, NULL);
    ASSERT_EXACTLY(tg_activate_in_place(tg_clone(lent), "abs", NULL, 0), 3);
    ck_assert(values[0] == -3 && releases == 2);
    tg_activate_in_place(lent, "square", NULL, 0);
    ck_assert(values[0] == 9);
}
END_TEST

START_TEST(a_failed_wrap_does_not_release)
{
    double values[2] = {0};
    int releases = 0;
    ASSERT_NULL_WITH(tg_wrap(TG_FLOAT64, TG_DIMS(1), (char *)values + 4, count_release, &releases),
                     TG_ERROR_ARGUMENT, "not aligned");
    ASSERT_NULL_WITH(tg_wrap(TG_STRING, TG_DIMS(1), values, count_release, &releases), TG_ERROR_DTYPE,
                     "but got string");
    ck_assert_int_eq(releases, 0);
    ck_assert_ptr_nonnull(
        tg_data(tg_wrap(TG_FLOAT32, TG_DIMS(0), NULL, NULL, NULL))); /* NULL would mean failure */
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(dtypes_have_names_and_sizes, dtypes);
    tcase_add_test(cases, data_is_copied_to_an_aligned_buffer);
    tcase_add_test(cases, the_text_of_strings_is_copied);
    tcase_add_test(cases, codes_come_with_a_scale_and_an_offset);
    tcase_add_loop_test(cases, rules_fill_every_numeric_dtype, 0, TG_BOOL);
    tcase_add_test(cases, ranges_have_the_right_ends);
    tcase_add_test(cases, constructors_refuse_what_cannot_be);
    tcase_add_test(cases, reading_converts_and_checks_the_count);
    tcase_add_test(cases, an_item_is_the_only_element);
    tcase_add_test(cases, a_wrapped_buffer_is_released_once_by_its_last_user);
    tcase_add_test(cases, a_wrapped_buffer_is_written_only_if_it_was_lent_and_is_not_shared);
    tcase_add_test(cases, a_failed_wrap_does_not_release);
}
