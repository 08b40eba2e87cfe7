/* Sums, and likewise the largest and the smallest. Machine code adds only a few terms in the nest's own dtype,
 * and those partial sums go into totals that lose nothing, however many there are. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_TOTALS_H
#define TAPEGRAD_PROGRAM_NATIVE_TOTALS_H

#include "program/native/stages.h"

/* The totals are doubles, and are followed by as many for what rounding has lost. */

/* Those of one part of the work. */
struct partial_sums {
    const struct native *native;
    struct frame *frame;
    double *totals;
    int64_t part;
    int64_t terms; /* that the whole sums have, counting each lane as its fullest */
};

void tgi_begin_totals(const struct native *native, double *totals);
void tgi_begin_partial_sums(struct partial_sums *sums);

/* Empties them into the totals for the frame's row or columns. */
void tgi_add_partial_sums(struct partial_sums *sums, enum duty_kind kind);

/* Writes the results. False if one is a NaN that was not expected. */
bool tgi_end_totals(const struct native *native, double *totals, const struct value *out);

#endif
