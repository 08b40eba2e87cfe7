/* What the compiler's flags say in other builds. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

#ifndef TAPEGRAD_PORTABLE
#if defined(__x86_64__)
#define HAS_TARGET_AVX2
#ifndef TAPEGRAD_WITHOUT_AVX512
#define HAS_TARGET_AVX512
#endif
#elif defined(__aarch64__)
#define HAS_TARGET_NEON
#endif
#endif

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-trapping-math")
#if defined(__i386__) && !defined(__SSE2_MATH__)
#pragma GCC target("sse2", "fpmath=sse")
#endif
#endif
