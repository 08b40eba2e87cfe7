/* Reading a CSV file: its options, its rows and which columns are wanted. */
#include "extras/files/csv/csv.h"

#include <stdlib.h>

#include "extras/files/csv/table.h"
#include "extras/files/streams/formats.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/tensor.h"

/* ---- Rows ---- */

/* Counts the rows and finds the margins. No row may end before another's last value. */
static tg_status measure(struct table *table)
{
    struct scanner scanner = table->header.at ? table->header : table->data;
    struct extent top = {0};
    while (top.filled == 0 && scanner.at < scanner.end) top = tgi_next_record(&scanner, NULL, 0);
    struct extent narrowest = top;
    table->width = top.width;
    table->first = top.first;
    table->end = top.end;

    size_t filled = 0, full = 0;
    for (scanner = table->data; scanner.at < scanner.end;) {
        struct extent record = tgi_next_record(&scanner, NULL, 0);
        full += record.filled > 0 || record.width >= table->width;
        if (record.filled == 0) continue;
        filled++;
        table->rows = full; /* so empty rows at the bottom never count */
        if (record.width < narrowest.width) narrowest = record;
        if (record.first < table->first) table->first = record.first;
        if (record.end > table->end) table->end = record.end;
        if (narrowest.width >= table->end) continue;
        struct extent ragged = record.end > top.width ? record : narrowest;
        size_t expected = record.end > top.width ? top.width : table->end;
        return tgi_fail_format(table->source,
                               "line %zu, column %zu: the row has %zu cell%s, but the table has %zu",
                               ragged.line, (ragged.width < expected ? ragged.width : expected) + 1,
                               ragged.width, ragged.width == 1 ? "" : "s", expected);
    }
    if (!has_empty_rows(table)) table->rows = filled;
    return table->rows ? TG_OK : tgi_fail_format(table->source, "there is no data under line %zu", top.line);
}

/* ---- Columns ---- */

struct column {
    const char *name;
    size_t index;
};

static int compare_but_for_case(const void *a, const void *b)
{
    const char *x = ((const struct column *)a)->name, *y = ((const struct column *)b)->name;
    while (*x && lower_ascii(*x) == lower_ascii(*y)) x++, y++;
    return lower_ascii(*x) - lower_ascii(*y);
}

static int compare_exactly(const void *a, const void *b)
{
    int order = compare_but_for_case(a, b);
    return order ? order : strcmp(((const struct column *)a)->name, ((const struct column *)b)->name);
}

/* Makes the table's cells, names and by_name, in one block that starts with the cells. */
static tg_status name_columns(struct table *table)
{
    enum { POSITION_BYTES = 21 };
    struct scanner header = table->header;
    size_t text_bytes = header.at ? (size_t)(table->data.at - header.at) + 1 : table->end * POSITION_BYTES;
    size_t column_bytes = sizeof *table->cells + sizeof *table->names + sizeof *table->by_name;
    table->cells = tgi_alloc(table->end * column_bytes + text_bytes, 1, table->source->who);
    if (!table->cells) return TG_ERROR_MEMORY;
    table->names = (const char **)(table->cells + table->end);
    table->by_name = (struct column *)(table->names + table->end);
    char *room = (char *)(table->by_name + table->end);
    if (header.at) tgi_next_record(&header, table->cells, table->end);
    for (size_t i = table->first; i < table->end; i++) {
        table->names[i] = header.at ? tgi_keep_cell(&room, &table->cells[i]) : room;
        if (!header.at) room += tgi_format(room, POSITION_BYTES, "%zu", i + 1) + 1;
        table->by_name[i - table->first] = (struct column){table->names[i], i};
    }
    qsort(table->by_name, table->end - table->first, sizeof *table->by_name, compare_exactly);
    return TG_OK;
}

/* An exact match counts before one in another case. */
static tg_status find_column(const struct table *table, const char *name, size_t *column)
{
    size_t count = table->end - table->first;
    const struct column key = {name}, *all = table->by_name;
    for (int pass = 0; pass < 2; pass++) {
        int (*compare)(const void *, const void *) = pass == 0 ? compare_exactly : compare_but_for_case;
        const struct column *found = bsearch(&key, all, count, sizeof key, compare);
        if (!found) continue;
        if ((found > all && !compare(&key, found - 1)) ||
            (found + 1 < all + count && !compare(&key, found + 1)))
            return tgi_fail_format(table->source, "several columns are named '%s'", name);
        *column = found->index;
        return TG_OK;
    }
    char list[256] = "";
    for (size_t i = table->first; i < table->end; i++) tgi_append(list, sizeof list, " '%s'", table->names[i]);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s has no column named '%s'; it has%s", table->source->who,
                   table->source->path, name, list);
}

