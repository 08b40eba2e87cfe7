/* From a plan to two files: lower it, refuse what has no writer, and write each step. */
#include "extras/export_c/kernel.h"
#include "extras/files/streams/sink.h"
#include "ops/activations/activation.h"
#include "ops/registry.h"
#include "runtime/platform/text.h"

/* ---- What can be exported ---- */

/* A registered activation is a callback, also as a part of a layer or in its slope. */
static const struct activation *users_activation(const struct step *step)
{
    const struct activation_use *use = tgi_activation_in(step->op, step->attrs);
    return use && use->activation->index < 0 ? use->activation : NULL;
}

static const struct writer *writer_of(const struct step *step)
{
    static const struct writer *const lists[] = {tgi_map_writers, tgi_move_writers, tgi_line_writers,
                                                 tgi_product_writers, tgi_draw_writers};
    if (users_activation(step)) return NULL;
    if (activation_of(step->op)) return &tgi_activation_writer;
    for (int i = 0; i < COUNT(lists); i++)
        for (const struct writer *writer = lists[i]; writer->name; writer++)
            if (same_text(writer->name, step->op->name)) return writer; /* no user's op has a kernel */
    return NULL;
}

static bool has_writer(const struct trace *trace, const struct step *step)
{
    (void)trace;
    return writer_of(step);
}

static tg_status check_term(const struct trace *trace, int term, const char *user)
{
    const struct value *value = value_in(trace, term);
    if (value && !tgi_c_type(value->dtype))
        return tg_fail(TG_ERROR_DTYPE, EXPORTER ": '%s' has a tensor of %s, which cannot be exported", user,
                       tg_dtype_name(value->dtype));
    if (value && value->size > INT32_MAX)
        return tg_fail(TG_ERROR_SHAPE,
                       EXPORTER ": '%s' has a tensor of shape %s, but 2^31 - 1 elements are the most", user,
                       DIMS_TEXT(&value->shape));
    return TG_OK;
}

static tg_status check_step(const struct trace *trace, const struct step *step)
{
    if (changes_state(step->op) && !tgi_is_exported_action(step->op))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported", step->who);
    if (users_activation(step))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported, because it calls back",
                       users_activation(step)->op.name);
    if (!is_view(step) && !changes_state(step->op) && !writer_of(step))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported%s", step->who,
                       same_text(step->who, step->op->name) ? ""
                                                            : PHRASE(", because it runs '%s'", step->op->name));
    for (int i = 0; i < step->count + step->result_count; i++)
        if (check_term(trace, i < step->count ? step->in[i] : step->out[i - step->count], step->who))
            return tg_error();
    return TG_OK;
}

static tg_status check_trace(const struct lowered *lowered)
{
    const struct trace *trace = &lowered->trace;
    for (int i = 0; i < trace->step_count; i++)
        if (check_step(trace, &trace->steps[i])) return tg_error();
    for (int i = 0; i < lowered->argument_count; i++)
        if (check_term(trace, lowered->arguments[i], "inputs")) return tg_error();
    for (int i = 0; i < trace->output_count; i++)
        if (check_term(trace, trace->outputs[i], "outputs")) return tg_error();
    return TG_OK;
}

static tg_status check_name(const char *name)
{
    static const char *const included[] = {"features", "float",  "math",  "stdbool",
                                           "stddef",   "stdint", "string"};
    if (!is_given(name, EXPORTER, "name")) return tg_error();
    const char *start = name;
    size_t length = tgi_next_identifier(&start);
    if (length == 0 || length > LONGEST_NAME || name[length] || start != name || (*name >= '0' && *name <= '9'))
        return tg_fail(TG_ERROR_ARGUMENT,
                       EXPORTER ": 'name' must be a C identifier of at most %d characters, but got '%s'",
                       LONGEST_NAME, name);
    for (int i = 0; i < COUNT(included); i++)
        if (strcasecmp(name, included[i]) == 0)
            return tg_fail(TG_ERROR_ARGUMENT,
                           EXPORTER ": 'name' must not be '%s', whose header would hide C's own", name);
    return TG_OK;
}

/* ---- Writing ---- */

