#include "extras/files/csv/number.h"

#include <math.h>

#include "extras/files/csv/unicode.h"
#include "runtime/platform/text.h"

enum { LONGEST_NUMBER = 400, EXPONENT_BYTES = 16 }; /* any double fits, even written without an exponent */

/* A number on its way to digits × 10^exponent. */
struct reader {
    const char *at, *end;
    const char *decimal_mark, *group_mark;
    char *digits; /* with room for the exponent after them */
    int count, exponent;
};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* The token is in lower case, and matches either. */
static inline bool take(struct reader *reader, const char *token)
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

static bool take_minus(struct reader *reader) { return take(reader, "-") || take(reader, "\u2212"); }

/* Also as accountants write it: (5) and 5-. Returns whether the number is negative. */
static bool take_sign(struct reader *reader)
{
    if (take_minus(reader)) return true;
    if (take(reader, "+") || reader->end - reader->at < 2) return false;
    bool is_negative = reader->end[-1] == '-' || (reader->end[-1] == ')' && take(reader, "("));
    reader->end -= is_negative;
    return is_negative;
}

static bool take_group_mark(struct reader *reader)
{
    /* No-break, narrow and thin spaces, the Swiss apostrophes, and the no-break space of Windows code pages. */
    static const char others[][4] = {" ", "\u00A0", "\u202F", "\u2009", "'", "\u2019", "\xA0"};
    if (reader->at == reader->end || *reader->at == *reader->decimal_mark) return false;
    for (int i = 0; i < COUNT(others); i++)
        if (take(reader, others[i])) return true;
    return take(reader, reader->group_mark);
}

static bool take_exponent(struct reader *reader)
{
    enum { BEYOND_ANY_DOUBLE = 100000 };
    if (!take(reader, "e")) return true;
    bool is_negative = !take(reader, "+") && take_minus(reader);
    const char *start = reader->at;
    int exponent = 0;
    for (; reader->at < reader->end && is_digit(*reader->at); reader->at++)
        if (exponent < BEYOND_ANY_DOUBLE) exponent = exponent * 10 + (*reader->at - '0');
    reader->exponent += is_negative ? -exponent : exponent;
    return reader->at > start;
}

static bool take_magnitude(struct reader *reader)
{
    int leading = take_digits(reader);
    bool can_group = leading >= 1 && leading <= 3 && reader->digits[0] != '0';
    while (can_group && take_group_mark(reader))
        if (take_digits(reader) != 3) return false;
    if (take(reader, reader->decimal_mark)) {
        reader->exponent = -take_digits(reader);
        if (!reader->exponent && *reader->decimal_mark == ',')
            return false; /* "1," is a number and a separator */
    }
    return reader->count > 0 && take_exponent(reader);
}

/* Correctly rounded: with few digits and a small exponent, both operands are exact. */
static double magnitude_of(struct reader *reader)
{
    enum { EXACT_DIGITS = 15 };
    if (reader->count <= EXACT_DIGITS && reader->exponent <= 0 && -reader->exponent <= EXACT_DIGITS) {
        int64_t whole = 0, scale = 1;
        for (int i = 0; i < reader->count; i++) whole = whole * 10 + (reader->digits[i] - '0');
        for (int i = 0; i > reader->exponent; i--) scale *= 10;
        return (double)whole / (double)scale;
    }
    tgi_format(reader->digits + reader->count, EXPONENT_BYTES, "e%d", reader->exponent);
    return tgi_parse_double(reader->digits, NULL);
}

enum spelling tgi_read_number(const struct cell *cell, char mark, double *value)
{
    char digits[LONGEST_NUMBER + EXPONENT_BYTES];
    struct reader reader = {cell->text, cell->text + cell->size, mark == ',' ? "," : ".",
                            mark == ',' ? "." : ",", digits};
    bool is_negative = take_sign(&reader), is_nan = take(&reader, "nan");
    bool is_named = is_nan || take(&reader, "infinity") || take(&reader, "inf");
    if (cell->size > LONGEST_NUMBER || !(is_named || take_magnitude(&reader)) || reader.at != reader.end)
        return NOT_A_NUMBER;
    if (!value) return A_NUMBER;
    double magnitude = is_nan ? (double)NAN : is_named ? HUGE_VAL : magnitude_of(&reader);
    *value = is_negative ? -magnitude : magnitude;
    return isinf(magnitude) && !is_named ? TOO_LARGE : A_NUMBER;
}

static bool is_word(const struct cell *cell, const char *word)
{
    struct reader reader = {cell->text, cell->text + cell->size};
    return take(&reader, word) && reader.at == reader.end;
}

/* Whether it has a letter before any digit. I, l, O and o are mistyped digits, so they do not count. */
static bool has_name(const struct cell *cell)
{
    for (const char *at = cell->text, *end = at + cell->size; at < end;) {
        int32_t character = tgi_take_character(&at, end);
        if (character < 0) return true;
        char category = tgi_category_of(character);
        if (category == 'N') return false;
        if (category == 'L' && (character >= 0x80 || !strchr("IlOo", character))) return true;
    }
    return false;
}

enum cell_kind tgi_cell_kind(const struct cell *cell)
{
    static const char missing[][5] = {"na", "n/a", "#n/a", "null", "?"};
    if (cell->size == 0) return EMPTY_CELL;
    if (tgi_read_number(cell, '.', NULL) || tgi_read_number(cell, ',', NULL)) return NUMBER_CELL;
    for (int i = 0; i < COUNT(missing); i++)
        if (is_word(cell, missing[i])) return MISSING_CELL;
    if (is_word(cell, "true")) return TRUE_CELL;
    if (is_word(cell, "false")) return FALSE_CELL;
    bool is_error = *cell->text == '#' && strchr("!?", cell->text[cell->size - 1]);
    return !is_error && has_name(cell) ? WORD_CELL : NEAR_NUMBER_CELL;
}
