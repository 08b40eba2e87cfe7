/* Working out from the top of a file what separates its cells, and where its header and its data are. A line is
 * a title, a header or a row only if it cannot be another of them. Where it could be, the file is refused. */
#include <math.h>

#include "extras/files/csv/table.h"
#include "runtime/memory/memory.h"
#include "runtime/platform/text.h"

enum { SAMPLED_ROWS = 128 };

/* What all the numbers of a line may be. Those that name columns are so more often than those of a row. */
enum trait { QUOTED, WHOLE, YEARS, SEQUENCE, TRAITS };

/* What a record holds. */
struct profile {
    struct scanner start, next;
    struct extent extent;
    struct cell first_cell, last_word;
    size_t words, numbers, values; /* the last are numbers, truths and marks for what is missing */
    size_t value_bytes, padded;    /* the last are numbers like 05 */
    size_t rises, falls, uneven;   /* steps from one number to the next */
    double last, step;
    bool lacks[TRAITS], is_comment, follows_blank;
};

static bool exists(const struct profile *row) { return row->extent.width > 0; }

static enum cell_kind next_kind(struct scanner *scanner, struct cell *cell)
{
    tgi_next_cell(scanner, cell);
    enum cell_kind kind = tgi_cell_kind(cell);
    /* In 1,5 200,5 the comma is not the separator. */
    bool is_split = scanner->separator == ',' && !cell->is_quoted && holds(cell, ' ');
    return kind == NUMBER_CELL && is_split ? NEAR_NUMBER_CELL : kind;
}

static void note_number(struct profile *row, const struct cell *cell)
{
    double value = 0;
    if (!tgi_read_number(cell, '.', &value)) tgi_read_number(cell, ',', &value);
    row->padded += cell->size > 1 && cell->text[0] == '0' && cell->text[1] != '.';
    row->rises += row->numbers > 0 && value > row->last;
    row->falls += row->numbers > 0 && value < row->last;
    row->uneven += row->numbers++ > 1 && !(fabs(value - row->last - row->step) <= 1e-6 * fabs(row->step));
    row->step = value - row->last;
    row->last = value;
    row->lacks[QUOTED] |= !cell->is_quoted || holds(cell, ',');
    row->lacks[WHOLE] |= holds(cell, '.') || holds(cell, ',') || value != floor(value);
    row->lacks[YEARS] |= row->lacks[WHOLE] || value < 1800 || value > 2200;
    size_t shortest = value == 1 && row->step == 1 && !row->lacks[WHOLE] ? 2
                      : row->uneven                                      ? 6
                                                                         : 3; /* shorter ones are chance */
    row->lacks[SEQUENCE] =
        row->numbers < shortest || (row->rises + 1 < row->numbers && row->falls + 1 < row->numbers);
}

static struct profile profile_of(struct scanner scanner)
{
    struct profile row = {scanner, scanner};
    row.is_comment = scanner.end - scanner.at >= 2 && scanner.at[0] == '#' && strchr(" #\r\n", scanner.at[1]);
    if (row.is_comment) { /* it ends with its line, whatever quotes it has */
        tgi_skip_line(&row.next);
        scanner.end = row.start.end = row.next.at;
    }
    row.extent = tgi_next_record(row.is_comment ? &scanner : &row.next, &row.first_cell, 1);
    if (row.extent.width == 1 && row.first_cell.size == 0) row.extent.filled = 0; /* "" may only be spacing */
    scanner = row.start;
    for (size_t i = 0; i < row.extent.end; i++) {
        struct cell cell;
        enum cell_kind kind = next_kind(&scanner, &cell);
        if (kind == WORD_CELL) row.words++, row.last_word = cell;
        if (kind == EMPTY_CELL || kind == WORD_CELL || kind == NEAR_NUMBER_CELL) continue;
        row.values++;
        row.value_bytes += cell.size + 1;
        if (kind == NUMBER_CELL) note_number(&row, &cell);
    }
    return row;
}

/* ---- The separator ---- */

/* The first rows that have a value, as one separator splits them. */
struct survey {
    struct profile typical; /* of the width that holds the most values, the row with the most numbers */
    size_t rows, padded;
    bool is_ragged;
    size_t score, plain_score; /* the bytes that splitting turns into values; those of rows of nothing else */
};

static struct survey take_survey(struct scanner scanner, char separator)
{
    struct survey survey = {0};
    ptrdiff_t lead = 0; /* of the typical width over all others, in values: Boyer and Moore's majority vote */
    scanner.separator = separator;
    while (scanner.at < scanner.end && survey.rows < SAMPLED_ROWS) {
        struct profile row = profile_of(scanner);
        scanner = row.next;
        if (row.is_comment || row.values == 0) continue;
        bool is_as_wide = row.extent.width == survey.typical.extent.width;
        lead += is_as_wide ? (ptrdiff_t)row.values : -(ptrdiff_t)row.values;
        if (is_as_wide ? row.numbers >= survey.typical.numbers : lead <= 0) survey.typical = row;
        if (lead < 0) lead = -lead;
        survey.is_ragged |= survey.rows++ > 0 && !is_as_wide;
        survey.padded += row.padded;
        if (row.extent.width > 1) survey.score += row.value_bytes;
        if (row.extent.width > 1 && row.values == row.extent.filled) survey.plain_score += row.value_bytes;
    }
    if (survey.typical.extent.width == 1) survey.score = survey.plain_score = 0;
    return survey;
}

