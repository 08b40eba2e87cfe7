#include "runtime/op/op.h"

#include "runtime/platform/float_mode.h"
#include "runtime/tensors/slots.h"

void tg_set_debug_numerics(bool on) { tgi_thread()->checks_numerics = on; }

tg_status tgi_check_numerics(const struct value *made, enum finiteness went_in, const char *place,
                             const char *op)
{
    enum finiteness came_out = tgi_finiteness(made);
    if (came_out <= went_in) return TG_OK;
    return tg_fail(TG_ERROR_NUMERIC, "%s'%s' made %s in a tensor of shape %s", place, op,
                   came_out == HAS_NAN ? "a NaN" : "an infinity", DIMS_TEXT(&made->shape));
}

/* Only what the user called is checked: the ops inside a formula may pass through infinity on purpose. */
static inline bool checks_numerics(const struct thread *thread)
{
    return thread->checks_numerics && thread->op_depth == 0;
}

COLD static tg_status check_result(const struct call *call, const struct value *result)
{
    enum finiteness went_in = ALL_FINITE;
    for (int i = 0; i < call->count; i++) {
        enum finiteness input = call->in[i] ? tgi_finiteness(call->in[i]) : ALL_FINITE;
        if (input > went_in) went_in = input;
    }
    return tgi_check_numerics(result, went_in, "", call->who);
}

tg_status tgi_fail_shape(const struct call *call, const char *problem, int input)
{
    return tg_fail(TG_ERROR_SHAPE, "%s: %s, but '%s' has shape %s", call->who, problem,
                   input_at(call->op, input)->name, DIMS_TEXT(&call->in[input]->shape));
}

tg_status tgi_fail_shapes(const struct call *call, const char *problem, int first, int second)
{
    return tg_fail(TG_ERROR_SHAPE, "%s: %s, but '%s' has shape %s and '%s' has shape %s", call->who, problem,
                   input_at(call->op, first)->name, DIMS_TEXT(&call->in[first]->shape),
                   input_at(call->op, second)->name, DIMS_TEXT(&call->in[second]->shape));
}

tg_status tgi_equal_shapes(struct call *call)
{
    return same_shape(&call->in[0]->shape, &call->in[1]->shape)
               ? TG_OK
               : tgi_fail_shapes(call, "the shapes must be equal", 0, 1);
}

tg_status tgi_share_first_input(struct call *call)
{
    call->view_start = 0;
    return TG_OK;
}

void tgi_pass_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    if (node->wanted[0]) dx[0] = dy;
}

void tgi_zero_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    (void)node;
    (void)dy;
    (void)dx;
}

struct value *tgi_new_memo(const struct call *call, const tg_dims *shape)
{
    if (*call->memo) return &(*call->memo)->value;
    struct memo *memo = *call->memo = tgi_alloc(1, sizeof *memo, call->who);
    if (!memo) return NULL;
    *memo = (struct memo){{.id = new_id(call->thread),
                           .size = product_of(shape, 0, shape->count),
                           .dtype = call->out->dtype,
                           .shape = *shape},
                          SIZE_MAX};
    return allocate_value(call->thread, &memo->value, call->who) ? NULL : &memo->value;
}

tg_tensor *tgi_memoized(const struct node *node, tg_tensor *(*make)(const struct node *node))
{
    struct thread *thread = tgi_thread();
    struct memo *memo = *node->memo;
    /* A recorded pass needs to know how the memo depends on the inputs, and a failed one may have lost that. */
    if (memo && !watcher_needs(thread, NEEDS_DERIVATIVES) &&
        (!thread->tape.is_recording || thread->tape.hooks->has_record(thread, memo->record, memo->value.id)))
        return tgi_handle_to(thread, &memo->value, node->who);

    tg_tensor *made = make(node);
    if (!made || made == TG_NO_TENSOR || !thread->tape.is_recording) return made;
    if (memo)
        release_value(thread, &memo->value);
    else if (!(memo = *node->memo = tgi_alloc(1, sizeof *memo, node->who)))
        return NULL;
    hold_value(&memo->value, value_at(made));
    memo->record = thread->tape.length - 1;
    return made;
}

ALWAYS_INLINE tg_status describe_result(struct call *call)
{
    struct value *out = call->out;
    *out = *call->in[0]; // NOLINT(clang-analyzer-core.NullDereference): no first input is optional
    out->buffer = NULL;
    out->is_weak = false;
    if (call->op->shape && call->op->shape(call)) return tg_error();
    if (call->op->shape && !same_shape(&out->shape, &call->in[0]->shape) &&
        tgi_check_shape(&out->shape, call->who, &out->size))
        return tg_error();
    return call->op->check ? call->op->check(call) : TG_OK;
}

