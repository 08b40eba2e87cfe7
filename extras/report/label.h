/* The caller's text, made safe to show. */
#ifndef TAPEGRAD_EXTRAS_REPORT_LABEL_H
#define TAPEGRAD_EXTRAS_REPORT_LABEL_H

#include "runtime/platform/base.h"

enum { UTF8_BYTES = 4 }; /* the most that a character takes */

/* Copies up to limit characters. Each byte of a control character, which could steer a
 * terminal, or of anything else that is not UTF-8 fit for XML, becomes '?'. to may be from. */
void tgi_copy_printable(char *to, const char *from, int limit);

#endif
