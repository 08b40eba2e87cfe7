#include "ops/elements/transpose.h"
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

/* A place on the walk. Where is_whole is a constant, the test for the end is compiled away. */
struct place {
    int64_t at;
    bool is_whole;
};

static inline struct place place_at(const struct lines *lines, int64_t at)
{
    return (struct place){at, at < lines->whole_end};
}

ALWAYS_INLINE vreal load(const struct lines *lines, const real *from, struct place place, double padding)
{
    if (place.is_whole) return v_load(from + place.at);
    return v_select(v_first_lanes(lines->partial_lanes), v_load_part(from + place.at, lines->partial_lanes),
                    v_splat(padding));
}

ALWAYS_INLINE void store(const struct lines *lines, struct place place, vreal x)
{
    v_store_up_to(lines->result + place.at, x, place.is_whole ? LANES : lines->partial_lanes);
}

/* What a pass finds at a place, given up to two numbers for each line. */
struct given {
    vreal first, second;
};
typedef vreal term_function(const struct lines *lines, struct place place, struct given given);
typedef vreal combine_function(vreal term, vreal so_far);

/* Combines the terms from *at up to end. Two chains hide the time that combining takes. */
ALWAYS_INLINE vreal fold(const struct lines *lines, int64_t *at, int64_t end, term_function *term,
                         struct given given, combine_function *combine, double identity)
{
    // NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): a build for size has only the first chain
    vreal a = v_splat(identity), b = a;
    int64_t last = min64(end, lines->whole_end) - lines->stride;
    // NOLINTEND(clang-analyzer-deadcode.DeadStores)
    for (; FAVOURS_SPEED && *at < last; *at += 2 * lines->stride) {
        vreal terms[] = {term(lines, (struct place){*at, true}, given),
                         term(lines, (struct place){*at + lines->stride, true}, given)};
        a = combine(terms[0], a);
        b = combine(terms[1], b);
    }
    for (; *at < end; *at += lines->stride) a = combine(term(lines, place_at(lines, *at), given), a);
    return FAVOURS_SPEED ? combine(a, b) : a;
}

ALWAYS_INLINE vreal over_line(const struct lines *lines, combine_function *combine, vreal x)
{
    return lines->lanes_share_line ? v_across(combine, x) : x;
}

/* Sums in blocks, so that a long line keeps its accuracy. */
ALWAYS_INLINE vreal sum_of(const struct lines *lines, term_function *term, struct given given)
{
    enum { BLOCK_STEPS = 256 };
    vreal total = v_splat(0);
    for (int64_t at = 0; at < lines->end;)
        total += fold(lines, &at, min64(at + BLOCK_STEPS * lines->stride, lines->end), term, given, v_add, 0);
    return over_line(lines, v_add, total);
}

ALWAYS_INLINE void store_all(const struct lines *lines, term_function *term, struct given given)
{
    int64_t at = 0;
    for (; FAVOURS_SPEED && at < lines->whole_end - lines->stride; at += 2 * lines->stride) {
        struct place first = {at, true}, second = {at + lines->stride, true};
        store(lines, first, term(lines, first, given));
        store(lines, second, term(lines, second, given));
    }
    for (; at < lines->end; at += lines->stride)
        store(lines, place_at(lines, at), term(lines, place_at(lines, at), given));
}

#define TERM(name) \
    ALWAYS_INLINE vreal name(const struct lines *lines, struct place place, UNUSED struct given given)

/* A pass over the lines, which leaves in `given` what the next one needs. */
#define PASS(name) ALWAYS_INLINE void name(UNUSED struct lines *lines, UNUSED struct given *given)
typedef void pass_function(struct lines *lines, struct given *given);

PASS(no_pass) {}

TERM(logit) { return load(lines, lines->first, place, -HUGE_VAL); }

/* Takes the limit where the largest logit is infinite: logits of +inf share everything, and -inf gets nothing.
 */
COLD static void replace_infinities(struct lines lines, vreal largest)
{
    for (int64_t at = 0; at < lines.end; at += lines.stride) {
        vreal x = load(&lines, lines.first, place_at(&lines, at), 0),
              limit = v_keep_nan(x, v_unless(x == largest, v_splat(-HUGE_VAL)));
        store(&lines, place_at(&lines, at), v_select(largest == (real)INFINITY, limit, x));
    }
}

