/* Picking one class from each row, and spreading a number back to it, are each the other's gradient. */
#include "ops/layers/classes.h"

#include "ops/data/convert.h"
#include "ops/indexing/indexing.h"

struct classes {
    int64_t count;
    bool spreads;
};

static tg_status classes_shape(struct call *call)
{
    const struct classes *classes = call->attrs;
    tg_dims *shape = &call->out->shape;
    *shape = call->in[1]->shape;
    if (classes->spreads) tgi_insert_axis(shape, shape->count, classes->count);
    return TG_OK;
}

static tg_status classes_check(const struct call *call)
{
    return tgi_check_indices(call, 1, ((const struct classes *)call->attrs)->count);
}

static tg_status classes_kernel(const struct call *call)
{
    const struct classes classes = *(const struct classes *)call->attrs;
    const struct value labels = *call->in[1];
    const void *from = call->in[0]->data;
    void *to = call->out->data;
    bool is_float32 = call->out->dtype == TG_FLOAT32;
    if (classes.spreads) memset(to, 0, bytes_of(call->out));
    for (int64_t row = 0; row < labels.size; row++) {
        int64_t place = row * classes.count + whole_at(labels.data, row, labels.dtype);
        int64_t source = classes.spreads ? row : place, target = classes.spreads ? place : row;
        if (is_float32)
            ((float *)to)[target] = -((const float *)from)[source];
        else
            ((double *)to)[target] = -((const double *)from)[source];
    }
    return TG_OK;
}

static void classes_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct classes *classes = node->attrs;
    if (node->wanted[0])
        dx[0] = tgi_run(node->op, (tg_tensor *[]){dy, node->inputs[1]}, 2,
                        &(struct classes){classes->count, !classes->spreads});
}

const struct op tgi_classes_op = {"negated_at_labels",
                                  INPUTS({"logits", REAL_DTYPES, 0}, {"labels", INTEGER_DTYPES, INPUT_SAVED}),
                                  .attrs_size = sizeof(struct classes),
                                  .shape = classes_shape,
                                  .check = classes_check,
                                  .kernel = classes_kernel,
                                  .gradient = classes_gradient};

tg_tensor *tgi_negated_at_labels(tg_tensor *x, tg_tensor *labels)
{
    if (!x) return NULL;
    return tgi_run(&tgi_classes_op, (tg_tensor *[]){x, labels}, 2,
                   &(struct classes){last_length(&value_at(x)->shape), false});
}
