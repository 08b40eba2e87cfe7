/* Ops that pick elements by index. */
#include "ops/indexing/indexing.h"

#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/indexing/places.h"
#include "ops/promote.h"
#include "ops/registry.h"

/* Without a branch, so that it runs in vectors: the top bit is set by an index below 0 or above the last. */
bool tgi_are_in_range(const struct value *indices, int64_t limit)
{
    if (indices->dtype == TG_INT32) {
        uint32_t bits = 0, last = (uint32_t)min64(limit - 1, INT32_MAX);
        const uint32_t *index = indices->data;
#pragma GCC unroll 2
        for (int64_t i = 0; i < indices->size; i++) bits |= index[i] | (last - index[i]);
        return !(bits >> 31);
    }
    uint64_t bits = 0, last = (uint64_t)(limit - 1);
    const uint64_t *index = indices->data;
#pragma GCC unroll 2
    for (int64_t i = 0; i < indices->size; i++) bits |= index[i] | (last - index[i]);
    return !(bits >> 63);
}

tg_status tgi_check_indices(const struct call *call, int input, int64_t limit)
{
    const struct value *indices = call->in[input];
    if (dtype_in(indices->dtype, INDEX_DTYPES) && tgi_are_in_range(indices, limit)) return TG_OK;
    int64_t i = 0;
    while (i < indices->size && (uint64_t)whole_at(indices->data, i, indices->dtype) < (uint64_t)limit) i++;
    if (i == indices->size) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: element %lld of '%s' is %lld, outside the range [0, %lld)", call->who,
                   (long long)i, input_at(call->op, input)->name,
                   (long long)whole_at(indices->data, i, indices->dtype), (long long)limit);
}

/* ---- gather, and the sum that is its gradient ---- */

struct gather {
    int axis;
};

static const struct attr gather_attrs[] = {AXIS_ATTR(gather, 0)};

static tg_status gather_shape(struct call *call)
{
    int *axis = &((struct gather *)call->attrs)->axis;
    const tg_dims *indices = &call->in[1]->shape;
    tg_dims *shape = &call->out->shape;
    if (tgi_resolve_axis(axis, shape, call->who)) return tg_error();
    if (shape->count - 1 + indices->count > TG_MAX_RANK)
        return tgi_fail_shapes(call, "the result may have 8 axes", 0, 1);
    tgi_remove_axis(shape, *axis);
    for (int i = 0; i < indices->count; i++) tgi_insert_axis(shape, *axis + i, indices->at[i]);
    return TG_OK;
}

static tg_status gather_check(const struct call *call)
{
    return tgi_check_indices(call, 1, call->in[0]->shape.at[((const struct gather *)call->attrs)->axis]);
}

static tg_status gather_kernel(const struct call *call)
{
    struct places places;
    tgi_places_of_slices(&places, call->in[0], call->in[1], ((const struct gather *)call->attrs)->axis);
    tgi_read_places(call->out->data, call->in[0], &places);
    return TG_OK;
}

static const struct attr segment_sum_attrs[] = {REQUIRED_ATTR(segment_sum, segments),
                                                ATTR(segment_sum, axis, .is_inner = true, .role = NAMES_AXIS)};

static tg_status segment_sum_shape(struct call *call)
{
    const struct segment_sum *attrs = call->attrs;
    const tg_dims *ids = &call->in[1]->shape;
    tg_dims *shape = &call->out->shape;
    for (int i = 0; i < ids->count; i++) {
        if (attrs->axis >= shape->count || shape->at[attrs->axis] != ids->at[i])
            return tgi_fail_shapes(call, "there must be one id for each row", 0, 1);
        tgi_remove_axis(shape, attrs->axis);
    }
    int axis = attrs->axis;
    if (tgi_resolve_new_axis(&axis, shape, call->who)) return tg_error();
    tgi_insert_axis(shape, axis, attrs->segments);
    return TG_OK;
}

static tg_status segment_sum_check(const struct call *call)
{
    return tgi_check_indices(call, 1, ((const struct segment_sum *)call->attrs)->segments);
}

