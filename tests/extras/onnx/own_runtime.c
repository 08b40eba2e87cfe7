#include "tests/extras/onnx/runtime.h"
#include "tests/helpers/support.h"

static tg_onnx *model;

tg_status open_saved(const char *path) { return (model = tg_onnx_load(path)) ? TG_OK : tg_error(); }

tg_status run_saved(tg_tensor *const *inputs, int input_count, tg_tensor **outputs, int output_count)
{
    ck_assert(tg_onnx_input_count(model) == input_count && tg_onnx_output_count(model) == output_count);
    return tg_onnx_run(model, inputs, outputs);
}

void close_saved(void) { tg_onnx_free(model); }
