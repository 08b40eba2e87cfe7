/* UTF-8. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_ENCODING_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_ENCODING_H

#include "runtime/platform/error.h"

static inline bool is_character(int32_t number)
{
    return number >= 0 && number <= 0x10FFFF && (number < 0xD800 || number > 0xDFFF);
}

/* Moves *at, which is before end, past a character and returns that; or -1 if the bytes are not valid. */
int32_t tgi_take_character(const char **at, const char *end);

/* Writes at most four bytes, and returns their end. */
char *tgi_put_character(char *to, int32_t character);

bool tgi_is_utf8(const char *text);

/* tolower would ask the locale. */
static inline int lower_ascii(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

#endif
