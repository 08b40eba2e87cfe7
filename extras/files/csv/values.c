/* The numbers of a table. 1,234 and 1.234 can each be read two ways, so the whole file settles its decimal mark
 * before any is converted. */
#include <math.h>

#include "extras/files/csv/table.h"
#include "runtime/tensors/tensor.h"

/* The majority of the numbers that read only one way decides. Those that disagree, or that it leaves in doubt,
 * are refused as they are read. */
static void settle_decimal_mark(struct table *table)
{
    enum { POINT, COMMA };
    size_t sure[2] = {0}, unsure[2] = {0}; /* numbers that hold the mark, and read one way or both */
    /* A column that is left out may hold addresses such as 10.200.100.100. */
    bool reads_all = !table->options->columns && table->pick_count == table->end - table->first;
    struct scanner scanner = table->data;
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        for (const struct cell *cell = table->cells; cell < table->cells + table->end; cell++) {
            bool has[] = {holds(cell, '.'), holds(cell, ',')};
            if (!has[POINT] && !has[COMMA]) continue;
            bool reads[] = {tgi_read_number(cell, '.', NULL), tgi_read_number(cell, ',', NULL)};
            if (reads[POINT] && reads[COMMA]) unsure[has[COMMA]]++;
            if (reads[POINT] != reads[COMMA]) sure[reads[COMMA]] += has[reads[COMMA]] || reads_all;
        }
    }
    table->decimal_mark = sure[COMMA] > sure[POINT] ? ',' : '.';
    /* One mistyped comma must not make thousands of a file's decimals. */
    if (table->decimal_mark == ',' && unsure[POINT] > sure[COMMA]) table->doubted_mark = '.';
    /* Semicolons are the separator of those who group with points. */
    if (!sure[POINT] && !sure[COMMA])
        table->doubted_mark = !unsure[COMMA] && scanner.separator == ';' ? '.' : ',';
}

/* Four numbers up to 255 with dots between them, and no leading zeros. */
static bool could_be_address(const struct cell *cell)
{
    int parts = 1, part = -1;
    for (size_t i = 0; i < cell->size; i++) {
        char c = cell->text[i];
        if (c == '.' ? part < 0 : c < '0' || c > '9' || part == 0) return false;
        parts += c == '.';
        part = c == '.' ? -1 : 10 * (int)max64(part, 0) + c - '0';
        if (part > UINT8_MAX || parts > 4) return false;
    }
    return parts == 4 && part >= 0;
}

/* Each of these two returns what is wrong with the cell, or NULL. */
static const char *read_non_number(const struct table *table, const struct cell *cell, double *value)
{
    enum cell_kind kind = tgi_cell_kind(cell);
    *value = kind == TRUE_CELL ? 1 : kind == FALSE_CELL ? 0 : (double)NAN;
    if (kind == NUMBER_CELL)
        return "does not have the decimal mark of the other numbers, or needs decimal_mark in tg_csv_options";
    if (kind == NEAR_NUMBER_CELL || kind == WORD_CELL)
        return "is not a number; tg_load_csv can leave a column of text out, or read it as classes";
    if (!isnan(*value) || table->options->empty_is_nan) return NULL;
    return "is an empty cell; set empty_is_nan in tg_csv_options to read it as NaN";
}

static const char *read_value(const struct table *table, const struct cell *cell, double *value)
{
    enum spelling spelling = tgi_read_number(cell, table->decimal_mark, value);
    if (spelling == NOT_A_NUMBER) return read_non_number(table, cell, value);
    if (spelling == TOO_LARGE) return "is too large for float64";
    if (table->options->dtype == TG_FLOAT32 && isinf((float)*value) && !isinf(*value))
        return "is too large for float32";
    if (table->decimal_mark == ',' && !table->options->decimal_mark && could_be_address(cell))
        return "could be an address or have thousands; set columns or decimal_mark in tg_csv_options";
    if (table->doubted_mark && holds(cell, table->doubted_mark) &&
        tgi_read_number(cell, table->decimal_mark == '.' ? ',' : '.', NULL))
        return "could have decimals or thousands; set decimal_mark in tg_csv_options";
    return NULL;
}

tg_status tgi_read_values(struct table *table, tg_tensor **values)
{
    table->decimal_mark = table->options->decimal_mark;
    if (!table->decimal_mark) settle_decimal_mark(table);
    void *data = NULL;
    tg_dims shape = TG_DIMS((int64_t)table->rows, (int64_t)table->pick_count);
    *values = tgi_new_tensor(table->options->dtype, &shape, &data, table->source->who);
    if (!*values) return tg_error();
    struct scanner scanner = table->data;
    for (size_t row = 0, index = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        for (size_t i = 0; i < table->pick_count; i++, index++) {
            double value = 0;
            const struct cell *cell = &table->cells[table->picks[i]];
            const char *wrong = read_value(table, cell, &value);
            if (wrong) return tgi_fail_cell(table->source, cell, table->picks[i], wrong);
            if (table->options->dtype == TG_FLOAT32)
                ((float *)data)[index] = (float)value;
            else
                ((double *)data)[index] = value;
        }
    }
    return TG_OK;
}
