#include "ops/elementwise/elementwise.h"

#include "ops/data/convert.h"
#include "ops/data/strided.h"
#include "runtime/platform/pool.h"

enum { MOST_OPERANDS = 3, GRAIN = 1024 };

tg_status tgi_elementwise_shape(struct call *call)
{
    struct value *out = call->out;
    for (int i = 1; i < call->count; i++) {
        const tg_dims *shape = &call->in[i]->shape;
        if (same_shape(&out->shape, shape) || tgi_broadcast_shapes(&out->shape, shape)) continue;
        tg_dims first = call->in[0]->shape;
        return tgi_fail_shapes(call, "the shapes must broadcast", tgi_broadcast_shapes(&first, shape) ? 1 : 0,
                               i);
    }
    tg_dtype dtype = call->in[call->count - 1]->dtype;
    switch (((const struct elementwise *)call->op->family)->result) {
    case GIVES_SAME: out->dtype = dtype; break;
    case GIVES_BOOL: out->dtype = TG_BOOL; break;
    case GIVES_PART: out->dtype = part_dtype(dtype); break;
    case GIVES_COMPLEX: out->dtype = dtype == TG_FLOAT64 ? TG_COMPLEX128 : TG_COMPLEX64; break;
    }
    return TG_OK;
}

struct job {
    const struct call *call;
    elementwise_loop *loop;
    tg_dtype computed;
};

static void run_directly(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const void *in[MOST_OPERANDS];
    for (int i = 0; i < job->call->count; i++) in[i] = element_at(job->call->in[i]->data, begin, job->computed);
    job->loop(in, element_at(job->call->out->data, begin, job->computed), end - begin);
}

/* An input on its way to the inner loop. */
struct operand {
    union piece piece;
    struct strided view;
    int64_t period; /* after which its elements repeat */
    int64_t held;   /* the place in that period of what the piece holds, or -1 */
};

static void start_operand(struct operand *operand, const struct value *value, const struct value *out)
{
    struct strided *view = &operand->view;
    tgi_broadcast_view(view, value, &out->shape);
    operand->period = view->stride[0] == 0 ? out->size / view->length[0] : out->size;
    operand->held = -1;
}

static const void *next_piece(struct operand *operand, const struct value *value, tg_dtype computed,
                              int64_t begin, int64_t count)
{
    const struct strided *view = &operand->view;
    int64_t place = begin < operand->period ? begin : begin % operand->period;
    if (place == operand->held) return &operand->piece;

    bool is_native = value->dtype == computed;
    bool is_contiguous = view->stride[view->rank - 1] == 1 && operand->period == view->length[view->rank - 1] &&
                         place + count <= operand->period;
    if (is_native && is_contiguous) return element_at(value->data, place, computed);

    union piece gathered;
    void *elements = is_contiguous ? element_at(value->data, place, value->dtype)
                     : is_native   ? &operand->piece
                                   : &gathered;
    if (!is_contiguous) tgi_gather_range(elements, value->data, view, begin, begin + count);
    if (!is_native) tgi_convert(&operand->piece, computed, elements, value->dtype, count);
    operand->held = place;
    return &operand->piece;
}

static void run_in_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const struct call *call = job->call;
    struct operand operands[MOST_OPERANDS];
    int64_t room = PIECE_BYTES / (int64_t)dtype_size(job->computed), step = room;
    for (int i = 0; i < call->count; i++) {
        start_operand(&operands[i], call->in[i], call->out);
        /* With whole periods in each piece, a short operand such as a bias is laid out only once. */
        if (operands[i].period > 1 && operands[i].period <= room) step = room - room % operands[i].period;
    }

    for (int64_t at = begin; at < end; at += step) {
        int64_t count = min64(step, end - at);
        const void *in[MOST_OPERANDS];
        for (int i = 0; i < call->count; i++)
            in[i] = next_piece(&operands[i], call->in[i], job->computed, at, count);
        union piece result;
        void *out = element_at(call->out->data, at, call->out->dtype);
        job->loop(in, call->out->dtype == job->computed ? out : &result, count);
        if (call->out->dtype != job->computed)
            tgi_convert(out, call->out->dtype, &result, job->computed, count);
    }
}

tg_status tgi_elementwise_kernel(const struct call *call)
{
    const struct elementwise *family = call->op->family;
    const struct value *out = call->out;
    tg_dtype dtype = call->in[call->count - 1]->dtype;
    struct job job = {call, NULL, dtype == TG_FLOAT64 ? TG_FLOAT64 : TG_FLOAT32};
    if (dtype_in(dtype, COMPLEX_DTYPES) || family->real == NO_REAL_LOOP)
        job = (struct job){call, family->complex_numbers, TG_COMPLEX128};
    else if (dtype == TG_INT32 && family->int32)
        job = (struct job){call, family->int32, TG_INT32};
    else if (dtype_in(dtype, WHOLE_DTYPES) && family->whole)
        job = (struct job){call, family->whole, TG_INT64};
    else
        job.loop = elementwise_loops(dtype)->at[family->real];

    bool is_direct = out->dtype == job.computed;
    for (int i = 0; i < call->count; i++)
        if (call->in[i]->dtype != job.computed || call->in[i]->size != out->size) is_direct = false;
    parallel_for(is_direct ? run_directly : run_in_pieces, &job, out->size, GRAIN,
                 family->work * (double)dtype_size(job.computed) / sizeof(float));
    return TG_OK;
}

void tgi_combine(enum real_loop loop, const struct value *a, const struct value *b, struct value *out)
{
    const struct op op = {.family = &(const struct elementwise){loop, CHEAP}};
    tgi_elementwise_kernel(
        &(struct call){.op = &op, .in = (const struct value *[]){a, b}, .count = 2, .out = out});
}
