#include "grad/backward.h"

#include "grad/chain.h"
#include "grad/walk.h"
#include "ops/attrs.h"

static inline tg_status check_ys(const struct backward_request *request)
{
    for (int i = 0; i < request->y_count; i++) {
        const struct value *y = differentiable_value(request->ys[i], request->who, "y");
        if (!y || check_dy(y, request->dys[i], request->who)) return tg_error();
    }
    return TG_OK;
}

/* ---- To a tracer, a pass is one call, however long. Its inputs are the ys, the dys and the xs. ---- */

struct pass {
    int64_t records;
    int y_count;
    tg_unconnected unconnected;
    bool ends_tape, is_in_rule;
};

static const struct op pass_op = {"backward", INPUTS({"operands", ALL_DTYPES, INPUT_OPTIONAL}),
                                  ATTR_ROWS(pass, INNER_ATTR(pass, records), INNER_ATTR(pass, y_count),
                                            INNER_ATTR(pass, unconnected), INNER_ATTR(pass, ends_tape),
                                            INNER_ATTR(pass, is_in_rule))};

struct traced_pass {
    struct call call;
    const struct backward_request *request;
    const struct value *xs;
    size_t start;
};

static tg_tensor *walk_after_all(struct call *call)
{
    const struct traced_pass *pass = (struct traced_pass *)call;
    return tgi_walk_graph(call->thread, pass->request, pass->xs, pass->start) ? NULL : *call->results;
}

static tg_status trace_pass(struct thread *thread, const struct backward_request *request,
                            const struct value *xs, size_t start)
{
    if (start < thread->tracer->tape_length)
        return tell(thread, READS_RECORDS, request->who, NULL) ? tg_error()
                                                               : tgi_walk_graph(thread, request, xs, start);
    int seeds = 2 * request->y_count, count = seeds + request->count;
    SCOPED const struct value **in = tgi_alloc((size_t)count, 2 * sizeof(void *), request->who);
    if (!in) return TG_ERROR_MEMORY;
    tg_tensor **inputs = (void *)(in + count);
    for (int i = 0; i < count; i++) {
        inputs[i] = i < seeds ? (i % 2 ? request->dys : request->ys)[i / 2] : request->xs[i - seeds];
        in[i] = i >= seeds ? &xs[i - seeds] : inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    }
    struct pass attrs = {(int64_t)(thread->tape.length - start), request->y_count, request->unconnected,
                         request->ends_tape, request->is_in_rule};
    struct traced_pass pass = {{&pass_op, request->who, thread, inputs, in, count, &attrs,
                                .result_count = results_of(request), .results = request->gradients},
                               request,
                               xs,
                               start};
    return status_of(thread->tracer->intercept(&pass.call, walk_after_all));
}

/* ---- A pass ---- */

static inline tg_status find_gradients(struct thread *thread, const struct backward_request *request,
                                       const struct value *xs, size_t start)
{
    if (thread->tracer) return trace_pass(thread, request, xs, start);
    if (results_of(request) > 1 || request->y_count != 1 || request->disposes_y ||
        !uses_up_records(thread, request) || !is_chain(thread, start, xs->id, value_at(*request->ys)->id))
        return tgi_walk_graph(thread, request, xs, start);
    return status_of(*request->gradients = tgi_walk_chain(thread, start, *request->dys, request->who));
}

tg_status tgi_backward_to(struct thread *thread, const struct backward_request *request, const struct value *xs)
{
    bool has_failed = !xs || check_ys(request) || check_tape(thread, request->ends_tape, request->who);
    bool leaves_tape = request->ends_tape && thread->tape.depth > thread->tape.floor;
    size_t start = leaves_tape ? leave_tape(thread) : thread->tape.start;
    ON_EXIT(drop_left_records) struct left_records left = {thread, leaves_tape ? start : SIZE_MAX};
    has_failed = has_failed || find_gradients(thread, request, xs, start);
    return has_failed ? tgi_clear_results(request->gradients, request->count) : TG_OK;
}

tg_status tgi_backward(struct thread *thread, const struct backward_request *request)
{
    struct value few[FEW_XS];
    struct value *xs = request->y_count == 0 || value_of(*request->ys, request->who, "y")
                           ? tgi_describe_xs(request, few)
                           : NULL;
    SCOPED struct value *many = xs == few ? NULL : xs;
    return tgi_backward_to(thread, request, xs);
}

tg_status tg_gradients(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){__func__, &y, &dy, 1, xs, count, gradients,
                                                                 .ends_tape = false});
}

tg_status tg_backward(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){__func__, &y, &dy, 1, xs, count, gradients,
                                                                 .ends_tape = true});
}

tg_status tg_backward_with(tg_tensor *y, tg_tensor *dy, tg_tensor *const *xs, int count, tg_tensor **gradients,
                           tg_unconnected unconnected)
{
    return tgi_backward(tgi_thread(), &(struct backward_request){__func__, &y, &dy, 1, xs, count, gradients,
                                                                 unconnected, .ends_tape = true});
}