/* What to subtract so that no exponent is positive. Ignores NaN, which reaches every result through the sum. */
PASS(find_shift)
{
    int64_t at = 0;
    vreal largest =
        over_line(lines, v_max, fold(lines, &at, lines->end, logit, (struct given){0}, v_max, -HUGE_VAL));
    if (v_any(largest == (real)INFINITY)) {
        replace_infinities(*lines, largest);
        lines->first = lines->result;
    }
    given->first = v_if(v_abs(largest) < (real)INFINITY, largest);
}

TERM(exponential) { return v_exp(logit(lines, place, given) - given.first); }

TERM(stored_exponential)
{
    vreal e = exponential(lines, place, given);
    store(lines, place, e);
    return e;
}

TERM(scaled_result) { return load(lines, lines->result, place, 0) * given.first; }

/* The sum is at least 1, unless every logit is -inf. */
PASS(sum_stored_exponentials)
{
    given->first = lines->scale / v_at_least(sum_of(lines, stored_exponential, *given), 1);
}
PASS(store_softmax) { store_all(lines, scaled_result, *given); }

TERM(shifted_twice) { return logit(lines, place, given) - given.first - given.second; }

TERM(is_largest) { return v_if(logit(lines, place, given) == given.first, v_splat(1)); }
TERM(lesser_exponential)
{
    return v_unless(logit(lines, place, given) == given.first, exponential(lines, place, given));
}

/* The largest term is 1, and is kept out of the sum, where it would swamp the others. */
PASS(sum_exponentials)
{
    vreal rest =
        sum_of(lines, lesser_exponential, *given) + v_at_least(sum_of(lines, is_largest, *given) - 1, 0);
    given->second = lines->lanes_share_line ? v_broadcast(LIBM(log1p)(rest[0])) : v_log1p_of_any(rest);
}

PASS(store_log_softmax) { store_all(lines, shifted_twice, *given); }

TERM(dy) { return load(lines, lines->first, place, 0); }
TERM(y) { return load(lines, lines->second, place, 0); }
TERM(dy_times_y) { return v_chain(dy(lines, place, given), y(lines, place, given)); }
TERM(softmax_dx) { return v_chain(dy(lines, place, given) - given.first, y(lines, place, given)); }

/* Where e^y is near 1, the difference is taken from e^y - 1, which does not cancel. */
TERM(log_softmax_dx)
{
    vreal own = dy(lines, place, given), log = y(lines, place, given);
    struct exponential e = v_exponential(log);
    return v_select((log > (real)-0.25) & (v_abs(given.first) < (real)INFINITY),
                    (own - given.first) - given.first * v_expm1_of(e), own - v_chain(given.first, v_exp_of(e)));
}

/* y (dy - sum(dy y) / scale) */
PASS(find_mean_dy)
{
    given->first = sum_of(lines, dy_times_y, *given) / (lines->scale == 0 ? 1 : lines->scale);
}
PASS(store_softmax_dx) { store_all(lines, softmax_dx, *given); }

/* dy - e^y sum(dy) */
PASS(sum_dy) { given->first = sum_of(lines, dy, *given); }
PASS(store_log_softmax_dx) { store_all(lines, log_softmax_dx, *given); }

typedef void softmax_function(const struct softmax_work *work, bool lanes_share_line);

enum { SHORT_LINE = BY_PRECISION(47, 24), TURNED_ELEMENTS = 32 * SHORT_LINE };

/* Short lines would leave most lanes idle, so they are turned to take a lane each. */
static void for_short_lines(softmax_function *run, const struct softmax_work *work)
{
    _Alignas(vreal) real first[TURNED_ELEMENTS], second[TURNED_ELEMENTS];
    const struct transpose_loops *turn = SIBLING_LOOPS(transpose);
    int64_t length = work->length, most = TURNED_ELEMENTS / length & -LANES;
    for (int64_t line = 0; line < work->slabs; line += most) {
        int64_t count = min64(most, work->slabs - line), start = line * length;
        turn->copy(first, count, (const real *)work->first + start, length, count, length);
        if (work->second != work->first)
            turn->copy(second, count, (const real *)work->second + start, length, count, length);
        run(&(struct softmax_work){first, work->second != work->first ? second : first, first, 1, length, count,
                                   work->scale},
            false);
        turn->copy((real *)work->result + start, length, first, count, length, count);
    }
}

/* Lines that take their passes in turn. One pass waits on the last one's result, so a short line alone would
 * leave the CPU idle. */
