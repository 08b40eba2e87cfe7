#include "program/loops/walk.h"

#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "ops/shapes/joining.h"
#include "ops/shapes/rearranging.h"
#include "ops/shapes/window.h"

static const struct {
    const char *name;
    enum rule rule;
} named_rules[] = {{"activation_slope", BY_SLOPE},
                   {"times_activation_slope", BY_TIMES_SLOPE},
                   {"logical_and", BY_AND},
                   {"logical_or", BY_OR},
                   {"logical_xor", BY_XOR},
                   {"logical_not", BY_NOT},
                   {"cast", BY_CAST},
                   {"zeros_like", BY_ZEROS},
                   {"ones_like", BY_ONES},
                   {"broadcast_to", BY_REARRANGING},
                   {"transpose", BY_REARRANGING},
                   {"tile", BY_REARRANGING},
                   {"reverse", BY_REARRANGING},
                   {"slice", BY_SLICING},
                   {"strided_slice", BY_SLICING},
                   {"sum", BY_SUM},
                   {"mean", BY_MEAN},
                   {"max", BY_MAX},
                   {"min", BY_MIN},
                   {"matmul", BY_MATMUL},
                   {"affine", BY_AFFINE},
                   {"add_product", BY_ADD_PRODUCT},
                   {"roll", BY_ROLLING},
                   {"gather", BY_GATHERING},
                   {"segment_sum", BY_SCATTERING},
                   {"add_to_segments", BY_SCATTERING},
                   {"lu", BY_LU},
                   {"lu_solve", BY_LU_SOLVE},
                   {"lu_det", BY_DET},
                   {"lu_log_abs_det", BY_LOG_DET},
                   {"cofactors", BY_COFACTORS},
                   {"triangular_solve", BY_TRIANGULAR_SOLVE},
                   {"cholesky", BY_CHOLESKY}};

static enum rule rule_of(const struct op *op)
{
    static const struct op *_Atomic ops[COUNT(named_rules)];
    if (op->kernel == tgi_activation_kernel) return BY_ACTIVATION;
    if (op->kernel == tgi_elementwise_kernel && ((const struct elementwise *)op->family)->real)
        return BY_FUNCTION;
    for (int i = 0; i < COUNT(ops); i++) {
        if (!ops[i]) ops[i] = tgi_builtin_op(named_rules[i].name);
        if (ops[i] == op) return named_rules[i].rule;
    }
    return (op->traits & IS_LINEAR) && op->kernel && !op->check ? BY_PROBING : NO_RULE;
}

static bool takes_bools(const struct step *step, enum rule rule, int input)
{
    if (rule == BY_FUNCTION) return input == 0 && (input_at(step->op, 0)->flags & INPUT_INDEXES);
    return rule >= BY_AND && rule <= BY_SLICING;
}

static bool takes_integers(const struct step *step, enum rule rule)
{
    if (rule == BY_FUNCTION) {
        const struct elementwise *family = step->op->family;
        return family->whole && family->real != LOOP_POW;
    }
    if (rule != BY_ACTIVATION) return (rule >= BY_CAST && rule <= BY_SLICING) || rule == BY_GATHERING;
    const double *bounds = ((const struct activation_use *)step->attrs)->parameters;
    return bounds[0] == floor(bounds[0]) && bounds[1] == floor(bounds[1]);
}

/* A step must have reals of one dtype, and bools or integers only where its rule takes them. */
static bool find_dtype(const struct trace *trace, const struct step *step, enum nest_kind kind,
                       struct walk *walk)
{
    const struct value *out = value_in(trace, *step->out);
    dtype_set integers = kind == QUICK_NEST && takes_integers(step, walk->rule) ? INTEGER_DTYPES : 0;
    if (!out || out->is_weak || out->size == 0 ||
        !dtype_in(out->dtype, REAL_DTYPES | BOOL_DTYPE | (integers & INDEX_DTYPES)))
        return false;
    walk->dtype = dtype_in(out->dtype, REAL_DTYPES) ? out->dtype : TG_NO_DTYPE;
    for (int i = 0; i < step->count; i++) {
        const struct value *in = value_in(trace, step->in[i]);
        if (in && in->size == 0) return false;
        if (in && in->is_weak && walk->rule == BY_CAST) {
            walk->dtype = TG_FLOAT64;
            return (out->dtype == TG_FLOAT64 || is_integer(out->dtype)) && kind == QUICK_NEST;
        }
        if (!in || (in->dtype == TG_BOOL && takes_bools(step, walk->rule, i)) ||
            dtype_in(in->dtype, integers) || (i == step->count - 1 && is_indexing(walk->rule)))
            continue;
        if (!dtype_in(in->dtype, REAL_DTYPES) || (walk->dtype != TG_NO_DTYPE && walk->dtype != in->dtype))
            return false;
        walk->dtype = in->dtype;
    }
    return walk->dtype != TG_NO_DTYPE || walk->rule <= BY_SLICING || is_integer(out->dtype);
}

