/* Gradients that are a few rows of their xs, as those of an embedding are. */
#ifndef TAPEGRAD_GRAD_ROWS_H
#define TAPEGRAD_GRAD_ROWS_H

#include "grad/request.h"

/* Row i of dy belongs to row rows[i] of x number `x`. */
struct part_of_rows {
    int x;
    size_t order;
    tg_tensor *rows, *dy;
};

struct taken_rows {
    struct part_of_rows *parts; /* for tgi_free */
    size_t count, capacity;
};

tg_status tgi_take_rows(struct taken_rows *taken, int x, tg_tensor *rows, tg_tensor *dy, const char *who);

/* Joins the parts to the request's gradients, and lists their rows. */
tg_status tgi_join_rows(const struct taken_rows *taken, const struct backward_request *request,
                        const struct value *xs);

#endif
