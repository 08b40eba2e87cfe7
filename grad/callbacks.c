#include "grad/callbacks.h"

#include "grad/function.h"

tg_status tgi_add_operand(struct forward_frame *call, tg_tensor *x)
{
    if (call->count == call->capacity) {
        tg_tensor **operands = tgi_grow(call->operands, &call->capacity, 1, sizeof(void *), call->who);
        if (!operands) return TG_ERROR_MEMORY;
        call->operands = operands;
    }
    tg_tensor *own = x == TG_NO_TENSOR ? x : kept(share_tensor(tgi_thread(), x, call->who));
    if (own) call->operands[call->count++] = own;
    return status_of(own);
}

tg_status tgi_add_inputs(struct forward_frame *call)
{
    if (tgi_add_operand(call, TG_NO_TENSOR)) return tg_error();
    for (int i = 0; i < call->frame.input_count; i++)
        if (!value_of(call->frame.inputs[i], call->who, "inputs") ||
            tgi_add_operand(call, call->frame.inputs[i]))
            return tg_error();
    return TG_OK;
}

tg_status tg_frame_save(tg_frame *frame, tg_tensor *x)
{
    if (!frame) return tgi_fail_missing(__func__, "frame");
    if (frame->output)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: only a forward function can save tensors", __func__);
    struct forward_frame *call = (struct forward_frame *)frame;
    if (value_of(x, __func__, "x") && tgi_add_operand(call, x) == TG_OK) return TG_OK;
    call->has_failed = true;
    return tg_error();
}

tg_tensor *tgi_call_forward(struct forward_frame *call, const struct custom *custom)
{
    struct thread *thread = tgi_thread();
    set_pauses(thread, thread->tape.pauses + 1);
    struct fence outer = raise_fence(thread);
    tg_tensor *result = custom->forward(&call->frame);
    lower_fence(thread, outer);
    set_pauses(thread, thread->tape.pauses - 1);
    return call->has_failed ? NULL : tgi_checked_result(result, call->who, "forward");
}

void tgi_end_forward_frame(struct forward_frame *call)
{
    for (size_t i = 1; i < call->count; i++) tg_dispose(call->operands[i]);
    tgi_free(call->operands);
}

static inline int operand_count(const struct custom *custom)
{
    return 2 + custom->input_count + custom->saved_count;
}

static struct custom with_texts(const struct custom *custom, const tg_tensor *texts)
{
    struct custom whole = *custom;
    for (int i = 0; i < whole.attr_count; i++)
        if (whole.attrs[i].kind == TG_ATTR_TEXT)
            whole.attrs[i].as.text = ((const char *const *)value_at(texts)->data)[i];
    return whole;
}

void tgi_call_backward(const struct custom *custom, tg_tensor **operands, const bool *wanted, tg_tensor *dy,
                       tg_tensor **gradients)
{
    struct thread *thread = tgi_thread();
    struct custom whole = with_texts(custom, operands[operand_count(custom) - 1]);
    tg_tensor **saved = operands + 1 + custom->input_count;
    for (int i = 0; i < custom->input_count; i++) gradients[i] = NULL;
    for (int i = 0; i < custom->saved_count; i++)
        if (saved[i] == TG_NO_TENSOR) saved[i] = operands[0];
    tg_frame frame = {operands + 1,    custom->input_count, whole.attrs, custom->attr_count,
                      custom->context, operands[0],         saved,       custom->saved_count,
                      wanted};
    struct fence outer = raise_fence(thread);
    if (dy) custom->backward(&frame, dy, gradients);
    lower_fence(thread, outer);
}

tg_tensor *tgi_fail_no_gradient(const tg_tensor *gradient, int input, const char *who)
{
    if (!gradient && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_GRADIENT, "%s: 'backward' must give a gradient for input %d", who, input);
}

/* ---- In a replay ---- */

static tg_status copy_out(struct value *to, const tg_tensor *x, const char *who)
{
    const struct value *from = value_at(x);
    if (from->dtype != to->dtype || !same_shape(&from->shape, &to->shape))
        return tg_fail(TG_ERROR_SHAPE,
                       "%s: gave %s%s, but %s%s when the program was captured; move it out of 'f'", who,
                       tg_dtype_name(from->dtype), DIMS_TEXT(&from->shape), tg_dtype_name(to->dtype),
                       DIMS_TEXT(&to->shape));
    memcpy(to->data, from->data, bytes_of(to));
    return TG_OK;
}

