#include "tests/helpers/allocator.h"

#include <stdlib.h>

static _Atomic long alive, requests_left = -1;
static _Atomic bool has_refused;

static void *allocate(size_t size, size_t alignment, void *context)
{
    (void)context;
    if (requests_left-- == 0) {
        has_refused = true;
        return NULL;
    }
    void *block = NULL;
    if (posix_memalign(&block, alignment, size) != 0) return NULL;
    alive++;
    return block;
}

static void release(void *block, size_t size, void *context)
{
    (void)size;
    (void)context;
    alive--;
    free(block);
}

const tg_allocator_definition counting_allocator = {allocate, release, NULL};

void use_counting_allocator(void)
{
    tg_set_cache_limit(0);
    tg_set_allocator(&counting_allocator);
}

long blocks_alive(void) { return alive; }

void refuse_allocation_after(long requests)
{
    requests_left = requests;
    has_refused = false;
}

bool stop_refusing(void)
{
    requests_left = -1;
    return has_refused;
}
