/* try_model MODEL.onnx [PINNED_INPUT...]
 *
 * Stacks the first output in results.npy: eager, compiled, and after a step of tuning that lowers its first
 * element, whose weights go to tuned.onnx. */
#include "with_inputs.h"

int main(int argc, char **argv)
{
    struct loaded it = load_or_exit(argc, argv);
    tg_tensor *outputs[3][MOST_PORTS];
    tg_run(it.program, it.inputs, outputs[1]);
    tg_model *weights = tg_onnx_weights(it.model);
    tg_optimizer *adam = tg_adam(tg_model_trainable(weights), tg_model_trainable_count(weights), 1e-5);
    tg_optimizer_set_skip_unconnected(adam, true); /* of a branch that is not taken */
    tg_tape_begin();
    tg_onnx_run(it.model, it.inputs, outputs[0]);
    tg_minimize(adam, tg_at(tg_reshape(*outputs[0], TG_DIMS(-1)), 0));
    tg_run(it.program, it.inputs, outputs[2]);
    tg_save("results.npy", tg_stack((tg_tensor *[]){*outputs[0], *outputs[1], *outputs[2]}, 3, 0));
    tg_onnx_write_back(it.model, "tuned.onnx");
    tg_optimizer_free(adam);
    unload(&it);
    return EXIT_SUCCESS;
}
