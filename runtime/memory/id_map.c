#include "runtime/memory/id_map.h"

struct id_place {
    uint64_t key;
    int index; /* -1 in an empty place */
};

static inline struct id_place *place_of(const struct id_map *map, uint64_t key)
{
    size_t at = hash_of(key, map->bits), last = ((size_t)1 << map->bits) - 1;
    while (map->places[at].index >= 0 && map->places[at].key != key) at = (at + 1) & last;
    return &map->places[at];
}

int tgi_look_up(const struct id_map *map, uint64_t key) { return map->places ? place_of(map, key)->index : -1; }

static tg_status grow(struct id_map *map, const char *who)
{
    struct id_map larger = {NULL, map->count, map->places ? map->bits + 1 : 5};
    if (!(larger.places = tgi_alloc((size_t)1 << larger.bits, sizeof *larger.places, who)))
        return TG_ERROR_MEMORY;
    memset(larger.places, -1, sizeof *larger.places << larger.bits);
    for (size_t i = 0; map->places && i < (size_t)1 << map->bits; i++)
        if (map->places[i].index >= 0) *place_of(&larger, map->places[i].key) = map->places[i];
    tgi_free(map->places);
    *map = larger;
    return TG_OK;
}

tg_status tgi_map(struct id_map *map, uint64_t key, int index, const char *who)
{
    if ((!map->places || 2 * map->count >= (size_t)1 << map->bits) && grow(map, who)) return TG_ERROR_MEMORY;
    struct id_place *place = place_of(map, key);
    map->count += place->index < 0;
    *place = (struct id_place){key, index};
    return TG_OK;
}
