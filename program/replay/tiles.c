/* Running a chain: each worker calls the steps' ordinary kernels on one tile after another. */
#include "program/replay/plan.h"
#include "runtime/platform/pool.h"

enum { MOST_OPERANDS = 3, RESULT = MOST_OPERANDS, MEMO, ROLES };
enum { MOST_STREAMS = 6, LEAST_STREAMED = 1 << 17, LINE_ELEMENTS = BLOCK_ALIGNMENT / sizeof(float) };

struct chain {
    struct call call;
    const struct trace *trace;
    int first, last;
    int link_count;
    int64_t size, period, tile_length;
    size_t tile_bytes, tile_count;
};

/* A step's call on one tile. */
struct link {
    struct call call;
    const struct value *in[MOST_OPERANDS];
    struct memo *memo;
    struct memo operands[ROLES]; /* of which only the last is used as more than a value */
};

/* An operand that exists whole, and so moves on from tile to tile. */
struct cursor {
    struct value *value;
    char *whole;
    int64_t element_size;
};

/* What one worker has. */
struct bench {
    const struct chain *chain;
    char *tiles;
    struct link *links;
    struct cursor *cursors;
    int cursor_count;
};

struct job {
    const struct chain *chain;
    char *scratch;
    size_t bytes; /* for each worker */
};

static void set_operand(struct bench *bench, struct value *value, int term, int64_t length)
{
    const struct chain *chain = bench->chain;
    const struct term *root = root_of(chain->trace, term);
    *value = *value_in(chain->trace, term);
    if (value->size != chain->size) {
        value->shape = value->size == 1 ? TG_NO_DIMS : TG_DIMS(value->size);
        return;
    }
    value->size = length;
    value->shape = chain->period == 1 ? TG_DIMS(length) : TG_DIMS(length / chain->period, chain->period);
    if (root->home == IN_TILE)
        value->data = bench->tiles + root->place * chain->tile_bytes;
    else
        bench->cursors[bench->cursor_count++] =
            (struct cursor){value, value->data, (int64_t)dtype_size(value->dtype)};
}

static void set_links(struct bench *bench, int64_t length)
{
    const struct chain *chain = bench->chain;
    struct link *link = bench->links;
    bench->cursor_count = 0;
    for (const struct step *step = &chain->trace->steps[chain->first];
         step <= &chain->trace->steps[chain->last]; step++) {
        if (step->kind != KERNEL_STEP) continue;
        link->memo = &link->operands[MEMO];
        link->call = (struct call){step->op,
                                   step->who,
                                   .in = link->in,
                                   .count = step->count,
                                   .attrs = step->attrs,
                                   .out = &link->operands[RESULT].value,
                                   .view_start = NOT_A_VIEW,
                                   .memo = step->out[1] == NO_TERM ? NULL : &link->memo};
        for (int i = 0; i < step->count; i++) {
            link->in[i] = &link->operands[i].value;
            set_operand(bench, &link->operands[i].value, step->in[i], length);
        }
        for (int i = 0; i < step->out_count; i++)
            if (step->out[i] != NO_TERM)
                set_operand(bench, &link->operands[RESULT + i].value, step->out[i], length);
        link++;
    }
}

/* The first operands that exist whole, each once. */
static int find_streams(const struct bench *bench, struct cursor *streams)
{
    int count = 0;
    for (int i = 0; i < bench->cursor_count && count < MOST_STREAMS; i++) {
        bool is_new = true;
        for (int j = 0; j < count; j++) is_new &= streams[j].whole != bench->cursors[i].whole;
        if (is_new) streams[count++] = bench->cursors[i];
    }
    return count;
}

static inline void prefetch_elements(const struct cursor *streams, int count, int64_t first, int64_t length)
{
    for (const struct cursor *stream = streams; stream < streams + count; stream++)
        for (int64_t byte = first * stream->element_size; byte < (first + length) * stream->element_size;
             byte += BLOCK_ALIGNMENT)
            __builtin_prefetch(stream->whole + byte, 0, 2);
}

