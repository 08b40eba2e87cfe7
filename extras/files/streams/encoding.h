/* Text from one encoding to another. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_ENCODING_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_ENCODING_H

#include <iconv.h>

#include "runtime/platform/error.h"

/* The caller closes the converter with iconv_close. */
tg_status tgi_open_converter(iconv_t *converter, const char *to, const char *from, const char *who);

/* Converts size bytes into *to and moves that past them. False, with no error, at the first bytes that are not
 * valid or have no room before end. */
bool tgi_convert_text(iconv_t converter, char **to, const char *end, const char *from, size_t size);

bool tgi_is_utf8(const char *text);

/* tolower would ask the locale. */
static inline int lower_ascii(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

#endif
