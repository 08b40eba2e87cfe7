/* The recurrent kernels. Their arrays are [steps, batch, ...], with the steps in the order in which they run.
 * Only the product with h is taken step by step, each thread with rows of its own; the others span all steps.
 */
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "ops/elements/transpose.h"
#include "ops/fused.h"
#include "ops/matmul/gemm.h"
#include "ops/recurrent/recurrent.h"
#include "runtime/platform/pool.h"

struct job {
    const struct cell *cell;
    const struct recurrent *attrs;
    const struct value *in[LENGTHS + 1]; /* NULL if left out */
    const struct value *y;               /* or dy */
    const char *who;
    tg_dtype dtype;
    int64_t batch, steps, inputs, hidden, width; /* the last of all gates together */
    void *gates, *states[2];                     /* what the gradient needs; the states have a step more */
    void *x, *from_h, *d_gates, *d_states[2];
    struct matrix weights; /* of the product in each step */
    int parts;
    char *scratch;
    size_t scratch_bytes;
};

static void measure(struct job *job)
{
    const tg_dims *x = &job->in[SEQUENCE]->shape;
    job->dtype = job->y->dtype;
    job->batch = x->at[0];
    job->steps = x->at[1];
    job->inputs = x->at[2];
    job->hidden = last_length(&job->y->shape);
    job->width = job->cell->gates * job->hidden;
    struct product step = {job->dtype, job->batch, job->width, job->width};
    job->scratch_bytes =
        (size_t)round_up((int64_t)gemm_loops(job->dtype)->scratch_bytes(&step), BLOCK_ALIGNMENT);
    step.k = job->hidden + 32;
    job->parts = tgi_workers_for(divide_up(job->batch, 2), work_of(&step) * (double)job->steps);
}

bool tgi_describe_history(const struct call *call, struct value *memo)
{
    const struct cell *cell = call->op->family;
    const tg_dims *x = &call->in[SEQUENCE]->shape;
    describe_like(memo, call->out);
    memo->shape = TG_DIMS((cell->gates + 2) * x->at[1] + 2, x->at[0], last_length(&call->out->shape));
    return true;
}

static void *row_of(const struct job *job, void *array, int64_t step, int64_t row, int64_t width)
{
    return element_at(array, (step * job->batch + row) * width, job->dtype);
}

static void lay_out_history(struct job *job, void *history)
{
    job->gates = history;
    job->states[0] = row_of(job, job->gates, job->steps, 0, job->width);
    job->states[1] = row_of(job, job->states[0], job->steps + 1, 0, job->hidden);
}

static int64_t time_of(const struct job *job, int64_t step)
{
    return job->attrs->reverse && step < job->steps ? job->steps - 1 - step : step;
}

static bool is_running(const struct job *job, int64_t step, int64_t row)
{
    const struct value *lengths = job->in[LENGTHS];
    return !lengths || time_of(job, step) < whole_at(lengths->data, row, lengths->dtype);
}

/* A step's place in a tensor [batch, steps, width]. */
static void *place_in(const struct job *job, void *data, const tg_dims *shape, int64_t step, int64_t row)
{
    return element_at(data, (row * shape->at[1] + time_of(job, step)) * shape->at[2], job->dtype);
}

static void *place_in_y(const struct job *job, int64_t step, int64_t row)
{
    return place_in(job, job->y->data, &job->y->shape, step, row);
}

/* NULL stands for zeros. */
static void copy(const struct job *job, void *to, const void *from, int64_t count)
{
    if (from)
        memcpy(to, from, (size_t)count * dtype_size(job->dtype));
    else
        tgi_fill(to, job->dtype, count, 0);
}

static void order_x(const struct job *job)
{
    const struct value *x = job->in[SEQUENCE];
    for (int64_t step = 0; step < job->steps; step++)
        for (int64_t row = 0; row < job->batch; row++)
            copy(job, row_of(job, job->x, step, row, job->inputs),
                 is_running(job, step, row) ? place_in(job, x->data, &x->shape, step, row) : NULL, job->inputs);
}

/* c = a b + bias on the pool, unless c is NULL. */
static tg_status multiply(const struct job *job, void *c, int64_t m, int64_t n, int64_t k, struct matrix a,
                          struct matrix b, const void *bias)
{
    if (!c || m == 0 || n == 0) return TG_OK;
    return tgi_multiply(&(struct product){job->dtype, m, n, k, a, b, c, n, .bias = bias}, job->who);
}

static struct cell_work work_at(const struct job *job, int64_t step, int64_t row)
{
    int64_t hidden = job->hidden;
    return (struct cell_work){hidden,
                              row_of(job, job->gates, step, row, job->width),
                              row_of(job, job->states[0], step, row, hidden),
                              row_of(job, job->states[1], step, row, hidden),
                              row_of(job, job->states[0], step + 1, row, hidden),
                              row_of(job, job->states[1], step + 1, row, hidden),
                              .y = place_in_y(job, step, row)};
}

