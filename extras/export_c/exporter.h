/* An export under way: lowered traces, and the parts of the files. */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_EXPORTER_H
#define TAPEGRAD_EXTRAS_EXPORT_C_EXPORTER_H

#include "extras/export_c/embedded/weights.h"
#include "extras/export_c/text.h"
#include "program/lowering.h"
#include "runtime/memory/id_map.h"

enum part {
    HEADER,
    /* The source, in its order: */
    PREAMBLE,
    PLAIN_FILES,
    FLOAT64_FILES,
    FLOAT64_END,
    FLOAT32_FILES,
    CONSTANTS,
    FUNCTIONS,
    INIT,
    ENTRY_POINTS,
    /* The files that options ask for: */
    WEIGHTS,
    CASADI,
    /* What goes into those: */
    MEMBERS,
    INIT_BODY,
    RUN_BODY,
    FUNCTION_BODY,
    PARAMETERS,
    ARGUMENTS,
    PART_COUNT
};

/* What the exported run returns. */
#define OUT_OF_RANGE "1"
#define BAD_NUMBERS "2"

/* Things of one kind, numbered as they are met. */
struct numbering {
    struct id_map numbers;
    int count;
};

/* A trace that is being written: an entry's, or the body of a loop in another frame. */
struct frame {
    struct lowered lowered;
    size_t starts[DTYPE_COUNT], ends[DTYPE_COUNT]; /* of its part of each arena, in bytes */
    /* For a body: */
    const struct frame *outer;
    const struct step *loop;
    int number;
    size_t *spares;     /* for each carry, the place in the arena where its next value is put together */
    struct frame *next; /* among all, which stay until the end because constants are known by their addresses */
};

/* A program, as a function of the exported files. */
struct entry_point {
    tg_export_step given;
    struct latest latest;
    struct frame frame;
    struct phrase *names; /* of its inputs and then its outputs */
};

struct exporter {
    const char *name;
    tg_export_options options;
    struct entry_point *entries;
    int entry_count;
    const struct frame *frame; /* the current one */
    struct frame *bodies;
    tg_status status;
    struct text parts[PART_COUNT];
    struct id_map definers; /* of each name that an embedded file has */
    struct numbering functions, constants, variables, optimizers, generators, names, changing, embedded;
    struct text kept; /* phrases that are needed again: see state.c */
    size_t arena_bytes[DTYPE_COUNT], ram_bytes, flash_bytes;
    unsigned long long fingerprint;
};

static inline const struct trace *current_trace(const struct exporter *exporter)
{
    return &exporter->frame->lowered.trace;
}

static inline const struct value *value_for(const struct exporter *exporter, int term)
{
    return value_in(current_trace(exporter), term);
}

static inline int count_of_arguments(const struct entry_point *entry)
{
    return entry->frame.lowered.argument_count + entry->frame.lowered.trace.output_count;
}

/* NULL for an input or output that was no tensor of its own. */
static inline const struct value *argument_at(const struct entry_point *entry, int index)
{
    const struct lowered *lowered = &entry->frame.lowered;
    int count = lowered->argument_count;
    return value_in(&lowered->trace,
                    index < count ? lowered->arguments[index] : lowered->trace.outputs[index - count]);
}

static inline uint64_t with_text(uint64_t hash, const char *text)
{
    for (; *text; text++) hash = hash_of(hash ^ hash >> 32 ^ (uint8_t)*text, 64);
    return hash;
}

/* Sets *is_new if the key had no number yet. */
int tgi_number_for(struct exporter *exporter, struct numbering *numbering, uint64_t key, bool *is_new);

/* ---- embedding.c ---- */

void tgi_begin_embedding(struct exporter *exporter);

/* Adds the files that define what the code mentions, unless they are there. */
void tgi_embed_for(struct exporter *exporter, const char *code);

/* What the names that depend on `real` end with. */
static inline const char *suffix_for(tg_dtype dtype) { return dtype == TG_FLOAT64 ? "_f64" : ""; }

/* ---- functions.c ---- */

/* For the next function: a parameter's declaration, and what its call passes. */
void tgi_pass(struct exporter *exporter, const char *parameter, const char *argument);

/* The same for an array. */
void tgi_pass_array(struct exporter *exporter, tg_dtype dtype, bool is_written, const char *name,
                    const char *address);

/* Makes a function of those and FUNCTION_BODY, unless there is an equal one, and calls it. If the body returns,
 * that is a failure. */
