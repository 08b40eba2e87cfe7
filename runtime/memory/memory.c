#include "runtime/memory/memory.h"

#include "runtime/memory/cache.h"

void *tgi_alloc(size_t count, size_t size, const char *who)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    struct block *block = get_block(tgi_heap(), bytes, who);
    return block ? payload_of(block) : NULL;
}

void tgi_free(void *payload)
{
    if (payload) put_block(tgi_heap(), block_of(payload));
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
