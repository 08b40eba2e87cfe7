/* Ops that work along one axis, a line at a time. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_LINES_H
#define TAPEGRAD_OPS_REDUCTIONS_LINES_H

#include "runtime/op/op.h"

/* A float line is read as doubles, and an integer or bool one as int64s. */
union number {
    double real;
    int64_t whole;
};

struct line {
    const struct call *call;
    int64_t length;
    bool is_real;
    union number *in[2]; /* the task may overwrite them */
    union number *out;   /* reals if the result is float */
    union number *spare;
};

typedef void line_task(const struct line *line);

/* Runs the task on each line of the call's one or two inputs, which have one dtype and shape. The
 * result's lines may be shorter, and then take the start of `out`. */
tg_status tgi_for_each_line(const struct call *call, int axis, line_task *task, double work_per_element);

/* Starts the shape rule of an op whose results are places in the lines. */
tg_status tgi_index_line_shape(struct call *call, int *axis);

#endif
