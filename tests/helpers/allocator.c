#include "tests/helpers/allocator.h"

#include "runtime/os/allocators.h"

static _Atomic long alive, requests_left = -1;
static _Atomic bool has_refused;

static void *allocate(size_t size, size_t alignment, void *context)
{
    if (requests_left-- == 0) {
        has_refused = true;
        return NULL;
    }
    void *block = tgi_system_allocator.allocate(size, alignment, context);
    alive += block != NULL;
    return block;
}

static void release(void *block, size_t size, void *context)
{
    alive--;
    tgi_system_allocator.release(block, size, context);
}

const tg_allocator_definition counting_allocator = {allocate, release, NULL};

void use_counting_allocator(void)
{
    tg_set_cache_limit(0);
    tg_set_allocator(&counting_allocator);
}

long blocks_alive(void)
{
    tg_release_cache(); /* of the plans of loops */
    return alive;
}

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
