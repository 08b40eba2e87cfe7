/* Numbers to and from text, whatever the host's locale. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_TEXT_H
#define TAPEGRAD_RUNTIME_PLATFORM_TEXT_H

#include <stdarg.h>

#include "runtime/platform/base.h"

/* snprintf, vsnprintf and strtod in the C locale. */
COMPANION_API int tgi_format(char *text, size_t capacity, const char *format, ...) TG_FORMATS(3, 4);
COMPANION_API int tgi_format_list(char *text, size_t capacity, const char *format, va_list arguments)
    TG_FORMATS(3, 0);
COMPANION_API double tgi_parse_double(const char *text, char **end);

/* Adds to the text that is already there, and cuts what does not fit. */
COMPANION_API void tgi_append(char *text, size_t capacity, const char *format, ...) TG_FORMATS(3, 4);

/* Copies text to *room, moves that past it, and returns the copy. */
static inline const char *keep_text(char **room, const char *text)
{
    const char *copy = *room;
    *room = stpcpy(*room, text) + 1;
    return copy;
}

#endif
