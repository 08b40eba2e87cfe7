#include "extras/files/streams/encoding.h"

#include <errno.h>
#include <utf8proc.h>

tg_status tgi_open_converter(iconv_t *converter, const char *to, const char *from, const char *who)
{
    *converter = iconv_open(to, from);
    if ((intptr_t)*converter != -1) return TG_OK;
    if (errno == ENOMEM) return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for iconv", who);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: iconv cannot convert encoding '%s' to %s", who, from, to);
}

bool tgi_convert_text(iconv_t converter, char **to, const char *end, const char *from, size_t size)
{
    char *input = (char *)(uintptr_t)from; /* iconv only reads it */
    size_t room = (size_t)(end - *to);
    /* The second call flushes: CP1255 and CP1258 hold a letter back, in case an accent follows. */
    return iconv(converter, &input, &size, to, &room) != SIZE_MAX &&
           iconv(converter, NULL, NULL, to, &room) != SIZE_MAX;
}

bool tgi_is_utf8(const char *text)
{
    return utf8proc_decompose((const uint8_t *)text, 0, NULL, 0, UTF8PROC_NULLTERM) >= 0;
}