/* One block for arrays of these many elements, and then the scratch of each part. NULL on failure. */
static void *allocate(struct job *job, void **const *arrays, const int64_t *counts, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += round_up(counts[i], BLOCK_ALIGNMENT);
    void *block =
        tgi_alloc(as_size(total * (int64_t)dtype_size(job->dtype) + job->parts * (int64_t)job->scratch_bytes),
                  1, job->who);
    job->scratch = block;
    for (int i = 0; block && i < count; i++) {
        *arrays[i] = job->scratch;
        job->scratch = element_at(job->scratch, round_up(counts[i], BLOCK_ALIGNMENT), job->dtype);
    }
    return block;
}

/* ---- Forward ---- */

static void run_forward(const struct job *job, int64_t first, int64_t end, void *scratch)
{
    cell_loop *loop = cell_loops(job->dtype)->forward[job->cell->kind];
    struct product product = {job->dtype,
                              end - first,
                              job->width,
                              job->hidden,
                              .b = job->weights,
                              .c = row_of(job, job->from_h, 0, first, job->width),
                              .c_stride = job->width};
    if (job->cell->kind == GRU_CELL) product.bias = data_if_given(job->in[RECURRENT_BIAS]);
    for (int64_t step = 0; step < job->steps; step++) {
        product.a = row_major(row_of(job, job->states[0], step, first, job->hidden), job->hidden, false);
        gemm_loops(job->dtype)->multiply(&product, scratch);
        for (int64_t row = first; row < end; row++) {
            struct cell_work work = work_at(job, step, row);
            work.from_h = row_of(job, job->from_h, 0, row, job->width);
            if (is_running(job, step, row)) {
                loop(&work);
                continue;
            }
            copy(job, work.next_h, work.h, job->hidden);
            copy(job, work.next_c, job->cell->states > 1 ? work.c : NULL, job->hidden);
            copy(job, work.y, NULL, job->hidden);
        }
    }
}

static void forward_parts(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t part = begin; part < end; part++)
        run_forward(job, job->batch * part / job->parts, job->batch * (part + 1) / job->parts,
                    job->scratch + (size_t)worker * job->scratch_bytes);
}

static tg_status find_y(struct job *job)
{
    order_x(job);
    if (multiply(job, job->gates, job->steps * job->batch, job->width, job->inputs,
                 row_major(job->x, job->inputs, false),
                 row_major(job->in[INPUT_WEIGHTS]->data, job->width, false),
                 data_if_given(job->in[INPUT_BIAS])))
        return tg_error();
    for (int i = 0; i < job->cell->states; i++)
        copy(job, job->states[i], data_if_given(job->in[first_state_of(job->cell) + i]),
             job->batch * job->hidden);
    job->weights = row_major(job->in[RECURRENT_WEIGHTS]->data, job->width, false);
    tgi_run_on_workers(forward_parts, job, job->parts, 1, job->parts);
    for (int i = 0; job->attrs->appends_states && i < job->cell->states; i++)
        for (int64_t row = 0; row < job->batch; row++)
            copy(job, place_in_y(job, job->steps + i, row),
                 row_of(job, job->states[i], job->steps, row, job->hidden), job->hidden);
    return TG_OK;
}

tg_status tgi_recurrent_kernel(const struct call *call)
{
    struct job job = {call->op->family, call->attrs, .y = call->out, .who = call->who};
    for (int i = 0; i <= LENGTHS; i++) job.in[i] = call->in[i];
    measure(&job);
    struct value described;
    tgi_describe_history(call, &described);
    void *memo = result_data(call, 1), *history = NULL, **arrays[] = {&job.x, &job.from_h, &history};
    int64_t counts[] = {job.in[SEQUENCE]->size, job.batch * job.width,
                        memo ? 0 : product_of(&described.shape, 0, described.shape.count)};
    void *block = allocate(&job, arrays, counts, COUNT(counts));
    if (!block) return TG_ERROR_MEMORY;
    lay_out_history(&job, memo ? memo : history);
    tg_status status = find_y(&job);
    tgi_free(block);
    return status;
}

/* ---- Backward. from_h holds gradients, for every step; the LSTM's are those of its gates. ---- */

static void run_backward(const struct job *job, int64_t first, int64_t end, void *scratch)
{
    cell_loop *loop = cell_loops(job->dtype)->gradient[job->cell->kind];
    struct product product = {job->dtype,
                              end - first,
                              job->hidden,
                              job->width,
                              .b = job->weights,
                              .c = row_of(job, job->d_states[0], 0, first, job->hidden),
                              .c_stride = job->hidden,
                              .accumulates = true};
    for (int64_t step = job->steps - 1; step >= 0; step--) {
        for (int64_t row = first; row < end; row++) {
            struct cell_work work = work_at(job, step, row);
            work.from_h = row_of(job, job->from_h, step, row, job->width);
            work.d_gates = row_of(job, job->d_gates, step, row, job->width);
            work.dh = row_of(job, job->d_states[0], 0, row, job->hidden);
            work.dc = row_of(job, job->d_states[1], 0, row, job->hidden);
            if (is_running(job, step, row)) {
                loop(&work);
                continue;
            }
            copy(job, work.from_h, NULL, job->width);
            copy(job, work.d_gates, NULL, job->width);
        }
        product.a = row_major(row_of(job, job->from_h, step, first, job->width), job->width, false);
        gemm_loops(job->dtype)->multiply(&product, scratch);
    }
}

