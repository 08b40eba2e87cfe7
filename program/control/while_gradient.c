/* How many steps a while takes is known only when it has run, and a plan has fixed shapes. So its gradient is
 * one op whose kernel differentiates a scan of that length, and the gradient of that op is the same op of a
 * higher order.
 *
 * Order 0 takes the body's inputs and gives the carry. Each further order takes the inputs of the one before
 * and the gradients of its results, and gives the gradients of its inputs. The op takes the number of steps
 * first. */
#include "grad/backward.h"
#include "ops/attrs.h"
#include "program/control/loop.h"

struct derivative {
    struct routine *body;
    int64_t length;
    int order;
};

static int inputs_at(const struct trace *body, int order)
{
    return order == 0
               ? body->input_count
               : inputs_at(body, order - 1) + (order == 1 ? body->carry_count : inputs_at(body, order - 2));
}

/* Sets the results that are NULL. */
static tg_status evaluate(struct derivative of, tg_tensor *count, tg_tensor *const *inputs, tg_tensor **results,
                          const char *who)
{
    const struct trace *body = &of.body->trace;
    int total = inputs_at(body, of.order), below = of.order ? inputs_at(body, of.order - 1) : total, wanted = 0,
        seeds = 0;
    SCOPED tg_tensor **own = tgi_alloc((size_t)total + 1, 5 * sizeof(void *), who);
    if (!own) return TG_ERROR_MEMORY;
    *own = count;
    memcpy(own + 1, inputs, (size_t)below * sizeof(void *));
    if (of.order-- == 0) return tgi_run_loop((struct loop){of.body, of.length}, own, results);

    tg_tensor **ys = own + total + 1, **dys = ys + total, **xs = dys + total, **gradients = xs + total;
    for (int i = 0; i < below; i++)
        if (!results[i] && !(own[1 + i] = xs[wanted++] = tg_clone(inputs[i]))) return tg_error();
    if (wanted == 0) return TG_OK; /* a plan keeps a step whose body may fail, though nothing reads it */
    for (int i = below; i < total; i++) ys[i - below] = inputs[i] == TG_NO_TENSOR ? TG_NO_TENSOR : NULL;
    tg_tape_begin();
    if (evaluate(of, count, own + 1, ys, who)) return tg_error();
    for (int i = below; i < total; i++)
        if (inputs[i] != TG_NO_TENSOR) ys[seeds] = ys[i - below], dys[seeds++] = inputs[i];
    if (tgi_backward(tgi_thread(),
                     &(struct backward_request){who, ys, dys, seeds, xs, wanted, gradients,
                                                TG_UNCONNECTED_ZEROS, .ends_tape = true, .is_in_rule = true}))
        return tg_error();
    for (int i = 0; i < below; i++)
        if (!results[i]) results[i] = *gradients++;
    return TG_OK;
}

static tg_status derivative_shape(struct call *call)
{
    for (int i = 0; i < call->result_count; i++) {
        if (call->in[1 + i]) describe_like(&call->out[i], call->in[1 + i]);
        call->out[i].is_weak = false;
    }
    return TG_OK;
}

static inline void put_stash_back(struct block **const *stash) { tgi_heap()->stash = *stash; }

static tg_status derivative_kernel(const struct call *call)
{
    struct thread *thread = call->thread;
    ON_EXIT(put_stash_back) struct block **stash = thread->heap->stash;
    thread->heap->stash = NULL;
    GUARDED unseen = tgi_begin_unseen(thread);
    thread->who = call->who, thread->op_depth++;
    SCOPED tg_tensor **inputs =
        tgi_alloc((size_t)call->count + (size_t)call->result_count, sizeof(void *), call->who);
    if (!inputs) return TG_ERROR_MEMORY;
    tg_tensor **results = inputs + call->count;
    for (int i = 1; i < call->count; i++)
        if (!(inputs[i] = tgi_tensor_of(thread, call->in[i], call->who))) return TG_ERROR_MEMORY;
    for (int i = 0; i < call->result_count; i++) results[i] = is_there(&call->out[i]) ? NULL : TG_NO_TENSOR;
    struct derivative of = *(const struct derivative *)call->attrs;
    of.length = *(const int64_t *)call->in[0]->data;
    if (evaluate(of, TG_NO_TENSOR, inputs + 1, results, call->who)) return tg_error();
    for (int i = 0; i < call->result_count; i++)
        if (call->out[i].size) memcpy(call->out[i].data, value_at(results[i])->data, bytes_of(&call->out[i]));
    return TG_OK;
}

/* With room for as many steps as the limit allows. */
static tg_tensor *derivative_formula(const struct call *call)
{
    return evaluate(*(const struct derivative *)call->attrs, *call->inputs, call->inputs + 1, call->results,
                    call->who)
               ? NULL
               : *call->results;
}

static gradient_rule derivative_gradient;

static const struct op derivative_op = {"while_backward",
                                        INPUTS({"operands", ALL_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}),
                                        ATTR_ROWS(derivative, INNER_ATTR(derivative, body),
                                                  INNER_ATTR(derivative, length),
                                                  NUMBER_ATTR(derivative, order, 1)),
                                        .flags = OP_HOLDS_SHARED | OP_SKIPS_RESULTS,
                                        .shape = derivative_shape,
                                        .kernel = derivative_kernel,
                                        .formula = derivative_formula,
                                        .gradient = derivative_gradient};

static void run_derivative(const struct node *node, struct derivative of, tg_tensor *steps, tg_tensor **dx)
{
    int count = node->count - 1, total = inputs_at(&of.body->trace, of.order);
    SCOPED tg_tensor **inputs = tgi_alloc(1 + (size_t)total, sizeof(void *), node->who);
    for (int i = 1; i <= count; i++)
        if (node->wanted[i]) dx[i] = NULL;
    if (!inputs) return;
    *inputs = steps;
    for (int i = 0; i < total; i++) inputs[1 + i] = i < count ? node->inputs[1 + i] : node->dys[i - count];
    /* A watcher may run the op later, when the context of a user's backward function is gone. */
    if (of.body->trace.calls_user && tgi_thread()->watcher) {
        if (evaluate(of, steps, inputs + 1, dx + 1, node->who)) tgi_clear_results(dx, node->count);
    } else {
        tgi_run_all(&derivative_op, inputs, 1 + total, &of, dx + 1, count);
    }
}

static void derivative_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    struct derivative of = *(const struct derivative *)node->attrs;
    of.order++;
    run_derivative(node, of, *node->inputs, dx);
}

void tgi_while_gradient(const struct node *node, UNUSED tg_tensor *dy, tg_tensor **dx)
{
    const struct loop *loop = node->attrs;
    run_derivative(node, (struct derivative){loop->body, loop->length, 1},
                   node->outputs[node->result_count - 1], dx);
}
