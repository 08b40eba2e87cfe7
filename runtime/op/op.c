#include "runtime/op/op.h"

#include "runtime/tensors/slots.h"

COLD static tg_status check_result(const struct call *call, const struct value *result)
{
    enum finiteness went_in = ALL_FINITE;
    for (int i = 0; i < call->count; i++) {
        enum finiteness input = call->in[i] ? tgi_finiteness(call->in[i]) : ALL_FINITE;
        if (input > went_in) went_in = input;
    }
    return tgi_check_numerics(result, went_in, "", call->who);
}

/* ---- Formulas ---- */

static inline struct guard begin_formula(struct thread *thread, const char *who)
{
    struct guard formula = begin_guard(thread);
    if (!thread->who) thread->who = who;
    return formula;
}

struct guard tgi_begin_formula(const char *who) { return begin_formula(tgi_thread(), who); }

tg_status tgi_end_formula(struct guard formula, tg_tensor **results, int count)
{
    formula.thread->who = formula.who;
    if (contains(results, count, NULL)) forget_records_since(formula.thread, formula.tape_length);
    return tgi_end_scope_with_all(formula.thread, results, count);
}

/* Takes over the hold on the new value. */
static inline tg_tensor *replace_first_input(const struct call *call, const struct value *value)
{
    struct value *target = value_at(call->inputs[0]);
    struct block *old = target->buffer;
    *target = *value;
    release_buffer(call->thread->heap, old);
    return call->inputs[0];
}

tg_tensor *tgi_run_formula(struct call *call, tg_tensor *(*formula)(const struct call *call))
{
    struct thread *thread = call->thread;
    GUARDED begun = begin_formula(thread, call->who);
    thread->op_depth++;
    tg_tensor *result = formula(call);
    thread->op_depth--;

    if (result && result != TG_NO_TENSOR && checks_numerics(thread) && check_result(call, value_at(result)))
        result = NULL;
    if (result && call->is_in_place) {
        hold_buffer(value_at(result)->buffer);
        result = replace_first_input(call, value_at(result));
    }
    if (!result) return NULL;
    thread->who = begun.who;
    if (!call->results) return tgi_end_scope_with(thread, result);
    *call->results = result;
    return tgi_end_formula(begun, call->results, call->result_count) ? NULL : result;
}

/* ---- Kernels. `count` is the call's number of results, and a constant in the commonest case. ---- */

ALWAYS_INLINE tg_status describe_results(struct call *call, int count)
{
    static const struct value nothing;
    const struct op *op = call->op;
    const struct value *first = call->in[0] ? call->in[0] : &nothing;
    for (int i = 0; i < count; i++) {
        struct value *out = &call->out[i];
        *out =
            op->flags & OP_WRITES_INPUTS ? *call->in[i] : *first; // NOLINT(clang-analyzer-core.NullDereference)
        out->data = out->buffer = NULL;
        out->is_weak = false;
    }
    if (op->shape && op->shape(call)) return tg_error();
    if (count > 1 && op->memo) op->memo(call, &call->out[1]);
    for (int i = 0; (op->shape || count > 1) && i < count; i++) {
        struct value *out = &call->out[i];
        if (call->results && call->results[i] == TG_NO_TENSOR && (op->flags & OP_SKIPS_RESULTS))
            *out = nothing;
        else if ((first == &nothing || !same_shape(&out->shape, &first->shape)) &&
                 tgi_check_shape(&out->shape, call->who, &out->size))
            return tg_error();
    }
    return TG_OK;
}

NEVER_INLINE static bool can_overwrite_first_input(const struct call *call)
{
    const struct value *old = call->in[0];
    if (!is_writable(old) || storage_of(old) != storage_of(call->out) || checks_numerics(call->thread))
        return false;
    bool saves = call->thread->tape.is_recording || watcher_needs(call->thread, NEEDS_INPUTS);
    for (int i = 0; saves && i < call->count; i++)
        if (call->in[i] == old && (input_at(call->op, i)->flags & INPUT_SAVED)) return false;
    return true;
}

ALWAYS_INLINE tg_status give_results_buffers(const struct call *call, int count)
{
    struct thread *thread = call->thread;
    bool shares = call->view_start != NOT_A_VIEW || (call->is_in_place && can_overwrite_first_input(call));
    if (shares) {
        call->out->data = element_at(call->in[0]->data, max64(call->view_start, 0), call->in[0]->dtype);
        hold_buffer(call->out->buffer = call->in[0]->buffer);
    }
    for (int i = 0; i < count; i++) call->out[i].id = new_id(thread);
    for (int i = shares; i < count && !(call->op->flags & OP_WRITES_INPUTS); i++)
        if (is_there(&call->out[i]) && allocate_value(thread, &call->out[i], call->who)) return TG_ERROR_MEMORY;
    return TG_OK;
}

