/* tg_solve_ode: one loop that tries a step, judges it, and writes y for a window of the asked times. A step
 * that spans more times than a window holds is taken again for the next window. */
#include <math.h>

#include "program/control/require.h"
#include "solvers/ode_methods.h"

enum { WIDEST_WINDOW = 16, STIFF_STEPS_TO_JUDGE = 500 };

struct settings {
    int64_t method, limit;
    double relative_tolerance, absolute_tolerance, longest_step;
};

/* Times and steps are in float64 if either y or the asked times are. */
struct integration {
    struct closure *f;
    struct settings settings;
    tg_tensor *times; /* and then the last one again, for a window's length */
    tg_tensor *end, *direction;
    int64_t count, window;
};

/* LENGTH is that of the step to try next, and ROWS counts the rows of YS that are final. Counts are float64,
 * so that they fuse with the rest. */
enum { T, LENGTH, STEPS, STIFF_STEPS, IS_FINITE, ROWS, Y, SLOPE, YS, CARRY };

/* ---- Error control ---- */

static tg_tensor *allowed_error(const struct settings *settings, tg_tensor *size)
{
    return tg_shift(tg_scale(size, settings->relative_tolerance), settings->absolute_tolerance);
}

static tg_tensor *root_mean_square(tg_tensor *x)
{
    return tg_scale(norm(x), 1 / sqrt(fmax((double)tg_size(x), 1)));
}

/* A shorter one would hardly change t. */
static tg_tensor *shortest_step(tg_tensor *t)
{
    return tg_shift(tg_scale(tg_abs(t), 2 * epsilon_of(tg_dtype_of(t))), (double)FLT_MIN);
}

/* Hairer's choice, from the sizes of y and of its first two derivatives. */
static tg_tensor *first_length(const struct integration *self, tg_tensor *t, struct ode_point from)
{
    const struct settings *settings = &self->settings;
    if (!tgi_ode_methods[settings->method].error_order) return number_like(t, settings->longest_step);
    tg_dtype dtype = tg_dtype_of(from.y);
    tg_tensor *unit = allowed_error(settings, tg_abs(from.y));
    tg_tensor *size = root_mean_square(tg_div(from.y, unit)),
              *speed = root_mean_square(tg_div(from.slope, unit));
    tg_tensor *probe = tg_where(tg_greater(tg_minimum(size, speed), tg_scalar(1e-5)),
                                tg_scale(tg_div(size, speed), 0.01), tg_scalar(1e-6));
    probe = tg_minimum(probe, tg_cast(tg_abs(tg_sub(self->end, t)), dtype));
    tg_tensor *h = tg_mul(tg_cast(self->direction, dtype), probe);
    tg_tensor *later = slope_at(self->f, tg_add(from.t, h), tg_add(from.y, tg_mul(h, from.slope)));
    tg_tensor *bend = tg_div(root_mean_square(tg_div(tg_sub(later, from.slope), unit)), probe);
    tg_tensor *length = tg_pow(tg_scale(tg_maximum(speed, bend), 100),
                               tg_scalar(-1.0 / tgi_ode_methods[settings->method].error_order));
    length = tg_where(tg_is_nan(length), probe, tg_minimum(length, tg_scale(probe, 100)));
    return tg_maximum(tg_cast(length, tg_dtype_of(t)), tg_scale(shortest_step(t), 100));
}

/* Whether to accept a step. Sets LENGTH and IS_FINITE. The length is not the one that t has rounded up, or it
 * might never shrink. */
static tg_tensor *judge(const struct settings *settings, tg_tensor *y, const struct ode_step *step,
                        tg_tensor *length, tg_tensor **next)
{
    int order = tgi_ode_methods[settings->method].error_order;
    tg_tensor *end = tg_add(y, step->change);
    tg_tensor *is_finite = next[IS_FINITE] =
        TG_MATH(sum(0 * (end + step->end_slope)) == 0, end, step->end_slope);
    if (!order) {
        next[LENGTH] = tg_where(is_finite, number_like(length, settings->longest_step), tg_scalar(0));
        return is_finite;
    }
    tg_tensor *error = tg_div(step->error, allowed_error(settings, tg_maximum(tg_abs(y), tg_abs(end))));
    tg_tensor *square =
        tg_where(is_finite, tg_scale(dot(error, error), 1 / fmax((double)tg_size(y), 1)), tg_scalar(INFINITY));
    tg_tensor *factor = tg_clip(tg_scale(tg_pow(square, tg_scalar(-0.5 / order)), 0.9), 0.2, 10);
    next[LENGTH] = tg_mul(length, factor);
    return tg_less_equal(square, tg_scalar(1));
}

