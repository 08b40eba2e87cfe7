/* matmul and dense. */
#include <limits.h>

#include "ops/elementwise/arithmetic.h"
#include "ops/matmul/contract.h"
#include "ops/matmul/joined.h"
#include "ops/matmul/packing.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"
#include "runtime/platform/pool.h"

struct matmul {
    bool transpose_a, transpose_b;
};

static const struct attr matmul_attrs[] = {NUMBER_ATTR(matmul, transpose_a, 0),
                                           NUMBER_ATTR(matmul, transpose_b, 0)};

/* An operand as a batch of matrices. A vector is a row on the left and a column on the right. */
struct operand {
    tg_dims batch;
    int64_t rows, columns; /* as stored */
};

static struct operand operand_of(const tg_dims *shape, bool is_left)
{
    int64_t last = last_length(shape);
    if (shape->count == 1) return (struct operand){{0}, is_left ? 1 : last, is_left ? last : 1};
    struct operand operand = {*shape, shape->at[shape->count - 2], last};
    operand.batch.count -= 2;
    return operand;
}

static tg_status matmul_shape(struct call *call)
{
    struct matmul *attrs = call->attrs;
    int a_rank = call->in[0]->shape.count, b_rank = call->in[1]->shape.count;
    if (a_rank == 0 || b_rank == 0) return tgi_fail_shapes(call, "neither may be a scalar", 0, 1);
    attrs->transpose_a &= a_rank > 1;
    attrs->transpose_b &= b_rank > 1;
    const int64_t *a = call->in[0]->shape.at + a_rank - 1,
                  *b = call->in[1]->shape.at + b_rank - 1; /* the last axes */
    if (a[-attrs->transpose_a] != b[-(b_rank > 1 && !attrs->transpose_b)])
        return tgi_fail_shapes(call, "the inner lengths must be equal", 0, 1);

    tg_dims *shape = &call->out->shape;
    shape->count = a_rank > 2 ? a_rank - 2 : 0;
    if (b_rank > 2) {
        struct operand other = operand_of(&call->in[1]->shape, false);
        if (!tgi_broadcast_shapes(shape, &other.batch))
            return tgi_fail_shapes(call, "the batch axes must broadcast", 0, 1);
    }
    if (a_rank > 1) shape->at[shape->count++] = a[-!attrs->transpose_a];
    if (b_rank > 1) shape->at[shape->count++] = b[-attrs->transpose_b];
    return TG_OK;
}

struct batch {
    struct operand a, b;
    tg_dims shape;
    struct product first;
    char *scratch;
    size_t scratch_bytes;
};

static int64_t start_in(const struct operand *operand, const tg_dims *batch, int64_t index)
{
    int64_t start = 0, stride = operand->rows * operand->columns;
    for (int own = operand->batch.count - 1, axis = batch->count - 1; own >= 0; own--, axis--) {
        if (operand->batch.at[own] > 1) start += index % batch->at[axis] * stride;
        stride *= operand->batch.at[own];
        index /= batch->at[axis];
    }
    return start;
}

static struct product product_at(const struct batch *batch, int64_t index)
{
    struct product product = batch->first;
    product.a.data = const_element_at(product.a.data, start_in(&batch->a, &batch->shape, index), product.dtype);
    product.b.data = const_element_at(product.b.data, start_in(&batch->b, &batch->shape, index), product.dtype);
    product.c = element_at(product.c, index * product.m * product.n, product.dtype);
    return product;
}

/* In bytes, along the last axis of the batch. */
static int64_t step_of(const struct operand *operand, tg_dtype dtype)
{
    bool moves = operand->batch.count > 0 && last_length(&operand->batch) > 1;
    return moves ? operand->rows * operand->columns * (int64_t)dtype_size(dtype) : 0;
}

