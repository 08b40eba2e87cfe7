/* Steps in the library, and the same exported and built with -O3 -march=native. */
#include "bench/bench.h"
#include "bench/exported_models.h"
#include "bench/networks.h"

static networks_state state;

struct exported {
    int (*run)(networks_state *state, const float *x, const int32_t *classes, float *y);
    const float *x;
    const int32_t *classes;
    tg_tensor *output;
    float *y;
};

static tg_status run_exported(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    (void)inputs;
    const struct exported *step = context;
    *output = step->output;
    int failure = step->run(&state, step->x, step->classes, step->y);
    return failure ? tg_fail(TG_ERROR_ARGUMENT, "an exported step gave %d", failure) : TG_OK;
}

void bench_exported(void)
{
    struct exported steps[NETWORK_COUNT] = {{networks_train_mlp},   {networks_train_cnn},
                                            {networks_train_gru},   {networks_train_transformer},
                                            {networks_infer_small}, {networks_infer_wide}};
    networks_init(&state);
    for (int i = 0; i < NETWORK_COUNT; i++) {
        tg_scope_begin();
        struct network network = make_network(i);
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "export/%s", network.name);
        struct tensors tensors = {{network.inputs[0], network.inputs[1]}};
        struct exported *step = &steps[i];
        step->x = tg_data(network.inputs[0]), step->classes = tg_data(network.inputs[1]);
        step->output = tg_zeros(TG_FLOAT32, TG_DIMS(network.adam ? 1 : CLASSES));
        step->y = tg_mutable_data(step->output);
        if (is_wanted(name)) {
            measure_with_compiled(
                (struct row){name, .tensors = &tensors, .step = run_network, .context = &network}, 2, 1);
            measure(
                &(struct row){name, "exported", .tensors = &tensors, .step = run_exported, .context = step});
        }
        free_network(&network);
        tg_scope_end();
    }
}