static tg_status add_segments(const struct call *call, const struct value *x, const struct value *ids)
{
    struct places places;
    tgi_places_of_slices(&places, call->out, ids, ((const struct segment_sum *)call->attrs)->axis);
    return tgi_add_to_places(call->out, &places, x->data, call->who);
}

static tg_status segment_sum_kernel(const struct call *call)
{
    memset(call->out->data, 0, bytes_of(call->out));
    return add_segments(call, call->in[0], call->in[1]);
}

static void segment_sum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_gather(dy, node->inputs[1], ((const struct segment_sum *)node->attrs)->axis);
}

static tg_tensor *segment_sum_formula(const struct call *call)
{
    struct around_axis sums = around_axis(&call->out->shape, ((const struct segment_sum *)call->attrs)->axis);
    tg_dims terms = TG_DIMS(sums.outer, call->in[1]->size, sums.inner);
    tg_tensor *ids = tg_broadcast_to(tg_reshape(call->inputs[1], TG_DIMS(terms.at[1], 1)), terms);
    tg_tensor *zeros = tg_zeros(call->out->dtype, TG_DIMS(sums.outer, sums.length, sums.inner));
    return tg_reshape(tg_scatter_add(zeros, ids, tg_reshape(call->inputs[0], terms), 1), call->out->shape);
}

const struct op tgi_segment_sum_op = {
    "segment_sum",
    "row i of x added to row ids[i]",
    INPUTS({"x", NUMERIC_DTYPES & ~BOOL_DTYPE, 0}, {"ids", INDEX_DTYPES, INPUT_SAVED | INPUT_INDEXES}),
    ATTRS(segment_sum, segment_sum_attrs),
    COMPUTES_IN(NUMERIC_BUT_HALVES),
    .traits = IS_LINEAR | SHARES_INDICES,
    .shape = segment_sum_shape,
    .check = segment_sum_check,
    .kernel = segment_sum_kernel,
    .formula = segment_sum_formula,
    .gradient = segment_sum_gradient};

static void gather_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    int axis = ((const struct gather *)node->attrs)->axis;
    /* A table that is small beside the picks costs little to add, and a plan can fuse a sum of its own. */
    tg_tensor *sum = node->out->size < 2 * node->in[0].size ? *node->sums : NULL, *ids = node->inputs[1];
    *dx = sum ? added(tgi_add_to_segments(sum, cast_if_other(dy, value_at(sum)->dtype), ids, axis))
              : tgi_run(&tgi_segment_sum_op, (tg_tensor *[]){dy, ids}, 2,
                        &(struct segment_sum){node->in[0].shape.at[axis], axis});
}

/* In place, it is there already. */
static void start_from_first_input(const struct call *call)
{
    if (call->out->data != call->in[0]->data) memcpy(call->out->data, call->in[0]->data, bytes_of(call->out));
}

/* The gather checks these ids too, but a plan may come here first. */
static tg_status add_to_segments_kernel(const struct call *call)
{
    if (tgi_check_indices(call, 2, call->out->shape.at[((const struct segment_sum *)call->attrs)->axis]))
        return tg_error();
    start_from_first_input(call);
    return add_segments(call, call->in[1], call->in[2]);
}

static void add_to_segments_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[1])
        dx[1] = tg_gather(dy, node->inputs[2], ((const struct segment_sum *)node->attrs)->axis);
}

static tg_tensor *add_to_segments_formula(const struct call *call)
{
    int axis = ((const struct segment_sum *)call->attrs)->axis;
    return tg_add(*call->inputs, tgi_run(&tgi_segment_sum_op, call->inputs + 1, 2,
                                         &(struct segment_sum){call->in[0]->shape.at[axis], axis}));
}

const struct op tgi_add_to_segments_op = {"add_to_segments",
                                          INPUTS({"sums", REAL_DTYPES | COMPLEX_DTYPES, 0},
                                                 {"x", REAL_DTYPES | COMPLEX_DTYPES, 0},
                                                 {"ids", INDEX_DTYPES, INPUT_SAVED}),
                                          ATTRS(segment_sum, segment_sum_attrs),
                                          .traits = IS_LINEAR | WORKS_IN_PLACE | SHARES_INDICES | MAY_FAIL,
                                          .kernel = add_to_segments_kernel,
                                          .formula = add_to_segments_formula,
                                          .gradient = add_to_segments_gradient};

