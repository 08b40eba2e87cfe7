/* From a file's messages to a graph. */
#include <stdlib.h>

#include "extras/onnx/graph/layers.h"
#include "extras/onnx/graph/order.h"

enum { DEEPEST_NESTING = 32 }; /* of functions, branches and loops */

/* ---- Nodes ---- */

static bool is_among(const struct node *node, const char *names)
{
    char word[64];
    tgi_format(word, sizeof word, " %s ", node->row->name);
    return strstr(names, word);
}

static bool takes_int8(const struct graph *graph, const struct node *node, int input)
{
    return input < node->count && node->in[input] != NO_SLOT && graph->slots[node->in[input]].is_int8;
}

/* Held as int32, it would not wrap around. So it may be moved and compared, but not computed with. */
static void follow_int8(struct loader *loader, const struct node *node)
{
    enum { ZERO_POINT = 2, RESULT_ZERO_POINT = 7 };
    struct graph *graph = loader->graph;
    const Onnx__AttributeProto *type = find_attribute(node->attributes, node->attribute_count, "output_dtype");
    if (is_among(node, " CastLike ")
            ? takes_int8(graph, node, 1)
            : is_among(node, " Abs Add Div Einsum Mul Neg Pow Sub ") && takes_int8(graph, node, 0))
        tgi_onnx_note_gap(&loader->gaps, tgi_onnx_node_label(node->proto).text, "%s with INT8",
                          node->row->name);
    bool gives_int8 =
        is_among(node, " QuantizeLinear ")
            ? takes_int8(graph, node, ZERO_POINT) || (type && type->i == ONNX__TENSOR_PROTO__DATA_TYPE__INT8)
        : is_among(node, " QLinearConv QLinearMatMul ") ? takes_int8(graph, node, RESULT_ZERO_POINT)
        : is_among(node, " Where ")
            ? takes_int8(graph, node, 1)
            : takes_int8(graph, node, 0) &&
                  !is_among(node, " ArgMax ArgMin Cast CastLike ConvInteger DequantizeLinear Equal Greater "
                                  "GreaterOrEqual Less LessOrEqual MatMulInteger NonZero Shape Size ");
    for (int i = 0; i < (is_among(node, " Split ") ? node->out_count : 1); i++)
        if (i < node->out_count && node->out[i] != NO_SLOT) graph->slots[node->out[i]].is_int8 = gives_int8;
}

static tg_status add_operator(struct loader *loader, struct frame *frame, const struct site *site,
                              const struct operator_row *row)
{
    struct graph *graph = loader->graph;
    const Onnx__NodeProto *proto = site->proto;
    Onnx__AttributeProto *value = find_attribute(site->attributes, site->attribute_count, "value");
    bool has_tensor = value && value->t, varies = row->draws;
    int count = (int)proto->n_input,
        out_count = (int)min64((int64_t)proto->n_output, (int64_t)row->more_outputs + 1);
    struct node *node = tgi_onnx_add_node(graph, site, row, count + has_tensor, out_count);
    if (!node) return TG_ERROR_MEMORY;
    node->opset = frame->opset;
    for (int i = 0; i < count; i++) {
        if (tgi_onnx_find_slot(loader, frame, proto->input[i],
                               i < row->least_inputs || row->most_inputs == ANY_COUNT, &node->in[i]))
            return tg_error();
        varies |= node->in[i] != NO_SLOT && !has_bit(row->describes, i) && graph->slots[node->in[i]].varies;
    }
    if (has_tensor &&
        tgi_onnx_add_constant(loader, frame, value->t, tgi_onnx_node_label(proto).text, &node->in[count]))
        return tg_error();
    for (int i = 0; i < out_count; i++) node->out[i] = *proto->output[i] ? graph->slot_count + i : NO_SLOT;
    if (tgi_onnx_add_outputs(loader, frame, proto, varies)) return tg_error();
    follow_int8(loader, node);
    return TG_OK;
}

