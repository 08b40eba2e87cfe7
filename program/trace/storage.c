#include "program/trace/storage.h"

#include <limits.h>

#include "ops/attrs.h"

struct room {
    struct room *next;
    size_t used, size;
    max_align_t bytes[];
};

struct holding {
    struct holding *next;
    struct shared *shared;
};

static tg_status count_more(struct storage *storage, size_t bytes, const char *who)
{
    if (tgi_charge(tgi_heap(), bytes, who)) return TG_ERROR_MEMORY;
    storage->bytes += bytes, storage->counted += bytes;
    return TG_OK;
}

void *tgi_store(struct storage *storage, size_t bytes, const void *from, const char *who)
{
    enum { FIRST_ROOM = 1 << 10, LARGEST_ROOM = 128 << 10 };
    size_t taken = (size_t)round_up((int64_t)bytes, _Alignof(max_align_t));
    struct room *room = storage->rooms;
    if (!room || room->size - room->used < taken) {
        size_t size =
            (size_t)max64((int64_t)taken, room ? min64(2 * (int64_t)room->size, LARGEST_ROOM) : FIRST_ROOM);
        if (count_more(storage, size, who)) return NULL;
        if (!(room = tgi_alloc(1, sizeof *room + size, who))) {
            storage->bytes -= size, storage->counted -= size;
            tgi_discharge(tgi_heap(), size);
            return NULL;
        }
        *room = (struct room){storage->rooms, 0, size};
        storage->rooms = room;
    }
    char *start = (char *)room->bytes + room->used;
    room->used += taken;
    return from ? memcpy(start, from, bytes) : memset(start, 0, bytes);
}

void *tgi_store_attrs(struct storage *storage, const struct op *op, const void *attrs, const char *who)
{
    void *copy = tgi_store(storage, op->attrs_size, NULL, who);
    if (!copy || !attrs) return copy;
    tgi_copy_attrs(op, copy, attrs);
    struct shared *shared = shared_of(op, attrs);
    if (!shared) return copy;
    struct holding *holding =
        tgi_store(storage, sizeof *holding, &(struct holding){storage->holdings, shared}, who);
    if (!holding) return NULL;
    hold_shared(shared);
    storage->holdings = holding;
    return copy;
}

void *tgi_with_room(struct storage *storage, void *array, int count, size_t *capacity, size_t size,
                    const char *who)
{
    if ((size_t)count < *capacity) return array;
    if (count >= INT_MAX / 4)
        return tgi_fail_null(TG_ERROR_MEMORY, "%s: a program cannot have more than %d steps or tensors", who,
                             count);
    return count_more(storage, (size_t)max64(count, 32) * size, who)
               ? NULL
               : tgi_grow(array, capacity, (size_t)count + 1, size, who);
}

void tgi_stop_counting(struct storage *storage)
{
    tgi_discharge(tgi_heap(), storage->counted);
    storage->counted = 0;
}

void tgi_free_storage(struct storage *storage)
{
    if (storage->bytes == 0) return;
    for (const struct holding *holding = storage->holdings; holding; holding = holding->next)
        release_shared(holding->shared);
    for (struct room *room = storage->rooms, *next = NULL; room; room = next) {
        next = room->next;
        tgi_free(room);
    }
    tgi_stop_counting(storage);
    *storage = (struct storage){0};
}
