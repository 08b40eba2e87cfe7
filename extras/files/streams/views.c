#include "extras/files/streams/views.h"

#include <stdlib.h>

#include "ops/elements/strided.h"
#include "runtime/os/threads.h"

struct span {
    struct entry *first; /* of its views, which tells where it starts */
    size_t end, views;
    os_mutex lock; /* of the rest */
    size_t loads;
    void *elements;
};

static int compare_starts(const void *a, const void *b)
{
    const struct entry *x = ((const struct span *)a)->first, *y = ((const struct span *)b)->first;
    if (x->member.index != y->member.index) return x->member.index < y->member.index ? -1 : 1;
    return (x->array.offset > y->array.offset) - (x->array.offset < y->array.offset);
}

static bool starts_in(const struct entry *view, const struct span *span)
{
    return view->member.index == span->first->member.index && view->array.offset < span->end &&
           view->array.type == span->first->array.type;
}

tg_status tgi_find_spans(struct spans *spans, struct catalog *catalog, const char *who)
{
    size_t count = 0;
    for (size_t i = 0; i < catalog->entry_count; i++) count += catalog->entries[i].strides.count > 0;
    if (count == 0) return TG_OK;
    spans->at = tgi_alloc(count, sizeof *spans->at, who);
    if (!spans->at) return TG_ERROR_MEMORY;
    for (size_t i = 0, added = 0; added < count; i++)
        if (catalog->entries[i].strides.count > 0) spans->at[added++].first = &catalog->entries[i];
    qsort(spans->at, count, sizeof *spans->at, compare_starts);

    struct span *span = NULL;
    for (size_t i = 0; i < count; i++) {
        struct entry *view = spans->at[i].first;
        if (!span || !starts_in(view, span)) {
            span = &spans->at[spans->count++];
            *span = (struct span){view, .lock = NEW_MUTEX};
        }
        if (view->end > span->end) span->end = view->end;
        span->views++;
        view->span = span;
    }
    return TG_OK;
}

void tgi_free_spans(struct spans *spans)
{
    for (size_t i = 0; i < spans->count; i++) tgi_free(spans->at[i].elements);
    tgi_free(spans->at);
}

static void *read_span(const struct source *source, const struct span *span)
{
    struct stored_array all = span->first->array;
    size_t count = (span->end - all.offset) / all.type->size;
    all.shape = TG_DIMS((int64_t)count);
    void *elements = tgi_alloc(count, dtype_size(all.type->dtype), source->who);
    if (elements && tgi_read_array_into(source, &all, all.type->dtype, elements) == TG_OK) return elements;
    tgi_free(elements);
    return NULL;
}

static tg_tensor *pick(const struct source *source, const struct entry *entry, const struct span *span)
{
    struct strided view;
    start_view(&view, entry->dtype);
    view.start = (int64_t)((entry->array.offset - span->first->array.offset) / entry->array.type->size);
    for (int axis = 0; axis < entry->strides.count; axis++)
        add_view_axis(&view, entry->array.shape.at[axis], entry->strides.at[axis]);
    void *data = NULL;
    tg_tensor *x = tgi_new_tensor(entry->dtype, &entry->array.shape, &data, source->who);
    if (x) tgi_gather_view(data, span->elements, &view);
    return x;
}

tg_tensor *tgi_read_view(const struct source *source, const struct entry *entry)
{
    struct span *span = entry->span;
    tgi_lock_mutex(&span->lock);
    if (!span->elements) span->elements = read_span(source, span);
    tg_tensor *x = span->elements ? pick(source, entry, span) : NULL;
    if (!x || ++span->loads % span->views == 0) {
        tgi_free(span->elements);
        span->elements = NULL;
    }
    tgi_unlock_mutex(&span->lock);
    return x;
}
