/* One message carries a step: whether the rank failed, whether it reached each variable, and then the
 * gradients. Its mean over the ranks has a flag above zero if any rank set it. */
#include <limits.h>
#include <string.h>

#include "extras/mpi/ranks.h"
#include "runtime/platform/object.h"

struct averager {
    tg_tensor *storage; /* of this struct: only a tensor can take memory from the host's allocator */
    tg_optimizer *optimizer;
    MPI_Comm communicator;
    int ranks, count;
    tg_tensor **variables; /* a copy, because the optimizer may be freed first */
    bool is_wide;          /* float64 if any variable is; otherwise float32 */
    int length;
    tg_tensor *message;
    tg_tensor *gradients[]; /* room for the step at hand */
};

static bool is_complex(tg_dtype dtype) { return dtype == TG_COMPLEX64 || dtype == TG_COMPLEX128; }
static bool is_wide(tg_dtype dtype) { return dtype == TG_FLOAT64 || dtype == TG_COMPLEX128; }
static int64_t reals_in(tg_tensor *x) { return tg_size(x) * (is_complex(tg_dtype_of(x)) ? 2 : 1); }

static tg_dtype dtype_with(bool has_two_parts, bool has_64_bits)
{
    if (has_two_parts) return has_64_bits ? TG_COMPLEX128 : TG_COMPLEX64;
    return has_64_bits ? TG_FLOAT64 : TG_FLOAT32;
}

/* ---- Lifetime ---- */

/* For a count of elements that is known to be good, so it can only run out of memory. */
static tg_tensor *kept_zeros(tg_dtype dtype, int64_t count, const char *who)
{
    bool was_muted = tg_mute_error_handler(true);
    tg_tensor *zeros = tg_keep(tg_zeros(dtype, TG_DIMS(count)));
    tgi_report_as(who, zeros ? TG_OK : tg_error(), was_muted);
    return zeros;
}

/* Fails unless the optimizer is one, and gives how many micro-batches it holds. */
static tg_status check_optimizer(const tg_optimizer *optimizer, int64_t *accumulations, const char *who)
{
    if (!optimizer && tg_error()) return tg_error(); /* which says why it is NULL */
    bool was_muted = tg_mute_error_handler(true);
    *accumulations = tg_optimizer_accumulations(optimizer);
    return tgi_report_as(who, *accumulations < 0 ? tg_error() : TG_OK, was_muted);
}

static tg_status make_message(struct averager *self, const char *who)
{
    int64_t length = 1 + (int64_t)self->count;
    for (int i = 0; i < self->count; i++) {
        tg_dtype dtype = tgi_dtype_of_argument(self->variables[i], who, "variables");
        if (!dtype) return tg_error();
        self->is_wide |= is_wide(dtype);
        length += reals_in(self->variables[i]);
    }
    if (length > INT_MAX)
        return tg_fail(TG_ERROR_SHAPE, "%s: one all-reduce cannot carry %lld numbers", who, (long long)length);
    self->length = (int)length;
    self->message = kept_zeros(dtype_with(false, self->is_wide), length, who);
    return self->message ? TG_OK : tg_error();
}

static void free_averager(struct averager *self)
{
    if (!self) return;
    tg_dispose(self->message);
    tg_dispose(self->storage);
}

static struct averager *make(tg_optimizer *optimizer, MPI_Comm communicator, int ranks, const char *who)
{
    int64_t accumulations = 0;
    if (check_optimizer(optimizer, &accumulations, who)) return NULL;
    int count = 0;
    tg_tensor *const *variables = tg_optimizer_variables(optimizer, &count);
    size_t list_size = (size_t)count * sizeof(void *);
    tg_tensor *storage = kept_zeros(TG_UINT8, (int64_t)(sizeof(struct averager) + 2 * list_size), who);
    struct averager *self = tg_mutable_data(storage);
    if (!self) return NULL;
    *self = (struct averager){storage, optimizer, communicator, ranks, count};
    self->variables = memcpy(self->gradients + count, variables, list_size);
    if (make_message(self, who) == TG_OK) return self;
    free_averager(self);
    return NULL;
}

