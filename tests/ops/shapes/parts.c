/* Ops that read or write parts of a tensor, and the gradients that are summed from many parts. */
#include "tests/ops/naive.h"

static const tg_dtype dtypes[] = {TG_FLOAT32,    TG_FLOAT64, TG_COMPLEX64, TG_FLOAT16, TG_BFLOAT16,
                                  TG_COMPLEX128, TG_INT32,   TG_INT64,     TG_UINT8};
enum { DIFFERENTIABLE = 6 };

static int parts_in(tg_tensor *x)
{
    return tg_dtype_of(x) == TG_COMPLEX64 || tg_dtype_of(x) == TG_COMPLEX128 ? 2 : 1;
}

static tg_tensor *drawn_elements(tg_dtype dtype, tg_dims shape)
{
    return dtype == TG_UINT8 ? drawn_tensor(dtype, shape, 0, 2) : drawn_wholes(dtype, shape);
}

/* A result whose element i is x's element sources[i]. */
struct picks {
    tg_dims shape;
    double *sources;
};

static tg_tensor *picked(tg_tensor *x, struct picks picks)
{
    const double *from = elements_of(x);
    int parts = parts_in(x);
    double *to = zeroed_doubles(size_of(picks.shape) * parts);
    for (int64_t i = 0; i < size_of(picks.shape) * parts; i++)
        to[i] = from[(int64_t)picks.sources[i / parts] * parts + i % parts];
    return tensor_from(tg_dtype_of(x), picks.shape, to);
}

static tg_tensor *added_back(tg_tensor *x, struct picks picks, tg_tensor *terms)
{
    const double *start = elements_of(x), *from = elements_of(terms);
    int parts = parts_in(x);
    double *sums = zeroed_doubles(tg_size(x) * parts);
    for (int64_t i = 0; i < tg_size(x) * parts; i++) sums[i] = start[i];
    for (int64_t i = 0; i < size_of(picks.shape) * parts; i++)
        sums[(int64_t)picks.sources[i / parts] * parts + i % parts] += from[i];
    return tensor_from(tg_dtype_of(x), tg_shape(x), sums);
}

enum { LONGEST_AXIS = 320 };

/* For each axis, the places that the result takes from it. */
struct lists {
    tg_dims lengths;
    int64_t at[TG_MAX_RANK][LONGEST_AXIS];
};

static struct picks picks_from(const struct lists *lists, tg_dims shape)
{
    struct picks picks = {lists->lengths, zeroed_doubles(size_of(lists->lengths))};
    for (int64_t i = 0; i < size_of(picks.shape); i++) {
        tg_dims position = position_of(i, picks.shape);
        for (int axis = 0; axis < shape.count; axis++) position.at[axis] = lists->at[axis][position.at[axis]];
        picks.sources[i] = (double)index_of(position, shape);
    }
    return picks;
}

/* Python's range(length)[first:stop:step]. Returns its length. */
static int64_t list_steps(int64_t *list, int64_t length, int64_t first, int64_t stop, int64_t step)
{
    int64_t count = 0;
    first += first < 0 ? length : 0;
    stop += stop < 0 ? length : 0;
    first = step > 0 ? (first < 0 ? 0 : first) : (first >= length ? length - 1 : first);
    for (int64_t i = first; i >= 0 && i < length && (step > 0 ? i < stop : i > stop); i += step)
        list[count++] = i;
    return count;
}

static tg_tensor *stepped(tg_tensor *x, struct picks *picks)
{
    tg_dims shape = tg_shape(x), begin = {(int)draw_below(shape.count + 1)}, end = begin, strides = begin;
    struct lists lists = {{shape.count}};
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t length = shape.at[axis], first = 0, stop = length, step = 1;
        if (axis < begin.count) {
            step = strides.at[axis] = (draw_below(2) ? 1 : -1) * (1 + draw_below(3));
            first = begin.at[axis] = draw_below(2 * length + 5) - length - 2;
            stop = end.at[axis] = draw_below(2) ? draw_below(2 * length + 5) - length - 2 : step * 1000;
        }
        lists.lengths.at[axis] = list_steps(lists.at[axis], length, first, stop, step);
    }
    *picks = picks_from(&lists, shape);
    return tg_strided_slice(x, begin, end, strides);
}

