#include "ops/images/pooling.h"
#include "ops/simd/vector.h"

/* Where the window for one output starts, and which of its taps fall inside the input. */
struct taps {
    int64_t origin, first, end;
};

static inline struct taps taps_at(const struct window_axis *axis, int64_t output)
{
    int64_t origin = output * axis->stride - axis->padding;
    int64_t first = max64(-origin, 0), end = min64(axis->taps, axis->input - origin);
    return first < end ? (struct taps){origin, first, end} : (struct taps){0, 0, 0};
}

/* One vector of channels, in one window. */
struct place {
    int64_t input, output; /* offsets of the first tap, and of the result */
    int64_t rows, columns, row_stride, column_stride;
    int64_t lanes;
    int64_t ahead; /* to the window below, which is prefetched because this walk zigzags between rows */
    bool is_alone; /* no other window covers its taps */
};

/* Keeps a sum of count terms from overflowing. Being a power of two, it changes no digit. */
static inline real shrinking_factor(int64_t count)
{
    return 1 / (real)(UINT64_C(1) << (64 - __builtin_clzll((uint64_t)count | 1)));
}

/* Marks the lanes whose first maximum is at this tap, and returns them. */
ALWAYS_INLINE vmask find_maxima(vmask *is_found, const real *tap, vreal maxima, struct place at)
{
    __builtin_prefetch(tap + at.ahead);
    vreal element = v_load_up_to(tap, at.lanes);
    vmask is_first = ~*is_found & ((element == maxima) | v_is_nan(element));
    *is_found |= is_first;
    return is_first;
}

ALWAYS_INLINE void add_to_tap(real *tap, vreal weight, struct place at)
{
    __builtin_prefetch(tap + at.ahead, 1);
    v_store_up_to(tap, weight + (at.is_alone ? v_splat(0) : v_load_up_to(tap, at.lanes)), at.lanes);
}

ALWAYS_INLINE void pool_place(enum pooling_loop loop, bool has_maxima, struct pooling job, struct place at)
{
    const real *from = job.from, *x = job.x;
    real *to = job.to;
    real taps = (real)(at.rows * at.columns);
    vreal result = v_splat(loop == POOL_MAXIMA ? -HUGE_VAL : 0), maxima = result, weight = result;
    bool is_mean = loop == POOL_GATHER && !has_maxima;
    real shrink = is_mean ? shrinking_factor(at.rows * at.columns) : 1;
    vmask is_found = {0};
    if (has_maxima) maxima = v_load_up_to((const real *)job.maxima + at.output, at.lanes);
    if (loop == POOL_SCATTER) weight = v_load_up_to(from + at.output, at.lanes);
    if (loop == POOL_SCATTER && !has_maxima) weight /= taps;

    for (int64_t i = 0; i < at.rows; i++) {
        for (int64_t j = 0, tap = at.input + i * at.row_stride; j < at.columns; j++, tap += at.column_stride) {
            vmask counts = has_maxima ? find_maxima(&is_found, x + tap, maxima, at) : ~is_found;
            if (loop == POOL_MAXIMA) result = v_maximum(v_load_up_to(from + tap, at.lanes), result);
            if (loop == POOL_GATHER) result += v_if(counts, v_load_up_to(from + tap, at.lanes)) * shrink;
            if (loop == POOL_SCATTER) add_to_tap(to + tap, v_if(counts, weight), at);
        }
    }
    if (loop != POOL_SCATTER)
        v_store_up_to(to + at.output, is_mean ? result / (taps * shrink) : result, at.lanes);
}

/* Whether each element is in exactly one window. */
static inline bool is_tiled(const struct window_axis *axis)
{
    return axis->stride == axis->taps && axis->output * axis->stride - axis->padding >= axis->input;
}

ALWAYS_INLINE void pool_channels(enum pooling_loop loop, bool has_maxima, struct pooling job, struct place at)
{
    for (; at.lanes >= LANES; at.lanes -= LANES, at.input += LANES, at.output += LANES)
        pool_place(loop, has_maxima, job, at);
    if (at.lanes > 0) pool_place(loop, has_maxima, job, at);
}

ALWAYS_INLINE void pool_image(enum pooling_loop loop, bool has_maxima, struct pooling job)
{
    const struct {
        struct window_axis down, across;
        int64_t channels;
    } w = {job.window->axes[DOWN], job.window->axes[ACROSS], job.window->channels};
    struct place at = {.row_stride = w.across.input * w.channels,
                       .column_stride = w.channels,
                       .lanes = w.channels,
                       .ahead = min64(w.down.stride, w.down.input) * w.across.input * w.channels,
                       .is_alone = is_tiled(&w.down) && is_tiled(&w.across)};
    if (loop == POOL_SCATTER && !at.is_alone)
        memset(job.to, 0, (size_t)(w.down.input * at.row_stride) * sizeof(real));
    for (int64_t row = 0; row < w.down.output; row++) {
        struct taps down = taps_at(&w.down, row);
        at.rows = down.end - down.first;
        for (int64_t column = 0; column < w.across.output; column++, at.output += w.channels) {
            struct taps across = taps_at(&w.across, column);
            at.columns = across.end - across.first;
            at.input = (down.origin + down.first) * at.row_stride + (across.origin + across.first) * w.channels;
            pool_channels(loop, has_maxima, job, at);
        }
    }
}

static void pool_maxima(const struct pooling *job) { pool_image(POOL_MAXIMA, false, *job); }

static void pool_gather(const struct pooling *job) { pool_image(POOL_GATHER, job->maxima != NULL, *job); }

static void pool_scatter(const struct pooling *job)
{
    if (job->maxima)
        pool_image(POOL_SCATTER, true, *job);
    else
        pool_image(POOL_SCATTER, false, *job);
}

DEFINE_LOOPS(pooling) = {{pool_maxima, pool_gather, pool_scatter}};
