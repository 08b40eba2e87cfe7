#include "extras/export_c/text.h"

#include "ops/elements/convert.h"
#include "runtime/platform/text.h"

/* Where `count` more bytes go; NULL after a failure. */
static char *room_for(struct text *text, size_t count)
{
    if (*text->status) return NULL;
    if (text->length + count >= text->capacity) {
        char *grown = tgi_grow(text->at, &text->capacity, text->length + count + 1, 1, EXPORTER);
        if (grown) text->at = grown;
        if (!grown) *text->status = TG_ERROR_MEMORY;
    }
    return *text->status ? NULL : text->at + text->length;
}

void tgi_add_text(struct text *text, const char *bytes, size_t count)
{
    char *end = room_for(text, count);
    if (!end) return;
    *(char *)mempcpy(end, bytes, count) = '\0';
    text->length += count;
}

void tgi_say(struct text *text, const char *format, ...)
{
    char piece[LONGEST_PIECE];
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(piece, sizeof piece, format, arguments);
    va_end(arguments);
    for (const char *line = piece, *end = NULL; line; line = *end ? end + 1 : NULL) {
        end = strchrnul(line, '\n');
        text->depth -= *line == '}';
        for (int i = 0; end > line && i < text->depth; i++) tgi_add_text(text, "    ", 4);
        tgi_add_text(text, line, (size_t)(end - line));
        tgi_add_text(text, "\n", 1);
        text->depth += end > line && end[-1] == '{';
    }
}

size_t tgi_next_identifier(const char **text)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    *text += strcspn(*text, letters);
    return strspn(*text, letters);
}

bool tgi_mentions(const char *text, const char *identifier)
{
    for (size_t length = 0, wanted = strlen(identifier); (length = tgi_next_identifier(&text)); text += length)
        if (length == wanted && memcmp(text, identifier, length) == 0) return true;
    return false;
}

struct phrase tgi_phrase(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase tgi_number_phrase(double number)
{
    if (!isfinite(number)) return tgi_element_phrase(&number, TG_FLOAT64);
    int digits = 15;
    while (tgi_parse_double(PHRASE("%.*g", digits, number), NULL) != number && digits < 17) digits++;
    struct phrase phrase = tgi_phrase("%.*g", digits, number);
    return strpbrk(phrase.text, ".e") ? phrase : tgi_phrase("%s.0", phrase.text);
}

enum { LONGEST_ELEMENT = 28 };

/* As printf's %a, which would take most of a large export's time. Returns the end. */
static char *put_real(char *at, double x)
{
    if (isnan(x)) return stpcpy(at, "NAN");
    if (signbit(x)) *at++ = '-';
    if (isinf(x)) return stpcpy(at, "INFINITY");
    int exponent = 1;
    uint64_t digits = (uint64_t)(frexp(fabs(x), &exponent) * 0x1p53) << 12; /* without the leading one */
    at = stpcpy(at, x == 0 ? "0x0" : digits ? "0x1." : "0x1");
    for (; digits; digits <<= 4) *at++ = "0123456789abcdef"[digits >> 60];
    exponent -= x != 0;
    at = stpcpy(at, exponent < 0 ? "p-" : "p");
    int size = exponent < 0 ? -exponent : exponent;
    for (int unit = 1000; unit > 0; unit /= 10)
        if (size >= unit || unit == 1) *at++ = (char)('0' + size / unit % 10);
    return at;
}

static char *put_element(char *at, const void *data, int64_t index, tg_dtype dtype)
{
    if (dtype == TG_FLOAT64) return put_real(at, ((const double *)data)[index]);
    if (dtype == TG_FLOAT32) {
        float x = ((const float *)data)[index];
        return stpcpy(put_real(at, (double)x), isfinite(x) ? "f" : "");
    }
    int64_t whole = whole_at(data, index, dtype);
    return whole == INT64_MIN ? stpcpy(at, "INT64_MIN")
                              : at + tgi_format(at, LONGEST_ELEMENT, "%lld", (long long)whole);
}

struct phrase tgi_element_phrase(const void *element, tg_dtype dtype)
{
    struct phrase phrase;
    *put_element(phrase.text, element, 0, dtype) = '\0';
    return phrase;
}

void tgi_say_elements(struct text *text, const struct value *value)
{
    enum { IN_LINE = 6 };
    for (int64_t first = 0; first < value->size; first += IN_LINE) {
        char line[IN_LINE * (LONGEST_ELEMENT + 2) + 8], *at = stpcpy(line, "   ");
        for (int64_t i = first; i < min64(first + IN_LINE, value->size); i++)
            at = stpcpy(put_element(stpcpy(at, " "), value->data, i, value->dtype), ",");
        *at++ = '\n';
        tgi_add_text(text, line, (size_t)(at - line));
    }
}

const char *tgi_c_type(tg_dtype dtype)
{
    switch (dtype) {
    case TG_FLOAT32: return "float";
    case TG_FLOAT64: return "double";
    case TG_INT32: return "int32_t";
    case TG_INT64: return "int64_t";
    case TG_UINT8:
    case TG_BOOL: return "uint8_t";
    default: return NULL;
    }
}
