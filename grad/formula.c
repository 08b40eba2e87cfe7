/* The gradients of fused ops. */
#include "grad/backward.h"
#include "ops/attrs.h"
#include "ops/fused.h"

/* A backward op's formula reads neither the result nor the memo. */
static inline bool is_wanted(const struct node *node, int input)
{
    return node->wanted[input] &&
           !(node->op->formula == tgi_backward_formula && (input == RESULT || input == MEMO));
}

void tgi_gradient_of_formula(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    tg_tensor *inputs[MOST_OPERANDS], *xs[MOST_OPERANDS], *gradients[MOST_OPERANDS];
    const struct value *values[MOST_OPERANDS];
    int wanted = 0, seeds = 0, count = node->op->memo ? 1 : node->result_count;
    for (int i = 0; i < node->count; i++) {
        /* Clones keep apart the gradients of a tensor that is given twice. */
        inputs[i] = is_wanted(node, i) ? (xs[wanted++] = tg_clone(node->inputs[i])) : node->inputs[i];
        values[i] = is_there(&node->in[i]) ? &node->in[i] : NULL;
    }
    if (wanted == 0) return;
    union any_attrs attrs;
    if (node->attrs) memcpy(&attrs, node->attrs, node->op->attrs_size);
    struct value out[MOST_INPUTS];
    tg_tensor *results[MOST_INPUTS], *ys[MOST_INPUTS], *dys[MOST_INPUTS];
    for (int i = 0; i < count; i++)
        out[i] = node->out[i], results[i] = node->dys[i] == TG_NO_TENSOR ? TG_NO_TENSOR : NULL;
    struct call call = {node->op,    node->who, tgi_thread(), inputs, values,
                        node->count, &attrs,    out,          count,  results};

    tg_tape_begin();
    bool has_run = !contains(xs, wanted, NULL) && tgi_run_formula(&call, node->op->formula);
    for (int i = 0; i < count; i++)
        if (node->dys[i] != TG_NO_TENSOR) ys[seeds] = has_run ? results[i] : NULL, dys[seeds++] = node->dys[i];
    tgi_backward(call.thread,
                 &(struct backward_request){node->who, ys, dys, seeds, xs, wanted, gradients,
                                            TG_UNCONNECTED_NO_TENSOR, .ends_tape = true, .is_in_rule = true});
    for (int i = 0, next = 0; i < node->count; i++)
        if (is_wanted(node, i)) dx[i] = gradients[next++];
}

void tgi_gradient_by_backward(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (dy == TG_NO_TENSOR) return;
    if (node->out->size == 0 || (node->op->memo && (node->result_count == 1 || !is_there(&node->out[1])))) {
        tgi_gradient_of_formula(node, dy, dx);
        return;
    }
    tg_tensor *operands[MOST_OPERANDS] = {dy, node->output, node->op->memo ? node->outputs[1] : TG_NO_TENSOR};
    for (int i = 0; i < node->count; i++) {
        operands[FORWARD_INPUTS + i] = node->inputs[i];
        if (node->wanted[i]) dx[i] = NULL;
    }
    union any_attrs attrs;
    if (node->attrs) memcpy(&attrs, node->attrs, node->op->attrs_size);
    tgi_run_all(node->op->backward, operands, FORWARD_INPUTS + node->count, &attrs, dx, node->count);
}

tg_status tgi_backward_shape(struct call *call)
{
    for (int i = 0; i < call->result_count; i++)
        if (call->in[FORWARD_INPUTS + i]) describe_like(&call->out[i], call->in[FORWARD_INPUTS + i]);
    for (int i = 0; i < call->result_count; i++) call->out[i].is_weak = false;
    return TG_OK;
}

/* It starts from the forward op's inputs again, so their gradients are whole, and the result and the memo get
 * none. */
tg_tensor *tgi_backward_formula(const struct call *call)
{
    int count = call->result_count;
    struct value in[MOST_INPUTS] = {0};
    tg_tensor *inputs[MOST_INPUTS], *dy = call->inputs[DY], **dx = call->results;
    bool wanted[MOST_INPUTS];
    for (int i = 0; i < count; i++) {
        if ((inputs[i] = call->inputs[FORWARD_INPUTS + i]) != TG_NO_TENSOR) in[i] = *value_at(inputs[i]);
        wanted[i] = dx[i] != TG_NO_TENSOR;
    }
    tgi_gradient_of_formula(&(struct node){forward_op(call), call->who, call->attrs, count, 1, in, call->in[DY],
                                           inputs, .dys = &dy, .wanted = wanted},
                            dy, dx);
    for (int i = 0; i < count; i++)
        if (wanted[i] && dx[i] == TG_NO_TENSOR) dx[i] = tg_zeros(in[i].dtype, in[i].shape);
    return *dx;
}
