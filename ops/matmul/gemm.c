/* Shares a product among threads, and makes a real one of a complex one. */
#include "ops/matmul/gemm.h"

#include "runtime/memory/errands.h"
#include "runtime/platform/pool.h"

void tgi_activate_block(const struct product *product, int64_t row, int64_t rows, int64_t column,
                        int64_t columns)
{
    activate_block(product, row, rows, column, columns);
}

struct job {
    const struct product *product;
    const struct gemm_loops *loops;
    char *scratch;
    size_t scratch_bytes;
    bool cuts_columns;
    int64_t parts, part_size; /* the last part takes what is left */
};

static void multiply_parts(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        int64_t first = index * job->part_size;
        bool is_last = index == job->parts - 1;
        struct product part = *job->product;
        if (job->cuts_columns) {
            part.n = is_last ? part.n - first : job->part_size;
            part.b.data = const_element_at(part.b.data, first * part.b.column_stride, part.dtype);
            part.c = element_at(part.c, first, part.dtype);
            if (part.bias) part.bias = const_element_at(part.bias, first, part.dtype);
        } else {
            part.m = is_last ? part.m - first : job->part_size;
            if (part.a_rows)
                part.a_rows += first;
            else
                part.a.data = const_element_at(part.a.data, first * part.a.row_stride, part.dtype);
            part.c = element_at(part.c, first * part.c_stride, part.dtype);
        }
        job->loops->multiply(&part, job->scratch + (size_t)worker * job->scratch_bytes);
    }
}

/* An activation may be the user's, and use the heap. */
static inline void multiply_alone(const struct job *job)
{
    const struct thread *thread = tgi_thread();
    if (thread->tape.length <= CACHED_RECORDS || job->product->use) {
        job->loops->multiply(job->product, job->scratch);
        return;
    }
    struct product product = *job->product;
    product.errands = &thread->heap->errands;
    tgi_expect_blocks(thread->heap);
    job->loops->multiply(&product, job->scratch);
    product.errands->count = 0;
}

/* With several parts each, a thread that wakes late or reads from afar holds no other up. Every part reads the
 * whole of one operand, which must then stay near. */
static inline int64_t parts_each(const struct product *p, bool cuts_columns, int workers)
{
    enum { MOST = 4, NEAR_BYTES = 256 << 10, LEAST_COLUMNS = 64, LEAST_ROWS = 192 };
    if ((cuts_columns ? p->m : p->n) * p->k * (int64_t)dtype_size(p->dtype) > NEAR_BYTES) return 1;
    return max64(1, min64((cuts_columns ? p->n / LEAST_COLUMNS : p->m / LEAST_ROWS) / workers, MOST));
}

NEVER_INLINE static tg_status multiply_reals(const struct product *product, const char *who)
{
    struct job job = {product, gemm_loops(product->dtype)};
    job.scratch_bytes = (size_t)round_up((int64_t)job.loops->scratch_bytes(product), BLOCK_ALIGNMENT);
    /* Threads that share out the columns pack different parts of b. Those that share out the rows each pack it
     * all. */
    job.cuts_columns =
        product->c_rows || (product->n >= product->m && product->n >= 4 * job.loops->tile_columns);
    int64_t length = job.cuts_columns ? product->n : product->m,
            tile = job.cuts_columns ? job.loops->tile_columns : job.loops->tile_rows;
    int workers = tgi_workers_for(length / tile, work_of(product));
    SCOPED void *scratch = job.scratch = tgi_alloc((size_t)workers, job.scratch_bytes, who);
    if (!scratch) return TG_ERROR_MEMORY;
    if (workers == 1) {
        multiply_alone(&job);
    } else {
        job.part_size = round_up(divide_up(length, workers * parts_each(product, job.cuts_columns, workers)),
                                 job.cuts_columns ? tile : 2);
        job.parts = (length - tile / 2) / job.part_size + 1; /* none is thin unless the whole is */
        tgi_run_on_workers(multiply_parts, &job, job.parts, 1, workers);
    }
    return TG_OK;
}

/* With real and imaginary parts side by side, a b is a real product once each element of b is written as
 * [re im; -im re]. */
NEVER_INLINE static tg_status multiply_complexes(const struct product *p, const char *who)
{
    tg_dtype part = p->dtype == TG_COMPLEX64 ? TG_FLOAT32 : TG_FLOAT64;
    bool copies_a = p->a.column_stride != 1;
    int64_t b_size = 4 * p->k * p->n;
    void *b = tgi_alloc(as_size(b_size + (copies_a ? 2 * p->m * p->k : 0) + 1), dtype_size(part), who);
    if (!b) return TG_ERROR_MEMORY;
    void *a = element_at(b, b_size, part);
    gemm_loops(part)->spread_complexes(b, p->b, p->k, p->n, true);
    if (copies_a) gemm_loops(part)->spread_complexes(a, p->a, p->m, p->k, false);
    tg_status status =
        multiply_reals(&(struct product){part, p->m, 2 * p->n, 2 * p->k,
                                         copies_a ? row_major(a, 2 * p->k, false)
                                                  : row_major(p->a.data, 2 * p->a.row_stride, false),
                                         row_major(b, 2 * p->n, false), p->c, 2 * p->c_stride, p->accumulates},
                       who);
    tgi_free(b);
    return status;
}

HOT tg_status tgi_multiply(const struct product *product, const char *who)
{
    if (dtype_in(product->dtype, COMPLEX_DTYPES)) return multiply_complexes(product, who);
    return multiply_small(small_loops(product->dtype)->choose(product), product) ? TG_OK
                                                                                 : multiply_reals(product, who);
}
