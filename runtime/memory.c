#include "runtime/memory.h"

#include "runtime/allocator.h"
#include "runtime/error.h"
#include "runtime/thread.h"

/* A cache would hide overruns and uses after free from the sanitizers. */
#ifdef TAPEGRAD_CHECKED
#define DEFAULT_CACHE_LIMIT 0
#else
#define DEFAULT_CACHE_LIMIT ((size_t)256 << 20)
#endif
#define THREAD_CACHE_LIMIT ((size_t)8 << 20)
#define LARGEST_BLOCK ((size_t)1 << 61)

static _Atomic size_t cache_limit = DEFAULT_CACHE_LIMIT;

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

static struct lists small_lists_of(struct thread *thread)
{
    return (struct lists){thread->cache.lists, SMALL_SIZE_CLASSES, &thread->cache.bytes,
                          &thread->cache.next_to_evict};
}

static const struct lists large = {large_lists, COUNT(large_lists), &large_bytes, &next_large_to_evict};

/* There are four classes to each doubling, so a block is at most a quarter too large. */
static inline int size_class_of(size_t size, size_t *capacity)
{
    size_t last_line = (size - (size > 0)) / BLOCK_ALIGNMENT;
    int shift = last_line < 4 ? 0 : 61 - __builtin_clzll(last_line);
    *capacity = (((last_line >> shift) + 1) << shift) * BLOCK_ALIGNMENT;
    return shift * 4 + (int)(last_line >> shift);
}

static inline struct block *pop(struct lists lists, int index)
{
    struct block *block = lists.heads[index];
    if (!block) return NULL;
    lists.heads[index] = block->next;
    *lists.bytes -= sizeof *block + block->capacity;
    return block;
}

static inline void push(struct lists lists, int index, struct block *block)
{
    block->next = lists.heads[index];
    lists.heads[index] = block;
    *lists.bytes += sizeof *block + block->capacity;
}

/* Takes from the classes in turn, so that sizes no longer in use do not stay for ever. Returns the blocks as
 * a list, to be released outside the lock. */
static struct block *evict_down_to(struct lists lists, size_t limit)
{
    struct block *evicted = NULL;
    while (*lists.bytes > limit) {
        struct block *block = pop(lists, *lists.next_to_evict);
        *lists.next_to_evict = (*lists.next_to_evict + 1) % lists.count;
        if (!block) continue;
        block->next = evicted;
        evicted = block;
    }
    return evicted;
}

static void release_block(struct block *block)
{
    block->release(block, sizeof *block + block->capacity, block->release_context);
}

static void release_list(struct block *list)
{
    while (list) {
        struct block *block = list;
        list = block->next;
        release_block(block);
    }
}

void tgi_release_thread_cache(struct thread *thread) { release_list(evict_down_to(small_lists_of(thread), 0)); }

/* Returns whether there was anything to release. */
static bool release_caches(struct thread *thread)
{
    tgi_lock();
    struct block *evicted = evict_down_to(large, 0);
    tgi_unlock();
    bool had_any = evicted || thread->cache.bytes;
    release_list(evicted);
    tgi_release_thread_cache(thread);
    return had_any;
}

void tg_release_cache(void) { release_caches(tgi_thread()); }

void tg_set_cache_limit(size_t bytes)
{
    atomic_store(&cache_limit, bytes);
    tg_release_cache();
}

__attribute__((noinline)) static struct block *get_block_slowly(struct thread *thread, size_t size,
                                                                const char *who)
{
    if (size > LARGEST_BLOCK)
        return tgi_fail_null(TG_ERROR_MEMORY, "%s: out of memory: the size overflows", who);
    size_t capacity = 0;
    int size_class = size_class_of(size, &capacity);
    if (capacity > atomic_load_explicit(&cache_limit, memory_order_relaxed)) {
        capacity = size;
        size_class = -1;
    } else if (size_class >= SMALL_SIZE_CLASSES) {
        tgi_lock();
        struct block *cached = pop(large, size_class - SMALL_SIZE_CLASSES);
        tgi_unlock();
        if (cached) return cached;
    }

    const tg_allocator_definition *allocator = tgi_allocator();
    struct block *block = NULL;
    do {
        block = allocator->allocate(sizeof *block + capacity, BLOCK_ALIGNMENT, allocator->context);
    } while (!block && release_caches(thread));
    if (!block) return tgi_fail_null(TG_ERROR_MEMORY, "%s: out of memory for %zu bytes", who, size);
    block->capacity = capacity;
    block->size_class = size_class;
    block->release = allocator->release;
    block->release_context = allocator->context;
    return block;
}

struct block *tgi_get_block(struct thread *thread, size_t size, const char *who)
{
    size_t capacity = 0;
    int size_class = size_class_of(size, &capacity);
    struct block *block = size_class < SMALL_SIZE_CLASSES ? pop(small_lists_of(thread), size_class) : NULL;
    return block ? block : get_block_slowly(thread, size, who);
}

__attribute__((noinline)) static void put_block_slowly(struct thread *thread, struct block *block, size_t limit)
{
    size_t bytes = sizeof *block + block->capacity;
    if (block->size_class < 0 || bytes > limit) {
        release_block(block);
    } else if (block->size_class < SMALL_SIZE_CLASSES) {
        size_t room = (limit < THREAD_CACHE_LIMIT ? limit : THREAD_CACHE_LIMIT) - bytes;
        release_list(evict_down_to(small_lists_of(thread), room));
        push(small_lists_of(thread), block->size_class, block);
    } else {
        tgi_lock();
        struct block *evicted = evict_down_to(large, limit - bytes);
        push(large, block->size_class - SMALL_SIZE_CLASSES, block);
        tgi_unlock();
        release_list(evicted);
    }
}

void tgi_put_block(struct thread *thread, struct block *block)
{
    size_t limit = atomic_load_explicit(&cache_limit, memory_order_relaxed);
    size_t bytes = thread->cache.bytes + sizeof *block + block->capacity;
    if ((unsigned)block->size_class < SMALL_SIZE_CLASSES && bytes <= THREAD_CACHE_LIMIT && bytes <= limit)
        push(small_lists_of(thread), block->size_class, block);
    else
        put_block_slowly(thread, block, limit);
}

void *tgi_alloc(size_t count, size_t size, const char *who)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    struct block *block = tgi_get_block(tgi_thread(), bytes, who);
    return block ? payload_of(block) : NULL;
}

void tgi_free(void *payload)
{
    if (payload) tgi_put_block(tgi_thread(), block_of(payload));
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
