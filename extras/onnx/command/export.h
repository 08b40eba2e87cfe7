/* A model as C, with its derivatives. */
#ifndef TAPEGRAD_EXTRAS_ONNX_COMMAND_EXPORT_H
#define TAPEGRAD_EXTRAS_ONNX_COMMAND_EXPORT_H

#include <tapegrad/onnx.h>

struct c_options {
    int order; /* of the highest derivative: 0, 1 or 2 */
    bool weights_file;
};

/* For inputs shaped like these. */
tg_status export_model(tg_onnx *model, tg_tensor *const *inputs, const char *folder, const char *name,
                       struct c_options options);

#endif