static void backward_parts(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t part = begin; part < end; part++)
        run_backward(job, job->batch * part / job->parts, job->batch * (part + 1) / job->parts,
                     job->scratch + (size_t)worker * job->scratch_bytes);
}

/* The gradients of one product's weights and bias, given what it multiplied and the gradient of its result. */
static tg_status find_weight_gradients(const struct job *job, void *of_weights, void *of_bias,
                                       const void *factor, int64_t depth, const void *slopes, const void *ones)
{
    int64_t rows = job->steps * job->batch;
    struct matrix b = row_major(slopes, job->width, false);
    return multiply(job, of_weights, depth, job->width, rows, row_major(factor, depth, true), b, NULL)
               ? tg_error()
               : multiply(job, of_bias, 1, job->width, rows, row_major(ones, rows, false), b, NULL);
}

static tg_status find_dx(const struct job *job, void *dx)
{
    if (multiply(job, job->x, job->steps * job->batch, job->inputs, job->width,
                 row_major(job->d_gates, job->width, false),
                 row_major(job->in[INPUT_WEIGHTS]->data, job->width, true), NULL))
        return tg_error();
    for (int64_t step = 0; step < job->steps; step++)
        for (int64_t row = 0; row < job->batch; row++)
            copy(job, place_in(job, dx, &job->in[SEQUENCE]->shape, step, row),
                 row_of(job, job->x, step, row, job->inputs), job->inputs);
    return TG_OK;
}

static tg_status find_gradients(struct job *job, void *const *dx, void *turned_weights, void *ones)
{
    transpose_loops(job->dtype)
        ->copy(turned_weights, job->hidden, job->in[RECURRENT_WEIGHTS]->data, job->width, job->hidden,
               job->width);
    job->weights = row_major(turned_weights, job->hidden, false);
    for (int i = 0; i < job->cell->states; i++)
        for (int64_t row = 0; row < job->batch; row++)
            copy(job, row_of(job, job->d_states[i], 0, row, job->hidden),
                 job->attrs->appends_states ? place_in_y(job, job->steps + i, row) : NULL, job->hidden);
    tgi_run_on_workers(backward_parts, job, job->parts, 1, job->parts);
    for (int i = 0, first = first_state_of(job->cell); i < job->cell->states; i++)
        if (dx[first + i]) copy(job, dx[first + i], job->d_states[i], job->batch * job->hidden);

    if (dx[INPUT_WEIGHTS]) order_x(job);
    tgi_fill(ones, job->dtype, job->steps * job->batch, 1);
    if (find_weight_gradients(job, dx[INPUT_WEIGHTS], dx[INPUT_BIAS], job->x, job->inputs, job->d_gates,
                              ones) ||
        find_weight_gradients(job, dx[RECURRENT_WEIGHTS],
                              job->cell->kind == GRU_CELL ? dx[RECURRENT_BIAS] : NULL, job->states[0],
                              job->hidden, job->from_h, ones))
        return tg_error();
    return dx[SEQUENCE] ? find_dx(job, dx[SEQUENCE]) : TG_OK;
}

tg_status tgi_recurrent_backward_kernel(const struct call *call)
{
    struct job job = {forward_op(call)->family, call->attrs, .y = call->in[DY], .who = call->who};
    void *dx[MOST_INPUTS];
    find_gradient_data(call, dx);
    for (int i = 0; i <= LENGTHS; i++) job.in[i] = call->in[FORWARD_INPUTS + i];
    measure(&job);
    lay_out_history(&job, call->in[MEMO]->data);
    bool is_lstm = job.cell->kind == LSTM_CELL;
    int64_t rows = job.steps * job.batch, state = job.batch * job.hidden;
    void *turned_weights = NULL, *ones = NULL;
    void **arrays[] = {&job.x,           &job.d_gates,    &job.from_h, &job.d_states[0],
                       &job.d_states[1], &turned_weights, &ones};
    int64_t counts[] = {rows * job.inputs,
                        rows * job.width,
                        is_lstm ? 0 : rows * job.width,
                        state,
                        state,
                        job.hidden * job.width,
                        rows};
    void *block = allocate(&job, arrays, counts, COUNT(counts));
    if (!block) return TG_ERROR_MEMORY;
    if (is_lstm) job.from_h = job.d_gates;
    tg_status status = find_gradients(&job, dx, turned_weights, ones);
    tgi_free(block);
    return status;
}
