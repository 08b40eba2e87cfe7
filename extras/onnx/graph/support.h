/* Finding what a model needs that is not supported. Loading goes on, so that all of it is listed at once. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_SUPPORT_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_SUPPORT_H

#include "extras/onnx/graph/graph.h"

/* Starts as zeros, but for the stream. */
struct gaps {
    FILE *stream;      /* gets a line for each, unless it is NULL */
    char summary[800]; /* the first of each kind, as far as they fit */
    int count, summed;
};

void tgi_onnx_note_gap(struct gaps *gaps, const char *where, const char *format, ...) TG_FORMATS(3, 4);

/* The dtype of an element type; TG_NO_DTYPE after noting that there is none. */
tg_dtype tgi_onnx_supported_dtype(struct gaps *gaps, const char *where, int64_t type);

/* An input or output, but for its slot. The stream gets a line for it. */
struct port tgi_onnx_check_port(struct gaps *gaps, enum side side, const Onnx__ValueInfoProto *info);

/* NULL after noting that there is none. */
const struct operator_row *tgi_onnx_row_for(struct gaps *gaps, const Onnx__NodeProto *proto, int64_t opset);

/* Holds a node, whose attributes are given, against its operator's row. Returns whether all is well. */
bool tgi_onnx_check_node(struct gaps *gaps, const struct operator_row *row, const Onnx__NodeProto *node,
                         const struct attribute *attributes, int count);

/* Fails if there is any. */
tg_status tgi_onnx_check_gaps(const struct gaps *gaps);

#endif
