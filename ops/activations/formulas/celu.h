#include "ops/activations/formula.h"

/* A negative alpha makes the exponent positive, and then e^u = 1 / e^-u. */
AT(celu)
{
    struct exponential e = v_exponential(v_at_most(x, 0) / (real)fabs(p.alpha));
    vreal power = v_exp_of(e), less_one = v_expm1_of(e);
    if (p.alpha < 0) {
        power = 1 / power;
        less_one *= -power;
    }
    return (struct point){v_select(x > 0, x, less_one * (real)p.alpha), power};
}

CURVATURE(celu) { return below_zero(x, tg_scale(slope, 1 / use->parameters[0])); }

SLOPE_FROM_OUTPUT(celu) { return tg_linear(tg_clip(y, -HUGE_VAL, 0), 1 / parameters[0], 1); }

static inline const char *celu_objection(const double *parameters)
{
    return parameters[0] == 0 ? "'alpha' must not be 0" : NULL;
}

ACTIVATION(celu, 1, "x > 0 ? x : alpha * expm1(x / alpha)", EXPONENTIAL, .slope = "x > 0 ? 1 : exp(x / alpha)",
           ALPHA(1), .curvature = celu_curvature, .slope_from_output = celu_slope_from_output,
           .objection = celu_objection)