/* The separator that makes the most of the text values. Spaces also part words, so they win over another
 * separator only by rows without any. `best` starts as the survey by tabs. */
static struct survey best_survey(struct scanner top, struct survey best)
{
    for (const char *separator = ";,| "; *separator; separator++) {
        struct survey other = take_survey(top, *separator);
        if ((*separator == ' ' && best.score > 0 ? other.plain_score : other.score) > best.score) best = other;
    }
    return best;
}

/* ---- The lines above the data ---- */

enum role { TITLE, HEADER, ROW, DOUBTFUL };

/* A header spans the table, and has no number but a word where the typical row has one. */
static enum role role_of(const struct profile *row, const struct profile *typical, const bool *is_numeric)
{
    const struct extent *line = &row->extent, *table = &typical->extent;
    bool is_as_wide = line->width == table->width, has_word_for_number = false;
    bool spans =
        2 * line->filled >= table->filled && (line->end >= table->end || (is_as_wide && line->filled > 1));
    if (row->start.separator == ' ') spans = is_as_wide;
    struct scanner scanner = row->start;
    for (size_t i = 0; i < line->end && i < table->end; i++)
        has_word_for_number |= next_kind(&scanner, &(struct cell){0}) == WORD_CELL && is_numeric[i];
    if (has_word_for_number && !row->numbers) return spans ? HEADER : TITLE;
    if (!has_word_for_number && row->values && (spans || !row->words)) return ROW;
    return !spans && row->words && (!row->values || row->words > typical->words + 1) ? TITLE : DOUBTFUL;
}

static bool end_alike(const struct profile *a, const struct profile *b)
{
    const struct cell *x = &a->last_word, *y = &b->last_word;
    return x->size > 0 && x->size == y->size && !memcmp(x->text, y->text, x->size);
}

/* Columns may be named 0, 1, 2, or by years or wavelengths. So the first line is a row only if it is like most
 * of those beneath it. */
static bool stands_out(const struct profile *first)
{
    struct profile row = *first, second = {0};
    size_t rows = 0, unlike[TRAITS] = {0}, as_first = 0, as_second = 0;
    for (int i = 0; i < SAMPLED_ROWS && row.next.at < row.next.end; i++) {
        row = profile_of(row.next);
        if (!row.numbers) continue;
        if (rows++ == 0) second = row;
        for (int trait = 0; trait < TRAITS; trait++) unlike[trait] += row.lacks[trait];
        as_first += end_alike(&row, first);
        as_second += end_alike(&row, &second);
    }
    if (!first->numbers || !rows) return rows > 0 && tgi_cell_kind(&first->first_cell) != MISSING_CELL;
    bool rises = first->rises + 1 == first->numbers, counts = first->last == (double)first->rises;
    for (int trait = 0; trait < TRAITS; trait++) {
        /* What a row may well be by chance tells only if no other is so. */
        bool is_weak = (trait == SEQUENCE && !counts) || (trait == WHOLE && first->numbers == 1);
        if (!first->lacks[trait] && (rises || trait != WHOLE) &&
            unlike[trait] > (is_weak ? rows - 1 : rows / 2))
            return true;
    }
    /* In 400,410,class above counts, the word is none of the classes, which come again. */
    return !first->lacks[WHOLE] && rises && first->numbers > 1 && as_first == 0 && as_second > 1;
}

/* The lines down to the first that is surely a row. */
struct preamble {
    struct scanner data;
    struct profile header, title; /* the last of each */
    struct profile rival;         /* the header before the last */
    struct profile comment;       /* the last, without its # */
    struct profile first;         /* after the header, or else the first that is no title */
    bool is_commented;            /* the comment is a header, as numpy.savetxt writes one */
    bool is_first_sure;
};

static struct preamble read_preamble(struct scanner scanner, const struct profile *typical,
                                     const bool *is_numeric, bool has_no_header)
{
    struct preamble top = {.data = scanner};
    for (bool follows_blank = false, is_done = false; !is_done && scanner.at < scanner.end;) {
        struct profile row = profile_of(scanner);
        enum role role = role_of(&row, typical, is_numeric);
        scanner = row.next;
        row.follows_blank = follows_blank;
        if (!row.is_comment) follows_blank = row.extent.filled == 0;
        /* Over a column of text, "# x,2" could be a row. */
        if (row.is_comment && (role != ROW || is_numeric[0] || row.extent.width != typical->extent.width)) {
            row.start.at++;
            top.comment = profile_of(row.start);
            top.is_commented = top.comment.extent.width == typical->extent.width &&
                               role_of(&top.comment, typical, is_numeric) == HEADER;
        } else if (role == HEADER && !has_no_header) {
            top = (struct preamble){.header = row, .rival = top.header};
        } else if (role == TITLE && !exists(&top.header) && !exists(&top.first)) {
            top = (struct preamble){.title = row};
        } else if (row.extent.filled > 0) {
            top.is_first_sure |= !exists(&top.first) && role == ROW;
            if (!exists(&top.first)) top.first = row;
            is_done = !row.is_comment && (role == ROW || exists(&top.header));
        }
        /* Rows of empty cells at the top may count, but under a title they are spacing. */
        if (!exists(&top.first) && (row.extent.filled > 0 || exists(&top.title))) top.data = scanner;
    }
    return top;
}

