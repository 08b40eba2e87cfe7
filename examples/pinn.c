/* A physics-informed network solves u'' = -u with u(0) = 0 and u'(0) = 1, in float64. It is never shown the
 * answer, sin x: its loss is the equation itself, so training takes the gradient of a second derivative.
 *
 *     pinn [FILE.svg]      also draws the loss curve
 */
#include <tapegrad.h>

#define PERIOD 6.283185307179586

enum { WIDTH = 16, POINTS = 48, STEPS = 60 };
enum { WEIGHTS1, BIAS1, WEIGHTS2, VARIABLES };

/* The network sees x on a scale from -2 to 2. */
static tg_tensor *solution(tg_tensor *const *v, tg_tensor *x)
{
    tg_tensor *hidden = tg_dense(tg_linear(x, 4 / PERIOD, -2), v[WEIGHTS1], v[BIAS1], "tanh");
    return tg_matmul(hidden, v[WEIGHTS2]);
}

static tg_tensor *grid(int64_t points) { return tg_expand_dims(tg_linspace(TG_FLOAT64, 0, PERIOD, points), 1); }

/* Each row of u depends on its own x alone, so one gradient holds the derivative at every point. */
static tg_tensor *derivative(tg_tensor *u, tg_tensor *x)
{
    tg_tensor *slope = NULL;
    tg_gradients(u, TG_NO_TENSOR, &x, 1, &slope);
    return slope;
}

static tg_tensor *loss_of(tg_tensor *const *v, void *points)
{
    tg_tensor *x = points, *u = solution(v, x), *du = derivative(u, x), *ddu = derivative(du, x);
    return TG_MATH(sum((ddu + u)^2) + POINTS * (u[0]^2 + (du[0] - 1)^2), ddu, u, POINTS, du);
}

static bool save(const tg_plot *plot, const char *path)
{
    FILE *file = fopen(path, "w");
    bool is_saved = file && tg_plot_write_svg(file, plot) == TG_OK;
    if (file && fclose(file) != 0) is_saved = false;
    if (!is_saved) perror(path);
    return is_saved;
}

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[VARIABLES];
    v[WEIGHTS1] = tg_variable(tg_random_normal(generator, TG_FLOAT64, TG_DIMS(1, WIDTH), 0, 1));
    v[BIAS1] = tg_variable(tg_random_normal(generator, TG_FLOAT64, TG_DIMS(WIDTH), 0, 1));
    v[WEIGHTS2] = tg_variable(tg_glorot_normal(generator, TG_FLOAT64, TG_DIMS(WIDTH, 1)));

    /* Tolerances of 0, since the usual ones would stop it while the loss is still falling. */
    tg_optimizer *lbfgs = tg_lbfgs_with(v, VARIABLES, 1, 20, 25, 0, 0, 100);
    tg_plot *plot = tg_plot_new("u'' = -u, by L-BFGS");
    tg_tensor *points = grid(POINTS);
    double loss = 0;
    for (int step = 0; step < STEPS; step++) {
        tg_minimize_function(lbfgs, loss_of, points, &loss);
        tg_plot_add(plot, "training", step, loss);
    }
    tg_tensor *x = grid(1000), *u = solution(v, x);
    double error = tg_item(TG_MATH(max(abs(u - sin(x))), u, x));
    printf("loss: %.1e\nlargest distance from sin x over one period: %.1e\n", loss, error);
    bool is_saved = argc < 2 || save(plot, argv[1]);

    tg_plot_free(plot);
    tg_optimizer_free(lbfgs);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return is_saved && error < 1e-3 ? 0 : 1;
}
