#include <unistd.h>

#include "tests/extras/files/scratch.h"

#define ENTRY(name, dtype, shape, range) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" range "]}"
#define METADATA(members) "\"__metadata__\":{" members "}"

static const char *sample_file(void)
{
    return safetensors_file(
        "{" ENTRY("w", "BF16", "1,2", "0,4") "," METADATA("\"z\":\"\\u00e9[\\\"\",\"a\":\"\"") "," ENTRY(
            "b", "I8", "", "4,5") "," ENTRY("tiny", "F8_E4M3", "1", "5,6") "} ",
        (struct bytes)BYTES("\xC0\x3F\0\xC0\xFD\0"));
}

START_TEST(lists_and_fetches)
{
    tg_safetensors *file = tg_safetensors_open(sample_file());
    ck_assert_int_eq(tg_safetensors_count(file), 3);
    ck_assert_str_eq(tg_safetensors_name(file, 0), "b");
    ck_assert_str_eq(tg_safetensors_name(file, 2), "w");
    ck_assert(tg_safetensors_has(file, "w") && !tg_safetensors_has(file, "__metadata__"));
    tg_tensor *w = tg_safetensors_load(file, "w"), *b = tg_safetensors_load(file, "b");
    ASSERT_SHAPE(w, TG_BFLOAT16, TG_DIMS(1, 2));
    ASSERT_SHAPE(w, tg_safetensors_dtype(file, "w"), tg_safetensors_shape(file, "w"));
    ASSERT_NULL_WITH(tg_safetensors_load(file, "tiny"), TG_ERROR_FORMAT, "'tiny' is F8_E4M3");

    ck_assert_int_eq(tg_safetensors_metadata_count(file), 2);
    ck_assert_str_eq(tg_safetensors_metadata_key(file, 0), "z");
    ck_assert_str_eq(tg_safetensors_metadata(file, "z"), "\u00E9[\"");
    ck_assert_ptr_null(tg_safetensors_metadata(file, "absent"));
    tg_safetensors_close(file);
    ASSERT_EXACTLY(w, 1.5, -2);
    ASSERT_SHAPE(b, TG_INT32, TG_NO_DIMS);
    ASSERT_EXACTLY(b, -3);
}
END_TEST

START_TEST(reads_a_gzipped_file)
{
    ASSERT_EXACTLY(tg_load_named(gzipped_file_of(content_of(sample_file())), "w"), 1.5, -2);
}
END_TEST

/* These lengths, as the first bytes of a file, are also how a pickle, gzip and IDX start. */
START_TEST(a_header_of_any_length_is_known)
{
    static char json[0x88B1F + 1];
    const int lengths[] = {0x280, 0x8B1F, 0x80000, 0x88B1F};
    snprintf(json, sizeof json, "%-*s", lengths[_i], "{" ENTRY("x", "U8", "", "0,1") "}");
    ASSERT_EXACTLY(tg_load_named(safetensors_file(json, (struct bytes)BYTES("\7")), "x"), 7);
}
END_TEST

START_TEST(writes_the_format_widest_first)
{
    const char *path = scratch_path("saved"), *names[] = {"flag", "x"}, *key = "k", *value = "v";
    tg_tensor *tensors[] = {tg_ones(TG_BOOL, TG_NO_DIMS), TG_VECTOR(1.5)};
    ASSERT_OK(tg_save_named_with(path, names, tensors, 2, &key, &value, 1));
    struct bytes expected = BYTES("\x88\0\0\0\0\0\0\0{" METADATA("\"k\":\"v\"") "," ENTRY(
        "x", "F32", "1", "0,4") "," ENTRY("flag", "BOOL", "", "4,5") "} \0\0\xC0\x3F\1");
    struct bytes content = content_of(path);
    ck_assert_uint_eq(content.size, expected.size);
    ck_assert_mem_eq(content.at, expected.at, expected.size);
}
END_TEST

