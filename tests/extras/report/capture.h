/* A stream whose text a test can read. */
#ifndef TAPEGRAD_TESTS_EXTRAS_REPORT_CAPTURE_H
#define TAPEGRAD_TESTS_EXTRAS_REPORT_CAPTURE_H

#include <string.h>

#include "tests/helpers/support.h"

static char captured[1 << 16];

static inline FILE *begin_capture(void)
{
    memset(captured, 0, sizeof captured);
    FILE *stream = fmemopen(captured, sizeof captured - 1, "w");
    ck_assert_ptr_nonnull(stream);
    return stream;
}

/* One that refuses every write. */
static inline FILE *read_only_stream(void) { return fmemopen(captured, sizeof captured, "r"); }

#define ASSERT_CAPTURED(text) ck_assert_msg(strstr(captured, text), "no '%s' in %.3000s", text, captured)

#endif
