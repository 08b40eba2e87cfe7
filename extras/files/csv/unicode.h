/* What a table needs to know of text beyond ASCII: from iconv and utf8proc, where the build has them. */
#ifndef TAPEGRAD_EXTRAS_FILES_CSV_UNICODE_H
#define TAPEGRAD_EXTRAS_FILES_CSV_UNICODE_H

#include "extras/files/streams/source.h"

/* Turns the source's content into UTF-8, up to the first bytes that are not valid, and tells if there were
 * none.
 */
tg_status tgi_decode_source(struct source *source, const char *encoding, bool *is_valid);

/* Fails unless the next two functions can handle the text. */
tg_status tgi_check_characters(const char *text, const char *end, const char *who);

/* 'L' for a letter, 'N' for a number, and some other letter for the rest. */
char tgi_category_of(int32_t character);

/* Composes accents and, to fold, drops case and other variants. Text in a code page keeps its bytes. The result
 * is from malloc, or NULL if that fails. */
char *tgi_normalize(const char *text, bool folds);

#endif