tg_tensor *tgi_add_to_segments(tg_tensor *sums, tg_tensor *x, tg_tensor *ids, int axis)
{
    return tgi_run_in_place(&tgi_add_to_segments_op, (tg_tensor *[]){sums, x, ids}, 3,
                            &(struct segment_sum){.axis = axis});
}

static bool is_along_first_axis(const void *attrs) { return ((const struct gather *)attrs)->axis == 0; }

const struct op tgi_gather_op = {"gather",
                                 "the elements at indices along an axis",
                                 INPUTS({"x", ALL_DTYPES, 0}, {"indices", INDEX_DTYPES, INPUT_SAVED}),
                                 ATTRS(gather, gather_attrs),
                                 .traits = IS_LINEAR | SHARES_INDICES,
                                 .shape = gather_shape,
                                 .check = gather_check,
                                 .kernel = gather_kernel,
                                 .gradient = gather_gradient,
                                 .picks_rows = is_along_first_axis};

/* ---- take_along_axis and scatter_add, each the other's gradient ---- */

static const struct attr along_axis_attrs[] = {AXIS_ATTR(gather, -1)};

static tg_status check_index_shape(const struct call *call)
{
    int *axis = &((struct gather *)call->attrs)->axis;
    const tg_dims *shape = &call->in[0]->shape, *indices = &call->in[1]->shape;
    if (tgi_resolve_axis(axis, shape, call->who)) return tg_error();
    bool fits = indices->count == shape->count;
    for (int i = 0; fits && i < shape->count; i++) fits = i == *axis || indices->at[i] <= shape->at[i];
    return fits ? TG_OK
                : tgi_fail_shapes(call, "the indices must have x's rank, and fit in its other axes", 0, 1);
}

static tg_status take_along_axis_shape(struct call *call)
{
    call->out->shape = call->in[1]->shape;
    return check_index_shape(call);
}

static tg_status scatter_add_shape(struct call *call)
{
    if (check_index_shape(call)) return tg_error();
    return same_shape(&call->in[1]->shape, &call->in[2]->shape)
               ? TG_OK
               : tgi_fail_shapes(call, "there must be one index for each update", 1, 2);
}

static tg_status take_along_axis_kernel(const struct call *call)
{
    struct places places;
    tgi_places_of_elements(&places, call->in[0], call->in[1], ((const struct gather *)call->attrs)->axis);
    tgi_read_places(call->out->data, call->in[0], &places);
    return TG_OK;
}

static tg_status scatter_add_kernel(const struct call *call)
{
    struct places places;
    tgi_places_of_elements(&places, call->out, call->in[1], ((const struct gather *)call->attrs)->axis);
    start_from_first_input(call);
    return tgi_add_to_places(call->out, &places, call->in[2]->data, call->who);
}

static void scatter_add_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[2])
        dx[2] = tg_take_along_axis(dy, node->inputs[1], ((const struct gather *)node->attrs)->axis);
}

const struct op tgi_scatter_add_op = {"scatter_add",
                                      "x with each update added at its index along an axis",
                                      INPUTS({"x", NUMERIC_DTYPES & ~BOOL_DTYPE, 0},
                                             {"indices", INDEX_DTYPES, INPUT_SAVED | INPUT_INDEXES},
                                             {"updates", NUMERIC_DTYPES & ~BOOL_DTYPE, 0}),
                                      ATTRS(gather, along_axis_attrs),
                                      COMPUTES_IN(NUMERIC_BUT_HALVES),
                                      .traits = WORKS_ALONG_AXES | IS_LINEAR | WORKS_IN_PLACE,
                                      .shape = scatter_add_shape,
                                      .check = gather_check,
                                      .kernel = scatter_add_kernel,
                                      .gradient = scatter_add_gradient};