tg_mpi_optimizer *tg_mpi_optimizer_new(tg_optimizer *optimizer, MPI_Comm communicator)
{
    int ranks = 0;
    if (tgi_count_ranks(communicator, &ranks, __func__)) return NULL;
    struct averager *self = make(optimizer, communicator, ranks, __func__);
    tg_mpi_optimizer *handle = tgi_publish_object(self, MPI_OPTIMIZER_OBJECT, __func__);
    if (!handle) {
        free_averager(self);
        tgi_agree(tg_error(), NULL, 0, 0, communicator, __func__);
        return NULL;
    }
    if (tgi_agree(TG_OK, self->variables, self->count, 0, communicator, __func__) == TG_OK) return handle;
    tg_mpi_optimizer_free(handle);
    return NULL;
}

void tg_mpi_optimizer_free(tg_mpi_optimizer *optimizer)
{
    free_averager(tgi_retire_object(optimizer, MPI_OPTIMIZER_OBJECT, __func__, "optimizer"));
}

/* ---- The message ---- */

enum { FAILURES, FIRST_REACHED };

static void *place(const struct averager *self, int64_t index)
{
    return (char *)tg_mutable_data(self->message) +
           (size_t)index * (self->is_wide ? sizeof(double) : sizeof(float));
}

static void set_flag(const struct averager *self, int index, bool flag)
{
    if (self->is_wide)
        *(double *)place(self, index) = flag;
    else
        *(float *)place(self, index) = flag;
}

static bool is_flagged(const struct averager *self, int index)
{
    return self->is_wide ? *(double *)place(self, index) != 0 : *(float *)place(self, index) != 0;
}

static tg_status check_gradient(tg_tensor *gradient, tg_tensor *variable, int index, const char *who)
{
    tg_dtype wanted = tgi_dtype_of_argument(variable, who, "variables");
    if (!wanted) return tg_error();
    if (gradient == TG_NO_TENSOR) return TG_OK;
    tg_dtype dtype = tgi_dtype_of_argument(gradient, who, "gradients");
    if (!dtype) return tg_error();
    tg_dims shape = tg_shape(gradient), wanted_shape = tg_shape(variable);
    bool fits_dtype = dtype == wanted || dtype == dtype_with(is_complex(wanted), is_wide(wanted));
    if (fits_dtype && shape.count == wanted_shape.count &&
        memcmp(shape.at, wanted_shape.at, sizeof shape.at) == 0)
        return TG_OK;
    return tg_fail(fits_dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "%s: number %d of 'gradients' must have the dtype and shape of its variable", who, index);
}

static tg_status pack(const struct averager *self, tg_tensor *const *gradients, const char *who)
{
    /* Whatever tg_apply_gradients would refuse on this rank alone must come out before the all-reduce. */
    int64_t offset = FIRST_REACHED + self->count, accumulations = 0;
    if (check_optimizer(self->optimizer, &accumulations, who)) return tg_error();
    if (accumulations)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'optimizer' holds accumulated gradients; call tg_take_accumulated first", who);
    for (int i = 0; i < self->count; i++) {
        tg_tensor *variable = self->variables[i];
        if (check_gradient(gradients[i], variable, i, who)) return tg_error();
        int64_t end = offset + reals_in(variable);
        set_flag(self, FIRST_REACHED + i, gradients[i] != TG_NO_TENSOR);
        if (gradients[i] == TG_NO_TENSOR)
            memset(place(self, offset), 0, (size_t)((char *)place(self, end) - (char *)place(self, offset)));
        else if (tg_read(gradients[i], dtype_with(is_complex(tg_dtype_of(variable)), self->is_wide),
                         place(self, offset), tg_size(variable)))
            return tg_error();
        offset = end;
    }
    /* Dividing before the sum keeps it from overflowing. */
    float *floats = place(self, 0);
    double *doubles = place(self, 0), share = 1.0 / self->ranks;
    for (int i = 0; self->is_wide && i < self->length; i++) doubles[i] *= share;
    for (int i = 0; !self->is_wide && i < self->length; i++) floats[i] *= (float)share;
    return TG_OK;
}

