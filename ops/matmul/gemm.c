/* Chooses between our loops and OpenBLAS, and shares a product among threads. */
#include "ops/matmul/gemm.h"

#include <cblas.h>
#include <limits.h>

#include "runtime/platform/pool.h"

void tgi_activate_block(const struct product *product, int64_t row, int64_t rows, int64_t column,
                        int64_t columns)
{
    const tg_kernel *kernel = selected_kernel(product->use->activation, product->dtype);
    bool is_one_run = columns == product->c_stride;
    for (int64_t i = row; i < row + (is_one_run ? 1 : rows); i++) {
        void *run = element_at(product->c, i * product->c_stride + column, product->dtype);
        kernel->forward(run, run, (size_t)(is_one_run ? rows * columns : columns), product->use->parameters,
                        kernel->context);
    }
}

struct blas_matrix {
    enum CBLAS_TRANSPOSE transpose;
    int stride;
};

static struct blas_matrix for_blas(struct matrix matrix, int64_t rows, int64_t columns)
{
    if (matrix.column_stride == 1 && matrix.row_stride >= columns)
        return (struct blas_matrix){CblasNoTrans, (int)max64(matrix.row_stride, 1)};
    return (struct blas_matrix){CblasTrans, (int)max64(matrix.column_stride, max64(rows, 1))};
}

/* OpenBLAS takes its sizes as int, and only prints if one overflows. */
static bool fits_blas(const struct product *p) { return max64(max64(p->m, p->n), p->k) <= INT_MAX; }

/* For a product with no bias, that does not accumulate. */
static void multiply_with_blas(const struct product *p)
{
    struct blas_matrix a = for_blas(p->a, p->m, p->k), b = for_blas(p->b, p->k, p->n);
    int m = (int)p->m, n = (int)p->n, k = (int)p->k, c_stride = (int)p->c_stride;
    if (p->dtype == TG_FLOAT32)
        cblas_sgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, 1, p->a.data, a.stride, p->b.data,
                    b.stride, 0, p->c, c_stride);
    else if (p->dtype == TG_FLOAT64)
        cblas_dgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, 1, p->a.data, a.stride, p->b.data,
                    b.stride, 0, p->c, c_stride);
    else if (p->dtype == TG_COMPLEX64)
        cblas_cgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, (const float[]){1, 0}, p->a.data,
                    a.stride, p->b.data, b.stride, (const float[]){0, 0}, p->c, c_stride);
    else
        cblas_zgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, (const double[]){1, 0}, p->a.data,
                    a.stride, p->b.data, b.stride, (const double[]){0, 0}, p->c, c_stride);
}

/* OpenBLAS measures faster once every side is long, if it has vector kernels for the CPU: it falls back to SSE
 * on those that it does not know. Its threads are its own, so there must be as many as were asked for. */
static bool suits_blas(const struct product *p)
{
    enum { SHORTEST_SIDE = 1024 };
    static const char *const cores[] = {"Haswell", "Zen", "SkylakeX", "Cooperlake", "SapphireRapids"};
    if (min64(min64(p->m, p->n), p->k) < SHORTEST_SIDE || p->bias || p->use || p->accumulates ||
        !fits_blas(p) || current_target() == portable_target || openblas_get_num_threads() != tg_threads())
        return false;
    for (int i = 0; i < COUNT(cores); i++)
        if (same_text(openblas_get_corename(), cores[i])) return true;
    return false;
}

struct job {
    const struct product *product;
    const struct gemm_loops *loops;
    char *scratch;
    size_t scratch_bytes;
    bool cuts_columns;
    int64_t part_size;
};

static void multiply_parts(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t first = begin * job->part_size; first < end * job->part_size; first += job->part_size) {
        struct product part = *job->product;
        if (job->cuts_columns) {
            part.n = min64(job->part_size, part.n - first);
            part.b.data = const_element_at(part.b.data, first * part.b.column_stride, part.dtype);
            part.c = element_at(part.c, first, part.dtype);
            if (part.bias) part.bias = const_element_at(part.bias, first, part.dtype);
        } else {
            part.m = min64(job->part_size, part.m - first);
            part.a.data = const_element_at(part.a.data, first * part.a.row_stride, part.dtype);
            part.c = element_at(part.c, first * part.c_stride, part.dtype);
        }
        job->loops->multiply(&part, job->scratch + (size_t)worker * job->scratch_bytes);
    }
}

tg_status tgi_multiply(const struct product *product, const char *who)
{
    if (dtype_in(product->dtype, COMPLEX_DTYPES) || suits_blas(product)) {
        if (!fits_blas(product))
            return tg_fail(TG_ERROR_SHAPE, "%s: a complex matrix may have at most %d rows or columns", who,
                           INT_MAX);
        multiply_with_blas(product);
        return TG_OK;
    }

    struct job job = {product, gemm_loops(product->dtype)};
    job.scratch_bytes = (size_t)round_up((int64_t)job.loops->scratch_bytes(product), BLOCK_ALIGNMENT);
    /* Threads that share out the columns pack different parts of b. Those that share out the rows each pack it
     * all. */
    job.cuts_columns = product->n >= product->m && product->n >= 4 * job.loops->tile_columns;
    int64_t length = job.cuts_columns ? product->n : product->m,
            grain = job.cuts_columns ? job.loops->tile_columns : 2;
    int workers = tgi_workers_for(length / (job.cuts_columns ? grain : job.loops->tile_rows), work_of(product));
    job.scratch = tgi_alloc((size_t)workers, job.scratch_bytes, who);
    if (!job.scratch) return TG_ERROR_MEMORY;
    if (workers == 1) {
        job.loops->multiply(product, job.scratch);
    } else {
        job.part_size = round_up(divide_up(length, workers), grain);
        tgi_run_on_workers(multiply_parts, &job, divide_up(length, job.part_size), 1, workers);
    }
    tgi_free(job.scratch);
    return TG_OK;
}