/* Takes over the hold on the new value. */
static inline tg_tensor *replace_first_input(const struct call *call, const struct value *value)
{
    struct value *target = value_at(call->inputs[0]);
    struct block *old = target->buffer;
    *target = *value;
    release_buffer(call->thread->heap, old);
    return tell(call->thread, REPLACED_VALUE, call->who, call->inputs[0]) ? NULL : call->inputs[0];
}

static inline struct formula begin_formula(struct thread *thread, const char *who)
{
    struct formula formula = {thread->tape.length, thread->who};
    if (!thread->who) thread->who = who;
    begin_scope(thread);
    return formula;
}

static inline void leave_formula(struct thread *thread, struct formula formula, bool has_failed)
{
    thread->who = formula.outer_who;
    if (has_failed) forget_records_since(thread, formula.tape_length);
}

struct formula tgi_begin_formula(const char *who) { return begin_formula(tgi_thread(), who); }

tg_status tgi_end_formula(struct formula formula, tg_tensor **results, int count)
{
    struct thread *thread = tgi_thread();
    leave_formula(thread, formula, contains(results, count, NULL));
    return tgi_end_scope_with_all(thread, results, count);
}

tg_tensor *tgi_run_formula(struct call *call, tg_tensor *(*formula)(const struct call *call))
{
    struct thread *thread = call->thread;
    struct formula begun = begin_formula(thread, call->who);
    thread->op_depth++;
    tg_tensor *result = formula(call);
    thread->op_depth--;

    if (result && checks_numerics(thread) && check_result(call, value_at(result))) result = NULL;
    if (result && call->is_in_place) {
        hold_buffer(value_at(result)->buffer);
        result = replace_first_input(call, value_at(result));
    }
    leave_formula(thread, begun, !result);
    return tgi_end_scope_with(thread, result);
}

NEVER_INLINE static bool can_overwrite_first_input(const struct call *call)
{
    const struct value *old = call->in[0];
    if (!is_writable(old) || bytes_of(old) != bytes_of(call->out) || checks_numerics(call->thread) ||
        watcher_needs(call->thread, NEEDS_INPUTS))
        return false;
    for (int i = 0; call->thread->tape.is_recording && i < call->count; i++)
        if (call->in[i] == old && (input_at(call->op, i)->flags & INPUT_SAVED)) return false;
    return true;
}

ALWAYS_INLINE tg_status give_result_a_buffer(const struct call *call)
{
    const struct value *first = call->in[0];
    struct value *out = call->out;
    if (call->view_start == NOT_A_VIEW && !(call->is_in_place && can_overwrite_first_input(call)))
        return allocate_value(call->thread, out, call->who);
    out->data = element_at(first->data, max64(call->view_start, 0), first->dtype);
    out->buffer = first->buffer;
    hold_buffer(out->buffer);
    return TG_OK;
}

ALWAYS_INLINE tg_status fill_result(const struct call *call)
{
    struct value *out = call->out;
    if (call->view_start != NOT_A_VIEW || out->size == 0) return TG_OK;
    struct host_floats host = hide_exceptions();
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): an op with no kernel always gives a view
    tg_status status = call->op->kernel(call);
    restore_floats(host);
    if (status) return tg_error();
    if (out->dtype == TG_STRING) return tgi_copy_elements(call->thread, out, call->who);
    return checks_numerics(call->thread) ? check_result(call, out) : TG_OK;
}

COLD static tg_status give_up(const struct call *call, size_t tape_length)
{
    forget_records_since(call->thread, tape_length);
    release_value(call->thread, call->out);
    tell(call->thread, HAS_FAILED, call->who, NULL);
    return tg_error();
}

/* Whatever can run out of memory comes before the kernel, which may overwrite its input. Quantized results
 * are recorded so that a gradient through them is an error, not silently cut. */