static void multiply_range(void *context, int64_t begin, int64_t end, int worker)
{
    const struct batch *batch = context;
    tg_dtype dtype = batch->first.dtype;
    const struct gemm_loops *loops = gemm_loops(dtype);
    bool is_tiny =
        batch->first.m * batch->first.n * batch->first.k <= TINY_DEPTH; /* and best done without vectors */
    small_loop *small = is_tiny ? NULL : small_loops(dtype)->choose(&batch->first);
    int64_t run = last_length(&batch->shape), a_step = step_of(&batch->a, dtype),
            b_step = step_of(&batch->b, dtype),
            c_step = batch->first.m * batch->first.n * (int64_t)dtype_size(dtype);
    while (begin < end) {
        struct product product = product_at(batch, begin);
        for (int64_t stop = min64(end, (begin / run + 1) * run); begin < stop; begin++) {
            if (!multiply_small(small, &product))
                loops->multiply(&product, batch->scratch + (size_t)worker * batch->scratch_bytes);
            product.a.data = (const char *)product.a.data + a_step;
            product.b.data = (const char *)product.b.data + b_step;
            product.c = (char *)product.c + c_step;
        }
    }
}

static tg_status multiply_batch(struct batch *batch, int64_t count, const char *who)
{
    if (count < tg_threads() || dtype_in(batch->first.dtype, COMPLEX_DTYPES)) {
        for (int64_t index = 0; index < count; index++) {
            struct product product = product_at(batch, index);
            if (tgi_multiply(&product, who)) return tg_error();
        }
        return TG_OK;
    }
    int workers = tgi_workers_for(count, (double)count * work_of(&batch->first));
    batch->scratch_bytes = gemm_loops(batch->first.dtype)->scratch_bytes(&batch->first);
    if (!(batch->scratch = tgi_alloc((size_t)workers, batch->scratch_bytes, who))) return TG_ERROR_MEMORY;
    tgi_run_on_workers(multiply_range, batch, count, 1, workers);
    tgi_free(batch->scratch);
    return TG_OK;
}

static const struct op packed_matmul_op, packed_affine_op;

/* In place, since to copy what has just been written would take as long as a small product does. */
ALWAYS_INLINE void find_first_product(struct product *product, const struct call *call)
{
    const struct matmul *attrs = call->attrs;
    const tg_dims *a = &call->in[0]->shape, *b = &call->in[1]->shape;
    int64_t a_rows = a->count > 1 ? a->at[a->count - 2] : 1, a_columns = last_length(a),
            b_columns = b->count > 1 ? last_length(b) : 1;
    memset(product, 0, sizeof *product);
    product->dtype = call->out->dtype;
    product->m = attrs->transpose_a ? a_columns : a_rows;
    product->n = product->c_stride = attrs->transpose_b ? b->at[b->count - 2] : b_columns;
    product->k = attrs->transpose_a ? a_rows : a_columns;
    product->a = row_major(call->in[0]->data, a_columns, attrs->transpose_a);
    product->b = row_major(call->in[1]->data, b_columns, attrs->transpose_b);
    product->c = call->out->data;
    /* Against one b, a batch of a is one tall matrix. */
    if (a->count > 2 && b->count <= 2 && !attrs->transpose_a) product->m = call->out->size / product->n;
    if (call->op == &packed_matmul_op) mark_packed(product);
}

static tg_status matmul_kernel(const struct call *call)
{
    struct product product;
    find_first_product(&product, call);
    if (product.m * product.n == call->out->size) return tgi_multiply(&product, call->who);

    struct operand a = operand_of(&call->in[0]->shape, true), b = operand_of(&call->in[1]->shape, false);
    struct batch batch = {a, b, a.batch, product};
    tgi_broadcast_shapes(&batch.shape, &b.batch);
    return multiply_batch(&batch, call->out->size / (product.m * product.n), call->who);
}

/* With every axis but the last run together. */
static tg_tensor *as_matrix(tg_tensor *x)
{
    const tg_dims *shape = x ? &value_at(x)->shape : NULL;
    return !x || shape->count == 2
               ? x
               : tg_reshape(x, TG_DIMS(product_of(shape, 0, shape->count - 1), last_length(shape)));
}

enum { ROWS = TG_MAX_RANK, INNER, COLUMNS };

/* The batch axes are labelled from the last one back. */
static tg_dims labels_for(const tg_dims *shape, int rows, int columns, bool is_transposed)
{
    tg_dims labels = *shape;
    for (int axis = 0; axis < shape->count - 2; axis++) labels.at[axis] = shape->count - 3 - axis;
    labels.at[shape->count - 2] = is_transposed ? columns : rows;
    labels.at[shape->count - 1] = is_transposed ? rows : columns;
    return labels;
}

/* The product, summed over the batch axes that the shape lacks. Those join its inner axis, so that it is never
 * larger than that shape. */
