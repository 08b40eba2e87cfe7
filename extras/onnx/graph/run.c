/* Running a graph's nodes in turn, each in a scope of its own. */
#include <stdlib.h>

#include "extras/onnx/graph/graph.h"

enum { MOST_REPEATS = 1 << 19 };

/* What a slot holds during a run. */
struct operand {
    tg_tensor *tensor;
    bool is_channels_last, is_known;
    bool is_ours;     /* a node made it, so its last use disposes it */
    tg_tensor *table; /* of a sequence; else NULL */
    tg_tensor **pile;
    int pile_height;
};

struct run {
    const struct graph *graph;
    struct operand *operands;
    tg_tensor **in, **out; /* of the node at hand */
    bool *is_known;
};

static struct operand operand_at(const struct run *run, int index)
{
    if (index == NO_SLOT) return (struct operand){TG_NO_TENSOR, .is_known = true};
    const struct slot *slot = &run->graph->slots[index];
    if (!slot->tensor) return run->operands[index];
    if (!slot->elements) return (struct operand){slot->tensor};
    return (struct operand){tg_from_data(tg_dtype_of(slot->tensor), tg_shape(slot->tensor), slot->elements),
                            .is_known = true};
}

static void let_go(const struct operand *x)
{
    if (!x->is_ours) return;
    tg_dispose(x->tensor);
    tg_dispose(x->table);
}

static tg_status check_kind(struct operand x, bool is_sequence)
{
    if (is_sequence == (x.table != NULL)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, is_sequence ? "it needs a sequence, but got a tensor"
                                                  : "it needs a tensor, but got a sequence");
}

/* ---- Layouts ---- */

static tg_tensor *as_in_onnx(struct operand x)
{
    return x.is_channels_last ? channels_first(x.tensor) : x.tensor;
}

/* So that it broadcasts against images of that rank as it did before. */
static tg_tensor *as_image(struct operand x, int rank)
{
    tg_dims shape = tg_shape(x.tensor), longer = repeated(rank, 1);
    if (shape.count <= 0) return x.tensor;
    if (shape.count == rank) return x.is_channels_last ? x.tensor : channels_last(x.tensor);
    tg_tensor *plain = as_in_onnx(x);
    shape = tg_shape(plain);
    for (int axis = 0; axis < shape.count; axis++) longer.at[rank - shape.count + axis] = shape.at[axis];
    return channels_last(tg_reshape(plain, longer));
}

/* The highest rank among the inputs, if one that has it is held with its channels last; else 0. */
static int rank_of_images(const struct run *run, const struct node *node)
{
    int highest = 0, of_images = 0;
    for (int i = 0; i < node->count; i++) {
        const struct operand *x = &run->operands[node->in[i]];
        int rank = rank_of(x->tensor ? x->tensor : run->graph->slots[node->in[i]].tensor);
        highest = (int)max64(highest, rank);
        if (x->is_channels_last) of_images = (int)max64(of_images, rank);
    }
    return of_images == highest ? highest : 0;
}

static tg_status lay_out_inputs(const struct run *run, const struct node *node, struct use *use)
{
    enum layout layout = node->row->layout;
    int rank = layout == ALL_ALIKE ? rank_of_images(run, node) : 0;
    use->is_channels_last = rank > 0;
    for (int i = 0; i < node->count || i < MOST_FIXED_INPUTS; i++) {
        struct operand x = operand_at(run, i < node->count ? node->in[i] : NO_SLOT);
        if (!x.tensor) return tg_error();
        run->is_known[i] = x.is_known;
        if (i == 0 && layout == AS_IMAGE && rank_of(x.tensor) > 2)
            x = (struct operand){as_image(x, rank_of(x.tensor)), true};
        if (i == 0 && (layout == AS_IMAGE || layout == FOLLOWS_FIRST)) {
            use->in[0] = x.tensor;
            use->is_channels_last = x.is_channels_last;
        } else if (has_bit(node->row->describes, i)) {
            use->in[i] = x.tensor;
        } else {
            use->in[i] = rank > 0 && i < node->count ? as_image(x, rank) : as_in_onnx(x);
        }
        if (!use->in[i]) return tg_error();
    }
    return TG_OK;
}

