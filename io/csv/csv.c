/* Reading a CSV file: its options, its rows and which columns are wanted. */
#include "io/csv/csv.h"

#include <stdlib.h>

#include "io/csv/table.h"
#include "io/streams/formats.h"
#include "runtime/platform/sized.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/tensor.h"

#define NO_COLUMN SIZE_MAX

/* ---- Rows ---- */

static tg_status fail_ragged(const struct table *table, const struct extent *row, size_t expected)
{
    return tgi_fail_format(table->source, "line %zu, column %zu: the row has %zu cell%s, but the table has %zu",
                           row->line, (row->width < expected ? row->width : expected) + 1, row->width,
                           row->width == 1 ? "" : "s", expected);
}

static void widen_to(struct table *table, const struct extent *record)
{
    if (record->first < table->first) table->first = record->first;
    if (record->end > table->end) table->end = record->end;
}

static tg_status measure(struct table *table)
{
    struct scanner scanner = table->layout.header.at ? table->layout.header : table->layout.data;
    struct extent top = tgi_next_record(&scanner, NULL, 0);
    while (top.filled == 0 && scanner.at < scanner.end) top = tgi_next_record(&scanner, NULL, 0);
    struct extent narrowest = top;
    table->width = top.width;
    table->first = top.first;
    table->end = top.end;

    size_t rows = 0;
    for (scanner = table->layout.data; scanner.at < scanner.end;) {
        struct extent record = tgi_next_record(&scanner, NULL, 0);
        rows += is_row(table, &record);
        if (record.filled == 0) continue;
        table->rows = rows; /* so empty rows at the bottom never count */
        if (record.end > table->width) return fail_ragged(table, &record, table->width);
        if (record.width < narrowest.width) narrowest = record;
        widen_to(table, &record);
        if (narrowest.width < table->end) return fail_ragged(table, &narrowest, table->end);
    }
    return table->rows ? TG_OK : tgi_fail_format(table->source, "there is no data under line %zu", top.line);
}

/* ---- Columns ---- */

static int compare_but_for_case(const char *a, const char *b)
{
    while (*a && lower_ascii(*a) == lower_ascii(*b)) a++, b++;
    return lower_ascii(*a) - lower_ascii(*b);
}

static int compare_columns(const void *a, const void *b)
{
    return compare_but_for_case(**(const char *const *const *)a, **(const char *const *const *)b);
}

/* The name of each column up to the table's end, in one block with table->sorted. */
static const char **read_names(struct table *table)
{
    enum { POSITION_BYTES = 21 };
    struct scanner header = table->layout.header;
    size_t text_bytes = table->end * POSITION_BYTES;
    if (header.at) {
        tgi_next_record(&header, table->cells, table->end);
        text_bytes = (size_t)(header.at - table->layout.header.at) + 1;
    }
    const char **names = tgi_alloc(2 * table->end * sizeof *names + text_bytes, 1, table->source->who);
    if (!names) return NULL;
    table->sorted = (void *)(names + table->end);
    char *room = (char *)(table->sorted + table->end);
    for (size_t i = 0; i < table->end; i++) {
        names[i] = header.at ? tgi_keep_cell(&room, &table->cells[i]) : room;
        if (!header.at) room += tgi_format(room, POSITION_BYTES, "%zu", i + 1) + 1;
        table->sorted[i] = &names[i];
    }
    qsort(table->sorted + table->first, table->end - table->first, sizeof *table->sorted, compare_columns);
    return names;
}

/* An exact match counts before one in another case. */
static tg_status find_column(const struct table *table, const char *const *names, const char *name,
                             size_t *column)
{
    size_t count = 0, low = table->first;
    for (size_t high = table->end; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_but_for_case(*table->sorted[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (int pass = 0; pass < 2 && count == 0; pass++)
        for (size_t i = low; i < table->end && compare_but_for_case(*table->sorted[i], name) == 0; i++)
            if (pass == 1 || same_text(*table->sorted[i], name)) {
                *column = (size_t)(table->sorted[i] - names);
                count++;
            }
    if (count == 1) return TG_OK;
    if (count > 1) return tgi_fail_format(table->source, "%zu columns are named '%s'", count, name);
    char list[256] = "";
    for (size_t i = table->first; i < table->end; i++) tgi_append(list, sizeof list, " '%s'", names[i]);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s has no column named '%s'; it has%s", table->source->who,
                   table->source->path, name, list);
}

static tg_status find_label(const struct table *table, const char *const *names, size_t *column)
{
    const tg_csv_options *options = table->options;
    int64_t position = options->label_position, count = (int64_t)(table->end - table->first);
    if (options->label_column) return find_column(table, names, options->label_column, column);
    if (position < -count || position > count)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: label_position is %d, but %s has %lld columns",
                       table->source->who, options->label_position, table->source->path, (long long)count);
    if (position) *column = table->first + (size_t)(position > 0 ? position - 1 : count + position);
    return TG_OK;
}

static tg_status pick_columns(struct table *table, const char *const *names, size_t label)
{
    size_t named = (size_t)table->options->column_count;
    table->picks = tgi_alloc(named ? named : table->end, sizeof *table->picks, table->source->who);
    if (!table->picks) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < named; i++)
        if (find_column(table, names, table->options->columns[i], &table->picks[table->pick_count++]))
            return tg_error();
    for (size_t i = table->first; !named && i < table->end; i++)
        if (i != label) table->picks[table->pick_count++] = i;
    return TG_OK;
}

