#include "runtime/os/allocators.h"

#include <stdlib.h>

#include "runtime/platform/base.h"

#ifdef __linux__
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#endif

#ifdef MADV_HUGEPAGE
enum { HUGE_PAGE = 2 << 20 };

/* Linux would do this even where huge pages are turned off. Before 6.1 it refuses, which is harmless. */
COLD static void make_page_huge(uintptr_t page)
{
    enum { COLLAPSE = 25 }; /* MADV_COLLAPSE, which older headers lack */
    char modes[64];
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "re");
    if (!file) return;
    if (fgets(modes, sizeof modes, file) && !strstr(modes, "[never]"))
        madvise((void *)page, HUGE_PAGE, COLLAPSE);
    fclose(file);
}

/* A page becomes huge once small blocks fill half of it. A tally is a recent page's address plus those bytes; a
 * race only loses a count. */
static void count_small_block(uintptr_t address, size_t size)
{
    static _Atomic uintptr_t tallies[16];
    _Atomic uintptr_t *tally = &tallies[address / HUGE_PAGE % COUNT(tallies)];
    uintptr_t page = address / HUGE_PAGE * HUGE_PAGE,
              filled = atomic_load_explicit(tally, memory_order_relaxed) - page;
    if (filled >= HUGE_PAGE) filled = 0;
    if (filled >= HUGE_PAGE / 2) return;
    atomic_store_explicit(tally, page + filled + size, memory_order_relaxed);
    if (filled + size >= HUGE_PAGE / 2) make_page_huge(page);
}
#endif

/* Where Linux gives huge pages only on request, a large tensor or a long tape otherwise spends much of its time
 * on TLB misses. */
static void *with_huge_pages(void *block, UNUSED size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t lead = (0 - (uintptr_t)block) % HUGE_PAGE;
    if (block && size >= lead + HUGE_PAGE)
        madvise((char *)block + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    else if (block && size <= HUGE_PAGE / 16)
        count_small_block((uintptr_t)block, size);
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
