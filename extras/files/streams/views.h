/* Tensors that lie in a file with strides. Each column of a matrix spans nearly all of it, so views that
 * overlap share one reading of what they span, which is kept until as many have been loaded as there are. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_VIEWS_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_VIEWS_H

#include "extras/files/streams/catalog.h"

struct spans {
    struct span *at;
    size_t count;
};

/* Gives each entry with strides its span. The spans start as zeros, and must be freed even after a failure. */
tg_status tgi_find_spans(struct spans *spans, struct catalog *catalog, const char *who);
void tgi_free_spans(struct spans *spans);

/* The source is the entry's member. Several threads may read at once. */
tg_tensor *tgi_read_view(const struct source *source, const struct entry *entry);

#endif
