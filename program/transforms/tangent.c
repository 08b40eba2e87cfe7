/* A watcher gives each op's results their tangents as soon as they are made, from the op's own kernel, formula
 * or gradient rule. A tangent lives as long as its value's buffer does. */
#include "program/transforms/tangent.h"

#include "grad/backward.h"
#include "grad/function.h"
#include "grad/walk.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/fused.h"
#include "program/control/loop.h"

struct tangent {
    struct value value; /* with no dtype if it is zeros */
    bool is_held;       /* here, because its value has no buffer of its own */
    int failure;        /* if it could not be found, which matters only if it is needed; else -1 */
};

struct follower {
    struct watcher watcher; /* first, so that its function can find the rest */
    const char *who;
    int pauses;
    struct id_map by_id;
    struct tangent *tangents;
    struct earlier_error *failures;
    size_t count, capacity, failure_count, failure_capacity;
};

static void free_follower(struct follower *follower)
{
    for (size_t i = 0; i < follower->count; i++)
        if (follower->tangents[i].is_held) release_value(tgi_thread(), &follower->tangents[i].value);
    tgi_free(follower->tangents);
    tgi_free(follower->failures);
    tgi_free(follower->by_id.places);
}

static inline const struct tangent *tangent_of(const struct follower *follower, const struct value *value)
{
    int index = value ? tgi_look_up(&follower->by_id, value->id) : -1;
    return index < 0 ? NULL : &follower->tangents[index];
}

static tg_tensor *tensor_of(const struct follower *follower, const struct value *value, const char *who)
{
    const struct tangent *tangent = tangent_of(follower, value);
    const struct earlier_error *failure =
        tangent && tangent->failure >= 0 ? &follower->failures[tangent->failure] : NULL;
    if (failure) return tgi_fail_null(failure->status, "%s", failure->message);
    return tangent && is_there(&tangent->value) ? tgi_handle_to(tgi_thread(), &tangent->value, who)
                                                : TG_NO_TENSOR;
}

static tg_status add_tangent(struct follower *follower, const struct value *value, struct tangent tangent)
{
    if (follower->count == follower->capacity) {
        struct tangent *tangents =
            tgi_grow(follower->tangents, &follower->capacity, 1, sizeof *tangents, follower->who);
        if (!tangents) return TG_ERROR_MEMORY;
        follower->tangents = tangents;
    }
    tangent.is_held |= !value->buffer;
    if ((tangent.value.buffer && !tangent.is_held &&
         tgi_add_companion(tgi_thread()->heap, value->buffer, tangent.value.buffer, follower->who)) ||
        tgi_map(&follower->by_id, value->id, (int)follower->count, follower->who))
        return TG_ERROR_MEMORY;
    if (tangent.is_held) hold_buffer(tangent.value.buffer);
    follower->tangents[follower->count++] = tangent;
    return TG_OK;
}

/* ---- Rules. `ts` has each input's tangent, and may be changed. `out` starts as zeros. ---- */

static inline tg_tensor *plus(tg_tensor *sum, tg_tensor *term)
{
    return sum == TG_NO_TENSOR ? term : term == TG_NO_TENSOR ? sum : tgi_add_in_place(term, sum);
}

static tg_tensor *linear_rule(const struct call *call, tg_tensor **ts)
{
    for (int i = 0; i < call->count; i++)
        if (ts[i] == TG_NO_TENSOR)
            ts[i] = call->in[i] && dtype_in(call->in[i]->dtype, DIFFERENTIABLE_DTYPES)
                        ? tg_zeros(call->in[i]->dtype, call->in[i]->shape)
                        : call->inputs[i];
    return (call->is_in_place ? tgi_run_in_place : tgi_run)(call->op, ts, call->count, call->attrs);
}

