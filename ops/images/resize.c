/* Resizing is linear: reading between pixels and spreading over them are each the other's gradient. */
#include "ops/images/resize.h"

#include <math.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/images/window.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

static tg_status parse_method(const struct attr *attr, const tg_attr *value, void *field,
                              struct given_attrs *given)
{
    if (tgi_check_attr_kind(attr, value, given->who)) return TG_ERROR_ARGUMENT;
    bool is_nearest = same_text(value->as.text, "nearest");
    *(tg_resize_method *)field = is_nearest ? TG_RESIZE_NEAREST : TG_RESIZE_BILINEAR;
    if (is_nearest || same_text(value->as.text, "bilinear")) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute 'method' must be 'bilinear' or 'nearest', but got '%s'",
                   given->who, value->as.text);
}

static const struct attr resize_attrs[] = {REQUIRED_DIMS_ATTR(resize, size, STAYS),
                                           TEXT_ATTR(resize, method, parse_method, "bilinear"),
                                           NUMBER_ATTR(resize, align_corners, 0), INNER_ATTR(resize, old_size)};

static const struct op resize_op, back_op;

static tg_status resize_shape(struct call *call)
{
    struct resize *attrs = call->attrs;
    int64_t *shape = call->out->shape.at;
    if (call->out->shape.count != 4 || shape[1] == 0 || shape[2] == 0)
        return tgi_fail_shape(call,
                              "the shape must be [batch, height, width, channels], with at least one pixel", 0);
    if (tgi_check_settings(&attrs->size, 2, 1, call->who, "size")) return tg_error();
    if ((unsigned)attrs->method > TG_RESIZE_NEAREST)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: %d is not a tg_resize_method", call->who, (int)attrs->method);
    for (int i = 0; i < 2; i++) {
        attrs->old_size[i] = shape[i + 1];
        shape[i + 1] = attrs->size.at[i];
    }
    return TG_OK;
}

static tg_status back_shape(struct call *call)
{
    memcpy(&call->out->shape.at[1], ((const struct resize *)call->attrs)->old_size, 2 * sizeof(int64_t));
    return TG_OK;
}

static bool goes_back(const struct op *op) { return op->shape == back_shape; }

/* New pixel i lies at (i * factor + term) / divisor among the old ones. The three are whole, so that a position
 * that should be whole is. */
struct mapping {
    double factor, term, divisor;
};

static struct mapping mapping_of(const struct resize *attrs, int axis)
{
    double from = (double)attrs->old_size[axis], to = (double)attrs->size.at[axis];
    bool is_nearest = attrs->method == TG_RESIZE_NEAREST;
    if (!attrs->align_corners) return (struct mapping){2 * from, is_nearest ? 0 : from - to, 2 * to};
    return (struct mapping){2 * (from - 1), is_nearest ? to - 1 : 0, 2 * fmax(to - 1, 1)};
}

static void list_sources(struct source *sources, const struct resize *attrs, int axis, int64_t stride)
{
    struct mapping m = mapping_of(attrs, axis);
    for (int64_t i = 0, last = attrs->old_size[axis] - 1; i < attrs->size.at[axis]; i++) {
        double position = ((double)i * m.factor + m.term) / m.divisor;
        int64_t before = min64((int64_t)position, last);
        bool is_between = attrs->method == TG_RESIZE_BILINEAR && position > (double)before && before < last;
        double weight = is_between ? position - (double)before : 0;
        sources[i] = (struct source){before * stride, (before + (weight > 0)) * stride, weight};
    }
}

static void resize_range(void *context, int64_t begin, int64_t end, int worker)
{
    const struct resizing *job = context;
    (job->is_back ? resize_loops(job->dtype)->spread : resize_loops(job->dtype)->read)(
        job, begin, end, element_at(job->scratch, worker * job->old_row_size, job->dtype));
}

