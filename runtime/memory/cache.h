/* Blocks, from the caches over the allocator. Small ones are each thread's own, and take a few instructions. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_CACHE_H
#define TAPEGRAD_RUNTIME_MEMORY_CACHE_H

#include "runtime/memory/heap.h"

INTERNAL _Atomic size_t tgi_thread_cache_limit;

/* There are four classes to each doubling, so a block is at most a quarter too large. */
static inline int size_class_of(size_t size)
{
    size_t last_line = (size - (size > 0)) / BLOCK_ALIGNMENT;
    if (last_line < 8) return (int)last_line;
    int shift = 61 - __builtin_clzll(last_line);
    return shift * 4 + (int)(last_line >> shift);
}

static inline void push_block(struct block_cache *cache, struct block *block)
{
    struct block_list *list = &cache->lists[block->size_class];
    block->next = list->first;
    list->first = block;
    list->bytes += block->bytes, cache->bytes += block->bytes;
}

/* NULL, with no error, unless the thread has one at hand. */
static inline struct block *cached_block(struct heap *heap, size_t size)
{
    int size_class = size_class_of(size);
    if (size_class >= SMALL_SIZE_CLASSES) return NULL;
    struct block_list *list = &heap->cache.lists[size_class];
    struct block *block = list->first;
    if (!block) return NULL;
    __builtin_prefetch(list->first = block->next, 1); /* on a long tape it is far from the near caches */
    list->bytes -= block->bytes, heap->cache.bytes -= block->bytes;
    return block;
}

/* For whatever the thread's cache cannot settle at once. */
struct block *tgi_get_block_slowly(struct heap *heap, size_t size, const char *who);
void tgi_put_block_slowly(struct heap *heap, struct block *block);

/* NULL, with the error set, when out of memory. */
static inline struct block *get_block(struct heap *heap, size_t size, const char *who)
{
    struct block *block = cached_block(heap, size);
    return block ? block : tgi_get_block_slowly(heap, size, who);
}

static inline void put_block(struct heap *heap, struct block *block)
{
    size_t limit = atomic_load_explicit(&tgi_thread_cache_limit, memory_order_relaxed);
    if ((unsigned)block->size_class < SMALL_SIZE_CLASSES && heap->cache.bytes + block->bytes <= limit)
        push_block(&heap->cache, block);
    else
        tgi_put_block_slowly(heap, block);
}

/* Empties a thread's cache. */
void tgi_release_thread_cache(struct heap *heap);

#endif
