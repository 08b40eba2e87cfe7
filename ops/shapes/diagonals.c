/* Ops on the diagonals of the last two axes. */
#include "ops/attrs.h"
#include "ops/data/convert.h"
#include "ops/registry.h"

struct band_part {
    int64_t lower, upper;
};

static const struct attr band_part_attrs[] = {REQUIRED_ATTR(band_part, lower, tgi_parse_int64, TG_ATTR_NUMBER),
                                              REQUIRED_ATTR(band_part, upper, tgi_parse_int64, TG_ATTR_NUMBER)};

static tg_status band_part_shape(struct call *call)
{
    return call->out->shape.count >= 2 ? TG_OK : tgi_fail_shape(call, "there must be two axes or more", 0);
}

static tg_status band_part_kernel(const struct call *call)
{
    const struct band_part *attrs = call->attrs;
    const struct value *out = call->out;
    int64_t columns = last_length(&out->shape), rows = out->shape.at[out->shape.count - 2];
    memset(out->data, 0, bytes_of(out));
    for (int64_t i = 0; i < out->size / columns; i++) {
        int64_t row = i % rows, first = attrs->lower < 0 ? 0 : max64(row - attrs->lower, 0);
        int64_t end = attrs->upper < 0 ? columns : min64(row + min64(attrs->upper, columns) + 1, columns);
        if (first < end)
            tgi_read_elements(element_at(out->data, i * columns + first, out->dtype), out->dtype, call->in[0],
                              i * columns + first, end - first);
    }
    return TG_OK;
}

static void band_part_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct band_part *attrs = node->attrs;
    *dx = tg_band_part(dy, attrs->lower, attrs->upper);
}

static const struct op band_part_op = {"band_part",
                                       "a band around the diagonal of the last two axes; -1 keeps a whole side",
                                       INPUTS({"x", NUMERIC_DTYPES, 0}),
                                       ATTRS(band_part, band_part_attrs),
                                       .shape = band_part_shape,
                                       .kernel = band_part_kernel,
                                       .gradient = band_part_gradient};

const struct op *const tgi_diagonal_ops[] = {&band_part_op, NULL};

tg_tensor *tg_band_part(tg_tensor *x, int64_t lower, int64_t upper)
{
    return tgi_run(&band_part_op, &x, 1, &(struct band_part){lower, upper});
}