static tg_tensor *bilinear_rule(const struct call *call, tg_tensor **ts)
{
    tg_tensor *sum = TG_NO_TENSOR, *bias = call->count > 2 ? ts[2] : TG_NO_TENSOR;
    for (int i = 0; i < 2; i++) {
        if (ts[i] == TG_NO_TENSOR) continue;
        tg_tensor *inputs[] = {i == 0 ? ts[0] : call->inputs[0], i == 1 ? ts[1] : call->inputs[1],
                               sum == TG_NO_TENSOR ? bias : TG_NO_TENSOR};
        sum = plus(sum, tgi_run(call->op, inputs, call->count, call->attrs));
    }
    return sum;
}

/* A call as its gradient rule sees it. */
struct pretence {
    struct node node;
    struct value *in; /* for tgi_free */
    tg_tensor **dx, **seeds;
    bool *wanted;
};

static void free_pretence(const struct pretence *self) { tgi_free(self->in); }

static tg_status pretend(struct pretence *self, const struct call *call)
{
    size_t count = (size_t)call->count, results = (size_t)call->result_count,
           pointers = 5 * count + 4 * results;
    if (!(self->in = tgi_alloc(1, count * (sizeof(struct value) + sizeof(bool)) + pointers * sizeof(void *),
                               call->who)))
        return TG_ERROR_MEMORY;
    tg_tensor **lists = memset(self->in + count, 0, pointers * sizeof(void *) + count);
    self->dx = lists + 2 * count, self->seeds = lists + 3 * count + 2 * results,
    self->wanted = (void *)(lists + pointers);
    struct node *node = &self->node;
    *node = (struct node){call->op,
                          call->who,
                          call->attrs,
                          call->count,
                          call->result_count,
                          self->in,
                          call->out,
                          lists,
                          .outputs = lists + 3 * count,
                          .dys = lists + 3 * count + results,
                          .wanted = self->wanted,
                          .sums = lists + count};
    for (int i = 0; i < call->count; i++) {
        self->in[i] = call->in[i] ? *call->in[i] : (struct value){0};
        node->inputs[i] = call->in[i] && saves_input(call->op, i)
                              ? tgi_handle_to(call->thread, call->in[i], call->who)
                              : TG_NO_TENSOR;
        self->dx[i] = TG_NO_TENSOR;
    }
    for (int i = 0; i < call->result_count; i++) {
        node->outputs[i] = is_there(&call->out[i]) && saves_result(call->op, i)
                               ? tgi_handle_to(call->thread, &call->out[i], call->who)
                               : TG_NO_TENSOR;
        node->dys[i] = TG_NO_TENSOR;
    }
    node->output = *node->outputs;
    return contains(node->outputs, call->result_count, NULL) || contains(node->inputs, call->count, NULL)
               ? tg_error()
               : TG_OK;
}

/* A diagonal matrix is its own transpose, so the gradient rule serves as it is. */
static tg_tensor *pointwise_rule(struct pretence *self, tg_tensor *const *ts, int result)
{
    const struct node *node = &self->node;
    tg_tensor *sum = TG_NO_TENSOR;
    for (int i = 0; sum && i < node->count; i++) {
        if (ts[i] == TG_NO_TENSOR) continue;
        tg_tensor *dy = node->dys[result] = same_shape(&value_at(ts[i])->shape, &node->out->shape)
                                                ? tgi_handle_to(tgi_thread(), value_at(ts[i]), node->who)
                                                : tg_broadcast_to(ts[i], node->out->shape);
        self->in[i].shape = node->out->shape;
        for (int j = 0; j < node->count; j++) self->wanted[j] = j == i, self->dx[j] = TG_NO_TENSOR;
        if (dy) node->op->gradient(node, *node->dys, self->dx);
        sum = dy ? plus(sum, self->dx[i]) : NULL;
    }
    node->dys[result] = TG_NO_TENSOR;
    return sum;
}

