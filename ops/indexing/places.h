/* The places that indices stand for, and the two loops over them: one reads, and the other adds. */
#ifndef TAPEGRAD_OPS_INDEXING_PLACES_H
#define TAPEGRAD_OPS_INDEXING_PLACES_H

#include "ops/elements/strided.h"

/* A table is seen as runs of elements. Pick i is the run whose number is the view's place i, plus step times
 * index i. If there are more picks than indices, each row of the view has them all. They are in range. */
struct places {
    struct strided view;
    const struct value *indices;
    int64_t step, run, picks;
    int64_t most_repeats; /* of one place, whatever the indices are */
};

/* Each index picks all that lies at that place of the axis. */
void tgi_places_of_slices(struct places *places, const struct value *table, const struct value *indices,
                          int axis);

/* Each index picks one element, which on the other axes lies where the index does. */
void tgi_places_of_elements(struct places *places, const struct value *table, const struct value *indices,
                            int axis);

void tgi_read_places(void *picked, const struct value *table, const struct places *places);

/* Costs what the terms do, however large the table is. On failure the table is unchanged. */
tg_status tgi_add_to_places(const struct value *table, const struct places *places, const void *terms,
                            const char *who);

#endif
