/* A model from the arguments MODEL.onnx [PINNED_INPUT...], with each of its inputs from NAME.npy. */
#ifndef TAPEGRAD_TOOLS_ONNX_WITH_INPUTS_H
#define TAPEGRAD_TOOLS_ONNX_WITH_INPUTS_H

#include <stdlib.h>
#include <tapegrad.h>
#include <tapegrad/onnx.h>

enum { MOST_PORTS = 8 };

struct loaded {
    tg_onnx *model;
    tg_program *program;
    tg_tensor *inputs[MOST_PORTS];
};

static inline tg_status infer(tg_tensor *const *inputs, tg_tensor **outputs, void *model)
{
    return tg_onnx_run(model, inputs, outputs);
}

static inline tg_tensor *input_named(const char *name)
{
    char path[256];
    snprintf(path, sizeof path, "%s.npy", name);
    return tg_load(path);
}

static inline struct loaded load_or_exit(int argc, char **argv)
{
    if (argc < 2) exit(EXIT_FAILURE);
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    struct loaded self = {tg_onnx_load(argv[1])};
    for (int i = 2; i < argc; i++) tg_onnx_pin(self.model, argv[i], input_named(argv[i]));
    int count = tg_onnx_input_count(self.model), output_count = tg_onnx_output_count(self.model);
    if (count > MOST_PORTS || output_count > MOST_PORTS) exit(EXIT_FAILURE);
    for (int i = 0; i < count; i++) self.inputs[i] = input_named(tg_onnx_input_name(self.model, i));
    self.program = tg_compile(infer, self.model, count, output_count);
    return self;
}

static inline void unload(const struct loaded *self)
{
    tg_program_free(self->program);
    tg_onnx_free(self->model);
    tg_scope_end();
}

#endif
