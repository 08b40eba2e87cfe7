/* IDX, gzip, pipes, and telling formats apart. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/extras/files/scratch.h"

static const struct {
    struct bytes content;
    tg_dtype dtype;
    double value;
} idx_files[] = {
    {BYTES("\0\0\x08\1\0\0\0\1\xFE"), TG_UINT8, 254},
    {BYTES("\0\0\x09\1\0\0\0\1\xFE"), TG_INT32, -2},
    {BYTES("\0\0\x0B\1\0\0\0\1\xFE\0"), TG_INT32, -512},
    {BYTES("\0\0\x0C\1\0\0\0\1\0\1\0\2"), TG_INT32, 65538},
    {BYTES("\0\0\x0D\1\0\0\0\1\x3F\xC0\0\0"), TG_FLOAT32, 1.5},
    {BYTES("\0\0\x0E\1\0\0\0\1\xC0\0\0\0\0\0\0\0"), TG_FLOAT64, -2},
};

START_TEST(reads_idx_gzipped_or_not)
{
    tg_tensor *x = tg_load(file_of(idx_files[_i].content));
    ASSERT_SHAPE(x, idx_files[_i].dtype, TG_DIMS(1));
    ASSERT_EXACTLY(x, idx_files[_i].value);
    ASSERT_COPY(tg_load(gzipped_file_of(idx_files[_i].content)), x);
}
END_TEST

START_TEST(reads_idx_images)
{
    tg_tensor *x = tg_load(FILE_OF("\0\0\x08\3\0\0\0\1\0\0\0\2\0\0\0\3\1\2\3\4\5\6"));
    ASSERT_SHAPE(x, TG_UINT8, TG_DIMS(1, 2, 3));
    ASSERT_EXACTLY(x, 1, 2, 3, 4, 5, 6);
}
END_TEST

static const struct {
    struct bytes content;
    const char *cause;
} refused[] = {
    {BYTES(""), "input: the file is empty"},
    {BYTES("\0\0\x0A\0"), "no element type 0x0A"},
    {BYTES("\0\0\x08\x09"), "9 axes"},
    {BYTES("\0\0\x08"), "cut short"},
    {BYTES("\0\0\x08\2\0\0\0\1"), "cut short"},
    {BYTES("\0\0\x08\1\xFF\xFF\xFF\xFF\1"),
     sizeof(void *) == 8 ? "needs 4294967295 bytes" : "too many elements"},
    {BYTES("PK\3\4 arr_0.npy"), "tg_load_named reads .npz and .pt"},
    {BYTES("\x80\2\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19."), "a PyTorch file"},
    {BYTES("\x80\4}."), "a pickle that torch.save did not write"},
    {BYTES("GGUF\3\0\0\0"), "a GGUF file"},
    {BYTES("\x08\x09\x12\7pytorch\0"), "an ONNX model"},
    {BYTES("\2\0\0\0\0\0\0\0{}"), "tg_load_named"},
    {BYTES("\x89PNG\r\n\x1A\n\0\0"), "line 3 has a zero byte"},
    {BYTES("\x1F\x8B\x08\0\0\0\0\0\0\3\xFF\xFF"), "gzip data is damaged: invalid block type"},
};

START_TEST(says_why_it_refuses)
{
    ASSERT_NULL_WITH(tg_load(file_of(refused[_i].content)), TG_ERROR_FORMAT, refused[_i].cause);
}
END_TEST

START_TEST(names_the_right_reader)
{
    const char *path = scratch_path("x.npy");
    tg_table table = {0};
    ASSERT_OK(tg_save(path, TG_VECTOR(1)));
    ASSERT_NULL_WITH(tg_load_named(path, "x"), TG_ERROR_FORMAT, "a .npy file, which tg_load reads");
    ASSERT_FAILS_WITH(tg_load_csv(path, NULL, &table), TG_ERROR_FORMAT, "a .npy file");
    ASSERT_NULL_WITH(tg_load_named(text_file("1,2"), "x"), TG_ERROR_FORMAT, "not a safetensors, .npz");
    ASSERT_NULL_WITH(tg_load_named(FILE_OF("PK\3\4 m/data.pkl"), "x"), TG_ERROR_FORMAT,
                     "zip archive is damaged");
}
END_TEST

START_TEST(reports_what_cannot_be_read)
{
    ASSERT_NULL_WITH(tg_load(NULL), TG_ERROR_ARGUMENT, "'path' passed to 'tg_load'");
    ASSERT_NULL_WITH(tg_load(scratch_path("absent")), TG_ERROR_FILE, "absent: No such file");
    ASSERT_NULL_WITH(tg_load(scratch_path(".")), TG_ERROR_FILE, "Is a directory");
}
END_TEST

START_TEST(reads_every_gzip_member_and_checks_it)
{
    char twice[128];
    struct bytes member = content_of(gzipped_file_of((struct bytes)BYTES("1,2\n")));
    memcpy(mempcpy(twice, member.at, member.size), member.at, member.size);
    ASSERT_EXACTLY(tg_load(file_of((struct bytes){twice, 2 * member.size})), 1, 2, 1, 2);
    for (size_t size = 9; size < 2 * member.size; size++)
        if (size != member.size)
            ASSERT_NULL_WITH(tg_load(file_of((struct bytes){twice, size})), TG_ERROR_FORMAT, "cut short");
    memset(twice + member.size, 0, member.size);
    ASSERT_EXACTLY(tg_load(file_of((struct bytes){twice, 2 * member.size})), 1, 2);
    twice[2 * member.size - 1] = 1;
    ASSERT_NULL_WITH(tg_load(file_of((struct bytes){twice, 2 * member.size})), TG_ERROR_FORMAT, "damaged");
    twice[member.size - 8] ^= 1;
    ASSERT_NULL_WITH(tg_load(file_of((struct bytes){twice, member.size})), TG_ERROR_FORMAT, "data check");
}
END_TEST

START_TEST(limits_what_gzip_expands_to)
{
    static char content[8 + (3 << 20)] = "\0\0\x08\1\0\x30";
    const char *path = gzipped_file_of((struct bytes){content, sizeof content});
    tg_file_limits limits = {.max_decompressed_bytes = sizeof content - 1};
    ASSERT_NULL_WITH(tg_load_with(path, &limits), TG_ERROR_FORMAT, "max_decompressed_bytes");
    limits.max_decompressed_bytes++;
    ASSERT_SHAPE(tg_load_with(path, &limits), TG_UINT8, TG_DIMS(3 << 20));
}
END_TEST

static tg_tensor *load_from_pipe(const char *text, size_t limit)
{
    int ends[2];
    char path[32];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], text, strlen(text)), strlen(text));
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    tg_tensor *x = tg_load_with(path, &(tg_file_limits){.max_decompressed_bytes = limit});
    close(ends[0]);
    return x;
}

START_TEST(reads_a_pipe)
{
    ASSERT_EXACTLY(load_from_pipe("a header that outgrows the first buffer,b\n1,2\n", 0), 1, 2);
    ASSERT_NULL_WITH(load_from_pipe("1,2\n", 3), TG_ERROR_FORMAT, "max_decompressed_bytes");
}
END_TEST

START_TEST(the_limit_on_gzip_bounds_the_memory_too)
{
    enum { LIMIT = (1 << 20) + 1, ZLIB_AND_FILE = 1 << 17 };
    static char content[8 << 20];
    const char *path = gzipped_file_of((struct bytes){content, sizeof content});
    tg_file_limits limits = {.max_decompressed_bytes = _i ? LIMIT : 100};
    tg_set_cache_limit(0);
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    ASSERT_NULL_WITH(tg_load_with(path, &limits), TG_ERROR_FORMAT, "max_decompressed_bytes");
    /* While the buffer grows, there are two. */
    ck_assert_uint_le(metered.peak, 2 * limits.max_decompressed_bytes + ZLIB_AND_FILE);
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(reads_idx_gzipped_or_not, idx_files);
    tcase_add_test(cases, reads_idx_images);
    ADD_FOR_ROWS(says_why_it_refuses, refused);
    tcase_add_test(cases, names_the_right_reader);
    tcase_add_test(cases, reports_what_cannot_be_read);
    tcase_add_test(cases, reads_every_gzip_member_and_checks_it);
    tcase_add_test(cases, limits_what_gzip_expands_to);
    tcase_add_test(cases, reads_a_pipe);
    tcase_add_loop_test(cases, the_limit_on_gzip_bounds_the_memory_too, 0, 2);
}
