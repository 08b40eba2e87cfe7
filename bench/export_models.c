/* export_models FOLDER: writes the sources that exported.c times. */
#include "bench/exported_models.h"

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    for (int i = 0; argc > 1 && i < MLP_COUNT; i++) {
        tg_scope_begin();
        struct mlp mlp = make_mlp(i);
        tg_program *program = tg_compile(run_mlp, &mlp, 2, 1);
        tg_run(program, mlp.inputs, &(tg_tensor *){NULL});
        tg_export_c(program, argv[1], mlp.name);
        tg_program_free(program);
        free_mlp(&mlp);
        tg_scope_end();
    }
    return 0;
}