static tg_status resize_kernel(const struct call *call)
{
    const struct resize *attrs = call->attrs;
    bool is_back = goes_back(call->op);
    const struct value *old_images = is_back ? call->out : call->in[0],
                       *new_images = is_back ? call->in[0] : call->out;
    int64_t images = call->out->shape.at[0], channels = call->out->shape.at[3];
    int64_t rows = attrs->size.at[0], columns = attrs->size.at[1], old_row = attrs->old_size[1] * channels;
    /* Rows spread over the same pixels, so then one thread takes a whole image. */
    int workers = tgi_workers_for(is_back ? images : images * rows,
                                  (double)new_images->size * (0.2 + 1 / (double)channels));
    size_t source_bytes = (size_t)round_up((rows + columns) * (int64_t)sizeof(struct source), BLOCK_ALIGNMENT);
    struct source *sources =
        tgi_alloc(1, source_bytes + (size_t)(workers * old_row) * dtype_size(call->out->dtype), call->who);
    if (!sources) return TG_ERROR_MEMORY;
    list_sources(sources, attrs, 0, old_row);
    list_sources(sources + rows, attrs, 1, channels);
    struct resizing job = {call->out->dtype,
                           is_back,
                           old_images->data,
                           new_images->data,
                           sources,
                           sources + rows,
                           rows,
                           columns,
                           channels,
                           .old_row_size = old_row,
                           .old_image_size = attrs->old_size[0] * old_row,
                           .scratch = (char *)sources + source_bytes};
    tgi_run_on_workers(resize_range, &job, images * rows, is_back ? rows : 1, workers);
    tgi_free(sources);
    return TG_OK;
}

static void resize_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct resize attrs = *(const struct resize *)node->attrs;
    dx[0] = tgi_run(goes_back(node->op) ? &resize_op : &back_op, &dy, 1, &attrs);
}

/* The old pixels at those places of the first axis or, going back, the sums of the new ones at theirs. */
static tg_tensor *move_pixels(const struct call *call, tg_tensor *x, tg_tensor *places, int64_t old_length)
{
    places = tg_cast(places, TG_INT64);
    return goes_back(call->op) ? tg_segment_sum(x, places, old_length) : tg_gather(x, places, 0);
}

/* A pixel with no weight stays out, since it may be NaN. */
static tg_tensor *resize_along(const struct call *call, tg_tensor *x, int axis)
{
    const struct resize *attrs = call->attrs;
    struct mapping m = mapping_of(attrs, axis);
    int64_t old = attrs->old_size[axis];
    tg_tensor *new_pixels = tg_range(TG_FLOAT64, 0, (double)attrs->size.at[axis], 1);
    tg_tensor *positions =
        tg_clip(tg_div(tg_linear(new_pixels, m.factor, m.term), tg_scalar(m.divisor)), 0, (double)(old - 1));
    tg_tensor *sides[] = {tg_floor(positions), tg_ceil(positions)};
    x = tg_swap_axes(x, 0, axis + 1);
    if (attrs->method == TG_RESIZE_NEAREST) return tg_swap_axes(move_pixels(call, x, *sides, old), 0, axis + 1);

    tg_tensor *past =
        tg_reshape(cast_if_other(tg_sub(positions, *sides), call->out->dtype), TG_DIMS(-1, 1, 1, 1));
    tg_tensor *weights[] = {tg_linear(past, -1, 1), past};
    for (int i = 0; i < 2; i++)
        sides[i] = goes_back(call->op) ? move_pixels(call, tgi_chain_mul(weights[i], x), sides[i], old)
                                       : tgi_chain_mul(weights[i], move_pixels(call, x, sides[i], old));
    return tg_swap_axes(tg_add(sides[0], sides[1]), 0, axis + 1);
}

static tg_tensor *resize_formula(const struct call *call)
{
    return resize_along(call, resize_along(call, call->inputs[0], 0), 1);
}

#define RESIZING                                                                           \
    INPUTS({"x", FLOAT_DTYPES, 0}), ATTRS(resize, resize_attrs), COMPUTES_IN(REAL_DTYPES), \
        .kernel = resize_kernel, .gradient = resize_gradient, .formula = resize_formula

static const struct op resize_op = {"resize",
                                    "images of another height and width; method is bilinear or nearest",
                                    .traits = WORKS_PER_SAMPLE | IS_LINEAR, RESIZING, .shape = resize_shape};
static const struct op back_op = {"resize_back", RESIZING, .shape = back_shape};

const struct op *const tgi_resize_ops[] = {&resize_op, &back_op, NULL};

tg_tensor *tg_resize(tg_tensor *x, tg_dims size) { return tg_resize_with(x, size, TG_RESIZE_BILINEAR, false); }

tg_tensor *tg_resize_with(tg_tensor *x, tg_dims size, tg_resize_method method, bool align_corners)
{
    return tgi_run(&resize_op, &x, 1, &(struct resize){size, method, align_corners});
}
