#include "runtime/tensors/thread.h"

#include "runtime/tensors/slots.h"

static void end_thread(struct thread_part *part)
{
    struct thread *thread = (struct thread *)part;
    tgi_end_all_scopes(thread);
    drop_what_is_kept(thread->heap);
    if (thread->tape.hooks) thread->tape.hooks->free(thread);
    tgi_return_slots(thread, thread->free_slot_count);
}

THREAD_STORAGE(struct thread, tgi_threads);
struct thread_layer tgi_tensor_layer = {sizeof(struct thread), end_thread};

/* The heap joins first, so that it is still there when the tensors end. */
COLD static struct thread *introduce(struct thread *thread)
{
    thread->heap = tgi_heap();
    tgi_join_layer(&thread->part, &tgi_tensor_layer);
    return thread;
}

HOT struct thread *tgi_thread(void)
{
    struct thread *thread = OWN_PART_OF(struct thread, tgi_threads);
    return thread->part.layer ? thread : introduce(thread);
}

uint64_t tgi_more_ids(struct thread *thread)
{
    static _Atomic uint64_t batches = 1;
    thread->next_id = atomic_fetch_add(&batches, 1) * ID_BATCH;
    return thread->next_id++;
}
