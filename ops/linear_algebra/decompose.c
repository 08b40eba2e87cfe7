/* What our own way and LAPACK's share: the batch, matrices that are not finite, and the vectors' signs. */
#include "ops/linear_algebra/decompose.h"

#include <math.h>

#include "ops/elements/convert.h"
#include "ops/linear_algebra/triangles.h"

struct batch {
    struct decomposition first;
    struct workspace space;
    int64_t own_space; /* in doubles. It starts the scratch, and the symmetric matrix follows */
};

static int64_t size_in(const struct decomposition *d, enum part part)
{
    return part_size(d->method, part, d->m, d->n);
}

static bool is_finite(const struct decomposition *d)
{
    int64_t i = 0, size = d->m * d->n;
    while (i < size && isfinite(real_at(d->a, i, d->dtype))) i++;
    return i == size;
}

NEVER_INLINE static void negate(void *x, int64_t first, int64_t step, int64_t count, tg_dtype dtype)
{
    for (int64_t i = first; count-- > 0; i += step) set_real_at(x, i, dtype, -real_at(x, i, dtype));
}

/* So that the signs depend on neither the way, the dtype nor the CPU. */
static void make_largest_elements_positive(const struct decomposition *d)
{
    for (int64_t j = 0; j < d->k; j++) {
        double highest = 0, lowest = 0;
        for (int64_t i = 0; i < d->m; i++) {
            double element = real_at(d->parts[LEFT], i * d->k + j, d->dtype);
            highest = element > highest ? element : highest;
            lowest = element < lowest ? element : lowest;
        }
        if (highest >= -lowest) continue;
        negate(d->parts[LEFT], j, d->k, d->m, d->dtype);
        if (d->parts[RIGHT]) negate(d->parts[RIGHT], j * d->n, 1, d->n, d->dtype);
    }
}

static enum problem decompose_one(struct worker *worker, int64_t index, const void *context)
{
    const struct batch *batch = context;
    struct decomposition d = batch->first;
    d.a = const_element_at(d.a, index * d.m * d.n, d.dtype);
    for (enum part part = VALUES; part < PARTS; part++)
        if (d.parts[part]) d.parts[part] = element_at(d.parts[part], index * size_in(&d, part), d.dtype);

    /* LAPACK would print, or never end. */
    if (!is_finite(&d)) {
        for (enum part part = VALUES; part < PARTS; part++)
            if (d.parts[part]) tgi_fill(d.parts[part], d.dtype, size_in(&d, part), (double)NAN);
        return NO_PROBLEM;
    }
    if (d.method == EIGH) {
        void *symmetric = (double *)worker->scratch + batch->own_space;
        if (!triangles_loops(d.dtype)->symmetrize(symmetric, d.a, d.n, 0.5)) return NOT_SYMMETRIC;
        d.a = symmetric;
    }
    if (!(batch->space.lapack ? tgi_decompose_by_lapack(&d, &batch->space)
                              : tgi_decompose_by_reflections(&d, worker->scratch)))
        return NOT_CONVERGED;
    if (d.method != QR && d.parts[LEFT]) make_largest_elements_positive(&d);
    return NO_PROBLEM;
}

tg_status tgi_decompose(const struct call *call, enum method method)
{
    const struct value *a = call->in[0];
    int64_t m = rows_of(&a->shape), n = last_length(&a->shape);
    struct batch batch = {{method, a->dtype, m, n, min64(m, n), a->data}};
    for (int i = 0; i < call->result_count; i++)
        batch.first.parts[(int)first_part(method) + i] = call->out[i].data;
    if (tgi_new_workspace(&batch.space, &batch.first, call->who)) return tg_error();

    /* For LAPACK they claim no work, which keeps them on this thread: it takes one at a time. */
    batch.own_space = batch.space.lapack ? 0 : tgi_reflection_space(&batch.first);
    double work = batch.space.lapack ? 0 : (double)(m * n) * (60 + 2 * (double)batch.first.k);
    int64_t scratch_size = room_of_doubles(batch.own_space, a->dtype) + (method == EIGH ? n * n : 0);
    tg_status status =
        tgi_for_each_matrix(call, &(struct matrix_job){decompose_one, &batch, matrices_in(&a->shape), work,
                                                       .scratch_size = scratch_size});
    tgi_free(batch.space.copy);
    return status;
}
