/* Operators that pick or replace elements. In ONNX a negative index counts from the end. */
#include "extras/onnx/operators/operator.h"

static tg_tensor *from_start(tg_tensor *indices, int64_t length)
{
    indices = in_dtype(indices, TG_INT64);
    return tg_where(tg_less(indices, whole(0)), tg_add(indices, whole(length)), indices);
}

static tg_tensor *run_gather(struct use *use)
{
    tg_tensor *x = use->in[0], *indices = use->in[1];
    int axis = axis_attribute(use, 0);
    int64_t length = tg_shape(x).at[axis];
    if (!use->is_known[1] || rank_of(indices) > 0) return tg_gather(x, from_start(indices, length), axis);
    /* A slice has nothing to check when it is replayed, and often nothing to copy. */
    struct list index = tgi_onnx_list(use, "indices", 1);
    if (!index.is_given) return NULL;
    return tg_squeeze(part_along(x, axis, *index.at < 0 ? *index.at + length : *index.at, 1), TG_DIMS(axis));
}

static tg_tensor *run_gather_elements(struct use *use)
{
    int axis = axis_attribute(use, 0);
    return tg_take_along_axis(use->in[0], from_start(use->in[1], tg_shape(use->in[0]).at[axis]), axis);
}

/* For GatherND and ScatterND: the data as a matrix, and the row of it that each tuple of indices names. */
struct rows {
    tg_tensor *matrix, *ids;
    tg_dims picked; /* the shape of what the indices pick */
};

static struct rows find_rows(struct use *use, int64_t batch_axes)
{
    tg_dims data = tg_shape(use->in[0]), tuples = tg_shape(use->in[1]);
    int last = tuples.count - 1;
    bool fits = batch_axes >= 0 && batch_axes <= last && tuples.at[last] <= data.count - batch_axes;
    int first = fits ? (int)batch_axes : 0, end = fits ? first + (int)tuples.at[last] : 0;
    if (!fits || last + data.count - end > TG_MAX_RANK ||
        memcmp(data.at, tuples.at, (size_t)first * sizeof(int64_t)) != 0)
        return (struct rows){
            tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the shape of the indices does not suit the data")};

    int64_t batch = product_between(&data, 0, first), count = product_between(&tuples, first, last);
    tg_tensor *indices = tg_reshape(use->in[1], TG_DIMS(batch, count, end - first));
    tg_tensor *ids = tg_broadcast_to(laid_along(counting(batch), 0, 3), TG_DIMS(batch, count, 1));
    for (int axis = first; axis < end; axis++) {
        /* Gathering each index from its own range checks it. */
        tg_tensor *index = from_start(part_along(indices, 2, axis - first, 1), data.at[axis]);
        ids = tg_add(tg_mul(ids, whole(data.at[axis])), tg_gather(counting(data.at[axis]), index, 0));
    }
    tg_dims matrix = TG_DIMS(product_between(&data, 0, end), product_between(&data, end, data.count));
    for (tuples.count = last; end < data.count; end++) tuples.at[tuples.count++] = data.at[end];
    return (struct rows){tg_reshape(use->in[0], matrix), tg_reshape(ids, TG_DIMS(batch * count)), tuples};
}

static tg_tensor *run_gather_nd(struct use *use)
{
    struct rows rows = find_rows(use, int_of(use, "batch_dims", 0));
    return tg_reshape(tg_gather(rows.matrix, rows.ids, 0), rows.picked);
}

/* For ids in order: combines each update with all before it that have its id, and with that row of the matrix.
 */
static tg_tensor *combined(tg_tensor *matrix, tg_tensor *ids, tg_tensor *updates,
                           tg_tensor *(*combine)(tg_tensor *, tg_tensor *))
{
    for (int64_t count = tg_size(ids), back = 1; back < count; back *= 2) {
        tg_tensor *is_same = tg_equal(tg_rows(ids, back, -1), tg_rows(ids, 0, count - back));
        tg_tensor *later = tg_rows(updates, back, -1),
                  *both = combine(tg_rows(updates, 0, count - back), later);
        updates = tg_slice_update(updates, tg_where(tg_expand_dims(is_same, 1), both, later), TG_DIMS(back));
    }
    return combine(tg_gather(matrix, ids, 0), updates);
}

/* For ids in order: the matrix with the last update of each row in that row's place. */
static tg_tensor *replaced(tg_tensor *matrix, tg_tensor *ids, tg_tensor *updates)
{
    int64_t rows = tg_dim(matrix, 0), count = tg_size(ids);
    tg_tensor *is_last = tg_not_equal(ids, tg_pad(tg_rows(ids, 1, -1), TG_DIMS(0), TG_DIMS(1), -1));
    tg_tensor *moves = tg_where(is_last, tg_sub(tg_add(counting(count), whole(rows)), ids), whole(0));
    tg_tensor *sources = tg_add(counting(rows), tg_segment_sum(moves, ids, rows));
    return tg_gather(tg_concat((tg_tensor *[]){matrix, updates}, 2, 0), sources, 0);
}

/* The first input, with the third's rows put in the place of those that `rows` names, or combined with them. */
static tg_tensor *scattered(struct use *use, struct rows rows)
{
    if (!rows.matrix || !rows.ids) return NULL;
    if (tg_size(rows.ids) == 0) return use->in[0];
    tg_tensor *updates = tg_reshape(use->in[2], TG_DIMS(tg_size(rows.ids), tg_dim(rows.matrix, 1)));
    if (text_is(use, "reduction", "add"))
        return tg_reshape(tg_add(rows.matrix, tg_segment_sum(updates, rows.ids, tg_dim(rows.matrix, 0))),
                          tg_shape(use->in[0]));

    tg_tensor *order = tg_argsort(rows.ids, 0, false), *ids = tg_gather(rows.ids, order, 0);
    updates = tg_gather(updates, order, 0);
    if (text_is(use, "reduction", "mul")) updates = combined(rows.matrix, ids, updates, tg_mul);
    if (text_is(use, "reduction", "max")) updates = combined(rows.matrix, ids, updates, tg_maximum);
    if (text_is(use, "reduction", "min")) updates = combined(rows.matrix, ids, updates, tg_minimum);
    return tg_reshape(replaced(rows.matrix, ids, updates), tg_shape(use->in[0]));
}

static tg_tensor *run_scatter_nd(struct use *use) { return scattered(use, find_rows(use, 0)); }

static tg_tensor *run_scatter_elements(struct use *use)
{
    tg_tensor *x = use->in[0];
    int axis = axis_attribute(use, 0);
    tg_tensor *indices = from_start(use->in[1], tg_shape(x).at[axis]);
    if (text_is(use, "reduction", "add")) return tg_scatter_add(x, indices, use->in[2], axis);
    tg_tensor *places = tg_take_along_axis(tg_reshape(counting(tg_size(x)), tg_shape(x)), indices, axis);
    return scattered(use, (struct rows){tg_reshape(x, TG_DIMS(tg_size(x), 1)),
                                        tg_reshape(places, TG_DIMS(tg_size(indices)))});
}

static tg_tensor *run_non_zero(struct use *use)
{
    tg_dims shape = tg_shape(use->in[0]), strides = shape;
    tg_tensor *flags = use->in[0] = tg_reshape(tg_cast(use->in[0], TG_BOOL), TG_DIMS(tg_size(use->in[0])));
    struct list found = tgi_onnx_list(use, "X", 0);
    int64_t count = 0;
    for (int64_t i = 0; i < found.count; i++) count += found.at[i];
    for (int axis = 0; axis < shape.count; axis++)
        strides.at[axis] = product_between(&shape, axis + 1, shape.count);
    tg_tensor *places = tg_rows(tg_argsort(tg_cast(flags, TG_INT32), 0, true), 0, count);
    tg_dims column = TG_DIMS(shape.count, 1);
    return tg_mod(tg_floor_div(places, tg_from_data(TG_INT64, column, strides.at)),
                  tg_from_data(TG_INT64, column, shape.at));
}

static tg_tensor *run_one_hot(struct use *use)
{
    int rank = rank_of(use->in[0]) + 1, axis = tgi_onnx_axis(use, int_of(use, "axis", -1), rank);
    tg_dims depth = tgi_onnx_dims(use, "depth", 1);
    if (depth.count != 1 || depth.at[0] < 1 || tg_size(use->in[2]) != 2 ||
        !tgi_onnx_has_rank(use, 0, 0, TG_MAX_RANK - 1))
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "it needs one positive depth, and two values");
    tg_tensor *indices = use->opset < 11 ? tg_cast(use->in[0], TG_INT64) : from_start(use->in[0], depth.at[0]);
    tg_tensor *is_hot = tg_equal(tg_expand_dims(indices, axis), laid_along(counting(depth.at[0]), axis, rank));
    return tg_where(is_hot, tg_rows(use->in[2], 1, 1), tg_rows(use->in[2], 0, 1));
}

