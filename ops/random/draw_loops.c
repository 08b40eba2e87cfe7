/* Floats drawn a piece at a time. */
#include "ops/elements/convert.h"
#include "ops/random/distributions.h"
#include "ops/random/draws.h"

#if PRECISION == 64
#include "ops/random/polar.h"

static void uniform(const void *attrs, struct generator stream, double *numbers, int64_t count)
{
    const struct uniform range = *(const struct uniform *)attrs;
    for (int64_t i = 0; i < count; i++)
        numbers[i] = uniform_from(next_word(&stream), range.low, range.high, range.lowest, range.highest);
}

/* Each point has a stream of its own. */
struct points {
    _Alignas(vreal) struct generator streams[PIECE_DOUBLES];
    double firsts[PIECE_DOUBLES], squares[PIECE_DOUBLES]; /* a coordinate, and the distance from 0 squared */
};

// NOLINTBEGIN(clang-analyzer-core.*): it cannot tell that a round has no more points than the one before
NEVER_INLINE static void draw_points(struct points *points, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t state = points->streams[i].state;
        struct generator stream = {state};
        points->squares[i] = draw_point(&stream, &points->firsts[i]);
        points->streams[i].state = stream.state;
    }
}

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
        for (int v = 0; v < VECTORS; v++)
            v_store(squares + v * LANES, v_polar_stretch(v_load(squares + v * LANES)));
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
