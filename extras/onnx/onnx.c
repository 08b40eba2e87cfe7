/* The public functions of a loaded model. */
#include <stdlib.h>
#include <tapegrad/onnx.h>

#include "extras/onnx/graph/graph.h"
#include "program/trace/traced.h"
#include "runtime/platform/object.h"

static struct graph *graph_of(tg_onnx *model, const char *who)
{
    return tgi_object_of(model, ONNX_OBJECT, who, "model");
}

static struct graph *load(const char *path, FILE *stream, const char *who)
{
    if (!has_argument(path, who, "path")) return NULL;
    bool was_muted = tg_mute_error_handler(true);
    struct graph *graph = tgi_onnx_load_graph(tgi_onnx_read_model(path), path, stream);
    tgi_onnx_report(graph ? TG_OK : tg_error(), who, path, was_muted);
    return graph;
}

static tg_onnx *published(struct graph *graph, const char *who)
{
    tg_onnx *model = tgi_publish_object(graph, ONNX_OBJECT, who);
    if (!model) tgi_onnx_free_graph(graph);
    return model;
}

tg_onnx *tg_onnx_load(const char *path) { return published(load(path, NULL, __func__), __func__); }

tg_onnx *tg_onnx_load_bytes(const void *bytes, size_t size)
{
    if (!has_argument(bytes, __func__, "bytes")) return NULL;
    bool was_muted = tg_mute_error_handler(true);
    struct graph *graph = tgi_onnx_load_graph(tgi_onnx_unpack_model(bytes, size), NULL, NULL);
    tgi_onnx_report(graph ? TG_OK : tg_error(), __func__, NULL, was_muted);
    return published(graph, __func__);
}

void tg_onnx_free(tg_onnx *model)
{
    tgi_onnx_free_graph(tgi_retire_object(model, ONNX_OBJECT, __func__, "model"));
}

tg_status tg_onnx_describe(FILE *stream, const char *path)
{
    struct graph *graph = has_argument(stream, __func__, "stream") ? load(path, stream, __func__) : NULL;
    if (!graph) return tg_error();
    bool has_weights = false;
    for (int i = 0; i < graph->slot_count; i++) has_weights |= graph->slots[i].is_weight;
    if (has_weights && fputs("weights:\n", stream) >= 0) tg_model_print(stream, graph->weights);
    tgi_onnx_free_graph(graph);
    return fflush(stream) || ferror(stream) ? tg_fail(TG_ERROR_FILE, "%s: cannot write to 'stream'", __func__)
                                            : TG_OK;
}

/* ---- Inputs and outputs ---- */

static int port_count(tg_onnx *model, enum side side, const char *who)
{
    const struct graph *graph = graph_of(model, who);
    return graph ? graph->port_counts[side] : -1;
}

/* On failure, what each question then gives. */
static struct port port_at(tg_onnx *model, enum side side, int index, const char *who)
{
    const struct graph *graph = graph_of(model, who);
    if (graph && index >= 0 && index < graph->port_counts[side]) return graph->ports[side][index];
    if (graph)
        tg_fail(TG_ERROR_ARGUMENT, "%s: 'index' must be at least 0 and below %d, but got %d", who,
                graph->port_counts[side], index);
    return (struct port){NULL, TG_NO_DTYPE, {-2}};
}

int tg_onnx_input_count(tg_onnx *model) { return port_count(model, INPUTS, __func__); }
int tg_onnx_output_count(tg_onnx *model) { return port_count(model, OUTPUTS, __func__); }
const char *tg_onnx_input_name(tg_onnx *model, int index)
{
    return port_at(model, INPUTS, index, __func__).name;
}
const char *tg_onnx_output_name(tg_onnx *model, int index)
{
    return port_at(model, OUTPUTS, index, __func__).name;
}
tg_dtype tg_onnx_input_dtype(tg_onnx *model, int index)
{
    return port_at(model, INPUTS, index, __func__).dtype;
}
tg_dtype tg_onnx_output_dtype(tg_onnx *model, int index)
{
    return port_at(model, OUTPUTS, index, __func__).dtype;
}
tg_dims tg_onnx_input_shape(tg_onnx *model, int index) { return port_at(model, INPUTS, index, __func__).shape; }
tg_dims tg_onnx_output_shape(tg_onnx *model, int index)
{
    return port_at(model, OUTPUTS, index, __func__).shape;
}