static int64_t folded_into(int64_t length, int64_t i, tg_pad_mode mode)
{
    while (i < 0 || i >= length) {
        if (mode == TG_PAD_EDGE || length == 1) return i < 0 ? 0 : length - 1;
        int64_t repeats_edge = mode == TG_PAD_SYMMETRIC;
        if (mode == TG_PAD_WRAP)
            i += i < 0 ? length : -length;
        else
            i = i < 0 ? -i - repeats_edge : 2 * length - 2 + repeats_edge - i;
    }
    return i;
}

static tg_tensor *bordered(tg_tensor *x, struct picks *picks)
{
    tg_dims shape = tg_shape(x), before = {shape.count}, after = before;
    tg_pad_mode mode = (tg_pad_mode)draw_below(4);
    struct lists lists = {shape};
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] > 0 && size_of(lists.lengths) < 500) {
            before.at[axis] = draw_below(2) * draw_below(7);
            after.at[axis] = draw_below(2) * draw_below(7);
        }
        lists.lengths.at[axis] += before.at[axis] + after.at[axis];
        for (int64_t i = 0; i < lists.lengths.at[axis]; i++)
            lists.at[axis][i] = folded_into(shape.at[axis], i - before.at[axis], mode);
    }
    *picks = picks_from(&lists, shape);
    return tg_mirror_pad(x, before, after, mode);
}

static tg_tensor *rolled(tg_tensor *x, struct picks *picks)
{
    tg_dims shape = tg_shape(x);
    int along = (int)draw_below(shape.count);
    int64_t shift = draw_below(41) - 20;
    struct lists lists = {shape};
    for (int axis = 0; axis < shape.count; axis++)
        for (int64_t i = 0; i < shape.at[axis]; i++)
            lists.at[axis][i] = folded_into(shape.at[axis], axis == along ? i - shift : i, TG_PAD_WRAP);
    *picks = picks_from(&lists, shape);
    return tg_roll(x, shift, along - shape.count);
}

static tg_tensor *drawn_indices(tg_dims shape, int along, struct picks *picks)
{
    picks->shape = shape;
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] > 0 && (axis == along || !draw_below(3)))
            picks->shape.at[axis] = 1 + draw_below(axis == along ? 9 : shape.at[axis]);
    tg_tensor *indices =
        drawn_tensor(draw_below(2) ? TG_INT32 : TG_INT64, picks->shape, 0, (double)shape.at[along]);
    const double *numbers = elements_of(indices);
    picks->sources = zeroed_doubles(size_of(picks->shape));
    for (int64_t i = 0; i < size_of(picks->shape); i++) {
        tg_dims position = position_of(i, picks->shape);
        position.at[along] = (int64_t)numbers[i];
        picks->sources[i] = (double)index_of(position, shape);
    }
    return indices;
}

static tg_tensor *taken(tg_tensor *x, struct picks *picks)
{
    int axis = (int)draw_below(tg_shape(x).count);
    return tg_take_along_axis(x, drawn_indices(tg_shape(x), axis, picks), axis);
}

static tg_tensor *diagonal(tg_tensor *x, struct picks *picks)
{
    int64_t rows = tg_dim(x, -2), columns = tg_dim(x, -1), length = rows < columns ? rows : columns;
    picks->shape = tg_shape(x);
    picks->shape.at[--picks->shape.count - 1] = length;
    picks->sources = zeroed_doubles(size_of(picks->shape));
    for (int64_t i = 0; i < size_of(picks->shape); i++) {
        int64_t matrix = i / length;
        picks->sources[i] = (double)(matrix * rows * columns + i % length * (columns + 1));
    }
    return tg_diagonal(x);
}

