/* A generator that needs no freeing. */
#ifndef TAPEGRAD_TESTS_OPS_RANDOM_SEEDED_H
#define TAPEGRAD_TESTS_OPS_RANDOM_SEEDED_H

#include "ops/random/generator.h"

#include "tests/helpers/support.h"

#define SEEDED(seed) ((tg_generator *)tgi_publish_object(&(struct generator){seed}, GENERATOR_OBJECT, "SEEDED"))

static inline uint64_t state_of(const tg_generator *generator)
{
    return generator_of(generator, __func__)->state;
}

#endif
