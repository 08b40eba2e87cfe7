#include "program/formula/blocks.h"

#include "grad/backward.h"
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/unbroadcast.h"
#include "program/control/loop.h"
#include "program/replay/plan.h"
#include "program/trace/interpreter.h"
#include "runtime/platform/pool.h"

struct blocks {
    struct routine *body;
    struct routine
        *sloped; /* the body with its slope as a second output, or NULL. It lasts only for the call */
};

/* ---- The kernel ---- */

struct job {
    const struct call *call;
    struct routine *body;
    _Atomic bool has_failed;
};

static const struct value *rows_of(struct value *rows, const struct value *whole, int64_t start, int64_t count)
{
    *rows = (struct value){element_at(whole->data, start, whole->dtype), .size = count * BLOCK_LENGTH,
                           .dtype = whole->dtype, .shape = TG_DIMS(count, BLOCK_LENGTH)};
    return rows;
}

/* Scans that many blocks, from that element on. */
static tg_status scan(const struct job *job, int64_t start, int64_t count)
{
    const struct call *call = job->call;
    const struct trace *body = &job->body->trace;
    SCOPED struct value *out = tgi_alloc(1 + (size_t)call->count + (size_t)call->result_count,
                                         sizeof *out + sizeof(void *), call->who);
    if (!out) return TG_ERROR_MEMORY;
    struct value *rows = out + call->result_count;
    const struct value **in = (void *)(rows + call->count);
    *in = NULL;
    for (int i = 0; i < call->count; i++)
        in[1 + i] = i < body->row_count ? rows_of(&rows[i], call->in[i], start, count) : call->in[i];
    for (int i = 0; i < call->result_count; i++) rows_of(&out[i], &call->out[i], start, count);
    return tgi_scan_op.kernel(&(struct call){&tgi_scan_op, call->who, tgi_thread(), NULL, in, 1 + call->count,
                                             &(struct loop){job->body, count}, out, call->result_count,
                                             .view_start = NOT_A_VIEW});
}

static void scan_range(void *context, int64_t begin, int64_t end, UNUSED int worker)
{
    struct job *job = context;
    MUTING was_muted = tg_mute_error_handler(true);
    if (scan(job, begin * BLOCK_LENGTH, end - begin)) job->has_failed = true;
}

/* What is left over goes in a last block, which overlaps the one before it. */
static tg_status blocks_kernel(const struct call *call)
{
    const struct blocks *blocks = call->attrs;
    struct job job = {call, blocks->sloped && call->result_count > 1 ? blocks->sloped : blocks->body};
    int64_t size = call->out->size;
    if (!tgi_plan_of(job.body, call->who)) return tg_error();
    parallel_for(scan_range, &job, size / BLOCK_LENGTH, 1, 0.05 * BLOCK_LENGTH * job.body->trace.step_count);
    if (job.has_failed) return tg_fail(TG_ERROR_MEMORY, "%s: out of memory", call->who);
    return size % BLOCK_LENGTH ? scan(&job, size - BLOCK_LENGTH, 1) : TG_OK;
}

static tg_status blocks_shape(struct call *call)
{
    const struct trace *body = &((const struct blocks *)call->attrs)->body->trace;
    for (int i = 0; i < body->output_count; i++) call->out[i].dtype = value_in(body, body->outputs[i])->dtype;
    return TG_OK;
}

static bool slope_memo(const struct call *call, struct value *memo)
{
    describe_like(memo, call->out);
    return ((const struct blocks *)call->attrs)->sloped;
}

static gradient_rule blocks_gradient;

#define IN_BLOCKS                                                                                       \
    INPUTS({"operands", NUMERIC_DTYPES, INPUT_SAVED}),                                                  \
        ATTR_ROWS(blocks, INNER_ATTR(blocks, body), INNER_ATTR(blocks, sloped)), .shape = blocks_shape, \
                                                                                 .kernel = blocks_kernel