/* Of two reads, one makes the gradient and the other adds to it. */
static const char *wrong_random_reads(void)
{
    static tg_tensor *(*const reads[])(tg_tensor *, struct picks *) = {stepped, bordered, rolled, taken,
                                                                       diagonal};
    int64_t kind = draw_below(COUNT(dtypes));
    tg_tensor *x = drawn_elements(dtypes[kind], drawn_shape(2, 600)), *expected = tg_zeros_like(x), *ys[2],
              *dys[2];
    const char *wrong = NULL;
    tg_tape_begin();
    for (int i = 0; i < 2 && !wrong; i++) {
        struct picks picks;
        tg_tensor *y = reads[draw_below(COUNT(reads))](x, &picks);
        wrong = wrong_copy(y, picked(x, picks));
        ys[i] = tg_reshape(y, TG_DIMS(size_of(picks.shape)));
        dys[i] = drawn_elements(dtypes[kind], TG_DIMS(size_of(picks.shape)));
        expected = added_back(expected, picks, dys[i]);
    }
    tg_tensor *dx = NULL;
    if (!wrong && kind < DIFFERENTIABLE) {
        tg_gradients(tg_concat(ys, 2, 0), tg_concat(dys, 2, 0), &x, 1, &dx);
        wrong = wrong_copy(dx, expected);
    }
    tg_tape_end();
    return wrong;
}

static const char *wrong_random_scatter(void)
{
    tg_tensor *x = drawn_elements(dtypes[draw_below(COUNT(dtypes))], drawn_shape(1, 600));
    int axis = (int)draw_below(tg_shape(x).count);
    struct picks picks;
    tg_tensor *indices = drawn_indices(tg_shape(x), axis, &picks),
              *updates = drawn_elements(tg_dtype_of(x), picks.shape);
    return wrong_copy(tg_scatter_add(x, indices, updates, axis), added_back(x, picks, updates));
}

START_TEST(parts_hold_on_random_shapes)
{
    run_seeds(_i, 250, wrong_random_reads);
    run_seeds(_i, 100, wrong_random_scatter);
}
END_TEST

/* The threads' shares start and end in the middle of rows. */
START_TEST(threads_share_the_picks_of_short_rows)
{
    tg_tensor *x = drawn_wholes(TG_FLOAT32, TG_DIMS(1001, 7, 3));
    struct picks picks = {tg_shape(x), zeroed_doubles(tg_size(x))};
    tg_tensor *list =
        drawn_tensor(_i % 2 ? TG_INT32 : TG_INT64, TG_DIMS(tg_dim(x, _i)), 0, (double)tg_dim(x, _i));
    const double *numbers = elements_of(list);
    for (int64_t i = 0; i < tg_size(x); i++) {
        tg_dims position = position_of(i, picks.shape);
        position.at[_i] = (int64_t)numbers[position.at[_i]];
        picks.sources[i] = (double)index_of(position, picks.shape);
    }
    tg_dims along = TG_DIMS(1, 1, 1);
    along.at[_i] = -1;
    ASSERT_OK(tg_set_threads(2));
    ASSERT_COPY(tg_gather(x, list, _i), picked(x, picks));
    ASSERT_COPY(tg_take_along_axis(x, tg_broadcast_to(tg_reshape(list, along), picks.shape), _i),
                picked(x, picks));
}
END_TEST

START_TEST(small_cases_have_their_values)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 3), 1, 2, 3, 4, 5, 6);
    ASSERT_COPY(tg_swap_axes(x, -1, 0), TENSOR_OF(TG_FLOAT32, TG_DIMS(3, 2), 1, 4, 2, 5, 3, 6));
    ASSERT_EXACTLY(tg_diagonal_matrix(tg_rows(x, 1, 1)), 4, 0, 0, 0, 5, 0, 0, 0, 6);
    ASSERT_COPY(tg_slice_update(x, TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 1), 8, 9), TG_DIMS(0, 1)),
                TENSOR_OF(TG_FLOAT64, TG_DIMS(2, 3), 1, 8, 3, 4, 9, 6));
    ASSERT_EXACTLY(tg_strided_slice(x, TG_DIMS(INT64_MAX, INT64_MIN), TG_DIMS(INT64_MIN, INT64_MAX),
                                    TG_DIMS(INT64_MIN, 2)),
                   4, 6);
    ASSERT_EXACTLY(tg_roll(x, INT64_MIN, 1), 3, 1, 2, 6, 4, 5);
}
END_TEST

