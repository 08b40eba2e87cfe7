/* Broadcasting, and the ops that move elements, against loops that work out where each element comes from. */
#include <string.h>

#include "tests/ops/naive.h"

/* One dtype of each element size, and then some that the element-wise loop converts. */
static const tg_dtype dtypes[] = {TG_UINT8,      TG_FLOAT16, TG_FLOAT32,  TG_FLOAT64,
                                  TG_COMPLEX128, TG_INT32,   TG_COMPLEX64};

static tg_dtype drawn_dtype(void) { return dtypes[draw_below(COUNT(dtypes))]; }

/* Now and then large enough for the pool. */
static tg_dims drawn_extent(int least_rank)
{
    if (draw_below(25)) return drawn_shape(least_rank, 3000);
    for (;;) {
        tg_dims shape = drawn_shape(least_rank, 130000);
        if (size_of(shape) > 100000) return shape;
    }
}

/* The result's axis i runs along x's axis from[i], as first + step * position, wrapped round if tiled. */
struct mapping {
    tg_dims shape, from, first, step;
    bool wraps;
};

static struct mapping unchanged(tg_dims shape)
{
    struct mapping map = {shape, shape, {shape.count}, shape};
    for (int axis = 0; axis < shape.count; axis++) {
        map.from.at[axis] = axis;
        map.step.at[axis] = 1;
    }
    return map;
}

/* What falls outside x is zeros. */
static const char *wrong_move(tg_tensor *y, tg_tensor *x, struct mapping map)
{
    tg_dims shape = tg_shape(x);
    size_t width = tg_dtype_size(tg_dtype_of(x));
    tg_tensor *expected = tg_zeros(tg_dtype_of(x), map.shape);
    char *to = tg_mutable_data(expected);
    const char *from = tg_data(x);
    for (int64_t i = 0, size = size_of(map.shape); i < size; i++) {
        tg_dims position = position_of(i, map.shape), source = position;
        bool is_inside = true;
        for (int axis = 0; axis < shape.count; axis++) {
            int64_t at = map.first.at[axis] + map.step.at[axis] * position.at[axis],
                    length = shape.at[map.from.at[axis]];
            source.at[map.from.at[axis]] = map.wraps ? at % length : at;
            is_inside &= map.wraps || (at >= 0 && at < length);
        }
        if (is_inside) memcpy(to + (size_t)i * width, from + (size_t)index_of(source, shape) * width, width);
    }
    return wrong_copy(y, expected);
}

static tg_tensor *transposed(tg_tensor *x, struct mapping *map)
{
    for (int axis = 0; axis < map->from.count; axis++) {
        int64_t other = draw_below(axis + 1);
        map->from.at[axis] = map->from.at[other];
        map->from.at[other] = axis;
    }
    for (int axis = 0; axis < map->from.count; axis++) map->shape.at[axis] = tg_dim(x, (int)map->from.at[axis]);
    return tg_transpose(x, map->from);
}

static tg_tensor *sliced(tg_tensor *x, struct mapping *map)
{
    for (int axis = 0; axis < map->shape.count; axis++) {
        if (draw_below(2)) continue;
        map->first.at[axis] = draw_below(map->shape.at[axis] / 2 + 1);
        map->shape.at[axis] -= map->first.at[axis] + draw_below(map->shape.at[axis] / 2 + 1);
    }
    return tg_slice(x, map->first, map->shape);
}

static tg_tensor *padded(tg_tensor *x, struct mapping *map)
{
    tg_dims before = map->first, after = map->first;
    for (int axis = 0; axis < map->shape.count; axis++) {
        if (draw_below(2)) continue;
        before.at[axis] = draw_below(3);
        after.at[axis] = draw_below(2);
        map->first.at[axis] = -before.at[axis];
        map->shape.at[axis] += before.at[axis] + after.at[axis];
    }
    return tg_pad(x, before, after, 0);
}

static tg_tensor *tiled(tg_tensor *x, struct mapping *map)
{
    tg_dims reps = map->step;
    map->wraps = true;
    for (int axis = 0; axis < reps.count; axis++) {
        if (draw_below(2) && size_of(map->shape) < 10000) reps.at[axis] = draw_below(4);
        map->shape.at[axis] *= reps.at[axis];
    }
    return tg_tile(x, reps);
}