/* ---- Nodes ---- */

/* Leaves new tensors in run->out, and after them the table of a sequence. */
static tg_status apply(const struct run *run, const struct node *node, struct use *use)
{
    for (int i = 0; i < node->out_count; i++) use->out[i] = NULL;
    for (int i = 0; i < node->count; i++) {
        struct operand x = node->in[i] == NO_SLOT ? (struct operand){0} : run->operands[node->in[i]];
        if ((i > 0 || node->row->first != EITHER) && check_kind(x, i == 0 && node->row->first == A_SEQUENCE))
            return TG_ERROR_ARGUMENT;
        if (x.table) use->table = x.table;
    }
    if (lay_out_inputs(run, node, use)) return tg_error();
    tg_tensor *first = node->row->run(use);
    if (use->refusal) return tg_fail(use->refusal, "%s", use->cause);
    for (int i = 0; i < node->count; i++)
        if (first == use->in[i]) first = tg_clone(first);
    use->out[0] = first;
    if (is_present(use->table) && !(use->out[node->out_count] = use->table = tg_clone(use->table)))
        return tg_error();
    for (int i = 0; i < node->out_count; i++)
        if (!use->out[i]) return tg_error();
    return TG_OK;
}

static tg_status run_operator(const struct run *run, const struct node *node)
{
    struct use use = {node->row, node->opset, node->attributes, node->attribute_count, run->in, run->is_known,
                      run->out,  node->count, node->out_count,  .table = TG_NO_TENSOR};
    tg_scope_begin();
    tg_status status = apply(run, node, &use);
    if (tg_scope_return_all(run->out, status ? 0 : node->out_count + is_present(use.table)) || status)
        return tg_error();

    bool is_known = true;
    for (int i = 0; i < node->count; i++)
        is_known = is_known && (run->is_known[i] || has_bit(node->row->describes, i));
    for (int i = 0; i < node->out_count; i++) {
        if (node->out[i] == NO_SLOT) continue;
        let_go(&run->operands[node->out[i]]); /* of a loop's last round */
        run->operands[node->out[i]] = (struct operand){run->out[i], use.is_channels_last, is_known, true,
                                                       is_present(use.table) ? use.table : NULL};
    }
    return TG_OK;
}

const struct operator_row tgi_onnx_pile_up = {"pile up"}, tgi_onnx_stack_pile = {"stack pile"};

static tg_status pile_up(const struct run *run, const struct node *node)
{
    struct operand *to = &run->operands[*node->out];
    if (check_kind(run->operands[*node->in], false) ||
        tgi_onnx_grow(&to->pile, to->pile_height, sizeof(void *)))
        return tg_error();
    tg_scope_begin();
    tg_tensor *item = tg_scope_return(tg_clone(as_in_onnx(operand_at(run, *node->in))));
    to->pile[to->pile_height++] = item;
    return item ? TG_OK : tg_error();
}

static tg_status stack_pile(const struct run *run, const struct node *node)
{
    struct operand *from = &run->operands[*node->in];
    if (from->pile_height == 0 && node->count == 1)
        return tg_fail(TG_ERROR_DTYPE, "it ran no round, and its body does not declare a scan output's type");
    tg_tensor *y = from->pile_height > 0 ? tg_stack(from->pile, from->pile_height, 0)
                                         : tg_clone(run->graph->slots[node->in[1]].tensor);
    while (from->pile_height > 0) tg_dispose(from->pile[--from->pile_height]);
    let_go(&run->operands[*node->out]);
    run->operands[*node->out] = (struct operand){y, .is_ours = true};
    return y ? TG_OK : tg_error();
}

static tg_status run_jump(const struct run *run, const struct node *node, int *next, int64_t *repeats)
{
    if (node->target < *next && (*repeats += *next - node->target) > MOST_REPEATS)
        return tg_fail(TG_ERROR_ARGUMENT, "the loops of one run may go over %d nodes in all", MOST_REPEATS);
    bool condition = false;
    if (node->count > 0) {
        struct operand x = operand_at(run, *node->in);
        if (check_kind(x, false) || tg_read(x.tensor, TG_BOOL, &condition, 1)) return tg_error();
    }
    if (!condition) *next = node->target;
    return TG_OK;
}

