/* Keeping ranks in step. This library is built on the public API, and on what the core marks COMPANION_API. */
#ifndef TAPEGRAD_EXTRAS_MPI_RANKS_H
#define TAPEGRAD_EXTRAS_MPI_RANKS_H

#include <tapegrad.h>
#include <tapegrad/mpi.h>

/* Fails unless MPI is running and the communicator is one. Not collective. */
tg_status tgi_count_ranks(MPI_Comm communicator, int *ranks, const char *who);

/* Turns an MPI error code into ours. */
tg_status tgi_check_mpi(int code, const char *who);

/* The dtype of a tensor argument; TG_NO_DTYPE, with an error that names the argument, if it is no tensor. */
tg_dtype tgi_dtype_of_argument(tg_tensor *x, const char *who, const char *argument);

/* Ends a run of calls into the core that began with tg_mute_error_handler(true), which gave was_muted. If the
 * status is an error, reports that once, under the name that the user called. */
tg_status tgi_report_as(const char *who, tg_status status, bool was_muted);

/* The error of a rank that is sound, but stops for another. */
tg_status tgi_fail_for_other_rank(const char *who);

/* Collective: succeeds on all ranks or on none. It fails if any rank's status is an error, or if the salt or
 * the tensors' dtypes and shapes differ between ranks. The tensors are read only if the status is TG_OK. */
tg_status tgi_agree(tg_status status, tg_tensor *const *tensors, int count, int salt, MPI_Comm communicator,
                    const char *who);

#endif
