/* Ops that pick elements by index. */
#include "ops/indexing/indexing.h"

#include "ops/attrs.h"
#include "ops/data/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "runtime/platform/pool.h"

/* The position of the first one out of range, or else their count. */
ALWAYS_INLINE int64_t first_outside(const struct value *indices, tg_dtype dtype, int64_t limit)
{
    int64_t i = 0;
    while (i < indices->size && (uint64_t)whole_at(indices->data, i, dtype) < (uint64_t)limit) i++;
    return i;
}

tg_status tgi_check_indices(const struct call *call, int input, int64_t limit)
{
    const struct value *indices = call->in[input];
    int64_t i = indices->dtype == TG_INT32 ? first_outside(indices, TG_INT32, limit)
                                           : first_outside(indices, indices->dtype, limit);
    if (i == indices->size) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: element %lld of '%s' is %lld, outside the range [0, %lld)", call->who,
                   (long long)i, input_at(call->op, input)->name,
                   (long long)whole_at(indices->data, i, indices->dtype), (long long)limit);
}

/* ---- gather, and the sum that is its gradient ---- */

struct gather {
    int axis;
};

static const struct attr gather_attrs[] = {NUMBER_ATTR(gather, axis, tgi_parse_int, 0)};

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

struct picking {
    const struct value *x, *indices, *out;
    struct around_axis from;
};

static void pick_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct picking *job = context;
    size_t row_bytes = (size_t)job->from.inner * dtype_size(job->x->dtype);
    int64_t outer = begin / job->indices->size, i = begin % job->indices->size;
    for (int64_t row = begin; row < end; row++) {
        int64_t source = outer * job->from.length + whole_at(job->indices->data, i, job->indices->dtype);
        memcpy((char *)job->out->data + (size_t)row * row_bytes,
               (const char *)job->x->data + (size_t)source * row_bytes, row_bytes);
        if (++i < job->indices->size) continue;
        i = 0;
        outer++;
    }
}

static tg_status gather_kernel(const struct call *call)
{
    struct picking job = {call->in[0], call->in[1], call->out,
                          around_axis(&call->in[0]->shape, ((const struct gather *)call->attrs)->axis)};
    parallel_for(pick_rows, &job, job.from.outer * job.indices->size, 1, 3 + CHEAP * (double)job.from.inner);
    return TG_OK;
}

struct segment_sum {
    int64_t segments;
    int axis; /* where the ids' axes start in x; only gather's gradient has it above 0 */
};

static const struct attr segment_sum_attrs[] = {
    REQUIRED_ATTR(segment_sum, segments, tgi_parse_int64, TG_ATTR_NUMBER)};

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

/* Complex numbers count as pairs of reals, and integers are unsigned so that they wrap. */
static void add_row(void *to, const void *from, int64_t count, tg_dtype dtype)
{
    if (dtype_in(dtype, REAL_DTYPES) && count > 1) {
        elementwise_loops(dtype)->at[LOOP_ADD]((const void *[]){to, from}, to, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        switch (dtype) {
        case TG_FLOAT32: ((float *)to)[i] += ((const float *)from)[i]; break;
        case TG_FLOAT64: ((double *)to)[i] += ((const double *)from)[i]; break;
        case TG_INT32: ((uint32_t *)to)[i] += ((const uint32_t *)from)[i]; break;
        case TG_INT64: ((uint64_t *)to)[i] += ((const uint64_t *)from)[i]; break;
        default: ((uint8_t *)to)[i] += ((const uint8_t *)from)[i];
        }
    }
}

static void sum_segments(void *sums, tg_dtype sum_dtype, const struct value *x, const struct value *ids,
                         struct around_axis to)
{
    tg_dtype dtype = part_dtype(x->dtype);
    for (int64_t row = 0, outer = 0; outer < to.outer; outer++) {
        for (int64_t i = 0; i < ids->size; i++, row++) {
            void *sum = element_at(sums, (outer * to.length + whole_at(ids->data, i, ids->dtype)) * to.inner,
                                   sum_dtype);
            const void *terms = element_at(x->data, row * to.inner, dtype);
            if (sum_dtype == dtype)
                add_row(sum, terms, to.inner, dtype);
            else
                for (int64_t j = 0; j < to.inner; j++) ((double *)sum)[j] += (double)((const float *)terms)[j];
        }
    }
}

/* Adds the rows of x to those of `start`, which may be out's own elements, or NULL for zeros. */
static tg_status add_segments(const struct call *call, const void *start, const struct value *x,
                              const struct value *ids)
{
    enum { MOST_FLOAT32_TERMS = 4096 };
    const struct value *out = call->out;
    struct around_axis to = around_axis(&out->shape, ((const struct segment_sum *)call->attrs)->axis);
    tg_dtype dtype = part_dtype(out->dtype);
    if (dtype != out->dtype) to.inner *= 2;
    if (!start) memset(out->data, 0, bytes_of(out));
    if (start && start != out->data) memcpy(out->data, start, bytes_of(out));
    if (dtype != TG_FLOAT32 || ids->size <= MOST_FLOAT32_TERMS) {
        sum_segments(out->data, dtype, x, ids, to);
        return TG_OK;
    }
    /* These sums cannot be pairwise, so long ones are kept in double. */
    int64_t count = to.outer * to.length * to.inner;
    double *sums = tgi_alloc((size_t)count, sizeof *sums, call->who);
    if (!sums) return TG_ERROR_MEMORY;
    tgi_convert(sums, TG_FLOAT64, out->data, dtype, count);
    sum_segments(sums, TG_FLOAT64, x, ids, to);
    tgi_convert(out->data, dtype, sums, TG_FLOAT64, count);
    tgi_free(sums);
    return TG_OK;
}

static tg_status segment_sum_kernel(const struct call *call)
{
    return add_segments(call, NULL, call->in[0], call->in[1]);
}

static void segment_sum_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = tg_gather(dy, node->inputs[1], ((const struct segment_sum *)node->attrs)->axis);
}

