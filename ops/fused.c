#include "ops/fused.h"

#include "ops/attrs.h"

void tgi_gradient_of_formula(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *inputs[MOST_INPUTS], *xs[MOST_INPUTS], *gradients[MOST_INPUTS];
    const struct value *values[MOST_INPUTS];
    int wanted = 0;
    for (int i = 0; i < node->count; i++) {
        /* Clones keep apart the gradients of a tensor that is given twice. */
        inputs[i] = node->wanted[i] ? (xs[wanted++] = tg_clone(node->inputs[i])) : node->inputs[i];
        values[i] = node->in[i].id ? &node->in[i] : NULL;
    }
    union any_attrs attrs;
    if (node->op->attrs_size) memcpy(&attrs, node->attrs, node->op->attrs_size);
    struct value out = *node->out;
    struct call call = {node->op, node->who, tgi_thread(), inputs, values, node->count, &attrs, &out};

    tg_tape_begin();
    tg_tensor *y = contains(xs, wanted, NULL) ? NULL : tgi_run_formula(&call, node->op->formula);
    tg_backward_with(y, dy, xs, wanted, gradients, TG_UNCONNECTED_NO_TENSOR);
    for (int i = 0, next = 0; i < node->count; i++)
        if (node->wanted[i]) dx[i] = gradients[next++];
}
