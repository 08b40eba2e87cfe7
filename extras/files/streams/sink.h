/* Writing a file so that it is either the old one or the new one, whatever happens. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_SINK_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_SINK_H

#include "runtime/platform/error.h"

struct chunk {
    const void *bytes;
    size_t size;
};

/* Makes the chunks, in order, the content of path. The caller has refused to be captured by a program. */
COMPANION_API tg_status tgi_replace_file(const char *path, const struct chunk *chunks, size_t count,
                                         const char *who);

struct new_file {
    const char *path;
    const struct chunk *chunks;
    size_t count;
};

enum { MOST_NEW_FILES = 4 };

/* The same for files that belong together: none is replaced until all are on the disk. */
tg_status tgi_replace_files(const struct new_file *files, int count, const char *who);

#endif
