/* A line above the data is passed over only if it cannot be a row of it. Where it could be, the file is
 * refused. */
#include "io/csv/layout.h"

#include <math.h>

#include "io/csv/number.h"
#include "runtime/memory/memory.h"

enum { SAMPLED_ROWS = 128 };

/* What a record holds. */
struct profile {
    struct scanner start;
    struct extent extent;
    size_t kinds[WORD_CELL + 1], number_bytes;
    bool has_padded_number; /* such as 05 */
};

static bool is_comment(const struct scanner *scanner)
{
    const char *at = scanner->at;
    return scanner->end - at >= 2 && at[0] == '#' && strchr(" #\r\n", at[1]);
}

static enum cell_kind next_kind(struct scanner *scanner, struct cell *cell)
{
    tgi_next_cell(scanner, cell);
    return scanner->truths_are_numbers && tgi_read_truth(cell) >= 0 ? NUMBER_CELL : tgi_cell_kind(cell);
}

static struct profile next_profile(struct scanner *scanner)
{
    struct profile row = {.start = *scanner};
    struct scanner again = *scanner;
    row.extent = tgi_next_record(scanner, NULL, 0);
    for (size_t i = 0; i < row.extent.end; i++) {
        struct cell cell;
        enum cell_kind kind = next_kind(&again, &cell);
        /* In 1,5 200,5 the comma is not the separator. */
        if (kind == NUMBER_CELL && again.separator == ',' && !cell.is_quoted &&
            memchr(cell.text, ' ', cell.size))
            kind = NEAR_NUMBER_CELL;
        row.kinds[kind]++;
        if (kind != NUMBER_CELL) continue;
        row.number_bytes += cell.size + 1;
        row.has_padded_number |= cell.size > 1 && cell.text[0] == '0' && cell.text[1] != '.';
    }
    return row;
}

/* ---- The separator ---- */

/* The first rows that have a number, as one separator splits them. */
struct survey {
    struct profile typical; /* of the width that holds the most numbers, the row with the most */
    const bool *is_numeric; /* for each of its cells */
    size_t rows, end;       /* end is the furthest that rows of that width are filled */
    size_t score;           /* the bytes that splitting turns into numbers */
    size_t plain_score;     /* the same, of rows that hold nothing else */
    bool is_ragged, has_padded_number;
};

static void summarize(struct survey *survey, const struct profile *rows)
{
    size_t most = 0;
    for (size_t i = 0; i < survey->rows; i++) {
        size_t numbers = rows[i].kinds[NUMBER_CELL], end = 0;
        for (const struct profile *row = rows; row < rows + survey->rows; row++) {
            if (row->extent.width != rows[i].extent.width) continue;
            numbers += row->kinds[NUMBER_CELL];
            if (row->extent.end > end) end = row->extent.end;
        }
        if (numbers < most) continue;
        most = numbers;
        survey->typical = rows[i];
        survey->end = end;
    }
    for (const struct profile *row = rows; row < rows + survey->rows; row++) {
        survey->is_ragged |= row->extent.width != survey->typical.extent.width;
        survey->has_padded_number |= row->has_padded_number;
        if (survey->typical.extent.width == 1 || row->extent.width == 1) continue;
        survey->score += row->number_bytes;
        if (row->kinds[NUMBER_CELL] == row->extent.filled) survey->plain_score += row->number_bytes;
    }
}

static struct survey take_survey(struct scanner scanner, char separator, struct profile *rows)
{
    struct survey survey = {0};
    scanner.separator = separator;
    while (scanner.at < scanner.end && survey.rows < SAMPLED_ROWS) {
        if (is_comment(&scanner)) {
            tgi_skip_line(&scanner);
            continue;
        }
        rows[survey.rows] = next_profile(&scanner);
        survey.rows += rows[survey.rows].kinds[NUMBER_CELL] > 0;
    }
    summarize(&survey, rows);
    return survey;
}

/* The separator that makes the most of the text numbers. Spaces also part words, so they win over another
 * separator only by rows without any. `single` is the survey by tabs, which leave a single column whole. */
static struct survey best_survey(struct scanner top, const struct survey *single, struct profile *rows)
{
    struct survey best = *single;
    for (const char *separator = ";,| "; *separator; separator++) {
        struct survey other = take_survey(top, *separator, rows);
        size_t score = *separator == ' ' && best.score > 0 ? other.plain_score : other.score;
        if (score > best.score) best = other;
    }
    return best;
}

/* ---- The header ---- */

