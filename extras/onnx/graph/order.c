#include "extras/onnx/graph/order.h"

#include <stdlib.h>

#include "extras/onnx/graph/names.h"

struct vertex {
    Onnx__NodeProto *node;
    int next_need, end_need;
    int waiting; /* the node that needs this one placed first; -1 for none */
    bool is_reached;
};

/* A graph or a function while its nodes are read, in turn. What a branch or a body takes from the graph around
 * it is a need of the node at hand there. */
struct level {
    struct level *outer;
    struct names makers; /* the node that makes each value, or NO_SLOT for one that is given */
    int *needs;          /* the nodes that the first node needs, then those of the second, and so on */
    int need_count;
};

static tg_status note_maker(struct level *level, const char *name, int maker)
{
    bool is_known = tgi_onnx_look_up(&level->makers, text_or_empty(name), &(int){0});
    return is_known ? TG_OK : tgi_onnx_bind(&level->makers, name, maker);
}

static tg_status note_need(struct level *level, const char *name)
{
    int maker = NO_SLOT;
    while (level && !tgi_onnx_look_up(&level->makers, text_or_empty(name), &maker)) level = level->outer;
    if (!level || maker == NO_SLOT) return TG_OK;
    if (tgi_onnx_grow(&level->needs, level->need_count, sizeof maker)) return TG_ERROR_MEMORY;
    level->needs[level->need_count++] = maker;
    return TG_OK;
}

static tg_status order_graph(const Onnx__GraphProto *graph, struct level *outer);

static tg_status note_needs(struct level *level, const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_input; i++)
        if (note_need(level, node->input[i])) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g && order_graph(node->attribute[i]->g, level)) return TG_ERROR_MEMORY;
    return TG_OK;
}

/* Depth first, with `waiting` as the stack, since a chain may be millions long. */
static void place(struct vertex *vertices, int count, const int *needs, Onnx__NodeProto **next)
{
    for (int root = 0; root < count; root++)
        for (int at = vertices[root].is_reached ? -1 : root; at >= 0;) {
            struct vertex *vertex = &vertices[at];
            vertex->is_reached = true;
            if (vertex->next_need == vertex->end_need) {
                *next++ = vertex->node;
                at = vertex->waiting;
                continue;
            }
            int need = needs[vertex->next_need++];
            if (!vertices[need].is_reached) vertices[need].waiting = at, at = need;
        }
}

static tg_status order(struct level *level, Onnx__NodeProto **nodes, int count)
{
    for (int i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            if (note_maker(level, nodes[i]->output[j], i)) return TG_ERROR_MEMORY;
    struct vertex *vertices = tgi_onnx_alloc((size_t)count, sizeof *vertices);
    tg_status status = vertices ? TG_OK : TG_ERROR_MEMORY;
    for (int i = 0; i < count && status == TG_OK; i++) {
        int first = level->need_count;
        status = note_needs(level, nodes[i]);
        vertices[i] = (struct vertex){nodes[i], first, level->need_count, -1};
    }
    if (status == TG_OK) place(vertices, count, level->needs, nodes);
    free(vertices);
    return status;
}

static tg_status end_level(struct level *level, bool has_failed)
{
    tgi_onnx_free_names(&level->makers);
    free(level->needs);
    return has_failed ? TG_ERROR_MEMORY : TG_OK;
}

static tg_status order_graph(const Onnx__GraphProto *graph, struct level *outer)
{
    struct level level = {outer};
    bool has_failed = false;
    for (size_t i = 0; i < graph->n_input && !has_failed; i++)
        has_failed = note_maker(&level, graph->input[i]->name, NO_SLOT);
    for (size_t i = 0; i < graph->n_initializer && !has_failed; i++)
        has_failed = note_maker(&level, graph->initializer[i]->name, NO_SLOT);
    has_failed = has_failed || order(&level, graph->node, (int)graph->n_node);
    for (size_t i = 0; i < graph->n_output && !has_failed; i++)
        has_failed = note_need(&level, graph->output[i]->name);
    return end_level(&level, has_failed);
}

tg_status tgi_onnx_order_nodes(Onnx__ModelProto *model)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        struct level level = {0};
        if (end_level(&level, order(&level, model->functions[i]->node, (int)model->functions[i]->n_node)))
            return TG_ERROR_MEMORY;
    }
    return order_graph(model->graph, NULL);
}
