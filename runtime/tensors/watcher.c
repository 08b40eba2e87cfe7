#include "runtime/tensors/watcher.h"

static tg_status tell_from(struct thread *thread, struct watcher *watcher, const struct event *event)
{
    tg_status status = watcher->outer ? tell_from(thread, watcher->outer, event) : TG_OK;
    if (status && event->kind != CLOSES_CALLBACK) return status; /* all that saw it open must see it close */
    thread->watcher = watcher->outer;
    return watcher->notice(watcher, event) || status ? tg_error() : TG_OK;
}

struct telling {
    struct thread *thread;
    struct watcher *innermost;
};

static inline void end_telling(const struct telling *telling) { telling->thread->watcher = telling->innermost; }

tg_status tgi_tell_watchers(struct thread *thread, const struct event *event)
{
    ON_EXIT(end_telling) struct telling telling = {thread, thread->watcher};
    return tell_from(thread, telling.innermost, event);
}