void tgi_call_body(struct exporter *exporter, const char *stem);

/* ---- steps.c ---- */

step_filter tgi_is_exported, tgi_needs_float64;

/* Refuses what cannot be exported, fuses, and gives each computed term its place. */
tg_status tgi_prepare_frame(struct exporter *exporter, struct frame *frame);

/* Those of the current frame that are steady, or the others. */
void tgi_write_steps(struct exporter *exporter, bool steady);

/* ---- loops.c ---- */

void tgi_write_loop(struct exporter *exporter, const struct step *step);

/* ---- twins.c ---- */

tg_status tgi_merge_twin_scans(struct trace *trace);

/* ---- storage.c ---- */

/* Gives each computed term its place, above all of the outer frame's. */
tg_status tgi_plan_storage(struct exporter *exporter, struct frame *frame);

/* An expression for the address of a term's elements, from `offset` on. */
struct phrase tgi_address_in(struct exporter *exporter, const struct frame *frame, int term, int64_t offset);
#define ADDRESS(exporter, term) (tgi_address_in(exporter, (exporter)->frame, term, 0).text)

/* The address of room for so many elements, which lasts for one call. */
struct phrase tgi_scratch_address(struct exporter *exporter, tg_dtype dtype, int64_t count);

/* Where an output of the frame belongs: an argument, a carry's spare place, or a row of a loop's result. */
struct phrase tgi_output_address(struct exporter *exporter, const struct frame *frame, int index,
                                 int64_t offset);

/* Copies an output of the current frame there, unless it was made there. */
void tgi_hand_out(struct exporter *exporter, int index);

/* Whether a body leaves the next value of a carry where this one is. */
bool tgi_is_carried_in_place(const struct trace *body, int carry);

/* Whether the term is a weak scalar with its float64 beside it, as in a struct weak_scalar. */
bool tgi_has_unrounded(const struct frame *frame, int term);

/* Copies a variable's value, which that term now is, if it will be read after the next write. */
void tgi_keep_if_needed(struct exporter *exporter, int term);

/* ---- state.c ---- */

/* An expression for the address of those elements, which are added the first time. */
struct phrase tgi_constant(struct exporter *exporter, const struct value *value, int64_t offset);

/* Adds an array to the state, or one number. If `initial` has no data, each element starts as `fill`. */
void tgi_add_member(struct exporter *exporter, const char *name, const struct value *initial, double fill,
                    bool is_array, const char *note);

/* The member for a tensor that a step writes, which is added the first time. */
struct phrase tgi_variable_member(struct exporter *exporter, const tg_tensor *variable);

/* Writes NAME_init, once all members are there. */
void tgi_write_init(struct exporter *exporter);

/* Fills in the start of the weights file. */
void tgi_seal_weights(struct exporter *exporter);

/* ---- names.c ---- */

/* Fail unless it can name the files, or a function. */
tg_status tgi_check_export_name(const char *name);
bool tgi_may_be_taken(const char *name); /* by C, C++ or their libraries */
tg_status tgi_check_identifier(const char *name, const char *what);

/* An identifier like that text, which neither C, C++ nor the exporter has a use for, and which is new in its
 * scope. */
struct phrase tgi_safe_name(struct exporter *exporter, const char *scope, const char *text);

/* "input0", "output0" and so on. */
struct phrase tgi_positional_name(const struct entry_point *entry, int index);

/* What the macros for an entry's arguments start with. */
struct phrase tgi_macro_start(const struct exporter *exporter, const struct entry_point *entry);

tg_status tgi_name_arguments(struct exporter *exporter, struct entry_point *entry);

/* ---- actions.c ---- */

/* Adds the state of the current frame's optimizers, whose variables so come first and in their order. */
void tgi_add_optimizers(struct exporter *exporter);

bool tgi_is_exported_action(const struct op *op);
void tgi_write_action(struct exporter *exporter, const struct step *step);

/* ---- header.c ---- */

/* Comes last, since it marks the files with a hash of all their parts. */
void tgi_write_header(struct exporter *exporter);

/* Stops the build of a source whose header is from another export. */
void tgi_check_header(struct exporter *exporter, enum part source, const char *ending);

/* A definition has the positional names, which hide nothing, and is left open for RUN_BODY. */
void tgi_write_signature(struct exporter *exporter, const struct entry_point *entry, struct text *text,
                         bool is_definition);

/* ---- casadi.c ---- */

tg_status tgi_write_casadi(struct exporter *exporter);

#endif