START_TEST(bad_parts_are_refused)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(2, 3)), *one = TG_VECTOR(1),
              *places = TENSOR_OF(TG_INT32, TG_DIMS(1, 1), 2);
    ASSERT_NULL_WITH(tg_strided_slice(x, TG_DIMS(0), TG_DIMS(1), TG_DIMS(0)), TG_ERROR_ARGUMENT,
                     "must not hold 0");
    ASSERT_NULL_WITH(tg_strided_slice(x, TG_DIMS(0), TG_DIMS(1, 1), TG_DIMS(1)), TG_ERROR_SHAPE,
                     "the same leading axes");
    ASSERT_NULL_WITH(tg_slice_update(x, x, TG_DIMS(0, 1)), TG_ERROR_SHAPE, "do not fit");
    ASSERT_NULL_WITH(tg_slice_update_in_place(x, tg_cast(x, TG_FLOAT64), TG_NO_DIMS), TG_ERROR_DTYPE,
                     "but got float64");
    ASSERT_NULL_WITH(
        tg_slice_update(tg_quantize(x, TG_QINT8, 1, 0), tg_quantize(x, TG_QINT8, 2, 0), TG_NO_DIMS),
        TG_ERROR_DTYPE, "differ in scale");
    ASSERT_NULL_WITH(tg_mirror_pad(tg_rows(one, 0, 0), TG_DIMS(1), TG_DIMS(0), TG_PAD_EDGE), TG_ERROR_SHAPE,
                     "must not be empty");
    ASSERT_NULL_WITH(
        tg_call("mirror_pad", &one, 1,
                (tg_attr[]){WITH_DIMS("before", 1), WITH_DIMS("after", 1), WITH_TEXT("mode", "zero")}, 3),
        TG_ERROR_ARGUMENT, "but got 'zero'");
    ASSERT_NULL_WITH(tg_take_along_axis(x, places, 0), TG_ERROR_SHAPE, "outside the range [0, 2)");
    ASSERT_NULL_WITH(tg_take_along_axis(x, tg_zeros(TG_INT32, TG_DIMS(3, 1)), 1), TG_ERROR_SHAPE,
                     "fit in its other axes");
    ASSERT_NULL_WITH(tg_diagonal(one), TG_ERROR_SHAPE, "two axes or more");
    ASSERT_NULL_WITH(tg_diagonal_matrix(tg_scalar(1)), TG_ERROR_SHAPE, "must be an axis");
}
END_TEST

START_TEST(an_update_in_place_takes_no_memory_and_spares_a_clone)
{
    tg_tensor *cache = tg_zeros(TG_FLOAT32, TG_DIMS(2, 3)),
              *column = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 7, 8);
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    ck_assert_ptr_eq(tg_slice_update_in_place(cache, column, TG_DIMS(0, 2)), cache);
    ck_assert_ptr_eq(tg_slice_update_in_place(cache, cache, TG_NO_DIMS), cache);
    ck_assert_uint_eq(tg_peak_bytes(), before);
    tg_tensor *old = tg_clone(cache);
    tg_tape_begin();
    ASSERT_EXACTLY(tg_slice_update_in_place(cache, column, TG_NO_DIMS), 7, 0, 7, 8, 0, 8);
    ASSERT_EXACTLY(old, 0, 0, 7, 0, 0, 8);
    ASSERT_EXACTLY(backward_by(tg_square(cache), column), 14, 16);
}
END_TEST

/* ---- Many parts of one tensor ---- */

enum { STEPS = 12, WIDTH = 5 };

/* Each gives the STEPS parts of a [2, STEPS, width] tensor. */
typedef void cutter(tg_tensor *x, tg_tensor **parts);

