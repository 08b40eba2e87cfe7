/* The gradients of an activation in ops and of one by formula, per-example gradients, a Jacobian and forward
 * mode. bench/peers/transforms.py has their twins. */
#include "bench/bench.h"

enum { X, LABELS_OR_DY, WEIGHTS, WEIGHT_COUNT = 4, EXAMPLES = 256, WIDTH = 64, CLASSES = 10 };

static tg_tensor *composed(tg_tensor *x)
{
    tg_tensor *ripple = tg_mul(tg_exp(tg_neg(tg_abs(x))), tg_sigmoid(tg_scale(x, 3)));
    return tg_div(tg_add(tg_mul(x, tg_tanh(tg_shift(x, 1))), ripple), tg_shift(tg_square(x), 2));
}

static tg_status composed_gradient(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    (void)context;
    *outputs = tg_grad(composed, inputs[X], inputs[LABELS_OR_DY]);
    return tg_error();
}

static tg_tensor *formula(tg_tensor *x)
{
    return TG_MATH((x * sigmoid(1.7 * x) + 0.1 * exp(-x^2 / 2)) / (1 + 0.2 * abs(x)), x);
}

static tg_status formula_gradient(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    (void)context;
    *outputs = tg_grad(formula, inputs[X], inputs[LABELS_OR_DY]);
    return tg_error();
}

static tg_tensor *logits_of(tg_tensor *x, void *weights)
{
    tg_tensor *const *w = weights;
    return tg_dense(tg_dense(x, w[0], w[1], "tanh"), w[2], w[3], "identity");
}

static tg_status one_examples_gradients(tg_tensor *const *inputs, tg_tensor **gradients, void *weights)
{
    tg_tape_begin();
    return tg_backward(tg_softmax_cross_entropy(logits_of(inputs[X], weights), inputs[LABELS_OR_DY]),
                       TG_NO_TENSOR, weights, WEIGHT_COUNT, gradients);
}

static tg_status per_example(tg_tensor *const *inputs, tg_tensor **outputs, void *weights)
{
    return tg_vmap(one_examples_gradients, weights, inputs, NULL, WEIGHTS, outputs, WEIGHT_COUNT);
}

static tg_status jacobian(tg_tensor *const *inputs, tg_tensor **outputs, void *weights)
{
    *outputs = tg_jacobian(logits_of, weights, tg_rows(inputs[X], 0, 8));
    return tg_error();
}

static tg_tensor *logits_of_first(tg_tensor *const *xs, void *weights) { return logits_of(*xs, weights); }

static tg_status value(tg_tensor *const *inputs, tg_tensor **outputs, void *weights)
{
    *outputs = logits_of(inputs[X], weights);
    return tg_error();
}

static tg_status value_and_tangent(tg_tensor *const *inputs, tg_tensor **outputs, void *weights)
{
    *outputs = tg_value_and_tangent(logits_of_first, weights, inputs, 1, inputs, &outputs[1]);
    return tg_error();
}

static void add_mlp(struct tensors *tensors)
{
    const tg_dims shapes[WEIGHT_COUNT] = {TG_DIMS(WIDTH, WIDTH), TG_DIMS(WIDTH), TG_DIMS(WIDTH, CLASSES),
                                          TG_DIMS(CLASSES)};
    add_tensor(tensors, "plain", random_tensor(TG_FLOAT32, TG_DIMS(EXAMPLES, WIDTH), -1, 1));
    add_tensor(tensors, "plain", random_indices(TG_DIMS(EXAMPLES), CLASSES));
    for (int i = 0; i < WEIGHT_COUNT; i++)
        add_tensor(tensors, "plain", random_tensor(TG_FLOAT32, shapes[i], -0.2, 0.2));
}

void bench_transforms(void)
{
    static const struct {
        const char *name;
        tg_step_function *step;
        int output_count;
    } cases[] = {{"composed_gradient", composed_gradient, 1},
                 {"formula_gradient", formula_gradient, 1},
                 {"per_example", per_example, WEIGHT_COUNT},
                 {"jacobian", jacobian, 1},
                 {"value", value, 1},
                 {"value_and_tangent", value_and_tangent, 2}};
    for (int i = 0; i < COUNT(cases); i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "transforms/%s", cases[i].name);
        if (!is_wanted(name)) continue;
        struct tensors tensors = {0};
        tg_scope_begin();
        while ((cases[i].step == composed_gradient || cases[i].step == formula_gradient) &&
               tensors.count < WEIGHTS)
            add_tensor(&tensors, "plain", random_tensor(TG_FLOAT32, TG_DIMS(1 << 20), -4, 4));
        if (tensors.count == 0) add_mlp(&tensors);
        measure_with_compiled((struct row){name, NULL, cases[i].name, .tensors = &tensors,
                                           .step = cases[i].step, .context = tensors.at + WEIGHTS},
                              WEIGHTS, cases[i].output_count);
        tg_scope_end();
    }
}
