/* The losses that the optimizers' tests minimize, and what else those share. */
#ifndef TAPEGRAD_TESTS_TRAIN_OPTIMIZERS_PROBLEMS_H
#define TAPEGRAD_TESTS_TRAIN_OPTIMIZERS_PROBLEMS_H

#include <math.h>

#include "tests/helpers/support.h"

enum { START_SIZE = 5 };

static inline tg_tensor *start_of(tg_dtype dtype) { return LIST_OF(dtype, 1.5, -0.7, 0.3, -2.0, 0.9); }

static inline tg_tensor *total(tg_tensor *x) { return tg_sum(x, TG_ALL_AXES); }

/* The sum of w^2 + sin 2w. Elements do not interact, so copies of the start all take the same path. */
static inline tg_tensor *ripples(tg_tensor *w) { return total(tg_add(tg_square(w), tg_sin(tg_scale(w, 2)))); }

/* Its minimum is 0, at ones, along a curved valley. */
static inline tg_tensor *rosenbrock(tg_tensor *w)
{
    tg_tensor *head = tg_rows(w, 0, tg_size(w) - 1), *tail = tg_rows(w, 1, tg_size(w) - 1);
    return total(
        tg_add(tg_scale(tg_square(tg_sub(tail, tg_square(head))), 100), tg_square(tg_shift(head, -1))));
}

static inline void step_on_ripples(tg_optimizer *optimizer, tg_tensor *w)
{
    tg_scope_begin();
    tg_tape_begin();
    ASSERT_OK(tg_minimize(optimizer, ripples(w)));
    tg_scope_end();
}

static inline void free_with_variables(tg_optimizer *optimizer)
{
    int count = 0;
    tg_tensor *const *variables = tg_optimizer_variables(optimizer, &count);
    for (int i = 0; i < count; i++) tg_dispose(variables[i]);
    tg_optimizer_free(optimizer);
}

#define ASSERT_NO_TAPE()                            \
    do {                                            \
        tg_tape_end();                              \
        ASSERT_ERROR(TG_ERROR_GRADIENT, "no tape"); \
    } while (0)

#endif
