/* Calling the two functions of a custom op: for the op itself, and again in a program's replay. Their operands
 * are the result, the inputs, the saved tensors (TG_NO_TENSOR for one that is the result) and the attributes'
 * texts. */
#ifndef TAPEGRAD_GRAD_CALLBACKS_H
#define TAPEGRAD_GRAD_CALLBACKS_H

#include "grad/custom.h"
#include "runtime/tensors/scope.h"

struct forward_frame {
    tg_frame frame; /* first, so that tg_frame_save can find the rest */
    const char *who;
    tg_tensor **operands; /* all but the first are outside any scope */
    size_t count, capacity;
    bool has_failed;
};

static inline struct forward_frame forward_frame_for(const struct custom *custom, tg_tensor *const *inputs,
                                                     const char *who)
{
    return (struct forward_frame){
        {inputs, custom->input_count, custom->attrs, custom->attr_count, .context = custom->context},
        .who = who};
}

static inline tg_tensor *kept(tg_tensor *x)
{
    if (x) take_out_of_scope(slot_at(x));
    return x;
}

tg_status tgi_add_operand(struct forward_frame *call, tg_tensor *x);
tg_status tgi_add_inputs(struct forward_frame *call); /* after a place for the result */
tg_tensor *tgi_call_forward(struct forward_frame *call, const struct custom *custom);
void tgi_end_forward_frame(struct forward_frame *call);

/* Leaves in gradients whatever the user's function put there, or NULL. */
void tgi_call_backward(const struct custom *custom, tg_tensor **operands, const bool *wanted, tg_tensor *dy,
                       tg_tensor **gradients);

/* For one of those that is no live tensor. Gives NULL. */
COLD tg_tensor *tgi_fail_no_gradient(const tg_tensor *gradient, int input, const char *who);

/* These tell the watchers that a function has returned, and how to call it again. custom is NULL if it failed.
 */
tg_status tgi_close_forward(const struct forward_frame *call, const struct custom *custom);
tg_status tgi_close_backward(const struct node *node, const struct value *dy, tg_tensor *const *gradients);

#endif
