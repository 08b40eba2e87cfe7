/* einsum reads its equation, and contracts the cheapest pair of terms until one is left. */
#include <math.h>

#include "ops/attrs.h"
#include "ops/matmul/contract.h"
#include "ops/promote.h"
#include "ops/registry.h"

/* Letters are labelled in ASCII's order. After them come the axes of an ellipsis, from the last one back. */
enum { LETTERS = 52, LABELS = LETTERS + TG_MAX_RANK, MOST_TERMS = 64 };

struct einsum {
    tg_attr equation;
};

static const struct attr einsum_attrs[] = {
    TYPED_ATTR(einsum, equation, ATTR_VERBATIM, .kind = TG_ATTR_TEXT, .is_required = true)};

struct equation {
    const struct call *call;
    const char *text, *next;
    int64_t lengths[LABELS]; /* 1 until another is seen */
    int sources[LABELS];     /* the inputs that they were seen in */
    label_set seen, repeated;
    int ellipsis_rank;
    tg_dims result;
};

static tg_status fail_equation(const struct equation *e, const char *problem)
{
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'equation' %s, but got '%s'", e->call->who, problem, e->text);
}

static int label_of(char letter)
{
    return letter >= 'A' && letter <= 'Z'   ? letter - 'A'
           : letter >= 'a' && letter <= 'z' ? letter - 'a' + 26
                                            : -1;
}

/* Reads letters and at most one ellipsis, whose place is left at -1 if there is none. */
static tg_status read_subscripts(struct equation *e, tg_dims *labels, int *ellipsis)
{
    *labels = TG_NO_DIMS;
    *ellipsis = -1;
    for (; *e->next && *e->next != ',' && strncmp(e->next, "->", 2) != 0; e->next++) {
        if (*e->next == ' ') continue;
        if (*ellipsis < 0 && strncmp(e->next, "...", 3) == 0) {
            *ellipsis = labels->count;
            e->next += 2;
        } else if (label_of(*e->next) < 0) {
            return fail_equation(e, "must have letters and at most one '...' for each tensor");
        } else if (labels->count == TG_MAX_RANK) {
            return fail_equation(e, "must not have more letters for a tensor than it can have axes");
        } else {
            labels->at[labels->count++] = label_of(*e->next);
        }
    }
    return TG_OK;
}

static void expand_ellipsis(tg_dims *labels, int place, int rank)
{
    for (int i = 0; i < rank; i++) tgi_insert_axis(labels, place, LETTERS + i);
}

static tg_status fail_lengths(const struct equation *e, int first, int second, int axis)
{
    return tg_fail(
        TG_ERROR_SHAPE,
        "%s: in '%s', axis %d of input %d, which has shape %s, does not fit input %d, which has shape %s",
        e->call->who, e->text, axis, second, DIMS_TEXT(&e->call->in[second]->shape), first,
        DIMS_TEXT(&e->call->in[first]->shape));
}

/* A length of 1 broadcasts against other inputs, but not along a diagonal. */
static tg_status note_lengths(struct equation *e, int index, const tg_dims *labels)
{
    const tg_dims *shape = &e->call->in[index]->shape;
    for (int axis = 0; axis < shape->count; axis++) {
        int64_t length = shape->at[axis], label = labels->at[axis];
        for (int earlier = 0; earlier < axis; earlier++)
            if (labels->at[earlier] == label && shape->at[earlier] != length)
                return fail_lengths(e, index, index, axis);
        if (e->lengths[label] == 1) {
            e->lengths[label] = length;
            e->sources[label] = index;
        }
        if (length != 1 && length != e->lengths[label]) return fail_lengths(e, e->sources[label], index, axis);
        e->repeated |= e->seen & label_bit(label);
        e->seen |= label_bit(label);
    }
    return TG_OK;
}

static tg_status read_input(struct equation *e, int index, tg_dims *labels)
{
    const tg_dims *shape = &e->call->in[index]->shape;
    int ellipsis = 0;
    if (read_subscripts(e, labels, &ellipsis)) return tg_error();
    if ((*e->next == ',') != (index < e->call->count - 1))
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'equation' must have a term for each of the %d inputs, but got '%s'", e->call->who,
                       e->call->count, e->text);
    e->next += *e->next == ',';
    int rank = shape->count - labels->count;
    if (rank < 0 || (rank > 0 && ellipsis < 0))
        return tg_fail(TG_ERROR_SHAPE, "%s: '%s' names %d axes of input %d, but that has shape %s",
                       e->call->who, e->text, labels->count, index, DIMS_TEXT(shape));
    expand_ellipsis(labels, ellipsis, rank);
    if (rank > e->ellipsis_rank) e->ellipsis_rank = rank;
    return note_lengths(e, index, labels);
}

static tg_status fail_rank(const struct equation *e)
{
    return tg_fail(TG_ERROR_SHAPE, "%s: '%s' needs a tensor of more than %d axes", e->call->who, e->text,
                   TG_MAX_RANK);
}

