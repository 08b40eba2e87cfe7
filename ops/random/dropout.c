/* Dropout is linear, and its own transpose. So its gradient is the same op with the same words, and the tape
 * keeps the generator's state in place of a mask. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/promote.h"
#include "ops/random/generator.h"
#include "ops/registry.h"
#include "runtime/platform/error.h"
#include "runtime/platform/pool.h"

struct dropout {
    double rate;
};

/* Each word decides two elements, so begin must be even. */
static void drop_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct call *call = context;
    const struct dropout *attrs = call->attrs;
    uint32_t threshold = dropout_threshold(attrs->rate), draws[PIECE_FLOATS];
    double scale = 1 / (1 - attrs->rate);
    struct generator stream = stream_in(call->in[1]);
    skip_words(&stream, begin / 2);

    for (int64_t first = begin; first < end; first += PIECE_FLOATS) {
        int64_t length = min64(end - first, PIECE_FLOATS);
        for (int64_t i = 0; i < length; i += 2) {
            uint64_t word = next_word(&stream);
            draws[i] = half_of(word, 0);
            draws[i + 1] = half_of(word, 1);
        }
        /* Multiplying before choosing lets the compiler use masks, where a branch would often be mispredicted.
         */
        if (call->out->dtype == TG_FLOAT32) {
            const float *restrict x = (const float *)call->in[0]->data + first;
            float *restrict y = (float *)call->out->data + first;
            for (int64_t i = 0; i < length; i++) {
                float kept = x[i] * (float)scale;
                y[i] = draws[i] < threshold ? 0 : kept;
            }
        } else {
            const double *restrict x = (const double *)call->in[0]->data + first;
            double *restrict y = (double *)call->out->data + first;
            for (int64_t i = 0; i < length; i++) {
                double kept = x[i] * scale;
                y[i] = draws[i] < threshold ? 0 : kept;
            }
        }
    }
}

static tg_status dropout_kernel(const struct call *call)
{
    struct call context = *call;
    parallel_for(drop_range, &context, call->out->size, PIECE_FLOATS, 0.7);
    return TG_OK;
}

static void dropout_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    struct dropout attrs = *(const struct dropout *)node->attrs;
    dx[0] = tgi_run(node->op, (tg_tensor *[]){dy, node->inputs[1]}, 2, &attrs);
}

static const struct op dropout_op = {"dropout",
                                     INPUTS({"x", FLOAT_DTYPES, 0}, STREAM_INPUT(0)),
                                     ATTR_ROWS(dropout, INNER_ATTR(dropout, rate)),
                                     COMPUTES_IN(REAL_DTYPES),
                                     .kernel = dropout_kernel,
                                     .gradient = dropout_gradient};

const struct op *const tgi_dropout_ops[] = {&dropout_op, NULL};

tg_tensor *tg_dropout(tg_generator *generator, tg_tensor *x, double rate)
{
    const struct value *value = value_of(x, __func__, "x");
    if (!value || !generator_of(generator, __func__) ||
        tgi_check_tensor_dtype(value->dtype, FLOAT_DTYPES, __func__, "x"))
        return NULL;
    if (!(rate >= 0 && rate < 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'rate' must be from 0 up to but without 1, but got %g",
                             __func__, rate);
    if (rate == 0) return tg_clone(x); /* and evaluating leaves the stream of training as it was */
    return tgi_run_drawing(&dropout_op, (tg_tensor *[]){x, NULL}, 1, &(struct dropout){rate}, generator,
                           divide_up(value->size, 2), __func__);
}
