/* A column of text as class numbers. Classes are sorted, so that files with the same ones agree. */
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "io/csv/number.h"
#include "io/csv/table.h"
#include "runtime/tensors/tensor.h"

struct label {
    double value; /* 0 for all unless all are numbers */
    const char *text;
    size_t row, line;
};

/* The labels that have one text, which lie together once they are sorted. */
struct variant {
    char *composed, *folded; /* from malloc: with its accents composed, and also without what a slip changes */
    struct label *labels;
    size_t count;
};

static int compare_labels(const void *a, const void *b)
{
    const struct label *x = a, *y = b;
    if (x->value != y->value) return x->value < y->value ? -1 : 1;
    return strcmp(x->text, y->text);
}

static int compare_variants(const void *a, const void *b)
{
    const struct variant *x = a, *y = b;
    int order = strcmp(x->folded, y->folded);
    return order ? order : strcmp(x->composed, y->composed);
}

static tg_status measure_labels(const struct table *table, size_t column, size_t *text_bytes)
{
    struct scanner scanner = table->layout.data;
    const struct cell *cell = &table->cells[column];
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        if (cell->size == 0 || (table->options->empty_is_nan && tgi_cell_kind(cell) == MISSING_CELL))
            return tgi_fail_cell(table->source, cell, column, "is an empty label");
        if (cell->has_stray_quote) return tgi_fail_cell(table->source, cell, column, "has a stray quote");
        *text_bytes += cell->size + 1;
    }
    return table->rows <= INT32_MAX ? TG_OK : tgi_fail_format(table->source, "too many rows for int32 labels");
}

/* Sorts them, and returns how many texts there are. */
static size_t read_labels(const struct table *table, size_t column, struct label *labels, char *room)
{
    struct scanner scanner = table->layout.data;
    const struct cell *cell = &table->cells[column];
    bool are_numbers = true;
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        labels[row] = (struct label){0, tgi_keep_cell(&room, cell), row, cell->line};
        are_numbers = are_numbers &&
                      tgi_read_number(cell, table->decimal_mark, &labels[row].value) == A_NUMBER &&
                      !isnan(labels[row].value);
    }
    for (size_t row = 0; !are_numbers && row < table->rows; row++) labels[row].value = 0;
    qsort(labels, table->rows, sizeof *labels, compare_labels);
    size_t count = 1;
    for (size_t i = 1; i < table->rows; i++) count += !same_text(labels[i - 1].text, labels[i].text);
    return count;
}

/* Text in a code page keeps its bytes. */
static char *normalized(const char *text, bool folds)
{
    uint8_t *mapped = NULL;
    utf8proc_option_t options =
        UTF8PROC_NULLTERM | UTF8PROC_COMPOSE | (folds ? UTF8PROC_CASEFOLD | UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text, 0, &mapped, options);
    if (size == UTF8PROC_ERROR_INVALIDUTF8) return strdup(text);
    if (folds && size > 1 && mapped[size - 1] == '.') mapped[size - 1] = '\0';
    return (char *)mapped;
}

static tg_status find_variants(const struct table *table, struct label *labels, struct variant *variants,
                               size_t *count)
{
    for (struct label *label = labels; label < labels + table->rows; label++) {
        if (label == labels || !same_text(label[-1].text, label->text)) {
            /* A class of one letter is no slip: a and A are two in a set of handwriting. */
            tg_csv_similar choice = table->options->similar_labels;
            bool folds = choice == TG_CSV_SIMILAR_MERGE || (choice == TG_CSV_SIMILAR_REFUSE && label->text[1]);
            variants[(*count)++] =
                (struct variant){normalized(label->text, false), normalized(label->text, folds), label};
        }
        struct variant *last = &variants[*count - 1];
        if (!last->composed || !last->folded)
            return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the classes", table->source->who);
        last->count++;
    }
    return TG_OK;
}

static void respell(const struct variant *variant, const char *text)
{
    for (size_t i = 0; i < variant->count; i++) variant->labels[i].text = text;
}

/* Gives all the labels of a class one text, and leaves them sorted. */
static tg_status merge_variants(const struct table *table, struct label *labels, struct variant *variants,
                                size_t count)
{
    bool merges = table->options->similar_labels == TG_CSV_SIMILAR_MERGE, has_changed = merges;
    qsort(variants, count, sizeof *variants, compare_variants);
    for (const struct variant *b = variants; b < variants + count; b++) {
        if (merges) respell(b, b->folded);
        if (merges || b == variants || !same_text(b[-1].folded, b->folded)) continue;
        const struct variant *a = b - 1;
        if (!same_text(a->composed, b->composed))
            return tgi_fail_format(
                table->source,
                "the labels '%.80s' of line %zu and '%.80s' of line %zu are nearly the same; "
                "set similar_labels in tg_csv_options to merge them or to keep both",
                a->labels->text, a->labels->line, b->labels->text, b->labels->line);
        respell(a, a->composed);
        respell(b, b->composed);
        has_changed = true;
    }
    if (has_changed) qsort(labels, table->rows, sizeof *labels, compare_labels);
    return TG_OK;
}

/* Returns the names, for which `classes` has room. */
static tg_tensor *number_classes(const struct label *labels, size_t rows, const char **classes,
                                 int32_t *numbers)
{
    int32_t count = 0;
    for (size_t i = 0; i < rows; i++) {
        if (count == 0 || !same_text(labels[i].text, classes[count - 1])) classes[count++] = labels[i].text;
        numbers[labels[i].row] = count - 1;
    }
    return tg_from_data(TG_STRING, TG_DIMS(count), classes);
}

tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names)
{
    const char *who = table->source->who;
    size_t rows = table->rows, text_bytes = 0, count = 0;
    void *data = NULL;
    if (measure_labels(table, column, &text_bytes)) return TG_ERROR_FORMAT;
    *labels = tgi_new_tensor(TG_INT32, &TG_DIMS((int64_t)rows), &data, who);
    struct label *sorted =
        *labels ? tgi_alloc(rows * (sizeof *sorted + sizeof(char *)) + text_bytes, 1, who) : NULL;
    if (!sorted) return TG_ERROR_MEMORY;
    const char **classes = (const char **)(sorted + rows);
    struct variant *variants =
        tgi_alloc(read_labels(table, column, sorted, (char *)(classes + rows)), sizeof *variants, who);
    if (variants && !find_variants(table, sorted, variants, &count) &&
        !merge_variants(table, sorted, variants, count))
        *names = number_classes(sorted, rows, classes, data);
    for (size_t i = 0; i < count; i++) {
        free(variants[i].composed);
        free(variants[i].folded);
    }
    tgi_free(variants);
    tgi_free(sorted);
    return status_of(*names);
}