/* Returns their names. */
static tg_tensor *pick_columns(struct table *table, size_t label)
{
    size_t named = (size_t)table->options->column_count, most = named ? named : table->end;
    table->picks = tgi_alloc(most, sizeof *table->picks + sizeof(char *), table->source->who);
    if (!table->picks) return NULL;
    const char **names = (const char **)(table->picks + most);
    for (size_t i = 0; i < named; i++)
        if (find_column(table, table->options->columns[i], &table->picks[table->pick_count++])) return NULL;
    for (size_t i = table->first; !named && i < table->end; i++)
        if (i != label) table->picks[table->pick_count++] = i;
    for (size_t i = 0; i < table->pick_count; i++) names[i] = table->names[table->picks[i]];
    return tg_from_data(TG_STRING, TG_DIMS((int64_t)table->pick_count), names);
}

/* ---- The whole file ---- */

static tg_status read_columns(struct table *table, tg_table *result)
{
    const tg_csv_options *options = table->options;
    int64_t position = options->label_position, count = (int64_t)(table->end - table->first);
    if (position < -count || position > count)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: label_position is %d, but %s has %lld columns",
                       table->source->who, options->label_position, table->source->path, (long long)count);
    /* Position 0 gives the table's end, which stands for no label. */
    size_t label = table->first + (size_t)(position > 0 ? position - 1 : count + position);
    if (name_columns(table)) return TG_ERROR_MEMORY;
    if (options->label_column && find_column(table, options->label_column, &label)) return tg_error();
    result->column_names = pick_columns(table, label);
    if (!result->column_names || tgi_read_values(table, &result->values)) return tg_error();
    if (label < table->end) return tgi_read_classes(table, label, &result->labels, &result->class_names);
    result->labels = result->class_names = TG_NO_TENSOR;
    return TG_OK;
}

/* The result starts as zeros, and is left so on failure. */
static tg_status read_table(struct source *source, const tg_csv_options *options, tg_table *result)
{
    struct scanner top;
    struct table table = {source, options};
    if (tgi_start_scanner(&top, source, options->encoding) || tgi_find_layout(&table, top) || measure(&table))
        return tg_error();
    tg_status status = read_columns(&table, result);
    tgi_free(table.cells);
    tgi_free(table.picks);
    if (status == TG_OK) return TG_OK;
    tg_dispose(result->values);
    tg_dispose(result->column_names);
    tg_dispose(result->labels);
    *result = (tg_table){0};
    return status;
}

tg_tensor *tgi_read_csv(struct source *source)
{
    tg_table table = {0};
    read_table(source, &(tg_csv_options){.dtype = TG_FLOAT32}, &table);
    tg_dispose(table.column_names);
    return table.values;
}

/* Returns what is wrong, or NULL. */
static const char *wrong_option(const tg_csv_options *options)
{
    if ((unsigned)options->header > TG_CSV_HEADER_ABSENT) return "header must be a tg_csv_header";
    if (options->skip_lines < 0) return "skip_lines must not be negative";
    if (options->separator && strchr("\"\r\n", options->separator))
        return "separator must not be a quote or a line end";
    if (!strchr(".,", options->decimal_mark)) return "decimal_mark must be '.' or ','";
    if (options->label_column && options->label_position) return "label_column and label_position are both set";
    if (options->encoding && !*options->encoding) return "encoding must not be empty";
    if ((unsigned)options->similar_labels > TG_CSV_SIMILAR_KEEP)
        return "similar_labels must be a tg_csv_similar";
    if (options->columns && !options->column_count) return "columns is set, but column_count is 0";
    for (int i = 0; options->columns && i < options->column_count; i++)
        if (!options->columns[i]) return "columns must not hold NULL";
    return NULL;
}

static tg_status read_options(tg_csv_options *options, const tg_csv_options *given, const char *who)
{
    if (given) *options = *given;
    if (!tgi_is_array(options->columns, options->column_count, who, "columns")) return TG_ERROR_ARGUMENT;
    const char *wrong = wrong_option(options);
    if (wrong) return tg_fail(TG_ERROR_ARGUMENT, "%s: in 'options', %s", who, wrong);
    if (!options->dtype) options->dtype = TG_FLOAT32;
    return tgi_check_dtype(options->dtype, REAL_DTYPES, who);
}

tg_status tg_load_csv(const char *path, const tg_csv_options *options, tg_table *table)
{
    if (!table) return tgi_fail_missing(__func__, "table");
    tg_table result = *table = (tg_table){0};
    tg_csv_options known = {0};
    struct source source;
    if (read_options(&known, options, __func__) || tgi_open_source(&source, path, known.limits, __func__))
        return tg_error();
    bool has_failed = tgi_expect_format(&source, CSV_FORMAT) || read_table(&source, &known, &result);
    tgi_close_source(&source);
    *table = result;
    return has_failed ? tg_error() : TG_OK;
}
