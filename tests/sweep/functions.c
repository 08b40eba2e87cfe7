/* Samples of the functions that are not one op, and of the uses that reach the inner ops. */
#include <math.h>

#include "tests/ops/operands.h"
#include "tests/sweep/sweep.h"

#define FUNCTION(name) static tg_tensor *name(tg_tensor *const *x, __attribute__((unused)) int64_t n)

/* Several results as one vector, with the dtype of the first. */
#define ALL(...) joined((tg_tensor *[]){__VA_ARGS__}, COUNT(((tg_tensor *[]){__VA_ARGS__})))

static tg_tensor *joined(tg_tensor **parts, int count)
{
    if (tg_error()) return NULL;
    for (int i = 0; i < count; i++) {
        if (tg_dtype_of(parts[i]) != tg_dtype_of(*parts)) parts[i] = tg_cast(parts[i], tg_dtype_of(*parts));
        parts[i] = tg_reshape(parts[i], TG_DIMS(tg_size(parts[i])));
    }
    return tg_concat(parts, count, 0);
}

/* ---- Several results ---- */

FUNCTION(top_k)
{
    tg_tensor *values = NULL, *places = NULL;
    tg_top_k(*x, 2, &values, &places);
    return ALL(values, places);
}

FUNCTION(split)
{
    tg_tensor *parts[3];
    tg_split(*x, -1, parts, COUNT(parts));
    return ALL(parts[2], parts[0], parts[2]);
}

FUNCTION(unstack)
{
    tg_tensor *parts[3];
    tg_unstack(*x, 0, parts, COUNT(parts));
    return ALL(parts[1], parts[0]);
}

FUNCTION(moments)
{
    tg_tensor *mean = NULL, *variance = NULL;
    tg_moments(*x, TG_DIMS(0), false, &mean, &variance);
    return ALL(mean, variance);
}

FUNCTION(qr)
{
    tg_tensor *q = NULL, *r = NULL;
    tg_qr(*x, &q, &r);
    return ALL(q, r);
}

FUNCTION(eigh)
{
    tg_tensor *values = NULL, *vectors = NULL;
    tg_eigh(tg_add(*x, tg_swap_axes(*x, -1, -2)), &values, &vectors);
    return ALL(values, vectors);
}

FUNCTION(svd)
{
    tg_tensor *u = NULL, *s = NULL, *vt = NULL;
    tg_svd(*x, &u, &s, &vt);
    return ALL(u, s, vt);
}

FUNCTION(lstm)
{
    tg_tensor *h = NULL, *c = NULL, *y = tg_lstm_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], false, &h, &c);
    return ALL(y, h, c);
}

FUNCTION(gru)
{
    tg_tensor *h = NULL, *y = tg_gru_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], false, &h);
    return ALL(y, h);
}

/* What no result depends on must not matter. */
FUNCTION(unused)
{
    tg_tensor *q = NULL, *r = NULL;
    tg_quantize(*x, TG_QINT8, 0.25, 0);
    tg_qr(*x, &q, &r);
    return tg_sin(*x);
}

/* ---- Functions with no op of their name ---- */

FUNCTION(detach) { return tg_mul(*x, tg_detach(*x)); }
FUNCTION(activation_gradient) { return tg_activation_gradient(x[0], x[1], "mish", NULL, 0); }
FUNCTION(gradient_from_output) { return tg_activation_gradient_from_output(x[0], x[1], "tanh", NULL, 0); }
FUNCTION(softmax_gradient) { return tg_softmax_gradient_from_output(x[0], x[1], 0); }
FUNCTION(in_place) { return tg_softmax_in_place(tg_activate_in_place(tg_clone(*x), "elu", NULL, 0), 0, 1); }

/* ---- Uses that take another path ---- */

FUNCTION(masked_root) { return tg_where(tg_greater(*x, tg_scalar(0)), tg_sqrt(*x), tg_scalar(0)); }
FUNCTION(shared_weights) { return tg_matmul(tg_tanh(tg_matmul(x[0], x[1])), x[1]); }
FUNCTION(shared_table) { return tg_mul(tg_gather(x[0], x[1], 0), tg_gather(x[0], x[2], 0)); }
FUNCTION(tanh_of_many) { return tg_tanh(*x); }
FUNCTION(enlarged) { return tg_resize_with(*x, TG_DIMS(2, 8), TG_RESIZE_NEAREST, false); }
FUNCTION(cornered) { return tg_resize_with(*x, TG_DIMS(3, 7), TG_RESIZE_BILINEAR, true); }
FUNCTION(to_bytes) { return tg_cast(tg_scale(*x, 129), TG_UINT8); }
FUNCTION(to_wholes) { return ALL(tg_cast(*x, TG_INT64), tg_cast(*x, TG_INT32), tg_cast(*x, TG_BOOL)); }
FUNCTION(padded_scalar) { return tg_pad(tg_sum(*x, TG_ALL_AXES), TG_NO_DIMS, TG_NO_DIMS, 1); }
FUNCTION(turned_times_vector) { return tg_matmul_with(x[0], x[1], true, false); }

FUNCTION(other_norms)
{
    return ALL(tg_norm_with(*x, TG_DIMS(1), false, 1), tg_norm_with(*x, TG_DIMS(0), false, -2),
               tg_norm_with(*x, TG_DIMS(1), false, HUGE_VAL));
}

