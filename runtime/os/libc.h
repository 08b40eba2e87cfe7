/* The few functions of POSIX and GNU that the library uses and some C library lacks. base.h includes this. */
#ifndef TAPEGRAD_RUNTIME_OS_LIBC_H
#define TAPEGRAD_RUNTIME_OS_LIBC_H

#include <math.h>
#include <string.h>
#include <strings.h>

#if defined(_WIN32) || defined(__APPLE__)
#undef mempcpy
#undef stpcpy
#define mempcpy own_mempcpy
#define stpcpy own_stpcpy
#define strchrnul own_strchrnul

static inline void *mempcpy(void *to, const void *from, size_t size)
{
    return (char *)memcpy(to, from, size) + size;
}
static inline char *stpcpy(char *to, const char *from)
{
    return (char *)mempcpy(to, from, strlen(from) + 1) - 1;
}
static inline char *strchrnul(const char *text, int c)
{
    const char *found = strchr(text, c);
    return found ? strchr(found, c) : strchr(text, '\0');
}
#endif

/* lgamma, which elsewhere than on Windows writes to a global. */
static inline double log_gamma_of(double x)
{
#ifdef _WIN32
    return lgamma(x);
#else
#ifdef __APPLE__
    double lgamma_r(double x, int *sign); /* which math.h hides unless _REENTRANT came before it */
#endif
    int sign = 0;
    return lgamma_r(x, &sign);
#endif
}

/* MinGW's own know only 66 bits of pi, so angles.c passes these on to Windows. */
#if defined(_WIN32) && defined(__x86_64__)
double sin(double x) __asm__("tgi_sin"), cos(double x) __asm__("tgi_cos"), tan(double x) __asm__("tgi_tan");
float sinf(float x) __asm__("tgi_sinf"), cosf(float x) __asm__("tgi_cosf"), tanf(float x) __asm__("tgi_tanf");
#endif

/* Spares hot data a load through the table of addresses, which Windows does not have. */
#ifdef _WIN32
#define NOT_EXPORTED
#else
#define NOT_EXPORTED __attribute__((visibility("hidden")))
#endif

/* On Windows GCC spills wide vectors with aligned moves to a stack that it does not align (its bug 54412). */
#if defined(_WIN32) && defined(VECTOR_BYTES) && !defined(__clang__)
#define MOVE_UNALIGNED(aligned, unaligned) \
    __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm");
MOVE_UNALIGNED(vmovaps, vmovups)
MOVE_UNALIGNED(vmovapd, vmovupd)
MOVE_UNALIGNED(vmovdqa, vmovdqu)
MOVE_UNALIGNED(vmovdqa32, vmovdqu32)
MOVE_UNALIGNED(vmovdqa64, vmovdqu64)
#endif

#endif
