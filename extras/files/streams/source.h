/* A file being read: its bytes at any offset, whether it is plain, gzipped or a pipe. Files are read rather
 * than mapped, because a mapped file that shrinks kills the process. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_SOURCE_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_SOURCE_H

#include "runtime/platform/error.h"

struct source {
    const char *who, *path;
    tg_file_limits limits;    /* with the defaults filled in */
    size_t max_listing_bytes; /* max_header_bytes for safetensors and pickles, which have any length */
    size_t size;
    int descriptor; /* -1 once the content is in memory */
    char *content;
    /* If set, the source is a part of the file, such as a member of a zip file, which this reads. */
    tg_status (*read_part)(const struct source *source, size_t offset, void *to, size_t bytes);
    const void *part;
};

/* The source keeps the two pointers. On failure there is nothing to close. */
tg_status tgi_open_source(struct source *source, const char *path, const tg_file_limits *limits,
                          const char *who);
void tgi_close_source(struct source *source);

/* Fails if the source ends before the last byte. Several threads may read at once. */
tg_status tgi_read_source(const struct source *source, size_t offset, void *to, size_t bytes);

/* The text of a header, checked against the source's size and the limit, for the caller to free. */
char *tgi_read_header(const struct source *source, size_t offset, size_t bytes);

/* Brings all of the source into its content. */
tg_status tgi_load_source(struct source *source);

/* Gives the source another content, which it takes over. */
void tgi_replace_content(struct source *source, char *content, size_t size);

/* Fails with TG_ERROR_FORMAT and "who: path: cause". */
COLD tg_status tgi_fail_format(const struct source *source, const char *format, ...) TG_FORMATS(2, 3);

#endif
