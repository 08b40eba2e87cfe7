/* The user's forward function runs unrecorded. Then one op is recorded whose inputs are its result, the user's
 * inputs and the tensors that it saved. */
#include "grad/custom.h"

#include "grad/function.h"
#include "runtime/tensors/scope.h"

struct forward_frame {
    tg_frame frame; /* first, so that tg_frame_save can find the rest */
    const char *who;
    tg_tensor **operands; /* of the recorded op; the saved ones are outside any scope */
    size_t count, capacity;
    bool has_failed;
};

static tg_status add_operand(struct forward_frame *call, tg_tensor *x)
{
    if (call->count == call->capacity) {
        tg_tensor **operands = tgi_grow(call->operands, &call->capacity, 1, sizeof(void *), call->who);
        if (!operands) return TG_ERROR_MEMORY;
        call->operands = operands;
    }
    const struct value *value = x == TG_NO_TENSOR ? NULL : value_at(x);
    tg_tensor *own = value ? tg_keep(tgi_handle_to(tgi_thread(), value, call->who)) : x;
    if (own) call->operands[call->count++] = own;
    return status_of(own);
}

tg_status tg_frame_save(tg_frame *frame, tg_tensor *x)
{
    if (!frame) return tgi_fail_missing(__func__, "frame");
    if (frame->output)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: only a forward function can save tensors", __func__);
    struct forward_frame *call = (struct forward_frame *)frame;
    if (value_of(x, __func__, "x") && add_operand(call, x) == TG_OK) return TG_OK;
    call->has_failed = true;
    return tg_error();
}

/* The tape outlives the caller's strings, so the attributes' texts travel as the last operand. */
static tg_tensor *take_texts(struct custom *custom)
{
    const char *texts[MOST_ATTRS];
    for (int i = 0; i < custom->attr_count; i++) {
        bool is_text = custom->attrs[i].kind == TG_ATTR_TEXT;
        texts[i] = is_text ? custom->attrs[i].as.text : "";
        if (is_text) custom->attrs[i].as.text = NULL;
    }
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
    if (gradient == TG_NO_TENSOR) return gradient;
    if (live_slot(gradient) && thread->tape.is_recording &&
        !is_on_tape(node, dy, start, value_at(gradient)->id))
        return tgi_run(&unrecorded_op,
                       (tg_tensor *[]){gradient, dy, tgi_handle_to(thread, node->out, node->who)}, 3, NULL);
    if (live_slot(gradient)) return tgi_handle_to(thread, value_at(gradient), node->who);
    if (!gradient && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_GRADIENT, "%s: 'backward' must give a gradient for input %d", node->who,
                         input);
}

static void custom_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct thread *thread = tgi_thread();
    struct custom custom = *(const struct custom *)node->attrs;
    if (!custom.backward) {
        tg_fail(TG_ERROR_GRADIENT,
                "gradient function not found for '%s', which was registered with no 'backward'", node->who);
        tgi_clear_results(dx, node->count);
        return;
    }
    for (int i = 0; i < custom.attr_count; i++)
        if (custom.attrs[i].kind == TG_ATTR_TEXT)
            custom.attrs[i].as.text = ((const char *const *)node->in[node->count - 1].data)[i];

    /* The user's function may dispose what it is given, so it must not get the walk's own handle to dy. */
    tg_tensor **gradients = dx + 1, **saved = node->inputs + 1 + custom.input_count;
    for (int i = 0; i < custom.input_count; i++) gradients[i] = NULL;
    for (int i = 0; i < custom.saved_count; i++)
        if (saved[i] == TG_NO_TENSOR) saved[i] = node->output;
    tg_tensor *weights = tgi_handle_to(thread, value_at(dy), node->who);
    tg_frame frame = {node->inputs + 1, custom.input_count, custom.attrs, custom.attr_count,
                      custom.context,   node->output,       saved,        custom.saved_count,
                      node->wanted + 1};

    size_t start = thread->tape.length;
    struct fence outer = raise_fence(thread);
    if (weights) custom.backward(&frame, weights, gradients);
    lower_fence(thread, outer);
    for (int i = 0; i < custom.input_count; i++)
        if (frame.wanted[i]) gradients[i] = gradient_from_user(node, i, gradients[i], dy, start);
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
    commit_write(tgi_thread(),
                 value_at(saved)); /* a tensor from outside must not seem to have a path to the result */
    operands[0] = saved;
    tg_tensor *tied = is_result ? TG_NO_TENSOR : tg_keep(tgi_run(&saved_op, operands, 1 + input_count, NULL));
    operands[0] = TG_NO_TENSOR;
    if (!tied) return tg_error();
    tg_dispose(saved);
    operands[index] = tied;
    return TG_OK;
}

static tg_tensor *forward_and_record(struct forward_frame *call, struct custom *custom)
{
    struct thread *thread = tgi_thread();
    if (add_operand(call, TG_NO_TENSOR)) return NULL;
    for (int i = 0; i < custom->input_count; i++)
        if (!value_of(call->frame.inputs[i], call->who, "inputs") || add_operand(call, call->frame.inputs[i]))
            return NULL;

    set_pauses(thread, thread->tape.pauses + 1);
    struct fence outer = raise_fence(thread);
    tg_tensor *result = custom->forward(&call->frame);
    lower_fence(thread, outer);
    set_pauses(thread, thread->tape.pauses - 1);
    if (call->has_failed || !tgi_checked_result(result, call->who, "forward")) return NULL;

    custom->saved_count = (int)call->count - 1 - custom->input_count;
    for (size_t i = 1 + (size_t)custom->input_count; i < call->count; i++)
        if (tie_saved(call, i, result)) return NULL;
    tg_tensor *texts = take_texts(custom);
    if (!texts || add_operand(call, texts)) return NULL;
    if (!(call->operands[0] = tgi_handle_to(thread, value_at(result), call->who))) return NULL;
    commit_write(thread, value_at(call->operands[0])); /* as for a saved tensor */
    return tgi_run(&custom_op, call->operands, (int)call->count, custom);
}

tg_tensor *tgi_run_custom(struct custom *custom, tg_tensor *const *inputs, const char *who)
{
    struct forward_frame call = {
        {inputs, custom->input_count, custom->attrs, custom->attr_count, .context = custom->context},
        .who = who,
    };
    struct formula formula = tgi_begin_formula(who);
    tg_tensor *result = forward_and_record(&call, custom);
    for (size_t i = 1; i < call.count; i++) tg_dispose(call.operands[i]);
    tgi_free(call.operands);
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
    return tgi_run_custom(&(struct custom){forward, backward, context, .input_count = count}, inputs, __func__);
}
