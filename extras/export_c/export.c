/* From programs to files: lower each, refuse what has no writer, and write each step. */
#include "extras/export_c/exporter.h"
#include "extras/files/streams/sink.h"
#include "runtime/platform/text.h"

static void write_entry(struct exporter *exporter, const struct entry_point *entry)
{
    struct text *text = &exporter->parts[ENTRY_POINTS], *run = &exporter->parts[RUN_BODY];
    exporter->frame = &entry->frame;
    const struct trace *trace = current_trace(exporter);
    for (int term = 0; term < trace->term_count; term++)
        if (trace->terms[term].step == NO_STEP) tgi_keep_if_needed(exporter, term);
    tgi_write_steps(exporter, false);
    for (int i = 0; i < trace->output_count; i++) tgi_hand_out(exporter, i);

    add_phrase(text, "\n");
    tgi_write_signature(exporter, entry, text, true);
    if (!strstr(text_of(run), "state->")) tgi_say(text, "(void)state;");
    if (strstr(text_of(run), "return failure;")) tgi_say(text, "int failure = 0;");
    add_part(text, run);
    tgi_say(text, "return 0;\n}");
    clear_text(run);
}

static tg_status write_files(const struct exporter *exporter, const char *folder)
{
    /* The source comes first, since it refuses any header or weights but its own. */
    static const struct {
        const char *ending;
        enum part first, last;
    } kinds[MOST_NEW_FILES] = {{".c", PREAMBLE, ENTRY_POINTS},
                               {".h", HEADER, HEADER},
                               {".weights", WEIGHTS, WEIGHTS},
                               {"_casadi.c", CASADI, CASADI}};
    struct chunk chunks[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++)
        chunks[i] = (struct chunk){exporter->parts[i].at, exporter->parts[i].length};
    size_t size = strlen(folder) + strlen(exporter->name) + sizeof "/_casadi.c";
    SCOPED char *paths = tgi_alloc(COUNT(kinds), size, EXPORTER);
    if (!paths) return TG_ERROR_MEMORY;
    struct new_file files[MOST_NEW_FILES];
    int count = 0;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        tgi_format(paths + i * size, size, "%s/%s%s", folder, exporter->name, kinds[i].ending);
        if (chunks[kinds[i].first].size > 0)
            files[count++] = (struct new_file){paths + i * size, chunks + kinds[i].first,
                                               kinds[i].last + 1 - kinds[i].first};
    }
    return tgi_replace_files(files, count, EXPORTER);
}

/* Takes the program's latest plan, and notes what that writes. */
static tg_status open_entry(struct exporter *exporter, struct entry_point *entry, const tg_export_step *given)
{
    entry->given = *given;
    const char *name = entry->given.name = given->name ? given->name : "run";
    if (tgi_check_identifier(name, "a step's name")) return tg_error();
    if (same_text(name, "init") || same_text(name, "state") || same_text(name, "fingerprint") ||
        same_text(name, "weights_size"))
        return tg_fail(TG_ERROR_ARGUMENT,
                       EXPORTER ": no step can be named '%s', which the header has a use for", name);
    for (const struct entry_point *other = exporter->entries; other < entry; other++)
        if (same_text(other->given.name, name) || other->given.program == given->program)
            return tg_fail(TG_ERROR_ARGUMENT,
                           EXPORTER ": the steps '%s' and '%s' must differ in name and in program",
                           other->given.name, name);
    const struct script *script = (entry->latest = tgi_latest_of(given->program, EXPORTER)).script;
    if (!script) return tg_error();
    for (int i = 0; i < script->source_count; i++)
        if (script->sources[i].is_written)
            tgi_number_for(exporter, &exporter->changing, (uintptr_t)script->sources[i].tensor, &(bool){false});
    return exporter->status;
}

