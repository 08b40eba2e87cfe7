/* If and Loop, as jumps around their graphs' nodes. */
#include "extras/onnx/graph/loader.h"

static struct frame inside(const struct frame *outer)
{
    struct frame frame = *outer;
    frame.names = (struct names){.outer = &outer->names};
    frame.depth++;
    return frame;
}

/* b may be NO_SLOT, and so may `to`, for a new slot. Returns the slot of the result, or NO_SLOT on failure. */
static int add_step(struct graph *graph, const struct site *site, const char *op, int a, int b, int to)
{
    if (a == NO_SLOT || (to == NO_SLOT && tgi_onnx_add_slot(graph, (struct slot){0}, &to))) return NO_SLOT;
    struct node *node =
        tgi_onnx_add_node(graph, site, tgi_onnx_find_operator(op, NEWEST_OPSET), b == NO_SLOT ? 1 : 2, 1);
    if (!node) return NO_SLOT;
    node->in[node->count - 1] = b;
    node->in[0] = a;
    graph->slots[to].varies |= graph->slots[a].varies || (b != NO_SLOT && graph->slots[b].varies);
    return *node->out = to;
}

static tg_status copy(struct graph *graph, const struct site *site, int from, int to)
{
    return add_step(graph, site, "Identity", from, NO_SLOT, to) == NO_SLOT ? TG_ERROR_MEMORY : TG_OK;
}

/* ---- Branches ---- */

/* Ends by copying the branch's results to the slots from `first` on. */
static tg_status add_branch(struct loader *loader, const struct frame *outer, const struct site *site,
                            const char *name, int first)
{
    struct graph *graph = loader->graph;
    const Onnx__GraphProto *branch = find_attribute(site->attributes, site->attribute_count, name)->g;
    if (branch->n_input != 0 || branch->n_output != site->proto->n_output)
        return tg_fail(TG_ERROR_FORMAT, "each branch of %s must have its outputs, and no inputs",
                       tgi_onnx_node_label(site->proto).text);
    struct frame frame = inside(outer);
    bool has_failed = tgi_onnx_add_initializers(loader, &frame, branch) ||
                      tgi_onnx_add_nodes(loader, &frame, branch->node, branch->n_node);
    for (size_t i = 0; i < branch->n_output && !has_failed; i++) {
        int slot = NO_SLOT;
        has_failed = tgi_onnx_find_slot(loader, &frame, text_or_empty(branch->output[i]->name), true, &slot) ||
                     copy(graph, site, slot, first + (int)i);
    }
    tgi_onnx_free_names(&frame.names);
    return has_failed ? tg_error() : TG_OK;
}

tg_status tgi_onnx_add_if(struct loader *loader, struct frame *frame, const struct site *site)
{
    struct graph *graph = loader->graph;
    struct node *test = tgi_onnx_add_node(graph, site, NULL, 1, 0), *skip = NULL;
    if (!test || tgi_onnx_find_slot(loader, frame, site->proto->input[0], true, test->in)) return tg_error();
    /* The outputs get their names last, so that no branch can use them. */
    int first = graph->slot_count, count = (int)site->proto->n_output;
    for (int i = 0; i < count; i++)
        if (tgi_onnx_add_slot(graph, (struct slot){.varies = graph->slots[*test->in].varies}, &(int){0}))
            return TG_ERROR_MEMORY;
    if (add_branch(loader, frame, site, "then_branch", first) ||
        !(skip = tgi_onnx_add_node(graph, site, NULL, 0, 0)))
        return tg_error();
    test->target = graph->node_count;
    if (add_branch(loader, frame, site, "else_branch", first)) return tg_error();
    skip->target = graph->node_count;
    for (int i = 0; i < count; i++)
        if (tgi_onnx_bind_name(loader, frame, site->proto->output[i], first + i)) return tg_error();
    return TG_OK;
}

/* ---- Loops. The count of rounds, the condition and the carried values are slots that each round writes. ----
 */

enum { ROUND, CONDITION, CARRIED };

static tg_status add_number(struct loader *loader, const struct frame *frame, tg_dtype dtype, double number,
                            int *slot)
{
    tg_scope_begin();
    return tgi_onnx_keep_constant(loader, frame, tg_fill(dtype, TG_NO_DIMS, number), NULL, slot);
}

