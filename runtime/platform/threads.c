#include "runtime/platform/threads.h"

static os_mutex mutex = NEW_MUTEX;
static struct thread_part *parts;

static struct thread_part **latest_own(void)
{
    THREAD_OWN(struct thread_part *, latest);
    return latest;
}

static void lock_mutex(void) { tgi_lock_mutex(&mutex); }

void tgi_unlock(void) { tgi_unlock_mutex(&mutex); }

int64_t tgi_total_count(const struct thread_layer *layer)
{
    int64_t total = layer->count_of_past_threads;
    for (const struct thread_part *part = parts; part; part = part->next)
        if (part->layer == layer) total += own_count(part);
    return total;
}

static void retire(struct thread_part **link)
{
    (*link)->layer->count_of_past_threads += own_count(*link);
    *link = (*link)->next;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    while (*latest_own()) {
        struct thread_part *part = *latest_own(), **link = &parts;
        *latest_own() = part->earlier;
        part->layer->end(part);
        lock_mutex();
        while (*link != part) link = &(*link)->next;
        retire(link);
        tgi_unlock();
        memset(part, 0, part->layer->part_size); /* a later destructor may use the library again */
    }
}

static bool is_own(const struct thread_part *part)
{
    const struct thread_part *own = *latest_own();
    while (own && own != part) own = own->earlier;
    return own != NULL;
}

/* The other threads do not exist in a child, and new ones will reuse their storage. */
static void after_fork_in_child(void)
{
    for (struct thread_part **link = &parts; *link;) {
        if (is_own(*link))
            link = &(*link)->next;
        else
            retire(link);
    }
    tgi_unlock();
}

static void handle_forks(void) { tgi_on_fork(lock_mutex, tgi_unlock, after_fork_in_child); }

void tgi_lock(void)
{
    static os_once once = NEW_ONCE;
    tgi_once(&once, handle_forks);
    lock_mutex();
}

void tgi_join_layer(struct thread_part *part, struct thread_layer *layer)
{
    tgi_lock();
    if (tgi_on_thread_exit(on_thread_exit)) {
        part->layer = layer;
        part->next = parts;
        part->earlier = *latest_own();
        parts = *latest_own() = part;
    }
    tgi_unlock();
}