START_TEST(each_dtype_comes_back)
{
    const char *path = scratch_path("saved"), *names[] = {"matrix", "", "\"\u732B\"\n"};
    tg_dtype dtype = (tg_dtype)_i;
    tg_tensor *tensors[] = {sample_of(dtype), tg_ones(dtype, TG_DIMS(0, 2)), tg_ones(dtype, TG_NO_DIMS)};
    if (dtype == TG_COMPLEX128) {
        ASSERT_FAILS_WITH(tg_save_named(path, names, tensors, 3), TG_ERROR_DTYPE, "'matrix' is a complex128");
        return;
    }
    ASSERT_OK(tg_save_named(path, names, tensors, 3));
    for (int i = 0; i < 3; i++) ASSERT_COPY(tg_load_named(path, names[i]), tensors[i]);
}
END_TEST

START_TEST(quantized_tensors_keep_scale_and_offset)
{
    const char *path = scratch_path("saved"), *name = "q";
    int offset = _i == TG_QINT16 ? 0 : 7, loaded_offset = -1;
    double scale = 0;
    tg_tensor *x = tg_quantize(TG_VECTOR(-0.5, 3), (tg_dtype)_i, 0.1, offset);
    ASSERT_OK(tg_save_named(path, &name, &x, 1));
    tg_safetensors *file = tg_safetensors_open(path);
    tg_tensor *loaded = tg_safetensors_load(file, name);
    ck_assert_int_eq(tg_safetensors_metadata_count(file), 0);
    tg_safetensors_close(file);
    ASSERT_COPY(loaded, x);
    ASSERT_OK(tg_quantization_of(loaded, &scale, &loaded_offset));
    ck_assert(scale == (double)0.1f && loaded_offset == offset);
}
END_TEST

START_TEST(escapes_are_decoded_and_space_is_ignored)
{
    const char *path =
        safetensors_file("{ \"__metadata__\" : { \"k\\u00e9\\/\" : \"\\ud83d\\ude00\\u732B\\t\\\"\\u0001\" } "
                         ",\r\n \"x\" : { \"more\" : [ true , "
                         "false , null , -1.5e3 , { } ] , \"shape\" : [ 1e0 ] , \"dtype\" : \"U8\" , "
                         "\"data_offsets\" : [ 0 , 1 ] } } ",
                         (struct bytes)BYTES("\7"));
    const char *key = "k\u00E9/", *text = "\U0001F600\u732B\t\"\1", *name = "x";
    for (int turn = 0; turn < 2; turn++) {
        tg_safetensors *file = tg_safetensors_open(path);
        tg_tensor *x = tg_safetensors_load(file, name);
        ASSERT_EXACTLY(x, 7);
        ck_assert_str_eq(tg_safetensors_metadata(file, key), text);
        tg_safetensors_close(file);
        ASSERT_OK(tg_save_named_with(path, &name, &x, 1, &key, &text, 1));
    }
}
END_TEST

START_TEST(a_path_is_utf8_and_a_second_save_replaces_the_first)
{
    const char *path = scratch_path("\u732B \u00E9\U0001F600.npy");
    int others = count_scratch_files();
    ASSERT_OK(tg_save(path, TG_VECTOR(1, 2, 3)));
    ASSERT_OK(tg_save(path, TG_VECTOR(0x1.14141ap0))); /* whose bytes end a line */
    ASSERT_EXACTLY(tg_load(path), 0x1.14141ap0);
    ck_assert_int_eq(count_scratch_files(), others + 1);
    ASSERT_NULL_WITH(tg_load(scratch_path("\u72AC \u00E9\U0001F600.npy")), TG_ERROR_FILE, "No such file");
}
END_TEST

START_TEST(a_file_may_hold_nothing)
{
    const char *path = scratch_path("saved");
    ASSERT_OK(tg_save_named(path, NULL, NULL, 0));
    tg_safetensors *file = tg_safetensors_open(path);
    ck_assert_int_eq(tg_safetensors_count(file), 0);
    ck_assert_ptr_null(tg_safetensors_metadata(file, "k"));
    tg_safetensors_close(file);
}
END_TEST

