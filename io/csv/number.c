#include "io/csv/number.h"

#include <math.h>

#include "runtime/platform/text.h"

enum { LONGEST_NUMBER = 400 }; /* any double fits, even written without an exponent */

/* A number on its way to digits × 10^exponent. */
struct reader {
    const char *at, *end;
    char digits[LONGEST_NUMBER + 16];
    int count, exponent;
};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool take_char(struct reader *reader, char c)
{
    if (reader->at == reader->end || *reader->at != c) return false;
    reader->at++;
    return true;
}

/* The token is in lower case, and matches either. */
static bool take(struct reader *reader, const char *token)
{
    const char *at = reader->at;
    for (; *token; token++, at++)
        if (at == reader->end || lower_ascii(*at) != *token) return false;
    reader->at = at;
    return true;
}

static int take_digits(struct reader *reader)
{
    int before = reader->count;
    while (reader->at < reader->end && is_digit(*reader->at)) reader->digits[reader->count++] = *reader->at++;
    return reader->count - before;
}

static bool take_minus(struct reader *reader) { return take_char(reader, '-') || take(reader, "\u2212"); }

/* Also as accountants write it: (5) and 5-. Returns whether the number is negative. */
static bool take_sign(struct reader *reader)
{
    if (take_minus(reader)) return true;
    if (take_char(reader, '+') || reader->end - reader->at < 2) return false;
    bool is_negative = reader->end[-1] == '-' || (reader->end[-1] == ')' && take_char(reader, '('));
    reader->end -= is_negative;
    return is_negative;
}

static bool take_group_mark(struct reader *reader, char mark)
{
    /* No-break, narrow and thin spaces, the Swiss apostrophes, and the no-break space of Windows code pages. */
    static const char others[][4] = {" ", "\u00A0", "\u202F", "\u2009", "'", "\u2019", "\xA0"};
    if (reader->at == reader->end || *reader->at == mark) return false;
    for (int i = 0; i < COUNT(others); i++)
        if (take(reader, others[i])) return true;
    return take_char(reader, mark == '.' ? ',' : '.');
}

static bool take_whole_part(struct reader *reader, char mark)
{
    int leading = take_digits(reader);
    bool can_group = leading >= 1 && leading <= 3 && reader->digits[0] != '0';
    while (can_group && take_group_mark(reader, mark))
        if (take_digits(reader) != 3) return false;
    return true;
}

static bool take_exponent(struct reader *reader)
{
    enum { BEYOND_ANY_DOUBLE = 100000 };
    if (!take(reader, "e")) return true;
    bool is_negative = !take_char(reader, '+') && take_minus(reader);
    const char *start = reader->at;
    int exponent = 0;
    for (; reader->at < reader->end && is_digit(*reader->at); reader->at++)
        if (exponent < BEYOND_ANY_DOUBLE) exponent = exponent * 10 + (*reader->at - '0');
    reader->exponent += is_negative ? -exponent : exponent;
    return reader->at > start;
}

static bool take_magnitude(struct reader *reader, char mark)
{
    reader->count = reader->exponent = 0;
    if (!take_whole_part(reader, mark)) return false;
    if (take_char(reader, mark)) {
        reader->exponent = -take_digits(reader);
        if (reader->exponent == 0 && mark == ',') return false; /* "1," is a number and a separator */
    }
    return reader->count > 0 && take_exponent(reader);
}

/* Correctly rounded: with few digits and a small exponent, both operands are exact. */
static double magnitude_of(struct reader *reader)
{
    enum { EXACT_DIGITS = 15 };
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    if (reader->count <= EXACT_DIGITS && reader->exponent <= 0 && -reader->exponent < COUNT(powers)) {
        int64_t whole = 0;
        for (int i = 0; i < reader->count; i++) whole = whole * 10 + (reader->digits[i] - '0');
        return (double)whole / powers[-reader->exponent];
    }
    tgi_format(reader->digits + reader->count, sizeof reader->digits - LONGEST_NUMBER, "e%d", reader->exponent);
    return tgi_parse_double(reader->digits, NULL);
}

static void start_reader(struct reader *reader, const struct cell *cell)
{
    reader->at = cell->text;
    reader->end = cell->text + cell->size;
}

enum spelling tgi_read_number(const struct cell *cell, char mark, double *value)
{
    struct reader reader;
    start_reader(&reader, cell);
    bool is_negative = take_sign(&reader), is_nan = take(&reader, "nan");
    bool is_named = is_nan || take(&reader, "infinity") || take(&reader, "inf");
    if (cell->size > LONGEST_NUMBER || !(is_named || take_magnitude(&reader, mark)) || reader.at != reader.end)
        return NOT_A_NUMBER;
    if (!value) return A_NUMBER;
    double magnitude = is_nan ? (double)NAN : is_named ? HUGE_VAL : magnitude_of(&reader);
    *value = is_negative ? -magnitude : magnitude;
    return isinf(magnitude) && !is_named ? TOO_LARGE : A_NUMBER;
}

static bool is_word(const struct cell *cell, const char *word)
{
    struct reader reader;
    start_reader(&reader, cell);
    return take(&reader, word) && reader.at == reader.end;
}

int tgi_read_truth(const struct cell *cell)
{
    return is_word(cell, "true") ? 1 : is_word(cell, "false") ? 0 : -1;
}

enum cell_kind tgi_cell_kind(const struct cell *cell)
{
    static const char missing[][5] = {"na", "n/a", "#n/a", "null", "?"};
    if (cell->size == 0) return EMPTY_CELL;
    if (tgi_read_number(cell, '.', NULL) || tgi_read_number(cell, ',', NULL)) return NUMBER_CELL;
    for (int i = 0; i < COUNT(missing); i++)
        if (is_word(cell, missing[i])) return MISSING_CELL;
    const char *at = cell->text, *last = at + cell->size - 1;
    if (*at == '#' && (*last == '!' || *last == '?')) return NEAR_NUMBER_CELL;
    while (at < last && strchr("+-.,(\"'$<>~", *at)) at++;
    return is_digit(*at) ? NEAR_NUMBER_CELL : WORD_CELL;
}