static tg_tensor *picked_names(const struct table *table, const char *const *names)
{
    const char **picked = tgi_alloc(table->pick_count, sizeof *picked, table->source->who);
    if (!picked) return NULL;
    for (size_t i = 0; i < table->pick_count; i++) picked[i] = names[table->picks[i]];
    tg_tensor *x = tg_from_data(TG_STRING, TG_DIMS((int64_t)table->pick_count), picked);
    tgi_free(picked);
    return x;
}

/* ---- The whole file ---- */

static tg_status read_columns(struct table *table, const char *const *names, tg_table *result)
{
    size_t label = NO_COLUMN;
    if (find_label(table, names, &label) || pick_columns(table, names, label)) return tg_error();
    result->values = tgi_read_values(table);
    if (result->values) result->column_names = picked_names(table, names);
    if (!result->column_names) return tg_error();
    if (label != NO_COLUMN) return tgi_read_classes(table, label, &result->labels, &result->class_names);
    result->labels = result->class_names = TG_NO_TENSOR;
    return TG_OK;
}

/* The result starts as zeros, and is left so on failure. */
static tg_status read_table(struct source *source, const tg_csv_options *options, tg_table *result)
{
    struct scanner top;
    struct table table = {source, options};
    if (tgi_start_scanner(&top, source, options->encoding) ||
        tgi_find_layout(source, top, options, &table.layout) || measure(&table))
        return tg_error();
    table.cells = tgi_alloc(table.end, sizeof *table.cells, source->who);
    const char **names = table.cells ? read_names(&table) : NULL;
    tg_status status = names ? read_columns(&table, names, result) : TG_ERROR_MEMORY;
    tgi_free(names);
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
    if (options->reserved || options->more_reserved) return "reserved and more_reserved must be 0";
    if ((unsigned)options->similar_labels > TG_CSV_SIMILAR_KEEP)
        return "similar_labels must be a tg_csv_similar";
    if (options->columns && !options->column_count) return "columns is set, but column_count is 0";
    for (int i = 0; options->columns && i < options->column_count; i++)
        if (!options->columns[i]) return "columns must not hold NULL";
    return NULL;
}

static tg_status read_options(tg_csv_options *options, const tg_csv_options *given, const char *who)
{
    if (given) options->similar_labels = TG_CSV_SIMILAR_KEEP; /* stays so for a program from before the field */
    if (given && tgi_read_struct(options, sizeof *options, given, who, "options")) return TG_ERROR_ARGUMENT;
    if (!tgi_is_array(options->columns, options->column_count, who, "columns")) return TG_ERROR_ARGUMENT;
    const char *wrong = wrong_option(options);
    if (wrong) return tg_fail(TG_ERROR_ARGUMENT, "%s: in 'options', %s", who, wrong);
    if (!options->dtype) options->dtype = TG_FLOAT32;
    return tgi_check_dtype(options->dtype, REAL_DTYPES, who);
}

tg_status tg_load_csv(const char *path, const tg_csv_options *options, tg_table *table)
{
    if (tgi_check_struct_size(table, __func__, "table")) return TG_ERROR_ARGUMENT;
    tg_table result = {0};
    tgi_write_struct(table, &result, sizeof result);
    tg_csv_options known = {0};
    struct source source;
    if (read_options(&known, options, __func__) || tgi_open_source(&source, path, known.limits, __func__))
        return tg_error();
    bool has_failed = tgi_expect_format(&source, CSV_FORMAT) || read_table(&source, &known, &result);
    tgi_close_source(&source);
    tgi_write_struct(table, &result, sizeof result);
    return has_failed ? tg_error() : TG_OK;
}