/* ---- The loop ---- */

/* It ends at the last time or before, unless it starts there, and at a t that needs no rounding. */
static tg_tensor *next_step(const struct integration *self, tg_tensor *t, tg_tensor *length)
{
    if (isfinite(self->settings.longest_step))
        length = tg_minimum(length, tg_scalar(self->settings.longest_step));
    tg_tensor *rest = tg_sub(self->end, t), *direction = self->direction;
    return TG_MATH(length >= abs(rest) && rest != 0 ? rest : t + direction * length - t, length, rest, t, direction);
}

static tg_tensor *interpolated(tg_tensor *y, const struct ode_step *step, int bend_count, tg_tensor *shares)
{
    tg_tensor *rest = tg_sub(tg_scalar(1), shares), *sum = step->bends[bend_count - 1];
    for (int i = bend_count - 1; i >= 0; i--)
        sum = tg_add(i > 0 ? step->bends[i - 1] : step->change, tg_mul(i % 2 ? shares : rest, sum));
    return tg_add(y, tg_mul(shares, sum));
}

static tg_status advance(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    const struct integration *self = context;
    const struct ode_method *method = &tgi_ode_methods[self->settings.method];
    tg_dtype dtype = tg_dtype_of(carry[Y]);
    struct ode_point from = {tg_cast(carry[T], dtype), carry[Y], carry[SLOPE]};

    tg_tape_pause();
    tg_tensor *h = next_step(self, carry[T], carry[LENGTH]);
    struct ode_step step = method->step(self->f, from, tg_cast(h, dtype));
    tg_tensor *is_accepted = judge(&self->settings, from.y, &step, tg_minimum(tg_abs(h), carry[LENGTH]), next);
    tg_tensor *is_stiff =
        method->tells_stiffness ? tg_logical_and(is_accepted, step.is_stiff) : tg_zeros(TG_BOOL, TG_NO_DIMS);
    tg_tensor *taken = tg_cast(tg_where(is_accepted, h, tg_scalar(0)), dtype);
    tg_tape_resume();
    /* A gradient must not pass through a rejected step, whose NaNs would spoil it. */
    if (keeps_derivatives(tgi_thread())) step = method->step(self->f, from, taken);

    tg_tensor *row = tg_cast(carry[ROWS], TG_INT64);
    tg_tensor *times = tg_gather(self->times, tg_add(row, tg_range(TG_INT64, 0, (double)self->window, 1)), 0);
    tg_tensor *shares = tg_div(tg_sub(times, carry[T]), h),
              *are_reached = tg_logical_and(is_accepted, tg_less_equal(shares, tg_scalar(1)));
    shares = tg_expand_dims(tg_cast(tg_minimum(shares, tg_scalar(1)), dtype), 1);
    next[YS] = tg_slice_update_at(carry[YS], interpolated(from.y, &step, method->bend_count, shares), row, 0);
    next[ROWS] = tg_add(carry[ROWS], tg_sum(tg_cast(are_reached, TG_FLOAT64), TG_ALL_AXES));

    tg_tensor *repeats = tg_at(are_reached, -1), *moves = tg_logical_xor(is_accepted, repeats);
    next[T] = tg_where(moves, tg_add(carry[T], h), carry[T]);
    next[Y] = tg_where(moves, tg_add(from.y, step.change), from.y);
    next[SLOPE] = tg_where(moves, step.end_slope, from.slope);
    next[LENGTH] = tg_where(repeats, carry[LENGTH], next[LENGTH]);
    next[STEPS] = tg_where(repeats, carry[STEPS], plus_one(carry[STEPS]));
    next[STIFF_STEPS] = tg_add(carry[STIFF_STEPS], tg_cast(is_stiff, TG_FLOAT64));
    return tg_error();
}

