/* What the tests use of POSIX, and Windows or WASI lacks. A case that needs more than these can do is skipped.
 */
#ifndef TAPEGRAD_TESTS_HELPERS_STAND_IN_POSIX_H
#define TAPEGRAD_TESTS_HELPERS_STAND_IN_POSIX_H

#include <stdio.h>
#include <stdlib.h>

#include "runtime/os/libc.h"

int skip_case(void);

#if defined(_WIN32) || defined(__wasi__)
char *mkdtemp(char *pattern);
FILE *own_tmpfile(void);
#define tmpfile own_tmpfile
#endif

#ifdef _WIN32
/* These write to a file, which fclose copies to the memory. */
FILE *fmemopen(void *memory, size_t size, const char *mode);
FILE *open_memstream(char **text, size_t *size);
int own_fclose(FILE *stream);
#define fclose own_fclose

/* MinGW's know only 66 bits of pi, too few for expected values. */
long double own_sinl(long double x), own_cosl(long double x);
#define sinl own_sinl
#define cosl own_cosl
#endif

/* Only glibc's reports that it is full, and one so small is meant to be. */
#ifndef __GLIBC__
#define fmemopen(memory, size, mode) ((size) < 32 && skip_case() ? NULL : (fmemopen)(memory, size, mode))
#endif

#ifdef __wasi__
int mkstemp(char *pattern);
#define dup(descriptor) skip_case()
#define dup2(from, to) skip_case()
#define FE_UPWARD skip_case()
#endif

#endif
