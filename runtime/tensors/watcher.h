/* Watchers see all that a thread computes, which is how a function is traced and how tangents follow values.
 * With none, each event costs one test. They nest, and the outer ones hear first. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_WATCHER_H
#define TAPEGRAD_RUNTIME_TENSORS_WATCHER_H

#include "runtime/tensors/handle.h"

struct op;

/* Something outside the tensors on which the choice of ops depended, such as a model's mode. */
struct assumption {
    bool (*holds)(const void *handle, int64_t number); /* sets no error, even if the handle has ended */
    const void *handle;
    int64_t number;
};

enum event_kind {
    RAN_OP,
    HAS_FAILED,      /* an op, perhaps because of the elements that it was given */
    USES_TENSOR,     /* takes a tensor's value other than as an op's input */
    READS_ELEMENTS,  /* hands a tensor's elements to C code */
    STARTS_VARIABLE, /* needs its elements too, if it names a tensor, but only this once */
    REPLACES_VALUE,  /* an op in place is about to give the tensor its result */
    DISPOSES,
    READS_RECORDS, /* of the tape, other than in a backward pass */
    CANNOT_REPLAY,
    ASSUMES,
    OPENS_CALLBACK, /* a function of a user's own op */
    CLOSES_CALLBACK,
};

struct event {
    enum event_kind kind;
    const char *who;
    union {
        tg_tensor *tensor;
        const struct call *call;
        const struct assumption *assumption;
    };
};

enum watcher_needs {
    NEEDS_DERIVATIVES = 1 << 0, /* it may differentiate what it sees, as a tape may */
    NEEDS_INPUTS = 1 << 1,      /* that no op overwrites one which its gradient rule reads */
};

struct watcher {
    /* A failure fails what caused the event. Ops that this runs are seen by the outer watchers alone. */
    tg_status (*notice)(struct watcher *watcher, const struct event *event);
    unsigned needs; /* its own and the outer ones' */
    struct watcher *outer;
};

typedef tg_tensor *op_runner(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                             struct thread *thread);

/* A watcher under which ops compute nothing: their results have only dtypes and shapes. It has no outer one. */
struct tracer {
    struct watcher watcher;
    size_t tape_length; /* when it began */
    /* Stands around each op and backward pass, and may give the results without calling `run`. */
    tg_tensor *(*intercept)(struct call *call, tg_tensor *(*run)(struct call *call));
    /* Stands for tgi_run, so that an op which it expects needs no check. Else it is tgi_run_in_full. */
    op_runner *run;
    /* In place of a kernel. Gives the results their ids. */
    tg_status (*describe)(struct call *call);
};

static inline void begin_watching(struct thread *thread, struct watcher *watcher)
{
    watcher->outer = thread->watcher;
    if (watcher->outer) watcher->needs |= watcher->outer->needs;
    thread->watcher = watcher;
}

static inline void end_watching(struct thread *thread) { thread->watcher = thread->watcher->outer; }

static inline bool watcher_needs(const struct thread *thread, enum watcher_needs need)
{
    return thread->watcher && (thread->watcher->needs & need);
}

/* Whether what is computed now may be differentiated. */
static inline bool keeps_derivatives(const struct thread *thread)
{
    return thread->tape.is_recording || watcher_needs(thread, NEEDS_DERIVATIVES);
}

tg_status tgi_tell_watchers(struct thread *thread, const struct event *event);

static inline tg_status tell(struct thread *thread, enum event_kind kind, const char *who, tg_tensor *tensor)
{
    return thread->watcher ? tgi_tell_watchers(thread, &(struct event){kind, who, .tensor = tensor}) : TG_OK;
}

/* For a call that a plan could not repeat: fails while a function is being traced for one. */
static inline tg_status check_not_captured(const char *who)
{
    return tell(tgi_thread(), CANNOT_REPLAY, who, NULL);
}

/* value_of, for a caller that will read the elements. */
static inline struct value *elements_to_read(tg_tensor *x, const char *who, const char *argument)
{
    struct value *value = value_of(x, who, argument);
    return value && tell(tgi_thread(), READS_ELEMENTS, who, x) == TG_OK ? value : NULL;
}

/* Another handle to the value of a live x. */
static inline tg_tensor *share_tensor(struct thread *thread, tg_tensor *x, const char *who)
{
    return tell(thread, USES_TENSOR, who, x) ? NULL : tgi_handle_to(thread, value_at(x), who);
}

static inline tg_status assume(struct thread *thread, struct assumption assumption, const char *who)
{
    return thread->watcher ? tgi_tell_watchers(thread, &(struct event){ASSUMES, who, .assumption = &assumption})
                           : TG_OK;
}

#endif
