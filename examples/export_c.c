/* export_c FOLDER: trains a 2-16-16-2 network to tell the inside of a circle from the outside, and exports its
 * training step as learner.h and learner.c. device.c goes on with it, without the library. */
#include <tapegrad.h>

enum { BATCH = 32 };

struct run {
    tg_model *model;
    tg_optimizer *adam;
};

static tg_tensor *logits_of(tg_model *model, tg_tensor *points)
{
    tg_tensor *x = tg_nn_dense(model, "fc2", tg_nn_dense(model, "fc1", points, 16, "elu"), 16, "elu");
    return tg_nn_dense(model, "out", x, 2, "identity");
}

/* From points and their classes to the loss, and the classes that it guessed before it learned from them. */
static tg_status train_step(tg_tensor *const *batch, tg_tensor **results, void *context)
{
    const struct run *run = context;
    tg_tape_begin();
    tg_tensor *logits = logits_of(run->model, batch[0]);
    results[0] = tg_softmax_cross_entropy(logits, batch[1]);
    results[1] = tg_argmax(logits, 1);
    return tg_minimize(run->adam, results[0]);
}

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_model *model = tg_model_new(1);
    logits_of(model, tg_zeros(TG_FLOAT32, TG_DIMS(1, 2))); /* makes the parameters */
    struct run run = {model, tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 0.01)};
    tg_program *program = tg_compile(train_step, &run, 2, 2);
    tg_generator *generator = tg_model_generator(model);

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
    tg_optimizer_free(run.adam);
    tg_model_free(model);
    tg_scope_end();
    return 0;
}
