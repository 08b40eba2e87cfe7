/* The first-order methods: each checks its settings and states them as a rule with coefficients. */
#include "train/optimizers/optimizer.h"

/* What every constructor is given. */
struct request {
    const char *who;
    tg_tensor *const *variables;
    int count;
    double learning_rate;
};

COLD static tg_optimizer *make(struct request request, const struct method *method)
{
    if (!tgi_is_in_range(method->coefficients.weight_decay, NOT_NEGATIVE, request.who, "weight_decay") ||
        (method->rule != SGD_RULE &&
         !tgi_is_in_range(method->coefficients.epsilon, POSITIVE, request.who, "epsilon")))
        return NULL;
    return tgi_new_optimizer(method, request.variables, request.count, request.learning_rate, request.who);
}

static struct mixture running_mean(double keep) { return (struct mixture){keep, 1 - keep}; }

/* ---- SGD ---- */

COLD static tg_optimizer *sgd(struct request request, double momentum, double dampening, double weight_decay,
                              bool nesterov)
{
    if (!tgi_is_in_range(momentum, UP_TO_ONE, request.who, "momentum") ||
        !tgi_is_in_range(dampening, UP_TO_ONE, request.who, "dampening"))
        return NULL;
    if (nesterov && (momentum == 0 || dampening != 0))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'nesterov' needs momentum and no dampening", request.who);
    struct method method = {
        "sgd",
        SGD_RULE,
        {.weight_decay = weight_decay, .first = {momentum, 1 - dampening}, .momentum = nesterov ? momentum : 0},
        {momentum > 0 ? "momentum_buffer" : NULL},
        .rests_at_zero = momentum == 0,
        .adjust = adjust_sgd,
    };
    return make(request, &method);
}

tg_optimizer *tg_sgd(tg_tensor *const *variables, int count, double learning_rate)
{
    return sgd((struct request){__func__, variables, count, learning_rate}, 0, 0, 0, false);
}

tg_optimizer *tg_sgd_with(tg_tensor *const *variables, int count, double learning_rate, double momentum,
                          double dampening, double weight_decay, bool nesterov)
{
    return sgd((struct request){__func__, variables, count, learning_rate}, momentum, dampening, weight_decay,
               nesterov);
}

/* ---- Adam, AdamW and Adamax ---- */

COLD static tg_optimizer *with_betas(struct request request, struct method method, double beta1, double beta2,
                                     double epsilon)
{
    if (!tgi_is_in_range(beta1, BELOW_ONE, request.who, "beta1") ||
        !tgi_is_in_range(beta2, BELOW_ONE, request.who, "beta2"))
        return NULL;
    method.coefficients.first = running_mean(beta1);
    method.coefficients.second = running_mean(beta2);
    method.coefficients.epsilon = epsilon;
    return make(request, &method);
}

static struct method adam(const char *name, double weight_decay, bool decouples_decay, bool amsgrad)
{
    return (struct method){
        name,
        ADAM_RULE,
        {.weight_decay = weight_decay, .decouples_decay = decouples_decay},
        {"exp_avg", "exp_avg_sq", amsgrad ? "max_exp_avg_sq" : NULL},
        .adjust = adjust_adam,
    };
}

static struct method adamax(double weight_decay)
{
    return (struct method){
        "adamax", ADAMAX_RULE, {.weight_decay = weight_decay}, {"exp_avg", "exp_inf"}, .adjust = adjust_adamax};
}

static tg_optimizer *with_usual_betas(struct request request, struct method method)
{
    return with_betas(request, method, 0.9, 0.999, 1e-8);
}

tg_optimizer *tg_adam(tg_tensor *const *variables, int count, double learning_rate)
{
    return with_usual_betas((struct request){__func__, variables, count, learning_rate},
                            adam("adam", 0, false, false));
}

tg_optimizer *tg_adam_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                           double beta2, double epsilon, double weight_decay, bool amsgrad)
{
    return with_betas((struct request){__func__, variables, count, learning_rate},
                      adam("adam", weight_decay, false, amsgrad), beta1, beta2, epsilon);
}

tg_optimizer *tg_adamw(tg_tensor *const *variables, int count, double learning_rate)
{
    return with_usual_betas((struct request){__func__, variables, count, learning_rate},
                            adam("adamw", 0.01, true, false));
}

