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

tg_status tg_tape_write_dot(FILE *stream)
{
    const struct thread *thread = tgi_thread();
    if (!is_given(stream, __func__, "stream") || check_tape(thread, false, __func__)) return tg_error();

    /* The last statement about a node wins, so going backwards turns every op's result into a box. */
    fputs("digraph tape {\n", stream);
    for (size_t index = thread->tape.length; index-- > thread->tape.start;) {
        const struct record *record = thread->tape.records->records[index];
        if (!record) continue;
        write_node(stream, &record->out, record);
        for (int i = 0; i < record->count; i++) {
            if (!record->in[i].id) continue;
            write_node(stream, &record->in[i], NULL);
            fprintf(stream, "  v%llu -> v%llu [label=\"%s\"];\n", (unsigned long long)record->in[i].id,
                    (unsigned long long)record->out.id, input_at(record->op, i)->name);
        }
    }
    fputs("}\n", stream);
    return tgi_finish_stream(stream, __func__);
}
