#include "runtime/memory/cache.h"

#include "runtime/memory/allocator.h"
#include "runtime/platform/error.h"

/* A cache would hide overruns and uses after free from the sanitizers. */
#ifdef TAPEGRAD_CHECKED
#define DEFAULT_CACHE_LIMIT 0
#else
#define DEFAULT_CACHE_LIMIT ((size_t)256 << 20)
#endif
#define THREAD_CACHE_LIMIT ((size_t)8 << 20)
#define LARGEST_BLOCK (HAS_WIDE_POINTERS ? SIZE_MAX / 8 + 1 : SIZE_MAX / 2)
#define THREAD_SHARE(limit) ((limit) < THREAD_CACHE_LIMIT ? (limit) : THREAD_CACHE_LIMIT)

static _Atomic size_t cache_limit = DEFAULT_CACHE_LIMIT;
_Atomic size_t tgi_thread_cache_limit = THREAD_SHARE(DEFAULT_CACHE_LIMIT);

/* Large blocks are shared between threads, under the process's lock. */
static struct block *large_lists[SIZE_CLASSES - SMALL_SIZE_CLASSES];
static size_t large_bytes;
static int next_large_to_evict;

/* Either cache, as the functions below see it. */
struct lists {
    struct block **heads;
    int count;
    size_t *bytes;
    int *next_to_evict;
};

static struct lists small_lists_of(struct heap *heap)
{
    return (struct lists){heap->cache.lists, SMALL_SIZE_CLASSES, &heap->cache.bytes,
                          &heap->cache.next_to_evict};
}

static const struct lists large = {large_lists, COUNT(large_lists), &large_bytes, &next_large_to_evict};

static size_t capacity_of(int size_class)
{
    size_t lines =
        size_class < 8 ? (size_t)size_class + 1 : (size_t)(size_class % 4 + 5) << (size_class / 4 - 1);
    return lines * BLOCK_ALIGNMENT;
}

/* Takes from the classes in turn, so that sizes no longer in use do not stay for ever. Returns the blocks as
 * a list, to be released outside the lock. */
static struct block *evict_down_to(struct lists lists, size_t limit)
{
    struct block *evicted = NULL;
    while (*lists.bytes > limit) {
        struct block *block = pop_block(&lists.heads[*lists.next_to_evict], lists.bytes);
        *lists.next_to_evict = (*lists.next_to_evict + 1) % lists.count;
        if (!block) continue;
        block->next = evicted;
        evicted = block;
    }
    return evicted;
}

static void release_block(struct block *block) { block->release(block, block->bytes, block->release_context); }

static void release_list(struct block *list)
{
    while (list) {
        struct block *block = list;
        list = block->next;
        release_block(block);
    }
}

void tgi_release_thread_cache(struct heap *heap) { release_list(evict_down_to(small_lists_of(heap), 0)); }

/* Returns whether there was anything to release. */
static bool release_caches(struct heap *heap)
{
    tgi_lock();
    struct block *evicted = evict_down_to(large, 0);
    tgi_unlock();
    bool had_any = evicted || heap->cache.bytes;
    release_list(evicted);
    tgi_release_thread_cache(heap);
    return had_any;
}

void tg_release_cache(void)
{
    struct heap *heap = tgi_heap();
    drop_what_is_kept(heap);
    release_caches(heap);
}

void tg_set_cache_limit(size_t bytes)
{
    atomic_store(&cache_limit, bytes);
    atomic_store(&tgi_thread_cache_limit, THREAD_SHARE(bytes));
    tg_release_cache();
}

struct block *tgi_get_block_slowly(struct heap *heap, size_t size, const char *who)
{
    if (size > LARGEST_BLOCK)
        return tgi_fail_null(TG_ERROR_MEMORY, "%s: out of memory: the size overflows", who);
    int size_class = size_class_of(size);
    size_t capacity = capacity_of(size_class);
    if (capacity > atomic_load_explicit(&cache_limit, memory_order_relaxed)) {
        capacity = size;
        size_class = -1;
    } else if (size_class >= SMALL_SIZE_CLASSES) {
        tgi_lock();
        struct block *cached = pop_block(&large_lists[size_class - SMALL_SIZE_CLASSES], &large_bytes);
        tgi_unlock();
        if (cached) return cached;
    }

    const tg_allocator_definition *allocator = tgi_allocator();
    struct block *block = NULL;
    do {
        block = allocator->allocate(sizeof *block + capacity, BLOCK_ALIGNMENT, allocator->context);
    } while (!block && release_caches(heap));
    if (!block) return tgi_fail_null(TG_ERROR_MEMORY, "%s: out of memory for %zu bytes", who, size);
    block->bytes = sizeof *block + capacity;
    block->size_class = size_class;
    block->release = allocator->release;
    block->release_context = allocator->context;
    return block;
}

void tgi_put_block_slowly(struct heap *heap, struct block *block)
{
    size_t limit = atomic_load_explicit(&cache_limit, memory_order_relaxed);
    if (block->size_class < 0 || block->bytes > limit) {
        release_block(block);
    } else if (block->size_class < SMALL_SIZE_CLASSES) {
        release_list(evict_down_to(small_lists_of(heap), THREAD_SHARE(limit) - block->bytes));
        push_block(&heap->cache.lists[block->size_class], &heap->cache.bytes, block);
    } else {
        tgi_lock();
        struct block *evicted = evict_down_to(large, limit - block->bytes);
        push_block(&large_lists[block->size_class - SMALL_SIZE_CLASSES], &large_bytes, block);
        tgi_unlock();
        release_list(evicted);
    }
}