static const struct op forward_op = {"formula", IN_BLOCKS, .flags = OP_HOLDS_SHARED | OP_TELLS_PATHS,
                                     .memo = slope_memo, .gradient = blocks_gradient};
static const struct op backward_op = {"formula_gradient", IN_BLOCKS};

/* The body of what a function does to a block of the inputs. It lasts as long as the tracing. */
static struct routine *trace_block(struct tracing **tracing, struct subject *subject, tg_tensor *const *inputs)
{
    int count = subject->function.input_count;
    SCOPED const struct value **arguments =
        tgi_alloc((size_t)count, sizeof(void *) + sizeof(struct value), subject->function.who);
    if (!arguments) return NULL;
    struct value *values = (void *)(arguments + count);
    for (int i = 0; i < count; i++) {
        bool is_row = i < subject->row_count;
        values[i] = (struct value){.id = new_id(tgi_thread()),
                                   .size = is_row ? BLOCK_LENGTH : 1,
                                   .dtype = value_at(inputs[i])->dtype,
                                   .is_weak = value_at(inputs[i])->is_weak,
                                   .shape = is_row ? TG_DIMS(BLOCK_LENGTH) : TG_NO_DIMS};
        arguments[i] = &values[i];
    }
    subject->arguments = arguments, subject->is_body = subject->is_derived = true, subject->promise = 1;
    return (*tracing = tgi_trace(tgi_cache_of_loops(), subject)) ? routine_of(*tracing) : NULL;
}

/* ---- Gradients. A body's steps are pointwise, so they serve for tensors of any shape too. ---- */

struct derivative {
    const struct trace *body;
    const bool *wanted;
    const char *who;
};

/* Whether a tape would see a path from that input to the output. `marks` has room for the terms. */
static bool reaches_output(const struct trace *body, int input, bool *marks)
{
    memset(marks, 0, (size_t)body->term_count);
    marks[body->inputs[input]] = true;
    tgi_spread(body, marks, true);
    return marks[*body->outputs];
}

/* Gives the gradients of the wanted inputs, side by side. With a shape, each is taken as spread to that. */
static tg_status differentiate(const struct derivative *self, tg_tensor *const *given, tg_tensor *dy,
                               const tg_dims *shape, tg_tensor **y, tg_tensor **gradients)
{
    int count = self->body->input_count, wanted = 0;
    SCOPED tg_tensor **inputs = tgi_alloc((size_t)count, 2 * sizeof(void *), self->who);
    if (!inputs) return TG_ERROR_MEMORY;
    tg_tensor **xs = inputs + count;
    for (int i = 0; i < count; i++) {
        bool is_spread = shape && i >= self->body->row_count;
        inputs[i] = !self->wanted[i]
                        ? given[i]
                        : (xs[wanted++] = is_spread ? tg_broadcast_to(given[i], *shape) : tg_clone(given[i]));
        if (!inputs[i]) return tg_error();
    }
    tg_tape_begin();
    if (tgi_evaluate_trace(&(struct interpreter){self->body, tgi_run_step}, inputs, y, self->who)) *y = NULL;
    return tgi_backward(tgi_thread(), &(struct backward_request){self->who, y, &dy, 1, xs, wanted, gradients,
                                                                 TG_UNCONNECTED_ZEROS, .ends_tape = true,
                                                                 .is_in_rule = true});
}

static tg_status value_and_slope(tg_tensor *const *inputs, tg_tensor **outputs, void *derivative)
{
    return differentiate(derivative, inputs, TG_NO_TENSOR, NULL, outputs, outputs + 1);
}

/* dy comes before the body's inputs. */
static tg_status gradients_of_block(tg_tensor *const *inputs, tg_tensor **outputs, void *derivative)
{
    tg_tensor *y = NULL;
    return differentiate(derivative, inputs + 1, *inputs, &TG_DIMS(BLOCK_LENGTH), &y, outputs);
}

