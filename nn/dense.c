/* Dense layers, embeddings and dropout. */
#include "nn/layer.h"

static tg_tensor *dense(tg_model *model, const char *name, tg_tensor *x, int64_t units, const char *activation,
                        const tg_nn_dense_options *given, const char *who)
{
    struct layer layer;
    tg_nn_dense_options options = given ? *given : (tg_nn_dense_options){0};
    const struct value *value = tgi_layer_input(x, FLOAT_DTYPES, 1, who, "x");
    if (!value || !tgi_is_size(units, who, "units")) return NULL;
    if (!tgi_begin_layer(&layer, DENSE, model, name, who)) return NULL;
    OPEN_LAYER open = &layer;

    struct recipe recipe = {TG_DIMS(last_length(&value->shape), units), AS_FILTER};
    recipe.bound = tgi_usual_bound(&recipe.shape);
    const struct entry *entry = tgi_layer_entry(&layer, "weight", &recipe);
    if (!entry) return end_layer(&layer, NULL);
    bool is_transposed = entry->layout != AS_FILTER;
    tg_tensor *weight = entry->variable,
              *bias = layer_bias(&layer, "bias", units, recipe.bound, options.no_bias);
    if (!is_transposed)
        return end_layer(&layer, tg_dense_with(x, weight, bias, activation, options.attrs, options.attr_count));

    /* The table of an embedding is too large to transpose at each call. */
    tg_tensor *y = tg_matmul_with(x, weight, false, true);
    if (bias != TG_NO_TENSOR) y = tg_add(y, bias);
    bool is_plain = activation && same_text(activation, "identity") && options.attr_count == 0;
    return end_layer(&layer, is_plain ? y : tg_activate_with(y, activation, options.attrs, options.attr_count));
}

tg_tensor *tg_nn_dense(tg_model *model, const char *name, tg_tensor *x, int64_t units, const char *activation)
{
    return dense(model, name, x, units, activation, NULL, __func__);
}

tg_tensor *tg_nn_dense_with(tg_model *model, const char *name, tg_tensor *x, int64_t units,
                            const char *activation, const tg_nn_dense_options *options)
{
    return dense(model, name, x, units, activation, options, __func__);
}

static tg_tensor *look_up_padded(const struct layer *layer, tg_tensor *table, tg_tensor *ids,
                                 int64_t padding_id)
{
    if (layer->model->count > layer->old_count) { /* the table is new, so nothing else has seen it */
        const struct value *value = value_at(table);
        size_t row_bytes = bytes_of(value) / (size_t)value->shape.at[0];
        memset((char *)value->data + (size_t)padding_id * row_bytes, 0, row_bytes);
    }
    tg_tensor *rows = tg_gather(table, ids, 0);
    tg_tensor *is_padding = tg_equal(ids, tg_fill(TG_INT64, TG_NO_DIMS, (double)padding_id));
    return tg_where(tg_expand_dims(is_padding, -1), tg_stop_gradient(rows), rows);
}

static tg_tensor *embedding(tg_model *model, const char *name, tg_tensor *ids, int64_t count, int64_t width,
                            const tg_nn_embedding_options *given, const char *who)
{
    struct layer layer;
    tg_nn_embedding_options options = given ? *given : (tg_nn_embedding_options){0};
    if (!tgi_layer_input(ids, INDEX_DTYPES, 0, who, "ids") || !tgi_is_size(count, who, "count") ||
        !tgi_is_size(width, who, "width"))
        return NULL;
    if (options.padding_id < 0 || options.padding_id >= (options.has_padding_id ? count : 1))
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: 'padding_id' needs 'has_padding_id' and must be from 0 to %lld, but got %lld",
                             who, (long long)count - 1, (long long)options.padding_id);
    if (!tgi_begin_layer(&layer, EMBEDDING, model, name, who)) return NULL;
    tg_tensor *table =
        tgi_layer_tensor(&layer, "weight", &(struct recipe){TG_DIMS(count, width), .deviation = 1});
    return end_layer(&layer, table && options.has_padding_id
                                 ? look_up_padded(&layer, table, ids, options.padding_id)
                                 : tg_gather(table, ids, 0));
}

tg_tensor *tg_nn_embedding(tg_model *model, const char *name, tg_tensor *ids, int64_t count, int64_t width)
{
    return embedding(model, name, ids, count, width, NULL, __func__);
}

tg_tensor *tg_nn_embedding_with(tg_model *model, const char *name, tg_tensor *ids, int64_t count, int64_t width,
                                const tg_nn_embedding_options *options)
{
    return embedding(model, name, ids, count, width, options, __func__);
}

tg_tensor *tg_nn_dropout(tg_model *model, tg_tensor *x, double rate)
{
    struct layer layer;
    if (!tgi_layer_input(x, FLOAT_DTYPES, 0, __func__, "x") || !tgi_is_rate(rate, __func__, "rate") ||
        !tgi_begin_layer(&layer, OWN_LAYER, model, "", __func__))
        return NULL;
    if (tgi_find_dropout(&layer, &rate)) return end_layer(&layer, NULL);
    return end_layer(&layer, rate > 0 ? tg_dropout(layer.model->generator, x, rate) : tg_clone(x));
}