static tg_status prepare_entry(struct exporter *exporter, struct entry_point *entry)
{
    exporter->frame = &entry->frame;
    entry->frame.lowered.changing = &exporter->changing.numbers;
    entry->frame.lowered.widens = tgi_needs_float64;
    if (tgi_lower(entry->latest.script, tgi_is_exported, SIMPLIFYING_PASSES | 1 << TRANSPOSES_PASS,
                  &entry->frame.lowered, EXPORTER) ||
        tgi_prepare_frame(exporter, &entry->frame) || tgi_name_arguments(exporter, entry))
        return tg_error();
    tgi_add_optimizers(exporter);
    return exporter->status;
}

static tg_status export(struct exporter *exporter, const tg_export_step *steps, const char *folder)
{
    exporter->kept.status = &exporter->status;
    for (int i = 0; i < PART_COUNT; i++)
        exporter->parts[i] = (struct text){&exporter->status, .depth = i >= MEMBERS};
    if (exporter->options.weights_file)
        tgi_add_text(&exporter->parts[WEIGHTS], (const char[WEIGHTS_START]){0}, WEIGHTS_START);
    for (int i = 0; i < exporter->entry_count; i++)
        if (open_entry(exporter, &exporter->entries[i], &steps[i])) return tg_error();
    for (int i = 0; i < exporter->entry_count; i++)
        if (prepare_entry(exporter, &exporter->entries[i])) return tg_error();
    tgi_say(&exporter->parts[PREAMBLE], "/* Exported by Tapegrad. */\n#include \"%s.h\"\n", exporter->name);
    tgi_begin_embedding(exporter);
    for (int i = 0; i < exporter->entry_count; i++) write_entry(exporter, &exporter->entries[i]);
    tgi_write_init(exporter);
    tgi_write_header(exporter);
    if (exporter->status || (exporter->options.casadi && tgi_write_casadi(exporter)))
        return exporter->status ? exporter->status : tg_error();
    return write_files(exporter, folder);
}

static void end_export(struct exporter *exporter)
{
    struct numbering *numberings[] = {&exporter->functions,  &exporter->constants,  &exporter->variables,
                                      &exporter->optimizers, &exporter->generators, &exporter->names,
                                      &exporter->changing,   &exporter->embedded};
    for (int i = 0; i < COUNT(numberings); i++) tgi_free(numberings[i]->numbers.places);
    for (int i = 0; i < PART_COUNT; i++) tgi_free(exporter->parts[i].at);
    tgi_free(exporter->kept.at);
    tgi_free(exporter->definers.places);
    for (struct frame *body = NULL; (body = exporter->bodies); tgi_free(body)) {
        exporter->bodies = body->next;
        tgi_free_lowered(&body->lowered);
    }
    for (int i = 0; i < exporter->entry_count; i++) {
        tgi_free_lowered(&exporter->entries[i].frame.lowered);
        tgi_end_latest(&exporter->entries[i].latest);
    }
    tgi_free(exporter->entries);
}

tg_status tg_export_c_with(const tg_export_step *steps, int count, const char *folder, const char *name,
                           const tg_export_options *options)
{
    if (count < 1)
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": 'count' must be at least 1, but got %d", count);
    if (!is_given(steps, EXPORTER, "steps")) return tg_error();
    for (int i = 0; i < count; i++)
        if (!tgi_object_of(steps[i].program, PROGRAM_OBJECT, EXPORTER, "program")) return tg_error();
    if (check_not_captured(EXPORTER) || !is_given(folder, EXPORTER, "folder") || tgi_check_export_name(name))
        return tg_error();
    if (!*folder)
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": 'folder' must not be empty; the current one is \".\"");
    struct exporter exporter = {name, options ? *options : (tg_export_options){0},
                                tgi_alloc((size_t)count, sizeof *exporter.entries, EXPORTER), count};
    if (!exporter.entries) return TG_ERROR_MEMORY;
    memset(exporter.entries, 0, (size_t)count * sizeof *exporter.entries);
    tg_status status = export(&exporter, steps, folder);
    end_export(&exporter);
    return status;
}

tg_status tg_export_c(tg_program *program, const char *folder, const char *name)
{
    return tg_export_c_with(&(tg_export_step){program}, 1, folder, name, NULL);
}