static tg_status fail_doubt(const struct table *table, const struct profile *row, const char *doubt,
                            const char *option)
{
    char cause[256];
    tgi_format(cause, sizeof cause, "%s; correct it, or set %s in tg_csv_options", doubt, option);
    return tgi_fail_cell(table->source, &row->first_cell, 0, cause);
}

/* It has a separator, or is one cell short: R's write.table puts no name over its row names. */
static bool could_be_header(const struct profile *title, const struct profile *row)
{
    const struct cell *text = &title->first_cell;
    bool is_one_short = title->extent.width + 1 == row->extent.width;
    if (title->start.separator == ' ') return is_one_short;
    return title->extent.filled > 1 || (is_one_short && text->is_quoted) || holds(text, ',') ||
           holds(text, ';') || holds(text, '\t') || holds(text, '|');
}

static tg_status place_header(struct table *table, const struct preamble *top)
{
    const struct profile *first = &top->first, *title = &top->title;
    tg_csv_header header = table->options->header;
    table->header = top->header.start;
    table->data = top->data;
    if (exists(&top->rival) && !top->header.follows_blank &&
        top->rival.extent.filled >= top->header.extent.filled)
        return fail_doubt(table, &top->header, "starts a second line of words: the header, units or data",
                          "skip_lines");
    if (header == TG_CSV_HEADER_DETECT && first->is_comment)
        return fail_doubt(table, first, "starts a comment or a row", "header");
    if (exists(&top->header) || header == TG_CSV_HEADER_ABSENT) return TG_OK;

    if (top->is_commented && top->is_first_sure) {
        table->header = top->comment.start;
        return TG_OK;
    }
    bool is_row = top->is_first_sure && !stands_out(first);
    if (is_row && exists(title) &&
        (header == TG_CSV_HEADER_PRESENT || (!first->follows_blank && could_be_header(title, first))))
        return fail_doubt(table, title, "starts a title, or a header that does not fit the rows",
                          "separator or skip_lines");
    if (header == TG_CSV_HEADER_DETECT)
        return is_row ? TG_OK : fail_doubt(table, first, "starts a header or a row", "header");
    table->header = first->start;
    table->data = first->next;
    return TG_OK;
}

/* `single` is the survey by tabs, which leave a single column whole. */
static tg_status place_table(struct table *table, struct scanner start, const struct survey *survey,
                             const struct survey *single)
{
    const struct profile *typical = &survey->typical;
    struct scanner scanner = typical->start;
    bool *is_numeric = tgi_alloc(typical->extent.end, sizeof *is_numeric, table->source->who);
    if (!is_numeric) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < typical->extent.end; i++)
        is_numeric[i] = next_kind(&scanner, &(struct cell){0}) == NUMBER_CELL || !typical->numbers;
    start.separator = scanner.separator;
    struct preamble top =
        read_preamble(start, typical, is_numeric, table->options->header == TG_CSV_HEADER_ABSENT);
    tgi_free(is_numeric);

    /* 1,5 on every line is two columns, unless something speaks for one column of decimals. */
    bool could_be_single = survey->score && single->typical.extent.width == 1 && single->rows >= survey->rows;
    if (!could_be_single || exists(&top.header)) return place_header(table, &top);
    bool has_one_name = top.title.extent.width == 1 && !top.first.follows_blank;
    if (table->options->decimal_mark == start.separator || (has_one_name && survey->is_ragged))
        return place_table(table, start, single, single);
    if (!has_one_name && !survey->padded) return place_header(table, &top);
    return fail_doubt(table, &single->typical, "could be one number or several", "separator or decimal_mark");
}

/* Passes over the lines that the caller names, and Excel's "sep=;". Returns the separator, if one is stated. */
static char skip_top(struct scanner *top, const tg_csv_options *options)
{
    for (int i = 0; i < options->skip_lines && top->at < top->end; i++) tgi_skip_line(top);
    const char *at = top->at;
    if (top->end - at < 6 || memcmp(at, "sep=", 4) != 0 || !strchr(",;\t| ", at[4])) return options->separator;
    tgi_skip_line(top);
    return (char)(options->separator ? options->separator : at[4]);
}

tg_status tgi_find_layout(struct table *table, struct scanner top)
{
    char stated = skip_top(&top, table->options);
    struct survey single = take_survey(top, (char)(stated ? stated : '\t'));
    struct survey survey = stated ? single : best_survey(top, single);
    if (survey.rows > 0) return place_table(table, top, &survey, &single);
    return tgi_fail_format(table->source, "there is no data: no number from line %zu on", top.line);
}
