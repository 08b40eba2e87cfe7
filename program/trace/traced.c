#include "program/trace/traced.h"

#include "ops/attrs.h"

struct whole_call {
    pure_function *f;
    void *object;
    int version;
};

const struct op tgi_whole_call_op = {"call", INPUTS({"operands", ALL_DTYPES, INPUT_REPEATS}),
                                     ATTR_ROWS(whole_call, INNER_ATTR(whole_call, f),
                                               INNER_ATTR(whole_call, object),
                                               INNER_ATTR(whole_call, version))};

static tg_tensor *call_after_all(struct call *call)
{
    const struct whole_call *whole = call->attrs;
    if (whole->f(whole->object, true, call->inputs, call->results)) return NULL;
    return call->results ? *call->results : TG_NO_TENSOR;
}

tg_status tgi_call_as_one(pure_function *f, void *object, int version, tg_tensor *const *operands, int count,
                          tg_tensor **outputs, int output_count)
{
    struct thread *thread = tgi_thread();
    if (!thread->tracer) return f(object, false, operands, outputs);
    const char *who = tgi_whole_call_op.name;
    SCOPED const struct value **in = tgi_alloc((size_t)count, sizeof(void *), who);
    if (!in) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++)
        if (!(in[i] = value_of(operands[i], who, "operands"))) return tg_error();
    struct call call = {&tgi_whole_call_op,
                        who,
                        thread,
                        operands,
                        in,
                        count,
                        &(struct whole_call){f, object, version},
                        .result_count = output_count,
                        .results = output_count > 0 ? outputs : NULL};
    return status_of(thread->tracer->intercept(&call, call_after_all));
}
