/* Working out from the top of a file what separates its cells, and where its header and its data are. A line
 * above the data is passed over only if it cannot be a row of it. Where it could be, the file is refused. */
#include "extras/files/csv/table.h"
#include "runtime/memory/memory.h"
#include "runtime/platform/text.h"

enum { SAMPLED_ROWS = 128, FIRST_YEAR = 1800, LAST_YEAR = 2200 };

enum role {
    TITLE,
    HEADER,
    DOUBTFUL, /* a title if a header follows, and otherwise data */
    MIXED,    /* the same, but with both numbers and words in place of numbers, as a header might have */
    DATA
};

/* What a record holds. */
struct profile {
    struct scanner start, next;
    struct extent extent;
    struct cell first_cell;
    size_t numbers, words, missing, number_bytes;
    size_t padded, whole, years; /* how many numbers are like 05, 5 and 2020 */
    size_t from_zero, from_one;  /* how many are in their place in 0, 1, 2 and in 1, 2, 3 */
    bool is_comment, follows_blank;
    enum role role;
};

static bool exists(const struct profile *row) { return row->extent.width > 0; }

static enum cell_kind next_kind(struct scanner *scanner, struct cell *cell)
{
    tgi_next_cell(scanner, cell);
    enum cell_kind kind = tgi_cell_kind(cell);
    if (kind == TRUE_CELL || kind == FALSE_CELL) return scanner->truths_are_numbers ? NUMBER_CELL : WORD_CELL;
    /* In 1,5 200,5 the comma is not the separator. */
    bool is_split = scanner->separator == ',' && !cell->is_quoted && holds(cell, ' ');
    return kind == NUMBER_CELL && is_split ? NEAR_NUMBER_CELL : kind;
}

static void note_number(struct profile *row, const struct cell *cell)
{
    double value = 0, position = (double)row->numbers++;
    row->number_bytes += cell->size + 1;
    row->padded += cell->size > 1 && cell->text[0] == '0' && cell->text[1] != '.';
    if (holds(cell, '.') || holds(cell, ',') || !tgi_read_number(cell, '.', &value)) return;
    row->whole++;
    row->years += value >= FIRST_YEAR && value <= LAST_YEAR;
    row->from_zero += value == position;
    row->from_one += value == position + 1;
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
    scanner = row.start;
    for (size_t i = 0; i < row.extent.end; i++) {
        struct cell cell;
        enum cell_kind kind = next_kind(&scanner, &cell);
        row.words += kind == WORD_CELL;
        row.missing += kind == MISSING_CELL;
        if (kind == NUMBER_CELL) note_number(&row, &cell);
    }
    return row;
}

/* ---- The separator ---- */

/* The first rows that have a number, as one separator splits them. */
struct survey {
    struct profile typical; /* of the width that holds the most numbers, the row with the most */
    size_t rows, padded;
    bool is_ragged;
    size_t score, plain_score; /* the bytes that splitting turns into numbers; those of rows of nothing else */
};

static struct survey take_survey(struct scanner scanner, char separator)
{
    struct survey survey = {0};
    ptrdiff_t lead = 0; /* of the typical width over all others, in numbers: Boyer and Moore's majority vote */
    scanner.separator = separator;
    while (scanner.at < scanner.end && survey.rows < SAMPLED_ROWS) {
        struct profile row = profile_of(scanner);
        scanner = row.next;
        if (row.is_comment || row.numbers == 0) continue;
        bool is_as_wide = row.extent.width == survey.typical.extent.width;
        lead += is_as_wide ? (ptrdiff_t)row.numbers : -(ptrdiff_t)row.numbers;
        if (is_as_wide ? row.numbers >= survey.typical.numbers : lead <= 0) survey.typical = row;
        if (lead < 0) lead = -lead;
        survey.is_ragged |= survey.rows++ > 0 && !is_as_wide;
        survey.padded += row.padded;
        if (row.extent.width > 1) survey.score += row.number_bytes;
        if (row.extent.width > 1 && row.numbers == row.extent.filled) survey.plain_score += row.number_bytes;
    }
    if (survey.typical.extent.width == 1) survey.score = survey.plain_score = 0;
    return survey;
}

