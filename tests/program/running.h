/* What the tests of programs share. */
#ifndef TAPEGRAD_TESTS_PROGRAM_RUNNING_H
#define TAPEGRAD_TESTS_PROGRAM_RUNNING_H

#include <string.h>

#include "tests/helpers/support.h"

/* The one output of a program of one input, or of none; NULL on failure. */
static inline tg_tensor *run_on(tg_program *program, tg_tensor *x)
{
    tg_tensor *y = NULL;
    tg_run(program, &x, &y);
    return y;
}

/* What tg_program_print says, valid until the next call. */
static inline const char *printed(tg_program *program)
{
    static char text[1 << 17];
    FILE *stream = fmemopen(text, sizeof text, "w");
    ASSERT_OK(tg_program_print(stream, program));
    fclose(stream);
    return text;
}

static inline int count_in(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

/* Defines a step with one output, which counts its calls. */
#define STEP(name, expression)                                               \
    static tg_status name(tg_tensor *const *x, tg_tensor **y, void *context) \
    {                                                                        \
        (void)x, (void)context, calls++;                                     \
        *y = (expression);                                                   \
        return *y ? TG_OK : tg_error();                                      \
    }

#endif