/* A user's activation sees only the elements that there are, once each. */
static bool has_builtin_activation(const struct step *step)
{
    const struct activation_use *use = tgi_activation_in(step->op, step->attrs);
    return !use || use->activation->index >= 0;
}

/* The kernel has shortcuts for the usual exponents, and a nest can know only those that are constant. */
static bool has_unknown_exponent(const struct trace *trace, const struct step *step)
{
    return ((const struct elementwise *)step->op->family)->real == LOOP_POW &&
           value_in(trace, step->in[1])->size == 1 && trace->terms[step->in[1]].origin != CONSTANT &&
           value_in(trace, *step->out)->size > TINY_SIZE;
}

static void walk_reduction(const struct value *x, const struct reduction *attrs, struct walk *walk)
{
    walk->size = walk->widest = x->size;
    tgi_broadcast_view(walk->views, x, &x->shape);
    tgi_broadcast_view(&walk->target,
                       &(struct value){.dtype = x->dtype, .shape = tgi_kept_shape(&x->shape, attrs->reduced)},
                       &x->shape);
}

/* One factor of a product: its batch axes, and the strides of its outer and its inner axis. */
struct factor {
    struct value batch;
    int64_t matrix_size, outer, outer_stride, inner_stride;
};

static struct factor factor_of(const struct value *x, bool is_inner_last, bool has_batch)
{
    int rank = x->shape.count;
    struct factor factor = {{.dtype = x->dtype, .shape = x->shape}, x->size, 1, 0, 1};
    factor.batch.shape.count = has_batch && rank > 2 ? rank - 2 : 0;
    if (rank == 1 && has_batch) return factor;
    int64_t last = last_length(&x->shape);
    factor.matrix_size /= product_of(&x->shape, 0, factor.batch.shape.count);
    factor.outer = is_inner_last ? factor.matrix_size / last : last;
    factor.outer_stride = is_inner_last ? last : 1;
    factor.inner_stride = is_inner_last ? 1 : last;
    return factor;
}

static void view_factor(struct strided *view, const struct factor *factor, const tg_dims *batch)
{
    tgi_broadcast_view(view, &factor->batch, batch);
    for (int axis = 0; axis < view->rank; axis++) view->stride[axis] *= factor->matrix_size;
}

/* Its places are [batch..., m, n, k]. The third view is of the bias or the sum, which are the same along k. */
static void walk_product(const struct trace *trace, const struct step *step, struct walk *walk)
{
    bool is_matmul = walk->rule == BY_MATMUL, adds = walk->rule == BY_ADD_PRODUCT;
    const struct value *left = value_in(trace, step->in[adds]), *right = value_in(trace, step->in[adds + 1]);
    struct factor a = factor_of(left, is_matmul ? !flag_of(step, "transpose_a") : !adds, is_matmul),
                  b = factor_of(right, is_matmul && flag_of(step, "transpose_b"), is_matmul);
    int64_t inner = a.matrix_size / a.outer, size = walk->size;
    tg_dims batch = a.batch.shape;
    tgi_broadcast_shapes(&batch, &b.batch.shape);
    struct strided *of_a = &walk->views[adds], *of_b = of_a + 1, *of_term = &walk->views[adds ? 0 : 2];
    view_factor(of_a, &a, &batch);
    add_view_axis(of_a, a.outer, a.outer_stride);
    add_view_axis(of_a, b.outer, 0);
    add_view_axis(of_a, inner, a.inner_stride);
    view_factor(of_b, &b, &batch);
    add_view_axis(of_b, a.outer, 0);
    add_view_axis(of_b, b.outer, b.outer_stride);
    add_view_axis(of_b, inner, b.inner_stride);
    start_view(of_term, left->dtype);
    add_view_axis(of_term, a.outer, adds ? b.outer : 0);
    add_view_axis(of_term, b.outer, 1);
    add_view_axis(of_term, inner, 0);
    start_view(&walk->target, left->dtype);
    add_view_axis(&walk->target, size, 1);
    add_view_axis(&walk->target, inner, 0);
    walk->view_count = step->count == 3 && step->in[2] != NO_TERM ? 3 : 2;
    walk->widest = max64(size, max64(left->size, right->size));
    if (__builtin_mul_overflow(size, inner, &walk->size)) walk->rule = NO_RULE;
}

/* Such a step reads its inputs whole. The factors of a matrix count as the matrix does. */
static void walk_whole(const struct trace *trace, const struct step *step, struct walk *walk)
{
    bool has_matrices = walk->rule != BY_PROBING;
    walk->view_count = 0;
    if (walk->rule == BY_LU) walk->widest = 0;
    for (int i = 0; i < step->count; i++) {
        const struct value *in = value_in(trace, step->in[i]);
        bool is_factors = has_matrices && same_text(input_at(step->op, i)->name, "factors");
        if (!in || (has_matrices && in->size != in->shape.at[in->shape.count - 2] * last_length(&in->shape)))
            walk->rule = NO_RULE;
        else if (!is_factors)
            walk->widest = max64(walk->widest, in->size);
    }
}

