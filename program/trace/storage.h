/* Memory that is taken piece by piece and freed at once. It counts as live until that is turned off. */
#ifndef TAPEGRAD_PROGRAM_TRACE_STORAGE_H
#define TAPEGRAD_PROGRAM_TRACE_STORAGE_H

#include "runtime/op/op.h"

/* Starts as zeros. */
struct storage {
    struct room *rooms;
    struct holding *holdings;
    size_t bytes, counted;
};

/* A copy of `from`, or zeros if that is NULL. */
void *tgi_store(struct storage *storage, size_t bytes, const void *from, const char *who);

static inline void *store_array(struct storage *storage, int count, size_t size, const void *from,
                                const char *who)
{
    return tgi_store(storage, (size_t)count * size, from, who);
}

/* A copy of an op's attributes in which equal ones have equal bytes, and which holds what they share. */
void *tgi_store_attrs(struct storage *storage, const struct op *op, const void *attrs, const char *who);

/* An array with room for one more than `count`; or NULL, and the old one stays. It is for tgi_free, but counts
 * with the storage. */
void *tgi_with_room(struct storage *storage, void *array, int count, size_t *capacity, size_t size,
                    const char *who);

/* For what a cache keeps. */
void tgi_stop_counting(struct storage *storage);

void tgi_free_storage(struct storage *storage);

#endif
