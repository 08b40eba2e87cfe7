/* What a function did: a flat list of steps over numbered terms, each of which is written once. */
#ifndef TAPEGRAD_PROGRAM_TRACE_TRACE_H
#define TAPEGRAD_PROGRAM_TRACE_TRACE_H

#include <limits.h>
#include <math.h>

#include "runtime/op/op.h"

enum { NO_TERM = -1, NO_STEP = -1, NEVER = INT_MAX };

enum origin {
    COMPUTED,
    INPUT,
    OUTSIDE,  /* the value of a tensor from outside, between two writes */
    CONSTANT, /* holds its elements */
    UNKNOWN,  /* only described */
};

struct term {
    union {
        struct value value;
        struct memo memo;
    };
    enum origin origin;
    bool varies;       /* from run to run */
    bool is_named;     /* f also reached this input under its caller's handle */
    tg_tensor *tensor; /* that handle, or that of a tensor from outside */

    /* From tgi_survey. A view has its root's elements, and only a root has a last use. */
    int step, readers;
    int root, next_view;
    size_t offset;
    int last_use;
    int overwritten; /* by that step, or NEVER */

    /* From the passes: */
    enum home { NOWHERE, IN_ARENA, IN_TILE, IN_OUTPUT } home;
    size_t place; /* in bytes, in tiles, or among the outputs */
};

enum step_kind {
    DROPPED,
    KERNEL_STEP,   /* its results are the op's, and then its memo */
    VIEW_STEP,     /* an op that shares its first input's elements */
    GRADIENT_STEP, /* reads an op's inputs, result, memo and dy, and gives each input's gradient */
    ACTION_STEP,   /* its results are the action's, and then the new values of the tensors that it may write */
};

enum { GRADIENT_EXTRAS = 3 };

struct step {
    enum step_kind kind;
    const struct op *op;
    const struct action_type *action;
    const char *who;
    void *attrs;
    size_t attrs_size;
    int *in, *out; /* any may be NO_TERM */
    int count, out_count;
    int *overwritten; /* the old values of those tensors */
    int written_count;
    int64_t view_start;
    bool is_in_place; /* its kernel can overwrite the first input */
    bool is_paused;   /* to a tape outside, its result is a constant */

    /* From the passes: */
    bool is_steady; /* runs only when a tensor from outside that it depends on has changed */
    int chain_end;  /* in a chain that runs tile by tile, its last step; else 0 */
};

/* Starts as zeros. The inputs are the first terms. */
struct trace {
    struct term *terms;
    struct step *steps;
    int term_count, step_count;
    size_t term_capacity, step_capacity;
    int *outputs;
    int input_count, output_count;
    bool calls_user; /* in an action, which may write to any tensor from outside */
    struct room *rooms;
};

/* Zeros that last as long as the trace, or a copy of `from` unless that is NULL. */
void *tgi_trace_alloc(struct trace *trace, size_t bytes, const void *from, const char *who);

/* A term that is described as the value is. NO_TERM on failure. It may move the other terms. */
int tgi_add_term(struct trace *trace, const struct value *value, enum origin origin, const char *who);

/* Copies the step, with its attributes, and with lists that start as NO_TERM. It may move the other steps. */
struct step *tgi_add_step(struct trace *trace, struct step step);

static inline bool is_large_and_uniform(const struct value *value, size_t large_bytes)
{
    size_t size = dtype_size(value->dtype);
    return bytes_of(value) > large_bytes && dtype_in(value->dtype, NUMERIC_DTYPES) &&
           memcmp(value->data, (const char *)value->data + size, bytes_of(value) - size) == 0;
}

/* Sets a new term for such a constant, and adds the step that fills it from its first element. */
tg_status tgi_add_filled_term(struct trace *trace, const struct value *value, int *term, const char *who);

/* Makes the arrays of terms and steps, so that pointers may walk even empty ones. */
tg_status tgi_open_trace(struct trace *trace, const char *who);
void tgi_free_trace(struct trace *trace);

static inline struct value *value_in(const struct trace *trace, int term)
{
    return term == NO_TERM ? NULL : &trace->terms[term].value;
}

static inline bool have_same_elements(const struct value *a, const struct value *b)
{
    return is_described_alike(a, b) && memcmp(a->data, b->data, bytes_of(a)) == 0 &&
           (!a->is_weak || isnan(a->unrounded) || a->unrounded == b->unrounded);
}

static inline struct term *root_of(const struct trace *trace, int term)
{
    return &trace->terms[trace->terms[term].root];
}

static inline int result_count(const struct step *step) { return step->out_count + step->written_count; }

/* Whether running the step could fail for some elements, or change anything but its results. */
static inline bool has_effects(const struct step *step)
{
    return step->kind == ACTION_STEP ||
           (step->kind == KERNEL_STEP && (step->op->check || (step->op->traits & MAY_FAIL)));
}

static inline const char *step_name(const struct step *step)
{
    return step->op ? step->op->name : step->action->name;
}

#endif
