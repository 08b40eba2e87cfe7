/* The types that every other header uses. */
#ifndef TAPEGRAD_BASE_H
#define TAPEGRAD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The version of these headers. tg_version gives that of the library that runs. */
#define TG_VERSION_MAJOR 2
#define TG_VERSION_MINOR 0
#define TG_VERSION_PATCH 0

/* A DLL exports its functions. A program calls them as it would any other, so it needs no definition. */
#if defined(_WIN32) && defined(TAPEGRAD_BUILDS_DLL)
#define TG_API __declspec(dllexport)
#elif defined(_WIN32) || !defined(__GNUC__)
#define TG_API
#else
#define TG_API __attribute__((visibility("default")))
#endif

/* Lets the compiler check a format of printf, and the arguments from number `first` on. */
#if defined(__MINGW32__) && !defined(__clang__)
#define TG_FORMATS(place, first) __attribute__((format(gnu_printf, place, first)))
#elif defined(__GNUC__)
#define TG_FORMATS(place, first) __attribute__((format(printf, place, first)))
#else
#define TG_FORMATS(place, first)
#endif

#ifdef __cplusplus
#define TG_BEGIN_DECLARATIONS extern "C" {
#define TG_END_DECLARATIONS }
#else
#define TG_BEGIN_DECLARATIONS
#define TG_END_DECLARATIONS
#endif

typedef enum tg_status {
    TG_OK,
    TG_ERROR_ARGUMENT, /* not a tensor, disposed, unknown name, value out of range */
    TG_ERROR_DTYPE,
    TG_ERROR_SHAPE,    /* also an axis or index out of range */
    TG_ERROR_GRADIENT, /* no tape, no gradient rule, y does not depend on x */
    TG_ERROR_MEMORY,
    TG_ERROR_FILE,          /* cannot be opened, read or written */
    TG_ERROR_FORMAT,        /* a file's content is wrong */
    TG_ERROR_NUMERIC,       /* a NaN or an infinity where the caller asked to be told of one */
    TG_ERROR_COMMUNICATION, /* MPI failed */
    TG_ERROR_UNAVAILABLE    /* it takes a package that the library was built without */
} tg_status;

/* A contiguous, row-major array. The pointer is a checked handle: one that was disposed, or never was a
 * tensor, gives TG_ERROR_ARGUMENT and is not followed. So is the pointer to every other object that the
 * library makes, such as an optimizer, a generator or an open file. */
typedef struct tg_tensor tg_tensor;

/* Leaves out an optional tensor argument. NULL cannot, because it stands for an earlier failure. */
#ifdef __cplusplus
#define TG_NO_TENSOR (reinterpret_cast<tg_tensor *>(1))
#else
#define TG_NO_TENSOR ((tg_tensor *)1)
#endif

typedef enum tg_dtype {
    TG_NO_DTYPE,
    TG_FLOAT32,
    TG_FLOAT64,
    TG_FLOAT16,
    TG_BFLOAT16,
    TG_COMPLEX64,
    TG_COMPLEX128,
    TG_INT32,
    TG_INT64,
    TG_UINT8,
    TG_BOOL,   /* one byte */
    TG_STRING, /* an element is a const char *; the text is copied */
    TG_QUINT8, /* this and the next two are codes with a scale and an offset: see tg_quantize */
    TG_QINT8,
    TG_QINT16
} tg_dtype;

#define TG_MAX_RANK 8

/* A shape, a list of axes or a permutation. */
typedef struct tg_dims {
    int count;
    int64_t at[TG_MAX_RANK];
} tg_dims;

/* TG_DIMS(2, 3) is {2, {2, 3}}. TG_NO_DIMS is a scalar's shape. TG_ALL_AXES names every axis. */
#ifdef __cplusplus
extern "C++" template <typename... Sizes> constexpr tg_dims tg_dims_of(Sizes... sizes)
{
    return tg_dims{static_cast<int>(sizeof...(sizes)), {static_cast<int64_t>(sizes)...}};
}
#define TG_DIMS(...) tg_dims_of(__VA_ARGS__)
#define TG_DIMS_COUNTING(count) (tg_dims{count, {0}})
#else
#define TG_DIMS(...) ((tg_dims){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TG_DIMS_COUNTING(count) ((tg_dims){count, {0}})
#endif
#define TG_NO_DIMS TG_DIMS_COUNTING(0)
#define TG_ALL_AXES TG_DIMS_COUNTING(-1)

#ifndef __cplusplus
/* Any options struct as an argument: TG_OPTIONS(tg_nn_dense_options, .no_bias = true). */
#define TG_OPTIONS(type, ...) (&(const type){__VA_ARGS__})
#endif

#endif
