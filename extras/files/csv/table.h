/* A CSV file on its way to tensors. */
#ifndef TAPEGRAD_EXTRAS_FILES_CSV_TABLE_H
#define TAPEGRAD_EXTRAS_FILES_CSV_TABLE_H

#include "extras/files/csv/number.h"

struct table {
    const struct source *source;
    const tg_csv_options *options;
    struct scanner header, data;     /* the header's `at` is NULL if there is none */
    size_t rows, width;              /* the width is that of the header, or else of the first row */
    size_t first, end;               /* columns outside these are empty margins */
    struct cell *cells;              /* of the row just read, up to end */
    const char **names;              /* of the columns, up to end */
    struct column *by_name;          /* the columns from first up to end, sorted */
    size_t *picks, pick_count;       /* the column that each of the result's is read from */
    char decimal_mark, doubted_mark; /* a number with the second is refused if it reads both ways */
};

/* Whether a full row of empty cells is data, and not a blank line. */
static inline bool has_empty_rows(const struct table *table)
{
    return table->options->empty_is_nan || table->end - table->first == 1;
}

/* Reads the next of the table's rows into its cells. */
static inline void next_row(const struct table *table, struct scanner *scanner)
{
    struct extent record;
    do record = tgi_next_record(scanner, table->cells, table->end);
    while (record.filled == 0 && !(has_empty_rows(table) && record.width >= table->width));
}

/* Sets the table's header and data, with their separator. */
tg_status tgi_find_layout(struct table *table, struct scanner top);

/* The picked columns as a matrix, which may have been made on failure too. Settles the decimal mark first. */
tg_status tgi_read_values(struct table *table, tg_tensor **values);

/* One column as class numbers and their names. On failure either may have been made. */
tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names);

#endif
