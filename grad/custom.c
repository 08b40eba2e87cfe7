/* The user's forward function runs unrecorded. Then one op is recorded, whose inputs are its result, the user's
 * inputs, the tensors that it saved (TG_NO_TENSOR for one that is the result), and the attributes' texts. */
#include "grad/custom.h"

#include "grad/function.h"
#include "grad/unseen.h"
#include "ops/attrs.h"

#define TIES(name, what)                                                                         \
    {                                                                                            \
        name, INPUTS({"inputs", ALL_DTYPES, 0}), .shape = tgi_share_first_input,                 \
                                                 .gradient = tgi_refuse_unseen, .family = (what) \
    }

static const struct op outside_op =
    TIES("taken_by_forward",
         "a tensor that 'forward' takes from outside; make it one of the inputs, or use its tg_detach");
static const struct op saved_op =
    TIES("saved_by_forward", "a tensor from 'tg_frame_save'; for a higher order, let 'backward' compute it "
                             "from the frame's inputs or output");
static const struct op read_op =
    TIES("read_by_backward",
         "elements that a backward function reads; for a higher order, let 'backward' compute with ops");

/* ---- Backward ---- */

static void call_backward(const struct node *node, tg_tensor *dy, tg_tensor **gradients)
{
    struct custom custom = *(const struct custom *)node->attrs;
    tg_tensor **inputs = node->inputs + 1, **saved = inputs + custom.input_count,
              *texts = saved[custom.saved_count];
    for (int i = 0; i < custom.input_count; i++) gradients[i] = NULL;
    for (int i = 0; i < custom.saved_count; i++)
        if (saved[i] == TG_NO_TENSOR) saved[i] = node->output;
    for (int i = 0; i < custom.attr_count; i++) {
        if (custom.attrs[i].kind != TG_ATTR_TEXT) continue;
        if (!value_at(texts)->data && !tg_data(texts)) return;
        custom.attrs[i].as.text = ((const char *const *)value_at(texts)->data)[i];
    }
    tg_frame frame = {inputs,          custom.input_count, custom.attrs, custom.attr_count,
                      custom.context,  node->output,       saved,        custom.saved_count,
                      node->wanted + 1};
    FENCED fence = raise_fence(tgi_thread());
    custom.backward(&frame, dy, gradients);
}

static tg_tensor *gradient_from_user(const struct node *node, int input, tg_tensor *gradient,
                                     const struct unseen *unseen)
{
    if (gradient == TG_NO_TENSOR) return gradient;
    if (live_slot(gradient))
        return tgi_tie_unseen(&read_op, share_tensor(tgi_thread(), gradient, node->who), unseen, node->who);
    if (!gradient && tg_error() != TG_OK) return NULL;
    return tgi_fail_null(TG_ERROR_GRADIENT, "%s: 'backward' must give a gradient for input %d", node->who,
                         input);
}

static void custom_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct custom *custom = node->attrs;
    ON_EXIT(tgi_free_unseen) struct unseen unseen = tgi_new_unseen(false);
    /* The user's function may dispose what it is given, so it must not get the walk's own handle to dy. */
    tg_tensor *own = custom->backward ? tgi_handle_to(tgi_thread(), value_at(dy), node->who) : NULL;
    if (!custom->backward)
        tg_fail(TG_ERROR_GRADIENT,
                "gradient function not found for '%s', which was registered with no 'backward'", node->who);
    if (!own || tgi_open_callback(&unseen, node->who)) {
        tgi_clear_results(dx, node->count);
        return;
    }
    call_backward(node, own, dx + 1);
    tgi_close_callback(&unseen, node->who);
    for (int i = 0; i < custom->input_count; i++)
        dx[1 + i] = node->wanted[1 + i] ? gradient_from_user(node, i, dx[1 + i], &unseen) : TG_NO_TENSOR;
}

const struct op tgi_custom_op = {
    "custom",
    INPUTS({"result", ALL_DTYPES, 0}, {"inputs", ALL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}),
    ATTR_ROWS(custom, INNER_ATTR(custom, forward), INNER_ATTR(custom, backward), INNER_ATTR(custom, context),
              INNER_ATTR(custom, input_count), INNER_ATTR(custom, saved_count), INNER_ATTR(custom, attr_count),
              INNER_ATTR(custom, attrs)),
    .flags = OP_SAVES_OUTPUT | OP_IS_OPEN,
    .shape = tgi_share_first_input,
    .gradient = custom_gradient,
};

/* ---- Forward ---- */

struct forward_frame {
    tg_frame frame; /* first, so that tg_frame_save can find the rest */
    const char *who;
    struct held_values held; /* the inputs, and then what it saves */
    struct unseen unseen;
    bool has_failed;
};

static void free_frame(struct forward_frame *call)
{
    tgi_release_values(&call->held);
    tgi_free_unseen(&call->unseen);
}

