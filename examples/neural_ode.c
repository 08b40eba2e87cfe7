/* A network learns the field in which a point spirals inwards. It sees only positions: its loss is how far the
 * Runge-Kutta method, run on its field, strays from short pieces of the path. Then it must draw the whole
 * spiral from the first point alone. */
#include <tapegrad.h>

#define TIME_STEP 0.1

enum { WIDTH = 16, POINTS = 100, PIECE = 4, STEPS = 30 };
enum { WEIGHTS1, BIAS1, WEIGHTS2, VARIABLES };

/* Three turns, as [POINTS, 2]. */
static tg_tensor *spiral(void)
{
    tg_tensor *time = tg_scale(tg_range(TG_FLOAT64, 0, POINTS, 1), TIME_STEP), *angle = tg_scale(time, 2);
    tg_tensor *radius = tg_exp(tg_scale(time, -0.15));
    return tg_stack((tg_tensor *[]){tg_mul(radius, tg_cos(angle)), tg_mul(radius, tg_sin(angle))}, 2, 1);
}

static tg_tensor *velocity(tg_tensor *const *v, tg_tensor *points)
{
    return tg_matmul(tg_dense(points, v[WEIGHTS1], v[BIAS1], "tanh"), v[WEIGHTS2]);
}

/* One step of the classical Runge-Kutta method. */
static tg_tensor *advance(tg_tensor *const *v, tg_tensor *points)
{
    tg_tensor *k1 = velocity(v, points);
    tg_tensor *k2 = velocity(v, tg_add(points, tg_scale(k1, TIME_STEP / 2)));
    tg_tensor *k3 = velocity(v, tg_add(points, tg_scale(k2, TIME_STEP / 2)));
    tg_tensor *k4 = velocity(v, tg_add(points, tg_scale(k3, TIME_STEP)));
    return tg_add(points, tg_scale(tg_add(tg_add(k1, k4), tg_scale(tg_add(k2, k3), 2)), TIME_STEP / 6));
}

/* A piece starts at every point, and all advance together. */
static tg_tensor *loss_of(tg_tensor *const *v, void *path)
{
    tg_tensor *points = tg_rows(path, 0, POINTS - PIECE), *losses[PIECE];
    for (int i = 0; i < PIECE; i++) {
        points = advance(v, points);
        losses[i] = tg_mean_squared_error(points, tg_rows(path, i + 1, POINTS - PIECE));
    }
    return tg_add_n(losses, PIECE);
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

    tg_tensor *drawn[POINTS] = {tg_rows(path, 0, 1)};
    for (int i = 1; i < POINTS; i++) drawn[i] = advance(v, drawn[i - 1]);
    double error = tg_item(tg_max(tg_abs(tg_sub(tg_concat(drawn, POINTS, 0), path)), TG_ALL_AXES));
    printf("loss: %.1e\nlargest distance from the spiral over three turns: %.1e\n", loss, error);

    tg_optimizer_free(lbfgs);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return error < 0.01 ? 0 : 1;
}
