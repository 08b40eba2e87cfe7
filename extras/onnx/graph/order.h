/* ONNX asks for nodes in an order in which they can run, but tools that edit graphs often leave another. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_ORDER_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_ORDER_H

#include "extras/onnx/file/messages.h"

/* Moves each node of each graph and function after those whose outputs it uses, unless they form a cycle. Nodes
 * that are in order stay as they are. */
tg_status tgi_onnx_order_nodes(Onnx__ModelProto *model);

#endif
