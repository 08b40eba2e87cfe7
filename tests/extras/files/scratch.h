/* Files for one test case, in a directory of its own that is removed when the case's process exits. */
#ifndef TAPEGRAD_TESTS_EXTRAS_FILES_SCRATCH_H
#define TAPEGRAD_TESTS_EXTRAS_FILES_SCRATCH_H

#include <string.h>

#include "tests/helpers/support.h"

#define SEEDS SOURCE_ROOT "/tests/fuzz/seeds/"

struct bytes {
    const char *at;
    size_t size;
};

/* For a table's row, of a literal that may hold zeros. */
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }

/* A path in the directory. The last four stay valid. */
const char *scratch_path(const char *name);

/* How many files the directory holds. */
int count_scratch_files(void);

/* Each writes one file, always the same, and gives its path. */
const char *file_of(struct bytes content);
const char *gzipped_file_of(struct bytes content);
const char *text_file(const char *text);
const char *npy_file(int version, const char *dict, struct bytes elements);
const char *safetensors_file(const char *json, struct bytes data);
#define FILE_OF(literal) file_of((struct bytes)BYTES(literal))

/* Up to 64 KiB, valid until the next call. */
struct bytes content_of(const char *path);

/* A tensor of shape [2, 3] with no two elements alike, but for bool. */
tg_tensor *sample_of(tg_dtype dtype);

/* The strings of x, joined by '|', are the expected text. */
void assert_strings(tg_tensor *x, const char *expected);

#endif
