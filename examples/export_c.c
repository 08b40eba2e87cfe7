/* export_c FOLDER: trains a 2-16-16-2 network to tell the inside of a circle from the outside, and exports its
 * training step as learner.h and learner.c. device.c goes on with it, without the library. */
#include <tapegrad.h>

enum { BATCH = 32, LAYERS = 3 };

struct model {
    tg_tensor *v[2 * LAYERS];
    tg_optimizer *adam;
};

/* From points and their classes to the loss, and the classes that it guessed before it learned from them. */
static tg_status learn(tg_tensor *const *batch, tg_tensor **results, void *context)
{
    const struct model *model = context;
    tg_tensor *const *v = model->v;
    tg_tape_begin();
    tg_tensor *hidden = tg_dense(tg_dense(batch[0], v[0], v[1], "elu"), v[2], v[3], "elu");
    tg_tensor *logits = tg_dense(hidden, v[4], v[5], "identity");
    results[0] = tg_softmax_cross_entropy(logits, batch[1]);
    results[1] = tg_argmax(logits, 1);
    return tg_minimize(model->adam, results[0]);
}

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_generator *generator = tg_generator_new(1);
    const int64_t widths[LAYERS + 1] = {2, 16, 16, 2};
    struct model model;
    for (size_t i = 0; i < LAYERS; i++) {
        model.v[2 * i] =
            tg_variable(tg_glorot_uniform(generator, TG_FLOAT32, TG_DIMS(widths[i], widths[i + 1])));
        model.v[2 * i + 1] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(widths[i + 1])));
    }
    model.adam = tg_adam(model.v, 2 * LAYERS, 0.01);
    tg_program *program = tg_compile(learn, &model, 2, 2);

    for (int step = 0; step <= 600; step++) {
        tg_scope_begin();
        tg_tensor *points = tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(BATCH, 2), -1, 1), *results[2];
        tg_tensor *is_inside = tg_less(tg_norm(points, TG_DIMS(1)), tg_scalar(0.7));
        tg_run(program, (tg_tensor *[]){points, tg_cast(is_inside, TG_INT32)}, results);
        if (step % 200 == 0) printf("step %d: loss %.3f\n", step, tg_item(results[0]));
        tg_scope_end();
    }
    tg_export_c(program, argc > 1 ? argv[1] : ".", "learner");

    tg_program_free(program);
    tg_optimizer_free(model.adam);
    for (int i = 0; i < 2 * LAYERS; i++) tg_dispose(model.v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return 0;
}
