/* Zip files, whose members are read as sources. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_ARCHIVE_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_ARCHIVE_H

#include "extras/files/streams/sink.h"
#include "extras/files/streams/source.h"

struct member {
    struct archive *archive; /* NULL if this stands for none */
    size_t index, size;
    bool is_stored; /* as it is, not compressed */
    bool has_sum;
};

/* The file must stay open for as long. Closing NULL does nothing. */
struct archive *tgi_open_archive(const struct source *file);
void tgi_close_archive(struct archive *archive);

/* NULL past the last. */
const char *tgi_member_name(struct archive *archive, int64_t index);

/* -1 if there is none. */
int64_t tgi_member_named(struct archive *archive, const char *name);

/* Fails if the member claims a size that the file, or its limits, cannot back. */
tg_status tgi_find_member(struct archive *archive, int64_t index, struct member *member);

/* A source for one member of the file, or for all of it if the member is zeros. It points at the member, and
 * there is nothing to close. */
struct source tgi_member_source(const struct source *file, const struct member *member, const char *who);

struct new_member {
    const char *name;
    struct chunk parts[2];
};

/* Replaces path by an archive of at least one member, not compressed. */
tg_status tgi_write_archive(const char *path, const struct new_member *members, int count, const char *who);

#endif
