/* The .npz reader. */
#include "tests/fuzz/input_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return load_named_input(data, size); }
