#include "extras/mpi/ranks.h"

#include <string.h>

tg_status tgi_check_mpi(int code, const char *who)
{
    if (code == MPI_SUCCESS) return TG_OK;
    char cause[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, cause, &length);
    return tg_fail(TG_ERROR_COMMUNICATION, "%s: MPI failed: %s", who, cause);
}

tg_status tgi_count_ranks(MPI_Comm communicator, int *ranks, const char *who)
{
    int is_initialized = 0, is_finalized = 0;
    MPI_Initialized(&is_initialized);
    MPI_Finalized(&is_finalized);
    if (!is_initialized || is_finalized)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: must be called between MPI_Init and MPI_Finalize", who);
    if (communicator == MPI_COMM_NULL)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'communicator' is MPI_COMM_NULL", who);
    return tgi_check_mpi(MPI_Comm_size(communicator, ranks), who);
}

tg_dtype tgi_dtype_of_argument(tg_tensor *x, const char *who, const char *argument)
{
    if (!x && tg_error()) return TG_NO_DTYPE; /* which says why it is NULL */
    bool was_muted = tg_mute_error_handler(true);
    tg_dtype dtype = tg_dtype_of(x);
    tg_mute_error_handler(was_muted);
    if (!dtype)
        tg_fail(TG_ERROR_ARGUMENT, "Argument '%s' passed to '%s' must be a Tensor, but got %s", argument, who,
                x ? "one that is disposed, or never was one" : "NULL");
    return dtype;
}

tg_status tgi_report_as(const char *who, tg_status status, bool was_muted)
{
    tg_mute_error_handler(was_muted);
    if (status == TG_OK) return TG_OK;
    /* The core starts a message with its function's name, or has that in quotes after the argument's. */
    const char *message = tg_error_message(), *quote = strstr(message, " passed to 'tg_");
    if (quote) {
        const char *name = strchr(quote, '\'') + 1;
        return tg_fail(status, "%.*s%s%s", (int)(name - message), message, who, name + strcspn(name, "'"));
    }
    size_t length = strcspn(message, " ");
    bool has_name = strncmp(message, "tg_", 3) == 0 && message[length - 1] == ':' && message[length];
    return tg_fail(status, "%s: %s", who, has_name ? message + length + 1 : message);
}

tg_status tgi_fail_for_other_rank(const char *who)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s: another rank failed, and has the cause", who);
}

/* A step of the FNV-1a hash, on a whole word. */
static uint64_t mixed(uint64_t hash, int64_t word) { return (hash ^ (uint64_t)word) * UINT64_C(0x100000001b3); }

static int64_t fingerprint(tg_tensor *const *tensors, int count, int salt)
{
    uint64_t hash = mixed(UINT64_C(0xcbf29ce484222325), salt);
    for (int i = 0; i < count; i++) {
        tg_dims shape = tg_shape(tensors[i]);
        hash = mixed(mixed(hash, tg_dtype_of(tensors[i])), shape.count);
        for (int axis = 0; axis < shape.count; axis++) hash = mixed(hash, shape.at[axis]);
    }
    return (int64_t)(hash % INT64_MAX);
}

tg_status tgi_agree(tg_status status, tg_tensor *const *tensors, int count, int salt, MPI_Comm communicator,
                    const char *who)
{
    int64_t own = status ? 0 : fingerprint(tensors, count, salt);
    enum { FAILURE, HIGHEST, MINUS_LOWEST, WORDS };
    int64_t words[WORDS] = {[FAILURE] = status != TG_OK, [HIGHEST] = own, [MINUS_LOWEST] = -own};
    if (tgi_check_mpi(MPI_Allreduce(MPI_IN_PLACE, words, WORDS, MPI_INT64_T, MPI_MAX, communicator), who))
        return tg_error();
    if (status) return status;
    if (words[FAILURE]) return tgi_fail_for_other_rank(who);
    if (words[HIGHEST] == -words[MINUS_LOWEST]) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   "%s: the ranks differ in their tensors' number, dtypes or shapes, or in 'root'", who);
}
