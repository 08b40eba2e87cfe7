#include "extras/onnx/graph/control.h"

/* b may be NO_SLOT, and so may `to`, for a new slot. Returns the slot of the result, or NO_SLOT on failure. */
static int add_step(const struct control *control, const struct operator_row *row, int a, int b, int to)
{
    struct graph *graph = control->loader->graph;
    if (a == NO_SLOT || (to == NO_SLOT && tgi_onnx_add_slot(graph, (struct slot){0}, &to))) return NO_SLOT;
    struct node *node = tgi_onnx_add_node(graph, control->site, row, b == NO_SLOT ? 1 : 2, 1);
    if (!node) return NO_SLOT;
    node->in[node->count - 1] = b;
    node->in[0] = a;
    graph->slots[to].varies |= graph->slots[a].varies || (b != NO_SLOT && graph->slots[b].varies);
    return *node->out = to;
}

static const struct operator_row *row_of(const char *op) { return tgi_onnx_find_operator(op, NEWEST_OPSET); }

static tg_status copy(const struct control *control, int from, int to)
{
    return add_step(control, row_of("Identity"), from, NO_SLOT, to) == NO_SLOT ? TG_ERROR_MEMORY : TG_OK;
}

/* Always taken if the condition is NO_SLOT. NULL on failure. */
static struct node *add_jump(const struct control *control, int unless)
{
    struct node *jump = tgi_onnx_add_node(control->loader->graph, control->site, NULL, unless != NO_SLOT, 0);
    if (jump && unless != NO_SLOT) *jump->in = unless;
    return jump;
}

static tg_status add_slots(struct control *control, size_t count, struct slot slot)
{
    control->first = control->loader->graph->slot_count;
    for (size_t i = 0; i < count; i++)
        if (tgi_onnx_add_slot(control->loader->graph, slot, &(int){0})) return TG_ERROR_MEMORY;
    return TG_OK;
}

/* NO_SLOT on failure. */
static int result_of(const struct control *control, const struct frame *frame, const Onnx__ValueInfoProto *info)
{
    int slot = NO_SLOT;
    return tgi_onnx_find_slot(control->loader, frame, text_or_empty(info->name), true, &slot) ? NO_SLOT : slot;
}

/* The outputs get their names last, so that none of the node's graphs can use them. */
static tg_status name_outputs(const struct control *control, int first)
{
    const Onnx__NodeProto *proto = control->site->proto;
    for (size_t i = 0; i < proto->n_output; i++)
        if (tgi_onnx_bind_name(control->loader, control->outer, proto->output[i], first + (int)i))
            return tg_error();
    return TG_OK;
}

/* ---- Branches, each of which ends by copying its results ---- */

tg_status tgi_onnx_begin_if(struct control *control)
{
    const Onnx__NodeProto *proto = control->site->proto;
    int test = NO_SLOT;
    if (tgi_onnx_find_slot(control->loader, control->outer, proto->input[0], true, &test) ||
        !(control->jump = add_jump(control, test)))
        return tg_error();
    bool varies = control->loader->graph->slots[test].varies;
    return add_slots(control, proto->n_output, (struct slot){.varies = varies});
}

tg_status tgi_onnx_end_branch(struct control *control, const struct frame *frame,
                              const Onnx__GraphProto *branch, bool is_last)
{
    if (branch->n_input != 0 || branch->n_output != control->site->proto->n_output)
        return tg_fail(TG_ERROR_FORMAT, "each branch of %s must have its outputs, and no inputs",
                       tgi_onnx_node_label(control->site->proto).text);
    for (size_t i = 0; i < branch->n_output; i++)
        if (copy(control, result_of(control, frame, branch->output[i]), control->first + (int)i))
            return tg_error();
    struct node *past_branch = control->jump;
    if (!is_last && !(control->jump = add_jump(control, NO_SLOT))) return TG_ERROR_MEMORY;
    past_branch->target = control->loader->graph->node_count;
    return is_last ? name_outputs(control, control->first) : TG_OK;
}

/* ---- Loops. The state is a set of slots that each round writes: the count of rounds, the condition, and one
 * for each output, of which the first are carried and the rest are piled up. After it comes a second set. ----
 */

enum { ROUND, CONDITION, CARRIED };

static int state_size(const struct control *control) { return CARRIED + (int)control->site->proto->n_output; }

/* NO_SLOT on failure. */
static int add_filled(const struct control *control, tg_dtype dtype, tg_dims shape, double number)
{
    int slot = NO_SLOT;
    tg_scope_begin();
    tg_tensor *x = tg_fill(dtype, shape, number);
    return tgi_onnx_keep_constant(control->loader, control->outer, x, NULL, &slot) ? NO_SLOT : slot;
}

