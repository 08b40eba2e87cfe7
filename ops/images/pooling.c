/* Pooling is linear once the maxima are known: gathering from windows and scattering to them are each the
 * other's gradient. */
#include "ops/images/pooling.h"

#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

static const struct attr pool_attrs[] = {
    REQUIRED_DIMS_ATTR(pool, window, STAYS), DIMS_ATTR(pool, strides, STAYS, 0),
    TEXT_ATTR(pool, padding, tgi_parse_padding, "valid"), MADE_WINDOW_ATTRS(pool, made)};

static tg_status shape_of_rank(struct call *call, int rank, const char *problem)
{
    struct pool *attrs = call->attrs;
    if (!attrs->strides.count) attrs->strides = attrs->window;
    if (call->out->shape.count != rank + 2) return tgi_fail_shape(call, problem, 0);
    if (tgi_check_settings(&attrs->window, rank, 1, call->who, "window") ||
        tgi_make_window(&attrs->made, &call->out->shape, attrs->window.at,
                        &(struct window_attrs){attrs->strides, TG_NO_DIMS, attrs->padding}, call->who))
        return tg_error();
    call->out->shape = output_shape(&attrs->made, attrs->made.channels);
    return TG_OK;
}

static tg_status pool_shape(struct call *call)
{
    return shape_of_rank(call, 2, "the shape must be [batch, height, width, channels]");
}

static enum pooling_loop loop_of(const struct op *op) { return *(const enum pooling_loop *)op->family; }

static tg_status linear_shape(struct call *call)
{
    const struct window *window = &((const struct pool *)call->attrs)->made;
    call->out->shape =
        loop_of(call->op) == POOL_SCATTER ? input_shape(window) : output_shape(window, window->channels);
    return TG_OK;
}

static void *image_of(const struct value *images, int64_t index)
{
    return images ? element_at(images->data, index * product_of(&images->shape, 1, 4), images->dtype) : NULL;
}

static void pool_images(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct call *call = *(const struct call **)context;
    const struct value *x = call->count > 1 ? call->in[1] : NULL,
                       *maxima = call->count > 1 ? call->in[2] : NULL;
    for (int64_t i = begin; i < end; i++)
        pooling_loops(call->out->dtype)
            ->at[loop_of(call->op)](&(struct pooling){&((const struct pool *)call->attrs)->made,
                                                      image_of(call->in[0], i), image_of(x, i),
                                                      image_of(maxima, i), image_of(call->out, i)});
}

static tg_status pool_kernel(const struct call *call)
{
    const struct window *w = &((const struct pool *)call->attrs)->made;
    parallel_for(pool_images, &call, w->images, 1,
                 0.2 * (double)(w->axes[DOWN].input * w->axes[ACROSS].input * w->channels));
    return TG_OK;
}

static gradient_rule pool_gradient;

#define POOLING(loop)                                                          \
    ATTRS(pool, pool_attrs), .kernel = pool_kernel, .gradient = pool_gradient, \
                             .family = &(const enum pooling_loop)              \
    {                                                                          \
        loop                                                                   \
    }
#define LINEAR_INPUTS                                                                  \
    INPUTS({"from", REAL_DTYPES, 0}, {"x", REAL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}, \
           {"maxima", REAL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED})

static const struct op gather_op = {"pool_gather", LINEAR_INPUTS, POOLING(POOL_GATHER), .shape = linear_shape};
static const struct op scatter_op = {"pool_scatter", LINEAR_INPUTS, POOLING(POOL_SCATTER),
                                     .shape = linear_shape};
static const struct op max_pool_op = {"max_pool",
                                      "the largest of each window; strides default to the window",
                                      INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}),
                                      .traits = WORKS_PER_SAMPLE,
                                      POOLING(POOL_MAXIMA),
                                      .flags = OP_SAVES_OUTPUT,
                                      COMPUTES_IN(REAL_DTYPES),
                                      .shape = pool_shape};
static const struct op avg_pool_op = {"avg_pool",
                                      "the mean of each window, not counting padding",
                                      INPUTS({"x", FLOAT_DTYPES, 0}),
                                      .traits = WORKS_PER_SAMPLE | IS_LINEAR,
                                      POOLING(POOL_GATHER),
                                      COMPUTES_IN(REAL_DTYPES),
                                      .shape = pool_shape};

