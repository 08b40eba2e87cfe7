/* The IDX reader, and gzip under it. */
#include "tests/fuzz/input_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return load_input(data, size, 0); }
