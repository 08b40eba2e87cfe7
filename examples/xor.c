/* The smallest whole training loop: a 2-8-1 network learns exclusive or. */
#include <tapegrad.h>

static tg_tensor *guess(tg_model *model, tg_tensor *x)
{
    return tg_nn_dense(model, "out", tg_nn_dense(model, "hidden", x, 8, "tanh"), 1, "sigmoid");
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_tensor *x = tg_from_floats(TG_DIMS(4, 2), (float[]){0, 0, 0, 1, 1, 0, 1, 1});
    tg_tensor *y = tg_from_floats(TG_DIMS(4, 1), (float[]){0, 1, 1, 0});
    tg_model *model = tg_model_new(1);
    guess(model, x); /* makes the parameters */
    tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 0.05);

    for (int step = 0; step < 500; step++) {
        tg_scope_begin();
        tg_tape_begin();
        tg_minimize(adam, tg_mean_squared_error(guess(model, x), y));
        tg_scope_end();
    }
    double error = tg_item(tg_mean_squared_error(guess(model, x), y));
    printf("mean squared error: %.1e\n", error);

    tg_optimizer_free(adam);
    tg_model_free(model);
    tg_scope_end();
    return error < 1e-3 ? 0 : 1;
}
