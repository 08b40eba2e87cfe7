#include "program/control/require.h"

#include "ops/attrs.h"

struct requirement {
    explanation *explain;
};

/* Under tg_vmap there is a truth, and a row of numbers, for each example. */
static tg_status check_truths(const struct call *call)
{
    const struct value *holds = call->in[0], *numbers = call->in[1];
    for (int64_t i = 0; i < holds->size; i++) {
        const double *row = (const double *)numbers->data + i * (numbers->size / holds->size);
        if (!((const bool *)holds->data)[i])
            return ((const struct requirement *)call->attrs)->explain(call->who, row);
    }
    return TG_OK;
}

static tg_status copy_truths(const struct call *call)
{
    memmove(call->out->data, call->in[0]->data, bytes_of(call->out));
    return TG_OK;
}

static const struct op require_op = {"require",
                                     INPUTS({"holds", BOOL_DTYPE, 0}, {"numbers", TG_DTYPE_BIT(TG_FLOAT64), 0}),
                                     ATTR_ROWS(requirement, INNER_ATTR(requirement, explain)),
                                     .traits = WORKS_ALONG_AXES,
                                     .check = check_truths,
                                     .kernel = copy_truths};

tg_status tgi_require(tg_tensor *holds, explanation *explain, tg_tensor *const *numbers, int count)
{
    tg_tensor *doubles[MOST_INPUTS];
    tg_tape_pause();
    for (int i = 0; i < count; i++) doubles[i] = tg_cast(numbers[i], TG_FLOAT64);
    tg_tensor *inputs[] = {holds, tg_stack(doubles, count, 0)};
    tg_tape_resume();
    return status_of(tgi_run(&require_op, inputs, COUNT(inputs), &(struct requirement){explain}));
}
