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

/* Where empty cells are NaN, a full row of them is data. Any other record without text is a blank line. */
static inline bool is_row(const struct table *table, struct extent record)
{
    return record.filled > 0 || (table->options->empty_is_nan && record.width >= table->width);
}

/* Reads the next of the table's rows into its cells. */
static inline void next_row(const struct table *table, struct scanner *scanner)
{
    while (!is_row(table, tgi_next_record(scanner, table->cells, table->end))) continue;
}

/* Sets the table's header and data, with their separator. */
tg_status tgi_find_layout(struct table *table, struct scanner start);

/* The picked columns as a matrix, which may have been made on failure too. Settles the decimal mark first. */
tg_status tgi_read_values(struct table *table, tg_tensor **values);

/* One column as class numbers and their names. On failure either may have been made. */
tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names);

#endif
