/* Saves each step of the tests, and each activation with its slopes, as NAME.onnx in the current folder.
 * NAME.npz has an input that the step was not compiled on, and Tapegrad's output. */
#include <stdlib.h>
#include <tapegrad/onnx.h>

#include "tests/extras/onnx/steps.h"

static void save(struct step step, tg_generator *generator)
{
    char path[128];
    tg_tensor *pair[2];
    tg_program *program = tg_compile(run_step, &step, 1, 1);
    for (int run = 0; run < 2; run++) {
        pair[0] = tg_random_uniform(generator, TG_FLOAT32, step.shape, -4, 4);
        run == 0 ? tg_run(program, pair, pair + 1) : run_step(pair, pair + 1, &step);
    }
    snprintf(path, sizeof path, "%s.onnx", step.name);
    tg_onnx_save(program, path);
    snprintf(path, sizeof path, "%s.npz", step.name);
    tg_save_named(path, (const char *[]){"input", "output"}, pair, 2);
    tg_program_free(program);
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_generator *generator = tg_generator_new(1);
    tg_scope_begin();
    for (int i = 0; i < step_count; i++) save(steps[i], generator);
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i)))
            save((struct step){tg_op_name(i), activation_and_slopes, TG_DIMS(200)}, generator);
    tg_scope_end();
    tg_generator_free(generator);
    return EXIT_SUCCESS;
}
