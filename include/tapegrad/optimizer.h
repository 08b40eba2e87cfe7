/* Optimizers.
 *
 *     tg_optimizer *adam = tg_adam(variables, count, 1e-3);
 *     for (each batch) {
 *         tg_scope_begin();
 *         tg_tape_begin();
 *         if (tg_minimize(adam, loss_of(batch)) != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
 *         tg_scope_end();
 *     }
 *     tg_optimizer_free(adam);
 *
 * A call that fails leaves the variables and the optimizer as they were. A NULL optimizer always fails, and
 * keeps the pending error as a NULL tensor does. An optimizer is for one thread at a time. */
#ifndef TAPEGRAD_OPTIMIZER_H
#define TAPEGRAD_OPTIMIZER_H

#include "base.h"
#include "gradients.h"
#include "model.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_optimizer tg_optimizer;

/* ---- Making one ----
 * Each takes distinct float or complex variables, which stay the caller's, and returns an optimizer that
 * belongs to the caller, or NULL. A complex element is a pair of reals. A 16-bit variable is the rounding of a
 * float32 copy, in which steps too small to show add up. Update rules and defaults are PyTorch's. */

/* Gradient descent. The short form has no momentum, dampening or weight decay. Nesterov's method needs
 * momentum and no dampening. */
