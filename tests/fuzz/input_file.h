/* What the targets for file formats share. */
#ifndef TAPEGRAD_TESTS_FUZZ_INPUT_FILE_H
#define TAPEGRAD_TESTS_FUZZ_INPUT_FILE_H

#include <stdlib.h>
#include <sys/mman.h>
#include <tapegrad.h>
#include <unistd.h>

#include "runtime/tensors/shape.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const tg_file_limits small_limits = {.max_decompressed_bytes = 1 << 20};

static inline void require(bool condition)
{
    if (!condition) abort();
}

/* Begins a scope, and gives the path of a file in memory that holds the input. */
static inline const char *begin_input(const uint8_t *data, size_t size)
{
    static int descriptor;
    static char path[32];
    if (!*path) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    }
    require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size);
    tg_set_memory_limit(64 << 20); /* only a header that was believed unchecked reaches this */
    tg_scope_begin();
    return path;
}

/* A call either works, or blames the file. */
static inline bool worked(bool has_result)
{
    require(tg_error() == (has_result ? TG_OK : TG_ERROR_FORMAT));
    tg_error_clear();
    return has_result;
}

static inline int end_input(void)
{
    tg_scope_end();
    require(tg_live_tensors() == 0 && tg_live_bytes() == 0);
    return 0;
}

/* The whole of a target for a format that tg_load reads. Inputs without its magic are left to the others. */
static inline int load_input(const uint8_t *data, size_t size, uint8_t first_byte)
{
    enum { GZIP_FIRST_BYTE = 0x1F };
    if (size > 0 && data[0] != first_byte && data[0] != GZIP_FIRST_BYTE) return 0;
    worked(tg_load_with(begin_input(data, size), &small_limits) != NULL);
    return end_input();
}

/* The same for named tensors. What is loaded must be what was listed. */
static inline int load_named_input(const uint8_t *data, size_t size)
{
    tg_safetensors *file = tg_safetensors_open_with(begin_input(data, size), &small_limits);
    if (!worked(file != NULL)) return end_input();
    for (int i = 0; i < tg_safetensors_count(file); i++) {
        const char *name = tg_safetensors_name(file, i);
        tg_tensor *x = tg_safetensors_load(file, name);
        if (!worked(x != NULL)) continue;
        tg_dims listed = tg_safetensors_shape(file, name), loaded = tg_shape(x);
        require(same_shape(&listed, &loaded) && tg_dtype_of(x) == tg_safetensors_dtype(file, name));
    }
    for (int i = 0; i < tg_safetensors_metadata_count(file); i++)
        require(tg_safetensors_metadata(file, tg_safetensors_metadata_key(file, i)) != NULL);
    tg_safetensors_close(file);
    return end_input();
}

#endif
