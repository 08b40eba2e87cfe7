/* export_models FOLDER: writes networks.h and networks.c, with the steps that exported.c times. */
#include "bench/exported_models.h"

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    struct network networks[NETWORK_COUNT];
    tg_export_step steps[NETWORK_COUNT];
    for (int i = 0; i < NETWORK_COUNT; i++) {
        networks[i] = make_network(i);
        steps[i] = (tg_export_step){tg_compile(run_network, &networks[i], 2, 1), networks[i].name};
        tg_run(steps[i].program, networks[i].inputs, &(tg_tensor *){NULL});
    }
    tg_export_c_with(steps, NETWORK_COUNT, argv[1], "networks", NULL);
    for (int i = 0; i < NETWORK_COUNT; i++) {
        tg_program_free(steps[i].program);
        free_network(&networks[i]);
    }
    tg_scope_end();
    return 0;
}