static void by_slices(tg_tensor *x, tg_tensor **parts)
{
    for (int t = 0; t < STEPS; t++) parts[t] = tg_slice(x, TG_DIMS(0, t), TG_DIMS(-1, 1));
}

static void by_strided_slices(tg_tensor *x, tg_tensor **parts)
{
    for (int t = 0; t < STEPS; t++)
        parts[t] = tg_strided_slice(x, TG_DIMS(0, t, -1), TG_DIMS(2, t + 1, INT64_MIN), TG_DIMS(1, 1, -1));
}

static void by_gathers(tg_tensor *x, tg_tensor **parts)
{
    for (int t = 0; t < STEPS; t++) parts[t] = tg_gather(x, tg_fill(TG_INT32, TG_NO_DIMS, t), 1);
}

static void by_takes(tg_tensor *x, tg_tensor **parts)
{
    for (int t = 0; t < STEPS; t++)
        parts[t] = tg_take_along_axis(x, tg_fill(TG_INT32, TG_DIMS(2, 1, tg_dim(x, 2)), t), 1);
}

static void by_split(tg_tensor *x, tg_tensor **parts) { ASSERT_OK(tg_split(x, 1, parts, STEPS)); }
static void by_unstack(tg_tensor *x, tg_tensor **parts) { ASSERT_OK(tg_unstack(x, 1, parts, STEPS)); }

static cutter *const cutters[] = {by_slices, by_strided_slices, by_gathers, by_takes, by_split, by_unstack};

/* The sum of x^2, twice over, has the slope 4 x and the curvature 4. A complex slope is conjugated. */
START_TEST(many_parts_sum_their_gradients_to_second_order)
{
    for (int kind = 0; kind < DIFFERENTIABLE; kind++) {
        tg_tensor *x = drawn_wholes(dtypes[kind], TG_DIMS(2, STEPS, WIDTH)), *parts[2 * STEPS];
        tg_tensor *weights = drawn_wholes(dtypes[kind], tg_shape(x)), *curvature = NULL;
        tg_tape_begin();
        cutters[_i](x, parts);
        cutters[_i](x, parts + STEPS);
        for (int t = 0; t < COUNT(parts); t++) parts[t] = tg_square(parts[t]);
        tg_tensor *slope = gradient_by(tg_stack(parts, COUNT(parts), 0), x);
        ASSERT_COPY(slope, tg_scale(tg_conj(x), 4));
        ASSERT_OK(tg_backward(slope, weights, &x, 1, &curvature));
        ASSERT_COPY(curvature, tg_scale(tg_conj(weights), 4));
    }
}
END_TEST

/* They fill the first axis, and their sizes cannot show that they leave gaps in the second. */
START_TEST(empty_parts_give_a_gradient_of_the_whole_shape)
{
    tg_tensor *x = tg_zeros(TG_FLOAT32, TG_DIMS(4, 3, 0));
    tg_tape_begin();
    tg_tensor *first = tg_slice(x, TG_DIMS(0), TG_DIMS(2, 1));
    tg_tensor *second = tg_slice(x, TG_DIMS(2), TG_DIMS(2, 1 + _i));
    ASSERT_COPY(backward_by(tg_add(first, second), x), x);
}
END_TEST

/* A gradient of x's size for each part would lie beside the sum, and double the peak. */
START_TEST(many_parts_need_one_gradient_of_full_size)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(2, STEPS, 500)), *parts[STEPS];
    tg_tape_begin();
    cutters[_i](x, parts);
    tg_tensor *y = tg_add_n(parts, STEPS);
    size_t before = tg_live_bytes();
    tg_reset_peak_bytes();
    tg_tensor *dx = backward_by(y, x);
    ck_assert_uint_le(tg_peak_bytes() - before, (size_t)tg_size(x) * sizeof(float) * 3 / 2);
    ASSERT_COPY(dx, x);
}
END_TEST