static tg_tensor *run_trilu(struct use *use)
{
    tg_tensor *x = use->in[0], *k = is_present(use->in[1]) ? tg_reshape(use->in[1], TG_NO_DIMS) : whole(0);
    if (!tgi_onnx_has_rank(use, 0, 2, TG_MAX_RANK)) return NULL;
    tg_tensor *diagonals = tg_sub(counting(tg_dim(x, -1)), laid_along(counting(tg_dim(x, -2)), 0, 2));
    tg_tensor *stays = (int_of(use, "upper", 1) ? tg_greater_equal : tg_less_equal)(diagonals, k);
    return tg_where(stays, x, tg_zeros(tg_dtype_of(x), TG_NO_DIMS));
}

const struct operator_row tgi_onnx_indexing[] = {
    {"Gather", 1, 2, 2, "axis:i", run_gather},
    {"GatherElements", 11, 2, 2, "axis:i", run_gather_elements},
    {"GatherND", 11, 2, 2, "batch_dims:i", run_gather_nd},
    {"NonZero", 9, 1, 1, "", run_non_zero, .reads = 1},
    {"Scatter", 9, 3, 3, "axis:i", run_scatter_elements},
    {"ScatterElements", 11, 3, 3, "axis:i reduction:s=none|add|mul|max|min", run_scatter_elements},
    {"ScatterND", 11, 3, 3, "reduction:s=none|add|mul|max|min", run_scatter_nd},
    {"OneHot", 9, 3, 3, "axis:i", run_one_hot, .reads = 1 << 1},
    {"Trilu", 14, 1, 2, "upper:i", run_trilu},
    {NULL},
};
