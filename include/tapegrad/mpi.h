/* Data-parallel training over MPI. This header is not part of <tapegrad.h>: it needs libtapegrad-mpi, which
 * pkg-config knows as tapegrad-mpi.
 *
 * The program initializes MPI. Every function but tg_mpi_optimizer_free is collective: all ranks of the
 * communicator must call it, in the same order. A rank with bad input still takes part, so that all fail
 * together instead of waiting for ever; it gets its own error, and the others TG_ERROR_ARGUMENT. If MPI
 * itself fails, and the communicator's error handler returns, that is TG_ERROR_COMMUNICATION. A rank whose
 * tg_mpi_optimizer is NULL or freed has no communicator, and fails alone. */
#ifndef TAPEGRAD_MPI_H
#define TAPEGRAD_MPI_H

#include <mpi.h>

#include "base.h"
#include "optimizer.h"

TG_BEGIN_DECLARATIONS

/* Gives every rank's tensors, variables or not, the values that they have on root. They must have the same
 * float, complex, integer or bool dtypes and the same shapes on all ranks. The write is not
 * recorded. */
TG_API tg_status tg_mpi_broadcast(tg_tensor *const *tensors, int count, int root, MPI_Comm communicator);

/* An optimizer that steps on the mean of all ranks' gradients. */
typedef struct tg_mpi_optimizer tg_mpi_optimizer;

/* The optimizer must have variables of the same dtypes and shapes on all ranks, and should have the same values
 * and settings. It stays the caller's, and it and the communicator must outlive the result, which belongs to
 * the caller too. NULL on failure. */
TG_API tg_mpi_optimizer *tg_mpi_optimizer_new(tg_optimizer *optimizer, MPI_Comm communicator);

/* Silent on NULL or a second time. */
TG_API void tg_mpi_optimizer_free(tg_mpi_optimizer *optimizer);

/* tg_minimize and tg_apply_gradients on the mean gradients, which take one all-reduce. A variable is
 * unconnected only if it is on every rank. Clipping and the check for finite gradients see the mean, so ranks
 * agree. Only running out of memory after the all-reduce can fail one rank alone, which then lags a step
 * behind. */
TG_API tg_status tg_mpi_minimize(tg_mpi_optimizer *optimizer, tg_tensor *loss);
TG_API tg_status tg_mpi_apply_gradients(tg_mpi_optimizer *optimizer, tg_tensor *const *gradients, int count);

TG_END_DECLARATIONS

#endif
