/* Forward mode. A watcher gives each op's result a tangent as soon as it is made, from the op's own kernel or
 * gradient rule. A tangent lives as long as its value's buffer does. */
#include "grad/function.h"
#include "grad/request.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "runtime/memory/id_map.h"

struct tangent {
    struct value value; /* with no buffer if it is zeros */
    bool is_held;       /* here, because its value shares an older buffer */
};

struct follower {
    struct watcher watcher; /* first, so that its function can find the rest */
    const char *who;
    int tape_depth, pauses;
    struct id_map by_id;
    struct tangent *tangents;
    size_t count, capacity;
};

static inline const struct tangent *tangent_of(const struct follower *follower, const struct value *value)
{
    int index = value ? tgi_look_up(&follower->by_id, value->id) : -1;
    return index < 0 ? NULL : &follower->tangents[index];
}

/* TG_NO_TENSOR for zeros. */
static tg_tensor *tensor_of(const struct tangent *tangent, const char *who)
{
    return tangent && tangent->value.buffer ? tgi_handle_to(tgi_thread(), &tangent->value, who) : TG_NO_TENSOR;
}

static tg_status add_tangent(struct follower *follower, const struct value *value, const tg_tensor *x,
                             bool is_held)
{
    if (follower->count == follower->capacity) {
        struct tangent *tangents =
            tgi_grow(follower->tangents, &follower->capacity, 1, sizeof *tangents, follower->who);
        if (!tangents) return TG_ERROR_MEMORY;
        follower->tangents = tangents;
    }
    struct tangent tangent = {x == TG_NO_TENSOR ? (struct value){0} : *value_at(x), is_held};
    if ((tangent.value.buffer && !is_held &&
         tgi_add_companion(tgi_thread()->heap, value->buffer, tangent.value.buffer, follower->who)) ||
        tgi_map(&follower->by_id, value->id, (int)follower->count, follower->who))
        return TG_ERROR_MEMORY;
    if (tangent.value.buffer && is_held) hold_buffer(tangent.value.buffer);
    follower->tangents[follower->count++] = tangent;
    return TG_OK;
}

/* ---- Rules. `ts` has each input's tangent, and may be changed. ---- */

static inline tg_tensor *plus(tg_tensor *sum, tg_tensor *term)
{
    return sum == TG_NO_TENSOR ? term : term == TG_NO_TENSOR ? sum : tgi_add_in_place(term, sum);
}

static tg_tensor *linear_rule(const struct call *call, tg_tensor **ts)
{
    for (int i = 0; i < call->count; i++)
        if (ts[i] == TG_NO_TENSOR)
            ts[i] = call->in[i] && dtype_in(call->in[i]->dtype, DIFFERENTIABLE_DTYPES)
                        ? tg_zeros_like(call->inputs[i])
                        : call->inputs[i];
    return tgi_run(call->op, ts, call->count, call->attrs);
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
    struct memo *memo;
    struct value *in;
    tg_tensor **dx;
    bool *wanted;
};

static tg_status pretend(struct pretence *self, const struct call *call)
{
    size_t count = (size_t)call->count;
    *self = (struct pretence){
        .in = tgi_alloc(count, sizeof(struct value) + 2 * sizeof(void *) + sizeof(bool), call->who)};
    if (!self->in) return TG_ERROR_MEMORY;
    self->dx = (void *)(self->in + count);
    self->wanted = (void *)(self->dx + 2 * count);
    self->node = (struct node){
        call->op,
        call->who,
        call->attrs,
        call->count,
        self->in,
        call->out,
        self->dx + count,
        call->op->flags & OP_SAVES_OUTPUT ? tgi_handle_to(call->thread, call->out, call->who) : TG_NO_TENSOR,
        self->wanted,
        &self->memo};
    for (int i = 0; i < call->count; i++) {
        self->in[i] = call->in[i] ? *call->in[i] : (struct value){0};
        self->node.inputs[i] = call->in[i] && (input_at(call->op, i)->flags & INPUT_SAVED)
                                   ? tgi_handle_to(call->thread, call->in[i], call->who)
                                   : TG_NO_TENSOR;
        self->dx[i] = TG_NO_TENSOR;
        self->wanted[i] = false;
    }
    return self->node.output && !contains(self->node.inputs, call->count, NULL) ? TG_OK : tg_error();
}

