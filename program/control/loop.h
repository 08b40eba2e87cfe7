/* A step that owns a plan. Scans, branches, recomputation, and a program's run under a tape are all this one
 * op, and each transform of it is the same op around a transformed body. */
#ifndef TAPEGRAD_PROGRAM_CONTROL_LOOP_H
#define TAPEGRAD_PROGRAM_CONTROL_LOOP_H

#include "program/tracing/cache.h"

/* The op's inputs are a count and then the body's, with the rows stacked; its results are the body's outputs,
 * stacked likewise. The count may be left out. If it is not, only so many of the steps run, from the first, and
 * the other rows of the results are zeros. A body changes no state. */
struct loop {
    struct routine *body;
    int64_t length;
    bool reverse;
    bool is_call;    /* its length is 1, and nothing is stacked */
    bool recomputes; /* a gradient keeps only the carries */
    /* For a while: it runs while its first carry is true, has no rows, fails past its length, and has the
     * number of its steps as a last result. */
    bool is_while;
};

extern const struct op tgi_scan_op, tgi_while_op;

static inline bool is_loop(const struct op *op) { return op == &tgi_scan_op || op == &tgi_while_op; }

/* The operands follow a place for the count. */
tg_status tgi_run_loop(struct loop loop, tg_tensor **operands, tg_tensor **results);

/* The same around a new body, which is what a function of the library's own does with the operands. Fills in
 * the rest of the subject. */
tg_status tgi_run_derived(struct subject *subject, struct loop loop, tg_tensor *const *operands,
                          tg_tensor **results);

/* What loops have left for variables. A call writes those last, so that no failure changes one. Starts as
 * zeros. */
struct assignments {
    struct assignment {
        tg_tensor *variable, *value;
    } * at;
    size_t count, capacity;
};

static inline void free_assignments(const struct assignments *later) { tgi_free(later->at); }
#define ASSIGNMENTS ON_EXIT(free_assignments) struct assignments

/* The same around what has been traced, in the caller's scope. Its draws follow the op, and its assignments
 * join `later`. `given` has the carry and the xs; for a call it is NULL. */
tg_status tgi_run_deferring(const struct tracing *tracing, struct loop loop, tg_tensor *count,
                            tg_tensor *const *given, tg_tensor **outputs, struct assignments *later);

tg_status tgi_assign_all(const struct assignments *later, const char *who);

/* Those two, in a scope of their own. */
tg_status tgi_run_traced(const struct tracing *tracing, struct loop loop, tg_tensor *count,
                         tg_tensor *const *given, tg_tensor **outputs);

/* tgi_trace for a body, which stands for all steps, and so must do the same when it is traced again. */
struct tracing *tgi_trace_twice(const struct subject *subject);

/* A step of the trace that changes state in another way than those; or NULL. */
const struct step *tgi_lasting_change(const struct trace *trace);

/* A subject's arguments for operands: each described under an id of its own, and without its first axis if it
 * is among the `rows` from `first_row` on. For tgi_free. */
const struct value **tgi_describe_operands(tg_tensor *const *operands, int count, int first_row, int rows,
                                           const char *who);

/* Marks each term that follows from a marked one in some step of the loop. With `is_derivative`, only along
 * paths that a tape would see, which can fail if the body has loops. */
tg_status tgi_spread(const struct trace *body, bool *marks, bool is_derivative);

/* The adapter of a scan: on a tape, it keeps residuals. */
tg_tensor *tgi_run_scan(struct call *call);

/* Where a rule in the gradient of a recorded body computes what that has kept, as the rule of a sine does the
 * cosine, the residual is read instead. */
tg_status tgi_reuse_residuals(struct trace *reversed, const struct trace *body, const char *who);

gradient_rule tgi_scan_gradient, tgi_while_gradient;

#endif
