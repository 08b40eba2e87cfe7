/* An MLP learns two interleaved spirals, with each rank training on examples of its own:
 *
 *     mpiexec -n 4 data_parallel
 */
#include <stdlib.h>
#include <tapegrad.h>
#include <tapegrad/mpi.h>

enum { HIDDEN = 64, BATCH = 64, STEPS = 600 };

/* New points [count, 2], each on the spiral that its label names. */
static tg_tensor *draw_points(tg_generator *generator, tg_tensor *labels)
{
    tg_dims shape = tg_shape(labels);
    tg_tensor *turn = tg_random_uniform(generator, TG_FLOAT32, shape, 1, 8);
    tg_tensor *angle = TG_MATH(turn + pi * labels, turn, labels);
    tg_tensor *noise = tg_random_normal(generator, TG_FLOAT32, shape, 0, 0.1);
    return TG_MATH(transpose((0.3 * turn + noise) * stack(cos(angle), sin(angle))), turn, noise, angle);
}

static tg_tensor *logits_of(tg_model *model, tg_tensor *points)
{
    tg_tensor *x = tg_nn_dense(model, "fc2", tg_nn_dense(model, "fc1", points, HIDDEN, "elu"), HIDDEN, "elu");
    return tg_nn_dense(model, "out", x, 2, "identity");
}

int main(int argc, char **argv)
{
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();

    /* Each rank has its own seed, so all start from the weights of rank 0. */
    tg_model *model = tg_model_new((uint64_t)rank);
    tg_generator *generator = tg_model_generator(model);
    logits_of(model, tg_zeros(TG_FLOAT32, TG_DIMS(1, 2))); /* makes the parameters */
    tg_mpi_broadcast(tg_model_trainable(model), tg_model_trainable_count(model), 0, MPI_COMM_WORLD);

    tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 0.01);
    tg_optimizer_set_cosine_decay(adam, STEPS, 0);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(adam, MPI_COMM_WORLD);
    for (int step = 0; step < STEPS; step++) {
        tg_scope_begin();
        tg_tensor *labels = tg_random_integers(generator, TG_INT32, TG_DIMS(BATCH), 0, 2);
        tg_tensor *points = draw_points(generator, labels);
        tg_tape_begin();
        tg_mpi_minimize(together, tg_softmax_cross_entropy(logits_of(model, points), labels));
        tg_scope_end();
    }

    tg_tensor *labels = tg_random_integers(generator, TG_INT32, TG_DIMS(2000), 0, 2);
    double accuracy = tg_accuracy(logits_of(model, draw_points(generator, labels)), labels);
    printf("rank %d of %d: test accuracy %.1f%%\n", rank, ranks, 100 * accuracy);

    tg_mpi_optimizer_free(together);
    tg_optimizer_free(adam);
    tg_model_free(model);
    tg_scope_end();
    MPI_Finalize();
    return accuracy >= 0.98 ? EXIT_SUCCESS : EXIT_FAILURE;
}
