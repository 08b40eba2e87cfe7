/* The four norms as layers. */
#include <float.h>

#include "nn/layer.h"
#include "ops/normalization/batch_norm.h"
#include "ops/promote.h"

/* With no tape, the call that makes a layer is only there to make it, and its input may be anything. */
static bool only_makes(const struct layer *layer)
{
    const struct thread *thread = tgi_thread();
    return layer->model->count > layer->old_count && thread->tape.depth == 0 && !keeps_derivatives(thread);
}

static tg_tensor *batch_norm(struct layer *layer, tg_tensor *x, tg_tensor *weight, tg_tensor *bias,
                             const tg_nn_norm_options *options)
{
    struct recipe recipe = {TG_DIMS(last_length(&value_at(x)->shape)),
                            .dtype = layer->model->dtype == TG_FLOAT64 ? TG_FLOAT64 : TG_FLOAT32,
                            .is_buffer = true};
    tg_tensor *mean = tgi_layer_tensor(layer, "running_mean", &recipe);
    recipe.mean = 1;
    tg_tensor *variance = tgi_layer_tensor(layer, "running_var", &recipe);
    tg_tensor *batches =
        tgi_layer_tensor(layer, "num_batches_tracked",
                         &(struct recipe){.dtype = TG_INT64, .is_buffer = true, .is_optional = true});
    bool is_training = false;
    if (!batches || tgi_find_mode(layer->model, layer->name.text, &is_training, layer->who)) return NULL;
    if (is_training && only_makes(layer)) {
        layer->model->revision++; /* a plan of this call would never move the statistics */
        const tg_dims *shape = &value_at(x)->shape;
        if (product_of(shape, 0, shape->count - 1) > 1)
            return tgi_batch_norm_training(x, (struct running){mean, variance}, bias, weight, options->epsilon,
                                           layer->who);
        is_training = false;
    }
    if (!is_training) return tg_batch_norm(x, mean, variance, bias, weight, options->epsilon);
    struct running moved = {mean, variance, options->momentum != 0 ? options->momentum : 0.1, batches};
    return tgi_batch_norm_training(x, moved, bias, weight, options->epsilon, layer->who);
}

/* PyTorch takes RMS norm's from the dtype that it computes in. */
static double usual_epsilon(enum layer_kind kind, tg_dtype dtype)
{
    return kind != RMS_NORM ? 1e-5 : dtype == TG_FLOAT64 ? DBL_EPSILON : (double)FLT_EPSILON;
}

static tg_tensor *norm(enum layer_kind kind, tg_model *model, const char *name, tg_tensor *x, int64_t groups,
                       const tg_nn_norm_options *given, const char *who)
{
    struct layer layer;
    tg_nn_norm_options options = given ? *given : (tg_nn_norm_options){0};
    const struct value *value =
        tgi_layer_input(x, FLOAT_DTYPES, kind == BATCH_NORM || kind == GROUP_NORM ? 2 : 1, who, "x");
    if (!value) return NULL;
    if (options.momentum != 0 && kind != BATCH_NORM)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: only batch norm has a 'momentum'", who);
    if (!(options.momentum >= 0 && options.momentum <= 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'momentum' must be from 0 to 1, but got %g", who,
                             options.momentum);
    if (options.epsilon == 0) options.epsilon = usual_epsilon(kind, value->dtype);
    if (!tgi_begin_layer(&layer, kind, model, name, who)) return NULL;

    int64_t channels = last_length(&value->shape);
    tg_tensor *weight =
        options.no_weight ? TG_NO_TENSOR
                          : tgi_layer_tensor(&layer, "weight", &(struct recipe){TG_DIMS(channels), .mean = 1});
    tg_tensor *bias = layer_bias(&layer, "bias", channels, 0, options.no_bias || kind == RMS_NORM);
    if (!weight || !bias) return end_layer(&layer, NULL);
    switch (kind) {
    case BATCH_NORM: /* whose statistics may be wider than the model */
        return end_layer(&layer, cast_if_other(batch_norm(&layer, x, weight, bias, &options),
                                               tgi_promote_dtypes(value->dtype, layer.model->dtype)));
    case LAYER_NORM: return end_layer(&layer, tg_layer_norm(x, weight, bias, options.epsilon));
    case RMS_NORM: return end_layer(&layer, tg_rms_norm(x, weight, options.epsilon));
    default: return end_layer(&layer, tg_group_norm(x, weight, bias, groups, options.epsilon));
    }
}

tg_tensor *tg_nn_batch_norm(tg_model *model, const char *name, tg_tensor *x)
{
    return norm(BATCH_NORM, model, name, x, 0, NULL, __func__);
}

tg_tensor *tg_nn_batch_norm_with(tg_model *model, const char *name, tg_tensor *x,
                                 const tg_nn_norm_options *options)
{
    return norm(BATCH_NORM, model, name, x, 0, options, __func__);
}

tg_tensor *tg_nn_layer_norm(tg_model *model, const char *name, tg_tensor *x)
{
    return norm(LAYER_NORM, model, name, x, 0, NULL, __func__);
}

tg_tensor *tg_nn_layer_norm_with(tg_model *model, const char *name, tg_tensor *x,
                                 const tg_nn_norm_options *options)
{
    return norm(LAYER_NORM, model, name, x, 0, options, __func__);
}

tg_tensor *tg_nn_rms_norm(tg_model *model, const char *name, tg_tensor *x)
{
    return norm(RMS_NORM, model, name, x, 0, NULL, __func__);
}

tg_tensor *tg_nn_rms_norm_with(tg_model *model, const char *name, tg_tensor *x,
                               const tg_nn_norm_options *options)
{
    return norm(RMS_NORM, model, name, x, 0, options, __func__);
}

tg_tensor *tg_nn_group_norm(tg_model *model, const char *name, tg_tensor *x, int64_t groups)
{
    return norm(GROUP_NORM, model, name, x, groups, NULL, __func__);
}

tg_tensor *tg_nn_group_norm_with(tg_model *model, const char *name, tg_tensor *x, int64_t groups,
                                 const tg_nn_norm_options *options)
{
    return norm(GROUP_NORM, model, name, x, groups, options, __func__);
}