FUNCTION(product) { return tg_matmul_with(x[0], x[1], false, true); }
FUNCTION(layer) { return tg_dense(x[0], x[1], x[2], "relu"); }
FUNCTION(convolution) { return tg_conv2d(x[0], x[1], x[2], TG_PADDING_VALID, "relu"); }

/* ---- Draws ---- */

static tg_generator *generator(void)
{
    static tg_generator *only;
    return only ? only : (only = tg_generator_new(SWEEP_SEED));
}

tg_generator *restart_draws(void)
{
    tg_generator_set_state(generator(), SWEEP_SEED);
    return generator();
}

FUNCTION(dropout) { return tg_dropout(generator(), *x, 0.3); }
FUNCTION(categorical) { return tg_random_categorical(generator(), *x, 4); }

FUNCTION(dropping_attention)
{
    return tg_attention_with(x[0], x[1], x[2], TG_NO_TENSOR,
                             &(tg_attention_options){.dropout = 0.3, .generator = generator()});
}

FUNCTION(noise)
{
    tg_tensor *uniform = tg_random_uniform(generator(), tg_dtype_of(*x), tg_shape(*x), -1, 3);
    tg_tensor *normal = tg_random_normal(generator(), tg_dtype_of(*x), tg_shape(*x), 0.3, 1.7);
    tg_tensor *integers = tg_random_integers(generator(), TG_INT32, TG_DIMS(4), -5, 6);
    tg_tensor *order = tg_random_permutation(generator(), TG_INT32, 5);
    return ALL(tg_mul(*x, uniform), normal, integers, order);
}

/* Each is named as a refusal must name it. */
#define USE(op, function, dtypes, ...)               \
    {                                                \
        op, dtypes, false, function, { __VA_ARGS__ } \
    }

const struct sample function_samples[] = {
    USE("top_k", top_k, ORDERED, ANY(N, 4)),
    USE("split", split, NUMBERS, ANY(N, 6)),
    USE("unstack", unstack, NUMBERS, ANY(3, N, 2)),
    USE("moments", moments, ORDERED, ANY(4, N)),
    USE("qr", qr, FLOATS, DOMINANT(N, 4, 2)),
    USE("eigh", eigh, FLOATS, DOMINANT(N, 3, 3)),
    USE("svd", svd, FLOATS, DOMINANT(N, 4, 2)),
    USE("lstm", lstm, FLOATS, ANY(N, 2, 2), SMALL(2, 8), SMALL(2, 8), SMALL(8), ANY(N, 2), ANY(N, 2),
        BELOW(3, N)),
    USE("gru", gru, FLOATS, ANY(N, 2, 2), SMALL(2, 6), SMALL(2, 6), SMALL(6), SMALL(6), ANY(N, 2), BELOW(3, N)),
    USE("qr", unused, FLOATS, DOMINANT(N, 2, 2)),

    USE("mul", detach, FLOATS, ANY(N, 3)),
    USE("activation_gradient", activation_gradient, FLOATS, ANY(N, 3), ANY(N, 3)),
    USE("activation_gradient_from_output", gradient_from_output, FLOATS, SMALL(N, 3), ANY(N, 3)),
    USE("softmax_gradient_from_output", softmax_gradient, FLOATS, SMALL(4, N), ANY(4, N)),
    USE("elu", in_place, FLOATS, ANY(4, N)),

    USE("where", masked_root, FLOATS, ANY(N, 3)),
    USE("matmul", shared_weights, FLOATS, ANY(N, 2), SMALL(2, 2)),
    USE("gather", shared_table, FLOATS, ANY(3, 2), BELOW(3, N), BELOW(3, N)),
    USE("tanh", tanh_of_many, FLOATS, ANY(N, 150)),
    USE("resize", enlarged, FLOATS, ANY(N, 1, 4, 1)),
    USE("resize", cornered, FLOATS, ANY(N, 2, 4, 1)),
    USE("cast", to_bytes, FLOATS, ANY(N, 3)),
    USE("cast", to_wholes, ORDERED, WIDE(N, 3)),
    USE("pad", padded_scalar, FLOATS, ANY(N)),
    USE("matmul", turned_times_vector, FLOATS, ANY(N, 3, 2), ANY(3)),
    USE("norm", other_norms, FLOATS, ANY(2, 4, N)),
    USE("matmul", product, FLOATS | FOR_WEIGHTS, SMALL(16, 40), SMALL(70, 40)),
    USE("dense", layer, FLOATS | FOR_WEIGHTS, SMALL(16, 160), SMALL(160, 130), ANY(130)),
    USE("conv2d", convolution, FLOATS | FOR_WEIGHTS, SMALL(1, 5, 5, 40), SMALL(2, 2, 40, 130), ANY(130)),

    USE("dropout", dropout, FLOATS, ANY(N, 3)),
    USE("random_categorical", categorical, FLOATS, ANY(N, 3)),
    USE("attention_with", dropping_attention, FLOATS, ANY(N, 3, 2), ANY(N, 4, 2), ANY(N, 4, 2)),
    USE("random", noise, FLOATS, ANY(N, 3)),
};

const int function_sample_count = COUNT(function_samples);