/* A weight stays one under a second name. */
static tg_status add_identity(struct loader *loader, struct frame *frame, const struct site *site)
{
    int slot = NO_SLOT;
    if (tgi_onnx_find_slot(loader, frame, site->proto->input[0], true, &slot)) return TG_ERROR_FORMAT;
    return tgi_onnx_bind_name(loader, frame, site->proto->output[0], slot);
}

static tg_tensor *tensor_of_numbers(const Onnx__AttributeProto *value)
{
    switch (value->type) {
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT: return tg_from_floats(TG_NO_DIMS, &value->f);
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS:
        return tg_from_floats(TG_DIMS((int64_t)value->n_floats), value->floats);
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT: return whole(value->i);
    default: return tg_from_data(TG_INT64, TG_DIMS((int64_t)value->n_ints), value->ints);
    }
}

static tg_status add_constant_node(struct loader *loader, struct frame *frame, const struct site *site)
{
    struct label where = tgi_onnx_node_label(site->proto);
    if (site->attribute_count != 1) return tg_fail(TG_ERROR_FORMAT, "%s must have one value", where.text);
    const Onnx__AttributeProto *value = site->attributes[0].value;
    int slot = NO_SLOT;
    if (value->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR) {
        if (tgi_onnx_add_constant(loader, frame, value->t, where.text, &slot)) return tg_error();
        /* PyTorch has names such as "/fc/Constant_2_output_0" for what was never a parameter. */
        const char *name = site->proto->output[0], *stem = strstr(name, "Constant_");
        if (!frame->function && !(stem && strstr(stem, "_output_")) && *name)
            loader->graph->slots[slot].name = name;
        loader->graph->slots[slot].is_node = true;
    } else {
        tg_scope_begin();
        if (tgi_onnx_keep_constant(loader, frame, tensor_of_numbers(value), NULL, &slot)) return tg_error();
    }
    return tgi_onnx_bind_name(loader, frame, site->proto->output[0], slot);
}

/* ---- Graphs within a node ---- */

static tg_status add_nodes(struct loader *loader, struct frame *frame, Onnx__NodeProto *const *nodes,
                           size_t count);

static tg_status fill_block(struct loader *loader, struct frame *frame, const struct site *site,
                            const struct node *node, struct block *block)
{
    static const struct operator_row end_row = {"end"};
    struct graph *graph = loader->graph;
    const Onnx__GraphProto *proto = block->proto;
    for (size_t i = 0; i < proto->n_input; i++) {
        int slot = NO_SLOT;
        bool varies = node->in[i] != NO_SLOT && graph->slots[node->in[i]].varies;
        if (tgi_onnx_add_slot(graph, (struct slot){.varies = varies}, &slot) ||
            tgi_onnx_bind_name(loader, frame, proto->input[i]->name, slot))
            return tg_error();
    }
    if (tgi_onnx_add_initializers(loader, frame, proto) || add_nodes(loader, frame, proto->node, proto->n_node))
        return tg_error();
    block->end = graph->node_count;
    struct node *end = tgi_onnx_add_node(graph, site, &end_row, (int)proto->n_output, 0);
    if (!end) return TG_ERROR_MEMORY;
    end->out = node->out, end->out_count = node->out_count; /* so that what is read of those is read of these */
    for (int i = 0; i < end->count; i++)
        if (tgi_onnx_find_slot(loader, frame, text_or_empty(proto->output[i]->name), true, &end->in[i]))
            return tg_error();
    return TG_OK;
}

static tg_status add_block(struct loader *loader, const struct frame *outer, const struct site *site,
                           const struct node *node, struct block *block)
{
    struct frame frame = *outer;
    frame.names = (struct names){.outer = &outer->names};
    frame.depth++;
    block->first = loader->graph->node_count;
    block->first_input = frame.block_start = loader->graph->slot_count;
    tg_status status = fill_block(loader, &frame, site, node, block);
    tgi_onnx_free_names(&frame.names);
    return status;
}

