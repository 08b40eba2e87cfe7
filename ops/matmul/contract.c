#include "ops/matmul/contract.h"

label_set tgi_label_set(const tg_dims *labels)
{
    label_set set = 0;
    for (int i = 0; i < labels->count; i++) set |= label_bit(labels->at[i]);
    return set;
}

static int axis_of(const struct term *term, int64_t label)
{
    for (int axis = 0; axis < term->labels.count; axis++)
        if (term->labels.at[axis] == label) return axis;
    return -1;
}

static void add_axis(struct term *term, int64_t label, int64_t length)
{
    term->labels.at[term->labels.count++] = label;
    term->shape.at[term->shape.count++] = length;
}

/* Adds those of another term's axes that are in the set. Returns the product of their lengths. */
static int64_t add_axes(struct term *term, const struct term *from, label_set set)
{
    int first = term->shape.count;
    for (int axis = 0; axis < from->labels.count; axis++)
        if (set & label_bit(from->labels.at[axis])) add_axis(term, from->labels.at[axis], from->shape.at[axis]);
    return product_of(&term->shape, first, term->shape.count);
}

/* Keeps the first of two equally long axes. */
static void take_diagonal(struct term *term, int first, int second)
{
    int64_t length = term->shape.at[first], outer = product_of(&term->shape, 0, first),
            between = product_of(&term->shape, first + 1, second),
            inner = product_of(&term->shape, second + 1, term->shape.count);
    tg_tensor *places = grid_of_places(0, length, between * length + 1, between, max64(length, 1));
    term->x = tg_gather(tg_reshape(term->x, TG_DIMS(outer, length * between * length, inner)), places, 1);
    tgi_remove_axis(&term->labels, second);
    tgi_remove_axis(&term->shape, second);
}

struct term tgi_term(tg_tensor *x, const tg_dims *shape, const tg_dims *labels)
{
    struct term term = {x};
    for (int axis = 0; axis < shape->count; axis++)
        if (shape->at[axis] != 1) add_axis(&term, labels->at[axis], shape->at[axis]);
    for (int axis = term.labels.count - 1; axis > 0; axis--) {
        int first = axis_of(&term, term.labels.at[axis]);
        if (first < axis) take_diagonal(&term, first, axis);
    }
    return term;
}

struct term tgi_sum_term(struct term term, label_set kept)
{
    tg_dims axes = {0};
    for (int axis = 0; axis < term.labels.count; axis++)
        if (!(kept & label_bit(term.labels.at[axis]))) axes.at[axes.count++] = axis;
    if (axes.count == 0) return term;
    struct term sum = {tg_sum(reshaped_if_other(term.x, term.shape), axes)};
    add_axes(&sum, &term, kept);
    return sum;
}

tg_tensor *tgi_arrange(const struct term *term, const tg_dims *labels, const tg_dims *shape)
{
    tg_dims perm = {0};
    bool moves = false;
    for (int i = 0; i < labels->count; i++) {
        int axis = axis_of(term, labels->at[i]);
        if (axis < 0) continue;
        moves |= axis != perm.count;
        perm.at[perm.count++] = axis;
    }
    return reshaped_if_other(moves ? tg_transpose(reshaped_if_other(term->x, term->shape), perm) : term->x,
                             *shape);
}

/* The term, ready to broadcast against another that has all of its labels. */
static tg_tensor *aligned(const struct term *term, const struct term *with)
{
    tg_dims shape = with->shape;
    for (int axis = 0; axis < shape.count; axis++)
        if (axis_of(term, with->labels.at[axis]) < 0) shape.at[axis] = 1;
    return tgi_arrange(term, &with->labels, &shape);
}

/* As a batch of [outer, inner] matrices, or of their transposes if its last axis then stays last. The labels
 * that both terms have are in the order of `lead`. */
static tg_tensor *as_matrices(const struct term *term, const struct term *lead, label_set batch,
                              label_set inner, bool *ends_with_outer)
{
    label_set outer = ~(batch | inner);
    *ends_with_outer = (outer & label_bit(last_length(&term->labels))) != 0;
    struct term order = {0};
    int64_t count = add_axes(&order, lead, batch);
    int64_t rows = *ends_with_outer ? add_axes(&order, lead, inner) : add_axes(&order, term, outer);
    int64_t columns = *ends_with_outer ? add_axes(&order, term, outer) : add_axes(&order, lead, inner);
    return tgi_arrange(term, &order.labels, batch ? &TG_DIMS(count, rows, columns) : &TG_DIMS(rows, columns));
}

struct term tgi_contract(struct term a, struct term b, label_set kept)
{
    label_set shared = tgi_label_set(&a.labels) & tgi_label_set(&b.labels), batch = shared & kept,
              inner = shared & ~kept;
    a = tgi_sum_term(a, kept | shared);
    b = tgi_sum_term(b, kept | shared);
    /* The larger one is the one not to copy. */
    const struct term *lead =
        product_of(&a.shape, 0, a.shape.count) >= product_of(&b.shape, 0, b.shape.count) ? &a : &b;
    label_set all = tgi_label_set(&a.labels) | tgi_label_set(&b.labels);

    /* Matrices would be too small to be worth a product each. */
    if (!inner || (batch && all == shared)) {
        struct term product = *lead;
        add_axes(&product, lead == &a ? &b : &a, ~shared);
        product.x = tg_mul(aligned(&a, &product), aligned(&b, &product));
        return tgi_sum_term(product, kept);
    }
    bool transposes_a = false, keeps_b = false;
    tg_tensor *left = as_matrices(&a, lead, batch, inner, &transposes_a),
              *right = as_matrices(&b, lead, batch, inner, &keeps_b);
    struct term product = {tg_matmul_with(left, right, transposes_a, !keeps_b)};
    add_axes(&product, lead, batch);
    add_axes(&product, &a, ~shared);
    add_axes(&product, &b, ~shared);
    return product;
}
