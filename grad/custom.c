/* The user's forward function runs unrecorded. Then one op is recorded whose inputs are its result, the user's
 * inputs and the tensors that it saved. */
#include "grad/custom.h"

#include "grad/callbacks.h"
#include "runtime/tensors/scope.h"

/* The tape outlives the caller's strings, so the attributes' texts travel as the last operand. */
static tg_tensor *texts_of(const struct custom *custom)
{
    const char *texts[MOST_ATTRS];
    for (int i = 0; i < custom->attr_count; i++)
        texts[i] = custom->attrs[i].kind == TG_ATTR_TEXT ? custom->attrs[i].as.text : "";
    return custom->attr_count ? tg_from_data(TG_STRING, TG_DIMS(custom->attr_count), texts) : TG_NO_TENSOR;
}

/* These two give their first input, tied to the others. They stand where the tape did not see how a value was
 * made, so that a higher order through it is an error and not silently wrong. */
static void refuse_unseen(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)dy;
    tgi_fail_null(TG_ERROR_GRADIENT, "%s: gradient function not found for %s", node->who,
                  (const char *)node->op->family);
    tgi_clear_results(dx, node->count);
}

static const struct op saved_op = {"saved_by_forward", INPUTS({"inputs", ALL_DTYPES, 0}),
                                   .shape = tgi_share_first_input, .gradient = refuse_unseen,
                                   .family = "a tensor from 'tg_frame_save'; for a higher order, let "
                                             "'backward' compute it from the frame's inputs or output"};
static const struct op unrecorded_op = {
    "written_by_backward", INPUTS({"inputs", ALL_DTYPES, 0}), .shape = tgi_share_first_input,
    .gradient = refuse_unseen,
    .family =
        "a backward function's unrecorded result; for a higher order, let 'backward' compute it with ops"};

/* Whether a value is dy, one of the node's, or the result of an op that was recorded from `start` on. */
static bool is_on_tape(const struct node *node, const tg_tensor *dy, size_t start, uint64_t id)
{
    const struct thread *thread = tgi_thread();
    bool is_known = id == value_at(dy)->id || id == node->out->id;
    for (int i = 0; i < node->count; i++) is_known |= id == node->in[i].id;
    for (size_t index = start; index < thread->tape.length; index++)
        is_known |= thread->tape.hooks->has_record(thread, index, id);
    return is_known;
}

static tg_tensor *gradient_from_user(const struct node *node, int input, tg_tensor *gradient, tg_tensor *dy,
                                     size_t start)
{
    struct thread *thread = tgi_thread();
    const struct value *x = &node->in[1 + input];
    if (gradient == TG_NO_TENSOR && !thread->watcher) return gradient;
    if (gradient != TG_NO_TENSOR && !live_slot(gradient))
        return tgi_fail_no_gradient(gradient, input, node->who);
    if (gradient != TG_NO_TENSOR && thread->tape.is_recording &&
        !is_on_tape(node, dy, start, value_at(gradient)->id))
        return tgi_run(&unrecorded_op,
                       (tg_tensor *[]){gradient, dy, tgi_handle_to(thread, node->out, node->who)}, 3, NULL);
    /* Another time, the function may give something else than zeros or dy itself. */
    if (thread->watcher) return tg_clone(gradient == TG_NO_TENSOR ? tg_zeros(x->dtype, x->shape) : gradient);
    return tgi_handle_to(thread, value_at(gradient), node->who);
}

static void custom_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct thread *thread = tgi_thread();
    const struct custom *custom = node->attrs;
    if (!custom->backward) {
        tg_fail(TG_ERROR_GRADIENT,
                "gradient function not found for '%s', which was registered with no 'backward'", node->who);
        tgi_clear_results(dx, node->count);
        return;
    }
    /* The user's function may dispose what it is given, so it must not get the walk's own handle to dy. */
    tg_tensor **operands = node->inputs, **gradients = dx + 1;
    operands[0] = node->output;
    size_t start = thread->tape.length;
    tell(thread, OPENS_CALLBACK, node->who, NULL);
    tgi_call_backward(custom, operands, node->wanted + 1, tgi_handle_to(thread, value_at(dy), node->who),
                      gradients);
    for (int i = 0; i < custom->input_count; i++)
        gradients[i] =
            node->wanted[1 + i] ? gradient_from_user(node, i, gradients[i], dy, start) : TG_NO_TENSOR;
    if (thread->watcher && tgi_close_backward(node, value_at(dy), gradients))
        tgi_clear_results(dx, node->count);
}

