#include "ops/reductions/averages.h"

#include "ops/elements/convert.h"
#include "ops/elementwise/elementwise.h"

/* Powers of two, so that scaling is exact. A sum that has overflowed fits once its terms are scaled down. A
 * root that is below `least` may lack terms that have vanished, and none does once they are scaled up. */
struct scales {
    double down, up, least;
};

static struct scales scales_of(tg_dtype dtype)
{
    return dtype == TG_FLOAT32 ? (struct scales){0x1p-95, 0x1p86, 0x1p-35}
                               : (struct scales){0x1p-767, 0x1p563, 0x1p-450};
}

/* A value's elements as one row of reals. */
static struct value flat_reals(const struct value *x)
{
    int64_t size = x->size * (dtype_in(x->dtype, COMPLEX_DTYPES) ? 2 : 1);
    return (struct value){x->data, .size = size, .dtype = part_dtype(x->dtype), .shape = TG_DIMS(size)};
}

static void multiply(const struct value *x, double factor, const struct value *product)
{
    double element = 0;
    struct value from = flat_reals(x), to = flat_reals(product),
                 scalar = {&element, .size = 1, .dtype = to.dtype};
    tgi_fill(&element, to.dtype, 1, factor);
    COMBINE(LOOP_MUL, &from, &scalar, &to);
}

/* Described as `like` is, with elements for tgi_free; they are NULL on failure. */
static struct value scratch_like(const struct value *like, const char *who)
{
    return (struct value){tgi_alloc((size_t)like->size, dtype_size(like->dtype), who), .size = like->size,
                          .dtype = like->dtype, .shape = like->shape};
}

struct job {
    const struct call *call;
    struct average average;
    axis_set reduced;
    double least;
    unsigned out_of_range; /* in the last estimate */
};

/* Twice, as tgi_centered does. The means pass through `room`. */
static tg_status centre(const struct job *job, const struct value *x, struct value *centered,
                        const struct value *room)
{
    struct value means = *room;
    means.shape = tgi_kept_shape(&x->shape, job->reduced);
    for (int pass = 0; pass < 2 && x->size > 0; pass++, x = centered) {
        if (tgi_reduce(&tgi_by_sum, x, job->reduced, &means, job->call->who)) return tg_error();
        reduce_loops(x->dtype)->finish(means.data, means.size, terms_of(job->call), false, 0);
        COMBINE(LOOP_SUB, x, &means, centered);
    }
    return TG_OK;
}

/* The average of the input times scale. */
static tg_status estimate(struct job *job, double scale, const struct value *out)
{
    struct average average = job->average;
    const struct value *x = job->call->in[0];
    struct value terms = {0}, reals = flat_reals(out);
    bool needs_room = scale != 1 || average.centres;
    if (needs_room && !(terms = scratch_like(x, job->call->who)).data) return TG_ERROR_MEMORY;
    if (scale != 1) multiply(x, scale, &terms);
    tg_status status = average.centres ? centre(job, scale != 1 ? &terms : x, &terms, out) : TG_OK;
    if (status == TG_OK)
        status = tgi_reduce(average.squares ? &tgi_by_squares : &tgi_by_sum, needs_room ? &terms : x,
                            job->reduced, out, job->call->who);
    if (status == TG_OK)
        job->out_of_range =
            reduce_loops(reals.dtype)
                ->finish(reals.data, reals.size, average.divisor, average.takes_root, job->least);
    tgi_free(terms.data);
    return status;
}

/* Replaces the results that need that scale, and no others. */
static tg_status redo(struct job job, double scale)
{
    struct value careful = scratch_like(job.call->out, job.call->who), out = flat_reals(job.call->out);
    tg_status status = careful.data ? estimate(&job, scale, &careful) : TG_ERROR_MEMORY;
    double again = job.average.squares && !job.average.takes_root ? scale : 1;
    for (int64_t i = 0; status == TG_OK && i < out.size; i++) {
        double first = real_at(out.data, i, out.dtype), second = real_at(careful.data, i, out.dtype);
        /* Large elements that are all equal have a small deviation, and overflow when they are scaled up. */
        if (scale < 1 ? !isfinite(first) : isless(first, job.least) && isfinite(second))
            set_real_at(out.data, i, out.dtype, second / scale / again);
    }
    tgi_free(careful.data);
    return status;
}

tg_status tgi_find_average(const struct call *call, struct average average)
{
    struct scales scales = scales_of(part_dtype(call->out->dtype));
    struct job job = {call, average, ((const struct reduction *)call->attrs)->reduced};
    if (average.takes_root && average.divisor > 0) job.least = ldexp(scales.least, -ilogb(average.divisor) / 2);
    if (estimate(&job, 1, call->out)) return tg_error();
    if (call->in[0]->size == 0) return TG_OK;
    if ((job.out_of_range & SOME_TOO_SMALL) && redo(job, scales.up)) return tg_error();
    return job.out_of_range & SOME_NOT_FINITE ? redo(job, scales.down) : TG_OK;
}