static const struct op segment_sum_op = {
    "segment_sum",
    "row i of x added to row ids[i]",
    INPUTS({"x", NUMERIC_DTYPES & ~BOOL_DTYPE, 0}, {"ids", INDEX_DTYPES, INPUT_SAVED | INPUT_INDEXES}),
    ATTRS(segment_sum, segment_sum_attrs),
    COMPUTES_IN(NUMERIC_BUT_HALVES),
    .shape = segment_sum_shape,
    .check = segment_sum_check,
    .kernel = segment_sum_kernel,
    .gradient = segment_sum_gradient};

static void gather_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    int axis = ((const struct gather *)node->attrs)->axis;
    *dx = tgi_run(&segment_sum_op, (tg_tensor *[]){dy, node->inputs[1]}, 2,
                  &(struct segment_sum){node->in[0].shape.at[axis], axis});
}

static tg_status add_to_segments_kernel(const struct call *call)
{
    return add_segments(call, call->in[0]->data, call->in[1], call->in[2]);
}

static void add_to_segments_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[1])
        dx[1] = tg_gather(dy, node->inputs[2], ((const struct segment_sum *)node->attrs)->axis);
}

/* Its ids have passed gather's check. */
static const struct op add_to_segments_op = {
    "add_to_segments",
    INPUTS({"sums", REAL_DTYPES | COMPLEX_DTYPES, 0}, {"x", REAL_DTYPES | COMPLEX_DTYPES, 0},
           {"ids", INDEX_DTYPES, INPUT_SAVED}),
    .attrs_size = sizeof(struct segment_sum), .kernel = add_to_segments_kernel,
    .gradient = add_to_segments_gradient};

tg_tensor *tgi_add_to_segments(tg_tensor *sums, tg_tensor *x, tg_tensor *ids, int axis)
{
    return tgi_run_in_place(&add_to_segments_op, (tg_tensor *[]){sums, x, ids}, 3,
                            &(struct segment_sum){.axis = axis});
}

static tg_tensor *add_gather_gradient(const struct node *node, tg_tensor *dy, tg_tensor *sum)
{
    return tgi_add_to_segments(sum, dy, node->inputs[1], ((const struct gather *)node->attrs)->axis);
}

static bool is_along_first_axis(const void *attrs) { return ((const struct gather *)attrs)->axis == 0; }

static const struct op gather_op = {"gather",
                                    "the elements at indices along an axis",
                                    INPUTS({"x", ALL_DTYPES, 0}, {"indices", INDEX_DTYPES, INPUT_SAVED}),
                                    ATTRS(gather, gather_attrs),
                                    .shape = gather_shape,
                                    .check = gather_check,
                                    .kernel = gather_kernel,
                                    .gradient = gather_gradient,
                                    .add_gradient = add_gather_gradient,
                                    .picks_rows = is_along_first_axis};

/* ---- one_hot ---- */

struct one_hot {
    int64_t depth;
    tg_dtype dtype;
};

static const struct attr one_hot_attrs[] = {REQUIRED_ATTR(one_hot, depth, tgi_parse_int64, TG_ATTR_NUMBER),
                                            TEXT_ATTR(one_hot, dtype, tgi_parse_dtype, "float32")};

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
                                     .shape = one_hot_shape,
                                     .check = one_hot_check,
                                     .kernel = one_hot_kernel};

const struct op *const tgi_indexing_ops[] = {&gather_op, &segment_sum_op, &one_hot_op, &add_to_segments_op,
                                             NULL};

tg_tensor *tg_gather(tg_tensor *x, tg_tensor *indices, int axis)
{
    return tgi_run(&gather_op, (tg_tensor *[]){x, indices}, 2, &(struct gather){axis});
}

tg_tensor *tg_segment_sum(tg_tensor *x, tg_tensor *ids, int64_t segments)
{
    return tgi_run(&segment_sum_op, (tg_tensor *[]){x, ids}, 2, &(struct segment_sum){segments, 0});
}

tg_tensor *tg_one_hot(tg_tensor *indices, int64_t depth, tg_dtype dtype)
{
    return tgi_run(&one_hot_op, &indices, 1, &(struct one_hot){depth, dtype});
}