static tg_tensor *reversed(tg_tensor *x, struct mapping *map)
{
    tg_dims axes = {0};
    for (int axis = 0; axis < map->shape.count; axis++) {
        if (draw_below(2)) continue;
        axes.at[axes.count++] = axis;
        map->first.at[axis] = map->shape.at[axis] - 1;
        map->step.at[axis] = -1;
    }
    return tg_reverse(x, axes);
}

static tg_tensor *gathered_backwards(tg_tensor *x, struct mapping *map)
{
    int axis = (int)draw_below(map->shape.count);
    int64_t length = map->shape.at[axis];
    map->first.at[axis] = length - 1;
    map->step.at[axis] = -2;
    map->shape.at[axis] = (length + 1) / 2;
    return tg_gather(x, tg_range(draw_below(2) ? TG_INT32 : TG_INT64, (double)length - 1, -1, -2), axis);
}

/* Cutting is checked above, so joining is right if it undoes that. */
static tg_tensor *cut_and_joined(tg_tensor *x, struct mapping *map)
{
    int axis = (int)draw_below(map->shape.count), length = (int)map->shape.at[axis];
    tg_tensor *parts[9];
    if (length > 0 && length <= COUNT(parts) && draw_below(2))
        return tg_unstack(x, axis, parts, length) ? NULL : tg_stack(parts, length, axis);
    if (length % 3 == 0) return tg_split(x, axis, parts, 3) ? NULL : tg_concat(parts, 3, axis);
    tg_dims head = map->shape, rest = map->first;
    head.at[axis] = rest.at[axis] = draw_below(length + 1);
    return tg_concat((tg_tensor *[]){tg_slice(x, TG_NO_DIMS, head), tg_slice(x, rest, TG_NO_DIMS)}, 2, axis);
}

static const char *wrong_random_move(void)
{
    static tg_tensor *(*const moves[])(tg_tensor *, struct mapping *) = {
        transposed, sliced, padded, tiled, reversed, gathered_backwards, cut_and_joined};
    struct mapping map = unchanged(drawn_extent(1));
    tg_tensor *x = drawn_tensor(drawn_dtype(), map.shape, 1, 250);
    tg_tensor *y = moves[draw_below(COUNT(moves))](x, &map);
    return wrong_move(y, x, map);
}

START_TEST(strided_copies_hold_on_random_shapes) { run_seeds(_i, 300, wrong_random_move); }
END_TEST

static const char *wrong_random_broadcast(void)
{
    tg_dims shape = drawn_extent(0), shapes[3];
    int64_t whole = draw_below(3);
    for (int i = 0; i < 3; i++) shapes[i] = i == whole ? shape : drawn_narrowing(shape);
    tg_dtype dtype = drawn_dtype();
    tg_tensor *truths = tg_cast(drawn_tensor(TG_INT32, shapes[0], 0, 2), TG_BOOL);
    tg_tensor *a = tg_cast(drawn_tensor(TG_INT32, shapes[1], 100, 200), dtype),
              *b = tg_cast(drawn_tensor(TG_INT32, shapes[2], 0, 100), dtype);

    const double *in[] = {elements_of(truths), elements_of(tg_cast(a, TG_INT32)),
                          elements_of(tg_cast(b, TG_INT32))};
    double *chosen = zeroed_doubles(size_of(shape)), *differences = zeroed_doubles(size_of(shape));
    for (int64_t i = 0, size = size_of(shape); i < size; i++) {
        tg_dims at = position_of(i, shape);
        double first = in[1][index_of(at, shapes[1])], second = in[2][index_of(at, shapes[2])];
        chosen[i] = in[0][index_of(at, shapes[0])] != 0 ? first : second;
        differences[i] = first - second;
    }
    const char *wrong = wrong_copy(tg_where(truths, a, b), tg_cast(tg_from_doubles(shape, chosen), dtype));
    return wrong ? wrong
                 : wrong_copy(tg_broadcast_to(tg_sub(a, b), shape),
                              tg_cast(tg_from_doubles(shape, differences), dtype));
}

