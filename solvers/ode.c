/* tg_solve_ode: a loop that tries a batch of steps, and then writes y for a window of the asked times. A batch
 * that spans more times than a window holds is taken again for the next window. */
#include <math.h>

#include "program/control/require.h"
#include "solvers/ode_probe.h"

enum { LIGHT_BATCH = 32, LIGHT_SIZE = 64, STIFF_STEPS_TO_JUDGE = 500 };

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
    int64_t count, batch, window;
    const struct ode_probe *probe; /* NULL unless a derivative may be asked for */
};

/* LENGTH is that of the step to try next, and REACHED is the direction times the end of the last accepted one.
 * The counts of steps are floats, so that a whole step fuses. ROWS counts the rows of YS that are final. */
enum {
    T,
    LENGTH,
    STEPS,
    STIFF_STEPS,
    IS_FINITE,
    REACHED,
    Y,
    SLOPE,
    PROBE,
    STEP_CARRY,
    ROWS = STEP_CARRY,
    YS,
    CARRY
};

/* What a step leaves for the interpolation: REACHED again, its t and h, and its y, change and bends. */
enum { ENDS, SPANS, CURVES, PIECES };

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

/* A user's tg_where tells the compiler to expect NaNs, at a cost in each product of the chain rule. Ours meet
 * them only in a few rejected steps. */
static tg_tensor *choose(tg_tensor *condition, tg_tensor *a, tg_tensor *b)
{
    GUARDED formula = tgi_begin_formula("tg_solve_ode");
    tg_tensor *chosen = tg_where(condition, a, b);
    tgi_end_formula(formula, &chosen, 1);
    return chosen;
}

static tg_tensor *mean_square(tg_tensor *x, tg_tensor *y)
{
    return tg_scale(dot(x, x), 1 / fmax((double)tg_size(y), 1));
}

/* The probe's squared error, over what is allowed: ten times as much as of y, and more as it outgrows y. It
 * starts again where the derivative is not finite. */
static tg_tensor *judge_probe(const struct integration *self, struct ode_point from, tg_tensor *h,
                              tg_tensor *unit, tg_tensor **probe)
{
    struct ode_step step = tgi_step_probe(self->probe, from, h, *probe);
    tg_tensor *end = tg_add(*probe, step.change), *size = mean_square(tg_div(end, unit), end),
              *error = mean_square(tg_div(step.error, unit), end);
    tg_tensor *is_finite = tg_is_finite(tg_add(size, error));
    *probe = choose(is_finite, end, tg_scalar(0));
    tg_tensor *allowed = tg_shift(tg_scale(size, 100 * pow(self->settings.relative_tolerance, 2)), 100);
    return choose(is_finite, tg_div(error, allowed), tg_scalar(0));
}

/* 0.9 error^(-1 / order), within bounds. The exponent is rounded to sixteenths, because a few square roots
 * take a fraction of the time of a power, for which the next step must wait. */
static tg_tensor *growth_for(tg_tensor *squared_error, int order)
{
    tg_tensor *root = tg_maximum(squared_error, tg_scalar(1e-12));
    for (int i = 0; i < 5; i++) root = tg_sqrt(root);
    tg_tensor *power = root;
    for (int i = 1; i < 16 / order; i++) power = tg_mul(power, root);
    return TG_MATH(clip(0.9 / power, min = 0.2, max = 10), power);
}

/* Whether to accept a step. Sets LENGTH and IS_FINITE, and moves PROBE on. The length is not the one that t has
 * rounded up, or it might never shrink. */
static tg_tensor *judge(const struct integration *self, struct ode_point from, tg_tensor *h,
                        const struct ode_step *step, tg_tensor *length, tg_tensor **next)
{
    const struct settings *settings = &self->settings;
    int order = tgi_ode_methods[settings->method].error_order;
    tg_tensor *end = tg_add(from.y, step->change);
    tg_tensor *is_finite = next[IS_FINITE] =
        TG_MATH(sum(0 * (end + step->end_slope)) == 0, end, step->end_slope);
    if (!order) {
        next[LENGTH] = choose(is_finite, number_like(length, settings->longest_step), tg_scalar(0));
        return is_finite;
    }
    tg_tensor *unit = allowed_error(settings, tg_maximum(tg_abs(from.y), tg_abs(end))),
              *square = mean_square(tg_div(step->error, unit), end);
    if (self->probe) square = tg_maximum(square, judge_probe(self, from, h, unit, &next[PROBE]));
    square = choose(tg_logical_and(is_finite, tg_equal(square, square)), square, tg_scalar(HUGE_VAL));
    next[LENGTH] = tg_mul(length, growth_for(square, order));
    return tg_less_equal(square, tg_scalar(1));
}

/* ---- A step ---- */

static tg_tensor *can_move(tg_tensor *const *carry)
{
    return tg_greater(carry[LENGTH], shortest_step(carry[T]));
}

