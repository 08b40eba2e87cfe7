/* The coefficients are those of Hairer, Nørsett and Wanner's DOPRI5, and of Hairer and Wanner's RODAS. */
#include "solvers/ode_methods.h"

enum { MOST_STAGES = 7 };

/* A stage's place in the step, and its weights for the stages before it. */
struct stage {
    double time, weights[MOST_STAGES];
};

/* Not all weights are 0. */
static tg_tensor *weighted(const double weights[MOST_STAGES], tg_tensor *const *stages)
{
    tg_tensor *sum = TG_NO_TENSOR;
    for (int i = 0; i < MOST_STAGES; i++) {
        if (weights[i] == 0) continue;
        tg_tensor *term = weights[i] == 1 ? stages[i] : tg_scale(stages[i], weights[i]);
        sum = sum == TG_NO_TENSOR ? term : tg_add(sum, term);
    }
    return sum;
}

static tg_tensor *slope_after(struct closure *f, struct ode_point from, tg_tensor *time, tg_tensor *change)
{
    return slope_at(f, tg_add(from.t, time), tg_add(from.y, change));
}

/* ---- Explicit methods. The last stage is at the step's end, and the bends start as Hermite's cubic. ---- */

static struct ode_step explicit_step(struct closure *f, struct ode_point from, tg_tensor *h,
                                     const struct stage *stages, int count, tg_tensor **k, tg_tensor **changes)
{
    k[0] = from.slope;
    for (int i = 1; i < count; i++) {
        changes[i] = tg_mul(h, weighted(stages[i].weights, k));
        k[i] = slope_after(f, from, tg_scale(h, stages[i].time), changes[i]);
    }
    struct ode_step step = {changes[count - 1], .end_slope = k[count - 1]};
    step.bends[0] = tg_sub(tg_mul(h, from.slope), step.change);
    step.bends[1] = tg_sub(tg_sub(step.change, tg_mul(h, step.end_slope)), step.bends[0]);
    return step;
}

static struct ode_step runge_kutta(struct closure *f, struct ode_point from, tg_tensor *h)
{
    static const struct stage stages[] = {
        {0}, {0.5, {0.5}}, {0.5, {0, 0.5}}, {1, {0, 0, 1}}, {1, {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6}}};
    tg_tensor *k[MOST_STAGES] = {0}, *changes[MOST_STAGES] = {0};
    return explicit_step(f, from, h, stages, COUNT(stages), k, changes);
}

static struct ode_step dormand_prince(struct closure *f, struct ode_point from, tg_tensor *h)
{
    static const struct stage stages[] = {
        {0},
        {1.0 / 5, {1.0 / 5}},
        {3.0 / 10, {3.0 / 40, 9.0 / 40}},
        {4.0 / 5, {44.0 / 45, -56.0 / 15, 32.0 / 9}},
        {8.0 / 9, {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729}},
        {1, {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656}},
        {1, {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}}};
    static const double errors[] = {71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                    -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
    static const double quartic[] = {-12715105075.0 / 11282082432,  0,
                                     87487479700.0 / 32700410799,   -10690763975.0 / 1880347072,
                                     701980252875.0 / 199316789632, -1453857185.0 / 822651844,
                                     69997945.0 / 29380423};
    tg_tensor *k[MOST_STAGES] = {0}, *changes[MOST_STAGES] = {0};
    struct ode_step step = explicit_step(f, from, h, stages, COUNT(stages), k, changes);
    step.bends[2] = tg_mul(h, weighted(quartic, k));
    step.error = tg_expand_dims(tg_mul(h, weighted(errors, k)), 0);
    /* The last two stages share a time, so they show h times the largest eigenvalue. The method is stable up
     * to 3.3. */
    tg_tensor *rise = tg_mul(h, tg_sub(k[6], k[5])), *run = tg_sub(changes[6], changes[5]);
    step.is_stiff = tg_greater(dot(rise, rise), tg_scale(dot(run, run), 2.5 * 2.5));
    return step;
}

/* ---- Rosenbrock's method: (1 / gamma - h J) u_i = h f_i + sum of c_ij u_j + d_i h^2 df/dt ---- */

static struct ode_step rosenbrock(struct closure *f, struct ode_point from, tg_tensor *h)
{
    static const double gamma = 0.25, d[] = {0.25, -0.1043, 0.1035, -0.0362, 0, 0};
    static const struct stage stages[] = {
        {0},
        {0.386, {1.544}},
        {0.21, {0.9466785280815826, 0.2557011698983284}},
        {0.63, {3.314825187068521, 2.896124015972201, 0.9986419139977817}},
        {1, {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950}},
        {1, {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1}}};
    static const double c[][MOST_STAGES] = {
        {0},
        {-5.6688},
        {-2.430093356833875, -0.2063599157091915},
        {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
        {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160},
        {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054}};
    static const double bends[][MOST_STAGES] = {
        {10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662},
        {-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872}};

    tg_tensor *jacobians[2], *u[MOST_STAGES] = {0}, *change = NULL;
    if (tg_jacobians(tgi_apply, f, (tg_tensor *[]){from.t, from.y}, 2, NULL, jacobians))
        return (struct ode_step){0};
    /* Where it is infinite, steps would have no effect. With zeros they are explicit, and still controlled. */
    for (int i = 0; i < COUNT(jacobians); i++)
        jacobians[i] = tg_where(tg_is_inf(jacobians[i]), tg_scalar(0), jacobians[i]);
    int64_t n = tg_size(from.y);
    tg_tensor *matrix = tg_sub(tg_scale(tg_eye(tg_dtype_of(h), n, n), 1 / gamma), tg_mul(h, jacobians[1]));
    tg_tensor *drift = tg_mul(tg_square(h), jacobians[0]);
    for (int i = 0; i < COUNT(stages); i++) {
        tg_tensor *right = tg_mul(h, i == 0 ? from.slope
                                            : slope_after(f, from, tg_scale(h, stages[i].time),
                                                          change = weighted(stages[i].weights, u)));
        if (i > 0) right = tg_add(right, weighted(c[i], u));
        if (d[i] != 0) right = tg_add(right, tg_scale(drift, d[i]));
        u[i] = tgi_solve_or_nan(matrix, right); /* a plan factors it once */
    }
    struct ode_step step = {tg_add(change, u[5]), {weighted(bends[0], u), weighted(bends[1], u)}};
    step.end_slope = slope_after(f, from, h, step.change);

    /* A stiff problem pulls a step's end onto the solution however long it is, but not the curve that leads
     * there. That is tried a quarter of the way along, since its error may change sign in the middle. */
    tg_tensor *end = step.change, *first = step.bends[0], *second = step.bends[1];
    tg_tensor *slope = slope_after(f, from, tg_scale(h, 0.25),
                                   TG_MATH(end / 4 + 3 / 16 * first + 3 / 64 * second, end, first, second));
    tg_tensor *defect = tgi_solve_or_nan(
        matrix, TG_MATH(h * slope - end - first / 2 - 5 / 16 * second, h, slope, end, first, second));
    step.error = tg_stack((tg_tensor *[]){u[5], defect}, 2, 0);
    return step;
}

const struct ode_method tgi_ode_methods[] = {
    [TG_ODE_DORMAND_PRINCE] = {dormand_prince, 3, 5, true},
    [TG_ODE_ROSENBROCK] = {rosenbrock, 2, 4},
    [TG_ODE_RUNGE_KUTTA] = {runge_kutta, 2},
};
