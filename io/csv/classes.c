/* A column of text as class numbers. Classes are sorted, so that files with the same ones agree. */
#include <math.h>
#include <stdlib.h>

#include "io/csv/number.h"
#include "io/csv/table.h"
#include "runtime/tensors/tensor.h"

struct label {
    double value; /* 0 for all unless all are numbers */
    const char *text;
    size_t row;
};

static int compare_labels(const void *a, const void *b)
{
    const struct label *x = a, *y = b;
    if (x->value != y->value) return x->value < y->value ? -1 : 1;
    return strcmp(x->text, y->text);
}

static tg_status measure_labels(const struct table *table, size_t column, size_t *text_bytes)
{
    struct scanner scanner = table->layout.data;
    const struct cell *cell = &table->cells[column];
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        if (cell->size == 0) return tgi_fail_cell(table->source, cell, column, "is an empty label");
        if (cell->has_stray_quote) return tgi_fail_cell(table->source, cell, column, "has a stray quote");
        *text_bytes += cell->size + 1;
    }
    return table->rows <= INT32_MAX ? TG_OK : tgi_fail_format(table->source, "too many rows for int32 labels");
}

static void sort_labels(const struct table *table, size_t column, struct label *labels, char *room)
{
    struct scanner scanner = table->layout.data;
    const struct cell *cell = &table->cells[column];
    bool are_numbers = true;
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        labels[row] = (struct label){0, tgi_keep_cell(&room, cell), row};
        are_numbers = are_numbers &&
                      tgi_read_number(cell, table->decimal_mark, &labels[row].value) == A_NUMBER &&
                      !isnan(labels[row].value);
    }
    for (size_t row = 0; !are_numbers && row < table->rows; row++) labels[row].value = 0;
    qsort(labels, table->rows, sizeof *labels, compare_labels);
}

tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names)
{
    const char *who = table->source->who;
    size_t rows = table->rows, text_bytes = 0;
    void *data = NULL;
    if (measure_labels(table, column, &text_bytes)) return TG_ERROR_FORMAT;
    *labels = tgi_new_tensor(TG_INT32, &TG_DIMS((int64_t)rows), &data, who);
    struct label *sorted =
        *labels ? tgi_alloc(rows * (sizeof *sorted + sizeof(char *)) + text_bytes, 1, who) : NULL;
    if (!sorted) return TG_ERROR_MEMORY;
    const char **classes = (const char **)(sorted + rows);
    sort_labels(table, column, sorted, (char *)(classes + rows));

    int32_t count = 0, *numbers = data;
    for (size_t i = 0; i < rows; i++) {
        if (count == 0 || !same_text(sorted[i].text, classes[count - 1])) classes[count++] = sorted[i].text;
        numbers[sorted[i].row] = count - 1;
    }
    *names = tg_from_data(TG_STRING, TG_DIMS(count), classes);
    tgi_free(sorted);
    return status_of(*names);
}
