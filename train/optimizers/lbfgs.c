/* L-BFGS. It sees all variables as one float64 vector, whatever their dtypes. */
#include "ops/elements/convert.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/scope.h"
#include "train/optimizers/line_search.h"
#include "train/optimizers/optimizer.h"

/* The shared state. The first two have a row for each remembered iteration, newest first, and then zeros. */
enum { MOVES, GRADIENT_CHANGES, LAST_MOVE, LAST_GRADIENT };
_Static_assert(LAST_GRADIENT + 1 == STATE_COUNT, "every shared state is in use");

/* One call of tg_minimize_function. */
struct run {
    struct optimizer *optimizer;
    tg_function *f;
    void *context;
    const char *who;
    int64_t size, iterations;
    int remembered;
    double *moves, *gradient_changes, *last_move, *last_gradient; /* the shared state */
    double *position, *gradient, *direction, *trial_position;
    double *curvatures, *weights; /* one for each row */
    struct line_search search;
};

/* ---- Vectors ---- */

static void add_multiple(double *sum, const double *base, double factor, const double *x, int64_t size)
{
    for (int64_t i = 0; i < size; i++) sum[i] = base[i] + factor * x[i];
}

static void scale(double *product, double factor, const double *x, int64_t size)
{
    for (int64_t i = 0; i < size; i++) product[i] = factor * x[i];
}

static double largest_magnitude(const double *x, int64_t size)
{
    double largest = 0;
    for (int64_t i = 0; i < size; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
}

/* Reads tensors shaped like the variables; TG_NO_TENSOR is zeros. */
static void flatten(const struct optimizer *optimizer, tg_tensor *const *tensors, double *vector)
{
    for (int i = 0; i < optimizer->count; i++) {
        const struct value *variable = value_at(optimizer->variables[i]);
        int64_t reals = reals_in(variable);
        if (tensors[i] == TG_NO_TENSOR)
            tgi_fill(vector, TG_FLOAT64, reals, 0);
        else
            tgi_convert(vector, TG_FLOAT64, value_at(tensors[i])->data, part_dtype(variable->dtype), reals);
        vector += reals;
    }
}

/* ---- The loss ---- */

static tg_status set_variables(const struct run *run, const double *position)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; i < run->optimizer->count; i++) {
        struct value *variable = value_at(run->optimizer->variables[i]);
        if (prepare_write(thread, variable, run->who)) return tg_error();
        tgi_convert(variable->data, part_dtype(variable->dtype), position, TG_FLOAT64, reals_in(variable));
        commit_write(thread, variable);
        position += reals_in(variable);
    }
    return TG_OK;
}

/* Where the loss or the gradient is not finite, gives an infinite loss, from which a search backs off. */
static tg_status evaluate(const struct run *run, double *loss, double *gradient)
{
    struct thread *thread = tgi_thread();
    struct optimizer *optimizer = run->optimizer;
    begin_scope(thread);
    bool has_failed = tgi_evaluate(optimizer, run->f, run->context, loss, run->who) != TG_OK;
    if (!has_failed) tgi_gather_values(optimizer);
    has_failed = has_failed || tgi_check_connected(optimizer, optimizer->values, run->who);
    if (!has_failed) flatten(optimizer, optimizer->gradients, gradient);
    tgi_end_scope(thread, NULL, 0);
    if (has_failed) return tg_error();
    if (!isfinite(*loss) || !isfinite(tgi_dot(gradient, gradient, run->size))) *loss = HUGE_VAL;
    return TG_OK;
}

/* A trial may leave the loss's domain, as when a matrix is no longer positive definite. That only means that it
 * went too far, so neither the error handler nor the caller hears of it. */
static tg_status evaluate_trial(const struct run *run, struct point *point)
{
    char message[1024];
    tg_status earlier = tg_error();
    tgi_format(message, sizeof message, "%s", tg_error_message());
    tg_error_clear();

    MUTING was_muted = tg_mute_error_handler(true);
    tg_status status = evaluate(run, &point->loss, point->gradient);
    if (status == TG_ERROR_NUMERIC) {
        point->loss = HUGE_VAL;
        tgi_fill(point->gradient, TG_FLOAT64, run->size, 0);
        status = TG_OK;
    }
    if (status == TG_OK) tg_fail(earlier, "%s", message);
    tg_mute_error_handler(was_muted);
    return status ? tg_fail(status, "%s", tg_error_message()) : TG_OK;
}

static tg_status evaluate_on_line(void *context, struct point *point)
{
    const struct run *run = context;
    add_multiple(run->trial_position, run->position, point->distance, run->direction, run->size);
    if (set_variables(run, run->trial_position) || evaluate_trial(run, point)) return tg_error();
    point->slope = tgi_dot(point->gradient, run->direction, run->size);
    return TG_OK;
}

/* ---- The estimate of the inverse Hessian ---- */

