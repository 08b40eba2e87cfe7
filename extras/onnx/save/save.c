/* From a program's entries to a file. */
#include <stdlib.h>

#include "extras/onnx/save/writer.h"

static struct symbol translate(struct writer *writer)
{
    static const struct translation *const tables[] = {tgi_onnx_formulas, tgi_onnx_moves, tgi_onnx_along_axes,
                                                       tgi_onnx_layers, tgi_onnx_recurrent_layers};
    const tg_program_entry *entry = writer->entry;
    /* Runtimes fail, or crash, on empty tensors in more ways than can be listed. */
    if (size_of(entry->shape) == 0 && !same_text(entry->op, "slice_update_at")) /* which checks its index */
        return tgi_onnx_constant(writer, tg_zeros(entry->dtype, entry->shape));
    for (int i = 0; i < COUNT(tables); i++) {
        const struct translation *row =
            find_translation(tables[i], entry->op, arithmetic_dtype(input_of(writer, 0).dtype));
        if (row && row->write) return tgi_onnx_cast(writer, row->write(writer, row->text), entry->dtype);
    }
    const char *formula = tgi_activation_formula(entry->op, false);
    if (formula) return tgi_onnx_cast(writer, tgi_onnx_activation(writer, formula), entry->dtype);
    return tgi_onnx_cannot_be(writer, "said in ONNX's operators");
}

static struct symbol symbol_for(struct writer *writer, const tg_program_entry *entry)
{
    switch (entry->kind) {
    case TG_ENTRY_INPUT: return writer->loop ? tgi_onnx_loop_input(writer) : tgi_onnx_emit_port(writer, 0);
    case TG_ENTRY_OUTPUT: return tgi_onnx_emit_port(writer, plain_input(writer, 0));
    case TG_ENTRY_LOOP: return tgi_onnx_begin_loop(writer);
    case TG_ENTRY_END: return tgi_onnx_end_loop(writer);
    case TG_ENTRY_RESULT: return tgi_onnx_loop_result(writer);
    case TG_ENTRY_CONSTANT:
        return tgi_onnx_constant(writer, tg_from_data(entry->dtype, entry->shape, entry->elements));
    default: return translate(writer);
    }
}

static tg_status write_entry(const tg_program_entry *entry, void *context)
{
    struct writer *writer = context;
    if (entry->dtype && !tgi_onnx_type_of_dtype(entry->dtype))
        return tg_fail(TG_ERROR_DTYPE, "%s%s%s is %s, which cannot be saved",
                       entry->op ? "the result of '" : "a tensor", text_or_empty(entry->op),
                       entry->op ? "'" : "", tg_dtype_name(entry->dtype));
    if (tgi_onnx_grow(&writer->entries, writer->entry_count, sizeof(struct symbol))) return TG_ERROR_MEMORY;
    writer->entry = entry;
    tg_scope_begin();
    tgi_onnx_settle(writer);
    struct symbol symbol = symbol_for(writer, entry);
    symbol.constant ? (void)tg_scope_return(symbol.constant) : tg_scope_end();
    writer->entries[writer->entry_count++] = symbol;
    return writer->status;
}

static tg_status write_model(ProtobufCMessageUnknownField *graph, const char *path)
{
    enum { GRAPH_OF_MODEL = 7 };
    graph->tag = GRAPH_OF_MODEL;
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT, *opsets = &opset;
    opset.has_version = true, opset.version = SAVED_OPSET;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true, model.ir_version = SAVED_IR_VERSION;
    model.producer_name = (char[]){"Tapegrad"}, model.producer_version = (char[]){TAPEGRAD_VERSION};
    model.n_opset_import = 1, model.opset_import = &opsets;
    model.base.n_unknown_fields = 1, model.base.unknown_fields = graph;
    return tgi_onnx_write_model(&model, path);
}

static tg_status save(tg_program *program, const char *path)
{
    struct writer writer = {0};
    struct subgraph graph = {0};
    tgi_onnx_begin_subgraph(&writer, &graph);
    writer.main = graph.stream;
    tg_scope_begin();
    if (!writer.status) writer.status = tg_program_visit(program, write_entry, &writer);
    tg_scope_end();
    tgi_onnx_end_subgraph(&writer, &graph, NULL);
    tg_status status = writer.status ? writer.status : write_model(&graph.field, path);
    tgi_onnx_free_subgraph(&graph);
    tgi_onnx_free_loops(&writer);
    free(writer.additions);
    free(writer.entries);
    free(writer.marks);
    return status;
}

tg_status tg_onnx_save(tg_program *program, const char *path)
{
    if ((!program && tg_error()) || !has_argument(program, __func__, "program") ||
        !has_argument(path, __func__, "path"))
        return tg_error();
    bool was_muted = tg_mute_error_handler(true);
    tg_status status = save(program, path);
    /* The core's name for this is not the one that the user called. */
    const char *cause = tg_error_message(), *name = "tg_program_visit",
               *at = status ? strstr(cause, name) : NULL;
    if (at)
        tg_fail(status, "%.*s%s%s", (int)(at - cause), cause, at == cause ? "" : __func__, at + strlen(name));
    return tgi_onnx_report(status, __func__, NULL, was_muted);
}