static tg_tensor *product_for(const tg_dims *shape, tg_tensor *a, tg_tensor *b, bool transpose_a,
                              bool transpose_b)
{
    if (!a || !b) return NULL;
    const tg_dims *a_shape = &value_at(a)->shape, *b_shape = &value_at(b)->shape;
    if (a_shape->count == 2 && b_shape->count == 2 && shape->count == 2)
        return tg_matmul_with(a, b, transpose_a, transpose_b);
    int64_t count = product_of(shape, 0, shape->count - 2);
    tg_dims batch = operand_of(a_shape, true).batch, other = operand_of(b_shape, false).batch;
    tgi_broadcast_shapes(&batch, &other);
    if (count > 0 && count == product_of(&batch, 0, batch.count))
        return reshaped_if_other(tg_matmul_with(a, b, transpose_a, transpose_b), *shape);
    tg_dims a_labels = labels_for(a_shape, ROWS, INNER, transpose_a),
            b_labels = labels_for(b_shape, INNER, COLUMNS, transpose_b),
            labels = labels_for(shape, ROWS, COLUMNS, false);
    struct term result = tgi_term(NULL, shape, &labels);
    result = tgi_contract(tgi_term(a, a_shape, &a_labels), tgi_term(b, b_shape, &b_labels),
                          tgi_label_set(&result.labels));
    return tgi_arrange(&result, &labels, shape);
}

static inline struct product added_product(const struct call *call)
{
    const struct value *a = call->in[1], *b = call->in[2], *out = call->out;
    int64_t m = out->shape.at[0], n = out->shape.at[1];
    return (struct product){
        out->dtype, m, n,   a->size / m, row_major(a->data, m, true), row_major(b->data, n, false),
        out->data,  n, true};
}

static tg_status add_product_kernel(const struct call *call)
{
    struct product product = added_product(call);
    if (product.c != call->in[0]->data) memcpy(product.c, call->in[0]->data, bytes_of(call->out));
    return tgi_multiply(&product, call->who);
}

static tg_tensor *add_product_formula(const struct call *call)
{
    return tg_add(call->inputs[0],
                  tg_matmul_with(as_matrix(call->inputs[1]), as_matrix(call->inputs[2]), true, false));
}

static void add_product_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    dx[0] = dy;
    if (node->wanted[1])
        dx[1] = tg_reshape(tg_matmul_with(as_matrix(node->inputs[2]), dy, false, true), node->in[1].shape);
    if (node->wanted[2]) dx[2] = tg_reshape(tg_matmul(as_matrix(node->inputs[1]), dy), node->in[2].shape);
}

static const struct op add_product_op = {
    "add_product",
    INPUTS({"sum", REAL_DTYPES, 0}, {"a", REAL_DTYPES, INPUT_SAVED}, {"b", REAL_DTYPES, INPUT_SAVED}),
    .traits = WORKS_IN_PLACE,
    .kernel = add_product_kernel,
    .formula = add_product_formula,
    .gradient = add_product_gradient};

/* Weights meet many inputs. Adds a' b to their gradient so far, for a [..., m] and b [..., n], if they have one
 * of [m, n]. */
static bool adds_to_sum(const struct node *node, tg_tensor *a, tg_tensor *b, tg_tensor **dx)
{
    if (!node->sums[1] || !a || !b || node->in[1].shape.count != 2 || !dtype_in(node->out->dtype, REAL_DTYPES))
        return false;
    dx[1] = added(tgi_run_in_place(&add_product_op, (tg_tensor *[]){node->sums[1], a, b}, 3, NULL));
    return true;
}

