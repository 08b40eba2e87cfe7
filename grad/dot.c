/* The tape as a Graphviz graph: a box for each op, and an ellipse for each value from outside. */
#include "grad/tape.h"

/* No op's name has a character that needs escaping. */
static void write_node(FILE *stream, const struct value *value, const struct record *maker)
{
    fprintf(stream, "  v%llu [label=\"", (unsigned long long)value->id);
    if (maker && maker->who != maker->op->name) fprintf(stream, "%s: ", maker->who);
    if (maker) fprintf(stream, "%s\\n", maker->op->name);
    fprintf(stream, "%s%s\", shape=%s];\n", tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape),
            maker ? "box" : "ellipse");
}

static void write_result(FILE *stream, struct record *record, const struct value *result)
{
    write_node(stream, result, record);
    for (int i = 0; i < record->count; i++) {
        const struct value *input = &inputs_of(record)[i];
        if (!is_there(input)) continue;
        write_node(stream, input, NULL);
        fprintf(stream, "  v%llu -> v%llu [label=\"%s\"];\n", (unsigned long long)input->id,
                (unsigned long long)result->id, input_at(record->op, i)->name);
    }
}

tg_status tg_tape_write_dot(FILE *stream)
{
    struct thread *thread = tgi_thread();
    if (!is_given(stream, __func__, "stream") || check_tape(thread, false, __func__) ||
        tell(thread, READS_RECORDS, __func__, NULL))
        return tg_error();

    /* The last statement about a node wins, so going backwards turns every op's result into a box. */
    fputs("digraph tape {\n", stream);
    for (size_t index = thread->tape.length; index-- > thread->tape.start;) {
        struct record *record = thread->tape.records->records[index];
        for (int i = 0; record && i < (record->op->memo ? 1 : record->result_count); i++)
            if (is_there(&record->out[i])) write_result(stream, record, &record->out[i]);
    }
    fputs("}\n", stream);
    return tgi_finish_stream(stream, __func__);
}
