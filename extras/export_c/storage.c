/* Where each term's elements are: in an argument, a constant, a variable, the arena, or a loop's operands. */
#include "extras/export_c/exporter.h"
#include "ops/promote.h"
#include "program/control/loop.h"

static inline const struct loop *loop_of(const struct frame *body) { return body->loop->attrs; }

/* The term in whose place a term's elements lie. */
static const struct term *host_of(const struct trace *trace, int term)
{
    const struct term *root = root_of(trace, term);
    return root->home == IN_INPUT ? &trace->terms[root->place] : root;
}

bool tgi_is_carried_in_place(const struct trace *body, int carry)
{
    return host_of(body, body->outputs[carry]) == &body->terms[body->inputs[carry]];
}

/* C lets no two types share an array, so each dtype has an arena of its own. */
tg_status tgi_plan_storage(struct exporter *exporter, struct frame *frame)
{
    struct trace *trace = &frame->lowered.trace;
    for (tg_dtype dtype = 0; dtype < (tg_dtype)DTYPE_COUNT; dtype++) {
        size_t bytes = 0;
        if (tgi_c_type(dtype) && tgi_plan_arena(trace, true, TG_DTYPE_BIT(dtype), &bytes, EXPORTER))
            return TG_ERROR_MEMORY;
        frame->starts[dtype] = frame->outer ? frame->outer->ends[dtype] : 0;
        frame->ends[dtype] = frame->starts[dtype] + bytes;
    }
    if (!(frame->spares = store_array(&trace->storage, trace->carry_count, sizeof(size_t), NULL, EXPORTER)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->carry_count; i++) {
        const struct value *carry = value_in(trace, trace->outputs[i]);
        frame->spares[i] = frame->ends[carry->dtype];
        if (!tgi_is_carried_in_place(trace, i))
            frame->ends[carry->dtype] += bytes_of(carry) + (carry->size ? 0 : sizeof(double));
    }
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (frame->ends[dtype] > exporter->arena_bytes[dtype])
            exporter->arena_bytes[dtype] = frame->ends[dtype];
    return TG_OK;
}

static struct phrase plus(const char *base, int64_t offset)
{
    return offset ? tgi_phrase("%s + %lld", base, (long long)offset) : tgi_phrase("%s", base);
}

static struct phrase in_arena(tg_dtype dtype, size_t place, int64_t offset)
{
    return plus(PHRASE("state->arena.%ss", tg_dtype_name(dtype)),
                offset + (int64_t)(place / dtype_size(dtype)));
}

struct phrase tgi_scratch_address(struct exporter *exporter, tg_dtype dtype, int64_t count)
{
    size_t start = exporter->frame->ends[dtype], end = start + (size_t)count * dtype_size(dtype);
    if (end > exporter->arena_bytes[dtype]) exporter->arena_bytes[dtype] = end;
    return in_arena(dtype, start, 0);
}

static int place_among(const int *terms, int term)
{
    int index = 0;
    while (terms[index] != term) index++;
    return index;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the loops nest */

/* The row that this step of a loop has, of a term of the outer frame. */
static struct phrase row_address(struct exporter *exporter, const struct frame *body, int stack, int64_t offset)
{
    struct phrase first = tgi_address_in(exporter, body->outer, stack, offset);
    if (loop_of(body)->is_call) return first;
    if (strlen(first.text) > sizeof first.text - 40 && !exporter->status)
        exporter->status = tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' lies in too many loops over one tensor",
                                   body->loop->who);
    return tgi_phrase("%s + %lld * step%d", first.text,
                      (long long)(value_in(&body->outer->lowered.trace, stack)->size / loop_of(body)->length),
                      body->number);
}

struct phrase tgi_output_address(struct exporter *exporter, const struct frame *frame, int index,
                                 int64_t offset)
{
    const struct trace *trace = &frame->lowered.trace;
    if (!frame->outer) return plus(PHRASE("output%d", index), offset);
    if (index < trace->carry_count)
        return in_arena(value_in(trace, trace->outputs[index])->dtype, frame->spares[index], offset);
    return row_address(exporter, frame, frame->loop->out[index], offset);
}

/* A carry lies where the loop's result for it does. */
static struct phrase operand_address(struct exporter *exporter, const struct frame *body, int index,
                                     int64_t offset)
{
    const struct trace *trace = &body->lowered.trace;
    if (index < trace->carry_count)
        return tgi_address_in(exporter, body->outer, body->loop->out[index], offset);
    if (index < trace->carry_count + trace->row_count)
        return row_address(exporter, body, body->loop->in[1 + index], offset);
    return tgi_address_in(exporter, body->outer, body->loop->in[1 + index], offset);
}

struct phrase tgi_address_in(struct exporter *exporter, const struct frame *frame, int term, int64_t offset)
{
    const struct lowered *lowered = &frame->lowered;
    const struct term *host = host_of(&lowered->trace, term);
    tg_dtype dtype = host->value.dtype;
    offset += (int64_t)(lowered->trace.terms[term].offset / dtype_size(dtype));
    if (host->home == IN_ARENA) return in_arena(dtype, frame->starts[dtype] + host->place, offset);
    if (host->home == IN_OUTPUT) return tgi_output_address(exporter, frame, (int)host->place, offset);
    if (host->origin == CONSTANT) return tgi_constant(exporter, &host->value, offset);
    if (frame->outer)
        return operand_address(exporter, frame, place_among(lowered->trace.inputs, host->root), offset);
    const tg_tensor *variable = lowered->variables[host->root];
    return plus(variable ? PHRASE("state->%s", tgi_variable_member(exporter, variable).text)
                         : PHRASE("input%d", place_among(lowered->arguments, host->root)),
                offset);
}

bool tgi_has_unrounded(const struct frame *frame, int term)
{
    const struct trace *trace = &frame->lowered.trace;
    const struct term *root = root_of(trace, term);
    if (!value_in(trace, term)->is_weak) return false;
    if (root->origin != INPUT || !frame->outer)
        return root->home == IN_ARENA && tgi_producer(trace, root->root, &tgi_weaken_op);
    int index = place_among(trace->inputs, root->root);
    return index >= trace->carry_count && tgi_has_unrounded(frame->outer, frame->loop->in[1 + index]);
}

/* NOLINTEND(misc-no-recursion) */

void tgi_hand_out(struct exporter *exporter, int index)
{
    const struct trace *trace = current_trace(exporter);
    int term = trace->outputs[index];
    if (term == NO_TERM || value_in(trace, term)->size == 0) return;
    const struct term *root = root_of(trace, term);
    if (root->home == IN_OUTPUT && root->place == (size_t)index) return;
    tgi_say(&exporter->parts[RUN_BODY], "memcpy(%s, %s, %zu);",
            tgi_output_address(exporter, exporter->frame, index, 0).text, ADDRESS(exporter, term),
            bytes_of(value_in(trace, term)));
}

void tgi_keep_if_needed(struct exporter *exporter, int term)
{
    const struct term *kept = &current_trace(exporter)->terms[term];
    const tg_tensor *variable = exporter->frame->lowered.variables[term];
    if (variable && kept->home == IN_ARENA)
        tgi_say(&exporter->parts[RUN_BODY],
                "/* read again after it has changed */\nmemcpy(%s, state->%s, %zu);", ADDRESS(exporter, term),
                tgi_variable_member(exporter, variable).text, bytes_of(&kept->value));
}