/* Equal parts, each of which gives a piece of every row. Tiny ones are probed. */
static bool joins_rows(const struct trace *trace, const struct step *step)
{
    const struct value *out = value_in(trace, *step->out);
    bool joins = is_join(step->op) && step->count <= MOST_INPUTS && out->size > TINY_SIZE_IN_SCAN &&
                 product_of(&out->shape, 0, axis_in(step)) > 1;
    for (int i = 0; joins && i < step->count; i++)
        joins = value_in(trace, step->in[i])->size * step->count == out->size;
    return joins;
}

static bool has_rule(const struct trace *trace, const struct step *step, enum nest_kind kind, struct walk *walk)
{
    if (step->has_live_attrs || changes_state(step->op) || step->result_count == 0) return false;
    enum rule rule = walk->rule = rule_of(step->op);
    if (!rule || (step->result_count > 1 && rule != BY_ACTIVATION) || !find_dtype(trace, step, kind, walk) ||
        !has_builtin_activation(step) || (rule == BY_FUNCTION && has_unknown_exponent(trace, step)))
        return false;
    if (rule == BY_ROLLING &&
        value_in(trace, *step->out)->size <= (trace->is_body ? TINY_SIZE_IN_SCAN : TINY_SIZE))
        walk->rule = BY_PROBING;
    if (joins_rows(trace, step)) walk->rule = BY_JOINING;
    bool needs_quick =
        rule == BY_MEAN || rule == BY_COFACTORS || (walk->rule >= BY_ROLLING && walk->rule <= BY_JOINING);
    /* A large row can swamp the others in a determinant. Of two rows of float64 neither does, in any real case.
     */
    const struct value *first = value_in(trace, *step->in);
    needs_quick |= (rule == BY_DET || rule == BY_LOG_DET) && first->size > (first->dtype == TG_FLOAT64 ? 4 : 1);
    return kind == QUICK_NEST || !needs_quick;
}

bool tgi_find_walk(const struct trace *trace, const struct step *step, enum nest_kind kind, struct walk *walk)
{
    if (!has_rule(trace, step, kind, walk)) return false;
    const struct value *x = value_in(trace, *step->in);
    struct value out = *value_in(trace, *step->out);
    walk->size = walk->widest = out.size;
    walk->view_count = 1;
    if (walk->rule <= BY_ONES) {
        walk->view_count = step->count;
        for (int i = 0; i < step->count; i++)
            tgi_broadcast_view(&walk->views[i], value_in(trace, step->in[i]), &out.shape);
    } else if (walk->rule == BY_REARRANGING) {
        tgi_rearranged_view(walk->views, &(struct call){step->op, .in = &x, .attrs = step->attrs, .out = &out});
    } else if (walk->rule == BY_SLICING) {
        view_window(walk->views, x, step->attrs, &out.shape);
    } else if (is_reducing(walk->rule)) {
        walk_reduction(x, step->attrs, walk);
    } else if (is_product(walk->rule)) {
        walk_product(trace, step, walk);
    } else if (walk->rule <= BY_SCATTERING) {
        if (has_first_sums(step)) x = value_in(trace, step->in[1]);
        walk->view_count = walk->rule == BY_SCATTERING;
        walk->size = walk->view_count ? x->size : out.size;
        walk->widest = MAX_ELEMENTS; /* it needs loops, or a scan */
        tgi_broadcast_view(walk->views, x, &x->shape);
        return walk->rule == BY_ROLLING || axis_in(step) == 0;
    } else if (walk->rule == BY_JOINING) {
        walk->size = x->size, walk->widest = MAX_ELEMENTS, walk->view_count = 0;
    } else {
        walk_whole(trace, step, walk);
    }
    return walk->rule != NO_RULE;
}

/* The remainder; the quotient stays. Most need no division. */
ALWAYS_INLINE int64_t take_digit(int64_t *number, int64_t base)
{
    int64_t whole = *number;
    *number = whole < base ? 0 : whole / base;
    return whole - *number * base;
}

bool tgi_look_through(struct domain domain, const struct strided *view, struct access *access)
{
    int64_t offset = access->offset, down = access->row_stride, across = access->column_stride;
    *access = (struct access){.offset = view->start};
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        int64_t length = view->length[axis], stride = view->stride[axis];
        int64_t first = take_digit(&offset, length), row_step = take_digit(&down, length),
                column_step = take_digit(&across, length);
        if (first + row_step * (domain.rows - 1) + column_step * (domain.columns - 1) >= length) return false;
        access->offset += first * stride;
        access->row_stride += row_step * stride;
        access->column_stride += column_step * stride;
    }
    return true;
}
