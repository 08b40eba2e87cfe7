/* The lifetime of tensors, and the memory under them.
 *
 * A new tensor belongs to its thread's innermost scope, or to the caller if there is none. Beginning a
 * scope cannot fail. An end with no begin is an error and does nothing, and a callback cannot end what its
 * caller began. A thread's exit ends its scopes and tapes.
 *
 * Any number of threads may read a tensor at once, and any thread may dispose it. Writing or disposing it
 * while another thread uses it is a data race. */
#ifndef TAPEGRAD_MEMORY_H
#define TAPEGRAD_MEMORY_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* Begins a scope inside the current one. */
TG_API void tg_scope_begin(void);

/* Disposes the scope's tensors and ends the tapes begun in it. */
TG_API void tg_scope_end(void);

/* Ends the scope and returns x. If the scope owned x, the next one out does now. */
TG_API tg_tensor *tg_scope_return(tg_tensor *x);

/* The same for several. On failure the scope keeps none of them, and all are set to NULL. */
TG_API tg_status tg_scope_return_all(tg_tensor **xs, int count);

/* Takes x out of its scope and returns it. The caller must dispose it. */
TG_API tg_tensor *tg_keep(tg_tensor *x);

/* Frees x, and its buffer with the last user. Silent on NULL, TG_NO_TENSOR or a second time. The tape keeps
 * what it needs. */
TG_API void tg_dispose(tg_tensor *x);

/* For a wrapper whose objects share a handle, as tg::Tensor's do. Which x becomes counted, if it is not yet: */
typedef enum tg_claim {
    TG_CLAIM_NONE,
    TG_CLAIM_IF_NEW, /* one that is no variable, and is the newest of the innermost scope if one is open */
    TG_CLAIM_ALWAYS  /* any, but for what a traced function has made, which stays its scope's */
} tg_claim;

/* Returns whether x is counted, and then adds 1 to its count. It belongs to no scope, and tg_release takes 1
 * off and disposes it at 0. Both are silent on what is no live tensor. */
TG_API bool tg_retain(tg_tensor *x, tg_claim claim);
TG_API void tg_release(tg_tensor *x);

/* Handles alive, over all threads. */
TG_API size_t tg_live_tensors(void);

/* The bytes of elements, tapes and programs, over all threads. A shared buffer counts once, a wrapped one not
 * at all. */
TG_API size_t tg_live_bytes(void);

/* The most that tg_live_bytes has been since the last reset, to within 64 KiB for each other thread. */
TG_API size_t tg_peak_bytes(void);
TG_API void tg_reset_peak_bytes(void);

/* Makes a call fail with TG_ERROR_MEMORY rather than take tg_live_bytes above bytes, to within 64 KiB for
 * each other thread. SIZE_MAX, the default, is no limit. */
TG_API void tg_set_memory_limit(size_t bytes);

/* Freed buffers are kept for reuse: up to 8 MiB, or bytes if that is less, of small ones for each thread, and
 * up to bytes of the others for the process (256 MiB by default). 0 turns the cache off. Any call also empties
 * the cache, as tg_release_cache does. */
TG_API void tg_set_cache_limit(size_t bytes);

/* Returns the cached buffers of the process and of this thread, and the plans of its loops, to the allocator.
 */
TG_API void tg_release_cache(void);

/* A host's allocator. Both functions may be called from any thread, and must not call Tapegrad. */
typedef struct tg_allocator_definition {
    void *(*allocate)(size_t size, size_t alignment, void *context); /* NULL when out of memory */
    void (*release)(void *block, size_t size, void *context);
    void *context;
} tg_allocator_definition;

/* Takes all new blocks from allocator, or from the default one if it is NULL. A block from before may still be
 * cached and reused, and goes back to the allocator that gave it. No other thread may be inside the library. */
TG_API tg_status tg_set_allocator(const tg_allocator_definition *allocator);

/* "jemalloc" if the program links it, "custom" after tg_set_allocator, and otherwise "system". */
TG_API const char *tg_allocator(void);

TG_END_DECLARATIONS

#endif
