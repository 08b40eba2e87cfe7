/* The op under layer_norm and rms_norm. */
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
    if (call->memo) {
        const struct value *memo = tgi_new_memo(call, &TG_DIMS(work.rows, MOMENT_COUNT));
        if (!memo) return TG_ERROR_MEMORY;
        work.moments = memo->data;
    }
    return tgi_run_norm_loop(norm_loops(call->out->dtype)->rows, &work, 1, call->out->dtype, NULL, call->who);
}

static tg_status normalize_rows_gradient_kernel(const struct node *node, const struct value *dy,
                                                void *const *dx)
{
    struct norm_work work = work_on(&node->in[0], node->attrs);
    work.dy = dy->data;
    work.scale = node->in[1].data;
    work.result = dx[0];
    work.moments = (*node->memo)->value.data;
    double *totals = NULL;
    if ((dx[1] || dx[2]) && !(totals = tgi_alloc(2 * (size_t)work.columns, sizeof *totals, node->who)))
        return TG_ERROR_MEMORY;
    tg_status status =
        tgi_run_norm_loop(norm_loops(dy->dtype)->rows_gradient, &work, 1, dy->dtype, totals, node->who);
    if (status == TG_OK && dx[1])
        tgi_convert(dx[1], dy->dtype, totals + work.columns, TG_FLOAT64, work.columns);
    if (status == TG_OK && dx[2]) tgi_convert(dx[2], dy->dtype, totals, TG_FLOAT64, work.columns);
    tgi_free(totals);
    return status;
}

static tg_tensor *normalize_rows_formula(const struct call *call)
{
    const struct row_norm *attrs = call->attrs;
    tg_tensor *x = call->inputs[0], *moments[MOMENT_COUNT];
    tgi_moments_in_ops(x, TG_DIMS(-1), attrs->centers, moments);
    return scaled_and_offset(tgi_standardized_in_ops(x, TG_DIMS(-1), attrs->centers, moments, attrs->epsilon),
                             call->inputs[1], call->inputs[2]);
}

const struct op tgi_normalize_rows_op = {"normalize_rows",
                                         NORM_INPUTS(),
                                         .attrs_size = sizeof(struct row_norm),
                                         COMPUTES_IN(REAL_DTYPES),
                                         .traits = WORKS_PER_SAMPLE,
                                         FUSED(normalize_rows)};

tg_tensor *tgi_normalize_rows(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, bool centers, double epsilon)
{
    return tgi_run_norm(&tgi_normalize_rows_op, (tg_tensor *[]){x, scale, offset},
                        &(struct row_norm){epsilon, centers});
}
