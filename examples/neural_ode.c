/* A network learns the field in which a point spirals inwards. It sees only positions: its loss is how far the
 * solution in its field strays from short pieces of the path. Then it must draw the whole spiral from the first
 * point alone. */
#include <tapegrad.h>

#define TIME_STEP 0.1

enum { WIDTH = 16, POINTS = 100, PIECE = 4, STEPS = 30 };
enum { WEIGHTS1, BIAS1, WEIGHTS2, VARIABLES };

static tg_tensor *times_of(int count) { return tg_scale(tg_range(TG_FLOAT64, 0, count, 1), TIME_STEP); }

/* Three turns, as [POINTS, 2]. */
static tg_tensor *spiral(void)
{
    tg_tensor *t = times_of(POINTS);
    return TG_MATH(transpose(exp(-0.15 * t) * stack(cos(2 * t), sin(2 * t))), t);
}

static tg_tensor *velocity(tg_tensor *const *time_and_points, void *variables)
{
    tg_tensor **v = variables;
    return tg_matmul(tg_dense(time_and_points[1], v[WEIGHTS1], v[BIAS1], "tanh"), v[WEIGHTS2]);
}

static tg_tensor *follow(tg_tensor *const *v, tg_tensor *points, int count)
{
    tg_ode_options options = {.relative_tolerance = 1e-5, .absolute_tolerance = 1e-5};
    return tg_solve_ode(velocity, (void *)v, points, times_of(count), &options);
}

/* A piece starts at every point, and all advance together. */
static tg_tensor *loss_of(tg_tensor *const *v, void *path)
{
    tg_tensor *places = tg_add(tg_expand_dims(tg_range(TG_INT32, 0, PIECE + 1, 1), 1),
                               tg_range(TG_INT32, 0, POINTS - PIECE, 1));
    tg_tensor *pieces = tg_gather(path, places, 0);
    return tg_mean_squared_error(follow(v, tg_at(pieces, 0), PIECE + 1), pieces);
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[VARIABLES], *path = spiral();
    v[WEIGHTS1] = tg_variable(tg_glorot_normal(generator, TG_FLOAT64, TG_DIMS(2, WIDTH)));
    v[BIAS1] = tg_variable(tg_zeros(TG_FLOAT64, TG_DIMS(WIDTH)));
    v[WEIGHTS2] = tg_variable(tg_glorot_normal(generator, TG_FLOAT64, TG_DIMS(WIDTH, 2)));

    tg_optimizer *lbfgs = tg_lbfgs_with(v, VARIABLES, 1, 20, 25, 1e-12, 1e-15, 100); /* the loss gets tiny */
    double loss = 0;
    for (int step = 0; step < STEPS; step++) tg_minimize_function(lbfgs, loss_of, path, &loss);

    tg_tensor *drawn = follow(v, tg_at(path, 0), POINTS);
    double error = tg_item(TG_MATH(max(abs(drawn - path)), drawn, path));
    printf("loss: %.1e\nlargest distance from the spiral over three turns: %.1e\n", loss, error);

    tg_optimizer_free(lbfgs);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return error < 0.01 ? 0 : 1;
}