/* The rule is linear in the dys, so its own gradient by those transposes it back. */
static tg_status transposed_rule(struct pretence *self, tg_tensor *const *ts, tg_tensor **out)
{
    const struct node *node = &self->node;
    tg_tensor **ones = self->seeds, **tangents = ones + node->result_count,
              **ys = tangents + node->result_count, **dys = ys + node->count;
    int count = 0, seeds = 0;
    tg_tape_begin();
    for (int i = 0; i < node->result_count; i++)
        if (dtype_in(node->out[i].dtype, DIFFERENTIABLE_DTYPES) &&
            !(node->dys[i] = tg_clone(ones[count++] = tg_ones(node->out[i].dtype, node->out[i].shape))))
            return tg_error();
    for (int i = 0; i < node->count; i++) self->wanted[i] = ts[i] != TG_NO_TENSOR;
    node->op->gradient(node, *node->dys, self->dx);
    for (int i = 0; i < node->count; i++)
        if (self->wanted[i] && self->dx[i] != TG_NO_TENSOR) ys[seeds] = self->dx[i], dys[seeds++] = ts[i];
    if (tgi_backward(tgi_thread(), &(struct backward_request){node->who, ys, dys, seeds, ones, count, tangents,
                                                              TG_UNCONNECTED_NO_TENSOR, .ends_tape = true,
                                                              .is_in_rule = true}))
        return tg_error();
    for (int i = 0; i < node->result_count; i++)
        if (dtype_in(node->out[i].dtype, DIFFERENTIABLE_DTYPES)) out[i] = *tangents++;
    return TG_OK;
}

/* The formula runs where this watcher sees it. */
static tg_status formula_rule(struct follower *follower, const struct call *call, tg_tensor **out)
{
    struct call again = *call;
    again.is_in_place = false, again.result_count = call->op->memo ? 1 : call->result_count,
    again.results = again.result_count > 1 ? out : NULL;
    for (int i = 0; i < again.result_count; i++) out[i] = is_there(&call->out[i]) ? NULL : TG_NO_TENSOR;
    call->thread->watcher = &follower->watcher;
    *out = tgi_run_formula(&again, call->op->formula);
    call->thread->watcher = follower->watcher.outer;
    for (int i = 0; *out && i < again.result_count; i++)
        if (out[i] != TG_NO_TENSOR && !(out[i] = tensor_of(follower, value_at(out[i]), call->who)))
            return tg_error();
    return status_of(*out);
}

static bool is_real_throughout(const struct call *call, tg_tensor *const *ts)
{
    for (int i = 0; i < call->count; i++)
        if (ts[i] != TG_NO_TENSOR && call->in[i]->dtype != call->out->dtype) return false;
    return dtype_in(call->out->dtype, FLOAT_DTYPES);
}

static tg_status run_rule(struct follower *follower, const struct call *call, tg_tensor **ts, tg_tensor **out)
{
    const struct op *op = call->op;
    if (!op->gradient || dtype_in(call->out->dtype, is_loop(op) ? 0 : QUANTIZED_DTYPES))
        return tg_fail(TG_ERROR_GRADIENT, "%s: gradient function not found for '%s'", follower->who, call->who);
    if (op->gradient == tgi_zero_gradient) return TG_OK;
    if (op->gradient == tgi_pass_gradient) return status_of(*out = *ts);
    if (op->tangent || is_loop(op)) return (op->tangent ? op->tangent : tgi_loop_tangent)(call, ts, out);
    if ((op->traits & IS_LINEAR) && call->result_count == 1) return status_of(*out = linear_rule(call, ts));
    if ((op->traits & IS_BILINEAR) && (ts[0] != TG_NO_TENSOR || ts[1] != TG_NO_TENSOR))
        return status_of(*out = bilinear_rule(call, ts));
    if (op->gradient == tgi_gradient_by_backward || op->gradient == tgi_gradient_of_formula)
        return formula_rule(follower, call, out);

    ON_EXIT(free_pretence) struct pretence pretence = {0};
    if (pretend(&pretence, call)) return tg_error();
    if (!(is_pointwise(op) || (op->traits & IS_SYMMETRIC)) || !is_real_throughout(call, ts))
        return transposed_rule(&pretence, ts, out);
    for (int i = 0; i < call->result_count; i++)
        if (is_there(&call->out[i]) && !(out[i] = pointwise_rule(&pretence, ts, i))) return tg_error();
    return TG_OK;
}

