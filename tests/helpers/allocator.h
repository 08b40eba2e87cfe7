/* A host's allocator that counts its blocks and can be told to refuse one. */
#ifndef TAPEGRAD_TESTS_HELPERS_ALLOCATOR_H
#define TAPEGRAD_TESTS_HELPERS_ALLOCATOR_H

#include <tapegrad.h>

extern const tg_allocator_definition counting_allocator;

/* Installs it, with the cache off so that it sees every request. */
void use_counting_allocator(void);

long blocks_alive(void);

/* Refuses the request that comes after that many more, and no other. */
void refuse_allocation_after(long requests);

/* Calls that off, and tells whether it had happened. */
bool stop_refusing(void);

#endif
