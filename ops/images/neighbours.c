/* Ops that relate pixels or channels to their neighbours, as formulas in other ops. */
#include <math.h>

#include "ops/images/window.h"
#include "ops/matmul/contract.h"
#include "ops/promote.h"
#include "ops/registry.h"

/* ---- lrn ---- */

struct lrn {
    int64_t radius;
    double bias, alpha, beta;
};

static const struct attr lrn_attrs[] = {NUMBER_ATTR(lrn, radius, 5), NUMBER_ATTR(lrn, bias, 1),
                                        NUMBER_ATTR(lrn, alpha, 1), NUMBER_ATTR(lrn, beta, 0.5)};

static tg_status lrn_shape(struct call *call)
{
    int64_t radius = ((const struct lrn *)call->attrs)->radius;
    if (call->out->shape.count == 0) return tgi_fail_shape(call, "there must be an axis of channels", 0);
    if (radius >= 0) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'radius' must be 0 or more, but got %lld", call->who,
                   (long long)radius);
}

/* The sums are a convolution along the channels. */
static tg_tensor *lrn_compose(const struct call *call)
{
    const struct lrn *attrs = call->attrs;
    const struct value *x = call->in[0];
    int64_t channels = max64(last_length(&x->shape), 1), taps = 2 * min64(attrs->radius, channels - 1) + 1;
    tg_tensor *squares = tg_reshape(tg_square(call->inputs[0]), TG_DIMS(x->size / channels, channels, 1));
    tg_tensor *sums =
        tg_conv(squares, tg_fill(x->dtype, TG_DIMS(taps, 1, 1), attrs->alpha),
                tg_fill(x->dtype, TG_DIMS(1), attrs->bias), &(tg_conv_options){.padding = TG_PADDING_SAME});
    return tg_mul(call->inputs[0], tg_pow(tg_reshape(sums, x->shape), tg_scalar(-attrs->beta)));
}

static const struct op lrn_op = {
    "lrn",
    "x / (bias + alpha s)^beta, where s sums the squares of the channels within radius",
    INPUTS({"x", FLOAT_DTYPES, 0}),
    ATTRS(lrn, lrn_attrs),
    COMPUTES_IN(REAL_DTYPES),
    .shape = lrn_shape,
    .compose = lrn_compose};

/* ---- dilation2d ---- */

static const struct attr dilation2d_attrs[] = {DIMS_ATTR(window_attrs, strides, STAYS, 2, {1, 1}),
                                               DIMS_ATTR(window_attrs, dilations, STAYS, 2, {1, 1}),
                                               TEXT_ATTR(window_attrs, padding, tgi_parse_padding, "valid")};

/* Replaces an axis of x by [outputs, taps], with -inf for the padding. */
static tg_tensor *unrolled(tg_tensor *x, int index, const struct window_axis *axis)
{
    if (!x) return NULL;
    bool is_padded = reaches_padding(axis);
    tg_tensor *places =
        grid_of_places(is_padded - axis->padding, axis->output, axis->stride, axis->taps, axis->dilation);
    if (!is_padded) return tg_gather(x, places, index);
    tg_dims border = {value_at(x)->shape.count};
    border.at[index] = 1;
    places = tg_clip(places, 0, (double)axis->input + 1);
    return tg_gather(tg_pad(x, border, border, -HUGE_VAL), places, index);
}

static tg_tensor *dilation2d_compose(const struct call *call)
{
    const tg_dims *x = &call->in[0]->shape, *filter = &call->in[1]->shape;
    if (x->count != 4 || filter->count != 3 || x->at[3] != filter->at[2]) {
        tgi_fail_shapes(
            call, "the shapes must be [batch, height, width, channels] and [height, width, channels]", 0, 1);
        return NULL;
    }
    struct window w;
    if (tgi_make_window(&w, x, filter->at, call->attrs, call->who)) return NULL;
    const struct window_axis *down = &w.axes[DOWN], *across = &w.axes[ACROSS];
    tg_tensor *sums =
        tg_add(unrolled(unrolled(call->inputs[0], 2, across), 1, down), tg_expand_dims(call->inputs[1], 1));
    if (!sums) return NULL;
    sums = tg_reshape(sums,
                      TG_DIMS(w.images, down->output * down->taps, across->output * across->taps, w.channels));
    return tg_max_pool_with(sums, TG_DIMS(down->taps, across->taps), TG_NO_DIMS, TG_PADDING_SAME);
}

