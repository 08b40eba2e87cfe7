#include "extras/files/csv/unicode.h"

#include "extras/files/streams/encoding.h"
#include "runtime/memory/memory.h"

#ifdef HAS_ICONV
#include <errno.h>
#include <iconv.h>

tg_status tgi_decode_source(struct source *source, const char *encoding, bool *is_valid)
{
    enum { MOST_GROWTH = 3 }; /* one byte of a code page can be three of UTF-8 */
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return errno == ENOMEM ? tg_fail(TG_ERROR_MEMORY, "%s: out of memory for iconv", source->who)
                               : tg_fail(TG_ERROR_ARGUMENT, "%s: iconv cannot convert encoding '%s' to UTF-8",
                                         source->who, encoding);
    char *text = tgi_alloc(source->size, MOST_GROWTH, source->who), *end = text, *input = source->content;
    size_t left = source->size, room = source->size * MOST_GROWTH;
    /* The second call flushes: CP1255 and CP1258 hold a letter back, in case an accent follows. */
    *is_valid = text && iconv(converter, &input, &left, &end, &room) != SIZE_MAX &&
                iconv(converter, NULL, NULL, &end, &room) != SIZE_MAX;
    iconv_close(converter);
    if (text) tgi_replace_content(source, text, (size_t)(end - text));
    return text ? TG_OK : TG_ERROR_MEMORY;
}
#else
tg_status tgi_decode_source(struct source *source, const char *encoding, bool *is_valid)
{
    *is_valid = same_text(encoding, "UTF-8") || same_text(encoding, "utf-8");
    return *is_valid ? TG_OK : tgi_fail_without(source->who, "a CSV file that is not UTF-8", "iconv");
}
#endif

#ifdef HAS_UTF8PROC
#include <utf8proc.h>

tg_status tgi_check_characters(UNUSED const char *text, UNUSED const char *end, UNUSED const char *who)
{
    return TG_OK;
}

char tgi_category_of(int32_t character) { return *utf8proc_category_string(character); }

char *tgi_normalize(const char *text, bool folds)
{
    uint8_t *mapped = NULL;
    utf8proc_option_t options = UTF8PROC_COMPOSE | (folds ? UTF8PROC_CASEFOLD | UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text, 0, &mapped, options | UTF8PROC_NULLTERM);
    return size == UTF8PROC_ERROR_INVALIDUTF8 ? strdup(text) : (char *)mapped;
}
#else
tg_status tgi_check_characters(const char *text, const char *end, const char *who)
{
    while (text < end && (uint8_t)*text < 0x80) text++;
    return text == end ? TG_OK : tgi_fail_without(who, "a CSV file with text beyond ASCII", "utf8proc");
}

char tgi_category_of(int32_t character)
{
    int lower = lower_ascii((char)character);
    return (char)(lower >= 'a' && lower <= 'z' ? 'L' : lower >= '0' && lower <= '9' ? 'N' : 'P');
}

char *tgi_normalize(const char *text, bool folds)
{
    char *copy = strdup(text);
    for (char *at = copy; folds && at && *at; at++) *at = (char)lower_ascii(*at);
    return copy;
}
#endif