/* `operands` has room for dy and the inputs. Each gradient has the whole shape. */
static tg_status run_backward(const struct node *node, struct derivative *self, int wanted,
                              tg_tensor **operands, tg_tensor **gradients)
{
    *operands = *node->dys;
    memcpy(operands + 1, node->inputs, (size_t)node->count * sizeof(void *));
    struct subject subject = {{gradients_of_block, self, 1 + node->count, wanted, node->who},
                              .row_count = 1 + self->body->row_count,
                              .parent = ((const struct blocks *)node->attrs)->body,
                              .variant = mixed_bytes(0, self->wanted, (size_t)node->count)};
    TRACING *tracing = NULL;
    struct blocks blocks = {trace_block(&tracing, &subject, operands)};
    for (int i = 0; i < wanted; i++) gradients[i] = NULL;
    return blocks.body ? tgi_run_all(&backward_op, operands, 1 + node->count, &blocks, gradients, wanted)
                       : tg_error();
}

/* A pass that anything watches or records is made of ordinary ops, from which every further order follows. */
static void blocks_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    const struct thread *thread = tgi_thread();
    const struct trace *body = &((const struct blocks *)node->attrs)->body->trace;
    size_t count = (size_t)node->count;
    SCOPED tg_tensor **gradients =
        tgi_alloc(1, (2 * count + 1) * sizeof(void *) + count + (size_t)body->term_count, node->who);
    if (!gradients) {
        tgi_clear_results(dx, node->count);
        return;
    }
    bool *is_wanted = (bool *)(gradients + 2 * count + 1),
         is_plain = thread->tape.is_recording || thread->watcher;
    int wanted = 0;
    for (int i = 0; i < node->count; i++) {
        wanted += is_wanted[i] = node->wanted[i] && reaches_output(body, i, is_wanted + count);
        is_plain |= is_wanted[i] && node->in[i].is_weak;
    }
    if (wanted == 0) return;
    struct derivative self = {body, is_wanted, node->who};
    tg_tensor *y = NULL;
    tg_status status = is_plain ? differentiate(&self, node->inputs, dy, NULL, &y, gradients)
                       : node->result_count > 1
                           ? status_of(*gradients = tgi_chain_mul_in_place(dy, node->outputs[1]))
                           : run_backward(node, &self, wanted, gradients + count, gradients);
    for (int i = 0, next = 0; i < node->count; i++)
        if (is_wanted[i]) dx[i] = status ? NULL : sum_to_input(node, i, gradients[next++]);
}

/* ---- A call. As with an activation, the slope for a lone tensor comes cheaply with the value. ---- */

tg_tensor *tgi_run_in_blocks(const struct pointwise *function, tg_tensor *const *inputs)
{
    const struct thread *thread = tgi_thread();
    const char *who = thread->who ? thread->who : forward_op.name;
    int count = function->input_count;
    struct subject subject = {{function->f, function->context, count, 1, who},
                              .row_count = function->row_count,
                              .variant = function->hash};
    TRACING *plain = NULL;
    TRACING *sloped = NULL;
    struct blocks blocks = {trace_block(&plain, &subject, inputs)};
    if (!blocks.body) return NULL;
    const struct trace *body = &blocks.body->trace;
    tg_dtype dtype = value_at(*inputs)->dtype;
    if (thread->tape.is_recording && function->has_one_tensor && dtype_in(dtype, REAL_DTYPES) &&
        value_in(body, *body->outputs)->dtype == dtype) {
        SCOPED bool *wanted = tgi_alloc((size_t)count, sizeof(bool), who);
        for (int i = 0; wanted && i < count; i++) wanted[i] = i == 0;
        subject = (struct subject){{value_and_slope, &(struct derivative){body, wanted, who}, count, 2, who},
                                   .row_count = 1,
                                   .parent = blocks.body};
        if (!wanted || !(blocks.sloped = trace_block(&sloped, &subject, inputs))) return NULL;
    }
    return tgi_run(&forward_op, inputs, count, &blocks);
}
