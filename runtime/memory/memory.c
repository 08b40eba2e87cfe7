#include "runtime/memory/memory.h"

#include "runtime/memory/cache.h"

/* The smallest that is large enough. If there is none, one goes to make room for a larger. */
static struct block *take_from_stash(struct heap *heap, size_t bytes)
{
    struct block **best = NULL;
    for (struct block **link = heap->stash; *link; link = &(*link)->next)
        if ((*link)->bytes - sizeof **link >= bytes && (!best || (*link)->bytes < (*best)->bytes)) best = link;
    struct block **link = best ? best : heap->stash, *block = *link;
    if (block) *link = block->next;
    if (block && !best) put_block(heap, block);
    return best ? block : NULL;
}

void *tgi_alloc(size_t count, size_t size, const char *who)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    bytes += bytes == 0; /* a leak checker takes no pointer past a block for one to it */
    struct heap *heap = own_heap();
    struct block *block = heap->stash ? take_from_stash(heap, bytes) : NULL;
    if (!block) block = get_block(heap, bytes, who);
    return block ? payload_of(block) : NULL;
}

HOT void tgi_free(void *payload)
{
    if (!payload) return;
    struct heap *heap = own_heap();
    struct block *block = block_of(payload);
    if (!heap->stash) {
        put_block(heap, block);
        return;
    }
    block->next = *heap->stash;
    *heap->stash = block;
}

void *tgi_grow(void *array, size_t *capacity, size_t wanted, size_t size, const char *who)
{
    enum { FIRST_CAPACITY = 32 };
    size_t larger = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    if (larger < wanted) larger = wanted;
    void *copy = tgi_alloc(larger, size, who);
    if (!copy) return NULL;
    if (array) memcpy(copy, array, *capacity * size);
    tgi_free(array);
    *capacity = larger;
    return copy;
}

char *tgi_copy_text(const char *text, const char *who)
{
    size_t size = strlen(text) + 1;
    char *copy = tgi_alloc(size, 1, who);
    return copy ? memcpy(copy, text, size) : NULL;
}
