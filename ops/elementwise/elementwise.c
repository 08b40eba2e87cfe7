#include "ops/elementwise/elementwise.h"

#include "ops/elements/convert.h"
#include "ops/elements/strided.h"
#include "runtime/platform/pool.h"

enum { MOST_OPERANDS = 3, GRAIN = 1024, SHORT_CALL = 4 * GRAIN, SHORTEST_ROW = 12 };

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
    tg_dtype computed;
    elementwise_loop *loop; /* NULL for reals, which have the next */
    rows_loop *in_rows;
    int64_t columns;
    struct row_operand operands[MOST_OPERANDS];
};

static void run_directly(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const void *in[MOST_OPERANDS];
    for (int i = 0; i < job->call->count; i++) in[i] = element_at(job->call->in[i]->data, begin, job->computed);
    job->loop(in, element_at(job->call->out->data, begin, job->computed), end - begin);
}

/* Sees the result as a matrix, along each of whose axes an operand either moves or repeats. False if it takes
 * more axes than two, or if the rows are too short to fill vectors. */
static bool find_rows(struct job *job)
{
    const struct call *call = job->call;
    const tg_dims *shape = &call->out->shape;
    unsigned moving[2] = {0}; /* bit i stands for operand i: along a row, and from row to row */
    int group = 0;
    job->columns = 1;
    for (int back = 1; back <= shape->count; back++) {
        if (shape->at[shape->count - back] == 1) continue;
        unsigned moves = 0;
        for (int i = 0; i < call->count; i++) {
            const tg_dims *own = &call->in[i]->shape;
            if (back <= own->count && own->at[own->count - back] != 1) moves |= 1U << i;
        }
        if (moving[group] && moves != moving[group] && ++group == COUNT(moving)) return false;
        moving[group] = moves;
        if (group == 0) job->columns *= shape->at[shape->count - back];
    }
    for (int i = 0; i < call->count; i++) {
        bool repeats = !(moving[0] >> i & 1);
        int64_t stride = !(moving[1] >> i & 1) ? 0 : repeats ? 1 : job->columns;
        job->operands[i] = (struct row_operand){call->in[i]->data, stride, repeats};
    }
    return group == 0 || job->columns >= SHORTEST_ROW;
}

/* A range may start and end in the middle of a row. */
static void run_in_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    int64_t row = begin ? begin / job->columns : 0, column = begin - row * job->columns;
    for (int64_t at = begin; at < end; column = 0) {
        int64_t columns = min64(job->columns - column, end - at);
        int64_t rows = column == 0 && end - at > columns ? (end - at) / columns : 1;
        struct row_operand in[MOST_OPERANDS];
        for (int i = 0; i < job->call->count; i++) {
            in[i] = job->operands[i];
            in[i].first =
                const_element_at(in[i].first, row * in[i].stride + (in[i].repeats ? 0 : column), job->computed);
        }
        job->in_rows(in, element_at(job->call->out->data, at, job->computed), rows, columns);
        at += rows * columns;
        row += rows;
    }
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
        struct row_operand row[MOST_OPERANDS];
        for (int i = 0; i < call->count; i++) {
            bool repeats = !job->loop && call->in[i]->size == 1;
            in[i] = next_piece(&operands[i], call->in[i], job->computed, at, repeats ? 1 : count);
            row[i] = (struct row_operand){in[i], 0, repeats};
        }
        union piece piece;
        void *out = element_at(call->out->data, at, call->out->dtype);
        void *result = call->out->dtype == job->computed ? out : &piece;
        if (job->loop)
            job->loop(in, result, count);
        else
            job->in_rows(row, result, 1, count);
        if (result != out) tgi_convert(out, call->out->dtype, result, job->computed, count);
    }
}

/* For operands of the dtype. Returns the one that the loop computes in. */
static inline tg_dtype choose_loop(struct job *job, const struct elementwise *family, tg_dtype dtype)
{
    if (dtype == TG_BOOL && family->bools) {
        job->loop = family->bools;
        return dtype;
    }
    if (dtype == TG_INT32 && family->int32) {
        job->loop = family->int32;
        return dtype;
    }
    if (dtype_in(dtype, WHOLE_DTYPES) && family->whole) {
        job->loop = family->whole;
        return TG_INT64;
    }
    if (dtype == TG_COMPLEX64 && family->complex64) {
        job->loop = family->complex64;
        return dtype;
    }
    if ((dtype_in(dtype, COMPLEX_DTYPES) || family->real == NO_REAL_LOOP) && family->complex_numbers) {
        job->loop = family->complex_numbers;
        return TG_COMPLEX128;
    }
    job->in_rows = real_loop_of(family, dtype);
    return dtype == TG_FLOAT64 ? TG_FLOAT64 : TG_FLOAT32;
}

NEVER_INLINE static void run_job(const struct call *call, const struct elementwise *family)
{
    const struct value *out = call->out;
    struct job job; /* clearing it would cost as much as a short loop */
    job.call = call;
    job.loop = NULL;
    job.computed = choose_loop(&job, family, call->in[call->count - 1]->dtype);

    bool converts = out->dtype != job.computed, broadcasts = false;
    for (int i = 0; i < call->count; i++) {
        converts |= call->in[i]->dtype != job.computed;
        broadcasts |= call->in[i]->size != out->size;
    }
    range_task *task = run_in_pieces;
    if (!converts && !job.loop && find_rows(&job))
        task = run_in_rows;
    else if (!converts && job.loop && !broadcasts)
        task = run_directly;
    parallel_for(task, &job, out->size, GRAIN, family->work * (double)dtype_size(job.computed) / sizeof(float));
}

/* Most calls are one row of reals and scalars, too short for threads, and so short that planning would show. */
tg_status tgi_elementwise_kernel(const struct call *call)
{
    const struct elementwise *family = call->op->family;
    const struct value *out = call->out;
    struct row_operand in[MOST_OPERANDS];
    bool is_plain =
        family->real != NO_REAL_LOOP && dtype_in(out->dtype, REAL_DTYPES) && out->size <= SHORT_CALL;
    for (int i = 0; is_plain && i < call->count; i++) {
        const struct value *operand = call->in[i];
        in[i] = (struct row_operand){operand->data, 0, operand->size == 1};
        is_plain = operand->dtype == out->dtype && (operand->size == out->size || operand->size == 1);
    }
    if (is_plain)
        real_loop_of(family, out->dtype)(in, out->data, 1, out->size);
    else
        run_job(call, family);
    return TG_OK;
}

void tgi_combine(const struct elementwise *family, const struct value *a, const struct value *b,
                 struct value *out)
{
    const struct op op = {.family = family};
    tgi_elementwise_kernel(
        &(struct call){.op = &op, .in = (const struct value *[]){a, b}, .count = 2, .out = out});
}
