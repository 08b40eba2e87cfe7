#include "runtime/memory/heap.h"

#include "runtime/memory/buffer.h"
#include "runtime/memory/cache.h"

static void end_heap(struct thread_part *part)
{
    tgi_release_thread_cache((struct heap *)part);
    tgi_report_bytes((struct heap *)part);
}

struct thread_layer tgi_heap_layer = {sizeof(struct heap), end_heap};

THREAD_STORAGE(struct heap, tgi_heaps);

struct heap *tgi_heap(void)
{
    struct heap *heap = OWN_PART_OF(struct heap, tgi_heaps);
    if (!heap->part.layer) tgi_join_layer(&heap->part, &tgi_heap_layer);
    return heap;
}
