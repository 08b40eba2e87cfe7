/* The op, and its kernel. */
#include "program/control/loop.h"

#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "program/replay/plan.h"

enum { MOST_REACHES = 8 };

static tg_status loop_shape(struct call *call)
{
    const struct loop *loop = call->attrs;
    const struct trace *body = &loop->body->trace;
    for (int i = 0; i < body->output_count; i++) {
        struct value *out = &call->out[i];
        describe_like(out, value_in(body, body->outputs[i]));
        if (i < body->carry_count || loop->is_call) continue;
        if (out->shape.count == TG_MAX_RANK)
            return tg_fail(TG_ERROR_SHAPE, "%s: a loop cannot stack tensors of %d axes, such as %s", call->who,
                           TG_MAX_RANK, DIMS_TEXT(&out->shape));
        tgi_insert_axis(&out->shape, 0, loop->length);
    }
    if (loop->is_while) call->out[body->output_count] = (struct value){.size = 1, .dtype = TG_INT64};
    return TG_OK;
}

/* A carry has two places, and changes between them unless its step works in place. */
struct carry {
    char *now, *spare, *next;
    size_t bytes;
    int taken_from; /* the carry that it is in the next step as it stands; or -1 */
    bool is_in_place;
};

struct looping {
    struct plan *plan;
    struct run *run;
    struct block *memory;
    struct carry *carries;
};

static void end_looping(const struct looping *self)
{
    tgi_return_run(self->plan, self->run);
    release_buffer(tgi_heap(), self->memory);
}

static int carry_that_is(const struct trace *body, const struct carry *carries, int index)
{
    for (int i = 0; i < index; i++)
        if (body->outputs[i] == body->outputs[index]) return -1;
    for (int i = 0; i < body->carry_count; i++)
        if (body->inputs[i] == body->outputs[index]) return carries[i].is_in_place ? -1 : i;
    return -1;
}

static inline bool works_in_place(const struct trace *body, int carry)
{
    const struct term *root = root_of(body, body->outputs[carry]);
    return root->home == IN_INPUT && root->place == (size_t)body->inputs[carry];
}

static tg_status begin_looping(struct looping *self, const struct call *call)
{
    const struct trace *body = &self->plan->trace;
    const struct value *const *in = call->in + 1;
    if (!(self->run = tgi_borrow_run(self->plan, call->who))) return TG_ERROR_MEMORY;

    size_t lists = skewed_room((size_t)body->carry_count * sizeof *self->carries),
           bytes = lists + self->plan->arena_bytes;
    for (int i = 0; i < body->carry_count; i++)
        bytes += skewed_room(bytes_of(in[i])) << !works_in_place(body, i);
    if (!(self->memory = tgi_new_buffer(call->thread->heap, bytes, call->who))) return TG_ERROR_MEMORY;
    self->carries = payload_of(self->memory);
    char *next = (char *)self->carries + lists;
    place_run(self->run, next, call->thread);
    next += self->plan->arena_bytes;
    for (int i = 0; i < body->carry_count; i++) {
        struct carry *carry = &self->carries[i];
        *carry = (struct carry){next, .bytes = bytes_of(in[i]), .is_in_place = works_in_place(body, i)};
        if (carry->bytes) memcpy(carry->now, in[i]->data, carry->bytes);
        carry->spare = carry->now + skewed_room(carry->bytes);
        next = carry->spare + (carry->is_in_place ? 0 : skewed_room(carry->bytes));
    }
    for (int i = 0; i < body->carry_count; i++)
        self->carries[i].taken_from = carry_that_is(body, self->carries, i);
    for (int i = body->carry_count + body->row_count; i < body->input_count; i++)
        bind_elements(self->run, body->inputs[i], in[i]->data);
    return TG_OK;
}

static inline void pass_carries_on(const struct looping *self)
{
    const struct trace *body = &self->plan->trace;
    struct carry *carries = self->carries;
    for (int i = 0; i < body->carry_count; i++) {
        const void *made = elements_in(self->run, body->outputs[i]);
        carries[i].next = carries[i].is_in_place ? carries[i].now : carries[i].spare;
        if (carries[i].taken_from < 0 && made != carries[i].next)
            memcpy(carries[i].next, made, carries[i].bytes);
    }
    for (int i = 0; i < body->carry_count; i++) {
        if (carries[i].taken_from < 0) continue;
        struct carry *giver = &carries[carries[i].taken_from];
        carries[i].next = giver->now, giver->now = carries[i].spare;
    }
    for (struct carry *carry = carries; carry < carries + body->carry_count; carry++)
        if (!carry->is_in_place) carry->spare = carry->now, carry->now = carry->next;
}

static inline void *row_of(const struct value *stack, const struct value *row, int64_t index)
{
    return (char *)stack->data + (size_t)index * bytes_of(row);
}

static tg_status take_step(const struct looping *self, const struct call *call, int64_t index)
{
    const struct trace *body = &self->plan->trace;
    const struct run *run = self->run;
    for (int i = 0; i < body->carry_count + body->row_count; i++)
        bind_elements(run, body->inputs[i],
                      i < body->carry_count ? self->carries[i].now
                                            : row_of(call->in[1 + i], value_in(body, body->inputs[i]), index));
    for (int i = 0; i < body->output_count; i++)
        aim_output(run, i,
                   i < body->carry_count ? self->carries[i].spare
                                         : row_of(&call->out[i], value_in(body, body->outputs[i]), index));
    if (run_instructions(run, run->steady_count, run->count)) return tg_error();
    for (int i = body->carry_count; i < body->output_count; i++) {
        const struct value *made = run->bindings[body->outputs[i]].value;
        void *row = row_of(&call->out[i], made, index);
        if (row != made->data && made->size) memcpy(row, made->data, bytes_of(made));
    }
    pass_carries_on(self);
    return TG_OK;
}