/* Without an arrow, it has the ellipsis and then the letters that appear once, in order. */
static tg_status read_result(struct equation *e)
{
    tg_dims *labels = &e->result;
    int ellipsis = 0;
    if (*e->next) {
        e->next += 2;
        if (read_subscripts(e, labels, &ellipsis)) return tg_error();
        label_set set = tgi_label_set(labels);
        if (*e->next || (set & ~e->seen) || __builtin_popcountll(set) < labels->count)
            return fail_equation(e,
                                 "must end in one result, with letters of the inputs and none of them twice");
    } else {
        for (int label = 0; label < LETTERS; label++) {
            if (!(e->seen & ~e->repeated & label_bit(label))) continue;
            if (labels->count == TG_MAX_RANK) return fail_rank(e);
            labels->at[labels->count++] = label;
        }
    }
    if (ellipsis < 0) return TG_OK;
    if (labels->count + e->ellipsis_rank > TG_MAX_RANK) return fail_rank(e);
    expand_ellipsis(labels, ellipsis, e->ellipsis_rank);
    return TG_OK;
}

static double size_over(const struct equation *e, label_set set)
{
    double size = 1;
    for (; set; set &= set - 1) size *= (double)e->lengths[__builtin_ctzll(set)];
    return size;
}

struct pair {
    int first, second;
    label_set kept;
    double cost;
};

/* The labels that the result, or a term other than these, still needs. */
static label_set needed_besides(const struct equation *e, const struct term *terms, int count, int first,
                                int second)
{
    label_set needed = tgi_label_set(&e->result);
    for (int i = 0; i < count; i++)
        if (i != first && i != second) needed |= tgi_label_set(&terms[i].labels);
    return needed;
}

/* Its cost is infinite if every product has too many axes. */
static struct pair cheapest_pair(const struct equation *e, const struct term *terms, int count)
{
    enum { PRODUCTS_PER_ELEMENT = 32 }; /* that take as long as storing one */
    struct pair best = {.cost = HUGE_VAL};
    for (int first = 0; first < count; first++) {
        for (int second = first + 1; second < count; second++) {
            label_set a = tgi_label_set(&terms[first].labels), b = tgi_label_set(&terms[second].labels);
            label_set kept = (a | b) & needed_besides(e, terms, count, first, second);
            double cost = size_over(e, a | b) + PRODUCTS_PER_ELEMENT * size_over(e, kept);
            /* An outer product may be cheap, but it leaves no less to do. */
            if (!(a & b) && a && b) cost += size_over(e, needed_besides(e, terms, count, -1, -1));
            if (cost < best.cost && __builtin_popcountll(kept) <= TG_MAX_RANK)
                best = (struct pair){first, second, kept, cost};
        }
    }
    return best;
}

static tg_tensor *contract_all(const struct equation *e, struct term *terms, int count)
{
    for (int i = 0; i < count; i++)
        terms[i] = tgi_term(e->call->inputs[i], &e->call->in[i]->shape, &terms[i].labels);
    for (int i = 0; i < count; i++) terms[i] = tgi_sum_term(terms[i], needed_besides(e, terms, count, i, i));
    label_set last = e->result.count ? label_bit(last_length(&e->result)) : 0;
    for (; count > 1; count--) {
        struct pair pair = cheapest_pair(e, terms, count);
        if (isinf(pair.cost)) {
            fail_rank(e);
            return NULL;
        }
        struct term *a = &terms[pair.first], *b = &terms[pair.second];
        *a = tgi_label_set(&a->labels) & last ? tgi_contract(*b, *a, pair.kept)
                                              : tgi_contract(*a, *b, pair.kept);
        if (!a->x) return NULL;
        *b = terms[count - 1];
    }
    tg_dims shape = e->result;
    for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = e->lengths[e->result.at[axis]];
    tg_tensor *y = tgi_arrange(terms, &e->result, &shape);
    return contains(e->call->inputs, e->call->count, y) ? tg_clone(y) : y;
}

static tg_tensor *einsum_compose(const struct call *call)
{
    const char *text = ((const struct einsum *)call->attrs)->equation.as.text;
    if (!is_given(text, call->who, "equation")) return NULL;
    if (call->count > MOST_TERMS)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: takes at most %d inputs, but got %d", call->who,
                             MOST_TERMS, call->count);
    struct term *terms = tgi_alloc((size_t)call->count, sizeof *terms, call->who);
    if (!terms) return NULL;
    struct equation e = {call, text, text};
    for (int label = 0; label < LABELS; label++) e.lengths[label] = 1;
    tg_status status = TG_OK;
    for (int i = 0; i < call->count && !status; i++) status = read_input(&e, i, &terms[i].labels);
    tg_tensor *y = status || read_result(&e) ? NULL : contract_all(&e, terms, call->count);
    tgi_free(terms);
    return y;
}

static const struct op einsum_op = {"einsum",
                                    "sums of products, in NumPy's notation",
                                    INPUTS({"xs", DIFFERENTIABLE_DTYPES, INPUT_REPEATS}),
                                    ATTRS(einsum, einsum_attrs),
                                    .flags = OP_IS_OPEN,
                                    COMPUTES_IN(REAL_DTYPES | COMPLEX_DTYPES),
                                    .compose = einsum_compose};

const struct op *const tgi_einsum_ops[] = {&einsum_op, NULL};

tg_tensor *tg_einsum(const char *equation, tg_tensor *const *xs, int count)
{
    return tgi_run_on_list(&einsum_op, xs, count, &(struct einsum){tg_text_attr("equation", equation)});
}
