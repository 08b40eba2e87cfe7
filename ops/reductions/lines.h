/* Ops that find places along one axis, a line at a time. */
#ifndef TAPEGRAD_OPS_REDUCTIONS_LINES_H
#define TAPEGRAD_OPS_REDUCTIONS_LINES_H

#include "runtime/op/op.h"

/* A float line is read as doubles, and an integer or bool one as int64s. */
union number {
    double real;
    int64_t whole;
};

/* The task may overwrite all four arrays. */
struct line {
    const struct call *call;
    int64_t length;
    bool is_real;
    union number *elements, *places, *spare[2];
};

/* Sets the places, as many as the result's lines have. */
typedef void line_task(const struct line *line);

tg_status tgi_for_each_line(const struct call *call, int axis, line_task *task, double work_per_element);

/* Starts the shape rule of such an op. */
tg_status tgi_index_line_shape(struct call *call, int *axis);

#endif
