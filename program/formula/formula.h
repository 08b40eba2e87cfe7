/* A formula whose names stand for operands and ops, and how one is run. A failure in here gives only its cause,
 * and sets a column if it has one; the caller adds the rest. */
#ifndef TAPEGRAD_PROGRAM_FORMULA_FORMULA_H
#define TAPEGRAD_PROGRAM_FORMULA_FORMULA_H

#include "program/formula/syntax.h"
#include "program/trace/storage.h"

enum { MOST_NAMES = 64 };

enum role {
    IS_SETTING, /* a text or a list, for an attribute */
    IS_FIXED,   /* a number that follows from the text alone */
    IS_OPERAND,
    IS_INDEXING,
    IS_OP,
};

enum arithmetic { NO_ARITHMETIC, NEGATION, ADDITION, SUBTRACTION, MULTIPLICATION, DIVISION, POWER };

static inline bool keeps_integers(enum arithmetic arithmetic)
{
    return arithmetic && arithmetic <= MULTIPLICATION;
}

struct meaning {
    enum role role;
    int operand;
    double number;
    bool is_integer; /* as a part is */

    const struct op *op;
    enum arithmetic arithmetic; /* what it does with numbers */
    int input_count;
    void *attrs; /* NULL if they depend on operands */
    bool can_fuse;
    uint64_t hash; /* of all but its inputs */
};

/* Never changes, so threads may share it. */
struct formula {
    struct shared shared;
    const char *text, *names;
    int operand_count;
    struct syntax syntax;
    struct meaning *meanings; /* for each part */
    struct storage storage;
};

/* ---- meaning.c ---- */

/* `names` has those of the operands, between commas. The caller gets a hold; NULL on failure. */
struct formula *tgi_new_formula(const char *text, const char *names, int *column);

/* The result of arithmetic on C's numbers. */
double tgi_calculate(enum arithmetic arithmetic, double a, double b);

/* Fills the attributes of a call. `numbers` has the value of each part that is one, `stride` bytes apart. */
tg_status tgi_read_attrs(const struct formula *formula, int call, const double *numbers, size_t stride,
                         void *attrs);

/* Fails again, and not muted, as "who: cause, at column 5 of "text"". A column of 0 is left out. */
COLD tg_status tgi_fail_in_formula(const char *text, int column, bool was_muted, const char *who);

/* ---- evaluation.c ---- */

/* For live tensors. */
tg_tensor *tgi_evaluate_formula(const struct formula *formula, const tg_operand *operands, int *column);

#endif
