/* Hamiltonian Monte Carlo on Rubin's eight schools (1981), a hierarchical model: a loop of draws around a loop
 * of gradients.
 *
 *     mean ~ normal(0, 5)    spread ~ half-Cauchy(5)    effect ~ normal(mean, spread)    score ~ normal(effect,
 * error)
 *
 * The position holds the mean, the spread's logarithm, and each effect in spreads from the mean. */
#include <math.h>
#include <tapegrad.h>

#define STEP 0.25

/* The posterior's, by quadrature. */
#define EXPECTED_MEAN 4.40
#define EXPECTED_SPREAD 3.60

enum { SCHOOLS = 8, UNKNOWNS = 2 + SCHOOLS, LEAPS = 16, WARM_UP = 200, DRAWS = 4000 };

struct sampler {
    tg_tensor *scores, *errors;
    tg_generator *generator;
};

/* Minus the logarithm of the density. */
static tg_tensor *potential(tg_tensor *q, void *context)
{
    const struct sampler *data = context;
    tg_tensor *z = tg_rows(q, 2, SCHOOLS), *spread = tg_exp(tg_at(q, 1));
    tg_tensor *misfit =
        TG_MATH((q[0] + spread * z - data->scores) / data->errors, q, spread, z, data->scores, data->errors);
    return TG_MATH(sum(misfit^2 + z^2) / 2 + q[0]^2 / 50 + log1p((spread / 5)^2) - q[1], misfit, z, q,
                   spread);
}

static tg_tensor *energy(tg_tensor *const *state, void *sampler)
{
    return tg_add(potential(state[0], sampler), tg_scale(tg_sum(tg_square(state[1]), TG_ALL_AXES), 0.5));
}

/* From position and momentum to the same. */
static tg_status leapfrog(tg_tensor *const *state, tg_tensor **next, void *sampler)
{
    tg_tensor *halfway = tg_add(state[0], tg_scale(state[1], STEP / 2));
    next[1] =
        tg_sub(state[1], tg_scale(tg_value_and_grad(potential, sampler, halfway, TG_NO_TENSOR, NULL), STEP));
    next[0] = tg_add(halfway, tg_scale(next[1], STEP / 2));
    return tg_error();
}

/* The carry is the position. The ys are the position again, and whether it has moved. */
static tg_status draw(tg_tensor *const *position, tg_tensor **outputs, void *context)
{
    const struct sampler *sampler = context;
    tg_tensor *state[] = {*position, tg_random_normal(sampler->generator, TG_FLOAT64, TG_DIMS(UNKNOWNS), 0, 1)};
    tg_tensor *before = energy(state, context);
    tg_scan(leapfrog, context, state, 2, NULL, 0, NULL, 0, &(tg_scan_options){.length = LEAPS});
    tg_tensor *chance = tg_exp(tg_sub(before, energy(state, context)));
    outputs[2] = tg_less(tg_random_uniform(sampler->generator, TG_FLOAT64, TG_NO_DIMS, 0, 1), chance);
    outputs[0] = outputs[1] = tg_where(outputs[2], state[0], *position);
    return tg_error();
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    struct sampler sampler = {TG_VECTOR(28, 8, -3, 7, -1, 1, 18, 12), TG_VECTOR(15, 10, 16, 11, 9, 11, 10, 18),
                              tg_generator_new(1)};
    tg_tensor *position = tg_zeros(TG_FLOAT64, TG_DIMS(UNKNOWNS)), *chain[2];
    tg_scan(draw, &sampler, &position, 1, NULL, 0, chain, 2, &(tg_scan_options){.length = WARM_UP + DRAWS});

    tg_tensor *draws = tg_transpose(tg_rows(chain[0], WARM_UP, DRAWS), TG_ALL_AXES);
    double mean = tg_item(TG_MATH(mean(draws[0]), draws)),
                          spread = tg_item(TG_MATH(mean(exp(draws[1])), draws));
    printf("accepted: %.0f%%\nmean: %.2f, expected %.2f\nspread: %.2f, expected %.2f\n",
           100 * tg_item(tg_mean(tg_cast(chain[1], TG_FLOAT32), TG_ALL_AXES)), mean, EXPECTED_MEAN, spread,
           EXPECTED_SPREAD);

    tg_generator_free(sampler.generator);
    tg_scope_end();
    return fabs(mean - EXPECTED_MEAN) < 0.35 && fabs(spread - EXPECTED_SPREAD) < 0.35 ? 0 : 1;
}
