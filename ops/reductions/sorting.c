/* Sorting, and finding the first few of a sorted line without sorting the rest. All of it is stable. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/reductions/lines.h"
#include "ops/registry.h"

struct order {
    int axis;
    bool descending;
    int64_t k; /* of top_indices */
};

static const struct attr sort_attrs[] = {AXIS_ATTR(order, -1), NUMBER_ATTR(order, descending, 0),
                                         INNER_ATTR(order, k)};

/* Makes the bits of doubles ascend as the doubles do, and undoes that. Both zeros become 0. */
static inline int64_t ordered_bits(int64_t bits)
{
    int64_t sign = -(int64_t)(bits < 0);
    return ((bits & INT64_MAX) ^ sign) - sign;
}

/* An integer that ascends in the order wanted, with NaN as the largest number. */
static inline int64_t key_of(union number x, bool is_real, bool descending)
{
    int64_t key = !is_real ? x.whole : isnan(x.real) ? INT64_MAX : ordered_bits(x.whole);
    return descending ? ~key : key;
}

/* Keys, and the places in the line that they came from. */
struct entries {
    union number *keys, *places;
};

static void sort_by_insertion(struct entries entries, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        union number key = entries.keys[i], place = entries.places[i];
        int64_t j = i;
        for (; j > 0 && entries.keys[j - 1].whole > key.whole; j--) {
            entries.keys[j] = entries.keys[j - 1];
            entries.places[j] = entries.places[j - 1];
        }
        entries.keys[j] = key;
        entries.places[j] = place;
    }
}

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void sort_by_digit(struct entries to, struct entries from, int64_t count, uint64_t least, int shift)
{
    uint32_t next[DIGITS] = {0};
    for (int64_t i = 0; i < count; i++) next[(((uint64_t)from.keys[i].whole - least) >> shift) % DIGITS]++;
    for (uint32_t digit = 0, total = 0; digit < DIGITS; digit++) {
        uint32_t own = next[digit];
        next[digit] = total;
        total += own;
    }
    for (int64_t i = 0; i < count; i++) {
        uint32_t at = next[(((uint64_t)from.keys[i].whole - least) >> shift) % DIGITS]++;
        to.keys[at] = from.keys[i];
        to.places[at] = from.places[i];
    }
}

/* A radix sort, over only those bits in which the keys differ. */
static void sort_entries(struct entries entries, struct entries room, int64_t count)
{
    enum { FEW_ENTRIES = 64 };
    if (count <= FEW_ENTRIES) {
        sort_by_insertion(entries, count);
        return;
    }
    int64_t least = INT64_MAX;
    uint64_t unsorted = 0;
    for (int64_t i = 0; i < count; i++) least = min64(least, entries.keys[i].whole);
    for (int64_t i = 0; i < count; i++) unsorted |= (uint64_t)entries.keys[i].whole - (uint64_t)least;
    struct entries from = entries, to = room;
    while (unsorted) {
        int shift = __builtin_ctzll(unsorted);
        sort_by_digit(to, from, count, (uint64_t)least, shift);
        unsorted &= ~((uint64_t)(DIGITS - 1) << shift);
        struct entries sorted = to;
        to = from;
        from = sorted;
    }
    if (from.keys == entries.keys) return;
    memcpy(entries.keys, from.keys, (size_t)count * sizeof *from.keys);
    memcpy(entries.places, from.places, (size_t)count * sizeof *from.places);
}

/* Sorts the first count elements. The keys take their place. */
static struct entries sort_start(const struct line *line, int64_t count)
{
    bool descending = ((const struct order *)line->call->attrs)->descending;
    struct entries entries = {line->elements, line->places};
    for (int64_t i = 0; i < count; i++) {
        entries.keys[i].whole = key_of(entries.keys[i], line->is_real, descending);
        entries.places[i].whole = i;
    }
    sort_entries(entries, (struct entries){line->spare[0], line->spare[1]}, count);
    return entries;
}

static void sort_line(const struct line *line) { sort_start(line, line->length); }

/* Keeps the k largest so far, gathers those that beat the last of them, and sorts when they are about as many.
 */
