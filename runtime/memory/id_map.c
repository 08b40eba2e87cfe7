#include "runtime/memory/id_map.h"

tg_status tgi_reserve_keys(struct id_map *map, size_t count, const char *who)
{
    if (has_room_for_keys(map, count)) return TG_OK;
    struct id_map larger = {NULL, map->count, 64 - __builtin_clzll(2 * count | 7)};
    if (!(larger.places = tgi_alloc((size_t)1 << larger.bits, sizeof *larger.places, who)))
        return TG_ERROR_MEMORY;
    memset(larger.places, -1, sizeof *larger.places << larger.bits);
    for (size_t i = 0; map->places && i < (size_t)1 << map->bits; i++)
        if (map->places[i].index >= 0) *place_in_map(&larger, map->places[i].key) = map->places[i];
    tgi_free(map->places);
    *map = larger;
    return TG_OK;
}

tg_status tgi_map(struct id_map *map, uint64_t key, int index, const char *who)
{
    if (tgi_reserve_keys(map, map->count + 1, who)) return TG_ERROR_MEMORY;
    struct id_place *place = place_in_map(map, key);
    map->count += place->index < 0;
    *place = (struct id_place){key, index};
    return TG_OK;
}