/* The state's slots are those from `first` on, and after them comes a second set. */
static tg_status start_state(struct loader *loader, const struct frame *frame, const struct site *site,
                             int first)
{
    const Onnx__NodeProto *proto = site->proto;
    for (size_t i = 0; i < 2 * proto->n_input; i++)
        if (tgi_onnx_add_slot(loader->graph, (struct slot){.last_use = INT_MAX}, &(int){0}))
            return TG_ERROR_MEMORY;
    for (int i = 0; i < (int)proto->n_input; i++) {
        int slot = NO_SLOT;
        if ((i != ROUND && tgi_onnx_find_slot(loader, frame, proto->input[i], i >= CARRIED, &slot)) ||
            (slot == NO_SLOT &&
             add_number(loader, frame, i == ROUND ? TG_INT64 : TG_BOOL, i != ROUND, &slot)) ||
            copy(loader->graph, site, slot, first + i))
            return tg_error();
    }
    return TG_OK;
}

/* The results go by way of the second set, since one may be what another was. With no condition among the
 * loop's inputs, the body's does not count. */
static tg_status add_body(struct loader *loader, struct frame *frame, const struct site *site,
                          const Onnx__GraphProto *body, int first)
{
    struct graph *graph = loader->graph;
    int count = (int)body->n_input, start = *site->proto->input[CONDITION] ? CONDITION : CARRIED,
        slot = NO_SLOT;
    for (int i = 0; i < count; i++)
        if (tgi_onnx_bind_name(loader, frame, body->input[i]->name, first + i)) return tg_error();
    if (tgi_onnx_add_initializers(loader, frame, body) ||
        tgi_onnx_add_nodes(loader, frame, body->node, body->n_node))
        return tg_error();
    for (int i = start; i < count; i++)
        if (tgi_onnx_find_slot(loader, frame, text_or_empty(body->output[i - CONDITION]->name), true, &slot) ||
            copy(graph, site, slot, first + count + i))
            return tg_error();
    for (int i = start; i < count; i++)
        if (copy(graph, site, first + count + i, first + i)) return TG_ERROR_MEMORY;
    if (add_number(loader, frame, TG_INT64, 1, &slot)) return tg_error();
    return add_step(graph, site, "Add", first + ROUND, slot, first + ROUND) == NO_SLOT ? TG_ERROR_MEMORY
                                                                                       : TG_OK;
}

static tg_status add_rounds(struct loader *loader, struct frame *frame, const struct site *site,
                            const Onnx__GraphProto *body, int first)
{
    struct graph *graph = loader->graph;
    int top = graph->node_count, limit = NO_SLOT, goes_on = first + CONDITION;
    if (tgi_onnx_find_slot(loader, frame, site->proto->input[ROUND], false, &limit)) return TG_ERROR_FORMAT;
    if (limit != NO_SLOT)
        goes_on = add_step(graph, site, "And", add_step(graph, site, "Less", first + ROUND, limit, NO_SLOT),
                           goes_on, NO_SLOT);
    struct node *test = goes_on == NO_SLOT ? NULL : tgi_onnx_add_node(graph, site, NULL, 1, 0), *back = NULL;
    if (!test || add_body(loader, frame, site, body, first) ||
        !(back = tgi_onnx_add_node(graph, site, NULL, 0, 0)))
        return tg_error();
    *test->in = goes_on;
    test->target = graph->node_count;
    back->target = top;
    return TG_OK;
}

tg_status tgi_onnx_add_loop(struct loader *loader, struct frame *outer, const struct site *site)
{
    const Onnx__NodeProto *proto = site->proto;
    const Onnx__GraphProto *body = find_attribute(site->attributes, site->attribute_count, "body")->g;
    if (body->n_input != proto->n_input || body->n_output != CONDITION + proto->n_output ||
        CARRIED + proto->n_output < proto->n_input)
        return tg_fail(TG_ERROR_FORMAT, "the body of %s does not have its inputs and outputs",
                       tgi_onnx_node_label(proto).text);
    if (CARRIED + proto->n_output > proto->n_input) {
        tgi_onnx_note_gap(&loader->gaps, tgi_onnx_node_label(proto).text, "Loop with scan outputs");
        return tgi_onnx_add_outputs(loader, outer, proto, true);
    }
    int first = loader->graph->slot_count;
    if (start_state(loader, outer, site, first)) return tg_error();
    struct frame frame = inside(outer);
    frame.loop_start = loader->graph->slot_count;
    tg_status status = add_rounds(loader, &frame, site, body, first);
    tgi_onnx_free_names(&frame.names);
    for (size_t i = 0; i < proto->n_output && status == TG_OK; i++)
        status = tgi_onnx_bind_name(loader, outer, proto->output[i], first + CARRIED + (int)i);
    return status;
}
