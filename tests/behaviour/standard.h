/* The tolerance for cases whose original gives none, or one too loose to catch a fault. */
#ifndef TAPEGRAD_TESTS_BEHAVIOUR_STANDARD_H
#define TAPEGRAD_TESTS_BEHAVIOUR_STANDARD_H

#include "tests/helpers/support.h"

static inline const char *off_standard(tg_tensor *x, const double *expected, int64_t count)
{
    return wrong_values(x, expected, count, tg_dtype_of(x) == TG_FLOAT16 ? 1e-3 : 1e-4, 1e-6);
}

#define ASSERT_STANDARD(x, ...) ASSERT_CLOSE(x, 1e-4, 1e-6, __VA_ARGS__)

#endif