static bool *find_numeric_columns(const struct profile *typical, const char *who)
{
    bool *is_numeric = tgi_alloc(typical->extent.end, sizeof *is_numeric, who);
    struct scanner scanner = typical->start;
    for (size_t i = 0; is_numeric && i < typical->extent.end; i++)
        is_numeric[i] = next_kind(&scanner, &(struct cell){0}) == NUMBER_CELL;
    return is_numeric;
}

static bool has_word_for_number(const struct profile *row, const struct survey *survey)
{
    struct scanner scanner = row->start;
    for (size_t i = 0; i < row->extent.end && i < survey->typical.extent.end; i++)
        if (next_kind(&scanner, &(struct cell){0}) == WORD_CELL && survey->is_numeric[i]) return true;
    return false;
}

static bool spans_table(const struct profile *row, const struct survey *survey)
{
    const struct extent *extent = &row->extent, *typical = &survey->typical.extent;
    bool is_as_wide = extent->width == typical->width;
    if (row->start.separator == ' ') return is_as_wide;
    return 2 * extent->filled >= typical->filled &&
           (extent->end >= survey->end || (is_as_wide && extent->filled >= 2));
}

enum role {
    TITLE,
    HEADER,
    DOUBTFUL, /* a title if a header follows, and otherwise data */
    MIXED,    /* the same, but with both numbers and words in place of numbers, as a header might have */
    DATA
};

static enum role role_of(const struct profile *row, const struct survey *survey)
{
    size_t numbers = row->kinds[NUMBER_CELL], words = row->kinds[WORD_CELL];
    bool is_as_wide = row->extent.width == survey->typical.extent.width;
    bool has_values = numbers + row->kinds[MISSING_CELL] > 0;
    bool is_prose = words > numbers && words >= survey->typical.kinds[WORD_CELL] + 2;
    if (has_word_for_number(row, survey)) {
        if (numbers == 0) return spans_table(row, survey) ? HEADER : TITLE;
        if (is_as_wide) return MIXED;
    }
    if (is_as_wide) return has_values && (words == 0 || row->extent.end >= survey->end) ? DATA : DOUBTFUL;
    if (words == 0) return has_values ? DATA : DOUBTFUL;
    return !has_values || is_prose ? TITLE : DOUBTFUL;
}

/* The lines above the first that is surely data. A profile whose width is 0 stands for none. */
struct preamble {
    struct profile header, title, comment; /* the last of each */
    struct profile first_row;              /* the first after the header, or else the first that is no title */
    struct scanner after_comments;         /* the line after the last comment above the first row, or the top */
    enum role first_role;
    size_t rival_line;  /* of another header, with no blank line between them */
    bool title_touches; /* no blank line is between the title and the first row */
};

static void note_header(struct preamble *top, const struct profile *row, bool follows_blank)
{
    const struct extent *old = &top->header.extent;
    /* Split at spaces, many a title is as wide as the table. */
    bool is_rival = (old->end == row->extent.end || old->width == row->extent.width) &&
                    old->filled >= row->extent.filled && row->start.separator != ' ' && !follows_blank;
    *top = (struct preamble){.header = *row, .rival_line = is_rival ? old->line : 0};
}

static void note_comment(struct preamble *top, struct scanner *scanner)
{
    struct scanner text = *scanner;
    tgi_skip_line(scanner);
    text.at++;
    text.end = scanner->at;
    if (!top->first_row.extent.width) top->after_comments = *scanner;
    top->comment = next_profile(&text);
}

/* "# x,2" is a row if the first column is text. */
static bool could_be_row(struct scanner line, const struct survey *survey)
{
    struct scanner rest = line;
    tgi_skip_line(&rest);
    line.end = rest.at;
    struct profile row = next_profile(&line);
    return row.extent.width == survey->typical.extent.width && role_of(&row, survey) == DATA;
}

static struct preamble read_preamble(struct scanner scanner, const struct survey *survey, tg_csv_header header)
{
    struct preamble top = {.after_comments = scanner};
    bool follows_blank = false;
    for (enum role role = TITLE; role != DATA && scanner.at < scanner.end;) {
        if (is_comment(&scanner) && !could_be_row(scanner, survey)) {
            note_comment(&top, &scanner);
            continue;
        }
        struct profile row = next_profile(&scanner);
        bool is_blank = row.extent.filled == 0;
        role = is_blank ? TITLE : is_comment(&row.start) ? DOUBTFUL : role_of(&row, survey);
        if ((role == HEADER && header == TG_CSV_HEADER_ABSENT) || (role == MIXED && top.header.extent.width))
            role = DATA;
        if (role == HEADER) {
            note_header(&top, &row, follows_blank);
        } else if (!is_blank && !top.first_row.extent.width) {
            *(role == TITLE && !top.header.extent.width ? &top.title : &top.first_row) = row;
            top.first_role = role;
            top.title_touches = top.title.extent.width && !follows_blank;
        }
        follows_blank = is_blank;
    }
    return top;
}

