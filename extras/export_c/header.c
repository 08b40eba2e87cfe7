/* The exported header, which is all that its user has to read. */
#include "extras/export_c/exporter.h"

void tgi_write_signature(struct exporter *exporter, const struct entry_point *entry, struct text *text,
                         bool is_definition)
{
    add_phrase(text, PHRASE("int %s_%s(", exporter->name, entry->given.name));
    add_phrase(text, PHRASE("%s_state *state", exporter->name));
    for (int i = 0; i < count_of_arguments(entry); i++)
        if (argument_at(entry, i))
            add_phrase(text, PHRASE(", %s%s *%s", i < entry->frame.lowered.argument_count ? "const " : "",
                                    tgi_c_type(argument_at(entry, i)->dtype),
                                    is_definition ? tgi_positional_name(entry, i).text : entry->names[i].text));
    tgi_say(text, is_definition ? ")\n{" : ");");
    for (int i = 0; is_definition && i < count_of_arguments(entry); i++)
        if (argument_at(entry, i) &&
            !tgi_mentions(text_of(&exporter->parts[RUN_BODY]), tgi_positional_name(entry, i).text))
            tgi_say(text, "(void)%s;", tgi_positional_name(entry, i).text);
}

/* Its arguments' sizes are there by position and by name. */
static void declare_entry(struct exporter *exporter, const struct entry_point *entry)
{
    struct text *header = &exporter->parts[HEADER];
    tgi_say(header, "\n/*");
    for (int i = 0; i < count_of_arguments(entry); i++) {
        const struct value *value = argument_at(entry, i);
        tgi_say(header, " * %-8s %s%s", entry->names[i].text,
                value ? tg_dtype_name(value->dtype) : "left out: it was no tensor",
                value ? DIMS_TEXT(&value->shape) : "");
    }
    tgi_say(header, " */");
    tgi_write_signature(exporter, entry, header, false);
    for (int i = 0; i < count_of_arguments(entry); i++) {
        struct phrase start = tgi_macro_start(exporter, entry), position = tgi_positional_name(entry, i);
        const char *name = entry->names[i].text;
        if (!argument_at(entry, i)) continue;
        tgi_say(header, "#define %s%s_size %lld", start.text, position.text,
                (long long)argument_at(entry, i)->size);
        if (!same_text(name, position.text))
            tgi_say(header, "#define %s%s%ssize %s%s_size", start.text, name,
                    name[strlen(name) - 1] == '_' ? "" : "_", start.text, position.text);
    }
}

/* The widest dtypes come first, so there is no padding inside. Returns its bytes. */
static size_t add_arena(struct exporter *exporter)
{
    static const tg_dtype dtypes[] = {TG_FLOAT64, TG_INT64, TG_FLOAT32, TG_INT32, TG_UINT8, TG_BOOL};
    struct text *members = &exporter->parts[MEMBERS];
    size_t total = 0;
    tgi_say(members, "/* Scratch. What comes before it is all that a device has to save. */\nstruct {");
    for (int i = 0; i < COUNT(dtypes); i++) {
        size_t bytes = (size_t)round_up((int64_t)exporter->arena_bytes[dtypes[i]], sizeof(double));
        if (bytes)
            tgi_say(members, "%s %ss[%zu];", tgi_c_type(dtypes[i]), tg_dtype_name(dtypes[i]),
                    bytes / dtype_size(dtypes[i]));
        total += bytes;
    }
    if (total == 0) tgi_say(members, "uint8_t none[%zu];", total = sizeof(double));
    tgi_say(members, "} arena;%s", exporter->options.weights_file ? "\nconst void *weights;" : "");
    exporter->ram_bytes = (size_t)round_up((int64_t)exporter->ram_bytes, sizeof(double)) + total +
                          (exporter->options.weights_file ? sizeof(uint64_t) : 0);
    return total;
}

static void declare_init(struct exporter *exporter)
{
    const char *name = exporter->name;
    struct text *header = &exporter->parts[HEADER];
    if (!exporter->options.weights_file) {
        tgi_say(header, "/* Sets the state to what it was at the export. */\nvoid %s_init(%s_state *state);",
                name, name);
        return;
    }
    tgi_say(
        header,
        "/* Sets the state from the bytes of %s.weights, whose address is a multiple of 8. The steps go on "
        "reading them.\n"
        " * Returns 0; or 1, and changes nothing, if they are damaged or were exported with other code. */\n"
        "int %s_init(%s_state *state, const void *weights, size_t size);\n#define %s_weights_size %zu",
        name, name, name, name, exporter->parts[WEIGHTS].length);
}

void tgi_check_header(struct exporter *exporter, enum part source, const char *ending)
{
    const char *name = exporter->name;
    tgi_say(&exporter->parts[source],
            "#if %s_fingerprint != %#llxULL\n#error \"%s.h and %s%s are from different exports\"\n#endif\n",
            name, exporter->fingerprint, name, name, ending);
}

/* Files cannot be replaced all at once, so the source checks that the others are its own. */
static void mark_files(struct exporter *exporter, size_t header_start)
{
    const char *name = exporter->name;
    uint64_t hash = exporter->status ? 0 : with_text(1, exporter->parts[HEADER].at + header_start);
    for (int i = PREAMBLE; i <= ENTRY_POINTS; i++) hash = with_text(hash, text_of(&exporter->parts[i]));
    tgi_say(&exporter->parts[HEADER], "\n#define %s_fingerprint %#llxULL", name, exporter->fingerprint = hash);
    tgi_check_header(exporter, PREAMBLE, ".c");
    if (exporter->options.weights_file) tgi_seal_weights(exporter);
}

void tgi_write_header(struct exporter *exporter)
{
    const char *name = exporter->name;
    struct text *header = &exporter->parts[HEADER];
    size_t arena_bytes = add_arena(exporter);
    tgi_say(header,
            "/* %s: exported by Tapegrad %s. It needs only %s.c and the C library's mathematics.\n *\n"
            " * RAM:   %zu bytes of state, of which %zu are scratch, and a little stack.\n"
            " * Flash: %zu bytes of constants and initial values, and the code. */",
            name, TAPEGRAD_VERSION, name, exporter->ram_bytes, arena_bytes,
            exporter->flash_bytes + exporter->parts[WEIGHTS].length);
    size_t start = header->length;
    tgi_say(header,
            "#ifndef TAPEGRAD_EXPORT_%s_H\n#define TAPEGRAD_EXPORT_%s_H\n\n#include <stddef.h>\n#include "
            "<stdint.h>\n",
            name, name);
    add_phrase(header, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    tgi_say(header, "typedef struct {");
    add_part(header, &exporter->parts[MEMBERS]);
    tgi_say(header, "} %s_state;\n", name);
    declare_init(exporter);
    tgi_say(header,
            "\n/* Each function takes one step. Arrays are in row-major order, their sizes count elements, and "
            "no output may\n"
            " * overlap another argument. A step that fails stops there. It returns\n"
            " *     0  on success;\n"
            " *     " OUT_OF_RANGE
            "  if an index was out of range, an integer divisor 0, or a while past its limit;\n"
            " *     " BAD_NUMBERS
            "  if guarded or clipped gradients, or logits to draw from, were not finite, or if a matrix was\n"
            " *        singular or had no Cholesky factor. */");
    for (int i = 0; i < exporter->entry_count; i++) declare_entry(exporter, &exporter->entries[i]);
    mark_files(exporter, start);
    add_phrase(header, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
