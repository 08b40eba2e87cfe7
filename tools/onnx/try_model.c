/* try_model MODEL.onnx [PINNED_INPUT...]
 *
 * Reads each input from NAME.npy. Stacks the first output in results.npy: eager, compiled, and after a step of
 * tuning that lowers its first element, whose weights go to tuned.onnx. */
#include <stdlib.h>
#include <tapegrad.h>
#include <tapegrad/onnx.h>

enum { MOST_PORTS = 8 };

static tg_status infer(tg_tensor *const *inputs, tg_tensor **outputs, void *model)
{
    return tg_onnx_run(model, inputs, outputs);
}

static tg_tensor *input_named(const char *name)
{
    char path[256];
    snprintf(path, sizeof path, "%s.npy", name);
    return tg_load(path);
}

int main(int argc, char **argv)
{
    if (argc < 2) return EXIT_FAILURE;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_onnx *model = tg_onnx_load(argv[1]);
    for (int i = 2; i < argc; i++) tg_onnx_pin(model, argv[i], input_named(argv[i]));
    int count = tg_onnx_input_count(model);
    if (count > MOST_PORTS || tg_onnx_output_count(model) > MOST_PORTS) return EXIT_FAILURE;
    tg_tensor *inputs[MOST_PORTS], *outputs[3][MOST_PORTS];
    for (int i = 0; i < count; i++) inputs[i] = input_named(tg_onnx_input_name(model, i));

    tg_program *program = tg_compile(infer, model, count, tg_onnx_output_count(model));
    tg_run(program, inputs, outputs[1]);
    tg_model *weights = tg_onnx_weights(model);
    tg_optimizer *adam = tg_adam(tg_model_trainable(weights), tg_model_trainable_count(weights), 1e-5);
    tg_optimizer_set_skip_unconnected(adam, true); /* of a branch that is not taken */
    tg_tape_begin();
    tg_onnx_run(model, inputs, outputs[0]);
    tg_minimize(adam, tg_at(tg_reshape(*outputs[0], TG_DIMS(-1)), 0));
    tg_run(program, inputs, outputs[2]);
    tg_save("results.npy", tg_stack((tg_tensor *[]){*outputs[0], *outputs[1], *outputs[2]}, 3, 0));
    tg_onnx_write_back(model, "tuned.onnx");
    tg_optimizer_free(adam);
    tg_program_free(program);
    tg_onnx_free(model);
    tg_scope_end();
    return EXIT_SUCCESS;
}
