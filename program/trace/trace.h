/* What a function did: a flat list of steps over numbered terms, each of which is written once. */
#ifndef TAPEGRAD_PROGRAM_TRACE_TRACE_H
#define TAPEGRAD_PROGRAM_TRACE_TRACE_H

#include <limits.h>

#include "ops/attrs.h"
#include "program/trace/storage.h"

enum { NO_TERM = -1, NO_STEP = -1, NEVER = INT_MAX };

enum origin {
    COMPUTED,
    INPUT,    /* each run gives it */
    CONSTANT, /* its data is the trace's */
    WRITTEN,  /* what a step has left in the tensor that an input was */
};

struct term {
    struct value value; /* with no buffer */
    enum origin origin;
    bool varies;           /* it follows from more than what the function itself has made */
    bool is_from_operands; /* of the call of the function's in which it was made */
    bool is_steady; /* an input that seldom changes, or, after the passes, what follows from those alone */
    int step;       /* that makes it */

    /* From tgi_survey. A view has its root's elements, and only a root has a last use. */
    int readers, root, next_view;
    int last_use;
    int overwritten; /* by that step, or NEVER */
    size_t offset;

    /* From the passes: */
    enum home { NOWHERE, IN_ARENA, IN_OUTPUT, IN_INPUT, KEPT } home;
    size_t place; /* in bytes, or among the outputs, the terms, or those that are kept */
};

struct step {
    const struct op *op; /* NULL once it is dropped */
    const char *who;
    void *attrs;
    int *in, *out; /* any may be NO_TERM */
    int count, result_count;
    int64_t view_start;
    int traced;          /* its place before any pass */
    int record;          /* its place on the tape, from where that stood at the start; or -1 */
    bool is_paused;      /* to a tape outside, its results are constants */
    bool has_live_attrs; /* each run gives them */
    bool is_steady;      /* as its results are */
    bool is_recomputed;  /* by a gradient, in place of keeping its results */
};

/* Starts as zeros. */
struct trace {
    struct term *terms;
    struct step *steps;
    int term_count, step_count;
    size_t term_capacity, step_capacity;
    int *inputs, *outputs; /* the first in the order of their terms */
    int input_count, output_count;

    /* For the body of a loop. Its inputs are the carry, a row of each x, and then what stays the same. Its
     * outputs are the next carry, a row of each y, and then, if it is recorded, the residuals that its gradient
     * needs. */
    int carry_count, row_count, residual_count;
    bool is_body, is_recorded;
    bool carries_gradients; /* through built-in rules alone, which are linear in those and never compare them */

    /* For steps that were fused, which have had all their passes: the lengths of their loops. Else 0. */
    int64_t nest_rows, nest_columns;
    size_t nest_arena_bytes;

    bool may_fail, changes_state, calls_user; /* in any step, or, the last, in its gradient rule */
    struct storage storage;
};

/* A term that is described as the value is. NO_TERM on failure. It may move the other terms. */
int tgi_add_term(struct trace *trace, const struct value *value, enum origin origin, const char *who);

/* Copies the step with its attributes and lists. Lists that are NULL start as NO_TERM. It may move the other
 * steps.
 */
struct step *tgi_add_step(struct trace *trace, const struct step *given);

/* Makes room for so many in all, so that a long one need not grow by doubling. */
tg_status tgi_reserve_trace(struct trace *trace, int term_count, int step_count, const char *who);

/* Fills a trace that starts as zeros with the first terms and steps of another, whose constants it borrows. */
tg_status tgi_copy_start(struct trace *to, const struct trace *from, int term_count, int step_count,
                         const char *who);

/* The same for all of it. */
tg_status tgi_copy_trace(struct trace *to, const struct trace *from, const char *who);

/* Makes a term a constant with a copy of those elements, or with room for them if they are NULL. */
tg_status tgi_make_constant(struct trace *trace, int term, const void *data, const char *who);

/* Sets the list of inputs. */
tg_status tgi_list_inputs(struct trace *trace, const char *who);

void tgi_free_trace(struct trace *trace);

/* Whether two steps run one op on the same terms, or two terms are described alike, whatever their numbers. */
bool tgi_are_steps_alike(const struct step *a, const struct step *b);
bool tgi_have_same_attrs(const struct step *a, const struct step *b);

/* Where two traces first differ in more than attributes and in what their inputs and constants are: a step, or
 * the count of steps if it is in the outputs. NO_STEP if they do not. */
int tgi_first_difference(const struct trace *a, const struct trace *b);

/* An empty list may be NULL, to which C lets nothing be added. */
static inline struct step *end_of_steps(const struct trace *trace)
{
    return trace->steps ? trace->steps + trace->step_count : NULL;
}

static inline struct value *value_in(const struct trace *trace, int term)
{
    return term == NO_TERM ? NULL : &trace->terms[term].value;
}

static inline bool have_same_elements(const struct value *a, const struct value *b)
{
    return is_described_alike(a, b) && (a->size == 0 || memcmp(a->data, b->data, storage_of(a)) == 0);
}

static inline struct term *root_of(const struct trace *trace, int term)
{
    return &trace->terms[trace->terms[term].root];
}

static inline bool is_view(const struct step *step) { return step->view_start != NOT_A_VIEW; }

/* Of the inputs, which come first. */
static inline int written_count(const struct step *step)
{
    return step->op->flags & OP_WRITES_INPUTS ? step->result_count : 0;
}

/* A list of answers to which results of a loop follow from which inputs. */
struct reach {
    struct reach *next;
    bool marks[]; /* of the inputs, and then of the outputs */
};

/* A trace that nothing changes any more. Equal ones are one, so its address tells it from the others. */
struct routine {
    struct shared shared;
    struct trace trace;
    struct shared *_Atomic plan; /* made on first need */
    struct reach *_Atomic reaches;
    int target; /* that its plan is for */
    uint64_t hash;
    struct routine *next;
};

/* The routine that equals the trace, with a hold for the caller. Leaves the trace empty, unless it fails. */
struct routine *tgi_routine_of(struct trace *trace, const char *who);

/* That of a step which runs one; else NULL. */
static inline struct routine *routine_in(const struct step *step)
{
    return (struct routine *)shared_of(step->op, step->attrs);
}

/* Whether running the step could fail for some elements. */
static inline bool may_fail(const struct step *step)
{
    return step->op->check || (step->op->traits & MAY_FAIL) ||
           (routine_in(step) && routine_in(step)->trace.may_fail);
}

static inline bool has_effects(const struct step *step) { return may_fail(step) || changes_state(step->op); }

static inline int axis_in(const struct step *step)
{
    return *(const int *)tgi_attr_field(step->op, step->attrs, "axis");
}

/* A step's call on values for each of the terms. `in` and `out` have room for its inputs and results. */
struct call tgi_call_of(const struct step *step, const struct value *values, size_t stride,
                        const struct value **in, struct value *out);

/* A tape is sorted by the ids of a record's results, absent ones too. */
static inline void give_absent_results_ids(const struct call *call)
{
    for (int i = 1; i < call->result_count; i++)
        if (!is_there(&call->out[i])) call->out[i].id = call->out[i - 1].id;
    for (int i = call->result_count - 1; i-- > 0;)
        if (!call->out[i].id) call->out[i].id = call->out[i + 1].id;
}

/* The most inputs or results that any step has, and at least 1. */
int tgi_widest_step(const struct trace *trace);

#endif
