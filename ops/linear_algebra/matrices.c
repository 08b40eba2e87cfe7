#include "ops/linear_algebra/matrices.h"

#include "runtime/platform/pool.h"

int64_t tgi_broadcast_matrix(const tg_dims *shape, const tg_dims *result, int64_t index)
{
    if (matrices_in(shape) == matrices_in(result)) return index;
    int64_t own_index = 0, stride = 1;
    for (int own = shape->count - 3, axis = result->count - 3; own >= 0; own--, axis--) {
        if (shape->at[own] > 1) own_index += index % result->at[axis] * stride;
        stride *= shape->at[own];
        index /= result->at[axis];
    }
    return own_index;
}

static bool is_square(const tg_dims *shape)
{
    return shape->count >= 2 && rows_of(shape) == last_length(shape);
}

tg_status tgi_square_shape(struct call *call)
{
    return is_square(&call->in[0]->shape) ? TG_OK : tgi_fail_shape(call, "the shape must be [..., n, n]", 0);
}

tg_status tgi_system_shape(struct call *call)
{
    const tg_dims *a = &call->in[0]->shape, *b = &call->in[1]->shape;
    if (!is_square(a) || b->count < 2 || rows_of(b) != rows_of(a))
        return tgi_fail_shapes(call, "the shapes must be [..., n, n] and [..., n, k]", 0, 1);
    tg_dims *shape = &call->out->shape, b_batch = batch_of(b);
    *shape = batch_of(a);
    if (!tgi_broadcast_shapes(shape, &b_batch))
        return tgi_fail_shapes(call, "the batch axes must broadcast", 0, 1);
    shape->at[shape->count++] = rows_of(b);
    shape->at[shape->count++] = last_length(b);
    return TG_OK;
}

tg_status tgi_fail_matrix(const struct call *call, int64_t index, enum problem problem)
{
    static const char *const texts[PROBLEMS] = {[SINGULAR] = "is singular",
                                                [NOT_SYMMETRIC] = "is not symmetric",
                                                [NOT_DEFINITE] = "is not positive definite",
                                                [NOT_CONVERGED] = "did not converge"};
    tg_dims batch = batch_of(&call->in[0]->shape), place = batch;
    if (batch.count == 0) return tg_fail(TG_ERROR_NUMERIC, "%s: the matrix 'a' %s", call->who, texts[problem]);
    for (int axis = batch.count - 1; axis >= 0; index /= batch.at[axis--])
        place.at[axis] = index % batch.at[axis];
    return tg_fail(TG_ERROR_NUMERIC, "%s: the matrix at %s of 'a' %s", call->who, DIMS_TEXT(&place),
                   texts[problem]);
}

void tgi_add_product(struct worker *worker, struct product product)
{
    product.dtype = worker->dtype;
    product.accumulates = true;
    if (worker->product_scratch)
        gemm_loops(product.dtype)->multiply(&product, worker->product_scratch);
    else if (!worker->lacks_memory)
        worker->lacks_memory = tgi_multiply(&product, worker->call->who) != TG_OK;
}

struct shared_job {
    const struct call *call;
    const struct matrix_job *job;
    char *scratch;
    size_t own_bytes, product_bytes; /* for each worker */
    _Atomic int64_t first_failure;   /* its index times PROBLEMS, plus its problem */
    bool lacks_memory;
};

static void do_range(void *context, int64_t begin, int64_t end, int number)
{
    struct shared_job *shared = context;
    char *scratch = shared->scratch + (size_t)number * (shared->own_bytes + shared->product_bytes);
    struct worker worker = {shared->call, shared->call->in[0]->dtype, scratch,
                            shared->product_bytes ? scratch + shared->own_bytes : NULL};
    int64_t failure = INT64_MAX;
    for (int64_t index = begin; index < end && failure == INT64_MAX; index++) {
        enum problem problem = shared->job->task(&worker, index, shared->job->context);
        if (problem) failure = index * PROBLEMS + problem;
    }
    if (worker.lacks_memory) shared->lacks_memory = true;
    for (int64_t known = shared->first_failure; failure < known;)
        if (atomic_compare_exchange_weak(&shared->first_failure, &known, failure)) break;
}

static size_t whole_blocks(size_t bytes) { return (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT); }

tg_status tgi_for_each_matrix(const struct call *call, const struct matrix_job *job)
{
    enum { SHARED_PRODUCT_WORK = 200000 }; /* less is spent in products too small to share */
    tg_dtype dtype = call->in[0]->dtype;
    int64_t side = job->longest_side;
    bool shares_products = side > 0 && job->count < tg_threads() && job->work > SHARED_PRODUCT_WORK;
    struct shared_job shared = {call, job,
                                .own_bytes = whole_blocks((size_t)job->scratch_size * dtype_size(dtype)),
                                .first_failure = INT64_MAX};
    if (side > 0 && !shares_products)
        shared.product_bytes =
            whole_blocks(gemm_loops(dtype)->scratch_bytes(&(struct product){dtype, side, side, side}));

    int workers = shares_products ? 1 : tgi_workers_for(job->count, (double)job->count * job->work);
    shared.scratch = tgi_alloc((size_t)workers, shared.own_bytes + shared.product_bytes, call->who);
    if (!shared.scratch) return TG_ERROR_MEMORY;
    tgi_run_on_workers(do_range, &shared, job->count, 1, workers);
    tgi_free(shared.scratch);
    if (shared.lacks_memory) return TG_ERROR_MEMORY;
    int64_t failure = shared.first_failure;
    return failure == INT64_MAX ? TG_OK
                                : tgi_fail_matrix(call, failure / PROBLEMS, (enum problem)(failure % PROBLEMS));
}
