/* From programs to files: lower each, refuse what has no writer, and write each step. */
#include "extras/export_c/exporter.h"
#include "extras/files/streams/sink.h"
#include "runtime/platform/text.h"

static const char preamble[] =
    "#include <float.h>\n#include <math.h>\n#include <stdbool.h>\n#include <stddef.h>\n#include <string.h>\n"
    "\n"
    "/* The formulas count on each operation being done as written, and rounded to its own type. */\n"
    "#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(_M_FP_FAST) || \\\n"
    "    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)\n"
    "#error \"build this file without -ffast-math, its parts and -Ofast, or add -fno-fast-math\"\n"
    "#elif FLT_EVAL_METHOD < 0 || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2\n"
    "#error \"build this file without excess precision: on x86, with -msse2 -mfpmath=sse\"\n"
    "#elif defined(__clang__) && __clang_major__ >= 13\n#pragma clang fp reassociate(off)\n#endif\n"
    "typedef char needs_64_bit_constants_and_32_bit_int[sizeof(1.0) == 8 && sizeof(int) >= 4 ? 1 : -1];\n"
    "\n"
    "/* For speed, a kernel has its helpers inside it, fitted to its sizes, and stays apart from the others. "
    "*/\n"
    "#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)\n"
    "#define ALWAYS_INLINE static inline __attribute__((always_inline))\n"
    "#define ALIGNED __attribute__((aligned(64)))\n"
    "/* A root that sets no errno can be vectorized. */\n"
    "float(sqrtf)(float) __attribute__((const));\ndouble(sqrt)(double) __attribute__((const));\n"
    "#if defined(__AVX512F__) && __GNUC__ >= 8 && !defined(__clang__)\n"
    "#define KERNEL static __attribute__((noinline, target(\"prefer-vector-width=512\")))\n"
    "#else\n#define KERNEL static __attribute__((noinline))\n#endif\n"
    "#else\n#define ALWAYS_INLINE static inline\n#define ALIGNED\n#define KERNEL static\n#endif\n"
    "\n"
    "#if defined(__AVX512F__)\n#define SIMD_BYTES 64\n#elif defined(__AVX__)\n#define SIMD_BYTES 32\n"
    "#elif defined(__aarch64__)\n#define SIMD_BYTES 16\n#else\n#define SIMD_BYTES 0\n#endif\n"
    "#ifdef FP_FAST_FMAF\n#define HAS_FAST_FMAF 1\n#else\n#define HAS_FAST_FMAF 0\n#endif\n"
    "#ifdef FP_FAST_FMA\n#define HAS_FAST_FMA 1\n#else\n#define HAS_FAST_FMA 0\n#endif\n";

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
    run->length = 0;
    add_phrase(run, "");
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
    tgi_say(&exporter->parts[PREAMBLE], "/* Exported by Tapegrad. */\n#include \"%s.h\"\n\n%s", exporter->name,
            preamble);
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
                                      &exporter->changing};
    for (int i = 0; i < COUNT(numberings); i++) tgi_free(numberings[i]->numbers.places);
    for (int i = 0; i < PART_COUNT; i++) tgi_free(exporter->parts[i].at);
    tgi_free(exporter->kept.at);
    tgi_free(exporter->helpers);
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