static struct cell first_cell(struct scanner scanner)
{
    struct cell cell;
    tgi_next_cell(&scanner, &cell);
    return cell;
}

static tg_status fail_ambiguous(const struct source *source, const struct profile *row, const char *cause)
{
    struct cell cell = first_cell(row->start);
    return tgi_fail_cell(source, &cell, 0, cause);
}

/* What a line's numbers could be, as names of columns. */
struct numbering {
    size_t count;
    double first;
    bool are_years, count_up, are_whole, starts_empty;
};

static struct numbering next_numbering(struct scanner *scanner)
{
    enum { FIRST_YEAR = 1800, LAST_YEAR = 2200 };
    struct numbering line = {0, 0, true, true, true, first_cell(*scanner).size == 0};
    for (bool has_more = true; has_more;) {
        struct cell cell;
        double value = 0;
        has_more = tgi_next_cell(scanner, &cell);
        if (!tgi_read_number(&cell, '.', &value) && !tgi_read_number(&cell, ',', &value)) continue;
        if (line.count == 0) line.first = value;
        bool is_whole = value == floor(value) && !memchr(cell.text, '.', cell.size);
        line.are_whole &= is_whole;
        line.are_years &= is_whole && value >= FIRST_YEAR && value <= LAST_YEAR;
        line.count_up &=
            is_whole && (line.first == 0 || line.first == 1) && value == line.first + (double)line.count;
        line.count++;
    }
    return line;
}

/* Over a column of text or pandas' index, "town,2020,2021" and ",0,1" have the form of a row. */
static bool could_number_columns(const struct profile *row)
{
    struct scanner scanner = row->start;
    struct numbering first = next_numbering(&scanner), second = next_numbering(&scanner);
    bool has_index = first.starts_empty && !second.starts_empty;
    if (!first.count || !second.count || !(has_index || row->kinds[WORD_CELL])) return false;
    if (first.are_years) return !second.are_years;
    if (has_index) return first.count_up && first.first == 0;
    return first.count_up && first.count >= (second.are_whole ? 4 : 2);
}

/* R's write.table has no name over its row names, which are quoted, or count from 1. */
static bool could_lack_row_names(const struct profile *title, const struct profile *row)
{
    struct scanner next = row->start;
    tgi_next_record(&next, NULL, 0);
    struct cell first = first_cell(row->start), second = first_cell(next);
    bool counts = first.size == 1 && *first.text == '1' && second.size == 1 && *second.text == '2';
    return title->extent.width + 1 == row->extent.width &&
           ((first.is_quoted && first_cell(title->start).is_quoted) || (counts && title->extent.width > 1));
}

/* Whether another separator makes a header of the title. */
static bool could_be_split_otherwise(const struct preamble *top)
{
    for (const char *separator = ",;\t|"; top->title_touches && *separator; separator++) {
        struct scanner title = top->title.start, row = top->first_row.start;
        if (*separator == title.separator) continue;
        title.separator = row.separator = *separator;
        struct profile names = next_profile(&title);
        if (names.kinds[WORD_CELL] > 1 && names.extent.width == tgi_next_record(&row, NULL, 0).width)
            return true;
    }
    return false;
}

/* For a file in which no line is plainly a header. */
static tg_status settle_header(const struct source *source, const struct preamble *top,
                               const struct survey *survey, tg_csv_header header, struct layout *layout)
{
    const struct profile *title = &top->title, *first = &top->first_row;
    if (header == TG_CSV_HEADER_ABSENT) return TG_OK;
    /* numpy.savetxt writes its header as a comment. */
    bool has_commented_header = top->first_role != MIXED &&
                                top->comment.extent.width == survey->typical.extent.width &&
                                role_of(&top->comment, survey) == HEADER;
    if (header == TG_CSV_HEADER_DETECT &&
        (top->first_role == MIXED || (!has_commented_header && could_number_columns(first))))
        return fail_ambiguous(source, first,
                              "starts a line with both numbers and words or gaps, which could be a header or "
                              "data; correct it, or set header in tg_csv_options");
    bool could_be_header = header == TG_CSV_HEADER_PRESENT ? title->extent.width && top->first_role != MIXED
                                                           : top->title_touches && title->extent.filled >= 2 &&
                                                                 title->start.separator != ' ';
    if (could_be_header || (top->title_touches && could_lack_row_names(title, first)))
        return fail_ambiguous(source, title,
                              "starts a line that could be a title, or a header that does not fit the rows; "
                              "correct it, or set skip_lines in tg_csv_options");
    if (has_commented_header) {
        layout->header = top->comment.start;
    } else if (header == TG_CSV_HEADER_PRESENT) {
        layout->header = layout->data = first->start;
        tgi_next_record(&layout->data, NULL, 0);
    }
    return TG_OK;
}