/* Each link fetches its share of the next tile, or memory would idle while the links between the first and the
 * last compute. A pointwise kernel that has run once cannot fail. */
static void run_tiles(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    const struct chain *chain = job->chain;
    struct bench bench = {chain, job->scratch + (size_t)worker * job->bytes};
    bench.links = (void *)(bench.tiles + chain->tile_count * chain->tile_bytes);
    bench.cursors = (void *)(bench.links + chain->link_count);
    struct cursor streams[MOST_STREAMS];
    int stream_count = 0;
    int64_t share = round_up(divide_up(chain->tile_length, chain->link_count), LINE_ELEMENTS);
    for (int64_t at = begin, length = 0; at < end; at += length) {
        if (length != min64(chain->tile_length, end - at)) {
            set_links(&bench, length = min64(chain->tile_length, end - at));
            stream_count = chain->size >= LEAST_STREAMED ? find_streams(&bench, streams) : 0;
        }
        for (const struct cursor *cursor = bench.cursors; cursor < bench.cursors + bench.cursor_count; cursor++)
            cursor->value->data = cursor->whole + at * cursor->element_size;
        int64_t ahead = at + length, stop = min64(ahead + length, chain->size);
        for (const struct link *link = bench.links; link < bench.links + chain->link_count;
             link++, ahead += share) {
            prefetch_elements(streams, stream_count, ahead, min64(share, stop - ahead));
            link->call.op->kernel(&link->call);
        }
    }
}

static tg_status run_chain(const struct call *call)
{
    const double nanoseconds_per_element = 0.12;
    const struct chain *chain = (const void *)call;
    int workers = tgi_workers_for(divide_up(chain->size, chain->tile_length),
                                  (double)chain->size * chain->link_count * nanoseconds_per_element);
    size_t bytes = chain->tile_count * chain->tile_bytes +
                   (size_t)chain->link_count * (sizeof(struct link) + ROLES * sizeof(struct cursor));
    struct job job = {chain, .bytes = (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT)};
    if (!(job.scratch = tgi_alloc((size_t)workers, job.bytes, call->who))) return TG_ERROR_MEMORY;
    tgi_run_on_workers(run_tiles, &job, chain->size, chain->tile_length, workers);
    tgi_free(job.scratch);
    return TG_OK;
}

tg_status tgi_prepare_chain(struct plan *plan, int first, struct instruction *instruction)
{
    const struct trace *trace = &plan->trace;
    const struct step *steps = trace->steps;
    struct chain *chain = tgi_trace_alloc(&plan->trace, sizeof *chain, NULL, steps[first].who);
    if (!chain) return TG_ERROR_MEMORY;
    *chain = (struct chain){{.who = steps[first].who},
                            trace,
                            first,
                            steps[first].chain_end,
                            .size = value_in(trace, *steps[first].out)->size,
                            .period = 1};
    for (const struct step *step = &steps[first]; step <= &steps[chain->last]; step++) {
        if (step->kind != KERNEL_STEP) continue;
        chain->link_count++;
        chain->period = max64(chain->period, tgi_period_of(trace, step));
        for (int i = 0; i < step->out_count; i++) {
            const struct term *out = step->out[i] == NO_TERM ? NULL : &trace->terms[step->out[i]];
            if (!out || out->home != IN_TILE) continue;
            if (out->place >= chain->tile_count) chain->tile_count = out->place + 1;
            if (TILE_ELEMENTS * dtype_size(out->value.dtype) > chain->tile_bytes)
                chain->tile_bytes = TILE_ELEMENTS * dtype_size(out->value.dtype);
        }
    }
    chain->tile_length = TILE_ELEMENTS - TILE_ELEMENTS % chain->period;
    *instruction = (struct instruction){run_chain, &chain->call, first};
    return TG_OK;
}