ALWAYS_INLINE tg_status fill_results(const struct call *call, int count)
{
    bool has_work = changes_state(call->op) || (call->op->flags & OP_HOLDS_SHARED); /* a loop may fail */
    for (int i = 0; i < count; i++) has_work |= call->out[i].size > 0;
    if (call->view_start != NOT_A_VIEW || !has_work) return TG_OK;
    if (run_kernel(call)) return tg_error();
    if (changes_state(call->op)) return TG_OK;
    if (call->out->dtype == TG_STRING) return tgi_copy_elements(call->thread, call->out, call->who);
    for (int i = 0; checks_numerics(call->thread) && i < (call->op->memo ? 1 : count); i++)
        if (check_result(call, &call->out[i])) return tg_error();
    return TG_OK;
}

/* A call on its way, which has failed unless it is done: its kernel may be a user's, and throw. */
struct attempt {
    const struct call *call;
    size_t tape_length;
    struct slot *slot; /* that is reserved for its result, or NULL */
    bool is_done;
};

COLD static void give_up(const struct call *call, size_t tape_length, struct slot *slot)
{
    forget_records_since(call->thread, tape_length);
    for (int i = 0; i < call->result_count; i++) release_value(call->thread, &call->out[i]);
    if (slot) give_back_slot(call->thread, slot);
    tell(call->thread, HAS_FAILED, call->who, NULL);
}

ALWAYS_INLINE void end_attempt(const struct attempt *attempt)
{
    if (!attempt->is_done) give_up(attempt->call, attempt->tape_length, attempt->slot);
}

/* The tape comes before the kernel, which may overwrite its input. Quantized results are recorded so that a
 * gradient through them is an error, not silently cut. */
