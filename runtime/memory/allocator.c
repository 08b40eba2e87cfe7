#include "runtime/memory/allocator.h"

#include "runtime/os/allocators.h"
#include "runtime/platform/error.h"

static tg_allocator_definition custom;

const tg_allocator_definition *tgi_allocator(void)
{
    return custom.allocate ? &custom : tgi_jemalloc() ? tgi_jemalloc() : &tgi_system_allocator;
}

const char *tg_allocator(void) { return custom.allocate ? "custom" : tgi_jemalloc() ? "jemalloc" : "system"; }

tg_status tg_set_allocator(const tg_allocator_definition *allocator)
{
    tg_allocator_definition given = {0};
    if (allocator) {
        given = *allocator;
        if (!given.allocate || !given.release)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: 'allocator' needs both allocate and release", __func__);
    }
    tg_release_cache();
    custom = given;
    return TG_OK;
}