enum { MOST_IN_BATCH = 8, BATCH_ELEMENTS = 2048 };
struct batch {
    int count;
    int64_t starts[MOST_IN_BATCH], columns[MOST_IN_BATCH];
    const real *firsts[MOST_IN_BATCH];
    struct given given[MOST_IN_BATCH];
};

ALWAYS_INLINE void run_pass(pass_function *pass, struct batch *batch, struct softmax_work work,
                            bool lanes_share_line)
{
    int64_t length = work.length, slab_size = length * work.inner;
    for (int i = 0; i < batch->count; i++) {
        struct lines lines = {batch->firsts[i],
                              (const real *)work.second + batch->starts[i],
                              (real *)work.result + batch->starts[i],
                              LANES,
                              length & -LANES,
                              length,
                              length & (LANES - 1),
                              lanes_share_line,
                              (real)work.scale};
        if (!lanes_share_line) {
            lines.stride = work.inner;
            lines.end = slab_size;
            lines.partial_lanes = work.inner - batch->columns[i];
            lines.whole_end = lines.partial_lanes >= LANES ? slab_size : 0;
        }
        pass(&lines, &batch->given[i]);
        batch->firsts[i] = lines.first;
    }
}

ALWAYS_INLINE void for_all_lines(pass_function *first, pass_function *second, pass_function *third,
                                 struct softmax_work work, bool lanes_share_line)
{
    int64_t most =
        min64(divide_up(BATCH_ELEMENTS, work.length * (lanes_share_line ? 1 : LANES)), MOST_IN_BATCH);
    for (int64_t slab = 0, column = 0; slab < work.slabs;) {
        struct batch batch;
        for (batch.count = 0; batch.count < most && slab < work.slabs; batch.count++) {
            batch.starts[batch.count] = slab * work.length * work.inner + column;
            batch.columns[batch.count] = column;
            batch.firsts[batch.count] = (const real *)work.first + batch.starts[batch.count];
            batch.given[batch.count] = (struct given){0};
            column = column + LANES < work.inner ? column + LANES : 0;
            slab += column == 0;
        }
        run_pass(first, &batch, work, lanes_share_line);
        run_pass(second, &batch, work, lanes_share_line);
        run_pass(third, &batch, work, lanes_share_line);
    }
}

/* One short line of logits is padded to a whole vector, so that no pass waits for a partial store. */
ALWAYS_INLINE void softmax_in_one_vector(const struct softmax_work *work)
{
    real line[LANES];
    v_store(line,
            v_select(v_first_lanes(work->length), v_load_part(work->first, work->length), v_splat(-HUGE_VAL)));
    struct lines lines = {line, line, line, LANES, LANES, LANES, 0, true, (real)work->scale};
    struct given given = {0};
    find_shift(&lines, &given), sum_stored_exponentials(&lines, &given), store_softmax(&lines, &given);
    v_store_part(work->result, v_load(line), work->length);
}

#define SOFTMAX_LOOP(name, first, second, third)                                          \
    static void name##_in_vectors(const struct softmax_work *work, bool lanes_share_line) \
    {                                                                                     \
        for_all_lines(first, second, third, *work, lanes_share_line);                     \
    }                                                                                     \
    static void name(const struct softmax_work *work)                                     \
    {                                                                                     \
        if (work->inner == 1 && work->length <= SHORT_LINE && !work->is_one_line)         \
            for_short_lines(name##_in_vectors, work);                                     \
        else                                                                              \
            name##_in_vectors(work, work->inner == 1);                                    \
    }

SOFTMAX_LOOP(softmax_of_lines, find_shift, sum_stored_exponentials, store_softmax)
SOFTMAX_LOOP(log_softmax, find_shift, sum_exponentials, store_log_softmax)
SOFTMAX_LOOP(softmax_gradient, find_mean_dy, store_softmax_dx, no_pass)
SOFTMAX_LOOP(log_softmax_gradient, sum_dy, store_log_softmax_dx, no_pass)

static void softmax(const struct softmax_work *work)
{
    if (FAVOURS_SPEED && work->is_one_line && work->inner == 1 && work->length < LANES)
        softmax_in_one_vector(work);
    else
        softmax_of_lines(work);
}

DEFINE_LOOPS(softmax) = {{softmax, log_softmax, softmax_gradient, log_softmax_gradient}};