static void pool_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct pool attrs = *(const struct pool *)node->attrs;
    tg_tensor *inputs[] = {dy, node->inputs[node->count > 1], node->count > 1 ? node->inputs[2] : node->output};
    if (node->wanted[0])
        dx[0] = tgi_run(loop_of(node->op) == POOL_SCATTER ? &gather_op : &scatter_op, inputs, 3, &attrs);
}

static tg_status pool3d_shape(struct call *call)
{
    return shape_of_rank(call, 3, "the shape must be [batch, depth, height, width, channels]");
}

static tg_tensor *pool_slices(const struct call *call, tg_tensor *x, int64_t depth)
{
    const struct pool *attrs = call->attrs;
    const int64_t *shape = call->in[0]->shape.at, *sides = attrs->padding.at;
    struct pool flat = {
        TG_DIMS(attrs->window.at[1], attrs->window.at[2]), TG_DIMS(attrs->strides.at[1], attrs->strides.at[2]),
        attrs->padding.count > 0 ? TG_DIMS(sides[2], sides[3], sides[4], sides[5]) : attrs->padding};
    x = tg_reshape(x, TG_DIMS(shape[0] * depth, shape[2], shape[3], shape[4]));
    return tgi_run(call->op->family, &x, 1, &flat);
}

/* Each slice is one pixel, whose channels are those of the slices of `like`. */
static tg_tensor *pool_through(const struct call *call, tg_tensor *x, const tg_dims *like)
{
    const struct pool *attrs = call->attrs;
    const int64_t *shape = call->in[0]->shape.at, *sides = attrs->padding.at;
    struct pool flat = {TG_DIMS(attrs->window.at[0], 1), TG_DIMS(attrs->strides.at[0], 1),
                        attrs->padding.count > 0 ? TG_DIMS(sides[0], sides[1], 0, 0) : attrs->padding};
    x = tg_reshape(x, TG_DIMS(shape[0], shape[1], 1, product_of(like, 2, like->count)));
    return tgi_run(call->op->family, &x, 1, &flat);
}

/* Pooling through the slices is the faster of the two, but the first of a tie stays first only if it comes
 * last. */
static tg_tensor *pool3d_compose(const struct call *call)
{
    tg_tensor *x = call->inputs[0];
    const tg_dims *before = &call->in[0]->shape, *after = &call->out->shape;
    return tg_reshape(call->op->family == &max_pool_op
                          ? pool_through(call, pool_slices(call, x, before->at[1]), after)
                          : pool_slices(call, pool_through(call, x, before), after->at[1]),
                      *after);
}

#define POOLING_3D(flat_op)                                                            \
    INPUTS({"x", FLOAT_DTYPES, 0}), ATTRS(pool, pool_attrs), COMPUTES_IN(REAL_DTYPES), \
        .shape = pool3d_shape, .compose = pool3d_compose, .family = &(flat_op)

static const struct op max_pool3d_op = {"max_pool3d", "max_pool for x [batch, depth, height, width, channels]",
                                        POOLING_3D(max_pool_op)};
static const struct op avg_pool3d_op = {"avg_pool3d", "avg_pool for x [batch, depth, height, width, channels]",
                                        POOLING_3D(avg_pool_op)};

const struct op *const tgi_pooling_ops[] = {
    &max_pool_op, &avg_pool_op, &max_pool3d_op, &avg_pool3d_op, &gather_op, &scatter_op, NULL};

tg_tensor *tg_max_pool_with(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding)
{
    return tgi_run(&max_pool_op, &x, 1, &(struct pool){window, strides, padding});
}

tg_tensor *tg_avg_pool_with(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding)
{
    return tgi_run(&avg_pool_op, &x, 1, &(struct pool){window, strides, padding});
}

tg_tensor *tg_max_pool(tg_tensor *x, tg_dims window)
{
    return tg_max_pool_with(x, window, TG_NO_DIMS, TG_PADDING_VALID);
}
tg_tensor *tg_avg_pool(tg_tensor *x, tg_dims window)
{
    return tg_avg_pool_with(x, window, TG_NO_DIMS, TG_PADDING_VALID);
}

tg_tensor *tg_max_pool3d(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding)
{
    return tgi_run(&max_pool3d_op, &x, 1, &(struct pool){window, strides, padding});
}

tg_tensor *tg_avg_pool3d(tg_tensor *x, tg_dims window, tg_dims strides, tg_dims padding)
{
    return tgi_run(&avg_pool3d_op, &x, 1, &(struct pool){window, strides, padding});
}
