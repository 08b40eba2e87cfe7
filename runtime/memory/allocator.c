#include "runtime/memory/allocator.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/platform/error.h"

/* A library that links jemalloc cannot be loaded with dlopen, so these are weak: they resolve only if the
 * program links it. */
void *mallocx(size_t size, int flags) __attribute__((weak));
void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

static bool has_jemalloc(void)
{
#ifdef TAPEGRAD_CHECKED
    return false; /* the sanitizers do not see into its blocks */
#else
    return mallocx && sdallocx;
#endif
}

/* Every block is aligned alike, and jemalloc's flags for that are the alignment's logarithm. */
enum { JEMALLOC_ALIGN_64 = 6 };

/* Where Linux gives huge pages only on request, a large tensor otherwise spends much of its time on TLB misses.
 */
static void *with_huge_pages(void *block, size_t size)
{
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t lead = (0 - (uintptr_t)block) % HUGE_PAGE;
    if (block && size >= lead + HUGE_PAGE)
        madvise((char *)block + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return block;
}

static void *jemalloc_allocate(size_t size, size_t alignment, void *context)
{
    (void)alignment;
    (void)context;
    return with_huge_pages(mallocx(size, JEMALLOC_ALIGN_64), size);
}

static void jemalloc_release(void *block, size_t size, void *context)
{
    (void)context;
    sdallocx(block, size, JEMALLOC_ALIGN_64);
}

static void *system_allocate(size_t size, size_t alignment, void *context)
{
    (void)context;
    void *block = NULL;
    return posix_memalign(&block, alignment, size) == 0 ? with_huge_pages(block, size) : NULL;
}

static void system_release(void *block, size_t size, void *context)
{
    (void)size;
    (void)context;
    free(block);
}

static const tg_allocator_definition jemalloc = {jemalloc_allocate, jemalloc_release, NULL};
static const tg_allocator_definition libc = {system_allocate, system_release, NULL};
static tg_allocator_definition custom;

const tg_allocator_definition *tgi_allocator(void)
{
    return custom.allocate ? &custom : has_jemalloc() ? &jemalloc : &libc;
}

const char *tg_allocator(void) { return custom.allocate ? "custom" : has_jemalloc() ? "jemalloc" : "system"; }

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
