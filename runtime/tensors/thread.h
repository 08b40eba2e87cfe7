/* Each thread's own tensors, scopes and tape. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_THREAD_H
#define TAPEGRAD_RUNTIME_TENSORS_THREAD_H

#include "runtime/memory/heap.h"

struct owned_tensor;
struct slot;
struct call;
struct tape;
struct thread;

/* How the runtime reaches the tape without knowing it. Set when a thread first begins one. */
struct tape_hooks {
    tg_status (*record)(struct thread *thread, struct call *call);
    void (*forget_since)(struct thread *thread, size_t length); /* undoes the records of a failed op */
    void (*end_since)(struct thread *thread, int scope_depth, int tape_depth); /* tapes at or past either */
    void (*free)(struct thread *thread);
};

struct tape_state {
    bool is_recording;
    int depth, floor; /* tapes up to the floor belong to a callback's caller */
    int pauses, pause_floor;
    int outer_pauses;     /* of the tapes around the innermost, and of the thread before the first */
    int scope_depth;      /* the innermost tape ends, at the latest, with this scope; 0 if there is none */
    size_t start, length; /* where its records start, and where all end */
    const struct tape_hooks *hooks;
    struct tape *records;
};

struct scope_state {
    int depth, floor; /* likewise */
    int ending;       /* while above 0, entries must stay where they are */
    struct owned_tensor *owned;
    size_t count, reserved, capacity;
};

struct thread {
    struct thread_part part; /* counts live tensors */
    struct heap *heap;
    struct watcher *watcher; /* the innermost, or NULL */
    struct tracer *tracer;   /* the outermost of those, if it has ops described in place of computed */
    bool checks_numerics;
    bool hides_exceptions; /* of floats, already, for many kernels */
    int op_depth;          /* of ops and gradient rules that are running other ops */
    const char *who;       /* what the user called, while that is running other ops; else NULL */
    uint64_t next_id;
    struct slot *free_slots;
    int free_slot_count;
    struct scope_state scopes;
    struct tape_state tape;
};

INTERNAL struct thread_layer tgi_tensor_layer;

INTERNAL THREAD_STORAGE(struct thread, tgi_threads);

/* The calling thread's state. Cannot fail. */
struct thread *tgi_thread(void);

/* The same without a call, for the way of each small op or run. */
ALWAYS_INLINE struct thread *own_thread(void)
{
    struct thread *thread = OWN_PART_OF(struct thread, tgi_threads);
    return LIKELY(thread->part.layer) ? thread : tgi_thread();
}

static inline void forget_records_since(struct thread *thread, size_t length)
{
    if (thread->tape.length > length) thread->tape.hooks->forget_since(thread, length);
}

/* A number that no other value in the process has. */
uint64_t tgi_more_ids(struct thread *thread);
enum { ID_BATCH = 1 << 24 };

static inline uint64_t new_id(struct thread *thread)
{
    return thread->next_id % ID_BATCH ? thread->next_id++ : tgi_more_ids(thread);
}

#endif
