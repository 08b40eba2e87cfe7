/* What the functions that compose statistics from ops share. */
#ifndef TAPEGRAD_TRAIN_FORMULA_H
#define TAPEGRAD_TRAIN_FORMULA_H

#include "ops/promote.h"
#include "runtime/scope.h"

/* Data may be integers, and their variance may not fit 16 bits. */
static inline tg_tensor *widened(tg_tensor *x)
{
    return value_at(x)->dtype == TG_FLOAT64 ? x : cast_if_other(x, TG_FLOAT32);
}

/* Ends a scope that began when the tape had that length. After a failure, the tape keeps nothing of it. */
static inline tg_status end_formula(size_t tape_length, tg_tensor **results, int count)
{
    struct thread *thread = tgi_thread();
    if (contains(results, count, NULL)) forget_records_since(thread, tape_length);
    return tgi_end_scope_with_all(thread, results, count);
}

#endif
