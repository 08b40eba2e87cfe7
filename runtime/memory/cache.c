#include "runtime/memory/cache.h"

#include "runtime/memory/allocator.h"
#include "runtime/memory/errands.h"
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

/* Threads share the large blocks, and the small ones that they have no room for, under the process's lock. A
 * thread's list moves whole, as a bundle: that touches only its first block, and blocks still come back last
 * in, first out. */
static struct block *bundles[SIZE_CLASSES];
static size_t shared_bytes;
static int next_shared_to_evict;

static size_t capacity_of(int size_class)
{
    size_t lines =
        size_class < 8 ? (size_t)size_class + 1 : (size_t)(size_class % 4 + 5) << (size_class / 4 - 1);
    return lines * BLOCK_ALIGNMENT;
}

static void release_block(struct block *block) { block->release(block, block->bytes, block->release_context); }

static void release_bundles(struct block *list)
{
    while (list) {
        struct block *block = list;
        list = list->next_bundle;
        for (struct block *next; block; block = next) next = block->next, release_block(block);
    }
}

static struct block *pop_bundle(int size_class)
{
    struct block *bundle = bundles[size_class];
    if (bundle) bundles[size_class] = bundle->next_bundle, shared_bytes -= bundle->bundle_bytes;
    return bundle;
}

/* Either cache takes from its classes in turn, so that sizes no longer in use do not stay for ever. These are
 * to be released outside the lock. */
static struct block *evict_down_to(size_t limit)
{
    struct block *evicted = NULL;
    for (; shared_bytes > limit; next_shared_to_evict = (next_shared_to_evict + 1) % SIZE_CLASSES) {
        struct block *bundle = pop_bundle(next_shared_to_evict);
        if (bundle) bundle->next_bundle = evicted, evicted = bundle;
    }
    return evicted;
}

static void share_bundle(struct block *bundle, size_t bytes, size_t limit)
{
    struct block *evicted = bundle;
    bundle->bundle_bytes = bytes, bundle->next_bundle = NULL;
    if (bytes <= limit) {
        tgi_lock();
        evicted = evict_down_to(limit - bytes);
        bundle->next_bundle = bundles[bundle->size_class];
        bundles[bundle->size_class] = bundle, shared_bytes += bytes;
        tgi_unlock();
    }
    release_bundles(evicted);
}

/* Passes the thread's blocks to the process, whose cache has that limit, until `kept` bytes are left. */
static void share_down_to(struct block_cache *cache, size_t kept, size_t limit)
{
    for (; cache->bytes > kept; cache->next_to_evict = (cache->next_to_evict + 1) % SMALL_SIZE_CLASSES) {
        struct block_list list = cache->lists[cache->next_to_evict];
        cache->lists[cache->next_to_evict] = (struct block_list){0};
        cache->bytes -= list.bytes;
        if (list.first) share_bundle(list.first, list.bytes, limit);
    }
}

void tgi_release_thread_cache(struct heap *heap) { share_down_to(&heap->cache, 0, 0); }

/* Returns whether there was anything to release. */
static bool release_caches(struct heap *heap)
{
    tgi_lock();
    struct block *evicted = evict_down_to(0);
    tgi_unlock();
    bool had_any = evicted || heap->cache.bytes;
    release_bundles(evicted);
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

/* The rest of its bundle becomes the thread's list, which is empty. */
static struct block *take_shared(struct block_cache *cache, int size_class, size_t limit)
{
    tgi_lock();
    struct block *block = pop_bundle(size_class);
    tgi_unlock();
    if (block && block->next) {
        cache->lists[size_class] = (struct block_list){block->next, block->bundle_bytes - block->bytes};
        cache->bytes += cache->lists[size_class].bytes;
        share_down_to(cache, THREAD_SHARE(limit), limit);
    }
    return block;
}

struct block *tgi_get_block_slowly(struct heap *heap, size_t size, const char *who)
{
    if (size > LARGEST_BLOCK)
        return tgi_fail_null(TG_ERROR_MEMORY, "%s: out of memory: the size overflows", who);
    int size_class = size_class_of(size);
    size_t capacity = capacity_of(size_class), limit = atomic_load_explicit(&cache_limit, memory_order_relaxed);
    if (capacity > limit) {
        capacity = size;
        size_class = -1;
    } else {
        struct block *cached = take_shared(&heap->cache, size_class, limit);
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

void tgi_expect_blocks(struct heap *heap)
{
    enum { NEAR_BYTES = 256 << 10 };
    for (int i = 0; i <= size_class_of(LONGEST_ERRAND); i++) {
        const struct block_list *list = &heap->cache.lists[i];
        size_t taken = heap->errands.cached[i] - list->bytes; /* vast if the list has grown */
        heap->errands.cached[i] = list->bytes;
        if (taken == 0 || taken > NEAR_BYTES || !list->first) continue;
        size_t bytes = sizeof *list->first + capacity_of(i);
        struct errand errand = errand_for(list->first, bytes);
        errand.block = list->first, errand.more = (int)(taken / bytes) - 1;
        add_errand(&heap->errands, errand);
    }
}

void tgi_put_block_slowly(struct heap *heap, struct block *block)
{
    size_t limit = atomic_load_explicit(&cache_limit, memory_order_relaxed);
    if (block->size_class < 0 || block->bytes > limit) {
        release_block(block);
    } else if (block->size_class < SMALL_SIZE_CLASSES) {
        share_down_to(&heap->cache, THREAD_SHARE(limit) - block->bytes, limit);
        push_block(&heap->cache, block);
    } else {
        block->next = NULL;
        share_bundle(block, block->bytes, limit);
    }
}