/* Sets the graphs of the node's blocks. */
static tg_status check_blocks(struct node *node)
{
    const char *name = node->row->name;
    bool is_if = same_text(name, "If"), is_loop = same_text(name, "Loop");
    const Onnx__AttributeProto *xs = find_attribute(node->attributes, node->attribute_count, "num_scan_inputs");
    bool fits = !xs || (xs->i >= 1 && xs->i <= node->count && node->count - xs->i <= node->out_count);
    fits = fits && (!is_loop || node->count - 2 <= node->out_count);
    for (int i = 0; i <= is_if; i++) {
        const char *attribute = !is_if ? "body" : i ? "else_branch" : "then_branch";
        const Onnx__GraphProto *proto = node->blocks[i].proto =
            find_attribute(node->attributes, node->attribute_count, attribute)->g;
        fits = fits && (int)proto->n_input == (is_if ? 0 : node->count) &&
               (int)proto->n_output == node->out_count + is_loop;
    }
    if (fits) return TG_OK;
    return tg_fail(TG_ERROR_FORMAT,
                   is_if ? "each branch of %s must have its outputs, and no inputs"
                         : "the body of %s does not have its inputs and outputs",
                   tgi_onnx_node_label(node->proto).text);
}

/* The outputs get their names last, so that none of the node's graphs can use them. */
static tg_status add_control(struct loader *loader, struct frame *frame, const struct site *site,
                             const struct operator_row *row)
{
    struct graph *graph = loader->graph;
    const Onnx__NodeProto *proto = site->proto;
    struct node *node = tgi_onnx_add_node(graph, site, row, (int)proto->n_input, (int)proto->n_output);
    if (!node || check_blocks(node)) return tg_error();
    bool is_loop = same_text(row->name, "Loop"), varies = false;
    for (int i = 0; i < node->count; i++) {
        if (tgi_onnx_find_slot(loader, frame, proto->input[i], !is_loop || i >= 2, &node->in[i]))
            return tg_error();
        varies |= node->in[i] != NO_SLOT && has_bit(row->reads, i) && graph->slots[node->in[i]].varies;
    }
    for (int i = 0; i < COUNT(node->blocks) && node->blocks[i].proto; i++)
        if (add_block(loader, frame, site, node, &node->blocks[i])) return tg_error();
    for (int i = 0; i < node->out_count; i++) node->out[i] = graph->slot_count + i;
    if (tgi_onnx_add_outputs(loader, frame, proto, varies)) return tg_error();
    for (int i = 0; i < COUNT(node->blocks) && node->blocks[i].proto; i++)
        for (int j = 0; j < node->out_count; j++)
            graph->slots[node->out[j]].varies |=
                graph->slots[graph->nodes[node->blocks[i].end]->in[j + is_loop]].varies;
    return TG_OK;
}

/* ---- Functions ---- */

static tg_status inline_body(struct loader *loader, struct frame *outer, struct frame *frame,
                             const Onnx__NodeProto *call)
{
    const Onnx__FunctionProto *body = frame->function->proto;
    if (call->n_input > body->n_input || call->n_output > body->n_output)
        return tg_fail(TG_ERROR_FORMAT, "%s has more inputs or outputs than its function",
                       tgi_onnx_node_label(call).text);
    int slot = NO_SLOT;
    for (size_t i = 0; i < body->n_input; i++)
        if (tgi_onnx_find_slot(loader, outer, i < call->n_input ? call->input[i] : "", false, &slot) ||
            tgi_onnx_bind_name(loader, frame, body->input[i], slot))
            return tg_error();
    if (add_nodes(loader, frame, body->node, body->n_node)) return tg_error();
    for (size_t i = 0; i < call->n_output; i++)
        if (tgi_onnx_find_slot(loader, frame, body->output[i], false, &slot) ||
            tgi_onnx_bind_name(loader, outer, call->output[i], slot))
            return tg_error();
    return TG_OK;
}

