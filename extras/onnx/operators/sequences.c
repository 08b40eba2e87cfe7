/* Lists of tensors, which PyTorch's exporter uses for chunks and strided views. A sequence is two tensors: all
 * of its elements in a vector, and a table with a row for each item. */
#include <stdlib.h>

#include "extras/onnx/operators/operator.h"

struct item {
    int64_t first, size, rank, lengths[TG_MAX_RANK];
};

enum { ROW = sizeof(struct item) / sizeof(int64_t) };

static tg_tensor *row_for(tg_tensor *x, int64_t first)
{
    tg_dims shape = tg_shape(x);
    struct item item = {first, tg_size(x), shape.count};
    memcpy(item.lengths, shape.at, sizeof item.lengths);
    return x ? tg_from_data(TG_INT64, TG_DIMS(1, ROW), &item) : NULL;
}

static tg_tensor *item_at(const struct use *use, int64_t index)
{
    const struct item *items = tg_data(use->table);
    if (!items) return NULL;
    tg_dims shape = {(int)items[index].rank};
    memcpy(shape.at, items[index].lengths, sizeof shape.at);
    return tg_reshape(tg_rows(use->in[0], items[index].first, items[index].size), shape);
}

/* Room for two lists of that length, for free(). */
static tg_tensor **lists_of(struct use *use, int64_t count)
{
    enum { LONGEST = 1 << 16 };
    if (count >= 1 && count <= LONGEST) return tgi_onnx_alloc(2 * (size_t)count, sizeof(void *));
    tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the sequence must have 1 to %d items, but has %lld", LONGEST,
                    (long long)count);
    return NULL;
}

/* Takes over the lists, the first of which has the items. */
static tg_tensor *sequence_of(struct use *use, tg_tensor **items, int count)
{
    tg_tensor **rows = items + count;
    for (int64_t i = 0, first = 0; i < count; first += tg_size(items[i++])) {
        rows[i] = row_for(items[i], first);
        items[i] = tg_reshape(items[i], TG_DIMS(-1));
    }
    use->table = tg_concat(rows, count, 0);
    tg_tensor *elements = tg_concat(items, count, 0);
    free(items);
    return elements;
}

static tg_tensor *run_empty(struct use *use)
{
    use->table = tg_zeros(TG_INT64, TG_DIMS(0, ROW));
    return tg_zeros(tgi_onnx_dtype_of_type(int_of(use, "dtype", ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT)),
                    TG_DIMS(0));
}

static tg_tensor *run_construct(struct use *use)
{
    tg_tensor **items = lists_of(use, use->count);
    return items ? sequence_of(use, memcpy(items, use->in, (size_t)use->count * sizeof(void *)), use->count)
                 : NULL;
}

static tg_tensor *run_split(struct use *use)
{
    tg_tensor *x = use->in[0];
    int axis = axis_attribute(use, 0);
    struct list sizes = tgi_onnx_list(use, "split", 1);
    bool is_list = sizes.is_given && rank_of(use->in[1]) > 0;
    int64_t length = tg_shape(x).at[axis], each = sizes.is_given && !is_list ? *sizes.at : 1, first = 0;
    int64_t count = is_list ? sizes.count : each > 0 ? divide_up(length, each) : 0;
    tg_tensor **items = lists_of(use, count);
    for (int64_t i = 0; items && i < count && first >= 0; i++) {
        int64_t size = is_list ? sizes.at[i] : min64(each, length - first);
        items[i] = part_along(x, axis, first, size);
        if (!sizes.is_given && !int_of(use, "keepdims", 1)) items[i] = tg_squeeze(items[i], TG_DIMS(axis));
        first = size < 0 || size > length - first ? -1 : first + size;
    }
    if (items && first != length)
        tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the parts must add up to %lld", (long long)length);
    return items ? sequence_of(use, items, (int)count) : NULL;
}

static tg_tensor *run_append(struct use *use)
{
    tg_tensor *x = use->in[1];
    if (tg_dtype_of(x) != tg_dtype_of(use->in[0]))
        return tgi_onnx_refuse(use, TG_ERROR_DTYPE, "the items of a sequence must have one dtype");
    use->table = tg_concat((tg_tensor *[]){use->table, row_for(x, tg_size(use->in[0]))}, 2, 0);
    return tg_concat((tg_tensor *[]){use->in[0], tg_reshape(x, TG_DIMS(-1))}, 2, 0);
}

static tg_tensor *run_at(struct use *use)
{
    tg_dims index = tgi_onnx_dims(use, "position", 1);
    int64_t count = tg_dim(use->table, 0);
    if (index.count != 1 || *index.at < -count || *index.at >= count)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the position must be one of %lld items", (long long)count);
    tg_tensor *y = item_at(use, *index.at < 0 ? *index.at + count : *index.at);
    use->table = TG_NO_TENSOR;
    return y;
}

static tg_tensor *run_length(struct use *use)
{
    tg_tensor *count = whole(tg_dim(use->table, 0));
    use->table = TG_NO_TENSOR;
    return count;
}

static tg_tensor *run_concat(struct use *use)
{
    int64_t count = tg_dim(use->table, 0);
    tg_tensor **items = lists_of(use, count);
    if (!items) return NULL;
    for (int64_t i = 0; i < count; i++) items[i] = item_at(use, i);
    int axis = (int)max64(min64(int_of(use, "axis", 0), INT_MAX), INT_MIN);
    tg_tensor *y = (int_of(use, "new_axis", 0) ? tg_stack : tg_concat)(items, (int)count, axis);
    free(items);
    use->table = TG_NO_TENSOR;
    return y;
}

const struct operator_row tgi_onnx_sequences[] = {
    {"SequenceEmpty", 11, 0, 0, "dtype:e", run_empty},
    {"SequenceConstruct", 11, 1, ANY_COUNT, "", run_construct},
    {"SplitToSequence", 11, 1, 2, "axis:i keepdims:i", run_split, .reads = 1 << 1},
    {"SequenceInsert", 11, 2, 2, "", run_append, .first = A_SEQUENCE},
    {"SequenceAt", 11, 2, 2, "", run_at, .reads = 1 << 1, .first = A_SEQUENCE},
    {"SequenceLength", 11, 1, 1, "", run_length, .describes = 1, .first = A_SEQUENCE},
    {"ConcatFromSequence", 11, 1, 1, "axis:i! new_axis:i", run_concat, .first = A_SEQUENCE},
    {NULL},
};
