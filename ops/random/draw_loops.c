/* These use only what IEEE 754 rounds exactly, in a fixed order and with nothing fused. */
#include "ops/data/convert.h"
#include "ops/random/draws.h"
#include "ops/simd/exponential.h"

#if PRECISION == 64

static void uniform(const void *attrs, struct generator stream, double *numbers, int64_t count)
{
    const struct uniform range = *(const struct uniform *)attrs;
    for (int64_t i = 0; i < count; i++) {
        double u = fraction_of(next_word(&stream));
        double x = range.low * (1 - u) + range.high * u; /* high - low could overflow */
        numbers[i] = x < range.lowest ? range.lowest : x > range.highest ? range.highest : x;
    }
}

/* To 1e-15 relative. With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
ALWAYS_INLINE vreal v_reproducible_log(vreal x)
{
    struct binary_parts parts = v_binary_parts(x);
    vreal s = (parts.mantissa - 1) / (parts.mantissa + 1), series = v_splat(1.0 / 21);
#pragma GCC unroll 10
    for (int power = 19; power > 0; power -= 2) series = series * (s * s) + 1.0 / power;
    return parts.exponent * M_LN2 + 2 * s * series;
}

/* Marsaglia's polar method, which needs no sine. Infinite where the point (u, v) misses the disc. */
ALWAYS_INLINE vreal v_polar_normal(vreal u, vreal square)
{
    vmask is_inside = (square < 1) & (square > 0);
    square = v_select(is_inside, square, v_splat(0.5));
    return v_select(is_inside, u * v_sqrt(-2 * v_reproducible_log(square) / square), v_splat(HUGE_VAL));
}

/* Several vectors a turn give the CPU work while it waits on the long formula. */
enum { VECTORS = 4, TURN = VECTORS * LANES };

/* One try from each stream, for whole turns. */
static void try_normals(struct generator *restrict streams, double *restrict tries, int64_t count)
{
    double squares[PIECE_DOUBLES];
    for (int64_t i = 0; i < count; i++) {
        struct generator stream = streams[i];
        double u = 2 * fraction_of(next_word(&stream)) - 1, v = 2 * fraction_of(next_word(&stream)) - 1;
        streams[i].state = stream.state;
        tries[i] = u;
        squares[i] = u * u + v * v;
    }
    for (int64_t turn = 0; turn < count; turn += TURN) {
        vreal normals[VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++)
            normals[v] = v_polar_normal(v_load(tries + turn + v * LANES), v_load(squares + turn + v * LANES));
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) v_store(tries + turn + v * LANES, normals[v]);
    }
}

/* Each word seeds a stream of its own. Those whose try fails move to the front for another round. */
static void normal(const void *attrs, struct generator stream, double *numbers, int64_t count)
{
    const struct normal bell = *(const struct normal *)attrs;
    struct generator streams[PIECE_DOUBLES];
    double tries[PIECE_DOUBLES];
    int64_t places[PIECE_DOUBLES];
    for (int64_t i = 0, padded = round_up(count, TURN); i < padded; i++) {
        streams[i].state = next_word(&stream);
        places[i] = i;
    }
    for (int64_t open = count, failed = 0; open > 0; open = failed, failed = 0) {
        try_normals(streams, tries, round_up(open, TURN));
        for (int64_t i = 0; i < open; i++) {
            numbers[places[i]] = tries[i];
            places[failed] = places[i];
            streams[failed] = streams[i];
            failed += fabs(tries[i]) > bell.limit;
        }
    }
    for (int64_t i = 0; i < count; i++) numbers[i] = bell.mean + bell.deviation * numbers[i];
}

DEFINE_LOOPS(draw) = {uniform, normal};

#else
DEFINE_LOOPS(draw) = {NULL, NULL};
#endif
