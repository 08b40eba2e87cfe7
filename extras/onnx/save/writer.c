#include "extras/onnx/save/writer.h"

#include <stdlib.h>

/* ---- Messages ---- */

/* An input's id is -1 - its position, and an output's name is made from such an id too. */
struct name {
    char text[24];
};

static struct name name_of(int id, const char *port)
{
    struct name name = {""};
    if (id != 0) tgi_format(name.text, sizeof name.text, "%s%d", id < 0 ? port : "t", id < 0 ? -1 - id : id);
    return name;
}

static void fail_writer(struct writer *writer)
{
    if (!writer->status) writer->status = tg_error();
}

struct stream_buffer {
    ProtobufCBuffer buffer;
    FILE *stream;
};

static void append_to_stream(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    if (size > 0) fwrite(bytes, 1, size, ((struct stream_buffer *)buffer)->stream);
}

static void append(struct writer *writer, Onnx__GraphProto *part)
{
    FILE *stream = part->n_initializer ? writer->main : writer->stream;
    part->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&onnx__graph_proto__descriptor);
    if (!writer->status)
        onnx__graph_proto__pack_to_buffer(part, &(struct stream_buffer){{append_to_stream}, stream}.buffer);
}

int tgi_onnx_new_id(struct writer *writer)
{
    if (writer->status || tgi_onnx_grow(&writer->marks, writer->last_id, sizeof(struct mark))) {
        fail_writer(writer);
        return 0;
    }
    writer->marks[writer->last_id] = (struct mark){0};
    return ++writer->last_id;
}

static char *writable(const char *text) { return (char *)(uintptr_t)text; }

static Onnx__AttributeProto attribute_for(const struct setting *setting)
{
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.name = writable(setting->name);
    attribute.has_type = true, attribute.type = setting->type;
    attribute.has_i = setting->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    attribute.has_f = setting->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
    if (attribute.has_i) attribute.i = (int64_t)setting->number;
    if (attribute.has_f) attribute.f = (float)setting->number;
    attribute.n_ints = (size_t)setting->dims.count, attribute.ints = (int64_t *)(uintptr_t)setting->dims.at;
    attribute.base.n_unknown_fields = setting->graph != NULL, attribute.base.unknown_fields = setting->graph;
    attribute.has_s = setting->text != NULL;
    if (attribute.has_s)
        attribute.s = (ProtobufCBinaryData){strlen(setting->text), (uint8_t *)writable(setting->text)};
    return attribute;
}

static void emit_to(struct writer *writer, const struct new_node *node, int first_output)
{
    int count = node->list ? node->list_count : COUNT(node->in), total = count + 1 + node->more_outputs;
    const int *in = node->list ? node->list : node->in;
    char **pointers = tgi_onnx_alloc((size_t)total, sizeof(char *) + sizeof(struct name));
    if (!pointers) {
        fail_writer(writer);
        return;
    }
    struct name *names = (struct name *)(pointers + total);
    for (int i = 0; i < total; i++) {
        names[i] = i < count ? name_of(in[i], "input") : name_of(first_output + i - count, "output");
        pointers[i] = names[i].text;
    }
    Onnx__NodeProto proto = ONNX__NODE_PROTO__INIT, *nodes = &proto;
    Onnx__AttributeProto attributes[COUNT(node->settings)], *attribute_list[COUNT(node->settings)];
    for (size_t i = 0; i < (size_t)COUNT(node->settings) && node->settings[i].name; proto.n_attribute = ++i) {
        attributes[i] = attribute_for(&node->settings[i]);
        attribute_list[i] = &attributes[i];
    }
    proto.op_type = writable(node->op), proto.attribute = attribute_list;
    proto.output = pointers + count, proto.n_output = (size_t)(total - count);
    while (count > 0 && in[count - 1] == 0) count--;
    proto.input = pointers, proto.n_input = (size_t)count;
    append(writer, &(Onnx__GraphProto){.n_node = 1, .node = &nodes});
    free(pointers);
}

static bool lacks_float64(const char *op)
{
    static const char *const ops[] = {"Acos",        "Acosh", "Asin",          "Asinh", "Atan", "Atanh",
                                      "AveragePool", "Conv",  "ConvTranspose", "Erf",   "GRU",  "LSTM"};
    for (int i = 0; i < COUNT(ops); i++)
        if (same_text(ops[i], op)) return true;
    return false;
}