TG_API tg_optimizer *tg_sgd(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_sgd_with(tg_tensor *const *variables, int count, double learning_rate, double momentum,
                                 double dampening, double weight_decay, bool nesterov);

/* Adam. Defaults: betas 0.9 and 0.999, epsilon 1e-8, no weight decay, no AMSGrad. */
TG_API tg_optimizer *tg_adam(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_adam_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                                  double beta2, double epsilon, double weight_decay, bool amsgrad);

/* Adam whose weight decay, 0.01 by default, shrinks the weights instead of adding to the gradient. */
TG_API tg_optimizer *tg_adamw(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_adamw_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                                   double beta2, double epsilon, double weight_decay, bool amsgrad);

/* Adam with the infinity norm. Defaults: betas 0.9 and 0.999, epsilon 1e-8, no weight decay. */
TG_API tg_optimizer *tg_adamax(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_adamax_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                                    double beta2, double epsilon, double weight_decay);

/* RMSProp. Defaults: alpha 0.99, epsilon 1e-8, no weight decay, no momentum, not centered. */
TG_API tg_optimizer *tg_rmsprop(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_rmsprop_with(tg_tensor *const *variables, int count, double learning_rate, double alpha,
                                     double epsilon, double weight_decay, double momentum, bool centered);

/* Adagrad. Defaults: epsilon 1e-10, and 0 for the rest. initial_sum starts the sum of squared gradients. */
TG_API tg_optimizer *tg_adagrad(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_adagrad_with(tg_tensor *const *variables, int count, double learning_rate,
                                     double rate_decay, double initial_sum, double epsilon,
                                     double weight_decay);

/* Adadelta, whose usual learning rate is 1. Defaults: rho 0.9, epsilon 1e-6, no weight decay. */
TG_API tg_optimizer *tg_adadelta(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_adadelta_with(tg_tensor *const *variables, int count, double learning_rate, double rho,
                                      double epsilon, double weight_decay);

/* L-BFGS with a strong Wolfe line search, for small full-batch problems; the usual learning rate is 1. It
 * steps only through tg_minimize_function, keeps its state in float64, cannot clip, and fails with
 * TG_ERROR_NUMERIC if it starts where the loss or a gradient is not finite. From any other such point, or one
 * at which f fails with TG_ERROR_NUMERIC, it backs off. A step iterates until it reaches either maximum, no
 * element of the gradient is above gradient_tolerance, or the loss or the variables change by less than
 * change_tolerance. Defaults: 20 iterations, 25 evaluations, tolerances 1e-7 and 1e-9, a history of 100. */
TG_API tg_optimizer *tg_lbfgs(tg_tensor *const *variables, int count, double learning_rate);
TG_API tg_optimizer *tg_lbfgs_with(tg_tensor *const *variables, int count, double learning_rate,
                                   int max_iterations, int max_evaluations, double gradient_tolerance,
                                   double change_tolerance, int history);

/* Frees the optimizer, but not its variables. Silent on NULL or a second time. */
TG_API void tg_optimizer_free(tg_optimizer *optimizer);

/* The optimizer's variables, valid until it is freed, with their number in *count; NULL on failure. */
TG_API tg_tensor *const *tg_optimizer_variables(const tg_optimizer *optimizer, int *count);

/* ---- Taking a step ---- */

/* tg_backward of a float loss with one element, which ends the tape even on failure, and then one update. */
TG_API tg_status tg_minimize(tg_optimizer *optimizer, tg_tensor *loss);

/* One step on the loss that f computes from the variables, which it gets as xs. Each call of f has its own
 * tape and scope; L-BFGS makes several. Gives the loss from before the step through loss, unless that is NULL.
 */
TG_API tg_status tg_minimize_function(tg_optimizer *optimizer, tg_function *f, void *context, double *loss);

/* One update from the caller's gradients, one for each variable, with its shape and dtype; a 16-bit variable's
 * may also be float32. TG_NO_TENSOR marks a variable that the loss does not depend on. */
TG_API tg_status tg_apply_gradients(tg_optimizer *optimizer, tg_tensor *const *gradients, int count);

/* ---- Micro-batches ----
 * While there are sums, the three calls above are TG_ERROR_ARGUMENT rather than leave them out. So is applying
 * or taking sums while there are none. */

/* Ends the tape as tg_minimize does, but only adds weight times each gradient to the optimizer's sums. For a
 * mean loss, weight is the micro-batch's share of the whole batch. */
TG_API tg_status tg_accumulate(tg_optimizer *optimizer, tg_tensor *loss, double weight);

/* How many calls of tg_accumulate the sums hold; -1 on failure. */
TG_API int64_t tg_optimizer_accumulations(const tg_optimizer *optimizer);

/* One update from the sums, which then start anew. */
TG_API tg_status tg_apply_accumulated(tg_optimizer *optimizer);

/* Moves the sums to the current scope, in the form that tg_apply_gradients takes. On failure all are NULL. */
TG_API tg_status tg_take_accumulated(tg_optimizer *optimizer, tg_tensor **gradients, int count);

/* Forgets the sums, if there are any. */
TG_API tg_status tg_discard_accumulated(tg_optimizer *optimizer);

/* ---- Guarding the step. All are off at first. ---- */

/* Scales the gradients so that their Euclidean norm, over all variables, is at most limit. INFINITY is off.
 * While it is on, a NaN or an infinity in a gradient is TG_ERROR_NUMERIC. */
TG_API tg_status tg_optimizer_set_clip_norm(tg_optimizer *optimizer, double limit);

/* Clamps each element of the gradients to [-limit, limit], after any scaling. INFINITY is off. */
TG_API tg_status tg_optimizer_set_clip_value(tg_optimizer *optimizer, double limit);

/* While on, a variable that the loss does not depend on is left alone instead of being TG_ERROR_GRADIENT. */
TG_API tg_status tg_optimizer_set_skip_unconnected(tg_optimizer *optimizer, bool on);

/* While on, a NaN or an infinity in a gradient is TG_ERROR_NUMERIC. Costs a pass over the gradients. */
TG_API tg_status tg_optimizer_set_require_finite(tg_optimizer *optimizer, bool on);

/* ---- Groups ----
 * The variables of a group step at rate_factor times the optimizer's rate, with weight_decay in the place of
 * its own. Schedules and clipping stay common. A later call overrides an earlier one. L-BFGS has no groups. */

TG_API tg_status tg_optimizer_set_group(tg_optimizer *optimizer, tg_tensor *const *variables, int count,
                                        double rate_factor, double weight_decay);

/* The same for those of its variables whose names in the model match a pattern (model.h). Each alternative must
 * match a name. */
TG_API tg_status tg_optimizer_set_group_by_name(tg_optimizer *optimizer, tg_model *model, const char *pattern,
                                                double rate_factor, double weight_decay);

/* ---- Embeddings ----
 * Where a loss reads a variable only through tg_gather along axis 0, tg_minimize and tg_minimize_function cost
 * only the rows that it read, if that gives the same result: for Adagrad and for SGD without momentum, both
 * without weight decay. */

/* While on, every other first-order method steps only those rows too, as a lazy Adam does: the rest keep their
 * weights and their moments, and do not decay. */
TG_API tg_status tg_optimizer_set_lazy(tg_optimizer *optimizer, bool on);

/* ---- The learning rate ----
 * A step's rate is the base rate times the factor of each schedule. Schedules follow the count of steps that
 * succeeded, and the decays begin when the warm-up is over. Setting a schedule's steps to 0 turns it off. */

/* Sets the base rate. */
TG_API tg_status tg_optimizer_set_learning_rate(tg_optimizer *optimizer, double learning_rate);

/* The first steps have the factors 1 / steps, 2 / steps and so on, up to 1. */
TG_API tg_status tg_optimizer_set_warmup(tg_optimizer *optimizer, int64_t steps);

/* The factor falls along half a cosine wave from 1 to final_factor in that many steps, and stays there. */
TG_API tg_status tg_optimizer_set_cosine_decay(tg_optimizer *optimizer, int64_t steps, double final_factor);

/* The rate is multiplied by factor, from 0 to 1, each time that many steps have passed. */
TG_API tg_status tg_optimizer_set_step_decay(tg_optimizer *optimizer, int64_t steps, double factor);

/* The rate of the next step, schedules included; NaN on failure. */
TG_API double tg_optimizer_learning_rate(const tg_optimizer *optimizer);

/* How many steps have succeeded; -1 on failure. */
TG_API int64_t tg_optimizer_steps(const tg_optimizer *optimizer);

TG_END_DECLARATIONS

#endif
