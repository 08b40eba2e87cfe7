/* A 1-32-32-1 network learns a curve through points, inside a web page: web_fit.html calls these functions.
 * `./dev web` builds it as WebAssembly. */
#include <tapegrad.h>

enum { MOST_POINTS = 512, CURVE_POINTS = 200 };

static float xs[MOST_POINTS], ys[MOST_POINTS], curve[CURVE_POINTS];
static int point_count;
static tg_model *model;
static tg_optimizer *adam;

static tg_tensor *guess(tg_tensor *x)
{
    x = tg_nn_dense(model, "first", tg_scale(tg_reshape(x, TG_DIMS(-1, 1)), 4), 32, "tanh");
    return tg_nn_dense(model, "out", tg_nn_dense(model, "second", x, 32, "tanh"), 1, "identity");
}

void start(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    model = tg_model_new(1);
    guess(TG_VECTOR(0)); /* makes the parameters */
    adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 5e-3);
    tg_scope_end();
}

/* Returns whether there was room. */
bool add_point(float x, float y)
{
    if (point_count == MOST_POINTS) return false;
    xs[point_count] = x;
    ys[point_count++] = y;
    return true;
}

/* Takes one step, and returns the loss before it. */
double train(void)
{
    tg_scope_begin();
    tg_tensor *x = tg_from_floats(TG_DIMS(point_count), xs), *y = tg_from_floats(TG_DIMS(point_count, 1), ys);
    tg_tape_begin();
    tg_tensor *loss = tg_mean_squared_error(guess(x), y);
    tg_minimize(adam, loss);
    double value = tg_item(loss);
    tg_scope_end();
    return value;
}

/* The network's values from -1 to 1. */
const float *fit(void)
{
    tg_scope_begin();
    tg_read(guess(tg_linspace(TG_FLOAT32, -1, 1, CURVE_POINTS)), TG_FLOAT32, curve, CURVE_POINTS);
    tg_scope_end();
    return curve;
}
