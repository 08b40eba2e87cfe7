#include "grad/rows.h"

#include <stdlib.h>

#include "ops/indexing/indexing.h"
#include "ops/promote.h"
#include "runtime/memory/id_map.h"

tg_status tgi_take_rows(struct taken_rows *taken, int x, tg_tensor *rows, tg_tensor *dy, const char *who)
{
    if (taken->count == taken->capacity) {
        struct part_of_rows *parts = tgi_grow(taken->parts, &taken->capacity, 1, sizeof *parts, who);
        if (!parts) return TG_ERROR_MEMORY;
        taken->parts = parts;
    }
    taken->parts[taken->count] = (struct part_of_rows){x, taken->count, rows, dy};
    taken->count++;
    return TG_OK;
}

static tg_status first_places_kernel(const struct call *call)
{
    const int64_t *rows = call->in[0]->data, count = call->out->size;
    int64_t *firsts = call->out->data;
    struct id_map places = {0};
    if (count > INT32_MAX) return tgi_fail_shape(call, "a step may look up 2^31 - 1 rows", 0);
    if (tgi_reserve_keys(&places, (size_t)count, call->who)) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++) firsts[i] = index_or_new(&places, (uint64_t)rows[i], i);
    tgi_free(places.places);
    return TG_OK;
}

/* For each element of a list, the place of the first that equals it. */
static const struct op first_places_op = {"first_places", INPUTS({"x", TG_DTYPE_BIT(TG_INT64), 0}),
                                          .kernel = first_places_kernel};

static tg_tensor *joined(tg_tensor **list, size_t count)
{
    return count == 1 ? *list : tg_concat(list, (int)count, 0);
}

/* `list` has room for two handles for each part. */
static tg_status join_parts(const struct value *x, const struct part_of_rows *parts, size_t count,
                            tg_tensor **list, tg_tensor **gradient, tg_tensor **listed)
{
    tg_dtype dtype = dtype_in(x->dtype, HALF_DTYPES) ? TG_FLOAT32 : x->dtype;
    tg_dims shape = x->shape;
    for (size_t i = 0; i < count; i++) {
        shape.at[0] = value_at(parts[i].rows)->size;
        list[i] = cast_if_other(tg_reshape(parts[i].rows, TG_DIMS(shape.at[0])), TG_INT64);
        list[count + i] = cast_if_other(tg_reshape(parts[i].dy, shape), dtype);
    }
    tg_tensor *rows = joined(list, count), *dy = joined(list + count, count);
    if (!rows || !dy) return tg_error();
    if (*gradient != TG_NO_TENSOR)
        return status_of(*gradient = tgi_add_to_segments(cast_if_other(*gradient, dtype), dy, rows, 0));

    int64_t length = value_at(rows)->size;
    tg_tensor *firsts = tgi_run(&first_places_op, &rows, 1, NULL);
    tg_tensor *is_first = tg_equal(firsts, tg_range(TG_INT64, 0, (double)length, 1));
    *gradient = tg_segment_sum(dy, firsts, length);
    *listed = tg_where(is_first, rows, tg_fill(TG_INT64, TG_NO_DIMS, -1));
    return *gradient && *listed ? TG_OK : tg_error();
}

static int compare_parts(const void *a, const void *b)
{
    const struct part_of_rows *first = a, *second = b;
    return first->x != second->x ? first->x - second->x : first->order < second->order ? -1 : 1;
}

tg_status tgi_join_rows(const struct taken_rows *taken, const struct backward_request *request,
                        const struct value *xs)
{
    struct part_of_rows *parts = taken->parts;
    SCOPED tg_tensor **list = tgi_alloc(taken->count, 2 * sizeof(void *), request->who);
    if (!list) return TG_ERROR_MEMORY;
    qsort(parts, taken->count, sizeof *parts, compare_parts);
    for (size_t first = 0, end = 0; first < taken->count; first = end) {
        int x = parts[first].x;
        while (end < taken->count && parts[end].x == x) end++;
        if (join_parts(&xs[x], parts + first, end - first, list, &request->gradients[x],
                       &request->gradients[request->count + x]))
            return tg_error();
    }
    return TG_OK;
}
