/* The thread pool. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_POOL_H
#define TAPEGRAD_RUNTIME_PLATFORM_POOL_H

#include "runtime/platform/base.h"

enum { MAX_THREADS = 256 };

/* Does the items from begin up to end. `worker` is below the count of workers, and no two threads have the same
 * one at once, so it can pick scratch space. The result must not depend on it, nor on how items are grouped. */
typedef void range_task(void *context, int64_t begin, int64_t end, int worker);

/* Work is counted in rough nanoseconds on one core. Below this much, a second thread does not pay. */
#define PARALLEL_WORK 12000.0

/* How many threads a job of that much work should get. Some cut their sums by it, so it depends on no other
 * job. */
int tgi_workers_for(int64_t items, double work);

/* Runs the task over all items on that many threads, the caller among them, and returns when all are done.
 * Ranges start at multiples of grain. Cannot fail: if the pool is busy or cannot start, the caller does it all.
 */
void tgi_run_on_workers(range_task *task, void *context, int64_t items, int64_t grain, int workers);

/* Changes with every job that is offered to other threads, so that a test can tell that one was. */
unsigned tgi_pool_serial(void);

/* The two together, for a task that needs no scratch space. */
static inline void parallel_for(range_task *task, void *context, int64_t items, int64_t grain,
                                double work_per_item)
{
    double work = (double)items * work_per_item;
    if (work < PARALLEL_WORK)
        task(context, 0, items, 0);
    else
        tgi_run_on_workers(task, context, items, grain, tgi_workers_for(divide_up(items, grain), work));
}

#endif