int tgi_onnx_emit(struct writer *writer, const struct new_node *node)
{
    if (!writer->status && writer->entry->dtype == TG_FLOAT64 && lacks_float64(node->op))
        writer->status =
            tg_fail(TG_ERROR_DTYPE, "'%s' cannot be saved in float64, for which ONNX Runtime has no %s",
                    writer->entry->op, node->op);
    int first = tgi_onnx_new_id(writer);
    for (int i = 0; i < node->more_outputs; i++) tgi_onnx_new_id(writer);
    emit_to(writer, node, first);
    if (writer->status) return 0;
    bool may_pass_on = same_text(node->op, "Add") || same_text(node->op, "Transpose");
    writer->marks[first - 1].may_be_scaled = same_text(node->op, "Mul") || same_text(node->op, "Div") ||
                                             (may_pass_on && mark_of(writer, node->in[0]).may_be_scaled);
    return first;
}

int tgi_onnx_declare(struct writer *writer, struct symbol x, enum port_side side)
{
    bool is_input = side == INPUT_PORT;
    Onnx__TensorShapeProto__Dimension lengths[TG_MAX_RANK], *length_list[TG_MAX_RANK];
    for (int axis = 0; axis < x.shape.count; axis++) {
        onnx__tensor_shape_proto__dimension__init(length_list[axis] = &lengths[axis]);
        lengths[axis].value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        lengths[axis].dim_value = x.shape.at[axis];
    }
    Onnx__TensorShapeProto shape = ONNX__TENSOR_SHAPE_PROTO__INIT;
    shape.n_dim = (size_t)x.shape.count, shape.dim = length_list;
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true, tensor.elem_type = tgi_onnx_type_of_dtype(x.dtype), tensor.shape = &shape;
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE, type.tensor_type = &tensor;
    struct name name = name_of(x.id, is_input ? "input" : "output");
    Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT, *infos = &info;
    info.name = name.text, info.type = &type;
    append(writer,
           &(Onnx__GraphProto){.n_input = is_input, .input = &infos, .n_output = !is_input, .output = &infos});
    return x.id;
}

struct new_node tgi_onnx_copy_of(struct writer *writer, struct symbol x)
{
    if (size_of(x.shape) == 0) return (struct new_node){"Identity", {x.id}};
    return (struct new_node){"Reshape", {x.id, dims_id(writer, x.shape)}};
}

struct symbol tgi_onnx_emit_port(struct writer *writer, int id)
{
    bool is_input = writer->entry->kind == TG_ENTRY_INPUT;
    struct symbol port = plain_result(writer, -1 - writer->entry->position);
    if (!is_input) {
        struct new_node copy = tgi_onnx_copy_of(writer, plain_result(writer, id));
        emit_to(writer, &copy, port.id);
    }
    tgi_onnx_declare(writer, port, is_input ? INPUT_PORT : OUTPUT_PORT);
    return port;
}

/* ---- Graphs. The bytes of one come after room for their length. ---- */

enum { LENGTH_BYTES = 10, GRAPH_OF_ATTRIBUTE = 6 };

static void fail_for_memory(struct writer *writer)
{
    if (!writer->status) writer->status = tg_fail(TG_ERROR_MEMORY, "out of memory");
}

void tgi_onnx_begin_subgraph(struct writer *writer, struct subgraph *graph)
{
    graph->outer = writer->stream;
    writer->stream = graph->stream = open_memstream(&graph->bytes, &graph->size);
    if (!graph->stream || fprintf(graph->stream, "%*s\x12\x04step", LENGTH_BYTES, "") < 0) /* its name */
        fail_for_memory(writer);
}

struct setting tgi_onnx_end_subgraph(struct writer *writer, struct subgraph *graph, const char *name)
{
    writer->stream = graph->outer;
    if (writer->status || fflush(graph->stream) || ferror(graph->stream) || !graph->bytes) {
        fail_for_memory(writer);
        return (struct setting){0};
    }
    uint8_t length[LENGTH_BYTES];
    size_t count = 0;
    for (size_t rest = graph->size - LENGTH_BYTES; count == 0 || rest > 0; rest >>= 7)
        length[count++] = (uint8_t)(rest & 0x7F) | (rest > 0x7F ? 0x80 : 0);
    graph->field = (ProtobufCMessageUnknownField){GRAPH_OF_ATTRIBUTE, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                                                  graph->size - LENGTH_BYTES + count,
                                                  memcpy(graph->bytes + LENGTH_BYTES - count, length, count)};
    return (struct setting){name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH, .graph = &graph->field};
}

void tgi_onnx_free_subgraph(struct subgraph *graph)
{
    if (graph->stream) fclose(graph->stream);
    free(graph->bytes);
}

/* ---- Symbols ---- */

struct symbol tgi_onnx_constant(struct writer *writer, tg_tensor *x)
{
    if (!x) fail_writer(writer);
    return writer->status
               ? (struct symbol){0}
               : (struct symbol){tgi_onnx_new_id(writer), tg_dtype_of(x), tg_shape(x), .constant = x};
}

