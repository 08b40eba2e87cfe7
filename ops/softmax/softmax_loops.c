#include "ops/data/transpose.h"
#include "ops/simd/exponential.h"
#include "ops/softmax/softmax.h"

/* A walk along the axis. For the last axis the lanes share one line; for another, each has a line of its own.
 */
struct lines {
    const real *first, *second;
    real *result;
    int64_t stride, whole_end, end; /* whole vectors up to whole_end, and partial ones from there to end */
    int64_t partial_lanes;
    bool lanes_share_line;
    real scale;
};

ALWAYS_INLINE vreal load(const struct lines *lines, const real *from, int64_t at, double padding)
{
    if (at < lines->whole_end) return v_load(from + at);
    return v_select(v_first_lanes(lines->partial_lanes), v_load_part(from + at, lines->partial_lanes),
                    v_splat(padding));
}

ALWAYS_INLINE void store(const struct lines *lines, int64_t at, vreal x)
{
    v_store_up_to(lines->result + at, x, at < lines->whole_end ? LANES : lines->partial_lanes);
}

ALWAYS_INLINE vreal over_line(const struct lines *lines, vreal (*combine)(vreal, vreal), vreal x)
{
    return lines->lanes_share_line ? v_across(combine, x) : x;
}

/* Sums in blocks, so that a long line keeps its accuracy. */
ALWAYS_INLINE vreal sum_of(const struct lines *lines, vreal (*term)(const struct lines *, int64_t, vreal),
                           vreal argument)
{
    enum { BLOCK_STEPS = 256 };
    vreal total = v_splat(0);
    for (int64_t at = 0; at < lines->end;) {
        vreal block = v_splat(0);
        int64_t end = min64(at + BLOCK_STEPS * lines->stride, lines->end),
                whole_end = min64(end, lines->whole_end);
        for (; at + lines->stride < whole_end; at += 2 * lines->stride)
            block += term(lines, at, argument) + term(lines, at + lines->stride, argument);
        for (; at < end; at += lines->stride) block += term(lines, at, argument);
        total += block;
    }
    return over_line(lines, v_add, total);
}

/* Ignores NaN, which reaches every result through the sum. */
ALWAYS_INLINE vreal largest_of(const struct lines *lines)
{
    vreal a = v_splat(-HUGE_VAL), b = a;
    int64_t at = 0;
    for (; at + lines->stride < lines->whole_end; at += 2 * lines->stride) {
        a = v_max(v_load(lines->first + at), a);
        b = v_max(v_load(lines->first + at + lines->stride), b);
    }
    for (; at < lines->end; at += lines->stride) a = v_max(load(lines, lines->first, at, -HUGE_VAL), a);
    return over_line(lines, v_max, v_max(a, b));
}

/* Takes the limit where the largest logit is infinite: logits of +inf share everything, and -inf gets nothing.
 */
COLD static void replace_infinities(struct lines lines, vreal largest)
{
    for (int64_t at = 0; at < lines.end; at += lines.stride) {
        vreal x = load(&lines, lines.first, at, 0),
              limit = v_keep_nan(x, v_unless(x == largest, v_splat(-HUGE_VAL)));
        store(&lines, at, v_select(largest == (real)INFINITY, limit, x));
    }
}

/* What to subtract so that no exponent is positive. */
ALWAYS_INLINE vreal shift_of(struct lines *lines)
{
    vreal largest = largest_of(lines);
    if (v_any(largest == (real)INFINITY)) {
        replace_infinities(*lines, largest);
        lines->first = lines->result;
    }
    return v_if(v_abs(largest) < (real)INFINITY, largest);
}

ALWAYS_INLINE vreal exponential(const struct lines *lines, int64_t at, vreal shift)
{
    return v_exp(load(lines, lines->first, at, -HUGE_VAL) - shift);
}

ALWAYS_INLINE vreal stored_exponential(const struct lines *lines, int64_t at, vreal shift)
{
    vreal e = exponential(lines, at, shift);
    store(lines, at, e);
    return e;
}

/* The sum is at least 1, unless every logit is -inf. */
ALWAYS_INLINE void softmax_lines(struct lines *lines)
{
    vreal factor = lines->scale / v_at_least(sum_of(lines, stored_exponential, shift_of(lines)), 1);
    for (int64_t at = 0; at < lines->end; at += lines->stride)
        store(lines, at, load(lines, lines->result, at, 0) * factor);
}

