#include "extras/files/csv/cells.h"

#include "extras/files/csv/unicode.h"

static bool has_mark(const struct source *source, const char *mark, size_t size)
{
    return source->size >= size && memcmp(source->content, mark, size) == 0;
}

static bool is_line_end(char c) { return c == '\n' || c == '\r'; }

static size_t count_line_ends(const char *at, const char *end)
{
    size_t count = 0;
    for (; at < end; at++) count += *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
    return count;
}

static tg_status decode(struct source *source, const char *encoding)
{
    bool is_valid = false;
    if (tgi_decode_source(source, encoding, &is_valid)) return tg_error();
    if (is_valid) return TG_OK;
    size_t line = count_line_ends(source->content, source->content + source->size) + 1;
    return tgi_fail_format(source, "line %zu: the text is not %s", line, encoding);
}

tg_status tgi_start_scanner(struct scanner *scanner, struct source *source, const char *encoding)
{
    if (tgi_load_source(source)) return tg_error();
    if (!encoding && (has_mark(source, "\xFF\xFE\0\0", 4) || has_mark(source, "\0\0\xFE\xFF", 4)))
        encoding = "UTF-32";
    if (!encoding && (has_mark(source, "\xFF\xFE", 2) || has_mark(source, "\xFE\xFF", 2))) encoding = "UTF-16";
    if (encoding && decode(source, encoding)) return tg_error();
    const char *text = source->content, *zero = memchr(text, '\0', source->size);
    if (zero)
        return tgi_fail_format(source,
                               "line %zu has a zero byte, so this is not .npy, IDX or text; for UTF-16 "
                               "without a byte order mark, set encoding in tg_csv_options",
                               count_line_ends(text, zero) + 1);
    *scanner = (struct scanner){text, text + source->size, .line = 1};
    if (has_mark(source, "\xEF\xBB\xBF", 3)) scanner->at += 3;
    return tgi_check_characters(scanner->at, scanner->end, source->who);
}

void tgi_skip_line(struct scanner *scanner)
{
    const char *at = scanner->at, *end = scanner->end;
    while (at < end && !is_line_end(*at)) at++;
    if (end - at >= 2 && at[0] == '\r' && at[1] == '\n') at++;
    scanner->at = at + (at < end);
    scanner->line++;
}

static bool is_space(char c) { return c == ' ' || c == '\t'; }

/* Passes over padding: the spaces and tabs that are not a separator of their own. */
static const char *skip_padding(const struct scanner *scanner, const char *at)
{
    while (at < scanner->end && (*at == ' ' || (*at == '\t' && scanner->separator != '\t'))) at++;
    return at;
}

static bool ends_cell(const struct scanner *scanner, const char *at)
{
    return at == scanner->end || *at == scanner->separator || is_line_end(*at) ||
           (*at == '\t' && scanner->separator == ' ');
}

/* The quote that closes the one at `at` and ends the cell, or NULL. */
static const char *closing_quote(const struct scanner *scanner, const char *at)
{
    while ((at = memchr(at + 1, '"', (size_t)(scanner->end - at - 1)))) {
        if (at + 1 == scanner->end || at[1] != '"')
            return ends_cell(scanner, at + 1) || ends_cell(scanner, skip_padding(scanner, at + 1)) ? at : NULL;
        at++;
    }
    return NULL;
}

bool tgi_next_cell(struct scanner *scanner, struct cell *cell)
{
    const char *start = skip_padding(scanner, scanner->at), *at = start;
    const char *end = at < scanner->end && *at == '"' ? closing_quote(scanner, at) : NULL;
    *cell = (struct cell){.line = scanner->line, .is_quoted = end != NULL};
    if (end) {
        scanner->line += count_line_ends(++start, end);
        at = end + 1;
    } else {
        while (!ends_cell(scanner, at)) at++;
        end = at;
    }
    while (start < end && is_space(*start)) start++;
    while (start < end && is_space(end[-1])) end--;
    cell->text = start;
    cell->size = (size_t)(end - start);

    scanner->at = at = skip_padding(scanner, at);
    if (at == scanner->end || is_line_end(*at)) {
        tgi_skip_line(scanner);
        return false;
    }
    scanner->at += scanner->separator != ' ';
    return true;
}

const char *tgi_keep_cell(char **room, const struct cell *cell)
{
    char *copy = *room, *to = copy;
    for (size_t i = 0; i < cell->size; i++) {
        *to++ = cell->text[i];
        i += cell->is_quoted && cell->text[i] == '"';
    }
    *to = '\0';
    *room = to + 1;
    return copy;
}

/* A line of just "" is how programs write one empty cell, so it is not blank. */
struct extent tgi_next_record(struct scanner *scanner, struct cell *cells, size_t capacity)
{
    struct extent extent = {.line = scanner->line};
    for (bool has_more = true; has_more; extent.width++) {
        struct cell spare, *cell = extent.width < capacity ? &cells[extent.width] : &spare;
        has_more = tgi_next_cell(scanner, cell);
        if (cell->size == 0 && (!cell->is_quoted || has_more || extent.width > 0)) continue;
        if (extent.filled++ == 0) extent.first = extent.width;
        extent.end = extent.width + 1;
    }
    return extent;
}

tg_status tgi_fail_cell(const struct source *source, const struct cell *cell, size_t column, const char *cause)
{
    enum { LONGEST_SHOWN = 40 };
    size_t shown = cell->size < LONGEST_SHOWN ? cell->size : LONGEST_SHOWN;
    while (shown > 0 && shown < cell->size && (cell->text[shown] & 0xC0) == 0x80) shown--;
    return tgi_fail_format(source, "line %zu, column %zu: '%.*s%s' %s", cell->line, column + 1, (int)shown,
                           cell->text, shown < cell->size ? "..." : "", cause);
}