#define QUANTIZED(text) \
    "{" METADATA("\"tapegrad.quantization.x\":\"" text "\"") "," ENTRY("x", "I8", "4", "0,4") "}"

/* Each is followed by four bytes. */
static const struct {
    const char *json, *cause;
} damaged[] = {
    {"{\"x\":", "not valid JSON"},
    {"{\"x", "not valid JSON"},
    {"{\"x\":1,}", "not valid JSON at its byte 7"},
    {"{\"x\":[1 2]}", "not valid JSON at its byte 8"},
    {"{\"x\":0x1}", "not valid JSON"},
    {"{} 1", "not valid JSON"},
    {"{\"\\q\":1}", "not valid JSON"},
    {"{\"\\u12\":1}", "not valid JSON"},
    {"{\"\\ud83dx\":1}", "not valid JSON"},
    {"{\"a\\u0000b\":1}", "not valid JSON"},
    {"{\"\xC0\x80\":1}", "not UTF-8"},
    {"{\"\xED\xA0\x80\":1}", "not UTF-8"},
    {"{\"x\":{\"dtype\":[]}}", "'x' has no dtype"},
    {"{" ENTRY("x", "F32", "[1]", "0,4") "}", "shape of tensor 'x'"},
    {"{" ENTRY("x", "F32", "", "0,4") "," ENTRY("x", "F32", "0", "4,4") "}", "duplicate"},
    {"{\"x\":[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]}", "max_nesting"},
    {"{\"x\":1}", "'x' has no dtype"},
    {"{" ENTRY("x", "F32", "-1", "0,4") "}", "shape of tensor 'x'"},
    {"{" ENTRY("x", "F32", "1.5", "0,4") "}", "shape of tensor 'x'"},
    {"{" ENTRY("\xFF", "F32", "", "0,4") "}", "not UTF-8"},
    {"{" ENTRY("x", "F32", "1", "4,0") "}", "data_offsets"},
    {"{" ENTRY("x", "F32", "2", "0,4") "}", "wrong for F32 [2]"},
    {"{" ENTRY("x", "F32", "4611686018427387905", "0,4") "}", "wrong for F32"},
    {"{" ENTRY("x", "U8", "1000000000000", "0,1000000000000") "}", "cut short"},
    {"{" ENTRY("x", "U8", "3", "0,3") "}", "too long"},
    {"{" ENTRY("x", "U8", "3", "1,4") "}", "follows a gap"},
    {"{" ENTRY("x", "U8", "4", "0,4") "," ENTRY("y", "U8", "1", "3,4") "}", "'y' overlaps"},
    {"{\"__metadata__\":[]," ENTRY("x", "F32", "", "0,4") "}", "not a JSON object"},
    {"{" METADATA("\"k\":1") "," ENTRY("x", "F32", "", "0,4") "}", "'k' is not a string"},
    {QUANTIZED("qint16 1 0"), "no dtype, scale and offset"},
    {QUANTIZED("qint8 1"), "no dtype, scale and offset"},
    {QUANTIZED("qint8 -1 0"), "no dtype, scale and offset"},
    {QUANTIZED("qint8 1 300"), "no dtype, scale and offset"},
};

START_TEST(refuses_damaged_headers)
{
    const char *path = safetensors_file(damaged[_i].json, (struct bytes)BYTES("1234"));
    ASSERT_NULL_WITH(tg_safetensors_open(path), TG_ERROR_FORMAT, damaged[_i].cause);
}
END_TEST

