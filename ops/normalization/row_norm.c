/* The op under layer_norm and rms_norm. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "ops/fused.h"
#include "ops/normalization/norm.h"
#include "ops/promote.h"

static struct norm_work work_on(const struct value *x, const struct row_norm *attrs)
{
    int64_t columns = last_length(&x->shape);
    return (struct norm_work){x->data, .rows = x->size / columns, .columns = columns, .epsilon = attrs->epsilon,
                              .centers = attrs->centers};
}

static tg_status normalize_rows_kernel(const struct call *call)
{
    struct norm_work work = work_on(call->in[0], call->attrs);
    work.scale = data_if_given(call->in[1]);
    work.offset = data_if_given(call->in[2]);
    work.result = call->out->data;
    work.moments = result_data(call, 1);
    return tgi_run_norm_loop(norm_loops(call->out->dtype)->rows, &work, 1, call->out->dtype, NULL, call->who);
}

static bool describe_moments(const struct call *call, struct value *memo)
{
    const tg_dims *shape = &call->out->shape;
    describe_like(memo, call->out);
    memo->shape = TG_DIMS(product_of(shape, 0, shape->count - 1), NORM_MOMENTS);
    return true;
}

static tg_status backward_kernel(const struct call *call)
{
    const struct value *dy = call->in[DY], *const *in = call->in + FORWARD_INPUTS;
    void *dx[MOST_INPUTS];
    find_gradient_data(call, dx);
    struct norm_work work = work_on(in[0], call->attrs);
    work.dy = dy->data;
    work.scale = data_if_given(in[1]);
    work.result = dx[0];
    work.moments = call->in[MEMO]->data;
    double *totals = NULL;
    if ((dx[1] || dx[2]) && !(totals = tgi_alloc(2 * (size_t)work.columns, sizeof *totals, call->who)))
        return TG_ERROR_MEMORY;
    tg_status status =
        tgi_run_norm_loop(norm_loops(dy->dtype)->rows_gradient, &work, 1, dy->dtype, totals, call->who);
    if (status == TG_OK && dx[1])
        tgi_convert(dx[1], dy->dtype, totals + work.columns, TG_FLOAT64, work.columns);
    if (status == TG_OK && dx[2]) tgi_convert(dx[2], dy->dtype, totals, TG_FLOAT64, work.columns);
    tgi_free(totals);
    return status;
}

static tg_tensor *normalize_rows_formula(const struct call *call)
{
    const struct row_norm *attrs = call->attrs;
    tg_tensor *x = call->inputs[0], *moments[NORM_MOMENTS];
    tgi_moments_in_ops(x, TG_DIMS(-1), attrs->centers, moments);
    return scaled_and_offset(tgi_standardized_in_ops(x, TG_DIMS(-1), attrs->centers, moments, attrs->epsilon),
                             call->inputs[1], call->inputs[2]);
}

static const struct attr row_norm_attrs[] = {INNER_ATTR(row_norm, epsilon), INNER_ATTR(row_norm, centers)};

static const struct op backward_op = {"normalize_rows_backward", ATTRS(row_norm, row_norm_attrs),
                                      BACKWARD(tgi_normalize_rows_op, backward_kernel)};
const struct op tgi_normalize_rows_op = {"normalize_rows",
                                         NORM_INPUTS(),
                                         ATTRS(row_norm, row_norm_attrs),
                                         COMPUTES_IN(REAL_DTYPES),
                                         .flags = OP_SKIPS_RESULTS,
                                         .traits = WORKS_PER_SAMPLE,
                                         .memo = describe_moments,
                                         FUSED(normalize_rows, backward_op)};

tg_tensor *tgi_normalize_rows(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, bool centers, double epsilon)
{
    return tgi_run_norm(&tgi_normalize_rows_op, (tg_tensor *[]){x, scale, offset},
                        &(struct row_norm){epsilon, centers});
}
