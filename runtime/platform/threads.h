/* The one lock for what threads share, and how a layer keeps state for each thread. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_THREADS_H
#define TAPEGRAD_RUNTIME_PLATFORM_THREADS_H

#include "runtime/os/threads.h"

/* Held only briefly, and never around a callback or an allocation. */
void tgi_lock(void);
void tgi_unlock(void);

/* The start of a layer's thread-local struct. */
struct thread_part {
    struct thread_layer *layer; /* NULL until it joins */
    /* The thread's share of a number that the layer counts, which can be negative. Only this thread writes it,
     * so it costs no more than a plain one. */
    _Atomic int64_t count;
    struct thread_part *next, *earlier; /* in the process, and in the thread */
};

struct thread_layer {
    size_t part_size;
    void (*end)(struct thread_part *part); /* at the thread's exit, after the parts that joined later */
    int64_t count_of_past_threads;
};

/* If the thread's exit could not be noticed, the part stays out, and its layer should try again on the next
 * call.
 */
COLD void tgi_join_layer(struct thread_part *part, struct thread_layer *layer);

/* Over all threads, past and present. Call it under the lock. */
int64_t tgi_total_count(const struct thread_layer *layer);

static inline int64_t own_count(const struct thread_part *part)
{
    return atomic_load_explicit(&part->count, memory_order_relaxed);
}

static inline void set_own_count(struct thread_part *part, int64_t count)
{
    atomic_store_explicit(&part->count, count, memory_order_relaxed);
}

static inline void add_to_own_count(struct thread_part *part, int64_t change)
{
    set_own_count(part, own_count(part) + change);
}

#endif