START_TEST(limits_can_be_moved)
{
    const char *path = safetensors_file("{\"x\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0],"
                                        "\"more\":[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]}}",
                                        (struct bytes){0});
    tg_file_limits limits = {.max_nesting = 18};
    tg_safetensors *file = tg_safetensors_open_with(path, &limits);
    ck_assert_int_eq(tg_safetensors_count(file), 1);
    tg_safetensors_close(file);
    limits.max_header_bytes = 16;
    ASSERT_NULL_WITH(tg_safetensors_open_with(path, &limits), TG_ERROR_FORMAT, "max_header_bytes");
}
END_TEST

START_TEST(a_file_that_shrinks_while_open_is_an_error)
{
    const char *path = sample_file();
    tg_safetensors *file = tg_safetensors_open(path);
    ck_assert_int_eq(truncate(path, 8), 0);
    ASSERT_NULL_WITH(tg_safetensors_load(file, "w"), TG_ERROR_FORMAT, "cut short after it was opened");
    tg_safetensors_close(file);
}
END_TEST

START_TEST(reading_checks_its_arguments)
{
    tg_safetensors *closed = tg_safetensors_open(sample_file());
    tg_safetensors_close(closed);
    tg_safetensors *file = tg_safetensors_open(sample_file());
    tg_safetensors_close(closed);
    tg_safetensors_close(NULL);
    ASSERT_NULL_WITH(tg_safetensors_load(closed, "w"), TG_ERROR_ARGUMENT, "it is closed");
    ASSERT_NULL_WITH(tg_safetensors_load(NULL, "w"), TG_ERROR_ARGUMENT,
                     "'file' passed to 'tg_safetensors_load'");
    ASSERT_NULL_WITH(tg_safetensors_load(tg_safetensors_open(scratch_path("absent")), "w"), TG_ERROR_FILE,
                     "absent");
    ASSERT_NULL_WITH(tg_safetensors_load(file, NULL), TG_ERROR_ARGUMENT, "'name'");
    ASSERT_NULL_WITH(tg_safetensors_name(file, 3), TG_ERROR_ARGUMENT, "index 3");
    ASSERT_NULL_WITH(tg_safetensors_metadata_key(file, -1), TG_ERROR_ARGUMENT, "index -1");
    ASSERT_NULL_WITH(tg_safetensors_metadata(file, NULL), TG_ERROR_ARGUMENT, "'key'");
    ASSERT_NULL_WITH(tg_load_named(NULL, "w"), TG_ERROR_ARGUMENT, "'path'");
    ck_assert_int_eq(tg_safetensors_shape(file, "v").count, -2);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "no tensor named 'v'");
    tg_safetensors_close(file);
}
END_TEST

START_TEST(saving_checks_its_arguments)
{
    const char *path = scratch_path("saved");
    const char *same[] = {"x", "x"}, *none = NULL, *reserved = "__metadata__", *broken = "\xFF";
    const char *ours = "tapegrad.anything";
    tg_tensor *xs[] = {TG_VECTOR(1), TG_VECTOR(2), NULL};
    ASSERT_FAILS_WITH(tg_save_named(path, same, xs, 2), TG_ERROR_ARGUMENT, "'x' is given twice");
    ASSERT_FAILS_WITH(tg_save_named(path, same, xs + 2, 1), TG_ERROR_ARGUMENT, "must be a Tensor");
    ASSERT_FAILS_WITH(tg_save_named(path, same, xs, -1), TG_ERROR_ARGUMENT, "negative");
    ASSERT_FAILS_WITH(tg_save_named(path, &none, xs, 1), TG_ERROR_ARGUMENT, "'names'");
    ASSERT_FAILS_WITH(tg_save_named(path, &reserved, xs, 1), TG_ERROR_ARGUMENT, "reserved");
    ASSERT_FAILS_WITH(tg_save_named(path, &broken, xs, 1), TG_ERROR_ARGUMENT, "not UTF-8");
    ASSERT_FAILS_WITH(tg_save_named_with(path, same, xs, 1, same, same, 2), TG_ERROR_ARGUMENT, "twice");
    ASSERT_FAILS_WITH(tg_save_named_with(path, same, xs, 1, &ours, same, 1), TG_ERROR_ARGUMENT, "reserved");
    ASSERT_FAILS_WITH(tg_save_named_with(path, same, xs, 1, same, &broken, 1), TG_ERROR_ARGUMENT, "not UTF-8");
    ASSERT_FAILS_WITH(tg_save_named_with(path, same, xs, 1, same, &none, 1), TG_ERROR_ARGUMENT,
                      "metadata_values");
    ck_assert_int_eq(count_scratch_files(), 0);
}
END_TEST

