/* The safetensors reader. What it loads must be what it listed. */
#include "tests/fuzz/input_file.h"

#include "runtime/tensors/shape.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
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
