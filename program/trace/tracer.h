/* The part of a watcher that writes a trace. Each use of traces wraps it, and decides about everything but ops.
 */
#ifndef TAPEGRAD_PROGRAM_TRACE_TRACER_H
#define TAPEGRAD_PROGRAM_TRACE_TRACER_H

#include "program/trace/trace.h"
#include "runtime/memory/id_map.h"

struct tracer {
    struct watcher watcher; /* first, so that its function can find the rest */
    struct trace *trace;
    const char *who;
    bool follows_outside; /* else a tensor from outside is a constant */
    bool has_lost_track;  /* the trace cannot stand for the function */
    struct id_map by_id, by_handle;
    uint64_t first_id; /* of the values made since it began */
    int tape_depth, pauses;
};

/* Watches the thread from now on. The inputs are distinct values; one may be TG_NO_TENSOR. On
 * failure it has not begun. */
tg_status tgi_begin_tracing(struct tracer *tracer, tg_tensor *const *inputs, int count);

/* Stops watching, and notes the outputs unless they are NULL. */
tg_status tgi_end_tracing(struct tracer *tracer, tg_tensor *const *outputs, int count);

/* Sets the term for a value, which a NULL one lacks. handle may be NULL for one that has been seen. */
tg_status tgi_find_term(struct tracer *tracer, const struct value *value, tg_tensor *handle, int *term);

/* Sets a new term, which stands for the value, and for an outside tensor unless that is NULL, from now on. */
tg_status tgi_define_term(struct tracer *tracer, const struct value *value, tg_tensor *outside,
                          enum origin origin, int *term);

/* The present term of a tensor from outside that has been used; else NO_TERM. */
static inline int outside_term(const struct tracer *tracer, const tg_tensor *x)
{
    return tgi_look_up(&tracer->by_handle, (uintptr_t)x);
}

/* Deals with USES_TENSOR and RAN_OP, and passes over other events. */
tg_status tgi_trace_event(struct tracer *tracer, const struct event *event);

#endif
