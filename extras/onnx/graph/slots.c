/* The tensors that a graph keeps: which of them are weights, and writing them back. */
#include <stdlib.h>

#include "extras/onnx/graph/graph.h"

/* Backwards, so that whatever decides a value that is read is read too. */
static void find_uses(struct graph *graph)
{
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const struct node *node = graph->nodes[index];
        bool is_read = false;
        for (int i = 0; i < node->out_count; i++)
            is_read |= node->out[i] != NO_SLOT && graph->slots[node->out[i]].is_read;
        for (int i = 0; i < node->count; i++) {
            if (node->in[i] == NO_SLOT) continue;
            struct slot *slot = &graph->slots[node->in[i]];
            slot->last_use = slot->is_captured ? INT_MAX : (int)max64(slot->last_use, index);
            if (has_bit(node->row->describes, i)) continue;
            slot->is_read |= !slot->varies && (is_read || has_bit(node->row->reads, i));
            slot->is_statistic |= has_bit(node->row->statistics, i);
        }
    }
    for (int i = 0; i < graph->port_counts[OUTPUTS]; i++)
        graph->slots[graph->ports[OUTPUTS][i].slot].last_use = INT_MAX;
}

static tg_status settle_constant(struct graph *graph, struct slot *slot)
{
    enum { LONGEST_NAME = 480 };
    tg_tensor *x = slot->tensor;
    if (slot->proto) tgi_onnx_drop_elements(slot->proto);
    if (!slot->initializer || slot->is_read || !is_float(tg_dtype_of(x)) || rank_of(x) == 0) {
        if (stays_on_host(slot, x)) slot->elements = tg_data(x);
        return TG_OK;
    }
    /* Converters join the names of all the layers that they fuse. */
    char name[LONGEST_NAME + 16];
    if (tgi_format(name, LONGEST_NAME + 1, "%s", slot->initializer) > LONGEST_NAME)
        tgi_append(name, sizeof name, "~%d", (int)(slot - graph->slots));
    tg_tensor *variable = (slot->is_statistic ? tg_nn_buffer : tg_nn_parameter_from)(graph->weights, name, x);
    if (!variable) return tg_error();
    tg_dispose(x);
    slot->tensor = variable;
    slot->is_weight = true;
    return TG_OK;
}

tg_status tgi_onnx_settle_slots(struct graph *graph)
{
    find_uses(graph);
    if (!(graph->weights = tg_model_new(0))) return tg_error();
    for (int i = 0; i < graph->slot_count; i++)
        if (graph->slots[i].tensor && settle_constant(graph, &graph->slots[i])) return tg_error();
    return tg_model_set_training(graph->weights, false);
}

tg_status tgi_onnx_write_graph(struct graph *graph, const char *path)
{
    tg_status status = TG_OK;
    tg_scope_begin();
    for (int i = 0; i < graph->slot_count && status == TG_OK; i++) {
        const struct slot *slot = &graph->slots[i];
        if (!slot->proto) continue;
        tg_tensor *x = is_int8(slot->proto) ? tg_cast(slot->tensor, TG_UINT8) : slot->tensor;
        const void *elements = tg_data(x);
        if (elements)
            slot->proto->raw_data = (ProtobufCBinaryData){bytes_in(x), (uint8_t *)(uintptr_t)elements};
        else
            status = tg_error();
    }
    if (status == TG_OK) status = tgi_onnx_write_model(graph->proto, path);
    tg_scope_end();
    for (int i = 0; i < graph->slot_count; i++)
        if (graph->slots[i].proto) graph->slots[i].proto->raw_data = (ProtobufCBinaryData){0};
    return status;
}

void tgi_onnx_free_graph(struct graph *graph)
{
    if (!graph) return;
    for (int i = 0; i < graph->slot_count; i++)
        if (!graph->slots[i].is_weight) tg_dispose(graph->slots[i].tensor);
    for (int i = 0; i < graph->node_count; i++) free(graph->nodes[i]);
    for (int i = 0; i < graph->default_count; i++)
        onnx__attribute_proto__free_unpacked(graph->defaults[i], NULL);
    onnx__model_proto__free_unpacked(graph->proto, NULL);
    tg_model_free(graph->weights);
    free(graph->slots);
    free(graph->nodes);
    free(graph->defaults);
    free(graph->ports[INPUTS]);
    free(graph->ports[OUTPUTS]);
    free(graph);
}