START_TEST(broadcasts_hold_on_random_shapes) { run_seeds(_i, 150, wrong_random_broadcast); }
END_TEST

START_TEST(views_share_the_buffer)
{
    tg_tensor *x = tg_reshape(tg_range(TG_FLOAT32, 0, 12, 1), TG_DIMS(4, 1, 3));
    const float *data = tg_data(x);
    ck_assert_ptr_eq(tg_data(tg_expand_dims(x, -1)), data);
    ck_assert_ptr_eq(tg_data(tg_squeeze(x, TG_ALL_AXES)), data);
    ck_assert_ptr_eq(tg_data(tg_rows(x, 1, -1)), data + 3);
    ck_assert_ptr_eq(tg_data(tg_slice(x, TG_DIMS(2, 0, 1), TG_DIMS(1, 1, 2))), data + 7);
    ASSERT_SHAPE(tg_expand_dims(x, -1), TG_FLOAT32, TG_DIMS(4, 1, 3, 1));
    ASSERT_SHAPE(tg_squeeze(x, TG_ALL_AXES), TG_FLOAT32, TG_DIMS(4, 3));
    ASSERT_SHAPE(tg_reshape(x, TG_DIMS(2, -1)), TG_FLOAT32, TG_DIMS(2, 6));
}
END_TEST

START_TEST(moved_strings_outlive_their_source)
{
    tg_scope_begin();
    tg_tensor *words = tg_from_data(TG_STRING, TG_DIMS(2), (const char *[]){"one", "two"});
    tg_tensor *y = tg_scope_return(tg_pad(tg_reverse(words, TG_ALL_AXES), TG_DIMS(0), TG_DIMS(1), 0));
    const char *const *texts = tg_data(y);
    ck_assert_str_eq(texts[0], "two");
    ck_assert_str_eq(texts[1], "one");
    ck_assert_str_eq(texts[2], "");
}
END_TEST

START_TEST(moved_codes_keep_their_meaning)
{
    for (tg_dtype dtype = TG_QUINT8; dtype <= TG_QINT16; dtype++) {
        tg_tensor *x = tg_quantize(TG_VECTOR(-1, 2.5), dtype, 0.5, dtype == TG_QINT16 ? 0 : 9);
        ASSERT_EXACTLY(tg_pad(tg_concat((tg_tensor *[]){x, x}, 2, 0), TG_DIMS(1), TG_DIMS(0), 3), 3, -1, 2.5,
                       -1, 2.5);
    }
}
END_TEST

START_TEST(indexing_ops_have_their_values)
{
    tg_tensor *x = tg_reshape(tg_range(TG_FLOAT32, 1, 13, 1), TG_DIMS(4, 3)),
              *ids = LIST_OF(TG_INT32, 2, 0, 2, 2);
    ASSERT_COPY(tg_gather(x, TENSOR_OF(TG_INT64, TG_DIMS(2, 1), 3, 0), 0),
                TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1, 3), 10, 11, 12, 1, 2, 3));
    ASSERT_EXACTLY(tg_segment_sum(x, ids, 3), 4, 5, 6, 0, 0, 0, 18, 21, 24);
    ASSERT_EXACTLY(tg_segment_sum(LIST_OF(TG_UINT8, 200, 1, 50, 10), ids, 3), 1, 0, 4);
    ASSERT_EXACTLY(tg_segment_sum(LIST_OF(TG_COMPLEX64, 1, 2, 3, 4, 5, 6, 7, 8), ids, 3), 3, 4, 0, 0, 13, 16);
    ASSERT_COPY(tg_one_hot(tg_rows(ids, 0, 2), 3, TG_FLOAT16),
                TENSOR_OF(TG_FLOAT16, TG_DIMS(2, 3), 0, 0, 1, 1, 0, 0));
    ASSERT_EXACTLY(tg_band_part(x, 1, 0), 1, 0, 0, 4, 5, 0, 0, 8, 9, 0, 0, 12);
    ASSERT_EXACTLY(tg_band_part(x, 0, -1), 1, 2, 3, 0, 5, 6, 0, 0, 9, 0, 0, 0);
    ASSERT_EXACTLY(tg_band_part(x, -1, 1), 1, 2, 0, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    ASSERT_COPY(tg_band_part(x, INT64_MAX, INT64_MAX), x);
    ASSERT_EXACTLY(tg_pad(TG_VECTOR(1), TG_DIMS(1), TG_DIMS(2), -7), -7, 1, -7, -7);
}
END_TEST