ALWAYS_INLINE tg_status compute(struct call *call)
{
    struct thread *thread = call->thread;
    size_t tape_length = thread->tape.length;
    if (describe_result(call) || give_result_a_buffer(call)) return give_up(call, tape_length);
    call->out->id = new_id(thread);

    bool is_recorded =
        thread->tape.is_recording && dtype_in(call->out->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
    if ((is_recorded && thread->tape.hooks->record(thread, call)) || fill_result(call) ||
        (thread->watcher && tgi_tell_watchers(thread, &(struct event){RAN_OP, call->who, .call = call})))
        return give_up(call, tape_length);
    return TG_OK;
}

ALWAYS_INLINE tg_tensor *run_into_new_tensor(struct call *call)
{
    struct thread *thread = call->thread;
    struct slot *slot = reserve_slot(thread, call->who);
    if (!slot) return NULL;
    call->out = &slot->value;
    if (compute(call) == TG_OK) return publish_slot(thread, slot);
    give_back_slot(thread, slot);
    return NULL;
}

tg_tensor *tgi_run_unadapted(struct call *call)
{
    if (!call->op->compose && !call->is_in_place) return run_into_new_tensor(call);
    struct value result;
    call->out = &result;
    tg_tensor *y = NULL;
    if (!call->op->compose)
        y = tell(call->thread, USES_TENSOR, call->who, *call->inputs) || compute(call)
                ? NULL
                : replace_first_input(call, &result);
    else if (describe_result(call) == TG_OK)
        y = tgi_run_formula(call, call->op->compose);
    call->out = NULL;
    return y;
}

/* A NULL input stands for an earlier failure, which comes before any other. */
COLD static void refuse_input(const struct call *call, int index)
{
    const struct input *input = input_at(call->op, index);
    if (tg_error() && contains(call->inputs, call->count, NULL)) return;
    if (!call->inputs[index] && index > 0 && (input->flags & INPUT_OPTIONAL)) {
        tgi_fail_null_optional(call->who, input->name);
        return;
    }
    const struct value *value = value_of(call->inputs[index], call->who, input->name);
    if (value) tgi_check_tensor_dtype(value->dtype, input->dtypes, call->who, input->name);
}

/* Finds the inputs' values and checks their dtypes. Returns the set of those that promote, or 0 on failure. */
ALWAYS_INLINE dtype_set resolve_inputs(const struct call *call, const struct value **values, int count)
{
    dtype_set promoted = TG_DTYPE_BIT(TG_NO_DTYPE);
    for (int i = 0; i < count; i++) {
        const struct input *input = i == 0 ? call->op->inputs : input_at(call->op, i);
        values[i] = NULL;
        if (i > 0 && call->inputs[i] == TG_NO_TENSOR && (input->flags & INPUT_OPTIONAL)) continue;
        const struct slot *slot = live_slot(call->inputs[i]);
        if (!slot || !(input->dtypes & TG_DTYPE_BIT(slot->value.dtype))) {
            refuse_input(call, i);
            return 0;
        }
        const struct value *value = values[i] = &slot->value;
        if (is_promoted(input, value)) promoted |= TG_DTYPE_BIT(value->dtype);
    }
    return promoted;
}

/* `values` has room for the inputs'. */
ALWAYS_INLINE tg_tensor *run_with(const struct op *op, tg_tensor *const *inputs, const struct value **values,
                                  int count, void *attrs, bool is_in_place)
{
    struct thread *thread = tgi_thread();
    struct call call = {.op = op,
                        .who = thread->who ? thread->who : op->name,
                        .thread = thread,
                        .inputs = inputs,
                        .in = values,
                        .count = count,
                        .attrs = attrs,
                        .view_start = NOT_A_VIEW,
                        .is_in_place = is_in_place};
    dtype_set dtypes = resolve_inputs(&call, values, count);
    if (!dtypes) return NULL;
    dtypes &= ALL_DTYPES;
    bool is_native = !(dtypes & (dtypes - 1)) && !(dtypes & ~op->native_dtypes);
    if (!is_native && op->adapt) return op->adapt(&call);
    return op->compose || is_in_place ? tgi_run_unadapted(&call) : run_into_new_tensor(&call);
}

static tg_tensor *run(const struct op *op, tg_tensor *const *inputs, int count, void *attrs, bool is_in_place)
{
    const struct value *few[MOST_INPUTS];
    const struct value **values =
        count <= COUNT(few) ? few : tgi_alloc((size_t)count, sizeof(void *), op->name);
    tg_tensor *result = values ? run_with(op, inputs, values, count, attrs, is_in_place) : NULL;
    if (values != few) tgi_free(values);
    return result;
}

/* The commonest case, compiled without the loops. */
NEVER_INLINE static tg_tensor *run_on_one(const struct op *op, tg_tensor *const *input, void *attrs)
{
    const struct value *value = NULL;
    return run_with(op, input, &value, 1, attrs, false);
}

tg_tensor *tgi_run(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    return count == 1 ? run_on_one(op, inputs, attrs) : run(op, inputs, count, attrs, false);
}

tg_tensor *tgi_run_on_list(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    if (count < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: takes at least one input, but got %d", op->name, count);
    return is_given(inputs, op->name, op->inputs[0].name) ? run(op, inputs, count, attrs, false) : NULL;
}

tg_tensor *tgi_run_in_place(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    return run(op, inputs, count, attrs, true);
}

static const struct op rename_op = {"rename", INPUTS({"x", ALL_DTYPES, 0}), .shape = tgi_share_first_input};

tg_status tgi_rename_watched(struct thread *thread, tg_tensor *x)
{
    set_pauses(thread, thread->tape.pauses + 1);
    tg_tensor *renamed = tgi_run_in_place(&rename_op, &x, 1, NULL);
    set_pauses(thread, thread->tape.pauses - 1);
    return status_of(renamed);
}
