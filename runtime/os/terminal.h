#ifndef TAPEGRAD_RUNTIME_OS_TERMINAL_H
#define TAPEGRAD_RUNTIME_OS_TERMINAL_H

#include <stdio.h>

/* The width of the terminal behind a stream, or 0 unless there is one that takes ANSI's escape sequences. */
int tgi_terminal_columns(FILE *stream);

#endif