/* ---- Watching ---- */

static tg_status find_results(struct follower *follower, const struct call *call, tg_tensor **ts,
                              tg_tensor **out)
{
    bool moves = false;
    for (int i = 0; i < call->count; i++) {
        bool is_read = i >= (call->op->flags & OP_WRITES_INPUTS ? call->result_count : 0) &&
                       (i == 0 || call->op->gradient != tgi_pass_gradient);
        if (!(ts[i] = is_read && call->op->gradient != tgi_zero_gradient
                          ? tensor_of(follower, call->in[i], call->who)
                          : TG_NO_TENSOR))
            return tg_error();
        moves |= ts[i] != TG_NO_TENSOR;
    }
    /* The tangent of a value that has been overwritten can be overwritten too. */
    const struct tangent *first = tangent_of(follower, *call->in);
    if (first && !first->is_held && call->is_in_place && call->view_start == NOT_A_VIEW &&
        call->out->buffer == call->in[0]->buffer)
        tgi_drop_companion(call->thread->heap, call->out->buffer, first->value.buffer);
    return moves ? run_rule(follower, call, ts, out) : TG_OK;
}

/* Takes the pending error, unless that is a lack of memory. Returns its number, or -1. */
static int put_off_failure(struct follower *follower)
{
    if (tg_error() == TG_ERROR_MEMORY) return -1;
    const struct earlier_error *last =
        follower->failure_count ? &follower->failures[follower->failure_count - 1] : NULL;
    if (last && same_text(last->message, tg_error_message()))
        return tg_error_clear(), (int)follower->failure_count - 1;
    if (follower->failure_count == follower->failure_capacity) {
        struct earlier_error *failures =
            tgi_grow(follower->failures, &follower->failure_capacity, 1, sizeof *failures, follower->who);
        if (!failures) return -1;
        follower->failures = failures;
    }
    tgi_set_error_aside(&follower->failures[follower->failure_count]);
    return (int)follower->failure_count++;
}

static tg_status follow_quietly(struct follower *follower, const struct call *call)
{
    MUTING was_muted = tg_mute_error_handler(true);
    ON_EXIT(tgi_restore_error) struct earlier_error earlier;
    tgi_set_error_aside(&earlier);
    SCOPED tg_tensor **ts =
        tgi_alloc((size_t)call->count + (size_t)call->result_count, sizeof(void *), call->who);
    if (!ts) return TG_ERROR_MEMORY;
    tg_tensor **out = ts + call->count;
    for (int i = 0; i < call->result_count; i++) out[i] = TG_NO_TENSOR;
    GUARDED formula = tgi_begin_formula(call->who);
    int failure = -1;
    if (find_results(follower, call, ts, out) && (failure = put_off_failure(follower)) < 0) return tg_error();

    /* A view's buffer may be from outside, unless it has companions from here. */
    const struct tangent *first = tangent_of(follower, *call->in);
    bool is_held = call->view_start != NOT_A_VIEW && (!first || first->is_held);
    for (int i = 0; i < call->result_count; i++) {
        struct tangent tangent = {failure < 0 && out[i] != TG_NO_TENSOR ? *value_at(out[i]) : (struct value){0},
                                  is_held, failure};
        if (dtype_in(call->out[i].dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES) &&
            add_tangent(follower, &call->out[i], tangent))
            return TG_ERROR_MEMORY;
    }
    return failure < 0 ? tgi_end_formula(formula, NULL, 0) : TG_OK;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct follower *follower = (struct follower *)watcher;
    const struct call *call = event->kind == RAN_OP ? event->call : NULL;
    if (!call || all_pauses(call->thread) > follower->pauses) return TG_OK;
    bool has_floats = false, has_tangents = false;
    for (int i = 0; i < call->result_count; i++)
        has_floats |= dtype_in(call->out[i].dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
    for (int i = 0; has_floats && i < call->count; i++)
        has_tangents |= tangent_of(follower, call->in[i]) != NULL;
    return has_tangents && follow_quietly(follower, call) ? tg_fail(tg_error(), "%s", tg_error_message())
                                                          : TG_OK;
}

static tg_status start_from(struct follower *follower, tg_tensor *x, tg_tensor *tangent, tg_tensor **clone,
                            int index)
{
    const char *who = follower->who;
    *clone = x;
    if (tangent == TG_NO_TENSOR) return x == TG_NO_TENSOR ? TG_OK : status_of(value_of(x, who, "xs"));
    const struct value *value = differentiable_value(x, who, "xs"),
                       *given = value ? optional_value_of(tangent, who, "tangents") : NULL;
    if (!given) return tg_error();
    if ((given->dtype != value->dtype && !given->is_weak) || !same_shape(&given->shape, &value->shape))
        return tg_fail(given->dtype == value->dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                       "%s: number %d of 'tangents' must be %s%s, as its x is, but got %s%s", who, index,
                       tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape), tg_dtype_name(given->dtype),
                       DIMS_TEXT(&given->shape));
    tg_tensor *own = tg_cast(tangent, value->dtype);
    return own && (*clone = tg_clone(x))
               ? add_tangent(follower, value_at(*clone), (struct tangent){*value_at(own), true, -1})
               : tg_error();
}

