/* How machine code reaches memory. A few pointers stay in words for a whole loop, and the others are formed in
 * BASE when they are needed. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_POINTERS_H
#define TAPEGRAD_PROGRAM_NATIVE_POINTERS_H

#include "program/native/stages.h"

/* The one at that place of the frame, moved by so many bytes for each row and each column. */
struct pointer {
    int32_t place, row_step, column_step;
    int indices; /* the buffer in which the row is first looked up; or -1 */
};

struct pointers {
    const struct schedule *schedule;
    struct code *code;
    struct pointer kept[MOST_KEPT], in_base;
    int count;
    int32_t lag; /* of the words that count columns, behind the turn in hand */
};

static inline struct address in_frame(size_t offset) { return (struct address){FRAME, (int32_t)offset}; }

/* Which to keep while these tasks are repeated. */
void tgi_choose_pointers(struct pointers *self, const struct task *tasks, int count);

/* Forms those that move with the row, or else the others. */
void tgi_keep_pointers(struct pointers *self, bool for_row);

/* Fetches the rows that will be picked soon, which no core can foresee. Overwrites STEP and BASE. */
void tgi_prefetch_picks(const struct pointers *self);

/* Of the first lane of a load or a store, or of the home of a carry, partial sums or a copy. */
struct address tgi_address_of(struct pointers *self, int expression);

#endif
