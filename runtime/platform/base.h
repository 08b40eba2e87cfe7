/* What every source file needs. Functions shared between files start with tgi_, so that the static library
 * cannot clash with its host. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_BASE_H
#define TAPEGRAD_RUNTIME_PLATFORM_BASE_H

#include <tapegrad.h>

#include "runtime/os/libc.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define INTERNAL extern NOT_EXPORTED
#define NEVER_INLINE __attribute__((noinline))
#define UNUSED __attribute__((unused))
/* Of the variable's block, however that is left. */
#define ON_EXIT(function) __attribute__((cleanup(function), unused))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
/* On the way of each small op or run. Such functions lie together, so their speed is the same in every build.
 */
#define HOT __attribute__((hot, aligned(32)))

/* A product that must be rounded before it is added. This build fuses nothing, but that of exported C may. */
#define UNFUSED(product) (product)

/* Exported for libtapegrad-onnx and libtapegrad-mpi alone, which the soname ties to this release. */
#define COMPANION_API TG_API

#define HAS_WIDE_POINTERS (UINTPTR_MAX > UINT32_MAX)

/* A count as a size. One that does not fit becomes one that no allocator grants. */
static inline size_t as_size(int64_t count)
{
    return (int64_t)(size_t)count == count ? (size_t)count : SIZE_MAX;
}

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

/* A place in a table of 2^bits. */
static inline uint64_t hash_of(uint64_t key, int bits)
{
    return key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - bits);
}

static inline uint64_t folded(uint64_t hash, uint64_t word)
{
    return hash * UINT64_C(0x9E3779B97F4A7C15) + word;
}

/* For hashing a sequence. Each bit reaches all others, so equal hashes may stand for equal sequences. */
static inline uint64_t mixed(uint64_t hash, uint64_t word)
{
    hash = folded(hash, word);
    hash = (hash ^ hash >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94D049BB133111EB);
    return hash ^ hash >> 31;
}

static inline uint64_t mixed_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, count - at < sizeof word ? count - at : sizeof word);
        hash = mixed(hash, word);
    }
    return hash;
}

static inline bool same_text(const char *a, const char *b) { return strcmp(a, b) == 0; }

#endif
