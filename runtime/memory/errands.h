/* A long tape outgrows the caches, so its small ops wait for memory, while its products leave memory idle. An
 * errand is memory that will soon be used, which the next product fetches as it goes. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_ERRANDS_H
#define TAPEGRAD_RUNTIME_MEMORY_ERRANDS_H

#include "runtime/memory/heap.h"

enum {
    CACHED_RECORDS = 256, /* a longer tape is not in the near caches */
    ERRAND_STEP = 48,     /* bytes that memory can deliver in one step of a tile */
    LONGEST_ERRAND = 32 << 10,
};

/* If no product comes, old ones are forgotten. The bytes may be freed meanwhile, since none is read. */
static inline void add_errand(struct errands *errands, struct errand errand)
{
    errands->count %= COUNT(errands->list);
    errands->list[errands->count++] = errand;
}

static inline struct errand errand_for(const void *first, size_t bytes)
{
    return (struct errand){(uintptr_t)first, (int)(bytes / ERRAND_STEP) + 1};
}

/* Adds as many cached blocks as have been taken since the last call, since a loop will take as many again.
 * These errands must be dropped before the heap is next used. */
void tgi_expect_blocks(struct heap *heap);

/* Takes up to `most` steps off the latest errand, and returns those. */
static inline struct errand take_steps(struct errands *errands, int64_t most)
{
    struct errand *errand = &errands->list[errands->count - 1], taken = *errand;
    if (taken.steps > most) {
        taken.steps = (int)most;
        errand->steps -= taken.steps, errand->at += (uintptr_t)most * ERRAND_STEP;
    } else if (taken.more > 0 && taken.block->next) {
        *errand = errand_for(taken.block->next, taken.block->bytes);
        errand->more = taken.more - 1, errand->block = taken.block->next;
    } else {
        errands->count--;
    }
    return taken;
}

#endif