ALWAYS_INLINE void log_softmax_lines(struct lines *lines)
{
    vreal shift = shift_of(lines), sum = v_at_least(sum_of(lines, exponential, shift), 1);
    vreal logarithm = lines->lanes_share_line ? v_broadcast(LIBM(log)(sum[0])) : v_log(sum);
    for (int64_t at = 0; at < lines->end; at += lines->stride)
        store(lines, at, load(lines, lines->first, at, 0) - shift - logarithm);
}

ALWAYS_INLINE vreal weighted_dy(const struct lines *lines, int64_t at, vreal unused)
{
    (void)unused;
    return v_chain(load(lines, lines->first, at, 0), load(lines, lines->second, at, 0));
}

/* y (dy - sum(dy y) / scale) */
ALWAYS_INLINE void softmax_gradient_lines(struct lines *lines)
{
    vreal mean = sum_of(lines, weighted_dy, v_splat(0)) / (lines->scale == 0 ? 1 : lines->scale);
    for (int64_t at = 0; at < lines->end; at += lines->stride)
        store(lines, at, v_chain(load(lines, lines->second, at, 0), load(lines, lines->first, at, 0) - mean));
}

ALWAYS_INLINE vreal plain_dy(const struct lines *lines, int64_t at, vreal unused)
{
    (void)unused;
    return load(lines, lines->first, at, 0);
}

/* dy - e^y sum(dy) */
ALWAYS_INLINE void log_softmax_gradient_lines(struct lines *lines)
{
    vreal sum = sum_of(lines, plain_dy, v_splat(0));
    for (int64_t at = 0; at < lines->end; at += lines->stride)
        store(lines, at,
              load(lines, lines->first, at, 0) - v_chain(v_exp(load(lines, lines->second, at, 0)), sum));
}

typedef void softmax_function(const struct softmax_work *work, bool lanes_share_line);

enum { SHORT_LINE = 24, TURNED_LINES = 32 };

/* Short lines would leave most lanes idle, so they are turned to take a lane each. */
static void for_short_lines(softmax_function *run, const struct softmax_work *work)
{
    real first[SHORT_LINE * TURNED_LINES], second[SHORT_LINE * TURNED_LINES];
    const struct transpose_loops *turn = SIBLING_LOOPS(transpose);
    int64_t length = work->length;
    for (int64_t line = 0; line < work->slabs; line += TURNED_LINES) {
        int64_t count = min64(TURNED_LINES, work->slabs - line), start = line * length;
        turn->copy(first, count, (const real *)work->first + start, length, count, length);
        if (work->second != work->first)
            turn->copy(second, count, (const real *)work->second + start, length, count, length);
        run(&(struct softmax_work){first, work->second != work->first ? second : first, first, 1, length, count,
                                   work->scale},
            false);
        turn->copy((real *)work->result + start, length, first, count, length, count);
    }
}

ALWAYS_INLINE void for_all_lines(void (*run)(struct lines *), const struct softmax_work *work,
                                 bool lanes_share_line)
{
    int64_t length = work->length, inner = work->inner, slab_size = length * inner;
    for (int64_t slab = 0; slab < work->slabs; slab++) {
        for (int64_t column = 0; column < inner; column += LANES) {
            int64_t start = slab * slab_size + column;
            struct lines lines = {(const real *)work->first + start,
                                  (const real *)work->second + start,
                                  (real *)work->result + start,
                                  LANES,
                                  length - length % LANES,
                                  length,
                                  length % LANES,
                                  lanes_share_line,
                                  (real)work->scale};
            if (!lanes_share_line) {
                lines.stride = inner;
                lines.end = slab_size;
                lines.whole_end = column + LANES <= inner ? slab_size : 0;
                lines.partial_lanes = inner - column;
            }
            run(&lines);
        }
    }
}

#define SOFTMAX_LOOP(name)                                                                \
    static void name##_in_vectors(const struct softmax_work *work, bool lanes_share_line) \
    {                                                                                     \
        for_all_lines(name##_lines, work, lanes_share_line);                              \
    }                                                                                     \
    static void name(const struct softmax_work *work)                                     \
    {                                                                                     \
        if (work->inner == 1 && work->length <= SHORT_LINE)                               \
            for_short_lines(name##_in_vectors, work);                                     \
        else                                                                              \
            name##_in_vectors(work, work->inner == 1);                                    \
    }

SOFTMAX_LOOP(softmax)
SOFTMAX_LOOP(log_softmax)
SOFTMAX_LOOP(softmax_gradient)
SOFTMAX_LOOP(log_softmax_gradient)

DEFINE_LOOPS(softmax) = {{softmax, log_softmax, softmax_gradient, log_softmax_gradient}};
