/* Attention's kernels, which find each head's arrays and share the tiles among threads. */
#include "ops/attention/attention.h"
#include "ops/elements/reals.h"
#include "ops/elements/strided.h"
#include "ops/fused.h"
#include "runtime/platform/pool.h"

struct job {
    struct attention_plan plan;
    const struct attention_loops *loops;
    const struct value *in[OPERAND_COUNT], *y, *dy; /* a mask that is left out is NULL */
    void *totals;
    int64_t heads, tiles; /* of queries, in a head */
    int64_t head_size[OPERAND_COUNT];
    char *scratch;
    size_t scratch_bytes;

    /* The gradient goes in parts, each of some heads or of some tiles in every head. Where parts would add to
     * the same elements, all but the first have sums of their own. */
    int parts;
    bool parts_take_tiles;
    void *const *dx;
    void *own_sums[OPERAND_COUNT];
};

/* Of the last axis for 1, and so on; 1 for an axis that is not there. */
static int64_t length_from_end(const struct value *x, int place)
{
    return x && x->shape.count >= place ? x->shape.at[x->shape.count - place] : 1;
}

/* With the inputs and y set. Returns the work of a forward pass. */
static double plan_job(struct job *job, const struct attention *attrs, const struct value *stream)
{
    const struct value *mask = job->in[MASK];
    struct attention_plan *plan = &job->plan;
    job->loops = attention_loops(job->y->dtype);
    /* Half of a causal tile on the diagonal is wasted. */
    bool is_mostly_diagonal = attrs->causal && steps_of(job->in[KEYS]) <= 2 * (int64_t)TILE_QUERIES;
    *plan = (struct attention_plan){
        .attrs = *attrs,
        .stream = stream ? stream_in(stream) : (struct generator){0},
        .queries = steps_of(job->y),
        .keys = steps_of(job->in[KEYS]),
        .depth = last_length(&job->in[KEYS]->shape),
        .value_depth = last_length(&job->y->shape),
        .tile_queries = steps_of(job->y) <= job->loops->few_queries ? 1 : TILE_QUERIES >> is_mostly_diagonal,
        .mask_query_stride = length_from_end(mask, 2) > 1 ? length_from_end(mask, 1) : 0,
        .mask_key_stride = length_from_end(mask, 1) > 1,
        .is_mask_bool = mask && mask->dtype == TG_BOOL};
    plan->attrs.offset = max64(-plan->queries, min64(attrs->offset, plan->keys));
    for (int i = 0; i < OPERAND_COUNT; i++)
        job->head_size[i] = length_from_end(job->in[i], 2) * length_from_end(job->in[i], 1);
    job->heads = product_of(&job->y->shape, 0, job->y->shape.count - 2);
    job->tiles = divide_up(plan->queries, plan->tile_queries);
    job->scratch_bytes = (size_t)round_up((int64_t)job->loops->scratch_bytes(plan), BLOCK_ALIGNMENT);
    return (double)job->heads * (200 + (double)(plan->queries + 8) * (double)plan->keys *
                                           (double)(plan->depth + plan->value_depth + 16) / 50);
}

static bool is_broadcast(const struct job *job, int operand)
{
    return product_of(&job->in[operand]->shape, 0, job->in[operand]->shape.count - 2) != job->heads;
}

/* Where a head's elements begin. */
static int64_t start_of(const struct job *job, int operand, int64_t head)
{
    int64_t start = 0, stride = job->head_size[operand];
    if (!is_broadcast(job, operand)) return head * stride;
    for (int place = 3; place <= job->in[operand]->shape.count; place++) {
        int64_t length = length_from_end(job->in[operand], place), whole = length_from_end(job->y, place);
        if (length > 1) start += head % whole * stride;
        head /= whole;
        stride *= length;
    }
    return start;
}

static struct attention_head head_at(const struct job *job, int64_t index, void *const *dx)
{
    tg_dtype dtype = job->y->dtype;
    int64_t result = index * job->plan.queries * job->plan.value_depth;
    struct attention_head head = {index, .dy = job->dy ? element_at(job->dy->data, result, dtype) : NULL,
                                  .y = element_at(job->y->data, result, dtype),
                                  .totals =
                                      element_if_given(job->totals, 2 * index * job->plan.queries, dtype)};
    for (int i = 0; i < OPERAND_COUNT && job->in[i]; i++) {
        int64_t start = start_of(job, i, index);
        head.in[i] = element_at(job->in[i]->data, start, job->in[i]->dtype);
        if (dx) head.dx[i] = element_if_given(dx[i], start, dtype);
    }
    return head;
}

