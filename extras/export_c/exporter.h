/* An export under way: a lowered trace, and the parts of the two files. */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_EXPORTER_H
#define TAPEGRAD_EXTRAS_EXPORT_C_EXPORTER_H

#include "extras/export_c/text.h"
#include "program/lowering.h"
#include "runtime/memory/id_map.h"

enum part {
    HEADER,
    /* The source, in its order: */
    PREAMBLE,
    HELPERS,
    CONSTANTS,
    FUNCTIONS,
    ENTRY_POINTS,
    /* What goes into those: */
    MEMBERS,
    INIT_BODY,
    RUN_BODY,
    FUNCTION_BODY,
    PART_COUNT
};

/* What the exported run returns. */
#define BAD_INDEX "1"
#define NOT_FINITE "2"

/* Things of one kind, numbered as they are met. */
struct numbering {
    struct id_map numbers;
    int count;
};

struct exporter {
    const char *name;
    struct lowered lowered;
    tg_status status;
    struct text parts[PART_COUNT];
    struct helper *helpers; /* for tgi_free */
    struct numbering functions, constants, variables, optimizers, generators;
    size_t ram_bytes, flash_bytes;
};

static inline uint64_t with_text(uint64_t hash, const char *text)
{
    for (; *text; text++) hash = hash_of(hash ^ hash >> 32 ^ (uint8_t)*text, 64);
    return hash;
}

/* Sets *is_new if the key had no number yet. */
int tgi_number_for(struct exporter *exporter, struct numbering *numbering, uint64_t key, bool *is_new);

/* ---- functions.c ---- */

/* Adds the helpers that the code calls, and those that they call, unless they are there. */
void tgi_add_helpers(struct exporter *exporter, const char *code);

/* Makes a function of FUNCTION_BODY, unless there is an equal one, and empties that. Gives its name. */
struct phrase tgi_add_function(struct exporter *exporter, const char *result, const char *stem,
                               const char *parameters);

/* ---- storage.c ---- */

/* Gives each computed term its place. */
void tgi_plan_storage(struct exporter *exporter, size_t arena_bytes[DTYPE_COUNT]);

/* Adds an array to the state, or one number. */
void tgi_add_member(struct exporter *exporter, const char *name, const struct value *initial, bool is_array,
                    const char *note);

/* The member for a tensor that the step writes, which is added the first time. */
struct phrase tgi_variable_member(struct exporter *exporter, const tg_tensor *variable);

/* An expression for the address of a term's elements, from `offset` on. */
struct phrase tgi_address_of(struct exporter *exporter, int term, int64_t offset);
#define ADDRESS(exporter, term) (tgi_address_of(exporter, term, 0).text)

/* Copies a variable's value, which that term now is, if it will be read after the next write. */
void tgi_keep_if_needed(struct exporter *exporter, int term);

/* ---- actions.c ---- */

/* Adds the state of the optimizers, whose variables so come first and in their order. */
void tgi_add_optimizers(struct exporter *exporter);

bool tgi_is_exported_action(const struct op *op);
void tgi_write_action(struct exporter *exporter, const struct step *step);

/* ---- header.c ---- */

/* Comes last, since it marks both files with a hash of all their parts. */
void tgi_write_header(struct exporter *exporter, const size_t arena_bytes[DTYPE_COUNT]);

/* Of NAME_run. A definition is left open for RUN_BODY. */
void tgi_write_signature(struct exporter *exporter, struct text *text, bool is_definition);

#endif
