/* Random graphs of ops, whose values are used many times or never, against finite differences. */
#include "tests/ops/naive.h"

enum { INPUTS = 3, STEPS = 10 };

/* Each keeps its result bounded and smooth, and to a shape that broadcasts with the others. */
static tg_tensor *step(tg_tensor *a, tg_tensor *b)
{
    static const char *const smooth[] = {"tanh", "sigmoid", "gelu",     "gelu_erf",
                                         "mish", "swish",   "softplus", "log_sigmoid"};
    const char *activation = smooth[draw_below(COUNT(smooth))];
    int axis = -1 - (int)draw_below(tg_shape(a).count);
    switch (draw_below(15)) {
    case 0: return tg_add(a, b);
    case 1: return tg_sub(a, b);
    case 2: return tg_mul(tg_sin(a), b);
    case 3: return tg_div(a, tg_shift(tg_square(b), 1));
    case 4: return tg_activate(a, activation);
    case 5: return tg_activate_in_place(tg_add(a, b), activation, NULL, 0);
    case 6: return tg_activate_in_place(tg_clone(a), activation, NULL, 0);
    case 7: return tg_softmax(a, axis);
    case 8: return tg_mean_with(a, TG_DIMS(axis), true);
    case 9: return tg_logsumexp_with(a, TG_DIMS(axis), true);
    case 10: return tg_reverse(tg_cumprod(tg_cos(a), axis), TG_DIMS(axis));
    case 11: return tg_layer_norm(a, TG_NO_TENSOR, TG_NO_TENSOR, 1);
    case 12: return tg_add_n((tg_tensor *[]){a, tg_neg(a), a}, 3);
    case 13: return tg_real(tg_exp(tg_complex(tg_cos(a), b)));
    default: {
        tg_tensor *rows = tg_reshape(a, TG_DIMS(-1, tg_dim(a, -1)));
        return tg_dense(a, tg_tanh(tg_matmul_with(rows, tg_scale(rows, 0.1), true, false)), TG_NO_TENSOR,
                        activation);
    }
    }
}

/* The context seeds the graph, so that each call builds the same one. */
static tg_tensor *graph(tg_tensor *const *xs, void *context)
{
    tg_tensor *values[INPUTS + STEPS] = {xs[0], xs[1], xs[2]};
    draw_from_seed(*(const uint64_t *)context);
    for (int count = INPUTS; count < COUNT(values); count++) {
        tg_tensor *recent = values[count - 1 - draw_below(INPUTS)];
        values[count] = step(recent, values[draw_below(count)]);
        if (!values[count]) return NULL;
    }
    return tg_add(values[COUNT(values) - 1], values[COUNT(values) - 2]);
}

static const char *wrong_random_graph(void)
{
    tg_dims shape = drawn_shape(1, 12);
    while (size_of(shape) < 2) shape = drawn_shape(1, 12);
    tg_tensor *xs[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        tg_dims own = i ? drawn_narrowing(shape) : shape;
        xs[i] = drawn_tensor(TG_FLOAT64, own.count ? own : TG_DIMS(1), -1, 1);
    }
    uint64_t seed = (uint64_t)draw_below(INT32_MAX);
    return tg_check_gradients(graph, &seed, xs, INPUTS, 2, 1e-6, NULL) ? tg_error_message() : NULL;
}

START_TEST(random_graphs_have_right_gradients_to_second_order) { run_seeds(_i, 100, wrong_random_graph); }
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, random_graphs_have_right_gradients_to_second_order, 0, 4);
}