static void write_steps(struct exporter *exporter)
{
    const struct trace *trace = &exporter->lowered.trace;
    for (int term = 0; term < trace->term_count; term++)
        if (trace->terms[term].step == NO_STEP) tgi_keep_if_needed(exporter, term);
    for (const struct step *step = trace->steps; step < trace->steps + trace->step_count && !exporter->status;
         step++) {
        if (changes_state(step->op))
            tgi_write_action(exporter, step);
        else if (!is_view(step))
            tgi_write_kernel(exporter, step, writer_of(step));
    }
    for (int i = 0; i < trace->output_count; i++) {
        const struct value *value = value_in(trace, trace->outputs[i]);
        const struct term *root = value ? root_of(trace, trace->outputs[i]) : NULL;
        if (root && value->size > 0 && !(root->home == IN_OUTPUT && root->place == (size_t)i))
            tgi_say(&exporter->parts[RUN_BODY], "memcpy(output%d, %s, %zu);", i,
                    ADDRESS(exporter, trace->outputs[i]), bytes_of(value));
    }
}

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
    "#if defined(__AVX512F__) && __GNUC__ >= 8 && !defined(__clang__)\n"
    "#define KERNEL static __attribute__((noinline, target(\"prefer-vector-width=512\")))\n"
    "#else\n#define KERNEL static __attribute__((noinline))\n#endif\n"
    "#else\n#define ALWAYS_INLINE static inline\n#define ALIGNED\n#define KERNEL static\n#endif\n"
    "\n"
    "#ifdef FP_FAST_FMAF\n#define HAS_FAST_FMAF 1\n#else\n#define HAS_FAST_FMAF 0\n#endif\n"
    "#ifdef FP_FAST_FMA\n#define HAS_FAST_FMA 1\n#else\n#define HAS_FAST_FMA 0\n#endif\n";

static void write_source(struct exporter *exporter)
{
    const char *name = exporter->name;
    struct text *text = &exporter->parts[ENTRY_POINTS], *init = &exporter->parts[INIT_BODY],
                *run = &exporter->parts[RUN_BODY];
    tgi_say(&exporter->parts[PREAMBLE], "/* Exported by Tapegrad. */\n#include \"%s.h\"\n\n%s", name, preamble);
    tgi_say(text, "void %s_init(%s_state *state)\n{\nmemset(state, 0, sizeof *state);", name, name);
    tgi_add_text(text, text_of(init), init->length);
    tgi_say(text, "}\n");
    tgi_write_signature(exporter, text, true);
    if (!strstr(text_of(run), "state->")) tgi_say(text, "(void)state;");
    if (tgi_mentions(run, "failure")) tgi_say(text, "int failure = 0;");
    tgi_add_text(text, text_of(run), run->length);
    tgi_say(text, "return 0;\n}");
}

static tg_status write_files(const struct exporter *exporter, const char *folder)
{
    if (check_not_captured(EXPORTER)) return tg_error();
    struct chunk chunks[ENTRY_POINTS + 1];
    for (int i = 0; i < COUNT(chunks); i++)
        chunks[i] = (struct chunk){exporter->parts[i].at, exporter->parts[i].length};
    size_t size = strlen(folder) + strlen(exporter->name) + sizeof "/.c";
    char *paths = tgi_alloc(2, size, EXPORTER);
    if (!paths) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < 2; i++)
        tgi_format(paths + i * size, size, "%s/%s.%c", folder, exporter->name, "ch"[i]);
    /* The source comes first, since it refuses any header but its own. */
    const struct new_file files[] = {{paths, chunks + PREAMBLE, ENTRY_POINTS + 1 - PREAMBLE},
                                     {paths + size, chunks + HEADER, 1}};
    tg_status status = tgi_replace_files(files, COUNT(files), EXPORTER);
    tgi_free(paths);
    return status;
}

static tg_status export(struct exporter *exporter, const struct script *script, const char *folder)
{
    for (int i = 0; i < PART_COUNT; i++)
        exporter->parts[i] = (struct text){&exporter->status, .depth = i >= MEMBERS};
    size_t arena_bytes[DTYPE_COUNT] = {0};
    if (tgi_lower(script, has_writer, SIMPLIFYING_PASSES | 1 << TRANSPOSES_PASS, &exporter->lowered,
                  EXPORTER) ||
        check_trace(&exporter->lowered))
        return tg_error();
    tgi_plan_storage(exporter, arena_bytes);
    tgi_add_optimizers(exporter);
    if (exporter->status) return exporter->status;
    write_steps(exporter);
    write_source(exporter);
    tgi_write_header(exporter, arena_bytes);
    return exporter->status ? exporter->status : write_files(exporter, folder);
}

tg_status tg_export_c(tg_program *program, const char *folder, const char *name)
{
    LATEST latest = tgi_latest_of(program, __func__);
    if (!latest.script || check_not_captured(__func__) || !is_given(folder, __func__, "folder") ||
        check_name(name))
        return tg_error();
    if (!*folder)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'folder' must not be empty; the current one is \".\"", __func__);
    struct exporter exporter = {name};
    tg_status status = export(&exporter, latest.script, folder);
    struct numbering *numberings[] = {&exporter.functions, &exporter.constants, &exporter.variables,
                                      &exporter.optimizers, &exporter.generators};
    for (int i = 0; i < COUNT(numberings); i++) tgi_free(numberings[i]->numbers.places);
    for (int i = 0; i < PART_COUNT; i++) tgi_free(exporter.parts[i].at);
    tgi_free(exporter.helpers);
    tgi_free_lowered(&exporter.lowered);
    return status;
}