/* The gradients are views of the message, but for those that must narrow to float32 again. */
static tg_status unpack(struct averager *self)
{
    int64_t offset = FIRST_REACHED + self->count;
    for (int i = 0; i < self->count; i++) {
        tg_tensor *variable = self->variables[i];
        tg_dtype dtype = tg_dtype_of(variable);
        self->gradients[i] = TG_NO_TENSOR;
        if (is_flagged(self, FIRST_REACHED + i))
            self->gradients[i] = tg_cast(tg_wrap(dtype_with(is_complex(dtype), self->is_wide),
                                                 tg_shape(variable), place(self, offset), NULL, NULL),
                                         dtype_with(is_complex(dtype), is_wide(dtype)));
        if (!self->gradients[i]) return tg_error();
        offset += reals_in(variable);
    }
    return TG_OK;
}

/* ---- A step ---- */

/* A rank that has already failed has no gradients, and only tells the others. */
static tg_status step(struct averager *self, tg_tensor *const *gradients, const char *who)
{
    int ranks = 0;
    if (tgi_count_ranks(self->communicator, &ranks, who)) return tg_error();
    tg_status status = gradients ? pack(self, gradients, who) : tg_error();
    set_flag(self, FAILURES, status != TG_OK);
    if (tgi_check_mpi(MPI_Allreduce(MPI_IN_PLACE, place(self, 0), self->length,
                                    self->is_wide ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, self->communicator),
                      who))
        return tg_error();
    if (status) return status;
    if (is_flagged(self, FAILURES)) return tgi_fail_for_other_rank(who);

    bool was_muted = tg_mute_error_handler(true);
    tg_scope_begin();
    tg_tape_pause(); /* an outer tape must not keep a view of the message */
    status = unpack(self) ? tg_error() : tg_apply_gradients(self->optimizer, self->gradients, self->count);
    tg_tape_resume();
    tg_scope_end();
    return tgi_report_as(who, status, was_muted);
}

static tg_status check_loss(tg_tensor *loss, const char *who)
{
    tg_dtype dtype = tgi_dtype_of_argument(loss, who, "loss");
    if (!dtype) return tg_error();
    if (dtype != TG_FLOAT32 && dtype != TG_FLOAT64 && dtype != TG_FLOAT16 && dtype != TG_BFLOAT16)
        return tg_fail(TG_ERROR_DTYPE, "%s: 'loss' must be a float tensor, but got %s", who,
                       tg_dtype_name(dtype));
    if (tg_size(loss) == 1) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: 'loss' must be a scalar; take its tg_mean or tg_sum", who);
}

tg_status tg_mpi_minimize(tg_mpi_optimizer *optimizer, tg_tensor *loss)
{
    struct averager *self = tgi_object_of(optimizer, MPI_OPTIMIZER_OBJECT, __func__, "optimizer");
    if (!self || check_loss(loss, __func__)) {
        tg_status status =
            tg_backward(NULL, TG_NO_TENSOR, NULL, 0, NULL); /* ends the tape, and keeps the error */
        return self ? step(self, NULL, __func__) : status;
    }
    tg_scope_begin();
    bool was_muted = tg_mute_error_handler(true);
    tg_status status = tg_backward_with(loss, TG_NO_TENSOR, self->variables, self->count, self->gradients,
                                        TG_UNCONNECTED_NO_TENSOR);
    status = step(self, tgi_report_as(__func__, status, was_muted) ? NULL : self->gradients, __func__);
    tg_scope_end();
    return status;
}

tg_status tg_mpi_apply_gradients(tg_mpi_optimizer *optimizer, tg_tensor *const *gradients, int count)
{
    struct averager *self = tgi_object_of(optimizer, MPI_OPTIMIZER_OBJECT, __func__, "optimizer");
    if (!self) return tg_error();
    if (gradients && count == self->count) return step(self, gradients, __func__);
    tg_fail(TG_ERROR_ARGUMENT, "%s: 'gradients' must hold %d tensors, one for each variable", __func__,
            self->count);
    return step(self, NULL, __func__);
}