static tg_tensor *is_done(const struct integration *self, tg_tensor *const *carry)
{
    return tg_greater_equal(carry[ROWS], tg_scalar((double)self->count));
}

static tg_tensor *can_move(tg_tensor *const *carry)
{
    return tg_greater(carry[LENGTH], shortest_step(carry[T]));
}

/* A stiff problem goes on only while the steps that are left would do at the present pace. */
static tg_tensor *goes_on(tg_tensor *const *carry, void *context)
{
    const struct integration *self = context;
    tg_tensor *left = tg_sub(tg_scalar((double)self->settings.limit), carry[STEPS]);
    tg_tensor *stiff = carry[STIFF_STEPS], *t = carry[T], *length = carry[LENGTH];
    tg_tensor *has_hope = TG_MATH(stiff < STIFF_STEPS_TO_JUDGE || 2 * left * length > abs(self->end - t), stiff, STIFF_STEPS_TO_JUDGE, left, length, self->end, t);
    tg_tensor *is_able =
        tg_logical_and(tg_logical_and(has_hope, tg_greater(left, tg_scalar(0))), can_move(carry));
    return tg_logical_and(is_able, tg_logical_not(is_done(self, carry)));
}

/* ---- Failures ---- */

enum { CAN_MOVE = ROWS, END, REPORT };

static tg_status explain_stop(const char *who, const double *report)
{
    const char *cause = "the limit of steps is reached";
    if (report[CAN_MOVE] == 0)
        cause = report[IS_FINITE] == 0
                    ? "y or its slope becomes a NaN or an infinity"
                    : "the steps become too short for t, so y blows up, or the tolerance is too fine";
    else if (report[STIFF_STEPS] >= fmin(STIFF_STEPS_TO_JUDGE, report[STEPS] / 4))
        cause = "the problem is stiff, and needs more steps than the limit allows; use TG_ODE_ROSENBROCK";
    return tg_fail(TG_ERROR_NUMERIC, "%s: stopped at t = %.9g on the way to %.9g, after %.0f steps: %s", who,
                   report[T], report[END], report[STEPS], cause);
}

static tg_status explain_disorder(const char *who, const double *report)
{
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: 'times' must be finite, and only rise or only fall, but number %.0f is %.9g and the "
                   "one before is %.9g",
                   who, report[0], report[1], report[2]);
}

static tg_status check_order(tg_tensor *times, tg_tensor *direction)
{
    tg_tensor *before =
        tg_concat((tg_tensor *[]){tg_rows(times, 0, 1), tg_rows(times, 0, tg_size(times) - 1)}, 2, 0);
    tg_tensor *is_in_order = tg_logical_and(
        tg_is_finite(times), tg_greater_equal(tg_mul(direction, tg_sub(times, before)), tg_scalar(0)));
    tg_tensor *first = tg_argmin(tg_cast(is_in_order, TG_INT32), 0);
    tg_tensor *report[] = {first, tg_gather(times, first, 0), tg_gather(before, first, 0)};
    return tgi_require(tg_all(is_in_order, TG_ALL_AXES), explain_disorder, report, COUNT(report));
}

/* ---- The whole ---- */

