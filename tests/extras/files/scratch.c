#include "tests/extras/files/scratch.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

static char directory[PATH_MAX / 2];

static int visit_files(bool removes)
{
    DIR *listing = opendir(directory);
    int count = 0;
    for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        if (removes) remove(scratch_path(entry->d_name));
        count++;
    }
    if (listing) closedir(listing);
    return count;
}

int count_scratch_files(void) { return visit_files(false); }

static void remove_directory(void)
{
    visit_files(true);
    rmdir(directory);
}

const char *scratch_path(const char *name)
{
    static char paths[4][PATH_MAX];
    static int next;
    if (!*directory) {
        const char *parent = getenv("TMPDIR");
        snprintf(directory, sizeof directory, "%s/tapegrad-test-XXXXXX", parent ? parent : "/tmp");
        ck_assert_ptr_nonnull(mkdtemp(directory));
        ck_assert_int_eq(atexit(remove_directory), 0);
    }
    char *path = paths[next++ % COUNT(paths)];
    snprintf(path, PATH_MAX, "%s/%s", directory, name);
    return path;
}

static const char *file_of_parts(const struct bytes *parts, int count)
{
    const char *path = scratch_path("input");
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    for (int i = 0; i < count; i++)
        if (parts[i].size) fwrite(parts[i].at, 1, parts[i].size, file);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const char *file_of(struct bytes content) { return file_of_parts(&content, 1); }

const char *text_file(const char *text) { return file_of((struct bytes){text, strlen(text)}); }

const char *gzipped_file_of(struct bytes content)
{
    const char *path = scratch_path("input");
    gzFile file = gzopen(path, "wb");
    gzwrite(file, content.at, (unsigned)content.size);
    ck_assert_int_eq(gzclose(file), Z_OK);
    return path;
}

const char *npy_file(int version, const char *dict, struct bytes elements)
{
    size_t length = strlen(dict);
    const char numbers[] = {(char)version, 0};
    struct bytes parts[] = {BYTES("\x93NUMPY"),
                            {numbers, 2},
                            {(const char *)&length, version == 1 ? 2 : 4},
                            {dict, length},
                            elements};
    return file_of_parts(parts, COUNT(parts));
}

const char *safetensors_file(const char *json, struct bytes data)
{
    uint64_t length = strlen(json);
    struct bytes parts[] = {{(const char *)&length, 8}, {json, strlen(json)}, data};
    return file_of_parts(parts, COUNT(parts));
}

struct bytes content_of(const char *path)
{
    static char content[1 << 16];
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    size_t size = fread(content, 1, sizeof content, file);
    fclose(file);
    return (struct bytes){content, size};
}

tg_tensor *sample_of(tg_dtype dtype)
{
    const double parts[] = {0, -1, 1.5, 2, 3, -0.25, 40, 5, 100, 6, 7, 8};
    tg_tensor *numbers = tg_from_data(TG_COMPLEX128, TG_DIMS(2, 3), parts);
    if (dtype == TG_COMPLEX64 || dtype == TG_COMPLEX128) return tg_cast(numbers, dtype);
    return tg_cast(tg_real(numbers), dtype);
}

void assert_strings(tg_tensor *x, const char *expected)
{
    ck_assert_msg(tg_dtype_of(x) == TG_STRING, "no strings: %s", tg_error_message());
    const char *const *texts = tg_data(x);
    char joined[512] = "";
    for (int64_t i = 0; i < tg_size(x); i++) {
        size_t used = strlen(joined);
        snprintf(joined + used, sizeof joined - used, "%s%s", i ? "|" : "", texts[i]);
    }
    ck_assert_str_eq(joined, expected);
}