static void take_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct gather attrs = *(const struct gather *)node->attrs;
    tg_tensor *sum = *node->sums ? *node->sums : tg_zeros(node->out->dtype, node->in[0].shape);
    if (sum) dy = cast_if_other(dy, value_at(sum)->dtype);
    *dx = tgi_run_in_place(&tgi_scatter_add_op, (tg_tensor *[]){sum, node->inputs[1], dy}, 3, &attrs);
    if (*node->sums) *dx = added(*dx);
}

static const struct op take_along_axis_op = {
    "take_along_axis",
    "for each index, the element at that place of its line along an axis",
    INPUTS({"x", ALL_DTYPES, 0}, {"indices", INDEX_DTYPES, INPUT_SAVED}),
    ATTRS(gather, along_axis_attrs),
    .traits = WORKS_ALONG_AXES | IS_LINEAR,
    .shape = take_along_axis_shape,
    .check = gather_check,
    .kernel = take_along_axis_kernel,
    .gradient = take_gradient};

/* ---- one_hot ---- */

struct one_hot {
    int64_t depth;
    tg_dtype dtype;
};

static const struct attr one_hot_attrs[] = {REQUIRED_ATTR(one_hot, depth),
                                            DTYPE_ATTR(one_hot, "float32", false)};

static tg_status one_hot_shape(struct call *call)
{
    const struct one_hot *attrs = call->attrs;
    int axis = -1;
    if (tgi_check_dtype(attrs->dtype, NUMERIC_DTYPES, call->who) ||
        tgi_resolve_new_axis(&axis, &call->out->shape, call->who))
        return tg_error();
    call->out->dtype = attrs->dtype;
    tgi_insert_axis(&call->out->shape, axis, attrs->depth);
    return TG_OK;
}

static tg_status one_hot_check(const struct call *call)
{
    return tgi_check_indices(call, 0, ((const struct one_hot *)call->attrs)->depth);
}

static tg_status one_hot_kernel(const struct call *call)
{
    const struct value *indices = call->in[0], *out = call->out;
    double one[2];
    tgi_fill(one, out->dtype, 1, 1);
    memset(out->data, 0, bytes_of(out));
    for (int64_t i = 0; i < indices->size; i++)
        memcpy(element_at(out->data, i * last_length(&out->shape) + whole_at(indices->data, i, indices->dtype),
                          out->dtype),
               one, dtype_size(out->dtype));
    return TG_OK;
}

static const struct op one_hot_op = {"one_hot",
                                     "a new last axis that is 1 at each index",
                                     INPUTS({"indices", INDEX_DTYPES, 0}),
                                     ATTRS(one_hot, one_hot_attrs),
                                     .traits = WORKS_ALONG_AXES,
                                     .shape = one_hot_shape,
                                     .check = one_hot_check,
                                     .kernel = one_hot_kernel};

const struct op *const tgi_indexing_ops[] = {&tgi_gather_op,
                                             &tgi_segment_sum_op,
                                             &take_along_axis_op,
                                             &tgi_scatter_add_op,
                                             &one_hot_op,
                                             &tgi_add_to_segments_op,
                                             NULL};

tg_tensor *tg_gather(tg_tensor *x, tg_tensor *indices, int axis)
{
    return tgi_run(&tgi_gather_op, (tg_tensor *[]){x, indices}, 2, &(struct gather){axis});
}

tg_tensor *tg_segment_sum(tg_tensor *x, tg_tensor *ids, int64_t segments)
{
    return tgi_run(&tgi_segment_sum_op, (tg_tensor *[]){x, ids}, 2, &(struct segment_sum){segments, 0});
}

tg_tensor *tg_take_along_axis(tg_tensor *x, tg_tensor *indices, int axis)
{
    return tgi_run(&take_along_axis_op, (tg_tensor *[]){x, indices}, 2, &(struct gather){axis});
}

tg_tensor *tg_scatter_add(tg_tensor *x, tg_tensor *indices, tg_tensor *updates, int axis)
{
    return tgi_run(&tgi_scatter_add_op, (tg_tensor *[]){x, indices, updates}, 3, &(struct gather){axis});
}

tg_tensor *tg_one_hot(tg_tensor *indices, int64_t depth, tg_dtype dtype)
{
    return tgi_run(&one_hot_op, &indices, 1, &(struct one_hot){depth, dtype});
}
