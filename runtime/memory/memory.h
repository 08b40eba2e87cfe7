/* All of the library's memory: 64-byte aligned blocks from a bounded cache over the allocator. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_MEMORY_H
#define TAPEGRAD_RUNTIME_MEMORY_MEMORY_H

#include <stdatomic.h>

#include "runtime/platform/base.h"

enum { BLOCK_ALIGNMENT = 64, SIZE_CLASSES = 224, SMALL_SIZE_CLASSES = 44 /* up to 256 KiB */ };

/* The header in front of each block's payload. */
struct block {
    _Alignas(BLOCK_ALIGNMENT) struct block *next;             /* while it is cached */
    size_t bytes;                                             /* with this header */
    void (*release)(void *block, size_t size, void *context); /* of the allocator that gave it */
    void *release_context;
    int size_class;
    /* While it is a tensor's buffer: */
    bool has_ties, is_foreign, is_read_only; /* the first: it is foreign, or `next` lists its companions */
    _Atomic size_t holders;
    union {
        size_t live_bytes;
        /* While it is the first of a list in the process's cache: */
        size_t bundle_bytes;
    };
    struct block *next_bundle;
};

static inline void *payload_of(struct block *block) { return block + 1; }
static inline struct block *block_of(void *payload) { return (struct block *)payload - 1; }

/* Like malloc and free, for count elements of size bytes. Overflow and exhaustion set the error. */
void *tgi_alloc(size_t count, size_t size, const char *who);
void tgi_free(void *payload);

/* For a pointer variable: frees what it points to when its block is left, by a C++ exception too. */
static inline void free_variable(void *variable) { tgi_free(*(void **)variable); }
#define SCOPED ON_EXIT(free_variable)

/* Returns a copy of the array with room for at least `wanted` elements, and frees the old one; or NULL, and
 * changes nothing. Capacities double, so growing is linear. */
void *tgi_grow(void *array, size_t *capacity, size_t wanted, size_t size, const char *who);

/* A copy to be freed with tgi_free. */
char *tgi_copy_text(const char *text, const char *who);

#endif