/* A diagonal matrix is its own transpose, so the gradient rule serves as it is. */
static tg_tensor *pointwise_rule(struct pretence *self, tg_tensor **ts)
{
    const struct node *node = &self->node;
    tg_tensor *sum = TG_NO_TENSOR;
    for (int i = 0; sum && i < node->count; i++) {
        if (ts[i] == TG_NO_TENSOR) continue;
        tg_tensor *dy = same_shape(&self->in[i].shape, &node->out->shape)
                            ? ts[i]
                            : tg_broadcast_to(ts[i], node->out->shape);
        self->in[i].shape = node->out->shape;
        for (int j = 0; j < node->count; j++) self->wanted[j] = j == i;
        if (dy) node->op->gradient(node, dy, self->dx);
        sum = dy ? plus(sum, self->dx[i]) : NULL;
    }
    return sum;
}

/* The rule is linear in dy, so its own gradient by dy transposes it back. */
static tg_tensor *transposed_rule(struct pretence *self, tg_tensor **ts)
{
    const struct node *node = &self->node;
    for (int i = 0; i < node->count; i++) self->wanted[i] = ts[i] != TG_NO_TENSOR;
    tg_tensor *dy = tg_ones(node->out->dtype, node->out->shape), *products = TG_NO_TENSOR,
              *tangent = TG_NO_TENSOR;
    tg_tape_begin();
    tg_tensor *own = tg_clone(dy);
    if (own) node->op->gradient(node, own, self->dx);
    for (int i = 0; own && products && i < node->count; i++)
        if (self->wanted[i] && self->dx[i] != TG_NO_TENSOR)
            products =
                plus(products, tg_cast(tg_real(tg_sum(tg_mul(self->dx[i], tgi_conjugate(ts[i])), TG_ALL_AXES)),
                                       TG_FLOAT64));
    if (own && products == TG_NO_TENSOR)
        tg_tape_end();
    else
        tg_backward_with(own ? products : NULL, TG_NO_TENSOR, &dy, 1, &tangent, TG_UNCONNECTED_NO_TENSOR);
    return tangent;
}

static bool is_real_throughout(const struct call *call, tg_tensor *const *ts)
{
    for (int i = 0; i < call->count; i++)
        if (ts[i] != TG_NO_TENSOR && call->in[i]->dtype != call->out->dtype) return false;
    return dtype_in(call->out->dtype, FLOAT_DTYPES);
}

static tg_tensor *tangent_of_result(const struct call *call, tg_tensor **ts, const char *who)
{
    const struct op *op = call->op;
    if (!op->gradient || !dtype_in(call->out->dtype, DIFFERENTIABLE_DTYPES))
        return tgi_fail_null(TG_ERROR_GRADIENT, "%s: gradient function not found for '%s'", who, call->who);
    if (op->gradient == tgi_zero_gradient) return TG_NO_TENSOR;
    if (op->gradient == tgi_pass_gradient) return *ts;
    if (op->traits & IS_LINEAR) return linear_rule(call, ts);
    if ((op->traits & IS_BILINEAR) && (ts[0] != TG_NO_TENSOR || ts[1] != TG_NO_TENSOR))
        return bilinear_rule(call, ts);

    struct pretence pretence;
    tg_tensor *tangent = pretend(&pretence, call) ? NULL
                         : (is_pointwise(op) || (op->traits & IS_SYMMETRIC)) && is_real_throughout(call, ts)
                             ? pointwise_rule(&pretence, ts)
                             : transposed_rule(&pretence, ts);
    free_memo(call->thread, pretence.memo);
    tgi_free(pretence.in);
    return tangent;
}