/* As floats, these integers would be signalling NaNs, which arithmetic would change. */
START_TEST(a_transpose_moves_the_very_bits_at_every_edge)
{
    enum { LONGEST = 37 };
    static int64_t wide[LONGEST * LONGEST], turned[LONGEST * LONGEST];
    tg_dtype dtype = _i ? TG_INT64 : TG_INT32;
    int64_t first = _i ? INT64_C(0x7FF0000000000001) : 0x7F800001;
    for (int i = 0; i < COUNT(wide); i++) wide[i] = first + i;
    for (int64_t rows = 1; rows <= LONGEST; rows++) {
        for (int64_t columns = 1; columns <= LONGEST; columns++) {
            tg_scope_begin();
            tg_tensor *x = tg_cast(tg_from_data(TG_INT64, TG_DIMS(rows, columns), wide), dtype);
            ASSERT_OK(tg_read(tg_call("transpose", &x, 1, NULL, 0), TG_INT64, turned, rows * columns));
            int64_t at = 0;
            while (at < rows * columns && turned[at] == first + at % rows * columns + at / rows) at++;
            ck_assert_int_eq(at, rows * columns);
            tg_scope_end();
        }
    }
}
END_TEST

START_TEST(a_border_is_whole_around_long_rows)
{
    for (int64_t sides = 0; sides < 64; sides++) {
        tg_dims before = {3}, after = {3}, shape = TG_DIMS(sides % 3, 2, 33);
        tg_tensor *x = drawn_tensor(TG_FLOAT32, shape, 0, 1);
        for (int axis = 0; axis < 3; axis++) {
            before.at[axis] = sides >> axis & 1, after.at[axis] = 2 * (sides >> (axis + 3) & 1);
            shape.at[axis] += before.at[axis] + after.at[axis];
        }
        ASSERT_COPY(tg_pad(x, before, after, (double)sides),
                    tg_slice_update(tg_fill(TG_FLOAT32, shape, (double)sides), x, before));
    }
}
END_TEST

START_TEST(a_complex64_needs_only_the_alignment_of_its_parts)
{
    enum { ROWS = 64, COLUMNS = 16 };
    static _Alignas(double) float parts[1 + 2 * ROWS * COLUMNS];
    double expected[2 * ROWS * COLUMNS];
    for (int i = 0; i < COUNT(expected); i++) {
        parts[1 + i] = (float)i;
        expected[2 * (i / 2 % COLUMNS * ROWS + i / 2 / COLUMNS) + i % 2] = i;
    }
    tg_tensor *x = tg_wrap(TG_COMPLEX64, TG_DIMS(ROWS, COLUMNS), parts + 1, NULL, NULL);
    ASSERT_NOTHING_WRONG(wrong_values(tg_call("transpose", &x, 1, NULL, 0), expected, COUNT(expected), 0, 0));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, strided_copies_hold_on_random_shapes, 0, 4);
    tcase_add_loop_test(cases, broadcasts_hold_on_random_shapes, 0, 4);
    tcase_add_test(cases, views_share_the_buffer);
    tcase_add_test(cases, moved_strings_outlive_their_source);
    tcase_add_test(cases, moved_codes_keep_their_meaning);
    tcase_add_test(cases, indexing_ops_have_their_values);
    tcase_add_loop_test(cases, a_transpose_moves_the_very_bits_at_every_edge, 0, 2);
    tcase_add_test(cases, a_border_is_whole_around_long_rows);
    tcase_add_test(cases, a_complex64_needs_only_the_alignment_of_its_parts);
}