static void recall_history(struct run *run)
{
    for (; run->remembered < run->optimizer->method.limits.history; run->remembered++) {
        int64_t row = run->remembered * run->size;
        run->curvatures[run->remembered] = tgi_dot(run->moves + row, run->gradient_changes + row, run->size);
        if (run->curvatures[run->remembered] == 0) break;
    }
}

static void push_row(double *rows, int kept, const double *row, int64_t size)
{
    memmove(rows + size, rows, (size_t)(kept * size) * sizeof *rows);
    memcpy(rows, row, (size_t)size * sizeof *rows);
}

/* Only a move along which the loss curves upwards keeps the estimate positive definite. */
static void remember_last_move(struct run *run)
{
    double *change = run->direction; /* which is free until it is chosen */
    add_multiple(change, run->gradient, -1, run->last_gradient, run->size);
    double curvature = tgi_dot(run->last_move, change, run->size);
    if (curvature <= 1e-10) return;

    int kept = (int)min64(run->remembered, run->optimizer->method.limits.history - 1);
    push_row(run->moves, kept, run->last_move, run->size);
    push_row(run->gradient_changes, kept, change, run->size);
    push_row(run->curvatures, kept, &curvature, 1);
    run->remembered = kept + 1;
}

/* The two-loop recursion: minus the estimate times the gradient. */
static void choose_direction(const struct run *run)
{
    int64_t size = run->size;
    double *direction = run->direction;
    scale(direction, -1, run->gradient, size);
    if (run->remembered == 0) return;

    for (int i = 0; i < run->remembered; i++) {
        run->weights[i] = tgi_dot(run->moves + i * size, direction, size) / run->curvatures[i];
        add_multiple(direction, direction, -run->weights[i], run->gradient_changes + i * size, size);
    }
    scale(direction, run->curvatures[0] / tgi_dot(run->gradient_changes, run->gradient_changes, size),
          direction, size);
    for (int i = run->remembered; i-- > 0;) {
        double correction = tgi_dot(run->gradient_changes + i * size, direction, size) / run->curvatures[i];
        add_multiple(direction, direction, run->weights[i] - correction, run->moves + i * size, size);
    }
}

/* ---- A step ---- */

/* The very first direction is the bare gradient, whose length says nothing about the right distance. */
static double first_distance(const struct run *run)
{
    double length = 0;
    for (int64_t i = 0; run->iterations == 1 && i < run->size; i++) length += fabs(run->gradient[i]);
    return tgi_learning_rate(run->optimizer) / fmax(length, 1);
}

static tg_status iterate(struct run *run, double loss)
{
    const struct search_limits *limits = &run->optimizer->method.limits;
    struct line_search *search = &run->search;
    int64_t size = run->size;
    for (int i = 0; i < limits->iterations; i++) {
        if (largest_magnitude(run->gradient, size) <= limits->gradient_tolerance) break;
        run->iterations++;
        remember_last_move(run);
        choose_direction(run);
        scale(run->last_gradient, 1, run->gradient, size);

        search->start =
            (struct point){0, loss, tgi_dot(run->gradient, run->direction, size), run->last_gradient};
        search->resolution = limits->change_tolerance / largest_magnitude(run->direction, size);
        struct point end = search->start;
        if (end.slope < -limits->change_tolerance && tgi_search_line(search, first_distance(run), &end))
            return tg_error();

        scale(run->last_move, end.distance, run->direction, size);
        add_multiple(run->position, run->position, 1, run->last_move, size);
        scale(run->gradient, 1, end.gradient, size);
        if (search->evaluations_left <= 0 || end.distance <= search->resolution ||
            fabs(end.loss - loss) < limits->change_tolerance)
            break;
        loss = end.loss;
    }
    return set_variables(run, run->position);
}

/* The variables and then the shared state: all that a step writes. */
static tg_tensor *written_tensor(const struct optimizer *optimizer, int index)
{
    return index < optimizer->count ? optimizer->variables[index]
                                    : optimizer->shared_state[index - optimizer->count].tensor;
}

static tg_status descend(struct run *run, double *loss)
{
    const struct optimizer *optimizer = run->optimizer;
    double **states[] = {[MOVES] = &run->moves,
                         [GRADIENT_CHANGES] = &run->gradient_changes,
                         [LAST_MOVE] = &run->last_move,
                         [LAST_GRADIENT] = &run->last_gradient};
    for (int i = 0; i < STATE_COUNT; i++) {
        struct value *state = value_at(optimizer->shared_state[i].tensor);
        if (prepare_write(tgi_thread(), state, run->who)) return tg_error();
        *states[i] = state->data;
    }
    flatten(optimizer, optimizer->variables, run->position);
    if (evaluate(run, loss, run->gradient)) return tg_error();
    if (isinf(*loss))
        return tg_fail(TG_ERROR_NUMERIC, "%s: lbfgs cannot start where the loss or its gradient is not finite",
                       run->who);
    recall_history(run);
    return iterate(run, *loss);
}

/* Holding the old values makes the step write to copies, so that they can be put back unless it is done. */
struct attempt {
    const struct optimizer *optimizer;
    struct value *old_values;
    bool is_done;
};