tg_optimizer *tg_adamw_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                            double beta2, double epsilon, double weight_decay, bool amsgrad)
{
    return with_betas((struct request){__func__, variables, count, learning_rate},
                      adam("adamw", weight_decay, true, amsgrad), beta1, beta2, epsilon);
}

tg_optimizer *tg_adamax(tg_tensor *const *variables, int count, double learning_rate)
{
    return with_usual_betas((struct request){__func__, variables, count, learning_rate}, adamax(0));
}

tg_optimizer *tg_adamax_with(tg_tensor *const *variables, int count, double learning_rate, double beta1,
                             double beta2, double epsilon, double weight_decay)
{
    return with_betas((struct request){__func__, variables, count, learning_rate}, adamax(weight_decay), beta1,
                      beta2, epsilon);
}

/* ---- RMSProp, and Adagrad, which is RMSProp that never forgets ---- */

COLD static tg_optimizer *rmsprop(struct request request, double alpha, double epsilon, double weight_decay,
                                  double momentum, bool centered)
{
    if (!tgi_is_in_range(alpha, BELOW_ONE, request.who, "alpha") ||
        !tgi_is_in_range(momentum, UP_TO_ONE, request.who, "momentum"))
        return NULL;
    struct method method = {
        "rmsprop",
        RMSPROP_RULE,
        {.weight_decay = weight_decay, .second = running_mean(alpha), .epsilon = epsilon, .momentum = momentum},
        {centered ? "grad_avg" : NULL, "square_avg", momentum > 0 ? "momentum_buffer" : NULL},
    };
    return make(request, &method);
}

tg_optimizer *tg_rmsprop(tg_tensor *const *variables, int count, double learning_rate)
{
    return rmsprop((struct request){__func__, variables, count, learning_rate}, 0.99, 1e-8, 0, 0, false);
}

tg_optimizer *tg_rmsprop_with(tg_tensor *const *variables, int count, double learning_rate, double alpha,
                              double epsilon, double weight_decay, double momentum, bool centered)
{
    return rmsprop((struct request){__func__, variables, count, learning_rate}, alpha, epsilon, weight_decay,
                   momentum, centered);
}

COLD static tg_optimizer *adagrad(struct request request, double rate_decay, double initial_sum, double epsilon,
                                  double weight_decay)
{
    if (!tgi_is_in_range(rate_decay, NOT_NEGATIVE, request.who, "rate_decay") ||
        !tgi_is_in_range(initial_sum, NOT_NEGATIVE, request.who, "initial_sum"))
        return NULL;
    struct method method = {
        "adagrad",
        RMSPROP_RULE,
        {.weight_decay = weight_decay, .second = {1, 1}, .epsilon = epsilon, .rate_decay = rate_decay},
        {[SECOND_MOMENT] = "sum"},
        .initial_second_moment = initial_sum,
        .rests_at_zero = true,
        .adjust = adjust_adagrad,
    };
    return make(request, &method);
}

tg_optimizer *tg_adagrad(tg_tensor *const *variables, int count, double learning_rate)
{
    return adagrad((struct request){__func__, variables, count, learning_rate}, 0, 0, 1e-10, 0);
}

tg_optimizer *tg_adagrad_with(tg_tensor *const *variables, int count, double learning_rate, double rate_decay,
                              double initial_sum, double epsilon, double weight_decay)
{
    return adagrad((struct request){__func__, variables, count, learning_rate}, rate_decay, initial_sum,
                   epsilon, weight_decay);
}

/* ---- Adadelta ---- */

COLD static tg_optimizer *adadelta(struct request request, double rho, double epsilon, double weight_decay)
{
    if (!tgi_is_in_range(rho, UP_TO_ONE, request.who, "rho")) return NULL;
    struct method method = {
        "adadelta",
        ADADELTA_RULE,
        {.weight_decay = weight_decay, .second = running_mean(rho), .epsilon = epsilon},
        {[SECOND_MOMENT] = "square_avg", [EXTRA_MOMENT] = "acc_delta"},
    };
    return make(request, &method);
}

tg_optimizer *tg_adadelta(tg_tensor *const *variables, int count, double learning_rate)
{
    return adadelta((struct request){__func__, variables, count, learning_rate}, 0.9, 1e-6, 0);
}

tg_optimizer *tg_adadelta_with(tg_tensor *const *variables, int count, double learning_rate, double rho,
                               double epsilon, double weight_decay)
{
    return adadelta((struct request){__func__, variables, count, learning_rate}, rho, epsilon, weight_decay);
}
