/* What a file of named tensors holds, whatever its format. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_CATALOG_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_CATALOG_H

#include "extras/files/streams/archive.h"
#include "extras/files/streams/elements.h"

struct entry {
    char *name;
    const char *obstacle; /* what it is instead, if we cannot hold it */
    struct member member; /* that holds it, in a zip file */
    struct stored_array array;
    size_t end;
    tg_dims strides;   /* in elements; none if it is row-major */
    struct span *span; /* that it is picked from, if it has strides */
    tg_dtype dtype;
    struct quantization quantization;
};

/* A pair of the metadata. */
struct note {
    char *key;
    const char *text;
};

struct catalog {
    struct archive *archive;
    bool is_npz;           /* then an entry has only its name and its member, which is a .npy file */
    struct entry *entries; /* these two are sorted by name in the end */
    struct note *notes;
    const char **keys; /* of the notes in the order of the file, but for the reserved ones */
    size_t entry_count, entry_capacity, note_count, note_capacity, key_count;
};

/* Metadata keys that start so are the library's. */
#define RESERVED_KEY "tapegrad."

static inline bool is_reserved(const char *key)
{
    return strncmp(key, RESERVED_KEY, strlen(RESERVED_KEY)) == 0;
}

/* A catalog starts as zeros, and must be freed even after a failure. It keeps copies of all text. */
tg_status tgi_add_entry(struct catalog *catalog, const char *name, const struct entry *entry, const char *who);
tg_status tgi_add_note(struct catalog *catalog, const char *key, const char *text, size_t size,
                       const char *who);
void tgi_free_catalog(struct catalog *catalog);

/* Ends the adding, and fails if a name is there twice. */
tg_status tgi_sort_catalog(const struct source *source, struct catalog *catalog);

/* Each gives NULL, with no error, if there is none. */
struct entry *tgi_find_entry(const struct catalog *catalog, const char *name);
const char *tgi_find_note(const struct catalog *catalog, const char *key);

/* Sorts records that each start with a pointer to their name. Returns a name that two have, or NULL. */
const char *tgi_sort_by_name(void *records, size_t count, size_t size);

#endif
