/* Running a graph's nodes in turn, each in a scope of its own. */
#include "extras/onnx/graph/run.h"

#include <stdlib.h>

struct operand tgi_onnx_operand_at(const struct run *run, int slot)
{
    if (slot == NO_SLOT) return (struct operand){TG_NO_TENSOR, .is_known = true};
    const struct slot *kept = &run->graph->slots[slot];
    struct operand x =
        kept->tensor ? (struct operand){kept->tensor, .elements = kept->elements} : run->operands[slot];
    if (!x.elements) return x;
    return (struct operand){tg_from_data(tg_dtype_of(x.tensor), tg_shape(x.tensor), x.elements),
                            x.is_channels_last, .is_known = true, .table = x.table};
}

/* A block that is traced may read only what it has made itself. */
tg_status tgi_onnx_set_operand(const struct run *run, int slot, struct operand x)
{
    const struct slot *kept = &run->graph->slots[slot];
    if (x.is_known && kept->is_captured) {
        x.is_known = stays_on_host(kept, x.tensor);
        if (x.is_known && !(x.elements = tg_data(x.tensor))) return tg_error();
    }
    run->operands[slot] = x;
    return TG_OK;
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

tg_tensor *tgi_onnx_tensor_of(struct operand x) { return check_kind(x, false) ? NULL : as_in_onnx(x); }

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
        struct operand x = tgi_onnx_operand_at(run, i < node->count ? node->in[i] : NO_SLOT);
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
    if (node->row->draws) use.generator = tg_model_generator(run->graph->weights);
    tg_scope_begin();
    tg_status status = apply(run, node, &use);
    if (tg_scope_return_all(run->out, status ? 0 : node->out_count + is_present(use.table)) || status)
        return tg_error();

    bool is_known = !node->row->draws;
    for (int i = 0; i < node->count; i++)
        is_known = is_known && (run->is_known[i] || has_bit(node->row->describes, i));
    struct operand y = {NULL, use.is_channels_last, is_known, true, is_present(use.table) ? use.table : NULL};
    for (int i = 0; i < node->out_count; i++) {
        y.tensor = run->out[i];
        if (node->out[i] != NO_SLOT && tgi_onnx_set_operand(run, node->out[i], y)) return tg_error();
    }
    return TG_OK;
}

tg_status tgi_onnx_run_nodes(struct run *run, int first, int end)
{
    const struct graph *graph = run->graph;
    for (int index = first; index < end; index++) {
        const struct node *node = graph->nodes[index];
        if (!node->row->run ? tgi_onnx_run_control(run, node) : run_operator(run, node))
            return tg_fail(tg_error(), "%s (%s): %s", tgi_onnx_node_label(node->proto).text,
                           node->proto->op_type, tg_error_message());
        /* A loop may give its input back. */
        for (int i = 0; node->row->run && i < node->count; i++)
            if (node->in[i] != NO_SLOT && graph->slots[node->in[i]].last_use == index)
                let_go(&run->operands[node->in[i]]);
        index = (int)max64(index, max64(node->blocks[0].end, node->blocks[1].end));
    }
    return TG_OK;
}

/* ---- Inputs and outputs ---- */

/* For an output, exporters often leave the shape of the example that they traced. */
tg_status tgi_onnx_check_fit(const struct port *port, enum side side, tg_tensor *x)
{
    tg_dtype dtype = tg_dtype_of(x);
    tg_dims shape = tg_shape(x);
    bool has_shape = port->shape.count < 0 || port->shape.count == shape.count;
    for (int axis = 0; axis < port->shape.count; axis++)
        has_shape = has_shape && (port->shape.at[axis] < 0 || port->shape.at[axis] == shape.at[axis]);
    bool has_dtype = !port->dtype || port->dtype == dtype;
    if (has_dtype && (has_shape || side == OUTPUTS)) return TG_OK;
    return tg_fail(has_dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE, "%s '%s' must be %s, but is %s",
                   side == INPUTS ? "input" : "output", port->name,
                   tgi_onnx_tensor_label(port->dtype, port->shape).text,
                   tgi_onnx_tensor_label(dtype, shape).text);
}

static tg_status run_between_ports(struct run *run, tg_tensor *const *inputs, tg_tensor **outputs)
{
    const struct graph *graph = run->graph;
    for (int i = 0; i < graph->port_counts[INPUTS]; i++) {
        if (tgi_onnx_check_fit(&graph->ports[INPUTS][i], INPUTS, inputs[i])) return tg_error();
        run->operands[graph->ports[INPUTS][i].slot].tensor = inputs[i];
    }
    if (tgi_onnx_run_nodes(run, 0, graph->node_count)) return tg_error();
    for (int i = 0; i < graph->port_counts[OUTPUTS]; i++) {
        const struct port *port = &graph->ports[OUTPUTS][i];
        if (run->operands[port->slot].table)
            return tg_fail(TG_ERROR_ARGUMENT, "output '%s' is a sequence, which is not supported", port->name);
        outputs[i] = tg_clone(as_in_onnx(tgi_onnx_operand_at(run, port->slot)));
        if (!outputs[i] || tgi_onnx_check_fit(port, OUTPUTS, outputs[i])) return tg_error();
    }
    return TG_OK;
}

tg_status tgi_onnx_run_graph(const struct graph *graph, bool is_traced, tg_tensor *const *inputs,
                             tg_tensor **outputs)
{
    size_t slots = (size_t)graph->slot_count, width = (size_t)max64(graph->widest + 1, MOST_FIXED_INPUTS);
    struct run run = {
        graph, tgi_onnx_alloc(1, slots * sizeof(struct operand) + width * (3 * sizeof(void *) + sizeof(bool))),
        .is_traced = is_traced, .steps = 1};
    if (!run.operands) return TG_ERROR_MEMORY;
    run.in = (void *)(run.operands + slots);
    run.out = run.in + width;
    run.is_known = (void *)(run.out + 2 * width);
    tg_scope_begin();
    tg_status status = run_between_ports(&run, inputs, outputs);
    free(run.operands);
    return tg_scope_return_all(outputs, status ? 0 : graph->port_counts[OUTPUTS]) || status ? tg_error()
                                                                                            : TG_OK;
}