static void select_line(const struct line *line)
{
    int64_t k = ((const struct order *)line->call->attrs)->k, length = line->length,
            most = min64(2 * k, length);
    const union number *x = line->elements;
    struct entries entries = sort_start(line, most);
    for (int64_t i = most; i < length;) {
        int64_t count = k, bound = entries.keys[k - 1].whole;
        union number least = {.whole = line->is_real ? ordered_bits(~bound) : 0};
        for (; i < length && count < most; i++) {
            while (line->is_real && i + 1 < length && islessequal(x[i].real, least.real)) i++;
            int64_t key = key_of(x[i], line->is_real, true);
            if (key >= bound) continue;
            entries.keys[count].whole = key;
            entries.places[count++].whole = i;
        }
        sort_entries(entries, (struct entries){line->spare[0], line->spare[1]}, count);
    }
}

static tg_status argsort_shape(struct call *call)
{
    return tgi_index_line_shape(call, &((struct order *)call->attrs)->axis);
}

static tg_status sort_shape(struct call *call)
{
    tg_status status = argsort_shape(call);
    call->out->dtype = call->in[0]->dtype;
    return status;
}

static tg_status top_indices_shape(struct call *call)
{
    const struct order *attrs = call->attrs;
    if (argsort_shape(call)) return tg_error();
    int64_t *length = &call->out->shape.at[attrs->axis];
    if (attrs->k < 0 || attrs->k > *length)
        return tg_fail(TG_ERROR_SHAPE, "%s: 'k' must be 0 to %lld for shape %s, but got %lld", call->who,
                       (long long)*length, DIMS_TEXT(&call->in[0]->shape), (long long)attrs->k);
    *length = attrs->k;
    return TG_OK;
}

static tg_status argsort_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct order *)call->attrs)->axis, sort_line, 15);
}

static tg_status top_indices_kernel(const struct call *call)
{
    return tgi_for_each_line(call, ((const struct order *)call->attrs)->axis, select_line, 1);
}

static tg_tensor *sort_compose(const struct call *call)
{
    const struct order *attrs = call->attrs;
    return tg_take_along_axis(call->inputs[0], tg_argsort(call->inputs[0], attrs->axis, attrs->descending),
                              attrs->axis);
}

static tg_tensor *top_indices_formula(const struct call *call)
{
    return tg_slice(tg_argsort(call->inputs[0], ((const struct order *)call->attrs)->axis, true), TG_NO_DIMS,
                    call->out->shape);
}

static const struct op argsort_op = {"argsort",
                                     "the int32 indices that sort; ties keep their order, NaN is largest",
                                     INPUTS({"x", ORDERED_DTYPES, 0}),
                                     ATTRS(order, sort_attrs),
                                     .traits = WORKS_ALONG_AXES,
                                     .shape = argsort_shape,
                                     .kernel = argsort_kernel};
static const struct op sort_op = {"sort",
                                  "x in order along an axis; NaN is largest",
                                  INPUTS({"x", ORDERED_DTYPES, 0}),
                                  ATTRS(order, sort_attrs),
                                  .shape = sort_shape,
                                  .compose = sort_compose};
static const struct op top_indices_op = {"top_indices",
                                         INPUTS({"x", ORDERED_DTYPES, 0}),
                                         ATTRS(order, sort_attrs),
                                         .traits = WORKS_ALONG_AXES,
                                         .shape = top_indices_shape,
                                         .kernel = top_indices_kernel,
                                         .formula = top_indices_formula};

const struct op *const tgi_sorting_ops[] = {&argsort_op, &sort_op, &top_indices_op, NULL};

tg_tensor *tg_argsort(tg_tensor *x, int axis, bool descending)
{
    return tgi_run(&argsort_op, &x, 1, &(struct order){axis, descending});
}

tg_tensor *tg_sort(tg_tensor *x, int axis, bool descending)
{
    return tgi_run(&sort_op, &x, 1, &(struct order){axis, descending});
}

tg_status tg_top_k(tg_tensor *x, int64_t k, tg_tensor **values, tg_tensor **indices)
{
    tg_tensor *results[2] = {NULL, NULL};
    if (is_given(values, __func__, "values") && is_given(indices, __func__, "indices")) {
        GUARDED formula = tgi_begin_formula(__func__);
        results[1] = tgi_run(&top_indices_op, &x, 1, &(struct order){-1, true, k});
        if (results[1]) results[0] = tg_take_along_axis(x, results[1], -1);
        tgi_end_formula(formula, results, 2);
    }
    if (values) *values = results[0];
    if (indices) *indices = results[1];
    return status_of(results[0]);
}
