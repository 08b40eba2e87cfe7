/* What a program is. */
#ifndef TAPEGRAD_PROGRAM_PROGRAM_H
#define TAPEGRAD_PROGRAM_PROGRAM_H

#include "program/replay/plan.h"
#include "program/trace/step_function.h"
#include "runtime/platform/object.h"

enum { MOST_PLANS = 8 };

struct program {
    struct step_function function;
    _Atomic int state;
    bool checks, is_timed;
    pass_set passes;
    struct plan *plans[MOST_PLANS]; /* the latest first */
    struct input_key *keys;         /* of the run at hand */
    int *places;                    /* a hash table of its inputs */
    int place_bits;
};

static inline struct program *program_of(const tg_program *program, const char *who)
{
    return tgi_object_of(program, PROGRAM_OBJECT, who, "program");
}

/* The plan of the latest run; NULL, with the error set, if there is none. */
struct plan *tgi_latest_plan(const tg_program *program, const char *who);

/* Calls f, and fills the trace, the assumptions and the obstacle of a plan that starts as zeros. `expected` is
 * NULL, or the plan that it will be compared with. Sets *is_whole unless something failed that might not
 * another time. */
tg_status tgi_capture(const struct program *program, struct plan *plan, const struct plan *expected,
                      tg_tensor *const *inputs, tg_tensor **outputs, bool *is_whole);

/* Some attributes have no names, and their bytes can differ in padding. If the call, which is the trace's last
 * step, gives the same result with the expected step's attributes, it takes those. */
tg_status tgi_reconcile_attrs(struct trace *trace, const struct trace *expected, const struct call *call);

/* Fails, naming the first difference. */
tg_status tgi_compare_traces(const struct trace *trace, const struct trace *expected, const char *who);

/* A number, a list or a text, for people. */
struct attr_text {
    char text[TG_MAX_RANK * 22 + 1];
};
struct attr_text tgi_attr_text(const tg_attr *attr);

#endif
