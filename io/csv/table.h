/* A CSV file whose rows have been counted and found to be equally long. */
#ifndef TAPEGRAD_IO_CSV_TABLE_H
#define TAPEGRAD_IO_CSV_TABLE_H

#include "io/csv/layout.h"

struct table {
    const struct source *source;
    const tg_csv_options *options;
    struct layout layout;
    size_t rows, width; /* the width is that of the header, or else of the first row */
    size_t first, end;  /* columns outside these are empty margins */
    struct cell *cells; /* of the row just read, up to end */
    size_t *picks;      /* the column that each of the result's is read from */
    size_t pick_count;
    const char ***sorted; /* the places of the columns' names, by name, from first up to end */
    char decimal_mark;
};

/* Where empty cells are NaN, a full row of them is data. Any other record without text is a blank line. */
static inline bool is_row(const struct table *table, const struct extent *record)
{
    return record->filled > 0 || (table->options->empty_is_nan && record->width >= table->width);
}

/* Reads the next of the table's rows into its cells. */
static inline void next_row(const struct table *table, struct scanner *scanner)
{
    struct extent record;
    do {
        record = tgi_next_record(scanner, table->cells, table->end);
    } while (!is_row(table, &record));
}

/* The picked columns as a matrix. Settles the decimal mark first. */
tg_tensor *tgi_read_values(struct table *table);

/* One column as class numbers and their names. On failure either may have been made. */
tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names);

#endif
