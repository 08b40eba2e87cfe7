/* These use only what IEEE 754 rounds exactly, in a fixed order and with nothing fused. */
#include "ops/elements/convert.h"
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

/* Points for Marsaglia's polar method, which needs no sine. Each has a stream of its own. */
struct points {
    _Alignas(vreal) struct generator streams[PIECE_DOUBLES];
    double firsts[PIECE_DOUBLES], squares[PIECE_DOUBLES]; /* a coordinate, and the distance from 0 squared */
};

/* Exactly 2 fraction_of(word) - 1, from bits, since few CPUs convert such integers in vectors. */
static inline double coordinate_of(uint64_t word)
{
    const uint64_t top = UINT64_C(1) << 52, one = 1023 * top;
    uint64_t bits[] = {one | word >> 11, one + (~word >> 11 & top)};
    double mantissa, one_or_two;
    memcpy(&mantissa, &bits[0], sizeof mantissa), memcpy(&one_or_two, &bits[1], sizeof one_or_two);
    return mantissa - one_or_two;
}

// NOLINTBEGIN(clang-analyzer-core.*): it cannot tell that a round has no more points than the one before
NEVER_INLINE static void draw_points(struct points *points, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t state = points->streams[i].state;
        struct generator stream = {state};
        double u = coordinate_of(next_word(&stream)), v = coordinate_of(next_word(&stream));
        points->streams[i].state = stream.state;
        points->firsts[i] = u;
        points->squares[i] = u * u + v * v;
    }
}

static inline bool misses_disc(double square) { return square >= 1 || square <= 0; }

/* A fifth of the points miss, which no branch could predict, so those are listed and drawn again in rounds. */
static void draw_in_disc(struct points *points, int64_t count)
{
    draw_points(points, count);
    struct points again;
    int places[PIECE_DOUBLES], open = 0;
    for (int first = 0; first < count; first += 64) {
        uint64_t misses = 0;
        for (int64_t i = 0, length = min64(count - first, 64); i < length; i++)
            misses |= (uint64_t)misses_disc(points->squares[first + i]) << i;
        for (; misses; misses &= misses - 1, open++) {
            places[open] = first + __builtin_ctzll(misses);
            again.streams[open] = points->streams[places[open]];
        }
    }
    for (int missed = 0; open > 0; open = missed, missed = 0) {
        draw_points(&again, open);
        for (int i = 0; i < open; i++) {
            int place = places[missed] = places[i];
            points->streams[place] = again.streams[missed] = again.streams[i];
            points->firsts[place] = again.firsts[i];
            points->squares[place] = again.squares[i];
            missed += misses_disc(again.squares[i]);
        }
    }
}

/* Several vectors a turn give the CPU work while it waits on the long formula. */
enum { VECTORS = 4, TURN = VECTORS * LANES };

ALWAYS_INLINE void scale_by_roots(struct points *points, int64_t turn)
{
#pragma GCC unroll 4
    for (int64_t i = turn; i < turn + TURN; i += LANES)
        v_store(points->firsts + i, v_load(points->firsts + i) * v_sqrt(v_load(points->squares + i)));
}

/* Leaves a standard normal number in each of the firsts, for whole turns. The roots are a turn behind, so that
 * the divider finds them while the next logarithms are summed. */
NEVER_INLINE static void draw_standard_normals(struct points *points, int64_t count)
{
    draw_in_disc(points, count);
    for (int64_t turn = 0; turn < count; turn += TURN) {
        double *squares = points->squares + turn;
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            vreal square = v_load(squares + v * LANES);
            v_store(squares + v * LANES, -2 * v_reproducible_log(square) / square);
        }
        if (turn > 0) scale_by_roots(points, turn - TURN);
    }
    if (count > 0) scale_by_roots(points, count - TURN);
}

static void normal(const void *attrs, struct generator stream, double *numbers, int64_t count)
{
    const struct normal bell = *(const struct normal *)attrs;
    struct points points;
    for (int64_t i = 0, padded = round_up(count, TURN); i < padded; i++)
        points.streams[i].state = next_word(&stream);
    draw_standard_normals(&points, round_up(count, TURN));
    for (int64_t i = 0; i < count; i++) numbers[i] = bell.mean + bell.deviation * points.firsts[i];
    if (bell.limit == DBL_MAX) return;

    /* Those beyond the limit move to the front for another round. */
    int places[PIECE_DOUBLES];
    for (int i = 0; i < count; i++) places[i] = i;
    for (int64_t open = count, failed = 0; open > 0; open = failed, failed = 0) {
        for (int64_t i = 0; i < open; i++) {
            numbers[places[i]] = bell.mean + bell.deviation * points.firsts[i];
            places[failed] = places[i];
            points.streams[failed] = points.streams[i];
            failed += fabs(points.firsts[i]) > bell.limit;
        }
        draw_standard_normals(&points, round_up(failed, TURN));
    }
}
// NOLINTEND(clang-analyzer-core.*)

DEFINE_LOOPS(draw) = {uniform, normal};

#else
DEFINE_LOOPS(draw) = {NULL, NULL};
#endif
