/* Memory that holds machine code. It is never writable and executable at once. */
#ifndef TAPEGRAD_RUNTIME_OS_CODE_H
#define TAPEGRAD_RUNTIME_OS_CODE_H

#include "runtime/platform/base.h"

/* An executable copy, whose size in whole pages replaces *bytes. NULL, with no error, if the host gives none.
 */
void *tgi_map_code(const void *code, size_t *bytes);
void tgi_unmap_code(void *code, size_t bytes);

/* Whether the host has forbidden it, so that asking again would only fill its logs. */
bool tgi_is_code_refused(void);

#endif
