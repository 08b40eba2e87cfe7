/* A growing hash table from 64-bit keys to indices. */
#ifndef TAPEGRAD_RUNTIME_MEMORY_ID_MAP_H
#define TAPEGRAD_RUNTIME_MEMORY_ID_MAP_H

#include "runtime/memory/memory.h"

/* Starts as zeros. */
struct id_map {
    struct id_place *places; /* for tgi_free */
    size_t count;
    int bits;
};

/* -1 if the key is not there. */
int tgi_look_up(const struct id_map *map, uint64_t key);

/* Adds a key, or changes its index, which is not negative. */
tg_status tgi_map(struct id_map *map, uint64_t key, int index, const char *who);

#endif
