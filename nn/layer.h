/* What every layer does: find or make its tensors, and fail as a whole, under its name. */
#ifndef TAPEGRAD_NN_LAYER_H
#define TAPEGRAD_NN_LAYER_H

#include "nn/model.h"
#include "runtime/op/op.h"

/* One call of a layer. Between its beginning and end, an error says only the cause. */
struct layer {
    const char *who;
    struct model *model;
    enum layer_kind kind;
    size_t old_count; /* of the model's entries */
    bool has_failed, was_muted;
    struct guard formula;
    struct name name;
};

/* How a tensor is made. It starts as `initial`, or else uniform within `bound`, or else normal or constant. */
struct recipe {
    tg_dims shape;
    enum axis_order layout;
    double bound, mean, deviation;
    tg_tensor *initial;
    tg_dtype dtype; /* the model's, if it is left out */
    bool is_buffer, is_optional;
};

/* ---- Before the beginning, where a NULL tensor can still keep the pending error ---- */

/* The value of a tensor argument that has one of the dtypes and at least that rank; NULL on failure. */
const struct value *tgi_layer_input(const tg_tensor *x, dtype_set dtypes, int rank, const char *who,
                                    const char *argument);

/* The same for floats [batch, steps, width]. */
const struct value *tgi_layer_sequence(const tg_tensor *x, const char *who, const char *argument);

static inline bool is_tensor_or_none(const tg_tensor *x, const char *who, const char *argument)
{
    return x == TG_NO_TENSOR || optional_value_of(x, who, argument);
}

/* These set the error unless the number is a layer's size, or a rate of dropout. */
bool tgi_is_size(int64_t size, const char *who, const char *argument);
bool tgi_is_rate(double rate, const char *who, const char *argument);

/* ---- Layouts ---- */

/* Either way between the two layouts. x is the result if they are the same. */
tg_dims tgi_shape_in_layout(const tg_dims *shape, enum axis_order from, enum axis_order to);
tg_tensor *tgi_change_layout(tg_tensor *x, enum axis_order from, enum axis_order to);

/* ---- The call ---- */

/* Sets the error, or else the layer must be ended. */
bool tgi_begin_layer(struct layer *layer, enum layer_kind kind, tg_model *model, const char *name,
                     const char *who);

/* Hands out the results and returns the first. If one is NULL, all are, and the model loses what was made. */
tg_tensor *tgi_end_layer(struct layer *layer, tg_tensor **results, int count);

/* For a layer that takes an activation, which may be a user's and throw: undoes the call unless it has ended.
 */
void tgi_leave_layer(struct layer *const *layer);
#define OPEN_LAYER ON_EXIT(tgi_leave_layer) UNUSED struct layer *const

static inline tg_tensor *end_layer(struct layer *layer, tg_tensor *y) { return tgi_end_layer(layer, &y, 1); }

/* The tensor with that last part of its name, in whichever layout it has; NULL after any failure. The entry is
 * valid until the next is made. */
const struct entry *tgi_layer_entry(struct layer *layer, const char *leaf, const struct recipe *recipe);

/* The same in the recipe's layout. */
tg_tensor *tgi_layer_tensor(struct layer *layer, const char *leaf, const struct recipe *recipe);

/* The bound of most initial weights and biases, for a weight in the layout of a filter. */
double tgi_usual_bound(const tg_dims *shape);

static inline tg_tensor *layer_weight(struct layer *layer, const char *leaf, tg_dims shape, double bound)
{
    return tgi_layer_tensor(layer, leaf, &(struct recipe){shape, AS_FILTER, bound});
}

static inline tg_tensor *layer_bias(struct layer *layer, const char *leaf, int64_t length, double bound,
                                    bool no_bias)
{
    return no_bias ? TG_NO_TENSOR
                   : tgi_layer_tensor(layer, leaf, &(struct recipe){TG_DIMS(length), .bound = bound});
}

/* Turns a rate of dropout into 0 unless the layer is training. */
tg_status tgi_find_dropout(const struct layer *layer, double *rate);

#endif