int tgi_onnx_id(struct writer *writer, struct symbol x)
{
    if (writer->status || !x.constant || writer->marks[x.id - 1].is_written) return x.id;
    double number = x.dtype == TG_FLOAT64 && size_of(x.shape) == 1 ? tg_item(x.constant) : 0;
    writer->marks[x.id - 1] = (struct mark){true, (number != 0 && fabs(number) < 0x1p-126) ||
                                                      (number != 1 && fabs(number - 1) < 0x1p-23)};
    struct name name = name_of(x.id, "");
    tg_dims shape = tg_shape(x.constant);
    Onnx__TensorProto tensor = ONNX__TENSOR_PROTO__INIT, *tensors = &tensor;
    tensor.name = name.text, tensor.n_dims = (size_t)shape.count, tensor.dims = shape.at;
    tensor.has_data_type = tensor.has_raw_data = true, tensor.data_type = tgi_onnx_type_of_dtype(x.dtype);
    tensor.raw_data = (ProtobufCBinaryData){bytes_in(x.constant), (uint8_t *)(uintptr_t)tg_data(x.constant)};
    if (!tensor.raw_data.data) fail_writer(writer);
    append(writer, &(Onnx__GraphProto){.n_initializer = 1, .initializer = &tensors});
    return x.id;
}

/* Takes channels from last to second, or back. */
static tg_dims moving_channels(int rank, bool to_second)
{
    tg_dims perm = {rank};
    for (int axis = 1; axis < rank; axis++)
        perm.at[axis] = 1 + (axis - 1 + (to_second ? rank - 2 : 1)) % (rank - 1);
    return perm;
}

static bool same_dims(tg_dims a, tg_dims b)
{
    return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count * sizeof(int64_t)) == 0;
}

/* Writes no Transpose that holding the result in another way can save. */
struct symbol tgi_onnx_permuted(struct writer *writer, struct symbol x, tg_dims perm)
{
    if (!x.id || writer->status) return (struct symbol){0};
    if (x.constant) return tgi_onnx_constant(writer, tg_transpose(x.constant, perm));
    struct symbol y = {x.id, x.dtype, x.shape};
    tg_dims held = x.is_channels_first ? moving_channels(perm.count, false) : axes_between(0, perm.count);
    for (int axis = 0; axis < perm.count; axis++) {
        y.shape.at[axis] = x.shape.at[perm.at[axis]];
        perm.at[axis] = held.at[perm.at[axis]];
    }
    if (same_dims(perm, axes_between(0, perm.count))) return y;
    y.is_channels_first = same_dims(perm, moving_channels(perm.count, false));
    if (!y.is_channels_first) y.id = EMIT(writer, "Transpose", {x.id}, {dims_setting("perm", perm)});
    return y;
}

struct symbol tgi_onnx_plain(struct writer *writer, struct symbol x)
{
    if (!x.is_channels_first) return x;
    int id = EMIT(writer, "Transpose", {x.id}, {dims_setting("perm", moving_channels(x.shape.count, false))});
    return (struct symbol){id, x.dtype, x.shape};
}

struct symbol tgi_onnx_channels_first(struct writer *writer, struct symbol x, int rank)
{
    if (x.shape.count == 0 || (x.is_channels_first && x.shape.count == rank)) return x;
    tg_dims perm = moving_channels(rank, true);
    x = with_rank(writer, x, rank);
    int id = x.constant ? constant_id(writer, tg_transpose(x.constant, perm))
                        : EMIT(writer, "Transpose", {x.id}, {dims_setting("perm", perm)});
    return (struct symbol){id, x.dtype, x.shape, true};
}

struct symbol tgi_onnx_reshaped(struct writer *writer, struct symbol x, tg_dims shape)
{
    if (!x.id || same_dims(x.shape, shape)) return x;
    if (x.constant) return tgi_onnx_constant(writer, tg_reshape(x.constant, shape));
    int id = plain_id(writer, x);
    return (struct symbol){EMIT(writer, "Reshape", {id, dims_id(writer, shape)}, {int_setting("allowzero", 1)}),
                           x.dtype, shape};
}

struct symbol tgi_onnx_cast(struct writer *writer, struct symbol x, tg_dtype dtype)
{
    if (!x.id || x.dtype == dtype) return x;
    if (x.constant) return tgi_onnx_constant(writer, tg_cast(x.constant, dtype));
    x.id = EMIT(writer, "Cast", {x.id}, {int_setting("to", tgi_onnx_type_of_dtype(dtype))});
    x.dtype = dtype;
    return x;
}

struct symbol tgi_onnx_cannot_be(struct writer *writer, const char *done)
{
    if (!writer->status)
        writer->status = tg_fail(TG_ERROR_ARGUMENT, "'%s' cannot be %s", writer->entry->op, done);
    return (struct symbol){0};
}
