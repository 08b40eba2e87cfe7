/* If and Loop, as jumps around their graphs' nodes, which the loader adds between these calls. Each node has
 * been checked against its row. */
#ifndef TAPEGRAD_EXTRAS_ONNX_GRAPH_CONTROL_H
#define TAPEGRAD_EXTRAS_ONNX_GRAPH_CONTROL_H

#include "extras/onnx/graph/builder.h"

/* Starts as zeros, but for the first three. */
struct control {
    struct loader *loader;
    struct frame *outer;
    const struct site *site;
    int first;         /* of the consecutive slots of its results or its state */
    int top;           /* the first node of a round */
    struct node *jump; /* whose target is not known yet */
};

/* The caller frees its names. */
static inline struct frame frame_inside(const struct frame *outer)
{
    struct frame frame = *outer;
    frame.names = (struct names){.outer = &outer->names};
    frame.depth++;
    return frame;
}

static inline const Onnx__GraphProto *graph_named(const struct site *site, const char *attribute)
{
    return find_attribute(site->attributes, site->attribute_count, attribute)->g;
}

tg_status tgi_onnx_begin_if(struct control *control);

/* Once for each branch, of which the last ends the If. */
tg_status tgi_onnx_end_branch(struct control *control, const struct frame *frame,
                              const Onnx__GraphProto *branch, bool is_last);

tg_status tgi_onnx_begin_loop(struct control *control, struct frame *frame, const Onnx__GraphProto *body);
tg_status tgi_onnx_end_loop(struct control *control, const struct frame *frame, const Onnx__GraphProto *body);

#endif