static tg_status add_call(struct loader *loader, struct frame *outer, const struct site *site,
                          struct function *function)
{
    if (function->is_being_inlined)
        return tg_fail(TG_ERROR_FORMAT, "the function '%s' calls itself, which is a cycle", function->name);
    struct frame frame = {{0},
                          function->opset,
                          outer->depth + 1,
                          function,
                          site->attributes,
                          site->attribute_count,
                          outer->block_start};
    function->is_being_inlined = true;
    tg_status status = inline_body(loader, outer, &frame, site->proto);
    function->is_being_inlined = false;
    tgi_onnx_free_names(&frame.names);
    return status;
}

/* What a function's attribute is in this call; NULL if it is left out. */
static Onnx__AttributeProto *argument_of(const struct graph *graph, const struct frame *frame, const char *name)
{
    Onnx__AttributeProto *given = find_attribute(frame->arguments, frame->argument_count, name);
    for (int i = 0; !given && i < frame->function->default_count; i++) {
        Onnx__AttributeProto *fallback = graph->defaults[frame->function->first_default + i];
        if (same_text(text_or_empty(fallback->name), name)) given = fallback;
    }
    return given;
}

static size_t bytes_to_check(const Onnx__AttributeProto *value)
{
    size_t bytes = value->s.len + (value->n_ints + value->n_floats + value->n_strings) * sizeof(int64_t);
    for (size_t i = 0; i < value->n_strings; i++) bytes += value->strings[i].len;
    return bytes;
}

static tg_status find_attributes(struct loader *loader, const struct frame *frame, struct site *site)
{
    const Onnx__NodeProto *proto = site->proto;
    if (proto->n_attribute > MOST_ATTRIBUTES)
        return tg_fail(TG_ERROR_FORMAT, "%s has more than %d attributes", tgi_onnx_node_label(proto).text,
                       MOST_ATTRIBUTES);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        struct attribute given = {text_or_empty(proto->attribute[i]->name), proto->attribute[i]};
        const char *reference = text_or_empty(given.value->ref_attr_name);
        if (tgi_onnx_spend(loader, 1 + (strlen(given.name) + strlen(reference)) / BYTES_PER_PART))
            return TG_ERROR_FORMAT;
        if (*reference && frame->function) given.value = argument_of(loader->graph, frame, reference);
        /* A graph that is passed to a function would see the names of the wrong one. */
        if (find_attribute(site->attributes, site->attribute_count, given.name) ||
            (*reference && (!frame->function || (given.value && given.value->g))))
            return tg_fail(TG_ERROR_FORMAT, "the attribute '%s' of %s is repeated, or refers to what it cannot",
                           given.name, tgi_onnx_node_label(proto).text);
        if (given.value && tgi_onnx_spend(loader, bytes_to_check(given.value) / BYTES_PER_PART))
            return TG_ERROR_FORMAT;
        if (given.value) site->attributes[site->attribute_count++] = given;
    }
    return TG_OK;
}

static tg_status add_site(struct loader *loader, struct frame *frame, const struct site *site)
{
    struct function *function = tgi_onnx_find_function(&loader->functions, site->proto);
    if (function) return add_call(loader, frame, site, function);
    const struct operator_row *row = tgi_onnx_row_for(&loader->gaps, site->proto, frame->opset);
    if (!row || !tgi_onnx_check_node(&loader->gaps, row, site->proto, site->attributes, site->attribute_count))
        return tgi_onnx_add_outputs(loader, frame, site->proto, true);
    if (same_text(row->name, "Constant")) return add_constant_node(loader, frame, site);
    if (!row->run) return add_control(loader, frame, site, row);
    return same_text(row->name, "Identity") ? add_identity(loader, frame, site)
                                            : add_operator(loader, frame, site, row);
}