/* The action's inputs are the op's and the texts. Its results are the operands but for the texts. */
static tg_status forward_again(const struct action *action, tg_tensor **inputs)
{
    struct custom custom = with_texts(action->attrs, inputs[action->count - 1]);
    struct forward_frame call = forward_frame_for(&custom, inputs, action->who);
    tg_tensor *result = tgi_add_inputs(&call) ? NULL : tgi_call_forward(&call, &custom);
    tg_status status = status_of(result);
    if (result && call.count != (size_t)action->out_count)
        status = tg_fail(
            TG_ERROR_ARGUMENT,
            "%s: saved another number of tensors than when the program was captured; move it out of 'f'",
            action->who);
    for (int i = 0; status == TG_OK && i < action->out_count; i++)
        if (action->out[i]) status = copy_out(action->out[i], i == 0 ? result : call.operands[i], action->who);
    tgi_end_forward_frame(&call);
    return status;
}

/* The action's inputs are the operands and dy, and its results the wanted gradients. */
static tg_status backward_again(const struct action *action, tg_tensor **operands)
{
    tg_tensor **gradients = operands + action->count;
    bool *wanted = (bool *)(gradients + action->out_count);
    for (int i = 0; i < action->out_count; i++) wanted[i] = action->out[i] != NULL;
    tgi_call_backward(action->attrs, operands, wanted, operands[action->count - 1], gradients);
    for (int i = 0; i < action->out_count; i++) {
        struct value *out = action->out[i];
        if (!out) continue;
        if (gradients[i] == TG_NO_TENSOR)
            memset(out->data, 0, bytes_of(out));
        else if (live_slot(gradients[i]) ? copy_out(out, gradients[i], action->who)
                                         : status_of(tgi_fail_no_gradient(gradients[i], i, action->who)))
            return tg_error();
    }
    return TG_OK;
}

/* Gives `call` a tensor for each input, with room for two pointers for each result after them. */
static tg_status call_with_tensors(const struct action *action,
                                   tg_status (*call)(const struct action *, tg_tensor **))
{
    struct thread *thread = tgi_thread();
    tg_tensor **tensors =
        tgi_alloc((size_t)action->count + 2 * (size_t)action->out_count, sizeof(void *), action->who);
    if (!tensors) return TG_ERROR_MEMORY;
    begin_scope(thread);
    for (int i = 0; i < action->count; i++) tensors[i] = tgi_tensor_of(thread, action->in[i], action->who);
    tg_status status = contains(tensors, action->count, NULL) ? tg_error() : call(action, tensors);
    tgi_end_scope(thread, NULL, 0);
    tgi_free(tensors);
    return status;
}

static tg_status run_forward(const struct action *action) { return call_with_tensors(action, forward_again); }
static tg_status run_backward(const struct action *action) { return call_with_tensors(action, backward_again); }

static inline struct value *value_or_null(const tg_tensor *x) { return x == TG_NO_TENSOR ? NULL : value_at(x); }

/* `values` is freed, and has been filled unless it is NULL. */
static tg_status close_callback(const struct action *action, void *values)
{
    tg_status status = tgi_tell_watchers(
        tgi_thread(), &(struct event){CLOSES_CALLBACK, action->who, .action = values ? action : NULL});
    tgi_free(values);
    return status;
}

tg_status tgi_close_forward(const struct forward_frame *call, const struct custom *custom)
{
    static const struct action_type type = {"forward", run_forward, .calls_user = true};
    struct action action = {&type, call->who, custom, sizeof *custom};
    if (!custom || !custom->lasts) return close_callback(&action, NULL);
    const struct value **in = tgi_alloc(2 * call->count, sizeof(void *), call->who);
    struct value **out = in ? (struct value **)(void *)(in + call->count) : NULL;
    for (size_t i = 0; in && i < call->count; i++) out[i] = value_or_null(call->operands[i]);
    for (int i = 0; in && i <= custom->input_count; i++)
        in[i] = out[i < custom->input_count ? 1 + i : (int)call->count - 1];
    action.in = in, action.count = custom->input_count + 1;
    action.out = out, action.out_count = (int)call->count - 1;
    return close_callback(&action, in) || !in ? tg_error() : TG_OK;
}

tg_status tgi_close_backward(const struct node *node, const struct value *dy, tg_tensor *const *gradients)
{
    static const struct action_type type = {"backward", run_backward, .calls_user = true};
    const struct custom *custom = node->attrs;
    struct action action = {&type, node->who, custom, sizeof *custom};
    if (!custom->lasts || contains(gradients, custom->input_count, NULL)) return close_callback(&action, NULL);
    const struct value **in = tgi_alloc(2 * (size_t)node->count, sizeof(void *), node->who);
    struct value **out = in ? (struct value **)(void *)(in + node->count + 1) : NULL;
    for (int i = 0; in && i <= node->count; i++)
        in[i] = i == 0 ? node->out : i == node->count ? dy : node->in[i].id ? &node->in[i] : NULL;
    for (int i = 0; in && i < custom->input_count; i++) out[i] = value_or_null(gradients[i]);
    action.in = in, action.count = node->count + 1;
    action.out = out, action.out_count = custom->input_count;
    return close_callback(&action, in) || !in ? tg_error() : TG_OK;
}
