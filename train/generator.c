#include "train/generator.h"

#include "runtime/error.h"
#include "runtime/memory.h"

tg_generator *tg_generator_new(uint64_t seed)
{
    tg_generator *generator = tgi_alloc(1, sizeof *generator, __func__);
    if (generator) generator->state = seed;
    return generator;
}

void tg_generator_free(tg_generator *generator) { tgi_free(generator); }

tg_status tg_generator_get_state(const tg_generator *generator, uint64_t *state)
{
    if (!is_made(generator, __func__, "generator") || !is_given(state, __func__, "state")) return tg_error();
    *state = generator->state;
    return TG_OK;
}

tg_status tg_generator_set_state(tg_generator *generator, uint64_t state)
{
    if (!is_made(generator, __func__, "generator")) return tg_error();
    generator->state = state;
    return TG_OK;
}

/* The lowest 2^64 mod bound words are drawn again, which leaves a multiple of bound. */
uint64_t tgi_number_below(uint64_t word, uint64_t bound)
{
    tg_generator retries = {word};
    while (word < bound && word < -bound % bound) word = next_word(&retries);
    return word % bound;
}

/* Fisher and Yates's shuffle, from the inside out. */
void tgi_permute(tg_generator stream, int64_t *order, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t other = tgi_number_below(next_word(&stream), (uint64_t)i + 1);
        if (other != (uint64_t)i) order[i] = order[other];
        order[other] = i;
    }
}
