#include "tests/extras/files/scratch.h"

static const char *file_with(const char *descr, const char *order, const char *shape, struct bytes elements)
{
    char dict[256];
    snprintf(dict, sizeof dict, "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", descr, order, shape);
    return npy_file(1, dict, elements);
}

static const struct {
    const char *descr;
    struct bytes elements;
    tg_dtype dtype;
    double first, second;
} types[] = {
    {"<f4", BYTES("\0\0\xC0\x3F\0\0\0\xC0"), TG_FLOAT32, 1.5, -2},
    {">f4", BYTES("\x3F\xC0\0\0\xC0\0\0\0"), TG_FLOAT32, 1.5, -2},
    {">f8", BYTES("\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0"), TG_FLOAT64, 1.5, -2},
    {">f2", BYTES("\x3E\0\xC0\0"), TG_FLOAT16, 1.5, -2},
    {"|i1", BYTES("\x80\x7F"), TG_INT32, -128, 127},
    {">i2", BYTES("\x80\0\x01\x02"), TG_INT32, -32768, 258},
    {"<u2", BYTES("\xFF\xFF\x01\x02"), TG_INT32, 65535, 513},
    {"<u4", BYTES("\xFF\xFF\xFF\xFF\x01\0\0\0"), TG_INT64, 4294967295, 1},
    {">u8", BYTES("\x40\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xFF"), TG_INT64, 0x1p62, 255},
    {"|u1", BYTES("\xFF\0"), TG_UINT8, 255, 0},
    {"|b1", BYTES("\x07\0"), TG_BOOL, 1, 0},
};

START_TEST(reads_each_type)
{
    tg_tensor *x = tg_load(file_with(types[_i].descr, "False", "(2,)", types[_i].elements));
    ASSERT_COPY(x, tg_cast(tg_from_doubles(TG_DIMS(2), (double[]){types[_i].first, types[_i].second}),
                           types[_i].dtype));
}
END_TEST

START_TEST(swaps_the_parts_of_a_complex_number_separately)
{
    ASSERT_EXACTLY(tg_load(file_with(">c8", "False", "()", types[1].elements)), 1.5, -2);
}
END_TEST

START_TEST(reads_each_version_and_spelling)
{
    const char *dict = "{ \"shape\":(1L,2L),\"fortran_order\":False,\n\"descr\":\"<f4\"}  ";
    tg_tensor *x = tg_load(npy_file(_i, dict, types[0].elements));
    ASSERT_SHAPE(x, TG_FLOAT32, TG_DIMS(1, 2));
    ASSERT_EXACTLY(x, 1.5, -2);
}
END_TEST

START_TEST(reads_fortran_order)
{
    struct bytes counting = BYTES("\0\1\2\3\4\5\6\7\10\11\12\13");
    tg_tensor *x = tg_load(file_with("|i1", "True", "(2, 3, 2)", counting));
    ASSERT_SHAPE(x, TG_INT32, TG_DIMS(2, 3, 2));
    ASSERT_EXACTLY(x, 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11);
    ASSERT_SHAPE(tg_load(file_with("<f4", "True", "(3, 0, 2)", (struct bytes){0})), TG_FLOAT32,
                 TG_DIMS(3, 0, 2));
}
END_TEST

START_TEST(reads_strings)
{
    assert_strings(tg_load(file_with("|S2", "True", "(2, 2)", (struct bytes)BYTES("a\0bc\0\0de"))), "a||bc|de");
    assert_strings(tg_load(file_with(">U1", "False", "(2,)", (struct bytes)BYTES("\0\1\xF6\0\0\0\0z"))),
                   "\U0001F600|z");
}
END_TEST

static const struct {
    const char *descr, *shape;
    struct bytes elements;
    const char *cause;
} bad_arrays[] = {
    {"|O", "(1,)", BYTES(""), "pickled"},
    {"<M8[ns]", "()", BYTES("12345678"), "no dtype here for NumPy's '<M8[ns]'"},
    {"<f16", "(0,)", BYTES(""), "'<f16'"},
    {"", "()", BYTES(""), "no dtype"},
    {"<U0", "(99999999999,)", BYTES(""), "no dtype"},
    {"<f4", "(2,)", BYTES("1234567"), "cut short: shape [2] needs 8 bytes, but 7"},
    {"<f4", "(2,)", BYTES("123456789"), "too long"},
    {"<f8", "(10000, 10000)", BYTES("1"), "cut short"},
    {"<f8", "(0, 4294967296, 4294967296)", BYTES(""), "too many elements"},
    {"<f8", "(99999999999999999999999,)", BYTES(""), "not a dict"},
    {"<f4", "(-1,)", BYTES(""), "not a dict"},
    {"|u1", "(1,1,1,1,1,1,1,1,1,1)", BYTES("1"), "more than 8 axes"},
    {"<u8", "()", BYTES("\0\0\0\0\0\0\0\x80"), "too large for int64"},
    {"<U1", "()", BYTES("\0\xD8\0\0"), "string 0 is not valid text"},
    {"|S3", "()", BYTES("a\0b"), "holds a NUL"},
};

