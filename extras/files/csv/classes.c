/* A column of text as class numbers. Classes are sorted, so that files with the same ones agree. */
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "extras/files/csv/table.h"
#include "runtime/tensors/tensor.h"

struct label {
    double value; /* 0 for all unless all are numbers */
    const char *text;
    char *key; /* from malloc; labels with one key are one class, or are refused */
    size_t row, line;
};

static int compare_labels(const void *a, const void *b)
{
    const struct label *x = a, *y = b;
    if (x->value != y->value) return x->value < y->value ? -1 : 1;
    return strcmp(x->text, y->text);
}

/* Under one key the greatest text comes first, which in Latin letters has its accents composed. */
static int compare_keys(const void *a, const void *b)
{
    const struct label *x = a, *y = b;
    int order = strcmp(x->key, y->key);
    return order ? order : strcmp(y->text, x->text);
}

/* Composes accents and, to fold, drops what a slip changes. Text in a code page keeps its bytes. */
static char *normalized(const char *text, bool folds, const char *who)
{
    uint8_t *mapped = NULL;
    utf8proc_option_t options = UTF8PROC_COMPOSE | (folds ? UTF8PROC_CASEFOLD | UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text, 0, &mapped, options | UTF8PROC_NULLTERM);
    if (folds && size > 1 && mapped[size - 1] == '.') mapped[size - 1] = '\0';
    char *result = size == UTF8PROC_ERROR_INVALIDUTF8 ? strdup(text) : (char *)mapped;
    if (!result) tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the classes", who);
    return result;
}

static tg_status measure_labels(const struct table *table, size_t column, size_t *text_bytes)
{
    struct scanner scanner = table->data;
    const struct cell *cell = &table->cells[column];
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        if (cell->size == 0 || (table->options->empty_is_nan && tgi_cell_kind(cell) == MISSING_CELL))
            return tgi_fail_cell(table->source, cell, column, "is an empty label");
        if (!cell->is_quoted && *cell->text == '"')
            return tgi_fail_cell(table->source, cell, column, "has a stray quote");
        *text_bytes += cell->size + 1;
    }
    return table->rows <= INT32_MAX ? TG_OK : tgi_fail_format(table->source, "too many rows for int32 labels");
}

/* Returns how many it read, which is all of them unless memory ran out. */
static size_t read_labels(const struct table *table, size_t column, struct label *labels, char *room)
{
    struct scanner scanner = table->data;
    const struct cell *cell = &table->cells[column];
    tg_csv_similar choice = table->options->similar_labels;
    bool are_numbers = true;
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        double value = 0;
        are_numbers &= tgi_read_number(cell, table->decimal_mark, &value) == A_NUMBER && !isnan(value);
        /* A class of one letter is no slip: a and A are two in a set of handwriting. */
        bool folds = choice == TG_CSV_SIMILAR_MERGE || (choice == TG_CSV_SIMILAR_REFUSE && cell->size > 1);
        const char *text = tgi_keep_cell(&room, cell);
        labels[row] = (struct label){value, text, normalized(text, folds, table->source->who), row, cell->line};
        if (!labels[row].key) return row;
    }
    for (size_t row = 0; !are_numbers && row < table->rows; row++) labels[row].value = 0;
    return table->rows;
}

/* Two texts with one key are refused, unless they only compose an accent in two ways. */
static tg_status check_same_class(const struct source *source, const struct label *a, const struct label *b)
{
    char *x = normalized(a->text, false, source->who), *y = x ? normalized(b->text, false, source->who) : NULL;
    tg_status status = y ? TG_OK : TG_ERROR_MEMORY;
    if (y && !same_text(x, y))
        status = tgi_fail_format(source,
                                 "the labels '%.80s' of line %zu and '%.80s' of line %zu are nearly the same; "
                                 "set similar_labels in tg_csv_options to merge them or to keep both",
                                 a->text, a->line, b->text, b->line);
    free(x);
    free(y);
    return status;
}

/* Gives all the labels of a class one text, and returns the classes' names, for which `names` has room. */
static tg_tensor *number_classes(const struct table *table, struct label *labels, const char **names,
                                 int32_t *numbers)
{
    qsort(labels, table->rows, sizeof *labels, compare_keys);
    for (struct label *label = labels; label < labels + table->rows; label++) {
        if (table->options->similar_labels == TG_CSV_SIMILAR_MERGE) label->text = label->key;
        if (label == labels || !same_text(label[-1].key, label->key)) continue;
        if (!same_text(label[-1].text, label->text) && check_same_class(table->source, label, label - 1))
            return NULL;
        label->text = label[-1].text;
    }
    qsort(labels, table->rows, sizeof *labels, compare_labels);
    int32_t count = 0;
    for (const struct label *label = labels; label < labels + table->rows; label++) {
        if (count == 0 || !same_text(label->text, names[count - 1])) names[count++] = label->text;
        numbers[label->row] = count - 1;
    }
    return tg_from_data(TG_STRING, TG_DIMS(count), names);
}

tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names)
{
    const char *who = table->source->who;
    size_t rows = table->rows, text_bytes = 0;
    void *numbers = NULL;
    if (measure_labels(table, column, &text_bytes)) return TG_ERROR_FORMAT;
    *labels = tgi_new_tensor(TG_INT32, &TG_DIMS((int64_t)rows), &numbers, who);
    struct label *all = *labels ? tgi_alloc(rows * (sizeof *all + sizeof(char *)) + text_bytes, 1, who) : NULL;
    if (!all) return TG_ERROR_MEMORY;
    const char **classes = (const char **)(all + rows);
    size_t count = read_labels(table, column, all, (char *)(classes + rows));
    if (count == rows) *names = number_classes(table, all, classes, numbers);
    for (size_t i = 0; i < count; i++) free(all[i].key);
    tgi_free(all);
    return status_of(*names);
}
