/* A Gaussian process fits noisy samples of a smooth curve. L-BFGS finds its three hyperparameters by the
 * marginal likelihood, whose gradient passes through a Cholesky factor. It is never told how noisy the samples
 * are. */
#include <math.h>
#include <tapegrad.h>

#define NOISE 0.1

enum { SAMPLES = 200, STEPS = 3 };
enum { LOG_AMPLITUDE, LOG_LENGTH, LOG_NOISE, VARIABLES };

struct samples {
    tg_tensor *x, *y; /* columns */
};

static tg_tensor *curve(tg_tensor *x) { return TG_MATH(sin(x) + cos(2.5 * x) / 2, x); }

/* Between each of a and each of b. */
static tg_tensor *covariance(tg_tensor *const *v, tg_tensor *a, tg_tensor *b)
{
    tg_tensor *amplitude = tg_exp(v[LOG_AMPLITUDE]), *length = tg_exp(v[LOG_LENGTH]);
    return TG_MATH(amplitude^2 * exp(-(a - transpose(b))^2 / (2 * length^2)), amplitude, a, b, length);
}

/* The Cholesky factor of the samples' covariance, noise included. */
static tg_tensor *factor(tg_tensor *const *v, const struct samples *samples)
{
    tg_tensor *signal = covariance(v, samples->x, samples->x), *noise = tg_exp(v[LOG_NOISE]);
    tg_tensor *eye = tg_eye(TG_FLOAT64, SAMPLES, SAMPLES);
    return TG_MATH(cholesky(signal + noise^2 * eye), signal, noise, eye);
}

/* The negative log likelihood of each sample, less a constant. */
static tg_tensor *loss_of(tg_tensor *const *v, void *context)
{
    const struct samples *samples = context;
    tg_tensor *l = factor(v, samples);
    return TG_MATH(mean(triangular_solve(l, samples->y)^2) / 2 + mean(log(diagonal(l))), l, samples->y);
}

static tg_tensor *posterior_mean(tg_tensor *const *v, const struct samples *samples, tg_tensor *x)
{
    tg_tensor *l = factor(v, samples), *whitened = tg_triangular_solve(l, samples->y, true);
    return tg_matmul_with(tg_triangular_solve(l, covariance(v, samples->x, x), true), whitened, true, false);
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_generator *generator = tg_generator_new(1);
    struct samples samples = {tg_random_uniform(generator, TG_FLOAT64, TG_DIMS(SAMPLES, 1), -5, 5)};
    samples.y =
        tg_add(curve(samples.x), tg_random_normal(generator, TG_FLOAT64, TG_DIMS(SAMPLES, 1), 0, NOISE));

    tg_tensor *v[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) v[i] = tg_variable(tg_zeros(TG_FLOAT64, TG_NO_DIMS));
    tg_optimizer *lbfgs = tg_lbfgs(v, VARIABLES, 1);
    for (int step = 0; step < STEPS; step++) tg_minimize_function(lbfgs, loss_of, &samples, NULL);

    tg_tensor *x = tg_expand_dims(tg_linspace(TG_FLOAT64, -4.5, 4.5, 500), 1);
    double error = sqrt(tg_item(tg_mean_squared_error(posterior_mean(v, &samples, x), curve(x))));
    double noise = exp(tg_item(v[LOG_NOISE]));
    printf("amplitude %.2f, length %.2f, noise %.3f (truly %.3f)\ndistance from the curve: %.3f\n",
           exp(tg_item(v[LOG_AMPLITUDE])), exp(tg_item(v[LOG_LENGTH])), noise, NOISE, error);

    tg_optimizer_free(lbfgs);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return fabs(noise / NOISE - 1) < 0.15 && error < NOISE / 2 ? 0 : 1;
}