/* The separator that makes the most of the text numbers. Spaces also part words, so they win over another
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

/* `is_numeric` says which cells of the typical row are numbers. */
static enum role role_of(const struct profile *row, const struct profile *typical, const bool *is_numeric)
{
    const struct extent *line = &row->extent, *table = &typical->extent;
    bool is_as_wide = line->width == table->width, reaches_end = line->end >= table->end;
    bool spans_table = 2 * line->filled >= table->filled && (reaches_end || (is_as_wide && line->filled >= 2));
    bool has_values = row->numbers + row->missing > 0, has_word_for_number = false;
    bool is_prose = row->words > row->numbers && row->words >= typical->words + 2;
    struct scanner scanner = row->start;
    for (size_t i = 0; i < line->end && i < table->end; i++)
        has_word_for_number |= next_kind(&scanner, &(struct cell){0}) == WORD_CELL && is_numeric[i];

    if (has_word_for_number && !row->numbers)
        return (scanner.separator == ' ' ? is_as_wide : spans_table) ? HEADER : TITLE;
    if (has_word_for_number && is_as_wide) return MIXED;
    if (row->words == 0) return has_values ? DATA : DOUBTFUL;
    if (is_as_wide) return has_values && reaches_end ? DATA : DOUBTFUL;
    return !has_values || is_prose ? TITLE : DOUBTFUL;
}

/* The lines above the first that is surely data. */
struct preamble {
    struct scanner data;
    struct profile header, title; /* the last of each */
    struct profile rival;         /* the header before the last */
    struct profile comment;       /* the last, without its # */
    struct profile first_row;     /* the first after the header, or else the first that is no title */
    bool is_commented;            /* the comment could be a header, as numpy.savetxt writes it */
};

static struct preamble read_preamble(struct scanner scanner, const struct profile *typical,
                                     const bool *is_numeric, bool has_no_header)
{
    struct preamble top = {.data = scanner};
    for (bool follows_blank = false, is_done = false; !is_done && scanner.at < scanner.end;) {
        struct profile row = profile_of(scanner);
        scanner = row.next;
        row.role = role_of(&row, typical, is_numeric);
        row.follows_blank = follows_blank;
        if (!row.is_comment) follows_blank = row.extent.filled == 0;
        /* Over a column of text, "# x,2" could be a row. */
        if (row.is_comment && (row.role != DATA || row.extent.width != typical->extent.width)) {
            row.start.at++;
            top.comment = profile_of(row.start);
            top.is_commented = top.comment.extent.width == typical->extent.width &&
                               role_of(&top.comment, typical, is_numeric) == HEADER;
        } else if (row.role == HEADER && !has_no_header) {
            top = (struct preamble){.header = row, .rival = top.header};
        } else if (row.role == TITLE && !exists(&top.header) && !exists(&top.first_row)) {
            top.title = row;
        } else if (row.extent.filled > 0) {
            if (!exists(&top.first_row)) top.first_row = row;
            is_done = !row.is_comment && (row.role == DATA || (row.role == MIXED && exists(&top.header)));
        }
        /* Rows of empty cells at the top may count, but under a title they are spacing. */
        if (!exists(&top.first_row) && (row.extent.filled > 0 || exists(&top.title))) top.data = scanner;
    }
    return top;
}

/* ---- What could be read in two ways ---- */

/* Split at spaces, many a title is as wide as the table. */
static bool has_two_headers(const struct preamble *top)
{
    const struct extent *upper = &top->rival.extent, *lower = &top->header.extent;
    return exists(&top->rival) && top->data.separator != ' ' && !top->header.follows_blank &&
           (upper->end == lower->end || upper->width == lower->width) && upper->filled >= lower->filled;
}

/* Over a column of text or pandas' index, "town,2020,2021" and ",0,1" have the form of a row. */
static bool could_number_columns(const struct profile *first)
{
    struct profile second = profile_of(first->next);
    bool has_index = first->first_cell.size == 0 && second.first_cell.size > 0;
    if (!first->numbers || !second.numbers || !(has_index || first->words)) return false;
    if (first->years == first->numbers) return second.years < second.numbers;
    if (has_index) return first->from_zero == first->numbers;
    bool counts = first->from_zero == first->numbers || first->from_one == first->numbers;
    return counts && first->numbers >= (second.whole == second.numbers ? 4 : 2); /* a short count is chance */
}

