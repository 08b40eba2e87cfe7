#include "extras/onnx/operators/operator.h"

const struct operator_row *tgi_onnx_find_operator(const char *name, int64_t opset)
{
    static const struct operator_row *const tables[] = {
        tgi_onnx_elementwise, tgi_onnx_shapes,    tgi_onnx_indexing, tgi_onnx_reductions, tgi_onnx_products,
        tgi_onnx_windows,     tgi_onnx_resizing,  tgi_onnx_norms,    tgi_onnx_recurrent,  tgi_onnx_sequences,
        tgi_onnx_attention,   tgi_onnx_quantized, tgi_onnx_random,   tgi_onnx_sampling,   tgi_onnx_signals};
    const struct operator_row *latest = NULL;
    for (int i = 0; i < COUNT(tables) && !latest; i++)
        for (const struct operator_row *row = tables[i]; row->name; row++)
            if (row->since <= opset && same_text(row->name, name)) latest = row;
    return latest;
}

tg_tensor *tgi_onnx_refuse(struct use *use, tg_status status, const char *format, ...)
{
    if (use->refusal) return NULL;
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(use->cause, sizeof use->cause, format, arguments);
    va_end(arguments);
    use->refusal = status;
    tg_fail(status, "%s", use->cause);
    return NULL;
}

/* ---- Numbers on the host ---- */

static const void *read_input(struct use *use, int input, tg_dtype dtype)
{
    const void *elements = tg_data(in_dtype(use->in[input], dtype));
    if (!elements)
        tgi_onnx_refuse(use, tg_error(), "input %d is read on the host: %s", input, tg_error_message());
    return elements;
}

struct list tgi_onnx_list(struct use *use, const char *attribute, int input)
{
    const Onnx__AttributeProto *given = attribute_of(use, attribute);
    if (given && given->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT)
        return (struct list){&given->i, 1, true};
    if (given) return (struct list){given->ints, (int64_t)given->n_ints, true};
    const int64_t *at =
        input != NO_INPUT && is_present(use->in[input]) ? read_input(use, input, TG_INT64) : NULL;
    return (struct list){at, at ? tg_size(use->in[input]) : 0, at != NULL};
}

tg_dims tgi_onnx_dims(struct use *use, const char *attribute, int input)
{
    struct list list = tgi_onnx_list(use, attribute, input);
    tg_dims dims = {0};
    if (list.count > TG_MAX_RANK)
        tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'%s' has %lld numbers, but a tensor has at most %d axes",
                        attribute, (long long)list.count, TG_MAX_RANK);
    else
        for (; dims.count < list.count; dims.count++) dims.at[dims.count] = list.at[dims.count];
    return dims;
}

tg_dims tgi_onnx_axes(struct use *use, const char *attribute, int input, int rank)
{
    tg_dims axes = tgi_onnx_dims(use, attribute, input);
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        axes.at[i] = tgi_onnx_axis(use, axes.at[i], rank);
        if (seen >> axes.at[i] & 1)
            tgi_onnx_refuse(use, TG_ERROR_SHAPE, "'%s' has axis %d twice", attribute, (int)axes.at[i]);
        seen |= 1U << axes.at[i];
    }
    return use->refusal ? TG_NO_DIMS : axes;
}

double tgi_onnx_number(struct use *use, int input, double fallback)
{
    if (!is_present(use->in[input])) return fallback;
    if (tg_size(use->in[input]) != 1)
        tgi_onnx_refuse(use, TG_ERROR_SHAPE, "input %d must have one element", input);
    const double *number = use->refusal ? NULL : read_input(use, input, TG_FLOAT64);
    return number ? *number : fallback;
}

int tgi_onnx_axis(struct use *use, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    tgi_onnx_refuse(use, TG_ERROR_SHAPE, "axis %lld is out of range for a rank of %d", (long long)axis, rank);
    return 0;
}

bool tgi_onnx_has_rank(struct use *use, int input, int least, int most)
{
    int rank = rank_of(use->in[input]);
    if (rank >= least && rank <= most) return true;
    tgi_onnx_refuse(use, TG_ERROR_SHAPE, "input %d has a rank of %d, but must have at %s %d", input, rank,
                    rank < least ? "least" : "most", rank < least ? least : most);
    return false;
}

/* ---- Layouts ---- */

tg_tensor *tgi_onnx_permute(tg_tensor *x, tg_dims perm)
{
    tg_dims shape = tg_shape(x), permuted = shape;
    if (shape.count < 0) return NULL;
    bool is_same = true;
    for (int64_t axis = 0, latest = 0; axis < shape.count; axis++) {
        permuted.at[axis] = shape.at[perm.at[axis]];
        is_same = is_same && perm.at[axis] == axis;
        if (permuted.at[axis] == 1) continue;
        if (perm.at[axis] < latest) return tg_transpose(x, perm);
        latest = perm.at[axis];
    }
    return is_same ? x : tg_reshape(x, permuted);
}

tg_tensor *tgi_onnx_move_axis(tg_tensor *x, int from, int to)
{
    tg_dims perm = {rank_of(x)};
    for (int axis = 0, next = 0; axis < perm.count; axis++) {
        next += next == from;
        perm.at[axis] = axis == to ? from : next++;
    }
    return tgi_onnx_permute(x, perm);
}