static void attend(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t index = begin / job->tiles, tile = begin % job->tiles; begin < end; index++, tile = 0) {
        struct attention_head head = head_at(job, index, NULL);
        for (; tile < job->tiles && begin < end; tile++, begin++)
            job->loops->forward(&job->plan, &head, tile * job->plan.tile_queries,
                                job->scratch + (size_t)worker * job->scratch_bytes);
    }
}

tg_status tgi_attention_kernel(const struct call *call)
{
    struct job job = {.in = {call->in[QUERIES], call->in[KEYS], call->in[VALUES], call->in[MASK]},
                      .y = call->out};
    double work = plan_job(&job, call->attrs, call->count > STREAM ? call->in[STREAM] : NULL);
    job.totals = result_data(call, 1);
    int workers = tgi_workers_for(job.heads * job.tiles, work);
    if (!(job.scratch = tgi_alloc((size_t)workers, job.scratch_bytes, call->who))) return TG_ERROR_MEMORY;
    tgi_run_on_workers(attend, &job, job.heads * job.tiles, 1, workers);
    tgi_free(job.scratch);
    return TG_OK;
}

static void *sums_of_part(const struct job *job, int operand, int64_t part)
{
    if (part == 0 || !job->own_sums[operand]) return job->dx[operand];
    return element_at(job->own_sums[operand], (part - 1) * job->in[operand]->size, job->y->dtype);
}

static void find_gradients(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    int64_t head_parts = job->parts_take_tiles ? 1 : job->parts, tile_parts = job->parts / head_parts;
    for (int64_t part = begin; part < end; part++) {
        void *dx[OPERAND_COUNT];
        for (int i = 0; i < OPERAND_COUNT; i++) dx[i] = sums_of_part(job, i, part);
        int64_t end_head = job->heads * (part % head_parts + 1) / head_parts;
        for (int64_t index = job->heads * (part % head_parts) / head_parts; index < end_head; index++) {
            struct attention_head head = head_at(job, index, dx);
            for (int64_t tile = part % tile_parts; tile < job->tiles; tile += tile_parts)
                job->loops->gradient(&job->plan, &head, tile * job->plan.tile_queries,
                                     job->scratch + (size_t)worker * job->scratch_bytes);
        }
    }
}

static tg_status clear_sums(struct job *job, const char *who)
{
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (!job->dx[i]) continue;
        size_t bytes = bytes_of(job->in[i]), others = (size_t)job->parts - 1;
        memset(job->dx[i], 0, bytes);
        if (others == 0 || !(job->parts_take_tiles ? i != QUERIES : is_broadcast(job, i))) continue;
        if (!(job->own_sums[i] = tgi_alloc(others, bytes, who))) return TG_ERROR_MEMORY;
        memset(job->own_sums[i], 0, others * bytes);
    }
    return TG_OK;
}

tg_status tgi_attention_backward_kernel(const struct call *call)
{
    const struct value *dy = call->in[DY], *const *in = call->in + FORWARD_INPUTS;
    void *dx[MOST_INPUTS];
    find_gradient_data(call, dx);
    struct job job = {.in = {in[QUERIES], in[KEYS], in[VALUES], in[MASK]},
                      .y = call->in[RESULT],
                      .dy = dy,
                      .totals = call->in[MEMO]->data,
                      .dx = dx};
    double work = 2.5 * plan_job(&job, call->attrs, call->result_count > STREAM ? in[STREAM] : NULL);
    job.parts = tgi_workers_for(max64(job.heads, job.tiles / 2), work);
    job.parts_take_tiles =
        job.heads < 4 * (int64_t)job.parts && job.heads % job.parts != 0 && job.tiles / 2 >= job.parts;
    job.scratch = tgi_alloc((size_t)job.parts, job.scratch_bytes, call->who);
    tg_status status = job.scratch ? clear_sums(&job, call->who) : TG_ERROR_MEMORY;
    if (status == TG_OK) tgi_run_on_workers(find_gradients, &job, job.parts, 1, job.parts);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        for (int part = 1; status == TG_OK && job.own_sums[i] && part < job.parts; part++)
            tgi_add_run(dx[i], sums_of_part(&job, i, part), in[i]->size, dy->dtype);
        tgi_free(job.own_sums[i]);
    }
    tgi_free(job.scratch);
    return status;
}
