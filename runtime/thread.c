#include "runtime/thread.h"

#include <pthread.h>

#include "runtime/buffer.h"
#include "runtime/cache.h"
#include "runtime/slots.h"

static _Thread_local struct thread this_thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static bool has_exit_key;
static struct thread *threads;
static struct thread_totals of_past_threads;

static void lock_mutex(void) { pthread_mutex_lock(&mutex); }

void tgi_unlock(void) { pthread_mutex_unlock(&mutex); }

static void add_counts(struct thread_totals *totals, const struct thread *thread)
{
    totals->tensors += atomic_load_explicit(&thread->tensors, memory_order_relaxed);
    totals->unreported_bytes += atomic_load_explicit(&thread->unreported_bytes, memory_order_relaxed);
}

struct thread_totals tgi_thread_totals(void)
{
    struct thread_totals totals = of_past_threads;
    for (const struct thread *thread = threads; thread; thread = thread->next) add_counts(&totals, thread);
    return totals;
}

static void on_thread_exit(void *state)
{
    struct thread *thread = state;
    tgi_end_all_scopes(thread);
    if (thread->tape.hooks) thread->tape.hooks->free(thread);
    tgi_return_slots(thread, thread->free_slot_count);
    tgi_release_thread_cache(thread);
    tgi_report_bytes(thread);

    lock_mutex();
    add_counts(&of_past_threads, thread);
    struct thread **link = &threads;
    while (*link != thread) link = &(*link)->next;
    *link = thread->next;
    tgi_unlock();
    memset(thread, 0, sizeof *thread); /* a later destructor may use the library again */
}

/* The other threads do not exist in a child, and new ones will reuse their storage. */
static void after_fork_in_child(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next)
        if (thread != &this_thread) add_counts(&of_past_threads, thread);
    threads = this_thread.is_known ? &this_thread : NULL;
    this_thread.next = NULL;
    tgi_unlock();
}

static void start_process(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    pthread_atfork(lock_mutex, tgi_unlock, after_fork_in_child);
}

void tgi_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
    lock_mutex();
}

/* A thread whose exit could not be noticed stays off the list, and tries again on its next call. */
COLD static struct thread *introduce(struct thread *thread)
{
    tgi_lock();
    if (has_exit_key && pthread_setspecific(exit_key, thread) == 0) {
        thread->next = threads;
        threads = thread;
        thread->is_known = true;
    }
    tgi_unlock();
    return thread;
}

struct thread *tgi_thread(void)
{
    struct thread *thread = &this_thread;
    return thread->is_known ? thread : introduce(thread);
}

uint64_t tgi_more_ids(struct thread *thread)
{
    static _Atomic uint64_t batches = 1;
    thread->next_id = atomic_fetch_add(&batches, 1) * ID_BATCH;
    return thread->next_id++;
}
