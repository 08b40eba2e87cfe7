/* Each thread's own part of the memory layer. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_HEAP_H
#define TAPEGRAD_RUNTIME_MEMORY_HEAP_H

#include "runtime/memory/memory.h"
#include "runtime/platform/threads.h"

/* Freed blocks, as one list for each size class. */
struct block_cache {
    size_t bytes;
    int next_to_evict;
    struct block_list {
        struct block *first;
        size_t bytes;
    } lists[SMALL_SIZE_CLASSES];
};

/* See errands.h. */
struct errands {
    int count;
    struct errand {
        uintptr_t at;
        int steps, more; /* the second counts the blocks after this one in its list */
        const struct block *block;
    } list[32];
    size_t cached[SMALL_SIZE_CLASSES]; /* each list's bytes at the last product */
};

struct heap {
    struct thread_part part; /* counts the bytes of buffers that the process has not been told of */
    struct block_cache cache;
    /* While it is not NULL, tgi_alloc and tgi_free use this list first, so that a program keeps its kernels'
     * scratch space from run to run, whatever the caches' limits. */
    struct block **stash;
    /* Each frees what the thread keeps of its kind; NULL until it has any. */
    void (*drop_plans)(void), (*drop_formulas)(void);
    struct errands errands;
};

static inline void drop_what_is_kept(const struct heap *heap)
{
    if (heap->drop_plans) heap->drop_plans();
    if (heap->drop_formulas) heap->drop_formulas();
}

INTERNAL struct thread_layer tgi_heap_layer;

/* The calling thread's. Cannot fail. */
struct heap *tgi_heap(void);

INTERNAL THREAD_STORAGE(struct heap, tgi_heaps);

/* The same without a call. */
ALWAYS_INLINE struct heap *own_heap(void)
{
    struct heap *heap = OWN_PART_OF(struct heap, tgi_heaps);
    return LIKELY(heap->part.layer) ? heap : tgi_heap();
}

#endif
