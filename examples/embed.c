/* Tapegrad as a guest. A host simulates dx/dt = f(x), where f is a small network, on four threads. The host
 * owns every buffer, and the threads share the weights. Each time step is linearly implicit, so it needs the
 * Jacobian J of f:  x += dt (I - dt J)^-1 f(x).
 *
 * The target is to end where the same scheme does with f and J written out in plain C. */
#include <math.h>
#include <pthread.h>
#include <tapegrad.h>

enum { THREADS = 4, STEPS = 1000, STATE = 2, HIDDEN = 3 };
#define DT 0.01

/* f(x) = tanh(x W1) W2, which is an oscillator with a limit cycle. */
static const double w1[STATE][HIDDEN] = {{0.3, 0, 0}, {0, 0.3, 2}};
static const double w2[HIDDEN][STATE] = {{0, -4}, {4, -2}, {0, 0.7}};

struct linearization {
    double f[STATE], jacobian[STATE][STATE];
};

struct simulation {
    tg_tensor **weights; /* NULL for the plain C */
    double x[STATE];
    bool has_failed;
};

static tg_tensor *velocity(tg_tensor *x, void *context)
{
    tg_tensor **weights = context;
    return tg_matmul(tg_dense(x, weights[0], TG_NO_TENSOR, "tanh"), weights[1]);
}

/* Scopes, tapes and errors belong to the thread, so this needs no lock. A guest reports errors, not aborts. */
static bool linearize(const struct simulation *simulation, struct linearization *at)
{
    tg_scope_begin();
    tg_tensor *x = tg_wrap(TG_FLOAT64, TG_DIMS(STATE), simulation->x, NULL, NULL);
    tg_read_doubles(velocity(x, simulation->weights), at->f, STATE);
    tg_read(tg_jacobian(velocity, simulation->weights, x), TG_FLOAT64, at->jacobian, (int64_t)STATE * STATE);
    tg_scope_end();
    if (tg_error() != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    return tg_error() == TG_OK;
}

static void linearize_in_plain_c(const double *x, struct linearization *at)
{
    for (int k = 0; k < HIDDEN; k++) {
        double h = tanh(x[0] * w1[0][k] + x[1] * w1[1][k]);
        for (int i = 0; i < STATE; i++) {
            at->f[i] += h * w2[k][i];
            for (int j = 0; j < STATE; j++) at->jacobian[i][j] += w1[j][k] * (1 - h * h) * w2[k][i];
        }
    }
}

/* Solves the two equations by Cramer's rule. */
static void advance(double *x, const struct linearization *at)
{
    double a = 1 - DT * at->jacobian[0][0], b = -DT * at->jacobian[0][1];
    double c = -DT * at->jacobian[1][0], d = 1 - DT * at->jacobian[1][1];
    x[0] += DT * (d * at->f[0] - b * at->f[1]) / (a * d - b * c);
    x[1] += DT * (a * at->f[1] - c * at->f[0]) / (a * d - b * c);
}

static void *simulate(void *argument)
{
    struct simulation *simulation = argument;
    for (int step = 0; step < STEPS && !simulation->has_failed; step++) {
        struct linearization at = {0};
        if (simulation->weights)
            simulation->has_failed = !linearize(simulation, &at);
        else
            linearize_in_plain_c(simulation->x, &at);
        advance(simulation->x, &at);
    }
    return NULL;
}

int main(void)
{
    tg_tensor *weights[] = {tg_wrap(TG_FLOAT64, TG_DIMS(STATE, HIDDEN), w1, NULL, NULL),
                            tg_wrap(TG_FLOAT64, TG_DIMS(HIDDEN, STATE), w2, NULL, NULL)};
    pthread_t threads[THREADS];
    struct simulation simulations[THREADS];
    int started = 0;
    for (; started < THREADS; started++) {
        simulations[started] = (struct simulation){.weights = weights, .x = {1 + started, 0}};
        if (pthread_create(&threads[started], NULL, simulate, &simulations[started]) != 0) break;
    }

    int right = 0;
    for (int i = 0; i < started; i++) {
        struct simulation expected = {.x = {1 + i, 0}};
        simulate(&expected);
        pthread_join(threads[i], NULL);
        const double *x = simulations[i].x;
        double error = hypot(x[0] - expected.x[0], x[1] - expected.x[1]);
        printf("thread %d ends at (%+.4f, %+.4f), %.0e from the plain C\n", i, x[0], x[1], error);
        right += !simulations[i].has_failed && error < 1e-9;
    }

    tg_dispose(weights[0]);
    tg_dispose(weights[1]);
    return right == THREADS && tg_live_tensors() == 0 ? 0 : 1;
}