ALWAYS_INLINE tg_status compute(struct call *call, int count)
{
    struct thread *thread = call->thread;
    struct tracer *tracer = thread->tracer;
    if (tracer ? tracer->describe(call)
               : (call->op->check && call->op->check(call)) || give_results_buffers(call, count))
        return tg_error();
    bool is_recorded = false;
    for (int i = 0; thread->tape.is_recording && i < count; i++)
        is_recorded |= dtype_in(call->out[i].dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
    if ((is_recorded && thread->tape.hooks->record(thread, call)) || (!tracer && fill_results(call, count)))
        return tg_error();
    return thread->watcher != (struct watcher *)tracer
               ? tgi_tell_watchers(thread, &(struct event){RAN_OP, call->who, .call = call})
               : TG_OK;
}

/* An empty result needs no kernel, which a memo that is not empty would make run. */
static inline bool wants_memo(const struct call *call)
{
    struct value memo;
    return call->op->memo && call->thread->tape.is_recording && call->result_count == 1 &&
           call->out->size > 0 && call->view_start == NOT_A_VIEW && call->op->memo(call, &memo);
}

static tg_status compute_with_memo(struct call *call)
{
    struct value *result = call->out, both[] = {*result, *result};
    call->op->memo(call, &both[1]);
    if (tgi_check_shape(&both[1].shape, call->who, &both[1].size)) return tg_error();
    call->out = both, call->result_count = 2;
    tg_status status = compute(call, 2);
    call->out = result, call->result_count = 1;
    *result = both[0];
    release_value(call->thread, &both[1]);
    return status;
}

ALWAYS_INLINE tg_status compute_one(struct call *call)
{
    if (describe_results(call, 1)) return tg_error();
    return wants_memo(call) ? compute_with_memo(call) : compute(call, 1);
}

ALWAYS_INLINE tg_tensor *run_into_new_tensor(struct call *call)
{
    struct thread *thread = call->thread;
    struct slot *slot = reserve_slot(thread, call->who);
    if (!slot) return NULL;
    ON_EXIT(end_attempt) struct attempt attempt = {call, thread->tape.length, slot};
    call->out = &slot->value;
    if (compute_one(call)) return NULL;
    attempt.is_done = true;
    return publish_slot(thread, slot);
}

static tg_tensor *run_in_place(struct call *call)
{
    struct value result;
    call->out = &result;
    ON_EXIT(end_attempt) struct attempt attempt = {call, call->thread->tape.length};
    if (compute_one(call)) return NULL;
    attempt.is_done = true;
    return replace_first_input(call, &result);
}

/* A tensor that the kernel has written takes the id under which the tape knows that result. */
static tg_status hand_out(const struct call *call, int index)
{
    struct value *out = &call->out[index];
    if (call->op->flags & OP_WRITES_INPUTS) {
        struct value *written = value_at(call->inputs[index]);
        if (call->thread->tracer || written->id > out->id) written->id = out->id;
        return TG_OK;
    }
    if (call->results[index] != TG_NO_TENSOR)
        call->results[index] = is_there(out) ? tgi_handle_to(call->thread, out, call->who) : TG_NO_TENSOR;
    release_value(call->thread, out);
    return status_of(call->results[index]);
}

static tg_tensor *run_into_results(struct call *call)
{
    int count = call->result_count;
    ON_EXIT(end_attempt) struct attempt attempt = {call, call->thread->tape.length};
    if (describe_results(call, count) || compute(call, count)) return NULL;
    int given = 0;
    while (given < count && hand_out(call, given) == TG_OK) given++;
    if ((attempt.is_done = given == count)) return call->results ? *call->results : TG_NO_TENSOR;
    while (given-- > 0) tgi_dispose(call->thread, call->results[given]);
    return NULL;
}

static tg_tensor *run_described(struct call *call)
{
    if (call->op->compose)
        return describe_results(call, call->result_count) ? NULL : tgi_run_formula(call, call->op->compose);
    return call->is_in_place ? run_in_place(call) : run_into_results(call);
}

tg_tensor *tgi_run_unadapted(struct call *call)
{
    const struct op *op = call->op;
    if (!op->compose && !call->is_in_place && !call->results && call->result_count == 1 &&
        !(op->flags & OP_WRITES_INPUTS))
        return run_into_new_tensor(call);
    struct value few[2];
    size_t count = (size_t)call->result_count;
    SCOPED struct value *many = count > COUNT(few) ? tgi_alloc(count, sizeof *many, call->who) : NULL;
    if (count > COUNT(few) && !many) return NULL;
    call->out = many ? many : few;
    tg_tensor *y = run_described(call);
    call->out = NULL;
    return y;
}

/* ---- Inputs ---- */

/* A NULL input stands for an earlier failure, which comes before any other. */
COLD static void refuse_input(const struct call *call, int index)
{
    const struct input *input = input_at(call->op, index);
    if (tg_error() && contains(call->inputs, call->count, NULL)) return;
    if (!call->inputs[index] && (input->flags & INPUT_OPTIONAL)) {
        tgi_fail_null_optional(call->who, input->name);
        return;
    }
    const struct value *value = value_of(call->inputs[index], call->who, input->name);
    if (value) tgi_check_tensor_dtype(value->dtype, input->dtypes, call->who, input->name);
}

/* Finds the inputs' values and checks their dtypes. */
ALWAYS_INLINE bool resolve_inputs(const struct call *call, const struct value **values, int count)
{
#pragma GCC unroll 2
    for (int i = 0; i < count; i++) {
        const struct input *input = i == 0 ? call->op->inputs : input_at(call->op, i);
        const struct slot *slot = live_slot(call->inputs[i]);
        values[i] = slot ? &slot->value : NULL;
        if (slot ? input->dtypes & TG_DTYPE_BIT(slot->value.dtype)
                 : call->inputs[i] == TG_NO_TENSOR && (input->flags & INPUT_OPTIONAL))
            continue;
        refuse_input(call, i);
        return false;
    }
    return true;
}

/* An op's dtypes suit it if they are one that it computes in, and not those of weak scalars alone. */
ALWAYS_INLINE bool needs_adapting(const struct call *call, int count)
{
    dtype_set dtypes = 0;
    bool are_weak = true;
    for (int i = 0; i < count; i++) {
        if (!call->in[i] || !is_promoted(i == 0 ? call->op->inputs : input_at(call->op, i), call->in[i]))
            continue;
        dtypes |= TG_DTYPE_BIT(call->in[i]->dtype);
        are_weak &= call->in[i]->is_weak;
    }
    return (dtypes & (dtypes - 1)) || (dtypes & ~call->op->native_dtypes) || (dtypes && are_weak);
}

static tg_tensor *dispatch(struct call *call)
{
    if (call->is_in_place && tell(call->thread, REPLACES_VALUE, call->who, *call->inputs)) return NULL;
    return call->op->adapt && needs_adapting(call, call->count) ? call->op->adapt(call)
                                                                : tgi_run_unadapted(call);
}

static inline struct call call_of(struct thread *thread, const struct op *op, tg_tensor *const *inputs,
                                  int count, void *attrs)
{
    return (struct call){.op = op,
                         .who = thread->who ? thread->who : op->name,
                         .thread = thread,
                         .inputs = inputs,
                         .count = count,
                         .attrs = attrs,
                         .result_count = 1,
                         .view_start = NOT_A_VIEW};
}

static tg_tensor *run(struct call *call)
{
    const struct value *few[2 * MOST_INPUTS];
    SCOPED const struct value **many =
        call->count > COUNT(few) ? tgi_alloc((size_t)call->count, sizeof(void *), call->who) : NULL;
    if (call->count > COUNT(few) && !many) return NULL;
    *few = NULL;
    call->in = many ? many : few;
    struct tracer *tracer = call->thread->tracer;
    tg_tensor *first = !resolve_inputs(call, many ? many : few, call->count) ? NULL
                       : tracer                                              ? tracer->intercept(call, dispatch)
                                                                             : dispatch(call);
    call->in = NULL;
    return first;
}

/* The commonest cases are compiled without the loops. */
ALWAYS_INLINE tg_tensor *run_on_few(struct thread *thread, const struct op *op, tg_tensor *const *inputs,
                                    int count, void *attrs)
{
    const struct value *values[2] = {0};
    struct call call = call_of(thread, op, inputs, count, attrs);
    call.in = values;
    if (!resolve_inputs(&call, values, count)) return NULL;
    if (op->adapt && needs_adapting(&call, count)) return op->adapt(&call);
    return op->compose ? tgi_run_unadapted(&call) : run_into_new_tensor(&call);
}

HOT NEVER_INLINE static tg_tensor *run_on_one(const struct op *op, tg_tensor *const *inputs, UNUSED int count,
                                              void *attrs, struct thread *thread)
{
    return run_on_few(thread, op, inputs, 1, attrs);
}

HOT NEVER_INLINE static tg_tensor *run_on_two(const struct op *op, tg_tensor *const *inputs, UNUSED int count,
                                              void *attrs, struct thread *thread)
{
    return run_on_few(thread, op, inputs, 2, attrs);
}

tg_tensor *tgi_run_in_full(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                           struct thread *thread)
{
    struct call call = call_of(thread, op, inputs, count, attrs);
    return run(&call);
}

HOT tg_tensor *tgi_run(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    struct thread *thread = own_thread();
    op_runner *runner = thread->tracer ? thread->tracer->run
                        : count == 1   ? run_on_one
                        : count == 2   ? run_on_two
                                       : tgi_run_in_full;
    return runner(op, inputs, count, attrs, thread);
}

tg_tensor *tgi_run_on_list(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    if (count < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: takes at least one input, but got %d", op->name, count);
    return is_given(inputs, op->name, op->inputs[0].name) ? tgi_run(op, inputs, count, attrs) : NULL;
}

tg_tensor *tgi_run_in_place(const struct op *op, tg_tensor *const *inputs, int count, void *attrs)
{
    struct call call = call_of(tgi_thread(), op, inputs, count, attrs);
    call.is_in_place = true;
    return run(&call);
}

tg_status tgi_run_all(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                      tg_tensor **results, int result_count)
{
    struct call call = call_of(tgi_thread(), op, inputs, count, attrs);
    call.results = results, call.result_count = result_count;
    if (result_count == 0 || (result_count == 1 && !*results)) call.results = NULL;
    tg_tensor *first = run(&call);
    if (first && result_count > 0) *results = first;
    return first ? TG_OK : tgi_clear_results(results, result_count);
}

tg_tensor *tgi_run_with_inputs(const struct call *call, tg_tensor *const *inputs)
{
    if (!call->results) return tgi_run(call->op, inputs, call->count, call->attrs);
    tgi_run_all(call->op, inputs, call->count, call->attrs, call->results, call->result_count);
    return *call->results;
}

tg_status tgi_act(const struct op *op, const char *who, tg_tensor *const *inputs, int count, void *attrs,
                  int written)
{
    struct call call = call_of(tgi_thread(), op, inputs, count, attrs);
    call.who = who, call.result_count = written;
    return status_of(run(&call));
}

static tg_status rename_shape(struct call *call)
{
    call->out->is_weak = call->in[0]->is_weak;
    return tgi_share_first_input(call);
}

static const struct op rename_op = {"rename", INPUTS({"x", ALL_DTYPES, 0}), .shape = rename_shape};

tg_status tgi_rename_watched(struct thread *thread, tg_tensor *x)
{
    set_pauses(thread, thread->tape.pauses + 1);
    tg_tensor *renamed = tgi_run_in_place(&rename_op, &x, 1, NULL);
    set_pauses(thread, thread->tape.pauses - 1);
    return status_of(renamed);
}
