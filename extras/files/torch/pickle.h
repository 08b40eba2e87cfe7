/* Python's pickles, as inert data: a call is kept as its function's name and its arguments, and never made.
 * One whose result is then filled, as a subclass of dict or list is, becomes a plain dict or sequence. */
#ifndef TAPEGRAD_EXTRAS_FILES_TORCH_PICKLE_H
#define TAPEGRAD_EXTRAS_FILES_TORCH_PICKLE_H

#include "extras/files/streams/source.h"

enum pickled_kind {
    PICKLED_NONE,
    PICKLED_BOOL,
    PICKLED_INTEGER,
    PICKLED_FLOAT,
    PICKLED_TEXT,
    PICKLED_BYTES, /* also integers beyond int64 */
    PICKLED_SEQUENCE,
    PICKLED_DICT,      /* its items are keys and values in turn */
    PICKLED_GLOBAL,    /* a module and a name */
    PICKLED_CALL,      /* a global and its arguments */
    PICKLED_INSTANCE,  /* the same for a class's __new__, if the result is given no attributes */
    PICKLED_PERSISTENT /* the id of something that is stored outside */
};

struct pickled {
    enum pickled_kind kind;
    uint32_t size;        /* of the text or the bytes */
    uint32_t first, last; /* links to the items, or 0 */
    union {
        int64_t integer;
        double real;
        const char *text; /* in the pickle's own bytes */
    };
};

struct link {
    uint32_t object, next;
};

/* Objects may share items, and may hold themselves. Start with zeros, and free it even after a failure. */
struct pickle {
    struct pickled *objects; /* the first stands for any that is missing */
    struct link *links;
    size_t object_count, object_capacity, link_count, link_capacity;
};

/* Adds the pickle at *at, moves that past it, and gives the index of its result. If it runs past the end and
 * is_cut is not NULL, that is set and there is no error. */
tg_status tgi_read_pickle(const struct source *source, struct pickle *pickle, const char **at, const char *end,
                          uint32_t *result, bool *is_cut);
void tgi_free_pickle(struct pickle *pickle);

/* The item at a link, which is moved to the next. */
static inline const struct pickled *next_item(const struct pickle *pickle, uint32_t *link)
{
    struct link here = pickle->links[*link];
    *link = here.next;
    return &pickle->objects[here.object];
}

static inline const struct pickled *item_of(const struct pickle *pickle, const struct pickled *object,
                                            int index)
{
    uint32_t link = object->first;
    while (index-- > 0) next_item(pickle, &link);
    return next_item(pickle, &link);
}

#endif