START_TEST(refuses_bad_arrays)
{
    tg_set_memory_limit(1 << 20); /* a header alone must not make it allocate */
    const char *path = file_with(bad_arrays[_i].descr, "False", bad_arrays[_i].shape, bad_arrays[_i].elements);
    ASSERT_NULL_WITH(tg_load(path), TG_ERROR_FORMAT, bad_arrays[_i].cause);
    tg_set_memory_limit(SIZE_MAX);
}
END_TEST

START_TEST(refuses_bad_headers)
{
    struct bytes none = {0};
    const char *dicts[] = {"", "{}", "{'descr", "{'descr': '<f4', 'descr': '<f4', 'shape': ()}",
                           "{'descr': '<f4', 'fortran_order': False, 'shape': (0,)} x"};
    for (int i = 0; i < COUNT(dicts); i++)
        ASSERT_NULL_WITH(tg_load(npy_file(1, dicts[i], none)), TG_ERROR_FORMAT, "not a dict");
    ASSERT_NULL_WITH(tg_load(npy_file(1, "{'descr': [('a', '<f4')]}", none)), TG_ERROR_FORMAT, "structured");
    ASSERT_NULL_WITH(tg_load(npy_file(4, "{}", none)), TG_ERROR_FORMAT, "version 4.0");
    ASSERT_NULL_WITH(tg_load(FILE_OF("\x93NUMPY\2\0\xFF\xFF\xFF\xFF{")), TG_ERROR_FORMAT, "cut short");
    tg_file_limits limits = {.max_header_bytes = 10};
    ASSERT_NULL_WITH(tg_load_with(file_with("<f4", "False", "(0,)", none), &limits), TG_ERROR_FORMAT,
                     "max_header_bytes");
}
END_TEST

START_TEST(writes_what_numpy_writes)
{
    const char *path = scratch_path("x.npy");
    char expected[137] = "\x93NUMPY\1\0\x76";
    snprintf(expected + 10, 119, "%-117s\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }");
    memcpy(expected + 128, types[0].elements.at, 8);
    ASSERT_OK(tg_save(path, TG_VECTOR(1.5, -2)));
    struct bytes content = content_of(path);
    ck_assert_uint_eq(content.size, 136);
    ck_assert_mem_eq(content.at, expected, 136);
}
END_TEST

START_TEST(each_dtype_comes_back)
{
    const char *path = scratch_path("x.npy");
    tg_dtype dtype = (tg_dtype)_i;
    if (dtype == TG_BFLOAT16) {
        ASSERT_FAILS_WITH(tg_save(path, sample_of(dtype)), TG_ERROR_DTYPE, "tg_save_named");
        return;
    }
    tg_tensor *tensors[] = {sample_of(dtype), tg_ones(dtype, TG_NO_DIMS), tg_ones(dtype, TG_DIMS(2, 0)),
                            tg_ones(dtype, TG_DIMS(1, 2, 1, 1, 1, 1, 1, 3))};
    for (int i = 0; i < COUNT(tensors); i++) {
        ASSERT_OK(tg_save(path, tensors[i]));
        ASSERT_COPY(tg_load(path), tensors[i]);
    }
}
END_TEST

START_TEST(strings_come_back)
{
    const char *path = scratch_path("x.npy"), *texts[] = {"", "gr\u00F6\u00DFe", "\u732B", "\xFF"};
    ASSERT_OK(tg_save(path, tg_from_data(TG_STRING, TG_DIMS(3), texts)));
    ck_assert_ptr_nonnull(strstr(content_of(path).at + 10, "'<U5'"));
    assert_strings(tg_load(path), "|gr\u00F6\u00DFe|\u732B");
    ASSERT_FAILS_WITH(tg_save(path, tg_from_data(TG_STRING, TG_DIMS(4), texts)), TG_ERROR_ARGUMENT,
                      "string 3 of 'x' is not UTF-8");
}
END_TEST

START_TEST(saving_checks_its_arguments)
{
    const char *path = scratch_path("x.npy");
    ASSERT_FAILS_WITH(tg_save(path, NULL), TG_ERROR_ARGUMENT, "'x' passed to 'tg_save'");
    ASSERT_FAILS_WITH(tg_save(NULL, TG_VECTOR(1)), TG_ERROR_ARGUMENT, "'path' passed to 'tg_save'");
    ASSERT_FAILS_WITH(tg_save(path, tg_quantize(TG_VECTOR(1), TG_QINT8, 1, 0)), TG_ERROR_DTYPE, "qint8");
    ck_assert_int_eq(count_scratch_files(), 0);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(reads_each_type, types);
    tcase_add_test(cases, swaps_the_parts_of_a_complex_number_separately);
    tcase_add_loop_test(cases, reads_each_version_and_spelling, 1, 4);
    tcase_add_test(cases, reads_fortran_order);
    tcase_add_test(cases, reads_strings);
    ADD_FOR_ROWS(refuses_bad_arrays, bad_arrays);
    tcase_add_test(cases, refuses_bad_headers);
    tcase_add_test(cases, writes_what_numpy_writes);
    tcase_add_loop_test(cases, each_dtype_comes_back, TG_FLOAT32, TG_BOOL + 1);
    tcase_add_test(cases, strings_come_back);
    tcase_add_test(cases, saving_checks_its_arguments);
}
