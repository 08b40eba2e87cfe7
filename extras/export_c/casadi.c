/* NAME_casadi.c: the steps as the functions NAME, jac_NAME and jac_jac_NAME, which CasADi's `external` loads.
 *
 * To CasADi each tensor is a column of its elements. It hands a Jacobian the inputs and then the outputs of the
 * function before, and takes a column-major block for each pair of those outputs and inputs. Only the model's
 * own inputs count here, so the other arguments and blocks have no elements. */
#include "extras/export_c/exporter.h"

enum { MOST_ORDERS = 3 };

/* An input or an output of one of those functions. */
struct port {
    struct phrase name;
    int64_t rows, columns;
    int argument;                 /* of the step; -1 if it has no elements */
    int64_t lengths[MOST_ORDERS]; /* of the model's output, and of each input that it is differentiated by */
};

struct function {
    struct phrase name;
    const struct entry_point *entry;
    struct port *ports;
    int input_count, count;
};

static tg_status refuse(const char *why)
{
    return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": for CasADi, %s", why);
}

static tg_status list_own_ports(struct function *self, const struct exporter *exporter)
{
    const struct entry_point *entry = exporter->entries;
    *self = (struct function){tgi_phrase("%s", exporter->name), entry, NULL,
                              entry->frame.lowered.argument_count, count_of_arguments(entry)};
    if (!(self->ports = tgi_alloc((size_t)self->count, sizeof *self->ports, EXPORTER))) return TG_ERROR_MEMORY;
    for (int i = 0; i < self->count; i++) {
        int64_t size = argument_at(entry, i)->size;
        self->ports[i] = (struct port){entry->names[i], size, 1, i, {size, 1, 1}};
    }
    return TG_OK;
}

static tg_status list_jacobians(struct function *self, const struct function *of, int order)
{
    const struct entry_point *entry = of->entry + 1;
    int inputs = of->entry->frame.lowered.argument_count, next = inputs;
    int64_t count = of->count + (int64_t)(of->count - of->input_count) * of->input_count;
    if (count > 1 << 16) return refuse("there are too many inputs and outputs");
    *self = (struct function){tgi_phrase("jac_%s", of->name.text), entry,
                              tgi_alloc((size_t)count, sizeof *self->ports, EXPORTER), of->count, of->count};
    if (!self->ports) return TG_ERROR_MEMORY;
    for (int i = 0; i < of->count; i++) {
        struct port *port = &self->ports[i];
        *port = of->ports[i];
        if (i >= of->input_count) port->name = tgi_phrase("out_%s", port->name.text), port->argument = -1;
    }
    for (const struct port *y = of->ports + of->input_count; y < of->ports + of->count; y++)
        for (const struct port *x = of->ports; x < of->ports + of->input_count; x++) {
            struct port *block = &self->ports[self->count++];
            *block = *y;
            block->name = tgi_phrase("jac_%s_%s", y->name.text, x->name.text);
            block->rows = y->rows * y->columns, block->columns = block->lengths[order] = x->rows * x->columns;
            block->argument = y->argument < 0 || x->argument < 0 ? -1 : next++;
        }
    bool fits = entry->frame.lowered.argument_count == inputs && count_of_arguments(entry) == next;
    for (const struct port *port = self->ports; fits && port < self->ports + self->count; port++)
        fits = port->argument < 0 || argument_at(entry, port->argument)->size == port->rows * port->columns;
    return fits ? TG_OK
                : refuse("each further step must take the same inputs, and give the Jacobian of each output of "
                         "the one before by each");
}

/* A pattern is its rows, its columns, and then 1 if it is dense, or else where each column starts. */
static void describe_ports(struct text *text, const struct function *self, const char *side, int first, int end)
{
    const char *name = self->name.text;
    tgi_say(text, "API long long %s_n_%s(void) { return %d; }\n", name, side, end - first);
    tgi_say(text, "API const char *%s_name_%s(long long i)\n{\nstatic const char *const names[] = {", name,
            side);
    for (int i = first; i < end; i++) tgi_say(text, "\"%s\",", self->ports[i].name.text);
    tgi_say(text, "NULL,\n};\nreturn names[i];\n}\n\nAPI const long long *%s_sparsity_%s(long long i)\n{", name,
            side);
    for (int i = first; i < end; i++) {
        const struct port *port = &self->ports[i];
        bool is_dense = port->argument >= 0 && port->rows * port->columns > 0;
        tgi_say(text,
                "static const long long pattern%d[%lld] = {%lld, %lld, %d};\nif (i == %d) return pattern%d;", i,
                is_dense ? 3 : 3 + (long long)port->columns, (long long)port->rows, (long long)port->columns,
                is_dense, i - first, i);
    }
    tgi_say(text, "(void)i;\nreturn NULL;\n}\n");
}