/* ---- Watching ---- */

static tg_status follow(struct follower *follower, const struct call *call)
{
    tg_tensor **ts = tgi_alloc((size_t)call->count, sizeof(void *), call->who);
    if (!ts) return TG_ERROR_MEMORY;
    struct formula formula = tgi_begin_formula(call->who);
    bool moves = false;
    for (int i = 0; i < call->count; i++)
        moves |= (ts[i] = tensor_of(tangent_of(follower, call->in[i]), call->who)) != TG_NO_TENSOR;
    tg_tensor *tangent = contains(ts, call->count, NULL) ? NULL
                         : moves                         ? tangent_of_result(call, ts, follower->who)
                                                         : TG_NO_TENSOR;
    /* A view's buffer may be from outside, unless it has companions from here. */
    const struct tangent *first = tangent_of(follower, *call->in);
    bool is_held = call->view_start != NOT_A_VIEW && (!first || first->is_held);
    tg_status status = tangent ? add_tangent(follower, call->out, tangent, is_held) : tg_error();
    tgi_end_formula(formula, NULL, 0);
    tgi_free(ts);
    return status;
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct follower *follower = (struct follower *)watcher;
    const struct call *call = event->kind == RAN_OP ? event->call : NULL;
    if (!call || !dtype_in(call->out->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES) ||
        pauses_from(&call->thread->tape, follower->tape_depth) > follower->pauses)
        return TG_OK;
    for (int i = 0; i < call->count; i++)
        if (tangent_of(follower, call->in[i])) return follow(follower, call);
    return TG_OK;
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
    return own && (*clone = tg_clone(x)) ? add_tangent(follower, value_at(*clone), own, true) : tg_error();
}

static tg_tensor *tangent_at_end(const struct follower *follower, tg_tensor *y)
{
    const struct value *value = differentiable_value(y, follower->who, "f(xs)");
    if (!value) return NULL;
    const struct tangent *tangent = tangent_of(follower, value);
    if (!tangent)
        return tgi_fail_null(TG_ERROR_GRADIENT, "%s: no op leads from an x with a tangent to f(xs)",
                             follower->who);
    return tangent->value.buffer ? tg_clone(tensor_of(tangent, follower->who)) : tg_zeros_like(y);
}

tg_tensor *tg_value_and_tangent(tg_function *f, void *context, tg_tensor *const *xs, int count,
                                tg_tensor *const *tangents, tg_tensor **value)
{
    struct thread *thread = tgi_thread();
    if (!f) tgi_fail_missing(__func__, "f");
    tg_tensor **clones =
        f && tgi_is_array(xs, count, __func__, "xs") && tgi_is_array(tangents, count, __func__, "tangents")
            ? tgi_alloc((size_t)count, sizeof(void *), __func__)
            : NULL;
    struct follower follower = {
        {notice, NEEDS_DERIVATIVES | NEEDS_INPUTS}, __func__, thread->tape.depth, thread->tape.pauses};
    struct formula formula = tgi_begin_formula(__func__);
    tg_tensor *results[2] = {NULL, NULL};
    int started = 0;
    while (clones && started < count &&
           start_from(&follower, xs[started], tangents[started], &clones[started], started) == TG_OK)
        started++;
    if (clones && started == count) {
        begin_watching(thread, &follower.watcher);
        results[1] = tgi_call_function(thread, f, context, clones, __func__);
        end_watching(thread);
        results[0] = tangent_at_end(&follower, results[1]);
    }
    tgi_end_formula(formula, results, value ? 2 : 1);
    if (value) *value = results[1];

    for (size_t i = 0; i < follower.count; i++)
        if (follower.tangents[i].is_held) release_value(thread, &follower.tangents[i].value);
    tgi_free(follower.tangents);
    tgi_free(follower.by_id.places);
    tgi_free(clones);
    return results[0];
}
