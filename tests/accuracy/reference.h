/* What the activations should give, from textbook formulas over libm that share nothing with the kernels. */
#ifndef TAPEGRAD_TESTS_ACCURACY_REFERENCE_H
#define TAPEGRAD_TESTS_ACCURACY_REFERENCE_H

#include <stdbool.h>

struct truth {
    double value, slope;
};

struct reference {
    const char *name;
    struct truth (*at)(double x); /* with default parameters; clip's bounds are -1 and 1 */
    /* Where the function is ill-conditioned, the change that moving x by 4 ULP makes is allowed on top. */
    bool value_is_sensitive, slope_is_sensitive;
};

/* NULL for an activation that has no formula here. Its float64 kernel then serves as the reference. */
const struct reference *reference_for(const char *name);

#endif