static void write_function(struct exporter *exporter, const struct function *self)
{
    struct text *text = &exporter->parts[CASADI];
    const struct entry_point *entry = self->entry;
    const char *name = self->name.text;
    tgi_say(text, "/* ---- %s ---- */\n\nstruct %s_room {\n%s_state state;", name, name, exporter->name);
    for (int i = 0; i < count_of_arguments(entry); i++)
        tgi_say(text, "%s argument%d[%lld];", tgi_c_type(argument_at(entry, i)->dtype), i,
                (long long)max64(argument_at(entry, i)->size, 1));
    tgi_say(text, "};\n");
    describe_ports(text, self, "in", 0, self->input_count);
    describe_ports(text, self, "out", self->input_count, self->count);
    tgi_say(
        text,
        "API int %s_work(long long *arg, long long *res, long long *iw, long long *w)\n{\nif (arg) *arg = %d;\n"
        "if (res) *res = %d;\nif (iw) *iw = 0;\nif (w) *w = (long long)(sizeof(struct %s_room) / "
        "sizeof(double) + 1);\nreturn 0;\n}\n",
        name, self->input_count, self->count - self->input_count, name);
    tgi_say(text,
            "API int %s(const double **arg, double **res, long long *iw, double *w, int memory)\n{\n"
            "struct %s_room *room = (void *)w;\n(void)arg, (void)res, (void)iw, "
            "(void)memory;\n%s_init(&room->state);",
            name, name, exporter->name);
    for (int i = 0; i < entry->frame.lowered.argument_count; i++)
        tgi_say(text, "for (int i = 0; i < %lld; i++) room->argument%d[i] = arg[%d] ? (%s)arg[%d][i] : 0;",
                (long long)argument_at(entry, i)->size, i, i, tgi_c_type(argument_at(entry, i)->dtype), i);
    add_phrase(text, PHRASE("    if (%s_%s(&room->state", exporter->name, entry->given.name));
    for (int i = 0; i < count_of_arguments(entry); i++) add_phrase(text, PHRASE(", room->argument%d", i));
    add_phrase(text, ")) return 1;\n");
    for (int i = self->input_count; i < self->count; i++) {
        const struct port *port = &self->ports[i];
        long long size = port->rows * port->columns;
        if (port->argument >= 0 && size > 0)
            tgi_say(text,
                    "for (int i = 0; res[%d] && i < %lld; i++) res[%d][i] = room->argument%d[ROW_MAJOR(i, "
                    "%lld, %lld, %lld)];",
                    i - self->input_count, size, i - self->input_count, port->argument,
                    (long long)port->lengths[0], (long long)port->lengths[1], (long long)port->lengths[2]);
    }
    tgi_say(text, "return 0;\n}\n");
}

static tg_status check_entries(const struct exporter *exporter)
{
    if (exporter->entry_count > MOST_ORDERS)
        return refuse("there can be a step, its Jacobians, and theirs, but no more");
    if (tgi_may_be_taken(exporter->name) || same_text(exporter->name, "main"))
        return refuse(PHRASE("'name' becomes that of a function, so it must not be '%s'", exporter->name));
    if (exporter->options.weights_file) return refuse("the weights must be in the source, and not in a file");
    for (const struct entry_point *entry = exporter->entries; entry < exporter->entries + exporter->entry_count;
         entry++) {
        if (entry->frame.lowered.trace.changes_state) return refuse("no step may draw or change a variable");
        for (int i = 0; i < count_of_arguments(entry); i++)
            if (!argument_at(entry, i) || !dtype_in(argument_at(entry, i)->dtype, REAL_DTYPES))
                return refuse(PHRASE("'%s' must be a tensor of float32 or float64", entry->names[i].text));
    }
    return TG_OK;
}

tg_status tgi_write_casadi(struct exporter *exporter)
{
    if (check_entries(exporter)) return tg_error();
    tgi_say(&exporter->parts[CASADI],
            "/* Exported by Tapegrad. Build it with %s.c into a shared library, for CasADi's external(\"%s\", "
            "path). */\n"
            "#include <math.h>\n#include <string.h>\n\n#include \"%s.h\"\n\n#ifdef _WIN32\n#define API "
            "__declspec(dllexport)\n#else\n#define API\n#endif\n\n"
            "/* The place in a row-major [a, b, c] of element i of a column-major one. */\n"
            "#define ROW_MAJOR(i, a, b, c) ((i %% a * b + i / a %% b) * c + i / a / b)\n",
            exporter->name, exporter->name, exporter->name);
    tgi_check_header(exporter, CASADI, "_casadi.c");
    struct function functions[MOST_ORDERS] = {0};
    tg_status status = TG_OK;
    for (int order = 0; order < exporter->entry_count && !status; order++) {
        status = order ? list_jacobians(&functions[order], &functions[order - 1], order)
                       : list_own_ports(functions, exporter);
        if (!status) write_function(exporter, &functions[order]);
    }
    for (int order = 0; order < MOST_ORDERS; order++) tgi_free(functions[order].ports);
    return status ? status : exporter->status;
}