/* 256 + 1 is no bfloat16, so a sum in that dtype would stall. */
START_TEST(sixteen_bit_parts_are_summed_in_float32)
{
    enum { READS = 300 };
    tg_tensor *x = tg_ones(TG_BFLOAT16, TG_DIMS(2, STEPS, 1)), *parts[STEPS], *firsts[READS];
    tg_tape_begin();
    for (int i = 0; i < READS; i++) {
        cutters[_i](x, parts);
        firsts[i] = parts[0];
    }
    ASSERT_EXACTLY(tg_sum(backward_by(tg_stack(firsts, READS, 0), x), TG_DIMS(1)), READS, READS);
}
END_TEST

/* In float32, 2^24 + 1 is 2^24. The scratch must be for the ids, and not for the table. */
START_TEST(a_long_sum_is_exact_and_costs_only_its_terms)
{
    enum { ROWS = 400000, IDS = 10001 };
    tg_dtype dtype = _i ? TG_COMPLEX64 : TG_FLOAT32;
    double *ids = zeroed_doubles(IDS), *weights = zeroed_doubles(IDS);
    for (int i = 0; i < IDS; i++) {
        ids[i] = i % 2 ? 8 + i : 7;
        weights[i] = i ? 1 : 0x1p24;
    }
    tg_tensor *x = tg_zeros(dtype, TG_DIMS(ROWS)), *places = list_from(TG_INT64, ids, IDS), *dx = NULL;
    tg_tensor *dy = tg_cast(list_from(TG_FLOAT32, weights, IDS), dtype);
    tg_tape_begin();
    tg_tensor *y = tg_add(tg_gather(x, places, 0), tg_take_along_axis(x, places, 0));
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    ASSERT_OK(tg_backward(y, dy, &x, 1, &dx));
    ASSERT_OK(tg_set_allocator(NULL));
    ck_assert_uint_le(metered.peak, 2 * (size_t)ROWS * tg_dtype_size(dtype));
    ASSERT_EXACTLY(tg_real(tg_rows(dx, 6, 5)), 0, 0x1p25 + 10000, 0, 2, 0);
}
END_TEST

/* Ranges of the columns of [3, 12], in the order in which they are cut. Part i counts weights[i] times. */
static const struct {
    int64_t first[3], count[3];
    double weights[3];
    const char *why;
} cuts[] = {
    {{0, 5, 6}, {5, 1, 6}, {1, 2, 3}, "parts that fill the whole"},
    {{6, 5, 0}, {6, 1, 5}, {1, 2, 3}, "the same, from the last"},
    {{0, 5, 7}, {5, 1, 5}, {1, 2, 3}, "a gap"},
    {{0, 4, 6}, {5, 2, 6}, {1, 2, 3}, "an overlap"},
    {{3, 0, 4}, {2, 4, 8}, {1, 2, 3}, "one more before them"},
    {{0, 4, 3}, {4, 8, 2}, {1, 2, 3}, "one more after them"},
    {{0, 4, 4}, {4, 0, 8}, {1, 2, 3}, "an empty one"},
    {{0, 5, 6}, {5, 1, 6}, {1, 0, 3}, "one that is not used"},
};

/* With y the weighted sum of squares, the gradient is 2 w x, and that of its sum is 2 w. */
START_TEST(parts_cut_in_a_row_have_their_gradients)
{
    for (int d = 0; d < 5; d += d == 1 ? 2 : 1) {
        tg_tensor *x = drawn_wholes(dtypes[d], TG_DIMS(3, 12)), *parts[3], *y = tg_scalar(0), *by_part[2];
        double *slopes = zeroed_doubles(12);
        tg_tape_begin();
        for (int i = 0; i < 3; i++)
            parts[i] = tg_slice(x, TG_DIMS(0, cuts[_i].first[i]), TG_DIMS(3, cuts[_i].count[i]));
        for (int i = 0; i < 3; i++) {
            if (cuts[_i].weights[i] == 0) continue;
            y = tg_add(y, tg_scale(tg_sum(tg_square(parts[i]), TG_ALL_AXES), cuts[_i].weights[i]));
            for (int j = 0; j < cuts[_i].count[i]; j++)
                slopes[cuts[_i].first[i] + j] += 2 * cuts[_i].weights[i];
        }
        tg_tensor *dx = gradient_by(y, x), *ddx = gradient_by(dx, x);
        ASSERT_OK(tg_backward(y, TG_NO_TENSOR, (tg_tensor *[]){x, parts[0]}, 2, by_part));
        tg_tensor *row = list_from(dtypes[d], slopes, 12);
        ASSERT_FOR(wrong_copy(dx, tg_mul(x, row)), "%s", cuts[_i].why);
        ASSERT_FOR(wrong_copy(ddx, tg_broadcast_to(row, TG_DIMS(3, 12))), "%s", cuts[_i].why);
        ASSERT_COPY(by_part[0], dx);
        ASSERT_COPY(by_part[1], tg_scale(parts[0], 2));
    }
}
END_TEST