static const struct op custom_op = {
    "custom",
    INPUTS({"result", ALL_DTYPES, 0}, {"inputs", ALL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}),
    .attrs_size = sizeof(struct custom),
    .flags = OP_SAVES_OUTPUT,
    .shape = tgi_share_first_input,
    .gradient = custom_gradient,
};

static tg_status tie_saved(struct forward_frame *call, size_t index, const tg_tensor *result)
{
    tg_tensor **operands = call->operands, *saved = operands[index];
    int input_count = call->frame.input_count;
    for (int i = 1; i <= input_count; i++)
        if (value_at(operands[i])->id == value_at(saved)->id) return TG_OK;

    bool is_result = value_at(saved)->id == value_at(result)->id;
    /* A tensor from outside must not seem to have a path to the result. */
    if (rename_tensor(tgi_thread(), saved)) return tg_error();
    operands[0] = saved;
    tg_tensor *tied = is_result ? TG_NO_TENSOR : kept(tgi_run(&saved_op, operands, 1 + input_count, NULL));
    operands[0] = TG_NO_TENSOR;
    if (!tied) return tg_error();
    tg_dispose(saved);
    operands[index] = tied;
    return TG_OK;
}

static tg_status forward_and_tie(struct forward_frame *call, struct custom *custom)
{
    struct thread *thread = tgi_thread();
    tg_tensor *result = tgi_call_forward(call, custom);
    if (!result) return tg_error();
    custom->saved_count = (int)call->count - 1 - custom->input_count;
    for (size_t i = 1 + (size_t)custom->input_count; i < call->count; i++)
        if (tie_saved(call, i, result)) return tg_error();
    call->operands[0] = share_tensor(thread, result, call->who);
    return call->operands[0] ? rename_tensor(thread, call->operands[0])
                             : tg_error(); /* as for a saved tensor */
}

static tg_tensor *forward_and_record(struct forward_frame *call, struct custom *custom)
{
    struct thread *thread = tgi_thread();
    if (tgi_add_inputs(call)) return NULL;
    tg_tensor *texts = texts_of(custom);
    if (!texts) return NULL;
    tell(thread, OPENS_CALLBACK, call->who, NULL);
    bool has_failed = forward_and_tie(call, custom) || tgi_add_operand(call, texts);
    for (int i = 0; i < custom->attr_count; i++)
        if (custom->attrs[i].kind == TG_ATTR_TEXT) custom->attrs[i].as.text = NULL;
    if (thread->watcher && tgi_close_forward(call, has_failed ? NULL : custom)) return NULL;
    return has_failed ? NULL : tgi_run(&custom_op, call->operands, (int)call->count, custom);
}

tg_tensor *tgi_run_custom(struct custom *custom, tg_tensor *const *inputs, const char *who)
{
    struct forward_frame call = forward_frame_for(custom, inputs, who);
    struct formula formula = tgi_begin_formula(who);
    tg_tensor *result = forward_and_record(&call, custom);
    tgi_end_forward_frame(&call);
    tgi_end_formula(formula, &result, 1);
    return result;
}

tg_tensor *tg_custom_gradient(tg_forward_function *forward, tg_backward_function *backward, void *context,
                              tg_tensor *const *inputs, int count)
{
    if (!forward || !backward) {
        tgi_fail_missing(__func__, forward ? "backward" : "forward");
        return NULL;
    }
    if (!tgi_is_array(inputs, count, __func__, "inputs")) return NULL;
    return tgi_run_custom(&(struct custom){forward, backward, context, .input_count = count, .lasts = !context},
                          inputs, __func__);
}
