#include "tests/accuracy/reference.h"

#include <math.h>
#include <string.h>

/* s(x) and s(-x). Past 700 the exponential would overflow, and both have long reached their limits. */
struct sigmoids {
    double up, down;
};

static struct sigmoids sigmoids(double x)
{
    if (fabs(x) > 700) return (struct sigmoids){x > 0, x < 0};
    double e = exp(x);
    return (struct sigmoids){e / (1 + e), 1 / (1 + e)};
}

static double limited(double x, double lowest, double highest)
{
    return x < lowest ? lowest : x > highest ? highest : x;
}

static double softplus_of(double x) { return x > 700 ? x : x < -700 ? 0 : log1p(exp(x)); }

static double sech_squared(double x) { return fabs(x) > 350 ? 0 : 1 / (cosh(x) * cosh(x)); }

#define TRUTH(name, value, slope) \
    static struct truth name##_at(double x) { return (struct truth){value, slope}; }

TRUTH(identity, x, 1)
TRUTH(abs, fabs(x), (x > 0) - (x < 0))
TRUTH(square, (x * x), 2 * x)
TRUTH(sqrt, x < 0 ? (double)NAN : sqrt(x), x < 0 ? (double)NAN : 0.5 / sqrt(fabs(x)))
TRUTH(relu, x > 0 ? x : 0, x > 0)
TRUTH(relu6, limited(x, 0, 6), x > 0 && x <= 6)
TRUTH(clip, limited(x, -1, 1), fabs(x) <= 1)
TRUTH(leaky_relu, x > 0 ? x : 0.2 * x, x > 0 ? 1 : 0.2)
TRUTH(thresholded_relu, x > 1 ? x : 0, x > 1)
TRUTH(step, x > 0, 0)
TRUTH(elu, x > 0 ? x : expm1(x), x > 0 ? 1 : x < -700 ? 0 : exp(x))
TRUTH(log_sigmoid, -softplus_of(-x), sigmoids(x).down)
TRUTH(hard_sigmoid, limited(x / 5 + 0.5, 0, 1), fabs(x) <= 2.5 ? 0.2 : 0)
TRUTH(tanh, tanh(x), sech_squared(x))
TRUTH(softplus, softplus_of(x), sigmoids(x).up)
TRUTH(softsign, x / (1 + fabs(x)), 1 / ((1 + fabs(x)) * (1 + fabs(x))))
TRUTH(hard_swish, limited(x + 3, 0, 6) / 6 * x, x <= -3 ? 0 : x >= 3 ? 1 : (2 * x + 3) / 6)
TRUTH(soft_shrink, x - limited(x, -0.5, 0.5), fabs(x) > 0.5)
TRUTH(hard_shrink, fabs(x) > 0.5 ? x : 0, fabs(x) > 0.5)

static struct truth selu_at(double x)
{
    struct truth elu = elu_at(x);
    double scale = 1.0507009873554805 * (x > 0 ? 1 : 1.6732632423543772);
    return (struct truth){scale * elu.value, scale * elu.slope};
}

static struct truth sigmoid_at(double x)
{
    struct sigmoids s = sigmoids(x);
    return (struct truth){s.up, s.up * s.down};
}

static struct truth swish_at(double x)
{
    struct truth s = sigmoid_at(x);
    return (struct truth){x * s.value, s.value + x * s.slope};
}

static struct truth mish_at(double x)
{
    struct truth softplus = softplus_at(x), t = tanh_at(softplus.value);
    return (struct truth){x * t.value, t.value + x * t.slope * softplus.slope};
}

/* (1 + tanh u) / 2 is s(2 u), which keeps its digits on the left. */
static struct truth gelu_at(double x)
{
    double k = 2 * sqrt(2 / M_PI);
    struct truth s = sigmoid_at(k * (x + 0.044715 * x * x * x));
    return (struct truth){x * s.value, s.value + x * s.slope * k * (1 + 3 * 0.044715 * x * x)};
}

static struct truth gelu_erf_at(double x)
{
    if (fabs(x) > 37) return relu_at(x);
    double chance = erfc(-x / sqrt(2)) / 2;
    return (struct truth){x * chance, chance + x * exp(-x * x / 2) / sqrt(2 * M_PI)};
}

static const struct reference references[] = {{"identity", identity_at},
                                              {"linear", identity_at},
                                              {"abs", abs_at},
                                              {"square", square_at},
                                              {"sqrt", sqrt_at},
                                              {"relu", relu_at},
                                              {"relu6", relu6_at},
                                              {"bounded_relu", relu6_at},
                                              {"clip", clip_at},
                                              {"leaky_relu", leaky_relu_at},
                                              {"thresholded_relu", thresholded_relu_at},
                                              {"step", step_at},
                                              {"elu", elu_at},
                                              {"celu", elu_at},
                                              {"selu", selu_at},
                                              {"sigmoid", sigmoid_at},
                                              {"log_sigmoid", log_sigmoid_at},
                                              {"hard_sigmoid", hard_sigmoid_at, true, false},
                                              {"tanh", tanh_at},
                                              {"scaled_tanh", tanh_at},
                                              {"softplus", softplus_at},
                                              {"softsign", softsign_at},
                                              {"swish", swish_at, false, true},
                                              {"hard_swish", hard_swish_at, true, true},
                                              {"mish", mish_at, true, true},
                                              {"gelu", gelu_at, true, true},
                                              {"gelu_erf", gelu_erf_at, true, true},
                                              {"soft_shrink", soft_shrink_at},
                                              {"hard_shrink", hard_shrink_at}};

const struct reference *reference_for(const char *name)
{
    for (size_t i = 0; i < sizeof references / sizeof *references; i++)
        if (strcmp(references[i].name, name) == 0) return &references[i];
    return NULL;
}
