/* Watchers see all that a thread computes, which is how a program is captured and how tangents follow values.
 * With none, each event costs one test. They nest, and the outer ones hear first. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_WATCHER_H
#define TAPEGRAD_RUNTIME_TENSORS_WATCHER_H

#include "runtime/tensors/handle.h"

struct node;

/* A change to state outside the tensors that are computed, or a step that depends on such state. It is the one
 * way in which variables, optimizers, generators and users' callbacks reach a program. */
struct action {
    const struct action_type *type;
    const char *who;
    const void *attrs; /* copied, so they hold only what outlasts the call: numbers and checked handles */
    size_t attrs_size;
    const struct value *const *in; /* any may be NULL */
    int count;
    struct value *const *out; /* described and given room by the caller; any may be NULL */
    int out_count;
    tg_tensor *const *written; /* the tensors that it may give a new value */
    int written_count;
};

struct action_type {
    const char *name;
    tg_status (*run)(const struct action *action); /* all of it, or nothing */
    bool calls_user;                               /* who may write to any tensor, or dispose it */
};

/* Something outside the tensors on which the choice of ops depended, such as a model's mode. */
struct assumption {
    bool (*holds)(const void *handle, int64_t number); /* sets no error, even if the handle has ended */
    const void *handle;
    int64_t number;
};

enum event_kind {
    USES_TENSOR,    /* takes a tensor's value other than as an op's input, or is about to overwrite it */
    READS_ELEMENTS, /* hands a tensor's elements to C code */
    DISPOSES,
    CANNOT_REPLAY,
    ASSUMES,
    RAN_OP,
    RAN_GRADIENT_KERNEL,
    REPLACED_VALUE, /* an op in place has given the tensor its result */
    WILL_ACT,
    HAS_ACTED,
    HAS_FAILED, /* an op or an action, perhaps because of the elements that it was given */
    OPENS_CALLBACK,
    CLOSES_CALLBACK, /* the action would call it again; it is NULL if that is not safe, or if the callback
                        failed */
};

struct event {
    enum event_kind kind;
    const char *who;
    union {
        tg_tensor *tensor;
        const struct call *call;
        const struct action *action;
        const struct assumption *assumption;
        struct {
            const struct node *node;
            const struct value *dy;
            tg_tensor *const *dx; /* TG_NO_TENSOR where it is not wanted */
        };
    };
};

enum watcher_needs {
    NEEDS_DERIVATIVES = 1 << 0, /* only ops that a tape could differentiate, and no gradient kernels */
    NEEDS_INPUTS = 1 << 1,      /* that no op has overwritten */
};

struct watcher {
    /* A failure fails what caused the event. Ops that this runs are seen by the outer watchers alone. */
    tg_status (*notice)(struct watcher *watcher, const struct event *event);
    unsigned needs; /* its own and the outer ones' */
    struct watcher *outer;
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

COLD tg_status tgi_tell_watchers(struct thread *thread, const struct event *event);

static inline tg_status tell(struct thread *thread, enum event_kind kind, const char *who, tg_tensor *tensor)
{
    return thread->watcher ? tgi_tell_watchers(thread, &(struct event){kind, who, .tensor = tensor}) : TG_OK;
}

/* For a call that a replay could not repeat: fails while a program is being captured. */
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

/* Runs the action. Watchers see it as one step, and nothing of what it does. */
tg_status tgi_act(struct thread *thread, const struct action *action);

#endif
