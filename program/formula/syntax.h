/* The grammar of tapegrad/formula.h: from a text to a tree, whose names mean nothing yet. */
#ifndef TAPEGRAD_PROGRAM_FORMULA_SYNTAX_H
#define TAPEGRAD_PROGRAM_FORMULA_SYNTAX_H

#include "runtime/platform/base.h"

enum { LONGEST_FORMULA = 4096, DEEPEST_NESTING = 64, NO_PART = -1 };

#define FORMULA_PI 3.14159265358979323846

enum part_kind {
    NUMBER_PART,
    NAME_PART,
    TEXT_PART,
    LIST_PART,
    INDEX_PART,    /* of a tensor and an index */
    OPERATOR_PART, /* its word names the op that the sign stands for */
    CALL_PART,
};

struct part {
    enum part_kind kind;
    int column;      /* from 1 */
    int first, next; /* its first argument, and the one after itself; or NO_PART */
    const char *word;
    const char *label; /* of an argument that is given by name; or NULL */
    double number;
    bool is_integer; /* it is written in digits alone, and fits an int32 */
};

/* The caller gives room: for a text of n characters, n parts and 2 n + 1 bytes of words. */
struct syntax {
    struct part *parts; /* each comes after its arguments, so the last is the whole */
    char *words;
    int count;
};

/* A failure gives only its cause, and sets the column. */
COMPANION_API tg_status tgi_parse_formula(const char *text, struct syntax *syntax, int *column);

/* Copies the name that a text starts with, less any spaces, and returns the rest; the text itself if there is
 * none. */
const char *tgi_read_name(const char *text, char *name);

static inline const char *after_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

#endif