static tg_tensor *integrate(struct closure *f, tg_tensor *const *inputs, const void *settings)
{
    tg_tensor *y0 = inputs[0], *times = inputs[1], *t0 = tg_at(times, 0),
              *zero = tg_zeros(TG_FLOAT64, TG_NO_DIMS);
    struct integration self = {f, *(const struct settings *)settings, .end = tg_at(times, -1),
                               .count = tg_size(times)};
    self.window = min64(2 + self.count / WIDEST_WINDOW, WIDEST_WINDOW);
    self.times = tg_concat((tg_tensor *[]){times, tg_broadcast_to(self.end, TG_DIMS(self.window))}, 2, 0);
    struct ode_point start = {tg_cast(t0, tg_dtype_of(y0)), y0};
    if (!(start.slope = slope_at(f, start.t, y0)) || !self.times) return NULL;

    tg_tape_pause();
    self.direction = tg_where(tg_less(self.end, t0), number_like(t0, -1), number_like(t0, 1));
    tg_tensor *length = check_order(times, self.direction) ? NULL : first_length(&self, t0, start);
    tg_tape_resume();
    tg_tensor *ys = tg_zeros(tg_dtype_of(y0), TG_DIMS(self.count + self.window, tg_size(y0)));
    tg_tensor *carry[CARRY] = {t0, length, zero, zero, tg_ones(TG_BOOL, TG_NO_DIMS), zero, y0, start.slope, ys};
    if (tg_while(goes_on, advance, &self, carry, CARRY, self.settings.limit + self.count / self.window + 1))
        return NULL;
    tg_tensor *report[REPORT] = {carry[T],         carry[LENGTH],   carry[STEPS], carry[STIFF_STEPS],
                                 carry[IS_FINITE], can_move(carry), self.end};
    return tgi_require(is_done(&self, carry), explain_stop, report, REPORT) ? NULL
                                                                            : tg_rows(carry[YS], 0, self.count);
}

static tg_status settle(tg_ode_options given, tg_dtype dtype, struct settings *settings, const char *who)
{
    if ((unsigned)given.method >= COUNT(tgi_ode_methods))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'method' must be a tg_ode_method, but got %d", who,
                       (int)given.method);
    if (tgi_check_option(given.relative_tolerance, who, "relative_tolerance") ||
        tgi_check_option(given.absolute_tolerance, who, "absolute_tolerance") ||
        tgi_check_option(given.step, who, "step") || tgi_check_option((double)given.limit, who, "limit"))
        return tg_error();
    if (given.method == TG_ODE_RUNGE_KUTTA && given.step == 0)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: TG_ODE_RUNGE_KUTTA does not choose its steps, so it needs 'step'", who);
    double relative = dtype == TG_FLOAT64 ? 1e-8 : 1e-5;
    *settings = (struct settings){given.method, given.limit ? min64(given.limit, MAX_ELEMENTS) : 100000,
                                  given.relative_tolerance > 0 ? given.relative_tolerance : relative,
                                  given.absolute_tolerance > 0 ? given.absolute_tolerance : relative / 100,
                                  given.step > 0 ? given.step : HUGE_VAL};
    return TG_OK;
}

static tg_status check_shapes(const struct value *y0, tg_tensor *handle, const char *who)
{
    const struct value *times = value_of(handle, who, "times");
    if (!times || tgi_check_tensor_dtype(times->dtype, FLOAT_DTYPES | INTEGER_DTYPES, who, "times"))
        return tg_error();
    if (times->shape.count != 1 || times->size == 0)
        return tg_fail(TG_ERROR_SHAPE,
                       "%s: 'times' must be a vector that starts with y0's time, but has shape %s", who,
                       DIMS_TEXT(&times->shape));
    if (y0->shape.count == TG_MAX_RANK)
        return tg_fail(TG_ERROR_SHAPE, "%s: the result needs a further axis, but 'y0' has %d", who,
                       TG_MAX_RANK);
    return TG_OK;
}

tg_tensor *tg_solve_ode(tg_function *slope, void *context, tg_tensor *y0, tg_tensor *times,
                        const tg_ode_options *options)
{
    struct task task = {__func__, "slope", "y0", slope, context, y0, SAME_SHAPE};
    struct settings settings = {0};
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *y = tgi_unknowns_of(&task);
    if (!y || check_shapes(value_at(y0), times, __func__) ||
        settle(options ? *options : (tg_ode_options){0}, tg_dtype_of(y), &settings, __func__))
        return NULL;
    tg_dims shape = tg_shape(y0);
    tgi_insert_axis(&shape, 0, tg_size(times));
    tg_tensor *inputs[] = {y, tg_cast(times, tg_dtype_of(times) == TG_FLOAT64 ? TG_FLOAT64 : tg_dtype_of(y))};
    struct algorithm algorithm = {integrate, inputs, COUNT(inputs), &settings, sizeof settings};
    tg_tensor *ys =
        tg_reshape(tgi_solve_task(&task, algorithm, (tg_tensor *[]){number_like(y, 0), y}, 2), shape);
    tgi_end_formula(formula, &ys, 1);
    return ys;
}