static void matmul_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct matmul *attrs = node->attrs;
    tg_dims a_shape = node->in[0].shape, b_shape = node->in[1].shape, y_shape = node->out->shape;
    if (b_shape.count == 1) {
        tgi_insert_axis(&b_shape, 1, 1);
        tgi_insert_axis(&y_shape, y_shape.count, 1);
    }
    if (a_shape.count == 1) {
        tgi_insert_axis(&a_shape, 0, 1);
        tgi_insert_axis(&y_shape, y_shape.count - 1, 1);
    }
    tg_tensor *a = reshaped_if_other(node->inputs[0], a_shape),
              *b = reshaped_if_other(node->inputs[1], b_shape);
    dy = reshaped_if_other(dy, y_shape);

    if (node->wanted[0]) {
        b = tgi_conjugate(b);
        tg_tensor *da = attrs->transpose_a ? product_for(&a_shape, b, dy, attrs->transpose_b, true)
                                           : product_for(&a_shape, dy, b, false, !attrs->transpose_b);
        dx[0] = reshaped_if_other(da, node->in[0].shape);
    }
    if (node->wanted[1] && (attrs->transpose_a ||
                            !adds_to_sum(node, attrs->transpose_b ? dy : a, attrs->transpose_b ? a : dy, dx))) {
        a = tgi_conjugate(a);
        tg_tensor *db = attrs->transpose_b ? product_for(&b_shape, dy, a, true, attrs->transpose_a)
                                           : product_for(&b_shape, a, dy, !attrs->transpose_a, false);
        dx[1] = reshaped_if_other(db, node->in[1].shape);
    }
}

static const struct op matmul_op = {
    "matmul",
    "the matrix product, with NumPy's rules for vectors and batches",
    INPUTS({"a", DIFFERENTIABLE_DTYPES, INPUT_SAVED}, {"b", DIFFERENTIABLE_DTYPES, INPUT_SAVED}),
    ATTRS(matmul, matmul_attrs),
    COMPUTES_IN(REAL_DTYPES | COMPLEX_DTYPES),
    .traits = WORKS_ALONG_AXES | IS_BILINEAR,
    .shape = matmul_shape,
    .kernel = matmul_kernel,
    .gradient = matmul_gradient};

/* ---- dense ---- */

struct dense {
    struct activation_use activation;
};

static const struct attr dense_attrs[] = {ACTIVATION_ATTR(dense)};

static tg_status dense_shape(struct call *call)
{
    tg_dims *shape = &call->out->shape;
    const tg_dims *weights = &call->in[1]->shape;
    if (shape->count == 0 || weights->count != 2 || weights->at[0] != last_length(shape))
        return tgi_fail_shapes(call, "the shapes must be [..., in] and [in, out]", 0, 1);
    if (call->in[2] && !same_shape(&call->in[2]->shape, &TG_DIMS(weights->at[1])))
        return tgi_fail_shapes(call, "the shapes must be [in, out] and [out]", 1, 2);
    shape->at[shape->count - 1] = weights->at[1];
    return TG_OK;
}

ALWAYS_INLINE void find_affine_product(struct product *product, const struct call *call)
{
    const struct activation_use *use = call->attrs;
    const tg_dims *shape = &call->out->shape;
    memset(product, 0, sizeof *product);
    product->dtype = call->out->dtype;
    product->m = product_of(shape, 0, shape->count - 1);
    product->n = product->c_stride = call->in[1]->shape.at[1];
    product->k = call->in[1]->shape.at[0];
    product->a = row_major(call->in[0]->data, product->k, false);
    product->b = row_major(call->in[1]->data, product->n, false);
    product->c = call->out->data;
    product->bias = call->in[2] ? call->in[2]->data : NULL;
    product->use = use->activation ? use : NULL;
    if (call->op == &packed_affine_op) mark_packed(product);
}

HOT static tg_status affine_kernel(const struct call *call)
{
    struct product product;
    find_affine_product(&product, call);
    return tgi_multiply(&product, call->who);
}

static void affine_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[2]) dx[2] = sum_to_input(node, 2, dy);
    if (node->wanted[1] && !adds_to_sum(node, node->inputs[0], dy, dx))
        dx[1] = tg_matmul_with(as_matrix(node->inputs[0]), as_matrix(dy), true, false);
    if (node->wanted[0]) dx[0] = tg_matmul_with(dy, node->inputs[1], false, true);
}

static tg_tensor *affine_formula(const struct call *call)
{
    struct activation_use use = *(const struct activation_use *)call->attrs;
    tg_tensor *y = tg_matmul(call->inputs[0], call->inputs[1]);
    if (call->in[2]) y = tg_add(y, call->inputs[2]);
    return use.activation ? tgi_run(&use.activation->op, &y, 1, &use) : y;
}

#define DENSE_INPUTS                                                                 \
    INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}, {"weights", FLOAT_DTYPES, INPUT_SAVED}, \
           {"bias", FLOAT_DTYPES, INPUT_OPTIONAL})