static tg_status run_node(const struct run *run, const struct node *node, int *next, int64_t *repeats)
{
    if (node->row == &tgi_onnx_pile_up) return pile_up(run, node);
    if (node->row == &tgi_onnx_stack_pile) return stack_pile(run, node);
    return node->row ? run_operator(run, node) : run_jump(run, node, next, repeats);
}

static tg_status run_nodes(const struct run *run)
{
    const struct graph *graph = run->graph;
    int64_t repeats = 0;
    for (int next = 0; next < graph->node_count;) {
        int index = next++;
        const struct node *node = graph->nodes[index];
        if (run_node(run, node, &next, &repeats))
            return tg_fail(tg_error(), "%s (%s): %s", tgi_onnx_node_label(node->proto).text,
                           node->proto->op_type, tg_error_message());
        for (int i = 0; i < node->count; i++)
            if (node->in[i] != NO_SLOT && graph->slots[node->in[i]].last_use == index)
                let_go(&run->operands[node->in[i]]);
    }
    return TG_OK;
}

/* ---- Inputs and outputs ---- */

static tg_status check_port(const struct port *port, const char *side, tg_tensor *x, bool checks_shape)
{
    tg_dtype dtype = tg_dtype_of(x);
    tg_dims shape = tg_shape(x);
    bool has_shape = port->shape.count < 0 || port->shape.count == shape.count;
    for (int axis = 0; axis < port->shape.count; axis++)
        has_shape = has_shape && (port->shape.at[axis] < 0 || port->shape.at[axis] == shape.at[axis]);
    bool has_dtype = !port->dtype || port->dtype == dtype;
    if (has_dtype && (has_shape || !checks_shape)) return TG_OK;
    return tg_fail(has_dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE, "%s '%s' must be %s, but is %s", side,
                   port->name, tgi_onnx_tensor_label(port->dtype, port->shape).text,
                   tgi_onnx_tensor_label(dtype, shape).text);
}

static tg_status run_between_ports(const struct run *run, tg_tensor *const *inputs, tg_tensor **outputs)
{
    const struct graph *graph = run->graph;
    for (int i = 0; i < graph->port_counts[INPUTS]; i++) {
        if (check_port(&graph->ports[INPUTS][i], "input", inputs[i], true)) return tg_error();
        run->operands[graph->ports[INPUTS][i].slot].tensor = inputs[i];
    }
    if (run_nodes(run)) return tg_error();
    for (int i = 0; i < graph->port_counts[OUTPUTS]; i++) {
        const struct port *port = &graph->ports[OUTPUTS][i];
        if (run->operands[port->slot].table)
            return tg_fail(TG_ERROR_ARGUMENT, "output '%s' is a sequence, which is not supported", port->name);
        outputs[i] = tg_clone(as_in_onnx(operand_at(run, port->slot)));
        /* Exporters often leave the shape of the example that they traced. */
        if (!outputs[i] || check_port(port, "output", outputs[i], false)) return tg_error();
    }
    return TG_OK;
}

tg_status tgi_onnx_run_graph(const struct graph *graph, tg_tensor *const *inputs, tg_tensor **outputs)
{
    size_t slots = (size_t)graph->slot_count, width = (size_t)max64(graph->widest + 1, MOST_FIXED_INPUTS);
    struct run run = {
        graph, tgi_onnx_alloc(1, slots * sizeof(struct operand) + width * (2 * sizeof(void *) + sizeof(bool)))};
    if (!run.operands) return TG_ERROR_MEMORY;
    run.in = (void *)(run.operands + slots);
    run.out = run.in + width;
    run.is_known = (void *)(run.out + width);
    tg_scope_begin();
    tg_status status = run_between_ports(&run, inputs, outputs);
    for (size_t i = 0; i < slots; i++) free(run.operands[i].pile);
    free(run.operands);
    return tg_scope_return_all(outputs, status ? 0 : graph->port_counts[OUTPUTS]) || status ? tg_error()
                                                                                            : TG_OK;
}
