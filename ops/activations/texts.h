/* The built-in activations as formulas, for what translates them. */
#ifndef TAPEGRAD_OPS_ACTIVATIONS_TEXTS_H
#define TAPEGRAD_OPS_ACTIVATIONS_TEXTS_H

#include "runtime/platform/base.h"

/* Of the value or the slope; NULL if none has the name. */
COMPANION_API const char *tgi_activation_formula(const char *name, bool is_slope);

#endif
