#include "extras/onnx/graph/builder.h"

tg_status tgi_onnx_spend(struct loader *loader, size_t parts)
{
    if ((loader->parts += parts) <= MOST_PARTS) return TG_OK;
    return tg_fail(TG_ERROR_FORMAT, "with its functions inlined, it has more than %d parts", MOST_PARTS);
}

/* ---- Slots ---- */

tg_status tgi_onnx_add_slot(struct graph *graph, struct slot slot, int *index)
{
    if (tgi_onnx_grow(&graph->slots, graph->slot_count, sizeof slot)) return TG_ERROR_MEMORY;
    graph->slots[ *index = graph->slot_count++] = slot;
    return TG_OK;
}

tg_status tgi_onnx_bind_name(struct loader *loader, struct frame *frame, const char *name, int slot)
{
    if (tgi_onnx_spend(loader, 1 + strlen(text_or_empty(name)) / BYTES_PER_PART)) return TG_ERROR_FORMAT;
    return tgi_onnx_bind(&frame->names, name, slot);
}

tg_status tgi_onnx_find_slot(struct loader *loader, const struct frame *frame, const char *name, bool is_needed,
                             int *slot)
{
    if (tgi_onnx_spend(loader, 1 + strlen(name) / BYTES_PER_PART)) return TG_ERROR_FORMAT;
    if (!tgi_onnx_look_up(&frame->names, name, slot))
        return tg_fail(TG_ERROR_FORMAT, "'%s' is used, but is not defined or is part of a cycle", name);
    if (*slot != NO_SLOT && *slot < frame->block_start) loader->graph->slots[*slot].is_captured = true;
    return is_needed && *slot == NO_SLOT ? tg_fail(TG_ERROR_FORMAT, "it leaves out a value that is needed")
                                         : TG_OK;
}

tg_status tgi_onnx_keep_constant(struct loader *loader, const struct frame *frame, tg_tensor *x,
                                 Onnx__TensorProto *proto, int *slot)
{
    bool is_kept =
        x &&
        tgi_onnx_add_slot(loader->graph, (struct slot){.proto = proto, .is_int8 = proto && is_int8(proto)},
                          slot) == TG_OK &&
        (loader->graph->slots[*slot].tensor = tg_keep(x));
    tg_scope_end();
    if (!is_kept) return tg_error();
    return frame->function ? tgi_onnx_spend(loader, bytes_in(x) / BYTES_PER_PART) : TG_OK;
}

tg_status tgi_onnx_add_constant(struct loader *loader, const struct frame *frame, Onnx__TensorProto *proto,
                                const char *where, int *slot)
{
    if (!is_int8(proto) && !tgi_onnx_supported_dtype(&loader->gaps, where, proto->data_type))
        return tgi_onnx_add_slot(loader->graph, (struct slot){0}, slot);
    tg_scope_begin();
    return tgi_onnx_keep_constant(loader, frame, tgi_onnx_decode(proto, &loader->folder), proto, slot);
}

static struct label initializer_label(const char *name)
{
    struct label label;
    tgi_format(label.text, sizeof label.text, "initializer '%.100s'", name);
    return label;
}

tg_status tgi_onnx_add_initializers(struct loader *loader, struct frame *frame, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__TensorProto *values = graph->sparse_initializer[i]->values;
        const char *name = values ? text_or_empty(values->name) : "";
        int slot = NO_SLOT;
        tgi_onnx_note_gap(&loader->gaps, initializer_label(name).text, "sparse initializers");
        if (tgi_onnx_add_slot(loader->graph, (struct slot){0}, &slot) ||
            tgi_onnx_bind_name(loader, frame, name, slot))
            return tg_error();
    }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = text_or_empty(graph->initializer[i]->name);
        int slot = NO_SLOT;
        if (tgi_onnx_add_constant(loader, frame, graph->initializer[i], initializer_label(name).text, &slot) ||
            tgi_onnx_bind_name(loader, frame, name, slot))
            return tg_error();
        if (!frame->function && *name) loader->graph->slots[slot].name = name;
    }
    return TG_OK;
}

/* ---- Nodes ---- */

struct node *tgi_onnx_add_node(struct graph *graph, const struct site *site, const struct operator_row *row,
                               int count, int out_count)
{
    size_t attribute_bytes = (size_t)site->attribute_count * sizeof(struct attribute);
    if (tgi_onnx_grow(&graph->nodes, graph->node_count, sizeof(void *))) return NULL;
    struct node *node =
        tgi_onnx_alloc(1, sizeof *node + attribute_bytes + (size_t)(count + out_count) * sizeof(int));
    if (!node) return NULL;
    int *slots = (int *)(void *)(node->attributes + site->attribute_count);
    *node = (struct node){site->proto, row,       .in = slots,          .out = slots + count,
                          count,       out_count, site->attribute_count};
    memcpy(node->attributes, site->attributes, attribute_bytes);
    graph->widest = (int)max64(graph->widest, max64(count, out_count));
    return graph->nodes[graph->node_count++] = node;
}

tg_status tgi_onnx_add_outputs(struct loader *loader, struct frame *frame, const Onnx__NodeProto *proto,
                               bool varies)
{
    for (size_t i = 0; i < proto->n_output; i++) {
        int slot = NO_SLOT;
        if (tgi_onnx_add_slot(loader->graph, (struct slot){.varies = varies}, &slot) ||
            tgi_onnx_bind_name(loader, frame, proto->output[i], slot))
            return tg_error();
    }
    return TG_OK;
}