tg_status tgi_find_tangents(const struct step_function *function, tg_tensor *const *xs,
                            tg_tensor *const *tangents, tg_tensor **outputs)
{
    struct thread *thread = tgi_thread();
    int count = function->output_count;
    SCOPED tg_tensor **clones = tgi_alloc((size_t)function->input_count, sizeof(void *), function->who);
    if (!clones) return TG_ERROR_MEMORY;
    ON_EXIT(free_follower)
    struct follower follower = {{notice, NEEDS_DERIVATIVES | NEEDS_INPUTS}, function->who, all_pauses(thread)};
    GUARDED formula = tgi_begin_formula(function->who);
    for (int i = 0; i < function->input_count; i++)
        if (start_from(&follower, xs[i], tangents[i], &clones[i], i)) return tg_error();
    begin_watching(thread, &follower.watcher);
    if (tgi_call_step(function, clones, outputs)) return tg_error();
    end_watching(thread);
    for (int i = 0; i < count; i++) {
        const struct value *y = value_at(outputs[i]);
        bool has_one = tangent_of(&follower, y) && dtype_in(y->dtype, DIFFERENTIABLE_DTYPES);
        if (!(outputs[count + i] = has_one ? tensor_of(&follower, y, function->who) : NULL) && has_one)
            return tg_error();
    }
    thread->who = formula.who;
    tgi_end_scope(thread, outputs, 2 * count);
    return TG_OK;
}

tg_tensor *tg_value_and_tangent(tg_function *f, void *context, tg_tensor *const *xs, int count,
                                tg_tensor *const *tangents, tg_tensor **value)
{
    if (value) *value = NULL;
    if ((!f && tgi_fail_missing(__func__, "f")) || !tgi_is_array(xs, count, __func__, "xs") ||
        !tgi_is_array(tangents, count, __func__, "tangents"))
        return NULL;
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *made[2] = {0};
    struct step_function function = {tgi_call_for_one, &(struct one_output){f, context, __func__}, count, 1,
                                     __func__};
    if (tgi_find_tangents(&function, xs, tangents, made) || !differentiable_value(*made, __func__, "f(xs)"))
        return NULL;
    if (!made[1])
        return tgi_fail_null(TG_ERROR_GRADIENT, "%s: no op leads from an x with a tangent to f(xs)", __func__);
    tg_tensor *tangent = made[1] == TG_NO_TENSOR ? tg_zeros_like(*made) : made[1];
    tg_tensor *results[] = {tgi_run(&tgi_tie_op, (tg_tensor *[]){tangent, *made}, 2, NULL), *made};
    if (tgi_end_formula(formula, results, value ? 2 : 1)) return NULL;
    if (value) *value = results[1];
    return *results;
}
