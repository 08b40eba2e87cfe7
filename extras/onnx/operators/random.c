/* Operators that draw, all from the generator of the model's weights. */
#include "extras/onnx/operators/operator.h"

static tg_dtype dtype_or(const struct use *use, tg_dtype fallback)
{
    return attribute_of(use, "dtype") ? tgi_onnx_dtype_of_type(int_of(use, "dtype", 0)) : fallback;
}

/* Like the input, if there is one. */
static tg_dtype drawn_dtype(const struct use *use)
{
    return dtype_or(use, use->count ? tg_dtype_of(use->in[0]) : TG_FLOAT32);
}
static tg_dims drawn_shape(struct use *use)
{
    return use->count ? tg_shape(use->in[0]) : tgi_onnx_dims(use, "shape", NO_INPUT);
}

static tg_tensor *run_uniform(struct use *use)
{
    return tg_random_uniform(use->generator, drawn_dtype(use), drawn_shape(use), float_of(use, "low", 0),
                             float_of(use, "high", 1));
}

static tg_tensor *run_normal(struct use *use)
{
    return tg_random_normal(use->generator, drawn_dtype(use), drawn_shape(use), float_of(use, "mean", 0),
                            float_of(use, "scale", 1));
}

static tg_tensor *run_bernoulli(struct use *use)
{
    return tg_cast(tg_less(tg_random_uniform(use->generator, TG_FLOAT32, drawn_shape(use), 0, 1), use->in[0]),
                   drawn_dtype(use));
}

static tg_tensor *run_multinomial(struct use *use)
{
    return in_dtype(tg_random_categorical(use->generator, use->in[0], int_of(use, "sample_size", 1)),
                    dtype_or(use, TG_INT32));
}

#define DRAWS "dtype:e seed:f "

const struct operator_row tgi_onnx_random[] = {
    {"RandomUniform", 1, 0, 0, DRAWS "low:f high:f shape:I!", run_uniform, .draws = true},
    {"RandomUniformLike", 1, 1, 1, DRAWS "low:f high:f", run_uniform, .draws = true},
    {"RandomNormal", 1, 0, 0, DRAWS "mean:f scale:f shape:I!", run_normal, .draws = true},
    {"RandomNormalLike", 1, 1, 1, DRAWS "mean:f scale:f", run_normal, .draws = true},
    {"Bernoulli", 15, 1, 1, DRAWS, run_bernoulli, .draws = true},
    {"Multinomial", 7, 1, 1, DRAWS "sample_size:i", run_multinomial, .draws = true},
    {NULL},
};