static const struct op affine_op = {"affine",
                                    DENSE_INPUTS,
                                    ATTRS(dense, dense_attrs),
                                    .traits = WORKS_PER_SAMPLE | IS_BILINEAR | TAKES_ACTIVATION,
                                    .shape = dense_shape,
                                    .kernel = affine_kernel,
                                    .formula = affine_formula,
                                    .gradient = affine_gradient};

static tg_tensor *dense_compose(const struct call *call) { return tgi_run_fused(&affine_op, call); }

static const struct op dense_op = {"dense",
                                   "activation(x weights + bias); also takes the activation's attributes",
                                   DENSE_INPUTS,
                                   ATTRS(dense, dense_attrs),
                                   COMPUTES_IN(REAL_DTYPES),
                                   .compose = dense_compose};

/* ---- For plans ---- */

static const struct op packed_matmul_op = {
    "packed_matmul", INPUTS({"a", REAL_DTYPES, 0}, {"b", REAL_DTYPES, 0}), ATTRS(matmul, matmul_attrs),
    .shape = matmul_shape, .kernel = matmul_kernel};
static const struct op packed_affine_op = {
    "packed_affine",           DENSE_INPUTS,         .traits = TAKES_ACTIVATION,
    ATTRS(dense, dense_attrs), .shape = dense_shape, .kernel = affine_kernel};

COLD bool tgi_find_product(const struct call *call, struct product *product)
{
    const struct op *op = call->op;
    if ((op->kernel != matmul_kernel && op->kernel != affine_kernel && op != &add_product_op) ||
        call->out->size == 0 || !dtype_in(call->out->dtype, REAL_DTYPES))
        return false;
    if (op == &add_product_op)
        *product = added_product(call);
    else if (op->kernel == matmul_kernel)
        find_first_product(product, call);
    else
        find_affine_product(product, call);
    return product->m * product->n == call->out->size;
}

/* The blocks of depth of a transposed a, and so the bits, depend on how b lies. */
COLD struct packed_form tgi_packed_product(const struct call *call)
{
    struct product product;
    if ((call->op != &matmul_op && call->op != &affine_op) || call->in[1]->shape.count != 2 ||
        !tgi_find_product(call, &product) || product.a.column_stride != 1)
        return (struct packed_form){0};
    return tgi_packed_form(call->op == &matmul_op ? &packed_matmul_op : &packed_affine_op, &product);
}

COLD bool tgi_can_join(const struct call *call, struct joined_product *attrs)
{
    enum { DEEPEST = 128 };
    struct product p;
    if (call->op->kernel == affine_kernel || !tgi_find_product(call, &p) ||
        (!p.accumulates && call->in[1]->shape.count != 2))
        return false;
    struct matmul flags = p.accumulates ? (struct matmul){true} : *(const struct matmul *)call->attrs;
    *attrs = (struct joined_product){(int)p.m,          (int)p.n,          (int)p.k,
                                     flags.transpose_a, flags.transpose_b, p.b_is_packed};
    return p.k > 0 && p.k <= DEEPEST && max64(p.m, p.n) <= INT_MAX;
}

const struct op *const tgi_matmul_ops[] = {&matmul_op,
                                           &dense_op,
                                           &affine_op,
                                           &packed_matmul_op,
                                           &packed_affine_op,
                                           &add_product_op,
                                           &tgi_joined_product_op,
                                           NULL};

tg_tensor *tg_matmul(tg_tensor *a, tg_tensor *b) { return tg_matmul_with(a, b, false, false); }

tg_tensor *tg_matmul_with(tg_tensor *a, tg_tensor *b, bool transpose_a, bool transpose_b)
{
    return tgi_run(&matmul_op, (tg_tensor *[]){a, b}, 2, &(struct matmul){transpose_a, transpose_b});
}

HOT tg_tensor *tg_dense(tg_tensor *x, tg_tensor *weights, tg_tensor *bias, const char *activation)
{
    return tg_dense_with(x, weights, bias, activation, NULL, 0);
}

tg_tensor *tg_dense_with(tg_tensor *x, tg_tensor *weights, tg_tensor *bias, const char *activation,
                         const tg_attr *attrs, int attr_count)
{
    struct dense dense;
    return tgi_run_with_activation(&dense_op, (tg_tensor *[]){x, weights, bias}, activation, attrs, attr_count,
                                   &dense.activation);
}