static tg_status hold_tensor(struct forward_frame *call, tg_tensor *x, const char *who, const char *argument)
{
    call->has_failed = call->has_failed || !value_of(x, who, argument) ||
                       tell(tgi_thread(), USES_TENSOR, who, x) ||
                       tgi_hold_another(&call->held, value_at(x), call->who);
    return call->has_failed ? tg_error() : TG_OK;
}

tg_status tg_frame_save(tg_frame *frame, tg_tensor *x)
{
    if (!frame) return tgi_fail_missing(__func__, "frame");
    if (frame->output)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: only a forward function can save tensors", __func__);
    return hold_tensor((struct forward_frame *)frame, x, __func__, "x");
}

static tg_tensor *call_fenced(tg_forward_function *forward, tg_frame *frame)
{
    FENCED fence = raise_fence(tgi_thread());
    return forward(frame);
}

/* Gives a handle of its own. */
static tg_tensor *call_forward(struct forward_frame *call, tg_forward_function *forward)
{
    struct thread *thread = tgi_thread();
    for (int i = 0; i < call->frame.input_count; i++)
        if (hold_tensor(call, call->frame.inputs[i], call->who, "inputs") ||
            tgi_map(&call->unseen.known, value_at(call->frame.inputs[i])->id, 0, call->who))
            return NULL;
    set_pauses(thread, thread->tape.pauses + 1);
    tg_tensor *result = NULL;
    if (tgi_open_callback(&call->unseen, call->who) == TG_OK) {
        result = call_fenced(forward, &call->frame);
        tgi_close_callback(&call->unseen, call->who);
    }
    set_pauses(thread, thread->tape.pauses - 1);
    if (call->has_failed || !tgi_checked_result(result, call->who, "forward") ||
        tgi_note_taken(&call->unseen, value_at(result), call->who))
        return NULL;
    return share_tensor(thread, result, call->who);
}

/* The operands hold the result and the inputs so far. */
static tg_tensor *saved_operand(const struct value *saved, tg_tensor **operands, int input_count,
                                const char *who)
{
    struct thread *thread = tgi_thread();
    tg_tensor *result = *operands, *x = tgi_handle_to(thread, saved, who);
    for (int i = 1; i <= input_count; i++)
        if (value_at(operands[i])->id == saved->id) return x;
    if (value_at(result)->id == saved->id) return TG_NO_TENSOR;
    /* A tensor from outside must not seem to have a path to the result. */
    if (!x || rename_tensor(thread, x)) return NULL;
    *operands = x;
    x = tgi_run(&saved_op, operands, 1 + input_count, NULL);
    *operands = result;
    return x;
}

/* The tape outlives the caller's strings, so texts travel as an operand. The rest gets no stray bytes, since a
 * tracer compares them. */
static tg_tensor *take_texts(const struct custom *custom, tg_attr *attrs)
{
    const char *texts[MOST_ATTRS];
    bool has_texts = false;
    for (int i = 0; i < custom->attr_count; i++) {
        const tg_attr *given = &custom->attrs[i];
        attrs[i].name = given->name, attrs[i].kind = given->kind;
        if (given->kind == TG_ATTR_NUMBER) attrs[i].as.number = given->as.number;
        if (given->kind == TG_ATTR_DIMS) copy_dims(&attrs[i].as.dims, &given->as.dims);
        texts[i] = given->kind == TG_ATTR_TEXT ? given->as.text : "";
        has_texts |= given->kind == TG_ATTR_TEXT;
    }
    return has_texts ? tg_from_data(TG_STRING, TG_DIMS(custom->attr_count), texts) : TG_NO_TENSOR;
}

static tg_tensor *record(const struct forward_frame *call, const struct custom *custom, tg_tensor *result)
{
    struct thread *thread = tgi_thread();
    int held = (int)call->held.count, count = custom->input_count;
    SCOPED tg_tensor **operands = tgi_alloc((size_t)held + 2, sizeof(void *), call->who);
    if (!operands) return NULL;
    *operands = result;
    for (int i = 0; i < held; i++)
        if (!(operands[1 + i] = i < count ? tgi_handle_to(thread, &call->held.at[i], call->who)
                                          : saved_operand(&call->held.at[i], operands, count, call->who)))
            return NULL;
    struct custom attrs;
    memset(&attrs, 0, sizeof attrs);
    memcpy(&attrs, custom, offsetof(struct custom, attrs));
    attrs.saved_count = held - count;
    operands[1 + held] = take_texts(custom, attrs.attrs);
    if (!operands[1 + held] || rename_tensor(thread, result)) return NULL;
    return tgi_tie_unseen(&outside_op, tgi_run(&tgi_custom_op, operands, held + 2, &attrs), &call->unseen,
                          call->who);
}

tg_tensor *tgi_run_custom(const struct custom *custom, tg_tensor *const *inputs, const char *who)
{
    ON_EXIT(free_frame)
    struct forward_frame call = {
        {inputs, custom->input_count, custom->attrs, custom->attr_count, .context = custom->context},
        who,
        .unseen = tgi_new_unseen(true)};
    GUARDED formula = tgi_begin_formula(who);
    tg_tensor *result = call_forward(&call, custom->forward);
    if (result) result = record(&call, custom, result);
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
