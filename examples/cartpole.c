/* cartpole FOLDER: swings a pole up from below its cart by iLQR, and exports one iteration of that as ilqr.h
 * and ilqr.c. cartpole_device.c does the same with those, without the library.
 *
 * A state is the cart's place, the pole's angle from upright, and the speeds of both. */
#include <tapegrad.h>

#define PI 3.14159265358979323846
#define TIME_STEP 0.03
#define EFFORT 0.01 /* the weight of a force's square in the cost */

enum { STATE = 4, HORIZON = 100, SHARES = 8, ITERATIONS = 100 };

static tg_tensor *state_of(double place, double angle, double speed, double spin)
{
    return tg_from_doubles(TG_DIMS(STATE), (double[]){place, angle, speed, spin});
}

/* Of the state's squares, on the way and at the end. */
static tg_tensor *weights(void) { return state_of(0.1, 0.1, 0.01, 0.01); }
static tg_tensor *last_weights(void) { return state_of(100, 1000, 100, 100); }

/* From a state and a force to the next state. The cart has 1 kg, and the pole 0.2 kg at 0.5 m. */
static tg_tensor *move(tg_tensor *const *state_and_force, void *context)
{
    (void)context;
    tg_tensor *x = state_and_force[0], *u = state_and_force[1], *s = tg_sin(tg_at(x, 1)),
              *c = tg_cos(tg_at(x, 1));
    tg_tensor *push = TG_MATH((u + 0.2 * s * (0.5 * x[3]^2 - 9.81 * c)) / (1 + 0.2 * s^2), x, u, s, c);
    tg_tensor *turn = TG_MATH((9.81 * s - c * push) / 0.5, s, c, push);
    tg_tensor *speeds =
        tg_add(tg_rows(x, 2, 2), tg_scale(tg_stack((tg_tensor *[]){push, turn}, 2, 0), TIME_STEP));
    return tg_concat((tg_tensor *[]){tg_add(tg_rows(x, 0, 2), tg_scale(speeds, TIME_STEP)), speeds}, 2, 0);
}

/* From a state and a force to the next state, and the state again. */
static tg_status roll(tg_tensor *const *in, tg_tensor **out, void *context)
{
    out[0] = move(in, context), out[1] = in[0];
    return tg_error();
}

/* Riccati's step back. The carry is the gradient v and the Hessian w of the cost to go, the xs are the states
 * and the forces, and the ys are how to change each force: by k, and by gain times the state's change. */
static tg_status look_back(tg_tensor *const *in, tg_tensor **out, void *context)
{
    tg_tensor *v = in[0], *w = in[1], *x = in[2], *u = in[3], *q = weights(), *r = tg_scalar(EFFORT),
              *jacobians[2];
    tg_jacobians(move, context, &in[2], 2, NULL, jacobians);
    tg_tensor *a = jacobians[0], *b = jacobians[1];
    tg_tensor *curvature = TG_MATH(r + b @ w @ b, r, b, w), *coupling = TG_MATH(b @ w @ a, b, w, a);
    tg_tensor *k = out[2] = TG_MATH(-(r * u + v @ b) / curvature, r, u, v, b, curvature);
    tg_tensor *gain = out[3] = TG_MATH(-coupling / curvature, coupling, curvature);
    out[0] = TG_MATH(q * x + v @ a + k * coupling, q, x, v, a, k, coupling);
    out[1] = tg_add(TG_MATH(diagonal_matrix(q) + transpose(a) @ w @ a, q, a, w),
                                            tg_mul(tg_expand_dims(gain, 1), coupling));
    return tg_error();
}

/* The carry is the state and the cost so far; the xs are the old state, the planned force and the gain. */
static tg_status steer(tg_tensor *const *in, tg_tensor **out, void *context)
{
    tg_tensor *x = in[0], *cost = in[1], *q = weights(), *r = tg_scalar(EFFORT);
    tg_tensor *u = out[2] = tg_add(in[3], tg_matmul(in[4], tg_sub(x, in[2])));
    out[0] = move((tg_tensor *[]){x, u}, context);
    out[1] = TG_MATH(cost + q @ x^2 + r * u^2, cost, q, x, r, u);
    return tg_error();
}

struct plan {
    tg_tensor *start, *states, *forces, *changes, *gains;
};

/* The forces, the last state and the cost, if a share of the changes is made. */
static tg_status try_share(tg_tensor *const *share, tg_tensor **out, void *context)
{
    const struct plan *plan = context;
    tg_tensor *carry[] = {plan->start, tg_scalar(0)};
    tg_tensor *xs[] = {plan->states, tg_add(plan->forces, tg_mul(*share, plan->changes)), plan->gains};
    tg_scan(steer, NULL, carry, 2, xs, 3, &out[0], 1, NULL);
    out[1] = carry[0];
    tg_tensor *cost = tg_add(carry[1], tg_matmul(last_weights(), tg_square(carry[0])));
    out[2] = tg_where(tg_is_nan(cost), tg_scalar(1e30), cost);
    return tg_error();
}

/* From the first state and the forces to better forces, the last state that they lead to, and their cost. */
static tg_status improve(tg_tensor *const *in, tg_tensor **out, void *context)
{
    struct plan plan = {in[0], .forces = in[1]};
    tg_tensor *last = plan.start, *policy[2], *tried[3];
    tg_scan(roll, context, &last, 1, &plan.forces, 1, &plan.states, 1, NULL);
    tg_tensor *to_go[] = {tg_mul(last_weights(), last), tg_diagonal_matrix(last_weights())};
    tg_scan(look_back, context, to_go, 2, (tg_tensor *[]){plan.states, plan.forces}, 2, policy, 2,
            &(tg_scan_options){.reverse = true});
    plan.changes = policy[0], plan.gains = policy[1];

    tg_tensor *shares = tg_pow(tg_scalar(0.5), tg_range(TG_FLOAT64, 0, SHARES, 1));
    tg_vmap(try_share, &plan, &shares, NULL, 1, tried, 3);
    for (int i = 0; i < 3; i++) out[i] = tg_gather(tried[i], tg_argmin(tried[2], 0), 0);
    return tg_error();
}

int main(int argc, char **argv)
{
    tg_set_error_handler(tg_abort_on_error, NULL);
    tg_scope_begin();
    tg_program *program = tg_compile(improve, NULL, 2, 3);
    tg_tensor *start = state_of(0, PI, 0, 0), *results[3] = {tg_zeros(TG_FLOAT64, TG_DIMS(HORIZON))};
    for (int i = 0; i < ITERATIONS; i++) {
        tg_run(program, (tg_tensor *[]){start, results[0]}, results);
        if (i % 20 == 0) printf("iteration %d: cost %.3f\n", i, tg_item(results[2]));
    }
    printf("last state: "), tg_print(results[1]);
    bool is_upright = tg_item(tg_norm(results[1], TG_ALL_AXES)) < 0.05;
    tg_export_c(program, argc > 1 ? argv[1] : ".", "ilqr");

    tg_program_free(program);
    tg_scope_end();
    return is_upright ? 0 : 1;
}
