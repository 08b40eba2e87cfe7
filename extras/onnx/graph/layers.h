/* PyTorch's exporters merge the weights of layers that are equal, and give new names to those that they
 * transpose or fuse. This finds the layers again, so that a pattern such as "fc.*" has all of one and nothing
 * of another. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_LAYERS_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_LAYERS_H

#include "extras/onnx/graph/builder.h"

struct layer_name {
    char text[256];
};

/* That of the module whose call made the node; empty if the file does not say. */
struct layer_name tgi_onnx_layer_of(const Onnx__NodeProto *node);

static inline bool is_from_pytorch(const struct graph *graph)
{
    return same_text(text_or_empty(graph->proto->producer_name), "pytorch");
}

static inline bool names_no_layer(const char *name) { return !strchr(name, '.'); }

/* Changes the messages of the main graph, so that each layer has initializers of its own. */
tg_status tgi_onnx_separate_layers(struct loader *loader);

#endif
