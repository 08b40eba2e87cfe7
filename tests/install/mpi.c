/* One step on one rank, through the installed libtapegrad-mpi: 3 - 0.5 * 4 is 1. */
#include <tapegrad.h>
#include <tapegrad/mpi.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_tensor *weight = tg_variable(TG_VECTOR(3)), *gradient = TG_VECTOR(4);
    tg_optimizer *sgd = tg_sgd(&weight, 1, 0.5);
    tg_mpi_optimizer *together = tg_mpi_optimizer_new(sgd, MPI_COMM_WORLD);
    tg_mpi_apply_gradients(together, &gradient, 1);
    bool is_right = tg_item(weight) == 1;
    tg_mpi_optimizer_free(together);
    tg_optimizer_free(sgd);
    tg_dispose(weight);
    tg_scope_end();
    MPI_Finalize();
    return !is_right;
}
