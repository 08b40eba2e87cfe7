/* A growing hash table from 64-bit keys to indices. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_ID_MAP_H
#define TAPEGRAD_RUNTIME_MEMORY_ID_MAP_H

#include "runtime/memory/memory.h"

struct id_place {
    uint64_t key;
    int index; /* -1 in an empty place */
};

/* Starts as zeros. */
struct id_map {
    struct id_place *places; /* for tgi_free */
    size_t count;
    int bits;
};

static inline bool has_room_for_keys(const struct id_map *map, size_t count)
{
    return map->places && 2 * count <= (size_t)1 << map->bits;
}

/* Makes room for so many keys in all. */
tg_status tgi_reserve_keys(struct id_map *map, size_t count, const char *who);

static inline struct id_place *place_in_map(const struct id_map *map, uint64_t key)
{
    size_t at = (size_t)hash_of(key, map->bits), last = ((size_t)1 << map->bits) - 1;
    while (RARELY(map->places[at].index >= 0 && map->places[at].key != key)) at = (at + 1) & last;
    return &map->places[at];
}

/* -1 if the key is not there. */
static inline int tgi_look_up(const struct id_map *map, uint64_t key)
{
    return map->places ? place_in_map(map, key)->index : -1;
}

/* Unless the key is there. There must be room. */
static inline bool adds_key(struct id_map *map, uint64_t key, int index)
{
    struct id_place *place = place_in_map(map, key);
    if (place->index >= 0) return false;
    *place = (struct id_place){key, index};
    map->count++;
    return true;
}

/* The key's index, which becomes `index` if the key is new. There must be room. */
static inline int index_or_new(struct id_map *map, uint64_t key, int index)
{
    return adds_key(map, key, index) ? index : tgi_look_up(map, key);
}

static inline void clear_map(struct id_map *map)
{
    if (map->count) memset(map->places, -1, sizeof *map->places << map->bits);
    map->count = 0;
}

/* Adds a key, or changes its index, which is not negative. */
tg_status tgi_map(struct id_map *map, uint64_t key, int index, const char *who);

#endif
