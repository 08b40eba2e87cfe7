/* Pooling is linear once the maxima are known: gathering from windows and scattering to them are each the
 * other's gradient. */
#include "ops/images/pooling.h"

#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

struct pool {
    tg_dims window, strides, padding;
    struct window made; /* by the shape rule */
};

static const struct attr pool_attrs[] = {REQUIRED_ATTR(pool, window, tgi_parse_dims, TG_ATTR_DIMS),
                                         DIMS_ATTR(pool, strides, 0),
                                         TEXT_ATTR(pool, padding, tgi_parse_padding, "valid")};

static tg_status pool_shape(struct call *call)
{
    struct pool *attrs = call->attrs;
    struct window_attrs given = {attrs->strides.count ? attrs->strides : attrs->window, TG_NO_DIMS,
                                 attrs->padding};
    if (call->out->shape.count != 4)
        return tgi_fail_shape(call, "the shape must be [batch, height, width, channels]", 0);
    if (tgi_check_pair(&attrs->window, false, call->who, "window") ||
        tgi_make_window(&attrs->made, &call->out->shape, attrs->window.at[0], attrs->window.at[1], &given,
                        call->who))
        return tg_error();
    call->out->shape = output_shape(&attrs->made, attrs->made.channels);
    return TG_OK;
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
                 0.2 * (double)(w->down.input * w->across.input * w->channels));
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
                                      POOLING(POOL_MAXIMA),
                                      .flags = OP_SAVES_OUTPUT,
                                      COMPUTES_IN(REAL_DTYPES),
                                      .shape = pool_shape};
static const struct op avg_pool_op = {"avg_pool",
                                      "the mean of each window, not counting padding",
                                      INPUTS({"x", FLOAT_DTYPES, 0}),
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

const struct op *const tgi_pooling_ops[] = {&max_pool_op, &avg_pool_op, &gather_op, &scatter_op, NULL};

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
