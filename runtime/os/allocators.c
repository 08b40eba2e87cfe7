#include "runtime/os/allocators.h"

#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

/* Where Linux gives huge pages only on request, a large tensor otherwise spends much of its time on TLB misses.
 */
static void *with_huge_pages(void *block, UNUSED size_t size)
{
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t lead = (0 - (uintptr_t)block) % HUGE_PAGE;
    if (block && size >= lead + HUGE_PAGE)
        madvise((char *)block + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return block;
}

static void *system_allocate(size_t size, size_t alignment, UNUSED void *context)
{
    void *block = NULL;
#ifdef _WIN32
    block = _aligned_malloc(size, alignment);
#else
    if (posix_memalign(&block, alignment, size)) return NULL;
#endif
    return with_huge_pages(block, size);
}

static void system_release(void *block, UNUSED size_t size, UNUSED void *context)
{
#ifdef _WIN32
    _aligned_free(block);
#else
    free(block);
#endif
}

const tg_allocator_definition tgi_system_allocator = {system_allocate, system_release, NULL};

/* The sanitizers do not see into jemalloc's blocks. */
#if defined(__ELF__) && !defined(TAPEGRAD_CHECKED)
/* A library that links jemalloc cannot be loaded with dlopen, so these are weak: they resolve only if the
 * program links it. */
void *mallocx(size_t size, int flags) __attribute__((weak));
void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

enum { JEMALLOC_ALIGN_64 = 6 }; /* its flags for an alignment are the logarithm */

static void *jemalloc_allocate(size_t size, UNUSED size_t alignment, UNUSED void *context)
{
    return with_huge_pages(mallocx(size, JEMALLOC_ALIGN_64), size);
}

static void jemalloc_release(void *block, size_t size, UNUSED void *context)
{
    sdallocx(block, size, JEMALLOC_ALIGN_64);
}

const tg_allocator_definition *tgi_jemalloc(void)
{
    static const tg_allocator_definition jemalloc = {jemalloc_allocate, jemalloc_release, NULL};
    return mallocx && sdallocx ? &jemalloc : NULL;
}
#else
const tg_allocator_definition *tgi_jemalloc(void) { return NULL; }
#endif
