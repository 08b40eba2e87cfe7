/* The tables that a nest picks rows of, and adds to. Threads that add would meet in the same rows, so each
 * share of the work but the first has spare tables, which are added up in the end. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_TABLES_H
#define TAPEGRAD_PROGRAM_NATIVE_TABLES_H

#include "program/native/stages.h"

/* Lists the results that are added to, and says how many bytes a share's spares take. */
tg_status tgi_list_tables(const struct schedule *schedule);

/* False if the kernels should take over: they report an index that is out of range, and add more carefully
 * where one comes very often. */
bool tgi_can_pick(const struct native *native, const struct value *const *in, const struct value *out);

/* Points the frame at the share's tables, and clears those. */
void tgi_begin_tables(const struct native *native, struct frame *frame, const struct value *out, char *spares,
                      int64_t share);

void tgi_add_spare_tables(const struct native *native, const struct value *out, const char *spares, int shares);

#endif
