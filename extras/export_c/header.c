/* The exported header, which is all that its user has to read. */
#include "extras/export_c/exporter.h"

/* NULL for an input or output that was no tensor of its own. */
static const struct value *argument_at(const struct lowered *lowered, int index)
{
    int count = lowered->argument_count;
    return value_in(&lowered->trace,
                    index < count ? lowered->arguments[index] : lowered->trace.outputs[index - count]);
}

static struct phrase argument_name(const struct lowered *lowered, int index)
{
    return index < lowered->argument_count ? tgi_phrase("input%d", index)
                                           : tgi_phrase("output%d", index - lowered->argument_count);
}

static inline void add_phrase(struct text *text, const char *phrase)
{
    tgi_add_text(text, phrase, strlen(phrase));
}

void tgi_write_signature(struct exporter *exporter, struct text *text, bool is_definition)
{
    const struct lowered *lowered = &exporter->lowered;
    add_phrase(text, PHRASE("int %s_run(%s_state *state", exporter->name, exporter->name));
    for (int i = 0; i < lowered->argument_count + lowered->trace.output_count; i++)
        if (argument_at(lowered, i))
            add_phrase(text,
                       PHRASE(", %s%s *%s", i < lowered->argument_count ? "const " : "",
                              tgi_c_type(argument_at(lowered, i)->dtype), argument_name(lowered, i).text));
    tgi_say(text, is_definition ? ")\n{" : ");");
    for (int i = 0; is_definition && i < lowered->argument_count + lowered->trace.output_count; i++)
        if (argument_at(lowered, i) &&
            !tgi_mentions(&exporter->parts[RUN_BODY], argument_name(lowered, i).text))
            tgi_say(text, "(void)%s;", argument_name(lowered, i).text);
}

static void describe(struct exporter *exporter, size_t arena_bytes)
{
    const struct lowered *lowered = &exporter->lowered;
    struct text *header = &exporter->parts[HEADER];
    tgi_say(
        header,
        "/* %s: a step that Tapegrad %s has exported. It needs only %s.c and the C library's mathematics.\n *",
        exporter->name, TAPEGRAD_VERSION, exporter->name);
    for (int i = 0; i < lowered->argument_count + lowered->trace.output_count; i++) {
        const struct value *value = argument_at(lowered, i);
        if (value)
            tgi_say(header, " * %-8s %s%s", argument_name(lowered, i).text, tg_dtype_name(value->dtype),
                    DIMS_TEXT(&value->shape));
        else
            tgi_say(header, " * %-8s left out: it was no tensor", argument_name(lowered, i).text);
    }
    tgi_say(header,
            " *\n * RAM:   %zu bytes of state, of which %zu are scratch, and a little stack.\n"
            " * Flash: %zu bytes of constants and initial values, and the code. */",
            exporter->ram_bytes, arena_bytes, exporter->flash_bytes);
}

/* The widest dtypes come first, so there is no padding inside. Returns its bytes. */
static size_t add_arena(struct exporter *exporter, const size_t arena_bytes[DTYPE_COUNT])
{
    static const tg_dtype dtypes[] = {TG_FLOAT64, TG_INT64, TG_FLOAT32, TG_INT32, TG_UINT8, TG_BOOL};
    struct text *members = &exporter->parts[MEMBERS];
    size_t total = 0;
    tgi_say(members, "/* Scratch. What comes before it is all that a device has to save. */\nstruct {");
    for (int i = 0; i < COUNT(dtypes); i++) {
        size_t bytes = arena_bytes[dtypes[i]];
        if (bytes)
            tgi_say(members, "%s %ss[%zu];", tgi_c_type(dtypes[i]), tg_dtype_name(dtypes[i]),
                    bytes / dtype_size(dtypes[i]));
        total += bytes;
    }
    if (total == 0) tgi_say(members, "uint8_t none[%zu];", total = sizeof(double));
    tgi_say(members, "} arena;");
    exporter->ram_bytes = (size_t)round_up((int64_t)exporter->ram_bytes, sizeof(double)) + total;
    return total;
}

/* Two files cannot be replaced at once, so the source checks that the header is its own. */
static void mark_pair(struct exporter *exporter)
{
    const char *name = exporter->name;
    uint64_t hash = 1;
    for (int i = HEADER; i <= ENTRY_POINTS; i++) hash = with_text(hash, text_of(&exporter->parts[i]));
    unsigned long long mark = hash;
    tgi_say(&exporter->parts[HEADER], "\n#define %s_fingerprint %#llxULL", name, mark);
    tgi_say(&exporter->parts[PREAMBLE],
            "#if %s_fingerprint != %#llxULL\n#error \"%s.h and %s.c are from different exports\"\n#endif\n",
            name, mark, name, name);
}

void tgi_write_header(struct exporter *exporter, const size_t arena_bytes[DTYPE_COUNT])
{
    const char *name = exporter->name;
    const struct lowered *lowered = &exporter->lowered;
    struct text *header = &exporter->parts[HEADER], *members = &exporter->parts[MEMBERS];
    describe(exporter, add_arena(exporter, arena_bytes));
    tgi_say(header, "#ifndef TAPEGRAD_EXPORT_%s_H\n#define TAPEGRAD_EXPORT_%s_H\n\n#include <stdint.h>\n", name,
            name);
    add_phrase(header, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n/* In elements. */\n");
    for (int i = 0; i < lowered->argument_count + lowered->trace.output_count; i++)
        if (argument_at(lowered, i))
            tgi_say(header, "#define %s_%s_size %lld", name, argument_name(lowered, i).text,
                    (long long)argument_at(lowered, i)->size);
    tgi_say(header, "\ntypedef struct {");
    tgi_add_text(header, text_of(members), members->length);
    tgi_say(
        header,
        "} %s_state;\n\n/* Sets the state to what it was at the export. */\nvoid %s_init(%s_state *state);\n\n"
        "/* Takes one step. The arrays are in row-major order, and no output may overlap another argument.\n"
        " * Returns 0; or " BAD_INDEX " if an index was out of range or an integer divisor 0; or " NOT_FINITE
        " if gradients that are\n"
        " * guarded or clipped by their norm, or logits to draw from, were not finite. A step that fails stops "
        "there. */",
        name, name, name);
    tgi_write_signature(exporter, header, false);
    mark_pair(exporter);
    add_phrase(header, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