static const struct op dilation2d_op = {
    "dilation2d",
    "the largest x + filter of each window, for filter [height, width, channels]",
    INPUTS({"x", FLOAT_DTYPES, 0}, {"filter", FLOAT_DTYPES, 0}),
    ATTRS(window_attrs, dilation2d_attrs),
    COMPUTES_IN(REAL_DTYPES),
    .compose = dilation2d_compose};

/* ---- space_to_batch and batch_to_space ---- */

struct blocks {
    tg_dims block;
};

static const struct attr blocks_attrs[] = {REQUIRED_DIMS_ATTR(blocks, block, STAYS)};

static tg_status blocks_shape(struct call *call)
{
    if (call->out->shape.count != 4)
        return tgi_fail_shape(call, "the shape must be [batch, height, width, channels]", 0);
    return tgi_check_settings(&((const struct blocks *)call->attrs)->block, 2, 1, call->who, "block");
}

static tg_tensor *fail_block(const struct call *call, const char *what)
{
    return tgi_fail_null(TG_ERROR_SHAPE, "%s: 'block' %s must divide the %s, but 'x' has shape %s", call->who,
                         DIMS_TEXT(&((const struct blocks *)call->attrs)->block), what,
                         DIMS_TEXT(&call->in[0]->shape));
}

static tg_tensor *space_to_batch_compose(const struct call *call)
{
    const int64_t *block = ((const struct blocks *)call->attrs)->block.at, *x = call->in[0]->shape.at;
    if (x[1] % block[0] != 0 || x[2] % block[1] != 0) return fail_block(call, "height and width");
    int64_t rows = x[1] / block[0], columns = x[2] / block[1];
    tg_tensor *split = tg_reshape(call->inputs[0], TG_DIMS(x[0], rows, block[0], columns, block[1], x[3]));
    return split ? tg_reshape(tg_transpose(split, TG_DIMS(2, 4, 0, 1, 3, 5)),
                              TG_DIMS(block[0] * block[1] * x[0], rows, columns, x[3]))
                 : NULL;
}

static tg_tensor *batch_to_space_compose(const struct call *call)
{
    const int64_t *block = ((const struct blocks *)call->attrs)->block.at, *x = call->in[0]->shape.at;
    if (x[0] % (block[0] * block[1]) != 0) return fail_block(call, "batch");
    int64_t images = x[0] / (block[0] * block[1]);
    tg_tensor *split = tg_reshape(call->inputs[0], TG_DIMS(block[0], block[1], images, x[1], x[2], x[3]));
    return split ? tg_reshape(tg_transpose(split, TG_DIMS(2, 3, 0, 4, 1, 5)),
                              TG_DIMS(images, x[1] * block[0], x[2] * block[1], x[3]))
                 : NULL;
}

static const struct op space_to_batch_op = {
    "space_to_batch",
    "an image for each place in a block, with the batch varying fastest",
    INPUTS({"x", ALL_DTYPES, 0}),
    ATTRS(blocks, blocks_attrs),
    .shape = blocks_shape,
    .compose = space_to_batch_compose};
static const struct op batch_to_space_op = {"batch_to_space",
                                            "the inverse of space_to_batch",
                                            INPUTS({"x", ALL_DTYPES, 0}),
                                            ATTRS(blocks, blocks_attrs),
                                            .shape = blocks_shape,
                                            .compose = batch_to_space_compose};

const struct op *const tgi_neighbour_ops[] = {&lrn_op, &dilation2d_op, &space_to_batch_op, &batch_to_space_op,
                                              NULL};

tg_tensor *tg_lrn(tg_tensor *x, int64_t radius, double bias, double alpha, double beta)
{
    return tgi_run(&lrn_op, &x, 1, &(struct lrn){radius, bias, alpha, beta});
}

tg_tensor *tg_dilation2d(tg_tensor *x, tg_tensor *filter, tg_dims strides, tg_dims dilations, tg_dims padding)
{
    return tgi_run(&dilation2d_op, (tg_tensor *[]){x, filter}, 2,
                   &(struct window_attrs){strides, dilations, padding});
}

tg_tensor *tg_space_to_batch(tg_tensor *x, tg_dims block)
{
    return tgi_run(&space_to_batch_op, &x, 1, &(struct blocks){block});
}

tg_tensor *tg_batch_to_space(tg_tensor *x, tg_dims block)
{
    return tgi_run(&batch_to_space_op, &x, 1, &(struct blocks){block});
}
