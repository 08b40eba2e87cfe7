/* What runs the files that the tests save: our own loader, or under ./dev interop, ONNX Runtime. */
#ifndef TAPEGRAD_TESTS_EXTRAS_ONNX_RUNTIME_H
#define TAPEGRAD_TESTS_EXTRAS_ONNX_RUNTIME_H

#include <tapegrad/onnx.h>

/* One file is open at a time. Each failure leaves an error pending. */
tg_status open_saved(const char *path);
tg_status run_saved(tg_tensor *const *inputs, int input_count, tg_tensor **outputs, int output_count);
void close_saved(void);

#endif
