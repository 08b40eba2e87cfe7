/* The table of all routines, which holds none of them. */
#include "program/trace/trace.h"
#include "runtime/platform/target.h"

enum { BUCKET_BITS = 8 };
static struct routine *buckets[1 << BUCKET_BITS]; /* under the process's lock */

static uint64_t hash_of_trace(const struct trace *trace)
{
    uint64_t hash = (uint64_t)trace->term_count;
    for (int i = 0; i < trace->step_count; i++) hash = mixed(hash, (uintptr_t)trace->steps[i].op);
    for (int i = 0; i < trace->term_count; i++) hash = mixed(hash, (uint64_t)trace->terms[i].value.size);
    return hash;
}

static bool are_equal(const struct trace *a, const struct trace *b)
{
    bool is_equal = a->carry_count == b->carry_count && a->row_count == b->row_count &&
                    a->nest_rows == b->nest_rows && a->nest_columns == b->nest_columns &&
                    a->residual_count == b->residual_count && a->is_recorded == b->is_recorded &&
                    a->is_body == b->is_body && a->carries_gradients == b->carries_gradients &&
                    tgi_first_difference(a, b) == NO_STEP;
    for (int i = 0; is_equal && i < a->step_count; i++) {
        const struct step *x = &a->steps[i], *y = &b->steps[i];
        is_equal = x->has_live_attrs == y->has_live_attrs && x->is_recomputed == y->is_recomputed &&
                   (x->has_live_attrs || tgi_have_same_attrs(x, y));
    }
    for (int i = 0; is_equal && i < a->term_count; i++) {
        const struct term *x = &a->terms[i], *y = &b->terms[i];
        is_equal = x->origin == y->origin && x->is_steady == y->is_steady && x->varies == y->varies &&
                   (x->origin != CONSTANT || have_same_elements(&x->value, &y->value));
    }
    return is_equal;
}

static void end_routine(struct shared *shared)
{
    struct routine *routine = (struct routine *)shared;
    tgi_lock();
    struct routine **link = &buckets[hash_of(routine->hash, BUCKET_BITS)];
    while (*link != routine) link = &(*link)->next;
    *link = routine->next;
    tgi_unlock();
    release_shared(routine->plan);
    for (struct reach *reach = routine->reaches, *next; reach; reach = next)
        next = reach->next, tgi_free(reach);
    tgi_free_trace(&routine->trace);
    tgi_free(routine);
}

/* Another thread may have let go of its last hold, and be waiting for the lock. */
static bool hold_unless_ending(struct shared *shared)
{
    int holders = shared->holders;
    while (holders > 0 && !atomic_compare_exchange_weak(&shared->holders, &holders, holders + 1)) {
    }
    return holders > 0;
}

struct routine *tgi_routine_of(struct trace *trace, const char *who)
{
    struct routine *new = tgi_alloc(1, sizeof *new, who);
    if (!new) return NULL;
    tgi_stop_counting(&trace->storage);
    *new = (struct routine){{1, end_routine}, *trace, .target = current_target(), .hash = hash_of_trace(trace)};
    tgi_lock();
    struct routine **bucket = &buckets[hash_of(new->hash, BUCKET_BITS)], *old = *bucket;
    while (old && !(old->hash == new->hash && old->target == new->target &&are_equal(&old->trace, trace) &&
                    hold_unless_ending(&old->shared)))
        old = old->next;
    if (!old) new->next = *bucket, *bucket = new;
    tgi_unlock();
    if (old) {
        tgi_free(new);
        tgi_free_trace(trace);
    }
    *trace = (struct trace){0};
    return old ? old : new;
}
