/* A column of text as class numbers. Classes are sorted, so that files with the same ones agree. */
#include <math.h>
#include <stdlib.h>

#include "extras/files/csv/table.h"
#include "extras/files/csv/unicode.h"
#include "runtime/tensors/tensor.h"

struct label {
    double value;     /* infinite if it is no number */
    const char *name; /* of its class */
    char *text, *key; /* from malloc; labels with one value and one key are one class, or are refused */
    size_t row, line;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct label *)a)->name, ((const struct label *)b)->name);
}

static int compare_classes(const struct label *x, const struct label *y)
{
    return x->value == y->value ? strcmp(x->key, y->key) : x->value < y->value ? -1 : 1;
}

static int compare_labels(const void *a, const void *b)
{
    return compare_classes(a, b) ? compare_classes(a, b) : compare_names(a, b);
}

/* To fold is to drop what a slip changes. */
static char *normalized(const char *text, bool folds, const char *who)
{
    char *result = tgi_normalize(text, folds);
    size_t size = result && folds && tgi_is_utf8(text) ? strlen(result) : 0;
    if (size > 1 && result[size - 1] == '.') result[size - 1] = '\0';
    if (!result) tg_fail(TG_ERROR_MEMORY, "%s: out of memory for the classes", who);
    return result;
}

static tg_status read_label(const struct table *table, const struct cell *cell, struct label *label)
{
    const char *who = table->source->who;
    char *copy = tgi_alloc(cell->size + 1, 1, who), *room = copy;
    if (!copy) return TG_ERROR_MEMORY;
    tg_csv_similar choice = table->options->similar_labels;
    if (!tgi_read_number(cell, table->decimal_mark, &label->value) || isnan(label->value))
        label->value = HUGE_VAL;
    /* 1 and 1.0 are one class, but beyond 2^53 one double stands for several whole numbers. */
    bool is_by_value = fabs(label->value) < 0x1p53 && choice != TG_CSV_SIMILAR_KEEP;
    /* A class of one letter is no slip: a and A are two in a set of handwriting. */
    bool folds = choice == TG_CSV_SIMILAR_REFUSE && cell->size > 1;
    label->line = cell->line;
    label->name = label->text = normalized(tgi_keep_cell(&room, cell), choice == TG_CSV_SIMILAR_MERGE, who);
    if (label->text) label->key = normalized(is_by_value ? "" : label->text, folds, who);
    tgi_free(copy);
    return status_of(label->key);
}

/* NA, nan and the like are classes only beside other words. */
static tg_status read_labels(const struct table *table, size_t column, struct label *labels, bool *has_words)
{
    struct scanner scanner = table->data;
    struct cell *cell = &table->cells[column], missing = {0};
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        if (cell->size == 0) return tgi_fail_cell(table->source, cell, column, "is an empty label");
        if (!cell->is_quoted && *cell->text == '"')
            return tgi_fail_cell(table->source, cell, column, "has a stray quote");
        if (read_label(table, cell, &labels[row])) return tg_error();
        labels[row].row = row;
        if (labels[row].value < HUGE_VAL) continue;
        bool is_missing = tgi_cell_kind(cell) == MISSING_CELL || same_text(labels[row].key, "nan");
        if (is_missing && !missing.text) missing = *cell;
        *has_words |= !is_missing;
    }
    if (!missing.text || (*has_words && !table->options->empty_is_nan)) return TG_OK;
    return tgi_fail_cell(table->source, &missing, column, "is an empty label");
}

/* Returns the classes' names, for which `names` has room. */
static tg_tensor *number_classes(const struct table *table, struct label *labels, bool has_words,
                                 const char **names, int32_t *numbers)
{
    qsort(labels, table->rows, sizeof *labels, compare_labels);
    for (struct label *a = labels, *b = a + 1; b < labels + table->rows; a++, b++) {
        if (compare_classes(a, b) != 0) continue;
        b->name = a->name;
        if (!*a->key || same_text(a->text, b->text)) continue;
        tgi_fail_format(table->source,
                        "the labels '%.80s' of line %zu and '%.80s' of line %zu are nearly the same; "
                        "set similar_labels in tg_csv_options to merge them or to keep both",
                        a->text, a->line, b->text, b->line);
        return NULL;
    }
    if (has_words) qsort(labels, table->rows, sizeof *labels, compare_names);
    int32_t count = 0;
    for (const struct label *label = labels; label < labels + table->rows; label++) {
        if (count == 0 || !same_text(label->name, names[count - 1])) names[count++] = label->name;
        numbers[label->row] = count - 1;
    }
    return tg_from_data(TG_STRING, TG_DIMS(count), names);
}

tg_status tgi_read_classes(const struct table *table, size_t column, tg_tensor **labels, tg_tensor **names)
{
    size_t rows = table->rows;
    if (rows > INT32_MAX) return tgi_fail_format(table->source, "too many rows for int32 labels");
    void *numbers = NULL;
    *labels = tgi_new_tensor(TG_INT32, &TG_DIMS((int64_t)rows), &numbers, table->source->who);
    struct label *all = *labels ? tgi_alloc(rows, sizeof *all + sizeof(char *), table->source->who) : NULL;
    if (!all) return TG_ERROR_MEMORY;
    memset(all, 0, rows * sizeof *all);
    bool has_words = false;
    if (read_labels(table, column, all, &has_words) == TG_OK)
        *names = number_classes(table, all, has_words, (const char **)(all + rows), numbers);
    for (size_t i = 0; i < rows; i++) free(all[i].text), free(all[i].key);
    tgi_free(all);
    return status_of(*names);
}