static bool starts_with(const struct profile *row, char digit)
{
    return row->first_cell.size == 1 && *row->first_cell.text == digit;
}

/* Whether the title could be a header: one of another width, or with another separator. */
static bool could_be_header(const struct profile *title, const struct profile *row, bool is_separator_stated)
{
    struct scanner upper = title->start, lower = row->start;
    for (const char *other = ",;\t|"; *other && !is_separator_stated; other++) {
        upper.separator = lower.separator = *other;
        struct profile names = profile_of(upper);
        if (names.words > 1 && names.extent.width == profile_of(lower).extent.width) return true;
    }
    if (title->start.separator != ' ' && title->extent.filled > 1) return true;
    /* R's write.table has no name over its row names, which are quoted, or count from 1. */
    struct profile next = profile_of(row->next);
    bool counts = title->extent.filled > 1 && starts_with(row, '1') && starts_with(&next, '2');
    return title->extent.width + 1 == row->extent.width &&
           (counts || (title->first_cell.is_quoted && row->first_cell.is_quoted));
}

static tg_status fail_doubt(const struct table *table, const struct profile *row, const char *doubt,
                            const char *option)
{
    char cause[256];
    tgi_format(cause, sizeof cause, "%s; correct it, or set %s in tg_csv_options", doubt, option);
    return tgi_fail_cell(table->source, &row->first_cell, 0, cause);
}

static tg_status place_header(struct table *table, const struct preamble *top)
{
    const struct profile *first = &top->first_row;
    tg_csv_header header = table->options->header;
    bool is_present = header == TG_CSV_HEADER_PRESENT, is_mixed = first->role == MIXED;
    table->header = top->header.start;
    table->data = top->data;
    if (has_two_headers(top))
        return fail_doubt(table, &top->header, "starts a second line of words: the header, units or data",
                          "skip_lines");
    if (header == TG_CSV_HEADER_DETECT && first->is_comment)
        return fail_doubt(table, first, "starts a comment or a row", "header");
    if (exists(&top->header) || header == TG_CSV_HEADER_ABSENT) return TG_OK;

    if (!is_present && (is_mixed || (!top->is_commented && could_number_columns(first))))
        return fail_doubt(table, first, "starts a header or a row", "header");
    if (exists(&top->title) && !is_mixed &&
        (is_present ||
         (!first->follows_blank && could_be_header(&top->title, first, table->options->separator))))
        return fail_doubt(table, &top->title, "starts a title, or a header that does not fit the rows",
                          "separator or skip_lines");
    if (top->is_commented && !is_mixed) {
        table->header = top->comment.start;
    } else if (is_present) {
        table->header = first->start;
        table->data = first->next;
    }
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
        is_numeric[i] = next_kind(&scanner, &(struct cell){0}) == NUMBER_CELL;
    start.separator = scanner.separator;
    struct preamble top =
        read_preamble(start, typical, is_numeric, table->options->header == TG_CSV_HEADER_ABSENT);
    tgi_free(is_numeric);

    /* 1,5 on every line is two columns, unless something speaks for one column of decimals. */
    bool could_be_single = survey->score && single->typical.extent.width == 1 && single->rows >= survey->rows;
    if (!could_be_single || exists(&top.header)) return place_header(table, &top);
    bool has_one_name = top.title.extent.width == 1 && !top.first_row.follows_blank;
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

tg_status tgi_find_layout(struct table *table, struct scanner start)
{
    struct scanner top = start;
    char stated = skip_top(&top, table->options);
    struct survey single = take_survey(top, (char)(stated ? stated : '\t'));
    struct survey survey = stated ? single : best_survey(top, single);
    if (survey.rows > 0) return place_table(table, top, &survey, &single);
    if (start.truths_are_numbers)
        return tgi_fail_format(table->source, "there is no data: no number from line %zu on", top.line);
    start.truths_are_numbers = true;
    return tgi_find_layout(table, start);
}