static void end_attempt(const struct attempt *attempt)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; i < attempt->optimizer->count + STATE_COUNT; i++) {
        struct slot *slot = live_slot(written_tensor(attempt->optimizer, i)); /* f may have disposed it */
        if (!attempt->is_done && slot) {
            release_value(thread, &slot->value);
            slot->value = attempt->old_values[i];
        } else {
            release_value(thread, &attempt->old_values[i]);
        }
    }
}

static tg_status descend_or_restore(struct run *run, struct value *old_values, double *loss)
{
    for (int i = 0; i < run->optimizer->count + STATE_COUNT; i++)
        hold_value(&old_values[i], value_at(written_tensor(run->optimizer, i)));
    ON_EXIT(end_attempt) struct attempt attempt = {run->optimizer, old_values};
    tg_status status = descend(run, loss);
    attempt.is_done = status == TG_OK;
    return status;
}

static tg_status take_step(struct optimizer *optimizer, tg_function *f, void *context, double *loss,
                           const char *who)
{
    const struct search_limits *limits = &optimizer->method.limits;
    struct run run = {optimizer,
                      f,
                      context,
                      who,
                      value_at(optimizer->shared_state[LAST_MOVE].tensor)->size,
                      optimizer->members[0].steps};
    run.search = (struct line_search){evaluate_on_line, &run, .evaluations_left = limits->evaluations - 1};
    double **vectors[] = {&run.position,
                          &run.gradient,
                          &run.direction,
                          &run.trial_position,
                          &run.search.gradients[0],
                          &run.search.gradients[1],
                          &run.search.gradients[2]};
    int64_t stride = run.size + 1; /* tells vectors apart even if they are empty */
    SCOPED double *room =
        tgi_alloc(as_size(COUNT(vectors) * stride + 2 * (int64_t)limits->history), sizeof *room, who);
    SCOPED struct value *old_values =
        room ? tgi_alloc((size_t)optimizer->count + STATE_COUNT, sizeof *old_values, who) : NULL;

    tg_status status = status_of(old_values);
    if (old_values) {
        for (int i = 0; i < COUNT(vectors); i++) *vectors[i] = room + i * stride;
        run.curvatures = room + COUNT(vectors) * stride;
        run.weights = run.curvatures + limits->history;
        status = descend_or_restore(&run, old_values, loss);
    }
    if (status) return status;
    for (int i = 0; i < optimizer->count; i++) optimizer->members[i].steps = run.iterations;
    optimizer->steps++;
    return TG_OK;
}

/* ---- Making one ---- */

COLD static tg_optimizer *lbfgs(tg_tensor *const *variables, int count, double learning_rate,
                                struct search_limits limits, const char *who)
{
    static const char *const names[] = {[MOVES] = "moves",
                                        [GRADIENT_CHANGES] = "gradient_changes",
                                        [LAST_MOVE] = "last_move",
                                        [LAST_GRADIENT] = "last_gradient"};
    if (!tgi_is_in_range(limits.iterations, POSITIVE, who, "max_iterations") ||
        !tgi_is_in_range(limits.evaluations, POSITIVE, who, "max_evaluations") ||
        !tgi_is_in_range(limits.gradient_tolerance, NOT_NEGATIVE, who, "gradient_tolerance") ||
        !tgi_is_in_range(limits.change_tolerance, NOT_NEGATIVE, who, "change_tolerance") ||
        !tgi_is_in_range(limits.history, POSITIVE, who, "history"))
        return NULL;
    struct method method = {"lbfgs", .search = take_step, .limits = limits};
    tg_optimizer *optimizer = tgi_new_optimizer(&method, variables, count, learning_rate, who);
    if (!optimizer) return NULL;
    struct optimizer *self = optimizer_of(optimizer, who);

    int64_t size = 0;
    for (int i = 0; i < count; i++) size += reals_in(value_at(variables[i]));
    for (int i = 0; i < STATE_COUNT; i++) {
        tg_dims shape = i < LAST_MOVE ? TG_DIMS(limits.history, size) : TG_DIMS(size);
        if (tgi_make_state(&self->shared_state[i], names[i], TG_FLOAT64, &shape, 0, who) == TG_OK) continue;
        tg_optimizer_free(optimizer);
        return NULL;
    }
    return optimizer;
}

tg_optimizer *tg_lbfgs(tg_tensor *const *variables, int count, double learning_rate)
{
    return lbfgs(variables, count, learning_rate, (struct search_limits){20, 25, 1e-7, 1e-9, 100}, __func__);
}

tg_optimizer *tg_lbfgs_with(tg_tensor *const *variables, int count, double learning_rate, int max_iterations,
                            int max_evaluations, double gradient_tolerance, double change_tolerance,
                            int history)
{
    return lbfgs(
        variables, count, learning_rate,
        (struct search_limits){max_iterations, max_evaluations, gradient_tolerance, change_tolerance, history},
        __func__);
}
