/* Training steps: forward, backward and the optimizer, with the most tensor memory that they hold. */
#include "bench/models.h"

#define LEARNING_RATE 1e-4

static tg_tensor *loss_on_new_tape(struct state *state, tg_tensor *const *data)
{
    state->next_tensor = DATA_TENSORS;
    state->next_statistic = 0;
    tg_tape_begin();
    return state->model->loss(state, data[0], data[1]);
}

static tg_status train(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct state *state = context;
    *outputs = loss_on_new_tape(state, inputs);
    return tg_minimize(state->optimizer, *outputs);
}

static tg_tensor *draw_data(tg_dims shape, int64_t classes)
{
    return tg_keep(classes > 0 ? random_indices(shape, classes) : random_tensor(TG_FLOAT32, shape, -1, 1));
}

static void build(struct state *state)
{
    const struct model *model = state->model;
    tg_scope_begin();
    add_tensor(&state->tensors, model->role, draw_data(model->shape, model->vocabulary));
    add_tensor(&state->tensors, "plain", draw_data(model->targets_shape, model->classes));
    loss_on_new_tape(state, state->tensors.at);
    tg_scope_end();
    state->optimizer = (model->uses_sgd ? tg_sgd : tg_adam)(state->tensors.at + DATA_TENSORS,
                                                            state->tensors.count - DATA_TENSORS, LEARNING_RATE);
}

static void dispose_all(const struct tensors *tensors)
{
    for (int i = 0; i < tensors->count; i++) tg_dispose(tensors->at[i]);
}

static void print_peak(const struct row *row, double seconds)
{
    (void)row;
    (void)seconds;
    printf("%.3g MB", (double)tg_peak_bytes() * 1e-6);
}

static void measure_step(const char *name, struct state *state)
{
    const tg_attr attrs[] = {tg_text_attr("optimizer", state->model->uses_sgd ? "sgd" : "adam"),
                             tg_number_attr("rate", LEARNING_RATE)};
    measure_with_compiled((struct row){name, NULL, state->model->twin, attrs, COUNT(attrs), &state->tensors,
                                       train, state, print_peak},
                          DATA_TENSORS, 1);
}

void bench_training(void)
{
    struct model model;
    for (int i = 0; get_model(i, &model); i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "train/%s", model.name);
        if (!is_wanted(name)) continue;
        struct state state = {&model};
        build(&state);
        measure_step(name, &state);
        tg_optimizer_free(state.optimizer);
        dispose_all(&state.tensors);
        dispose_all(&state.statistics);
    }
}