static tg_status start_state(struct control *control)
{
    const Onnx__NodeProto *proto = control->site->proto;
    if (add_slots(control, 2 * (size_t)state_size(control), (struct slot){.last_use = INT_MAX}))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < (int)proto->n_input; i++) {
        int slot = NO_SLOT;
        if (i != ROUND &&
            tgi_onnx_find_slot(control->loader, control->outer, proto->input[i], i >= CARRIED, &slot))
            return tg_error();
        if (slot == NO_SLOT)
            slot = add_filled(control, i == ROUND ? TG_INT64 : TG_BOOL, TG_NO_DIMS, i != ROUND);
        if (copy(control, slot, control->first + i)) return tg_error();
    }
    return TG_OK;
}

tg_status tgi_onnx_begin_loop(struct control *control, struct frame *frame, const Onnx__GraphProto *body)
{
    const Onnx__NodeProto *proto = control->site->proto;
    if (body->n_input != proto->n_input || body->n_output != CONDITION + proto->n_output ||
        CARRIED + proto->n_output < proto->n_input)
        return tg_fail(TG_ERROR_FORMAT, "the body of %s does not have its inputs and outputs",
                       tgi_onnx_node_label(proto).text);
    if (start_state(control)) return tg_error();
    frame->loop_start = control->loader->graph->slot_count;
    control->top = control->loader->graph->node_count;

    int first = control->first, limit = NO_SLOT, goes_on = first + CONDITION;
    if (tgi_onnx_find_slot(control->loader, frame, proto->input[ROUND], false, &limit)) return TG_ERROR_FORMAT;
    if (limit != NO_SLOT)
        goes_on = add_step(control, row_of("And"),
                           add_step(control, row_of("Less"), first + ROUND, limit, NO_SLOT), goes_on, NO_SLOT);
    if (goes_on == NO_SLOT || !(control->jump = add_jump(control, goes_on))) return tg_error();
    for (size_t i = 0; i < body->n_input; i++)
        if (tgi_onnx_bind_name(control->loader, frame, body->input[i]->name, first + (int)i)) return tg_error();
    return TG_OK;
}

/* Carried values go by way of the second set, since one may be what another was; the piles stay there. With no
 * condition among the loop's inputs, the body's does not count. */
static tg_status end_round(const struct control *control, const struct frame *frame,
                           const Onnx__GraphProto *body)
{
    int first = control->first, second = first + state_size(control), carried_end = (int)body->n_input,
        start = *control->site->proto->input[CONDITION] ? CONDITION : CARRIED;
    for (int i = start; i < state_size(control); i++)
        if (add_step(control, i < carried_end ? row_of("Identity") : &tgi_onnx_pile_up,
                     result_of(control, frame, body->output[i - CONDITION]), NO_SLOT, second + i) == NO_SLOT)
            return tg_error();
    for (int i = start; i < carried_end; i++)
        if (copy(control, second + i, first + i)) return TG_ERROR_MEMORY;
    struct node *back = NULL;
    int one = add_filled(control, TG_INT64, TG_NO_DIMS, 1);
    if (add_step(control, row_of("Add"), one, first + ROUND, first + ROUND) == NO_SLOT ||
        !(back = add_jump(control, NO_SLOT)))
        return tg_error();
    back->target = control->top;
    control->jump->target = control->loader->graph->node_count;
    return TG_OK;
}

/* After no round, only the body's declaration says what the stack is like. */
static tg_status stack_pile(const struct control *control, const Onnx__ValueInfoProto *info, int place)
{
    struct port declared = tgi_onnx_check_port(&(struct gaps){0}, OUTPUTS, info);
    tg_dims shape = {1};
    for (; shape.count <= declared.shape.count && shape.count < TG_MAX_RANK; shape.count++)
        shape.at[shape.count] = max64(declared.shape.at[shape.count - 1], 0);
    int empty = declared.dtype ? add_filled(control, declared.dtype, shape, 0) : NO_SLOT;
    if (declared.dtype && empty == NO_SLOT) return tg_error();
    int stack = add_step(control, &tgi_onnx_stack_pile, place + state_size(control), empty, place);
    return stack == NO_SLOT ? TG_ERROR_MEMORY : TG_OK;
}

tg_status tgi_onnx_end_loop(struct control *control, const struct frame *frame, const Onnx__GraphProto *body)
{
    if (end_round(control, frame, body)) return tg_error();
    for (int i = (int)body->n_input; i < state_size(control); i++)
        if (stack_pile(control, body->output[i - CONDITION], control->first + i)) return tg_error();
    return name_outputs(control, control->first + CARRIED);
}
