/* Steps in the library, and the same exported and built with -O3 -march=native. */
#include "bench/bench.h"
#include "bench/exported_models.h"
#include "bench/infer_fashion.h"
#include "bench/infer_small.h"
#include "bench/train_tiny.h"

static train_tiny_state tiny;
static infer_small_state small;
static infer_fashion_state fashion;

struct exported {
    int index;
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
    int failure = step->index == 0   ? train_tiny_run(&tiny, step->x, step->classes, step->y)
                  : step->index == 1 ? infer_small_run(&small, step->x, step->classes, step->y)
                                     : infer_fashion_run(&fashion, step->x, step->classes, step->y);
    return failure ? tg_fail(TG_ERROR_ARGUMENT, "an exported step gave %d", failure) : TG_OK;
}

void bench_exported(void)
{
    train_tiny_init(&tiny);
    infer_small_init(&small);
    infer_fashion_init(&fashion);
    for (int i = 0; i < MLP_COUNT; i++) {
        tg_scope_begin();
        struct mlp mlp = make_mlp(i);
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "export/%s", mlp.name);
        struct tensors tensors = {{mlp.inputs[0], mlp.inputs[1]}};
        tg_tensor *output = tg_zeros(TG_FLOAT32, TG_DIMS(mlp.adam ? 1 : mlp.widths[LAYERS]));
        struct exported step = {i, tg_data(mlp.inputs[0]), tg_data(mlp.inputs[1]), output,
                                tg_mutable_data(output)};
        if (is_wanted(name)) {
            measure(&(struct row){name, .tensors = &tensors, .step = run_mlp, .context = &mlp});
            measure(
                &(struct row){name, "exported", .tensors = &tensors, .step = run_exported, .context = &step});
        }
        free_mlp(&mlp);
        tg_scope_end();
    }
}
