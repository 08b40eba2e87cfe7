/* The functions of angles that libc.h renames. */
#include "runtime/os/libc.h"

#if defined(_WIN32) && defined(__x86_64__)
extern double (*__imp_sin)(double x), (*__imp_cos)(double x), (*__imp_tan)(double x);

double sin(double x) { return __imp_sin(x); }
double cos(double x) { return __imp_cos(x); }
double tan(double x) { return __imp_tan(x); }
float sinf(float x) { return (float)__imp_sin((double)x); }
float cosf(float x) { return (float)__imp_cos((double)x); }
float tanf(float x) { return (float)__imp_tan((double)x); }
#endif