START_TEST(a_tensor_that_cannot_be_held_leaves_the_rest)
{
    const char *path =
        safetensors_file("{" ENTRY("deep", "U8", "1,1,1,1,1,1,1,1,1", "0,1") "," ENTRY(
                             "vast", "U8", "0,4611686018427387904", "1,1") "," ENTRY("x", "U8", "", "1,2") "}",
                         (struct bytes)BYTES("\1\2"));
    ASSERT_EXACTLY(tg_load_named(path, "x"), 2);
    ASSERT_NULL_WITH(tg_load_named(path, "deep"), TG_ERROR_FORMAT, "too many axes");
    ASSERT_NULL_WITH(tg_load_named(path, "vast"), TG_ERROR_FORMAT, "too long an axis");
}
END_TEST

START_TEST(a_header_of_any_length_that_we_write_is_read)
{
    static char text[(16 << 20) + 2];
    const char *path = scratch_path("saved"), *name = "x", *value = memset(text, 'v', sizeof text - 1);
    tg_tensor *x = TG_VECTOR(7);
    ASSERT_OK(tg_save_named_with(path, &name, &x, 1, &name, &value, 1));
    ASSERT_EXACTLY(tg_load_named(path, name), 7);
}
END_TEST

START_TEST(a_hostile_header_is_refused_before_it_is_held)
{
    static char json[6 << 20] = "{\"x\":[";
    for (size_t i = strlen(json); i < sizeof json - 1; i++) json[i] = "0,"[i % 2];
    const char *path = _i ? safetensors_file(json, (struct bytes){0}) : FILE_OF("\1\0\0\x10\0\0\0\0{");
    if (!_i) ck_assert_int_eq(truncate(path, 1 << 29), 0);
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    ASSERT_NULL_WITH(tg_safetensors_open(path), TG_ERROR_FORMAT, _i ? "too many values" : "zero byte");
    ck_assert_uint_le(metered.peak, 1 << 16);
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, lists_and_fetches);
    tcase_add_test(cases, reads_a_gzipped_file);
    tcase_add_loop_test(cases, a_header_of_any_length_is_known, 0, 4);
    tcase_add_test(cases, writes_the_format_widest_first);
    tcase_add_loop_test(cases, each_dtype_comes_back, TG_FLOAT32, TG_BOOL + 1);
    tcase_add_loop_test(cases, quantized_tensors_keep_scale_and_offset, TG_QUINT8, TG_QINT16 + 1);
    tcase_add_test(cases, escapes_are_decoded_and_space_is_ignored);
    tcase_add_test(cases, a_path_is_utf8_and_a_second_save_replaces_the_first);
    tcase_add_test(cases, a_file_may_hold_nothing);
    ADD_FOR_ROWS(refuses_damaged_headers, damaged);
    tcase_add_test(cases, limits_can_be_moved);
    tcase_add_test(cases, a_file_that_shrinks_while_open_is_an_error);
    tcase_add_test(cases, reading_checks_its_arguments);
    tcase_add_test(cases, saving_checks_its_arguments);
    tcase_add_test(cases, a_tensor_that_cannot_be_held_leaves_the_rest);
    tcase_add_test(cases, a_header_of_any_length_that_we_write_is_read);
    tcase_add_loop_test(cases, a_hostile_header_is_refused_before_it_is_held, 0, 2);
}