/* A stiff problem goes on only while the steps that are left would do at the present pace. */
static tg_tensor *steps_on(const struct integration *self, tg_tensor *const *carry)
{
    tg_tensor *left = tg_sub(tg_scalar((double)self->settings.limit), carry[STEPS]),
              *stiff = carry[STIFF_STEPS];
    tg_tensor *length = carry[LENGTH], *rest = tg_sub(tg_mul(self->direction, self->end), carry[REACHED]);
    tg_tensor *is_easy = tg_less(stiff, tg_scalar(STIFF_STEPS_TO_JUDGE)), *moves = can_move(carry);
    return TG_MATH(rest > 0 && left > 0 && moves && (is_easy || 2 * left * length > rest),
                   rest, left, moves, is_easy, length);
}

/* It ends at the last time or before, unless it starts there, and at a t that needs no rounding. */
static tg_tensor *next_step(const struct integration *self, tg_tensor *t, tg_tensor *length)
{
    if (isfinite(self->settings.longest_step))
        length = tg_minimum(length, tg_scalar(self->settings.longest_step));
    tg_tensor *rest = tg_sub(self->end, t), *direction = self->direction;
    return choose(TG_MATH(length >= abs(rest) && rest != 0, length, rest), rest,
                          TG_MATH(t + direction * length - t, t, direction, length));
}

/* Those that are left in a batch when the solver has stopped have no length, and change nothing. */
static tg_status try_step(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    const struct integration *self = context;
    const struct ode_method *method = &tgi_ode_methods[self->settings.method];
    tg_dtype dtype = tg_dtype_of(carry[Y]);
    tg_tensor *t = carry[T], *zero = tg_scalar(0), **pieces = next + STEP_CARRY;
    struct ode_point from = {tg_cast(t, dtype), carry[Y], carry[SLOPE]};

    tg_tape_pause();
    tg_tensor *is_tried = steps_on(self, carry), *h = choose(is_tried, next_step(self, t, carry[LENGTH]), zero);
    tg_tensor *own_h = tg_cast(h, dtype);
    struct ode_step step = method->step(self->f, from, own_h);
    next[PROBE] = carry[PROBE];
    tg_tensor *is_accepted =
        tg_logical_and(is_tried, judge(self, from, own_h, &step, tg_minimum(tg_abs(h), carry[LENGTH]), next));
    next[PROBE] = choose(is_accepted, next[PROBE], carry[PROBE]);
    next[LENGTH] = choose(is_tried, next[LENGTH], carry[LENGTH]);
    next[IS_FINITE] = tg_logical_or(tg_logical_and(is_tried, next[IS_FINITE]),
                                    tg_logical_and(tg_logical_not(is_tried), carry[IS_FINITE]));
    next[STEPS] = choose(is_tried, plus_one(carry[STEPS]), carry[STEPS]);
    next[STIFF_STEPS] = carry[STIFF_STEPS];
    if (method->tells_stiffness)
        next[STIFF_STEPS] = choose(tg_logical_and(is_accepted, step.is_stiff), plus_one(carry[STIFF_STEPS]),
                                   carry[STIFF_STEPS]);
    tg_tensor *reached =
        tg_mul(self->direction, choose(tg_equal(h, tg_sub(self->end, t)), self->end, tg_add(t, h)));
    next[REACHED] = pieces[ENDS] = choose(is_accepted, reached, carry[REACHED]);
    tg_tensor *taken = choose(is_accepted, h, zero);
    tg_tape_resume();

    /* A gradient must not pass through a rejected step, whose NaNs would spoil it. */
    if (keeps_derivatives(tgi_thread())) step = method->step(self->f, from, tg_cast(taken, dtype));
    next[T] = tg_add(t, taken);
    next[Y] = choose(is_accepted, tg_add(from.y, step.change), from.y);
    next[SLOPE] = choose(is_accepted, step.end_slope, from.slope);
    pieces[SPANS] = tg_stack((tg_tensor *[]){t, choose(is_accepted, h, tg_scalar(1))}, 2, 0);
    tg_tensor *curve[] = {from.y, step.change, step.bends[0], step.bends[1], step.bends[2]};
    pieces[CURVES] = tg_stack(curve, 2 + method->bend_count, 0);
    return tg_error();
}

/* ---- A batch. Its steps are one scan with no indexing, which small problems run as one machine loop. ---- */

static tg_tensor *column(tg_tensor *x, int64_t index) { return tg_slice(x, TG_DIMS(0, index), TG_DIMS(-1, 1)); }

/* y at each time, from the span and the curve of its step. */
static tg_tensor *interpolated(tg_tensor *times, tg_tensor *spans, tg_tensor *curves, int count, tg_dtype dtype)
{
    tg_tensor *shares = tg_div(tg_sub(tg_expand_dims(times, 1), column(spans, 0)), column(spans, 1));
    shares =
        tg_expand_dims(tg_cast(tg_minimum(shares, tg_scalar(2)), dtype), 1); /* those not reached stay finite */
    tg_tensor *rest = tg_sub(tg_scalar(1), shares), *sum = column(curves, count - 1);
    for (int i = count - 2; i >= 0; i--) sum = tg_add(column(curves, i), tg_mul(i % 2 ? rest : shares, sum));
    return tg_squeeze(sum, TG_DIMS(1));
}