static int64_t steps_of(const struct call *call)
{
    int64_t length = ((const struct loop *)call->attrs)->length;
    return call->in[0] ? max64(min64(whole_at(call->in[0]->data, 0, call->in[0]->dtype), length), 0) : length;
}

static tg_status take_steps(struct plan *plan, const struct call *call, struct loop_steps *steps)
{
    int64_t taken = 0, count = steps->count;
    ON_EXIT(end_looping) struct looping self = {plan};
    if (begin_looping(&self, call)) return tg_error();
    for (; steps->is_while ? *self.carries->now : taken < count; taken++) {
        if (taken == count)
            return tg_fail(TG_ERROR_NUMERIC, "%s: the loop needs more than its limit of %lld steps", call->who,
                           (long long)count);
        if ((taken == 0 && run_instructions(self.run, 0, self.run->steady_count)) ||
            take_step(&self, call, steps->reverse ? count - 1 - taken : taken))
            return tg_error();
    }
    for (int i = 0; i < plan->trace.carry_count; i++)
        if (self.carries[i].bytes) memcpy(call->out[i].data, self.carries[i].now, self.carries[i].bytes);
    steps->count = taken;
    return TG_OK;
}

static tg_status loop_kernel(const struct call *call)
{
    const struct loop *loop = call->attrs;
    const struct trace *body = &loop->body->trace;
    struct loop_steps steps = {steps_of(call), loop->reverse, loop->is_while};
    for (int i = body->carry_count; steps.count < loop->length && i < body->output_count; i++) {
        char *rest = row_of(&call->out[i], value_in(body, body->outputs[i]), steps.count);
        memset(rest, 0, bytes_of(&call->out[i]) - (size_t)(rest - (char *)call->out[i].data));
    }
    struct plan *plan = tgi_plan_of(loop->body, call->who);
    bool is_done = false;
    if (!plan || (plan->native && tgi_scan_natively(plan->native, call, &steps, &is_done)) ||
        (!is_done && take_steps(plan, call, &steps)))
        return tg_error();
    if (loop->is_while) *(int64_t *)call->out[body->output_count].data = steps.count;
    return TG_OK;
}

static struct reach *new_reach(const struct trace *body, const bool *in, const char *who)
{
    SCOPED bool *marks = tgi_alloc((size_t)body->term_count, sizeof(bool), who);
    if (!marks) return NULL;
    memset(marks, 0, (size_t)body->term_count);
    for (int i = 0; i < body->input_count; i++) marks[body->inputs[i]] = in[i];
    if (tgi_spread(body, marks, true)) return NULL;
    struct reach *reach = tgi_alloc(1, sizeof *reach + (size_t)(body->input_count + body->output_count), who);
    if (!reach) return NULL;
    memcpy(reach->marks, in, (size_t)body->input_count);
    for (int i = 0; i < body->output_count; i++)
        reach->marks[body->input_count + i] = marks[i < body->carry_count ? body->inputs[i] : body->outputs[i]];
    return reach;
}

/* Each backward pass asks, and an outer loop asks several times, so the routine keeps its first answers. */
static tg_status loop_reaches(const void *attrs, const bool *in, bool *out, const char *who)
{
    const struct loop *loop = attrs;
    const struct trace *body = &loop->body->trace;
    struct reach *first = loop->body->reaches, *known = first;
    int count = 0;
    for (; known && memcmp(known->marks, in + 1, (size_t)body->input_count) != 0; count++) known = known->next;
    SCOPED struct reach *new = known ? NULL : new_reach(body, in + 1, who);
    if (!known && !new) return tg_error();
    memcpy(out, (known ? known : new)->marks + body->input_count, (size_t)body->output_count);
    if (loop->is_while) out[body->output_count] = false;
    if (!new || count == MOST_REACHES) return TG_OK;
    new->next = first;
    if (atomic_compare_exchange_strong(&loop->body->reaches, &first, new)) new = NULL;
    return TG_OK;
}

static const struct attr loop_attrs[] = {INNER_ATTR(loop, body),        NUMBER_ATTR(loop, length, 0),
                                         NUMBER_ATTR(loop, reverse, 0), INNER_ATTR(loop, is_call),
                                         INNER_ATTR(loop, recomputes),  INNER_ATTR(loop, is_while)};

#define LOOPS(more_flags)                                                                                 \
    INPUTS({"count", WHOLE_DTYPES, INPUT_OPTIONAL | INPUT_SAVED}, {"operands", ALL_DTYPES, INPUT_SAVED}), \
        ATTRS(loop, loop_attrs), .flags = OP_SAVES_OUTPUT | OP_HOLDS_SHARED | (more_flags),               \
                                 .shape = loop_shape, .kernel = loop_kernel, .reaches = loop_reaches

const struct op tgi_scan_op = {"scan", LOOPS(OP_TELLS_PATHS), .adapt = tgi_run_scan,
                               .gradient = tgi_scan_gradient};
const struct op tgi_while_op = {"while", LOOPS(0), .traits = MAY_FAIL, .gradient = tgi_while_gradient};

tg_status tgi_run_loop(struct loop loop, tg_tensor **operands, tg_tensor **results)
{
    const struct trace *body = &loop.body->trace;
    int count = body->output_count + loop.is_while;
    for (int i = 0; i < count; i++) results[i] = NULL;
    return tgi_run_all(loop.is_while ? &tgi_while_op : &tgi_scan_op, operands, 1 + body->input_count, &loop,
                       results, count);
}