/* Rows of every length up to some vectors: picked, added back, repeated, and filled with one element each. */
START_TEST(rows_of_any_length_move_whole)
{
    enum { ROWS_IN_TABLE = 70, PICKS = 9 };
    tg_dtype dtype = dtypes[_i];
    for (int64_t length = 1; length < 140; length += 1 + length / 20) {
        tg_scope_begin();
        tg_dims shape = TG_DIMS(2, ROWS_IN_TABLE, length);
        tg_tensor *x = drawn_elements(dtype, shape);
        struct picks picks = {TG_DIMS(2, PICKS, length), zeroed_doubles(length * 2 * PICKS)};
        struct picks rows = {shape, zeroed_doubles(size_of(shape))},
                     columns = {shape, zeroed_doubles(size_of(shape))};
        double places[PICKS];
        for (int i = 0; i < PICKS; i++) places[i] = (double)(ROWS_IN_TABLE - 1 - draw_below(6));
        for (int64_t i = 0; i < size_of(shape); i++) {
            tg_dims at = position_of(i, shape);
            rows.sources[i] = (double)(i - at.at[1] * length), columns.sources[i] = (double)(i - at.at[2]);
            if (at.at[1] >= PICKS) continue;
            picks.sources[index_of(at, picks.shape)] = rows.sources[i] + places[at.at[1]] * (double)length;
        }
        ASSERT_COPY(tg_broadcast_to(tg_slice(x, TG_NO_DIMS, TG_DIMS(2, 1)), shape), picked(x, rows));
        ASSERT_COPY(tg_broadcast_to(tg_slice(x, TG_NO_DIMS, TG_DIMS(2, -1, 1)), shape), picked(x, columns));
        tg_tensor *dy = drawn_elements(dtype, picks.shape), *dx = NULL;
        tg_tape_begin();
        tg_tensor *y = tg_gather(x, list_from(length % 2 ? TG_INT32 : TG_INT64, places, PICKS), 1);
        ASSERT_COPY(y, picked(x, picks));
        if (_i < DIFFERENTIABLE) {
            ASSERT_OK(tg_backward(y, dy, &x, 1, &dx));
            ASSERT_COPY(dx, added_back(tg_zeros_like(x), picks, dy));
        }
        tg_scope_end();
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, empty_parts_give_a_gradient_of_the_whole_shape, 0, 2);
    tcase_add_loop_test(cases, parts_hold_on_random_shapes, 0, 2);
    tcase_add_loop_test(cases, threads_share_the_picks_of_short_rows, 0, 3);
    tcase_add_test(cases, small_cases_have_their_values);
    tcase_add_test(cases, bad_parts_are_refused);
    tcase_add_test(cases, an_update_in_place_takes_no_memory_and_spares_a_clone);
    ADD_FOR_ROWS(many_parts_sum_their_gradients_to_second_order, cutters);
    ADD_FOR_ROWS(many_parts_need_one_gradient_of_full_size, cutters);
    ADD_FOR_ROWS(sixteen_bit_parts_are_summed_in_float32, cutters);
    ADD_FOR_ROWS(parts_cut_in_a_row_have_their_gradients, cuts);
    ADD_FOR_ROWS(rows_of_any_length_move_whole, dtypes);
    tcase_add_loop_test(cases, a_long_sum_is_exact_and_costs_only_its_terms, 0, 2);
}
