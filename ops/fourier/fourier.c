/* fft, ifft, rfft and irfft, as forms of one internal op on the last axis. */
#include <inttypes.h>

#include "ops/attrs.h"
#include "ops/fourier/transform.h"
#include "ops/promote.h"
#include "ops/registry.h"

static tg_dtype complex_dtype(tg_dtype dtype)
{
    return part_dtype(dtype) == TG_FLOAT64 ? TG_COMPLEX128 : TG_COMPLEX64;
}

static tg_status transform_shape(struct call *call)
{
    const struct transform *transform = call->attrs;
    struct value *out = call->out;
    if (!transform->is_real) return TG_OK;
    out->dtype = transform->sign < 0 ? complex_dtype(out->dtype) : part_dtype(out->dtype);
    out->shape.at[out->shape.count - 1] = transform->sign < 0 ? transform->length / 2 + 1 : transform->length;
    return TG_OK;
}

static tg_status transform_kernel(const struct call *call)
{
    return tgi_transform(call->attrs, call->out, call->in[0], call->who);
}

static void transform_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct transform adjoint = *(const struct transform *)node->attrs;
    adjoint.sign = -adjoint.sign;
    *dx = tgi_run(node->op, &dy, 1, &adjoint);
}

static const struct op transform_op = {
    "fourier_transform",
    INPUTS({"x", REAL_DTYPES | COMPLEX_DTYPES, 0}),
    ATTR_ROWS(transform, INNER_ATTR(transform, length), INNER_ATTR(transform, scale),
              INNER_ATTR(transform, inner_weight), INNER_ATTR(transform, sign), INNER_ATTR(transform, is_real)),
    .traits = WORKS_ALONG_AXES | IS_LINEAR,
    .shape = transform_shape,
    .kernel = transform_kernel,
    .gradient = transform_gradient};

struct fourier {
    int axis;
    int64_t length; /* of the signal; only irfft is told it */
};

static const struct attr axis_attrs[] = {AXIS_ATTR(fourier, -1), INNER_ATTR(fourier, length)};
static const struct attr irfft_attrs[] = {AXIS_ATTR(fourier, -1), NUMBER_ATTR(fourier, length, -1)};

static tg_status fft_shape(struct call *call)
{
    struct fourier *attrs = call->attrs;
    if (tgi_resolve_axis(&attrs->axis, &call->in[0]->shape, call->who)) return tg_error();
    attrs->length = call->in[0]->shape.at[attrs->axis];
    return TG_OK;
}

static tg_status rfft_shape(struct call *call)
{
    if (fft_shape(call)) return tg_error();
    const struct fourier *attrs = call->attrs;
    return attrs->length > 0 ? TG_OK : tgi_fail_shape(call, "the axis must not be empty", 0);
}

static tg_status irfft_shape(struct call *call)
{
    struct fourier *attrs = call->attrs;
    if (tgi_resolve_axis(&attrs->axis, &call->in[0]->shape, call->who)) return tg_error();
    if (attrs->length == -1) {
        attrs->length = 2 * (call->in[0]->shape.at[attrs->axis] - 1);
        if (attrs->length < 1) return tgi_fail_shape(call, "without a 'length' it takes two frequencies", 0);
    }
    if (attrs->length < 1)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'length' must be positive or -1, but got %" PRId64, call->who,
                       attrs->length);
    call->out->shape.at[attrs->axis] = attrs->length;
    return TG_OK;
}

static tg_tensor *transform_axis(const struct call *call, tg_tensor *x, int sign, bool is_real)
{
    const struct fourier *attrs = call->attrs;
    struct transform transform = {attrs->length, 1, 1, sign, is_real};
    if (sign > 0) {
        transform.scale = 1 / (double)max64(attrs->length, 1);
        transform.inner_weight = 2;
    }
    bool is_last = attrs->axis == call->in[0]->shape.count - 1;
    if (!is_last) x = tg_swap_axes(x, attrs->axis, -1);
    x = tgi_run(&transform_op, &x, 1, &transform);
    return is_last ? x : tg_swap_axes(x, attrs->axis, -1);
}

static tg_tensor *complex_input(const struct call *call)
{
    return cast_if_other(call->inputs[0], complex_dtype(call->in[0]->dtype));
}

static tg_tensor *fft_compose(const struct call *call)
{
    return transform_axis(call, complex_input(call), -1, false);
}

static tg_tensor *ifft_compose(const struct call *call)
{
    return transform_axis(call, complex_input(call), 1, false);
}

static tg_tensor *rfft_compose(const struct call *call)
{
    return transform_axis(call, call->inputs[0], -1, true);
}

static tg_tensor *irfft_compose(const struct call *call)
{
    const struct fourier *attrs = call->attrs;
    tg_dims shape = call->in[0]->shape, zeros = TG_DIMS_COUNTING(shape.count), after = zeros;
    int64_t missing = after.at[attrs->axis] = attrs->length / 2 + 1 - shape.at[attrs->axis];
    shape.at[attrs->axis] += missing;
    tg_tensor *x = complex_input(call);
    if (missing != 0) x = missing > 0 ? tg_pad(x, zeros, after, 0) : tg_slice(x, zeros, shape);
    return transform_axis(call, x, 1, true);
}

#define SIGNAL(dtypes) INPUTS({"x", dtypes, 0}), COMPUTES_IN(REAL_DTYPES | COMPLEX_DTYPES)

static const struct op fft_op = {"fft",
                                 "the discrete Fourier transform",
                                 SIGNAL(DIFFERENTIABLE_DTYPES),
                                 ATTRS(fourier, axis_attrs),
                                 .shape = fft_shape,
                                 .compose = fft_compose};
static const struct op ifft_op = {"ifft",
                                  "the inverse of fft, which divides by the length",
                                  SIGNAL(DIFFERENTIABLE_DTYPES),
                                  ATTRS(fourier, axis_attrs),
                                  .shape = fft_shape,
                                  .compose = ifft_compose};
static const struct op rfft_op = {"rfft",
                                  "the first n / 2 + 1 frequencies of n floats",
                                  SIGNAL(FLOAT_DTYPES),
                                  ATTRS(fourier, axis_attrs),
                                  .shape = rfft_shape,
                                  .compose = rfft_compose};
static const struct op irfft_op = {"irfft",
                                   "the inverse of rfft; a length of -1 is 2 (frequencies - 1)",
                                   SIGNAL(DIFFERENTIABLE_DTYPES),
                                   ATTRS(fourier, irfft_attrs),
                                   .shape = irfft_shape,
                                   .compose = irfft_compose};

const struct op *const tgi_fourier_ops[] = {&fft_op, &ifft_op, &rfft_op, &irfft_op, &transform_op, NULL};

tg_tensor *tg_fft(tg_tensor *x, int axis) { return tgi_run(&fft_op, &x, 1, &(struct fourier){axis}); }
tg_tensor *tg_ifft(tg_tensor *x, int axis) { return tgi_run(&ifft_op, &x, 1, &(struct fourier){axis}); }
tg_tensor *tg_rfft(tg_tensor *x, int axis) { return tgi_run(&rfft_op, &x, 1, &(struct fourier){axis}); }

tg_tensor *tg_irfft(tg_tensor *x, int axis, int64_t length)
{
    return tgi_run(&irfft_op, &x, 1, &(struct fourier){axis, length});
}
