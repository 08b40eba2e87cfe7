/* The ONNX loader, and then the operators of whatever it accepts. */
#include <tapegrad/onnx.h>

#include "tests/fuzz/input_file.h"

enum { MOST_PORTS = 8 };

/* A run may fail in any way, but must say so. */
static void run(tg_onnx *model)
{
    tg_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
    for (int i = 0; i < tg_onnx_input_count(model); i++) {
        tg_dims shape = tg_onnx_input_shape(model, i);
        if (shape.count < 0) shape = TG_DIMS(2, 3, 4, 5);
        for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = shape.at[axis] < 0 ? 2 : shape.at[axis];
        inputs[i] = tg_ones(tg_onnx_input_dtype(model, i), shape);
    }
    tg_status status = tg_onnx_run(model, inputs, outputs);
    require(status == tg_error());
    for (int i = 0; i < tg_onnx_output_count(model); i++)
        require(status ? !outputs[i] : tg_size(outputs[i]) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tg_onnx *model = tg_onnx_load(begin_input(data, size));
    require(model ? tg_error() == TG_OK : tg_error() == TG_ERROR_FORMAT || tg_error() == TG_ERROR_FILE);
    tg_set_memory_limit(1 << 20); /* which also bounds the work */
    if (model && tg_onnx_input_count(model) <= MOST_PORTS && tg_onnx_output_count(model) <= MOST_PORTS)
        run(model);
    tg_error_clear();
    tg_onnx_free(model);
    return end_input();
}
