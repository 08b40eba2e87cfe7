/* Gradients that are a few rows of their variables, as those of an embedding are. */
#ifndef TAPEGRAD_TRAIN_OPTIMIZERS_ROWS_H
#define TAPEGRAD_TRAIN_OPTIMIZERS_ROWS_H

#include "grad/request.h"
#include "train/optimizers/optimizer.h"

struct taken_rows {
    struct row_taker taker;
    const char *who;
    struct part_of_rows *parts;
    size_t count, capacity;
};

/* Whether a step may leave alone the rows that no gradient reaches. */
bool tgi_can_skip_rows(const struct optimizer *optimizer, const char *who);

struct taken_rows tgi_start_taking_rows(const char *who);

/* Joins what was taken to optimizer->gradients and optimizer->rows, unless the pass has failed, and frees it.
 */
tg_status tgi_finish_taking_rows(struct taken_rows *taken, struct optimizer *optimizer, tg_status status);

#endif
