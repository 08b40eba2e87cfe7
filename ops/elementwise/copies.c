/* Clones, casts and constants shaped like another tensor. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

static tg_status clone_shape(struct call *call)
{
    call->out->is_weak = call->in[0]->is_weak;
    return tgi_share_first_input(call);
}

static const struct op clone_op = {"clone", "x, sharing its buffer", INPUTS({"x", ALL_DTYPES, 0}),
                                   .shape = clone_shape, .gradient = tgi_pass_gradient};
static const struct op stop_gradient_op = {"stop_gradient", "the same, with a gradient of zeros",
                                           INPUTS({"x", ALL_DTYPES, 0}), .shape = clone_shape,
                                           .gradient = tgi_zero_gradient};

static const struct op detach_op = {"detach", INPUTS({"x", ALL_DTYPES, 0}), .shape = clone_shape};

static tg_status fill_kernel(const struct call *call)
{
    tgi_fill(call->out->data, call->out->dtype, call->out->size, *(const double *)call->op->family);
    return TG_OK;
}

static const struct op zeros_like_op = {"zeros_like",
                                        "zeros",
                                        INPUTS({"x", NUMERIC_DTYPES, 0}),
                                        .traits = WORKS_ALONG_AXES,
                                        .kernel = fill_kernel,
                                        .gradient = tgi_zero_gradient,
                                        .family = &(const double){0}};
static const struct op ones_like_op = {"ones_like",
                                       "ones",
                                       INPUTS({"x", NUMERIC_DTYPES, 0}),
                                       .traits = WORKS_ALONG_AXES,
                                       .kernel = fill_kernel,
                                       .gradient = tgi_zero_gradient,
                                       .family = &(const double){1}};

struct cast {
    tg_dtype dtype;
};

static const struct attr cast_attrs[] = {DTYPE_ATTR(cast, NULL, true)};

static tg_status cast_shape(struct call *call)
{
    call->out->dtype = ((const struct cast *)call->attrs)->dtype;
    if (call->out->dtype == call->in[0]->dtype) return tgi_share_first_input(call);
    return tgi_check_dtype(call->out->dtype, NUMERIC_DTYPES, call->who);
}

struct conversion {
    const struct value *from, *to;
};

static void convert_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct conversion *job = context;
    tgi_read_elements(element_at(job->to->data, begin, job->to->dtype), job->to->dtype, job->from, begin,
                      end - begin);
}

static tg_status cast_kernel(const struct call *call)
{
    if (call->in[0]->is_weak)
        tgi_fill(call->out->data, call->out->dtype, 1, unrounded_of(call->in[0]));
    else
        parallel_for(convert_range, &(struct conversion){call->in[0], call->out}, call->out->size, PIECE_FLOATS,
                     CHEAP);
    return TG_OK;
}

static void cast_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_cast(dy, node->in[0].dtype);
}

const struct op tgi_cast_op = {"cast",
                               "x in another dtype; floats truncate and saturate, integers wrap",
                               INPUTS({"x", NUMERIC_DTYPES, 0}),
                               ATTRS(cast, cast_attrs),
                               .traits = IS_POINTWISE | IS_LINEAR,
                               .shape = cast_shape,
                               .kernel = cast_kernel,
                               .gradient = cast_gradient};

static tg_status weaken_shape(struct call *call)
{
    call->out->dtype = TG_FLOAT32;
    call->out->is_weak = true;
    return TG_OK;
}

static tg_status weaken_kernel(const struct call *call)
{
    set_weak_scalar(call->out, *(const double *)call->in[0]->data);
    return TG_OK;
}

static tg_tensor *weaken_formula(const struct call *call) { return tg_cast(call->inputs[0], TG_FLOAT32); }

const struct op tgi_weaken_op = {"weaken",
                                 INPUTS({"x", TG_DTYPE_BIT(TG_FLOAT64), 0}),
                                 .shape = weaken_shape,
                                 .kernel = weaken_kernel,
                                 .formula = weaken_formula,
                                 .gradient = cast_gradient};

const struct op *const tgi_copy_ops[] = {&clone_op,    &stop_gradient_op, &zeros_like_op, &ones_like_op,
                                         &tgi_cast_op, &detach_op,        &tgi_weaken_op, NULL};

tg_tensor *tg_clone(tg_tensor *x) { return run_unary(&clone_op, x); }
tg_tensor *tg_stop_gradient(tg_tensor *x) { return run_unary(&stop_gradient_op, x); }

tg_tensor *tg_detach(tg_tensor *x)
{
    if (!value_of(x, detach_op.name, "x")) return NULL;
    tg_tape_pause();
    tg_tensor *y = run_unary(&detach_op, x);
    tg_tape_resume();
    return y;
}

tg_tensor *tg_zeros_like(tg_tensor *x) { return run_unary(&zeros_like_op, x); }
tg_tensor *tg_ones_like(tg_tensor *x) { return run_unary(&ones_like_op, x); }
tg_tensor *tg_cast(tg_tensor *x, tg_dtype dtype) { return tgi_run(&tgi_cast_op, &x, 1, &(struct cast){dtype}); }
