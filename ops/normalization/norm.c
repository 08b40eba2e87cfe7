#include "ops/normalization/norm.h"

#include "ops/elements/reals.h"
#include "ops/elementwise/arithmetic.h"
#include "runtime/platform/pool.h"

static tg_tensor *mean_along(tg_tensor *x, tg_dims axes) { return tg_mean_with(x, axes, true); }

void tgi_moments_in_ops(tg_tensor *x, tg_dims axes, bool centers, tg_tensor *moments[NORM_MOMENTS])
{
    tg_dtype dtype = x ? value_at(x)->dtype : TG_FLOAT32;
    tg_tape_pause();
    tg_tensor *is_large = tg_greater(mean_along(tg_square(x), axes),
                                     tg_fill(dtype, TG_NO_DIMS, dtype == TG_FLOAT32 ? 0x1p90 : 0x1p900));
    moments[UNIT] = tg_where(is_large, tg_fill(dtype, TG_NO_DIMS, small_unit(dtype)), tg_scalar(1));
    x = tg_mul(x, moments[UNIT]);
    for (int part = CENTER; part <= REST; part++) {
        moments[part] = centers ? mean_along(x, axes) : TG_NO_TENSOR;
        if (centers) x = tg_sub(x, moments[part]);
    }
    moments[VARIANCE] = mean_along(tg_square(x), axes);
    tg_tape_resume();
}

tg_tensor *tgi_standardized_in_ops(tg_tensor *x, tg_dims axes, bool centers,
                                   tg_tensor *const moments[NORM_MOMENTS], double epsilon)
{
    tg_tensor *least = tg_scale(moments[UNIT], sqrt(epsilon));
    tg_tensor *factor = tg_reciprocal(tgi_hypot(tg_sqrt(moments[VARIANCE]), least));
    tg_tensor *z = tg_mul(x, moments[UNIT]);
    if (centers) z = tg_sub(tg_sub(z, moments[CENTER]), moments[REST]);
    z = tg_mul(z, factor);
    if (centers) z = tg_sub(z, mean_along(z, axes));
    tg_tensor *correction = tg_rsqrt(tg_add(mean_along(tg_square(z), axes), tg_square(tg_mul(least, factor))));
    /* Without a mean, an infinity leaves zeros beside it, which the correction's NaN must not reach. */
    return (centers ? tg_mul : tgi_chain_mul)(z, correction);
}

bool tgi_is_per_channel(tg_tensor *parameter, tg_tensor *x)
{
    if (parameter == TG_NO_TENSOR) return true;
    const struct value *value = value_at(parameter);
    return value->shape.count > 0 && value->size == last_length(&value->shape) &&
           value->size == last_length(&value_at(x)->shape);
}

tg_tensor *tgi_run_norm(const struct op *op, tg_tensor **inputs, void *attrs)
{
    if (contains(inputs, op->input_count, NULL)) return NULL;
    tg_tensor *scale = inputs[1], *offset = inputs[2];
    if (tgi_is_per_channel(scale, inputs[0]) && tgi_is_per_channel(offset, inputs[0]))
        return tgi_run(op, inputs, op->input_count, attrs);
    inputs[1] = inputs[2] = TG_NO_TENSOR;
    return scaled_and_offset(tgi_run(op, inputs, op->input_count, attrs), scale, offset);
}

/* The rows go in parts that depend on the shape alone, each with sums of its own. */
struct job {
    norm_loop *loop;
    struct norm_work work;
    tg_dtype dtype;
    int64_t part_rows, parts;
};

static void run_parts(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const struct norm_work *all = &job->work;
    for (int64_t part = begin; part < end; part++) {
        int64_t slab = part / job->parts, row = part % job->parts * job->part_rows;
        int64_t start = (slab * all->rows + row) * all->columns;
        struct norm_work work = *all;
        work.rows = min64(job->part_rows, all->rows - row);
        work.x = const_element_at(all->x, start, job->dtype);
        if (all->dy) work.dy = const_element_at(all->dy, start, job->dtype);
        work.result = element_if_given(all->result, start, job->dtype);
        work.table = element_if_given(all->table, slab * TABLE_ROWS * all->columns, job->dtype);
        work.moments = element_if_given(all->moments, row * NORM_MOMENTS, job->dtype);
        work.sums = element_if_given(all->sums, part * 2 * all->columns, job->dtype);
        if (work.sums) memset(work.sums, 0, 2 * (size_t)all->columns * dtype_size(job->dtype));
        job->loop(&work);
    }
}

tg_status tgi_run_norm_loop(norm_loop *loop, const struct norm_work *work, int64_t slabs, tg_dtype dtype,
                            double *totals, const char *who)
{
    enum { PART_ELEMENTS = 16384, FEWEST_ROWS = 32, MOST_ROWS = 256 };
    int64_t width = 2 * work->columns;
    struct job job = {loop, *work, dtype, max64(FEWEST_ROWS, min64(PART_ELEMENTS / work->columns, MOST_ROWS))};
    job.parts = divide_up(work->rows, job.part_rows);
    if (totals && !(job.work.sums = tgi_alloc(as_size(slabs * job.parts * width), dtype_size(dtype), who)))
        return TG_ERROR_MEMORY;
    parallel_for(run_parts, &job, slabs * job.parts, 1,
                 (double)(min64(job.part_rows, work->rows) * (work->columns + 8)) * 0.3);
    if (!totals) return TG_OK;
    memset(totals, 0, (size_t)(slabs * width) * sizeof *totals);
    for (int64_t part = 0; part < slabs * job.parts; part++) {
        double *total = totals + part / job.parts * width;
        for (int64_t i = 0; i < width; i++) total[i] += real_at(job.work.sums, part * width + i, dtype);
    }
    tgi_free(job.work.sums);
    return TG_OK;
}