static tg_status place_table(const struct source *source, const struct preamble *top,
                             const struct survey *survey, tg_csv_header header, struct layout *layout)
{
    *layout = (struct layout){.header = top->header.start, .data = top->first_row.start};
    /* Rows of empty cells at the top may count, but under a title they are spacing. */
    if (top->first_row.extent.width && !top->title.extent.width) layout->data = top->after_comments;
    if (top->rival_line)
        return fail_ambiguous(source, &top->header,
                              "starts a second line of words, which could be the header, units or mistyped "
                              "data; remove one of the two, or set skip_lines in tg_csv_options");
    if (header == TG_CSV_HEADER_DETECT && top->first_row.extent.width && is_comment(&top->first_row.start))
        return fail_ambiguous(
            source, &top->first_row,
            "starts a comment or a row; remove it, or set header in tg_csv_options to read it");
    if (!top->header.extent.width) return settle_header(source, top, survey, header, layout);

    /* A row of empty cells under the header may count. */
    layout->data = layout->header;
    tgi_next_record(&layout->data, NULL, 0);
    for (struct scanner at = layout->data; at.line < top->first_row.start.line;) {
        bool is_skipped = is_comment(&at);
        tgi_skip_line(&at);
        if (is_skipped) layout->data = at;
    }
    return TG_OK;
}

/* ---- Both ---- */

/* Passes over the lines that the caller names, and Excel's "sep=;". Returns the separator, if one is stated. */
static char skip_top(struct scanner *top, const tg_csv_options *options)
{
    for (int i = 0; i < options->skip_lines && top->at < top->end; i++) tgi_skip_line(top);
    const char *at = top->at;
    if (top->end - at < 6 || memcmp(at, "sep=", 4) != 0 || !strchr(",;\t| ", at[4])) return options->separator;
    tgi_skip_line(top);
    if (options->separator) return options->separator;
    return at[4];
}

/* `single` is the survey of the file as one column. */
static tg_status find_table(const struct source *source, struct scanner scanner, const tg_csv_options *options,
                            const struct survey *survey, const struct survey *single, struct layout *layout)
{
    scanner.separator = survey->typical.start.separator;
    struct preamble top = read_preamble(scanner, survey, options->header);

    /* 1,5 on every line is two columns, unless something speaks for one column of decimals. */
    bool could_be_single = survey->score > 0 && single->typical.extent.width == 1 &&
                           single->rows >= survey->rows && !top.header.extent.width;
    bool has_single_name = top.title_touches && top.title.extent.width == 1;
    if (could_be_single &&
        (options->decimal_mark == scanner.separator || (has_single_name && survey->is_ragged)))
        return find_table(source, scanner, options, single, single, layout);
    if (could_be_single && (has_single_name || survey->has_padded_number))
        return fail_ambiguous(
            source, &single->typical,
            "could be one number or several; set separator or decimal_mark in tg_csv_options");
    if (!options->separator && options->header != TG_CSV_HEADER_ABSENT && could_be_split_otherwise(&top))
        return fail_ambiguous(
            source, &top.title,
            "is a title, or a header with another separator; set separator in tg_csv_options");
    return place_table(source, &top, survey, options->header, layout);
}

tg_status tgi_find_layout(const struct source *source, struct scanner top, const tg_csv_options *options,
                          struct layout *layout)
{
    struct profile *rows = tgi_alloc(SAMPLED_ROWS, sizeof *rows, source->who);
    if (!rows) return TG_ERROR_MEMORY;
    struct scanner start = top;
    char stated = skip_top(&top, options);
    struct survey single = take_survey(top, (char)(stated ? stated : '\t'), rows);
    struct survey survey = stated ? single : best_survey(top, &single, rows);
    tgi_free(rows);
    if (survey.rows == 0 && !start.truths_are_numbers) {
        start.truths_are_numbers = true;
        return tgi_find_layout(source, start, options, layout);
    }
    if (survey.rows == 0)
        return tgi_fail_format(source, "no cell from line %zu on is a number, so there is no data", top.line);

    bool *is_numeric = find_numeric_columns(&survey.typical, source->who);
    if (!is_numeric) return TG_ERROR_MEMORY;
    survey.is_numeric = is_numeric;
    single.is_numeric = &(const bool){true};
    tg_status status = find_table(source, top, options, &survey, &single, layout);
    tgi_free(is_numeric);
    return status;
}
