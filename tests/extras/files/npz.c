#include "extras/files/streams/archive.h"
#include "tests/extras/files/scratch.h"

/* As numpy.savez_compressed wrote it. */
#define COMPRESSED SEEDS "npz/compressed.npz"

START_TEST(reads_what_numpy_wrote)
{
    tg_safetensors *file = tg_safetensors_open(_i ? gzipped_file_of(content_of(COMPRESSED)) : COMPRESSED);
    ck_assert_int_eq(tg_safetensors_count(file), 3);
    tg_tensor *x = tg_safetensors_load(file, "fortran");
    ASSERT_EXACTLY(x, 0, 3, 1, 2, 4, 5);
    ASSERT_SHAPE(x, TG_FLOAT32, TG_DIMS(3, 2));
    ASSERT_SHAPE(x, tg_safetensors_dtype(file, "fortran"), tg_safetensors_shape(file, "fortran"));
    assert_strings(tg_safetensors_load(file, "words"), "a|bc");
    ASSERT_NULL_WITH(tg_safetensors_load(file, "objects"), TG_ERROR_FORMAT, "pickled Python objects");
    tg_safetensors_close(file);
}
END_TEST

START_TEST(each_dtype_comes_back)
{
    const char *path = scratch_path("saved.npz"), *names[] = {"a/b", "", "\u732B.npy"};
    tg_dtype dtype = (tg_dtype)_i;
    tg_tensor *tensors[] = {sample_of(dtype), tg_ones(dtype, TG_DIMS(0, 2)), tg_ones(dtype, TG_NO_DIMS)};
    if (dtype == TG_BFLOAT16) {
        ASSERT_FAILS_WITH(tg_save_named(path, names, tensors, 3), TG_ERROR_DTYPE, "'a/b' is a bfloat16");
        return;
    }
    ASSERT_OK(tg_save_named(path, names, tensors, 3));
    ck_assert_mem_eq(content_of(path).at, "PK\3\4", 4);
    for (int i = 0; i < 3; i++) ASSERT_COPY(tg_load_named(path, names[i]), tensors[i]);
}
END_TEST

START_TEST(refuses_what_the_format_cannot_hold)
{
    static char long_name[1 << 16];
    const char *path = scratch_path("saved.npz"), *name = "x";
    tg_tensor *x = TG_VECTOR(1);
    ASSERT_FAILS_WITH(tg_save_named_with(path, &name, &x, 1, &name, &name, 1), TG_ERROR_ARGUMENT, "metadata");
    ASSERT_FAILS_WITH(tg_save_named(path, NULL, NULL, 0), TG_ERROR_ARGUMENT, "at least one");
    name = memset(long_name, 'x', sizeof long_name - 1);
    ASSERT_FAILS_WITH(tg_save_named(path, &name, &x, 1), TG_ERROR_ARGUMENT, "too long");
    ck_assert_int_eq(count_scratch_files(), 0);
}
END_TEST

START_TEST(refuses_other_archives_and_those_past_the_limit)
{
    const char *path = scratch_path("input");
    ASSERT_OK(tgi_write_archive(path, &(struct new_member){"xl/workbook.xml", {{"<", 1}}}, 1, "test"));
    ASSERT_NULL_WITH(tg_safetensors_open(path), TG_ERROR_FORMAT, "holds 'xl/workbook.xml'");
    ASSERT_OK(tgi_write_archive(path, &(struct new_member){"x.npy", {{"some text", 9}}}, 1, "test"));
    ASSERT_NULL_WITH(tg_load_named(path, "x"), TG_ERROR_FORMAT, "not .npy");
    tg_file_limits limits = {.max_decompressed_bytes = 100};
    ASSERT_NULL_WITH(tg_safetensors_open_with(COMPRESSED, &limits), TG_ERROR_FORMAT, "max_decompressed_bytes");
}
END_TEST

START_TEST(no_damaged_byte_gives_other_values)
{
    static char bytes[1024];
    struct bytes whole = content_of(SEEDS "npz/stored.npz");
    for (size_t i = 0; i < whole.size; i++) {
        ((char *)memcpy(bytes, whole.at, whole.size))[i] ^= 0x10;
        tg_tensor *x = tg_load_named(file_of((struct bytes){bytes, whole.size}), "x");
        ck_assert(x || tg_error() == TG_ERROR_FORMAT || tg_error() == TG_ERROR_ARGUMENT);
        tg_error_clear();
        if (x) ASSERT_EXACTLY(x, 0, 1, 4, 3, 2, 5);
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, reads_what_numpy_wrote, 0, 2);
    tcase_add_loop_test(cases, each_dtype_comes_back, TG_FLOAT32, TG_BOOL + 1);
    tcase_add_test(cases, refuses_what_the_format_cannot_hold);
    tcase_add_test(cases, refuses_other_archives_and_those_past_the_limit);
    tcase_add_test(cases, no_damaged_byte_gives_other_values);
}
