/* What an optimizer is. A method says which loop it runs, with what coefficients, and what state it keeps. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_OPTIMIZER_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_OPTIMIZER_H

#include "ops/attrs.h"
#include "runtime/platform/object.h"
#include "runtime/tensors/tensor.h"
#include "train/optimizers/update_loops.h"

struct optimizer;

struct search_limits {
    int iterations, evaluations;
    double gradient_tolerance, change_tolerance;
    int history;
};

struct method {
    const char *name;
    enum rule rule;
    struct coefficients coefficients;       /* those that never change, and the first weight decay */
    const char *moment_names[MOMENT_COUNT]; /* as checkpoints have them; NULL for a moment that is not kept */
    double initial_second_moment;
    bool rests_at_zero; /* but for weight decay, a gradient of 0 changes neither a weight nor its moments */
    adjustment *adjust;
    /* A method that evaluates the loss itself has these instead of a rule. */
    tg_status (*search)(struct optimizer *optimizer, tg_function *f, void *context, double *loss,
                        const char *who);
    struct search_limits limits;
};

/* An array that lasts from step to step, and so belongs in a checkpoint. */
struct state {
    const char *name;
    tg_tensor *tensor; /* the optimizer's own, and never shared; NULL if it is not kept */
};

enum { FLOAT32_COPY = MOMENT_COUNT, STATE_COUNT };

/* What is kept for one variable. Its state holds reals of its state_dtype. */
struct member {
    struct group group;
    int64_t steps; /* falls behind the optimizer's when the variable is skipped */
    struct state state[STATE_COUNT];
    tg_tensor *sum; /* of accumulated gradients; NULL while there are none */
};

struct optimizer {
    tg_optimizer *handle;
    struct method method;
    struct schedule schedule;
    int holders; /* its handle, and each call that runs a callback, which might free it */
    int64_t steps, accumulations;
    double clip_norm, clip_value;
    bool skips_unconnected, requires_finite, is_lazy;
    struct state shared_state[STATE_COUNT]; /* spans all variables */
    int count;
    tg_tensor **variables;
    /* Room for the step at hand. Where rows is not TG_NO_TENSOR, the gradient has only the rows that it lists,
     * as int64; the row for an entry of -1 is zeros. */
    tg_tensor **gradients, **rows;
    const struct value **values; /* of those two, one after the other; NULL for TG_NO_TENSOR */
    struct member members[];
};

/* For a call that a program can replay. */
static inline struct optimizer *optimizer_in_step(const tg_optimizer *optimizer, const char *who)
{
    return tgi_object_of(optimizer, OPTIMIZER_OBJECT, who, "optimizer");
}

/* For any other. */
static inline struct optimizer *optimizer_of(const tg_optimizer *optimizer, const char *who)
{
    struct optimizer *self = optimizer_in_step(optimizer, who);
    return self && check_not_captured(who) == TG_OK ? self : NULL;
}

/* optimizer_in_step, for a call that ends with tgi_end_step. */
static inline struct optimizer *hold_optimizer(const tg_optimizer *optimizer, const char *who)
{
    struct optimizer *self = optimizer_in_step(optimizer, who);
    if (self) self->holders++;
    return self;
}

/* For the initializer of an op whose one attribute is an optimizer's handle. */
struct optimizer_attrs {
    tg_optimizer *optimizer;
};
#define ACTS_ON_OPTIMIZER(op_flags)                   \
    INPUTS({"operands", ALL_DTYPES, INPUT_OPTIONAL}), \
        ATTR_ROWS(optimizer_attrs, INNER_ATTR(optimizer_attrs, optimizer)), .flags = (op_flags)

/* NULL if that optimizer or one of its variables has ended. */
struct optimizer *tgi_optimizer_of_call(const struct call *call);

/* The dtype that a variable is updated in. */
static inline tg_dtype state_dtype(tg_dtype dtype) { return dtype_in(dtype, HALF_DTYPES) ? TG_FLOAT32 : dtype; }

/* A complex element counts as two. */
static inline int64_t reals_in(const struct value *value)
{
    return dtype_in(value->dtype, COMPLEX_DTYPES) ? 2 * value->size : value->size;
}

/* ---- optimizer.c ---- */

/* Ranges that a setting can be held to. None has NaN, and only a limit may be infinite. */
enum range { NOT_NEGATIVE, POSITIVE, BELOW_ONE, UP_TO_ONE, LIMIT };

/* These say whether an argument is good, and set the error if not. */
bool tgi_is_in_range(double value, enum range range, const char *who, const char *argument);
bool tgi_has_live_variables(const struct optimizer *optimizer, const char *who); /* false for NULL */

tg_optimizer *tgi_new_optimizer(const struct method *method, tg_tensor *const *variables, int count,
                                double learning_rate, const char *who);

/* Frees the optimizer with its last holder. Silent on NULL. */
void tgi_release_optimizer(struct optimizer *optimizer);

/* Makes a state with every real set to initial. */
tg_status tgi_make_state(struct state *state, const char *name, tg_dtype dtype, const tg_dims *shape,
                         double initial, const char *who);

/* ---- schedule.c ---- */

/* The rate of the next step. */
double tgi_learning_rate(const struct optimizer *optimizer);

/* ---- step.c ---- */

/* Ends the tape, and leaves the gradients of the loss in optimizer->gradients and the current scope.
 * An unconnected variable gets TG_NO_TENSOR. Only if `in_rows` may a gradient be a few rows. A NULL optimizer
 * passes on the pending error. */
tg_status tgi_find_gradients(struct optimizer *optimizer, tg_tensor *loss, bool in_rows, const char *who);

/* The same for the loss that f computes, on a tape of its own. loss may be NULL. */
tg_status tgi_evaluate(struct optimizer *optimizer, tg_function *f, void *context, double *loss,
                       const char *who);

/* Whether count is that of the optimizer's variables, and the array is there; sets the error if not. */
bool tgi_is_one_for_each(const struct optimizer *optimizer, const void *gradients, int count, const char *who);

/* Fills optimizer->values. */
void tgi_gather_values(struct optimizer *optimizer);

/* Lets go of an optimizer that was held for a step. */
void tgi_end_step(struct optimizer *const *optimizer);

/* tgi_update as an op. Its inputs are the variables, the gradients and the rows. */
extern const struct op tgi_update_op;

/* ---- guards.c and update.c. Their gradients are laid out so too. ---- */

typedef const struct value *const *gradient_list;

/* Each fails only if the optimizer is set to mind. */
tg_status tgi_check_connected(const struct optimizer *optimizer, gradient_list gradients, const char *who);
tg_status tgi_check_finite(const struct optimizer *optimizer, gradient_list gradients, const char *who);

/* Sets the scales that make the gradients meet the limit on their norm. */
tg_status tgi_find_clipping_scale(const struct optimizer *optimizer, gradient_list gradients,
                                  struct coefficients *c, const char *who);

/* Checks, clips and updates: all variables, or none. */
tg_status tgi_update(struct optimizer *optimizer, gradient_list gradients, const char *who);

double tgi_dot(const double *a, const double *b, int64_t count);

#endif
