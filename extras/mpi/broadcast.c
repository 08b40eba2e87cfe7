#include <limits.h>

#include "extras/mpi/ranks.h"

static tg_status check_arguments(tg_tensor *const *tensors, int count, int root, int ranks, const char *who)
{
    if (count < 1) return tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be at least 1, but got %d", who, count);
    if (!tensors) return tg_fail(TG_ERROR_ARGUMENT, "%s: 'tensors' must not be NULL", who);
    if (root < 0 || root >= ranks)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'root' must be 0 to %d, but got %d", who, ranks - 1, root);
    for (int i = 0; i < count; i++) {
        tg_dtype dtype = tgi_dtype_of_argument(tensors[i], who, "tensors");
        if (!dtype) return tg_error();
        if (dtype >= TG_STRING)
            return tg_fail(TG_ERROR_DTYPE, "%s: number %d of 'tensors' is a %s tensor, which cannot be sent",
                           who, i, tg_dtype_name(dtype));
    }
    return TG_OK;
}

/* After this, tg_mutable_data has nothing left to copy, and so cannot fail. */
static tg_status make_writable(tg_tensor *const *tensors, int count, const char *who)
{
    bool was_muted = tg_mute_error_handler(true);
    int done = 0;
    while (done < count && tg_mutable_data(tensors[done])) done++;
    return tgi_report_as(who, done < count ? tg_error() : TG_OK, was_muted);
}

static tg_status send_bytes(char *bytes, size_t size, int root, MPI_Comm communicator, const char *who)
{
    for (size_t sent = 0; sent < size; sent += INT_MAX) {
        int piece = size - sent < INT_MAX ? (int)(size - sent) : INT_MAX;
        if (tgi_check_mpi(MPI_Bcast(bytes + sent, piece, MPI_BYTE, root, communicator), who)) return tg_error();
    }
    return TG_OK;
}

tg_status tg_mpi_broadcast(tg_tensor *const *tensors, int count, int root, MPI_Comm communicator)
{
    const char *who = __func__;
    int ranks = 0;
    if (tgi_count_ranks(communicator, &ranks, who) ||
        tgi_agree(check_arguments(tensors, count, root, ranks, who), tensors, count, root, communicator, who) ||
        tgi_agree(make_writable(tensors, count, who), NULL, 0, 0, communicator, who))
        return tg_error();
    for (int i = 0; i < count; i++) {
        size_t size = (size_t)tg_size(tensors[i]) * tg_dtype_size(tg_dtype_of(tensors[i]));
        if (send_bytes(tg_mutable_data(tensors[i]), size, root, communicator, who)) return tg_error();
    }
    return TG_OK;
}
