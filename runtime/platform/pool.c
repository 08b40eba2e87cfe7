/* Each thread starts on its own share of a job, which keeps its data in its cache from op to op, and then
 * takes what is left of the others'. The caller never waits for a worker to wake, only for a piece that one
 * has begun, so a sleeping pool costs it little. */
#include "runtime/platform/pool.h"

#include <stdlib.h>

#include "runtime/os/clock.h"
#include "runtime/os/cores.h"
#include "runtime/platform/float_mode.h"

enum {
    CACHE_LINE = 64,
    PIECES_PER_WORKER = 4,
    IS_OPEN = 1 << 30, /* in job.state, above the count of workers inside */
};

#define SPIN_SECONDS 200e-6 /* spans the serial ops between two large ones */

static struct {
    _Alignas(CACHE_LINE) _Atomic unsigned serial; /* changes with every job */
    _Atomic int state;
    range_task *task;
    void *context;
    int64_t piece;
    int workers;
    float_mode mode;
    struct {
        _Alignas(CACHE_LINE) _Atomic int64_t next;
        int64_t end;
    } shares[MAX_THREADS];
} job;

static struct {
    atomic_flag is_busy;
    int started; /* workers, not counting callers */
    _Atomic int sleepers;
    os_mutex mutex;
    os_condition wake;
} pool = {ATOMIC_FLAG_INIT, 0, 0, NEW_MUTEX, NEW_CONDITION};

static _Atomic int thread_count; /* 0 before the first use */

static int usable_cores(void) { return (int)max64(1, min64(tgi_usable_cores(), MAX_THREADS)); }

int tg_threads(void)
{
    int count = atomic_load_explicit(&thread_count, memory_order_relaxed);
    if (count > 0) return count;
    const char *text = getenv("TAPEGRAD_THREADS");
    long asked = text ? strtol(text, NULL, 10) : 0;
    int chosen = asked > 0 ? (int)min64(asked, MAX_THREADS) : usable_cores();
    return atomic_compare_exchange_strong(&thread_count, &count, chosen) ? chosen : count;
}

tg_status tg_set_threads(int count)
{
    if (count < 0 || count > MAX_THREADS)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'count' must be 0 to %d, but got %d", __func__, MAX_THREADS,
                       count);
    thread_count = count ? count : usable_cores();
    return TG_OK;
}

int tgi_workers_for(int64_t items, double work)
{
    double worthwhile = 2 * work / PARALLEL_WORK;
    int64_t most = min64(tg_threads(), items);
    return (int)max64(1, worthwhile < (double)most ? (int64_t)worthwhile : most);
}

/* Yields now and then, in case the thread that is awaited needs this core. */
static void relax(unsigned spins)
{
    if (spins % 256 == 255) tgi_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void do_pieces(int worker)
{
    for (int i = 0; i < job.workers; i++) {
        int owner = (worker + i) % job.workers;
        while (atomic_load_explicit(&job.shares[owner].next, memory_order_relaxed) < job.shares[owner].end) {
            int64_t begin = atomic_fetch_add_explicit(&job.shares[owner].next, job.piece, memory_order_relaxed);
            int64_t end = min64(begin + job.piece, job.shares[owner].end);
            if (begin < end) job.task(job.context, begin, end, worker);
        }
    }
}

static void await_job_after(unsigned serial, bool should_spin)
{
    double deadline = tgi_seconds() + SPIN_SECONDS;
    for (unsigned spins = 0; should_spin && (spins % 64 || tgi_seconds() < deadline); spins++) {
        if (job.serial != serial) return;
        relax(spins);
    }
    tgi_lock_mutex(&pool.mutex);
    pool.sleepers++;
    while (job.serial == serial) tgi_wait(&pool.wake, &pool.mutex);
    pool.sleepers--;
    tgi_unlock_mutex(&pool.mutex);
}

static void *work(void *number)
{
    int worker = (int)(intptr_t)number;
    for (;;) {
        unsigned serial = job.serial;
        if ((atomic_fetch_add(&job.state, 1) & IS_OPEN) && worker < job.workers) {
            set_float_mode(job.mode); /* the caller's, so that the bits do not depend on who computes them */
            do_pieces(worker);
        }
        atomic_fetch_sub(&job.state, 1);
        await_job_after(serial, worker < tg_threads());
    }
    return NULL;
}

static void forget_workers(void)
{
    pool.started = 0;
    pool.sleepers = 0;
    job.state = 0;
    pool.mutex = (os_mutex)NEW_MUTEX;
    pool.wake = (os_condition)NEW_CONDITION;
    atomic_flag_clear(&pool.is_busy);
}

static void handle_forks(void) { tgi_on_fork(NULL, NULL, forget_workers); }

/* Waits for the workers, even if the caller's part has thrown. */
static inline void close_job(UNUSED const int *caller)
{
    atomic_fetch_sub(&job.state, IS_OPEN);
    for (unsigned spins = 0; job.state != 0; spins++) relax(spins);
    atomic_flag_clear(&pool.is_busy);
}

void tgi_run_on_workers(range_task *task, void *context, int64_t items, int64_t grain, int workers)
{
    static os_once once = NEW_ONCE;
    if (workers > 1) tgi_once(&once, handle_forks);
    if (workers < 2 || atomic_flag_test_and_set(&pool.is_busy)) {
        task(context, 0, items, 0);
        return;
    }
    if (pool.started < workers - 1) pool.started = tgi_start_threads(work, pool.started + 1, workers) - 1;

    int64_t grains = divide_up(items, grain);
    job.task = task;
    job.context = context;
    job.piece = divide_up(grains, (int64_t)workers * PIECES_PER_WORKER) * grain;
    job.workers = workers;
    job.mode = get_float_mode();
    for (int i = 0; i < workers; i++) {
        atomic_store_explicit(&job.shares[i].next, divide_up(grains * i, workers) * grain,
                              memory_order_relaxed);
        job.shares[i].end = min64(divide_up(grains * (i + 1), workers) * grain, items);
    }
    atomic_fetch_add(&job.state, IS_OPEN);
    job.serial++;
    if (pool.sleepers > 0) {
        tgi_lock_mutex(&pool.mutex);
        tgi_wake_all(&pool.wake);
        tgi_unlock_mutex(&pool.mutex);
    }

    ON_EXIT(close_job) int caller = 0;
    do_pieces(caller);
}

unsigned tgi_pool_serial(void) { return job.serial; }