static tg_status add_nodes(struct loader *loader, struct frame *frame, Onnx__NodeProto *const *nodes,
                           size_t count)
{
    if (frame->depth > DEEPEST_NESTING)
        return tg_fail(TG_ERROR_FORMAT, "its functions and branches nest more than %d deep", DEEPEST_NESTING);
    for (size_t i = 0; i < count; i++) {
        struct site site = {nodes[i]};
        size_t parts = 1 + nodes[i]->n_input + nodes[i]->n_output + nodes[i]->base.n_unknown_fields +
                       (strlen(text_or_empty(nodes[i]->op_type)) + strlen(text_or_empty(nodes[i]->domain))) /
                           BYTES_PER_PART;
        if (tgi_onnx_spend(loader, parts) || find_attributes(loader, frame, &site) ||
            add_site(loader, frame, &site))
            return tg_error();
    }
    return TG_OK;
}

/* ---- The main graph ---- */

static tg_status add_port(struct loader *loader, enum side side, const Onnx__ValueInfoProto *info, int slot)
{
    struct graph *graph = loader->graph;
    if (tgi_onnx_grow(&graph->ports[side], graph->port_counts[side], sizeof(struct port)))
        return TG_ERROR_MEMORY;
    struct port *port = &graph->ports[side][graph->port_counts[side]++];
    *port = tgi_onnx_check_port(&loader->gaps, side, info);
    port->slot = slot;
    return TG_OK;
}

static tg_status add_main_graph(struct loader *loader, struct frame *frame, const Onnx__GraphProto *proto)
{
    struct graph *graph = loader->graph;
    if (tgi_onnx_add_initializers(loader, frame, proto)) return tg_error();
    for (size_t i = 0; i < proto->n_input; i++) {
        int slot = NO_SLOT;
        const char *name = text_or_empty(proto->input[i]->name);
        if (*name && tgi_onnx_look_up(&frame->names, name, &slot) && graph->slots[slot].name) continue;
        if (tgi_onnx_add_slot(graph, (struct slot){.varies = true}, &slot) ||
            tgi_onnx_bind_name(loader, frame, name, slot) || add_port(loader, INPUTS, proto->input[i], slot))
            return tg_error();
    }
    for (size_t i = 0; i < proto->n_output; i++)
        if (add_port(loader, OUTPUTS, proto->output[i], NO_SLOT)) return TG_ERROR_MEMORY;
    if (add_nodes(loader, frame, proto->node, proto->n_node)) return tg_error();
    for (int i = 0; i < graph->port_counts[OUTPUTS]; i++)
        if (tgi_onnx_find_slot(loader, frame, graph->ports[OUTPUTS][i].name, true,
                               &graph->ports[OUTPUTS][i].slot))
            return tg_error();
    return tgi_onnx_check_gaps(&loader->gaps);
}

static tg_status fill_graph(struct loader *loader)
{
    Onnx__ModelProto *model = loader->graph->proto;
    if (!model->graph) return tg_fail(TG_ERROR_FORMAT, "it has no graph, so it is damaged or no ONNX file");
    struct frame frame = {.opset = opset_among(model->opset_import, model->n_opset_import, 0)};
    bool has_failed = tgi_onnx_order_nodes(model) || tgi_onnx_separate_layers(loader) ||
                      tgi_onnx_list_functions(&loader->functions, loader->graph) ||
                      add_main_graph(loader, &frame, model->graph);
    tgi_onnx_free_names(&frame.names);
    free(loader->functions.sorted);
    return has_failed ? tg_error() : tgi_onnx_settle_slots(loader->graph);
}

struct graph *tgi_onnx_load_graph(Onnx__ModelProto *model, const char *path, FILE *stream)
{
    struct loader loader = {
        model ? tgi_onnx_alloc(1, sizeof(struct graph)) : NULL, {path}, .gaps.stream = stream};
    if (!loader.graph) {
        onnx__model_proto__free_unpacked(model, NULL);
        return NULL;
    }
    loader.graph->proto = model;
    if (fill_graph(&loader) == TG_OK) return loader.graph;
    tgi_onnx_free_graph(loader.graph);
    return NULL;
}
