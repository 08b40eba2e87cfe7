/* The smallest whole training loop: a 2-8-1 network learns exclusive or. */
#include <tapegrad.h>

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_tensor *x = tg_from_floats(TG_DIMS(4, 2), (float[]){0, 0, 0, 1, 1, 0, 1, 1});
    tg_tensor *y = tg_from_floats(TG_DIMS(4, 1), (float[]){0, 1, 1, 0});
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[] = {tg_variable(tg_glorot_uniform(generator, TG_FLOAT32, TG_DIMS(2, 8))),
                      tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(8))),
                      tg_variable(tg_glorot_uniform(generator, TG_FLOAT32, TG_DIMS(8, 1)))};
    tg_optimizer *adam = tg_adam(v, 3, 0.05);

    double error = 1;
    for (int step = 0; step < 500; step++) {
        tg_scope_begin();
        tg_tape_begin();
        tg_tensor *guess = tg_dense(tg_dense(x, v[0], v[1], "tanh"), v[2], TG_NO_TENSOR, "sigmoid");
        tg_tensor *loss = tg_mean_squared_error(guess, y);
        tg_minimize(adam, loss);
        error = tg_item(loss);
        tg_scope_end();
    }
    printf("mean squared error: %.1e\n", error);

    tg_optimizer_free(adam);
    for (int i = 0; i < 3; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return error < 1e-3 ? 0 : 1;
}
