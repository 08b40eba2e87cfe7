#include "ops/elements/moves.h"
#include "ops/simd/vector.h"

ALWAYS_INLINE int64_t steps_to(const struct moves *runs, int64_t i)
{
    return !runs->indices                  ? i
           : runs->index_dtype == TG_INT32 ? ((const int32_t *)runs->indices)[i]
                                           : ((const int64_t *)runs->indices)[i];
}

ALWAYS_INLINE void copy_line(char *to, const char *from)
{
#pragma GCC unroll 4
    for (int at = 0; at < SHORTEST_VECTOR_COPY; at += VECTOR_BYTES) {
        vreal bits;
        memcpy(&bits, from + at, sizeof bits);
        memcpy(to + at, &bits, sizeof bits);
    }
}

/* The last line of a run steps back to end with it. */
static void copy(const struct moves *given)
{
    const struct moves runs = *given;
    int64_t last = runs.bytes - SHORTEST_VECTOR_COPY;
    for (int64_t i = 0; i < runs.count; i++) {
        char *to = (char *)runs.to + i * runs.to_step;
        const char *from = (const char *)runs.from + steps_to(&runs, i) * runs.from_step;
        for (int64_t at = 0; at < last; at += SHORTEST_VECTOR_COPY) copy_line(to + at, from + at);
        copy_line(to + last, from + last);
    }
}

static void add(const struct moves *given)
{
    const struct moves runs = *given;
    int64_t length = runs.bytes / (int64_t)sizeof(real), whole = length & -LANES;
    for (int64_t i = 0; i < runs.count; i++) {
        real *sums = (void *)((char *)runs.to + steps_to(&runs, i) * runs.to_step);
        const real *terms = (const void *)((const char *)runs.from + i * runs.from_step);
        for (int64_t at = 0; at < whole; at += LANES)
            v_store(sums + at, v_load(sums + at) + v_load(terms + at));
        if (whole < length)
            v_store_part(sums + whole,
                         v_load_part(sums + whole, length - whole) + v_load_part(terms + whole, length - whole),
                         length - whole);
    }
}

DEFINE_LOOPS(move) = {copy, add};
