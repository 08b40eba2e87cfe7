#include "extras/files/safetensors/json.h"

#include <stdlib.h>

#include "extras/files/streams/encoding.h"
#include "runtime/memory/memory.h"
#include "runtime/platform/text.h"

static const char escape_letters[] = "\"\\bfnrt/", escaped_bytes[] = "\"\\\b\f\n\r\t/";

static void skip_space(char **at) { *at += strspn(*at, " \t\n\r"); }

static bool take_token(char **at, const char *token)
{
    if (strncmp(*at, token, strlen(token)) != 0) return false;
    *at += strlen(token);
    skip_space(at);
    return true;
}

/* The four digits of \u00E9, or -1. */
static int32_t take_unit(char **at)
{
    char digits[5] = "";
    if ((*at)[0] != '\\' || (*at)[1] != 'u') return -1;
    for (int i = 0; i < 4; i++)
        if (!(digits[i] = (*at)[2 + i]) || !strchr("0123456789abcdefABCDEF", digits[i])) return -1;
    *at += 6;
    return (int32_t)strtol(digits, NULL, 16);
}

/* The character of an escape; not positive for one that is wrong, or that a C string cannot hold. */
static int32_t take_escape(char **at)
{
    const char *letter = (*at)[1] ? strchr(escape_letters, (*at)[1]) : NULL;
    if (letter) {
        *at += 2;
        return escaped_bytes[letter - escape_letters];
    }
    int32_t unit = take_unit(at);
    if (unit < 0xD800 || unit > 0xDFFF) return unit;
    int32_t second = take_unit(at);
    bool is_pair = unit < 0xDC00 && second >= 0xDC00 && second <= 0xDFFF;
    return is_pair ? 0x10000 + (unit - 0xD800) * 0x400 + (second - 0xDC00) : -1;
}

/* Decodes into `to`, unless that is NULL. No character grows. */
static bool take_string(char **at, char *to)
{
    if (**at != '"') return false;
    for (++*at; **at != '"';) {
        bool is_escape = **at == '\\';
        if (!**at) return false;
        int32_t character = is_escape ? take_escape(at) : (uint8_t) * (*at)++;
        if (character <= 0) return false;
        if (to && is_escape) to = tgi_put_character(to, character);
        if (to && !is_escape) *to++ = (char)character;
    }
    if (to) *to = '\0';
    return take_token(at, "\"");
}

static double take_number(char **at)
{
    char *start = *at, *first = start + (*start == '-');
    if (*first < '0' || *first > '9' || first[1] == 'x' || first[1] == 'X') return (double)NAN;
    double number = tgi_parse_double(start, at);
    skip_space(at);
    return number;
}

static bool skip_value(char **at, int depth)
{
    enum { DEEPEST = 1000 }; /* for the stack's sake, whatever limit the caller has set */
    bool is_object = take_token(at, "{");
    if (!is_object && !take_token(at, "["))
        return **at == '"' ? take_string(at, NULL)
                           : take_token(at, "null") || take_token(at, "true") || take_token(at, "false") ||
                                 !isnan(take_number(at));
    const char *closing = is_object ? "}" : "]";
    if (take_token(at, closing)) return true;
    do {
        if (is_object && !(take_string(at, NULL) && take_token(at, ":"))) return false;
        if (depth == DEEPEST || !skip_value(at, depth + 1)) return false;
    } while (take_token(at, ","));
    return take_token(at, closing);
}

bool tgi_json_skip(char **at) { return skip_value(at, 0); }

bool tgi_json_enter(char **at, char bracket)
{
    if (take_token(at, (char[]){bracket, '\0'})) return true;
    tgi_json_skip(at);
    return false;
}

bool tgi_json_has_item(char **at)
{
    return take_token(at, ",") || !(take_token(at, "}") || take_token(at, "]"));
}

const char *tgi_json_text(char **at)
{
    char *text = **at == '"' ? *at : NULL;
    if (text ? take_string(at, text) : tgi_json_skip(at)) take_token(at, ":");
    return text;
}

double tgi_json_number(char **at)
{
    double number = take_number(at);
    if (isnan(number)) tgi_json_skip(at);
    return number;
}

void tgi_json_put(struct json_writer *json, const char *text)
{
    size_t size = strlen(text), wanted = json->length + size;
    if (json->has_failed || size == 0) return;
    char *room =
        wanted <= json->capacity ? json->text : tgi_grow(json->text, &json->capacity, wanted, 1, json->who);
    if ((json->has_failed = !room)) return;
    json->text = room;
    json->length = (size_t)((char *)mempcpy(room + json->length, text, size) - room);
}

void tgi_json_put_escaped(struct json_writer *json, const char *text)
{
    for (; *text; text++) {
        char spelling[8] = {*text};
        const char *escaped = *text == '/' ? NULL : strchr(escaped_bytes, *text);
        if (escaped)
            tgi_format(spelling, sizeof spelling, "\\%c", escape_letters[escaped - escaped_bytes]);
        else if ((uint8_t)*text < ' ')
            tgi_format(spelling, sizeof spelling, "\\u%04x", (unsigned)*text);
        tgi_json_put(json, spelling);
    }
}

void tgi_json_put_name(struct json_writer *json, const char *prefix, const char *name)
{
    if (json->has_failed) return;
    tgi_json_put(json, json->text[json->length - 1] == '{' ? "\"" : ",\"");
    tgi_json_put(json, prefix);
    tgi_json_put_escaped(json, name);
    tgi_json_put(json, "\":");
}