/* Rows for times that the batch does not reach are written again later. */
static tg_status advance(tg_tensor *const *carry, tg_tensor **next, void *context)
{
    const struct integration *self = context;
    tg_tensor *pieces[PIECES], *last = tg_fill(TG_INT64, TG_NO_DIMS, (double)self->batch - 1);
    memcpy(next, carry, STEP_CARRY * sizeof(void *));
    if (!last ||
        tg_scan(try_step, context, next, STEP_CARRY, NULL, 0, pieces, PIECES, &(tg_scan_options){self->batch}))
        return tg_error();

    tg_tensor *times =
        tg_gather(self->times, tg_add(carry[ROWS], tg_range(TG_INT64, 0, (double)self->window, 1)), 0);
    tg_tensor *onward = tg_mul(self->direction, times), *are_reached = tg_less_equal(onward, next[REACHED]);
    tg_tensor *steps_before =
        tg_sum(tg_cast(tg_less(pieces[ENDS], tg_expand_dims(onward, 1)), TG_FLOAT64), TG_DIMS(1));
    tg_tensor *steps = tg_minimum(tg_cast(steps_before, TG_INT64), last);
    tg_tensor *ys = interpolated(times, tg_gather(pieces[SPANS], steps, 0), tg_gather(pieces[CURVES], steps, 0),
                                 (int)tg_dim(pieces[CURVES], 1), tg_dtype_of(carry[Y]));
    next[YS] = tg_slice_update_at(carry[YS], ys, carry[ROWS], 0);
    next[ROWS] = tg_add(carry[ROWS], tg_sum(tg_cast(are_reached, TG_INT64), TG_ALL_AXES));

    tg_tensor *repeats = tg_at(are_reached, -1);
    for (int i = 0; i < STEP_CARRY; i++) next[i] = tg_where(repeats, carry[i], next[i]);
    return tg_error();
}

static tg_tensor *is_done(const struct integration *self, tg_tensor *const *carry)
{
    return tg_greater_equal(carry[ROWS], tg_fill(TG_INT64, TG_NO_DIMS, (double)self->count));
}

static tg_tensor *goes_on(tg_tensor *const *carry, void *self)
{
    return tg_logical_and(steps_on(self, carry), tg_logical_not(is_done(self, carry)));
}

/* A batch may run on past the end, which only a light slope can afford. */
static int64_t batch_for(const struct closure *f)
{
    const struct trace *trace = &f->routine->trace;
    bool is_light = true;
    for (int i = 0; i < trace->term_count; i++) is_light &= value_in(trace, i)->size <= LIGHT_SIZE;
    for (int i = 0; i < trace->step_count; i++) is_light &= !routine_in(&trace->steps[i]);
    return is_light ? LIGHT_BATCH : 1;
}

/* ---- Failures ---- */

enum { CAN_MOVE = REACHED, END, REPORT };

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
    tg_tensor *y0 = inputs[0], *times = inputs[1], *t0 = tg_at(times, 0), *zero = number_like(t0, 0);
    struct integration self = {f, *(const struct settings *)settings, .end = tg_at(times, -1),
                               .count = tg_size(times)};
    self.batch = batch_for(f);
    self.window = min64(2 + self.batch * self.count / 16, min64(self.count + 1, 12 + 4 * self.batch));
    self.times = tg_concat((tg_tensor *[]){times, tg_broadcast_to(self.end, TG_DIMS(self.window))}, 2, 0);
    struct ode_point start = {tg_cast(t0, tg_dtype_of(y0)), y0};
    if (!(start.slope = slope_at(f, start.t, y0)) || !self.times) return NULL;

    const struct ode_method *method = &tgi_ode_methods[self.settings.method];
    ON_EXIT(tgi_end_probe) struct ode_probe probe = {f, method};
    if (keeps_derivatives(tgi_thread()) && method->error_order && !f->routine->trace.calls_user)
        self.probe = &probe;
    tg_tape_pause();
    tg_tensor *size = tg_scale(allowed_error(&self.settings, tg_abs(y0)), 1 / self.settings.relative_tolerance);
    tg_tensor *first_probe = self.probe ? tgi_begin_probe(&probe, size) : zero;
    self.direction = tg_where(tg_less(self.end, t0), number_like(t0, -1), number_like(t0, 1));
    tg_tensor *length = check_order(times, self.direction) ? NULL : first_length(&self, t0, start);
    tg_tape_resume();
    tg_tensor *ys = tg_zeros(tg_dtype_of(y0), TG_DIMS(self.count + self.window, tg_size(y0)));
    tg_tensor *carry[CARRY] = {t0,
                               length,
                               zero,
                               zero,
                               tg_ones(TG_BOOL, TG_NO_DIMS),
                               number_like(t0, -HUGE_VAL),
                               y0,
                               start.slope,
                               first_probe,
                               tg_zeros(TG_INT64, TG_NO_DIMS),
                               ys};
    if (tg_while(goes_on, advance, &self, carry, CARRY,
                 self.settings.limit / self.batch + self.count / self.window + 2))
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
