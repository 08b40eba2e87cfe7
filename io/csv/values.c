/* The numbers of a table. 1,234 and 1.234 can each be read two ways, so the whole file settles its decimal mark
 * before any is converted. */
#include <math.h>

#include "io/csv/number.h"
#include "io/csv/table.h"
#include "runtime/tensors/tensor.h"

/* Some cells of one sort, and the first of them. */
struct witness {
    size_t count, column;
    struct cell cell;
};

/* For the point, then for the comma. */
struct evidence {
    struct witness sure[2];   /* numbers only if it is the decimal mark */
    struct witness unsure[2]; /* numbers that hold it, and are others if it groups thousands */
    struct witness address;   /* of a network, or else billions */
};
enum { POINT, COMMA };

/* For a number whose points group thousands. */
static bool could_be_address(const struct cell *cell)
{
    int parts = 1, part = 0;
    for (const char *at = cell->text; at < cell->text + cell->size && part <= UINT8_MAX; at++) {
        if (*at != '.' && (*at < (part ? '0' : '1') || *at > '9')) return false;
        parts += *at == '.';
        part = *at == '.' ? 0 : part * 10 + (*at - '0');
    }
    return parts == 4 && part <= UINT8_MAX;
}

static void weigh(struct evidence *evidence, const struct cell *cell, size_t column, bool is_picked)
{
    bool has[] = {memchr(cell->text, '.', cell->size) != NULL, memchr(cell->text, ',', cell->size) != NULL};
    if (!has[POINT] && !has[COMMA]) return;
    bool reads[] = {tgi_read_number(cell, '.', NULL) != NOT_A_NUMBER,
                    tgi_read_number(cell, ',', NULL) != NOT_A_NUMBER};
    struct witness *witness = NULL;
    if (reads[POINT] && reads[COMMA]) witness = is_picked ? &evidence->unsure[has[COMMA]] : NULL;
    /* A column that nobody asked for may hold addresses such as 10.200.100.100. */
    if (reads[POINT] != reads[COMMA] && (is_picked || has[reads[COMMA]]))
        witness = &evidence->sure[reads[COMMA]];
    if (witness == &evidence->sure[COMMA] && could_be_address(cell)) witness = &evidence->address;
    if (witness && witness->count++ == 0) *witness = (struct witness){1, column, *cell};
}

static void weigh_table(const struct table *table, struct evidence *evidence, bool picks_only)
{
    struct scanner scanner = table->layout.data;
    for (size_t row = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        for (size_t i = 0; i < (picks_only ? table->pick_count : table->end); i++) {
            size_t column = picks_only ? table->picks[i] : i;
            weigh(evidence, &table->cells[column], column, picks_only);
        }
    }
}

static tg_status settle_decimal_mark(struct table *table)
{
    struct evidence evidence = {0};
    const struct witness *sure = evidence.sure, *unsure = evidence.unsure;
    weigh_table(table, &evidence, true);
    if (evidence.address.count)
        return tgi_fail_cell(
            table->source, &evidence.address.cell, evidence.address.column,
            "could be an address or have thousands; set columns or decimal_mark in tg_csv_options");
    if (sure[POINT].count && sure[COMMA].count) {
        const struct witness *rarer = &sure[sure[COMMA].count <= sure[POINT].count];
        return tgi_fail_cell(table->source, &rarer->cell, rarer->column,
                             "does not have the decimal mark of the other numbers");
    }
    if (!sure[POINT].count && !sure[COMMA].count && (unsure[POINT].count || unsure[COMMA].count))
        weigh_table(table, &evidence, false);

    const struct witness *doubt = NULL;
    table->decimal_mark = sure[COMMA].count > sure[POINT].count ? ',' : '.';
    if (table->decimal_mark == ',') {
        /* One mistyped comma must not make thousands of a file's decimals. */
        if (unsure[POINT].count > sure[COMMA].count) doubt = &unsure[POINT];
    } else if (!sure[POINT].count) {
        /* Semicolons are the separator of those who group with points. */
        if (unsure[POINT].count && table->layout.data.separator == ';') doubt = &unsure[POINT];
        if (unsure[COMMA].count) doubt = &unsure[COMMA];
    }
    if (!doubt) return TG_OK;
    return tgi_fail_cell(table->source, &doubt->cell, doubt->column,
                         "could have decimals or thousands; set decimal_mark in tg_csv_options");
}

static tg_status read_value(const struct table *table, size_t column, double *value)
{
    const struct cell *cell = &table->cells[column];
    enum spelling spelling = tgi_read_number(cell, table->decimal_mark, value);
    if (spelling == A_NUMBER && table->options->dtype == TG_FLOAT32 && isinf((float)*value) && !isinf(*value))
        return tgi_fail_cell(table->source, cell, column, "is too large for float32");
    if (spelling == A_NUMBER) return TG_OK;
    if (spelling == TOO_LARGE) return tgi_fail_cell(table->source, cell, column, "is too large for float64");

    *value = tgi_read_truth(cell);
    if (*value >= 0) return TG_OK;
    enum cell_kind kind = tgi_cell_kind(cell);
    if (kind != EMPTY_CELL && kind != MISSING_CELL)
        return tgi_fail_cell(table->source, cell, column,
                             kind == WORD_CELL ? "is not a number; tg_load_csv can leave a column of text out, "
                                                 "or read it as classes"
                                               : "is not a number");
    *value = (double)NAN;
    if (table->options->empty_is_nan) return TG_OK;
    return tgi_fail_cell(table->source, cell, column,
                         "is an empty cell; set empty_is_nan in tg_csv_options to read it as NaN");
}

static tg_status fill(const struct table *table, void *data)
{
    struct scanner scanner = table->layout.data;
    for (size_t row = 0, index = 0; row < table->rows; row++) {
        next_row(table, &scanner);
        for (size_t i = 0; i < table->pick_count; i++, index++) {
            double value = 0;
            if (read_value(table, table->picks[i], &value)) return TG_ERROR_FORMAT;
            if (table->options->dtype == TG_FLOAT32)
                ((float *)data)[index] = (float)value;
            else
                ((double *)data)[index] = value;
        }
    }
    return TG_OK;
}

tg_tensor *tgi_read_values(struct table *table)
{
    table->decimal_mark = table->options->decimal_mark;
    if (!table->decimal_mark && settle_decimal_mark(table)) return NULL;
    void *data = NULL;
    tg_dims shape = TG_DIMS((int64_t)table->rows, (int64_t)table->pick_count);
    tg_tensor *values = tgi_new_tensor(table->options->dtype, &shape, &data, table->source->who);
    if (values && fill(table, data) == TG_OK) return values;
    tg_dispose(values);
    return NULL;
}
