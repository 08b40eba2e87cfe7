/* Working out from the top of a CSV file what separates its cells, and where its header and its data are. */
#ifndef TAPEGRAD_IO_CSV_LAYOUT_H
#define TAPEGRAD_IO_CSV_LAYOUT_H

#include "io/csv/cells.h"

struct layout {
    struct scanner header; /* its `at` is NULL if there is none */
    struct scanner data;
};

tg_status tgi_find_layout(const struct source *source, struct scanner top, const tg_csv_options *options,
                          struct layout *layout);

#endif
