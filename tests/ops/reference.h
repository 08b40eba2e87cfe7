/* Holding a fused layer to naive loops: its result to theirs, and its gradients to their differences. */
#ifndef TAPEGRAD_TESTS_OPS_REFERENCE_H
#define TAPEGRAD_TESTS_OPS_REFERENCE_H

#include <math.h>
#include <string.h>

#include "ops/fused.h"
#include "tests/ops/naive.h"

/* The inputs are float64, but for those that are whole numbers or left out. `row` is from the test's table. */
typedef tg_tensor *layer_function(tg_tensor *const *x, const void *row);

struct layer {
    layer_function *fused, *naive;
    const void *row;
    int count;
    tg_tensor *x[MOST_INPUTS];
};

struct pass {
    tg_tensor *y, *dx[MOST_INPUTS];
};

/* Numbers that float32 holds exactly. */
static inline tg_tensor *drawn(tg_dims shape, double limit)
{
    return tg_cast(drawn_tensor(TG_FLOAT32, shape, -limit, limit), TG_FLOAT64);
}

static inline bool is_real(tg_tensor *x)
{
    return x != TG_NO_TENSOR && (tg_dtype_of(x) == TG_FLOAT64 || tg_dtype_of(x) == TG_FLOAT32);
}

static inline const double *elements_if_given(tg_tensor *x)
{
    return x == TG_NO_TENSOR ? NULL : elements_of(x);
}

static inline double dot_of(tg_tensor *a, tg_tensor *b) { return tg_item(tg_sum(tg_mul(a, b), TG_ALL_AXES)); }

/* A recorded pass takes the formula's gradients, and any other the kernel's. */
static inline struct pass pass_through(struct layer layer, tg_tensor *dy, bool is_recorded)
{
    tg_tensor *xs[MOST_INPUTS], *found[MOST_INPUTS];
    int count = 0;
    for (int i = 0; i < layer.count; i++)
        if (is_real(layer.x[i])) xs[count++] = layer.x[i] = tg_cast(layer.x[i], tg_dtype_of(dy));
    tg_tape_begin();
    struct pass pass = {layer.fused(layer.x, layer.row)};
    ASSERT_OK((is_recorded ? tg_gradients : tg_backward)(pass.y, dy, xs, count, found));
    if (is_recorded) tg_tape_end();
    for (int i = 0, next = 0; i < layer.count; i++)
        if (is_real(layer.x[i])) pass.dx[i] = found[next++];
    return pass;
}

/* Terms cancel, so the error counts against the largest element. */
static inline const char *wrong_overall(tg_tensor *x, tg_tensor *expected, double tolerance)
{
    double largest = tg_size(expected) > 0 ? tg_item(tg_max(tg_abs(expected), TG_ALL_AXES)) : 0;
    return isfinite(largest) ? wrong_tensor(x, expected, 0, tolerance * (1 + largest)) : "it is not finite";
}

static inline void compare_passes(struct pass got, struct pass expected, double tolerance, const char *setting)
{
    ASSERT_FOR(wrong_overall(got.y, expected.y, tolerance), "%s", setting);
    for (int i = 0; i < MOST_INPUTS; i++)
        if (expected.dx[i])
            ASSERT_FOR(wrong_overall(got.dx[i], expected.dx[i], tolerance), "gradient %d, %s", i, setting);
}

static inline double naive_slope(struct layer layer, int input, tg_tensor *direction, tg_tensor *dy)
{
    const double step = 1e-5;
    tg_tensor *x = layer.x[input];
    layer.x[input] = tg_add(x, tg_scale(direction, step));
    tg_tensor *above = layer.naive(layer.x, layer.row);
    layer.x[input] = tg_sub(x, tg_scale(direction, step));
    return dot_of(tg_sub(above, layer.naive(layer.x, layer.row)), dy) / (2 * step);
}

/* One gradient alone takes other paths through a kernel than all of them together. */
static inline tg_tensor *lone_gradient(struct layer layer, int input, tg_tensor *dy)
{
    tg_tensor *gradient = NULL;
    tg_tape_begin();
    tg_backward(layer.fused(layer.x, layer.row), dy, &layer.x[input], 1, &gradient);
    return gradient;
}

static inline void check_layer(struct layer layer)
{
    tg_tensor *y = layer.naive(layer.x, layer.row), *dy = drawn(tg_shape(y), 1);
    struct pass pass = pass_through(layer, dy, false);
    ASSERT_FOR(wrong_overall(pass.y, y, 1e-12), "%s", "the result");
    ASSERT_COPY(layer.fused(layer.x, layer.row), pass.y); /* with no tape */
    for (int i = 0; i < layer.count; i++) {
        if (!pass.dx[i]) continue;
        tg_tensor *direction = drawn(tg_shape(layer.x[i]), 1);
        ck_assert_double_eq_tol(dot_of(pass.dx[i], direction), naive_slope(layer, i, direction, dy),
                                1e-6 * (1 + sqrt(dot_of(pass.dx[i], pass.dx[i]))));
        ASSERT_FOR(wrong_copy(lone_gradient(layer, i, dy), pass.dx[i]), "gradient %d alone", i);
    }
    compare_passes(pass_through(layer, dy, true), pass, 1e-11, "recorded");
    compare_passes(pass_through(layer, tg_cast(dy, TG_FLOAT32), false), pass, 1e-5, "in float32");
}

/* The result of an op's formula. */
static inline tg_tensor *by_formula(const struct op *op, tg_tensor *const *inputs, void *attrs)
{
    struct op composed = *op;
    composed.compose = op->formula;
    return tgi_run(&composed, inputs, op->input_count, attrs);
}

#endif