/* ---- Running and writing ---- */

static bool are_tensors(tg_tensor *const *inputs, int count, const char *who)
{
    if (count > 0 && !has_argument(inputs, who, "inputs")) return false;
    for (int i = 0; i < count; i++) {
        if (!inputs[i] && tg_error()) return false; /* which says why it is NULL */
        bool was_muted = tg_mute_error_handler(true), is_tensor = tg_dtype_of(inputs[i]) != TG_NO_DTYPE;
        tg_mute_error_handler(was_muted);
        if (is_tensor) continue;
        tg_fail(TG_ERROR_ARGUMENT, "Argument 'inputs[%d]' passed to '%s' must be a Tensor, but got %s", i, who,
                inputs[i] ? "one that is disposed, or never was one" : "NULL");
        return false;
    }
    return true;
}

static tg_status run_graph(void *model, bool is_traced, tg_tensor *const *inputs, tg_tensor **outputs)
{
    return tgi_onnx_run_graph(graph_of(model, "tg_onnx_run"), is_traced, inputs, outputs);
}

/* A compiled step then checks the inputs and the weights, and not each node. Only a pin changes a graph, and it
 * changes the number of inputs, so that serves as its version. */
static tg_status run_as_one(tg_onnx *model, const struct graph *graph, tg_tensor *const *inputs,
                            tg_tensor **outputs)
{
    int count = 0;
    tg_tensor **operands = tgi_onnx_alloc((size_t)graph->slot_count + 1, sizeof(void *));
    if (!operands) return TG_ERROR_MEMORY;
    for (; count < graph->port_counts[INPUTS]; count++) operands[count] = inputs[count];
    for (const struct slot *slot = graph->slots; slot < graph->slots + graph->slot_count; slot++)
        if (slot->tensor && !slot->elements) operands[count++] = slot->tensor;
    tg_status status = tgi_call_as_one(run_graph, model, graph->port_counts[INPUTS], operands, count, outputs,
                                       graph->port_counts[OUTPUTS]);
    free(operands);
    return status;
}

tg_status tg_onnx_run(tg_onnx *model, tg_tensor *const *inputs, tg_tensor **outputs)
{
    const struct graph *graph = graph_of(model, __func__);
    if (!graph || (graph->port_counts[OUTPUTS] > 0 && !has_argument(outputs, __func__, "outputs")))
        return tg_error();
    tg_status status = are_tensors(inputs, graph->port_counts[INPUTS], __func__) ? TG_OK : tg_error();
    if (status == TG_OK) {
        bool was_muted = tg_mute_error_handler(true);
        status = tgi_onnx_report(run_as_one(model, graph, inputs, outputs), __func__, NULL, was_muted);
    }
    for (int i = 0; status && i < graph->port_counts[OUTPUTS]; i++) outputs[i] = NULL;
    return status;
}

tg_status tg_onnx_pin(tg_onnx *model, const char *name, tg_tensor *value)
{
    struct graph *graph = graph_of(model, __func__);
    if (!graph || !has_argument(name, __func__, "name") || (!value && tg_error()) ||
        !has_argument(value, __func__, "value"))
        return tg_error();
    bool was_muted = tg_mute_error_handler(true);
    tg_status status = tg_dtype_of(value) ? tgi_onnx_pin_input(graph, name, value) : tg_error();
    return tgi_onnx_report(status, __func__, NULL, was_muted);
}

tg_model *tg_onnx_weights(tg_onnx *model)
{
    const struct graph *graph = graph_of(model, __func__);
    return graph ? graph->weights : NULL;
}

tg_status tg_onnx_write_back(tg_onnx *model, const char *path)
{
    struct graph *graph = graph_of(model, __func__);
    if (!graph || !has_argument(path, __func__, "path")) return tg_error();
    bool was_muted = tg_mute_error_handler(true);
    return tgi_onnx_report(tgi_onnx_write_graph(graph, path), __func__, NULL, was_muted);
}
