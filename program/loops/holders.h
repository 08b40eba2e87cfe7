/* From steps to expressions. A tensor that a nest computes is a short list of them: the elements that it has
 * for each row and column. */
#ifndef TAPEGRAD_PROGRAM_LOOPS_HOLDERS_H
#define TAPEGRAD_PROGRAM_LOOPS_HOLDERS_H

#include "program/loops/builder.h"

enum { NO_BUFFER = -1, NO_ELEMENT = -1, MOST_WHOLE = 2 * TINY_SIZE_IN_SCAN };

/* Where a term's elements are. A view has its root's, from `start` on. */
struct holder {
    int root, buffer;
    int64_t start;
    int *elements; /* NULL unless the nest computes them turn by turn */
    bool is_scattered;
};

struct lowering {
    struct builder builder;
    struct domain domain;
    struct holder *holders;
    struct storage storage;
};

static inline int64_t unrolled_count(const struct lowering *self, int64_t size)
{
    return size / turns_of(self->domain);
}

/* Each is NO_ELEMENT. NULL on failure. */
int *tgi_new_list(struct lowering *self, int64_t count);
int *tgi_new_elements(struct lowering *self, int term);

int tgi_add_access(struct lowering *self, enum opcode opcode, int a, int b, const struct value *value,
                   struct access access);

/* The expression that computes it, or a constant, or a load. */
int tgi_element_of(struct lowering *self, int term, struct access at);

/* ---- Steps whose results are single numbers in registers ---- */

void tgi_lower_gather(struct lowering *self, const struct step *step, const struct walk *walk);
void tgi_lower_scatter(struct lowering *self, const struct step *step, const struct walk *walk);
void tgi_lower_whole(struct lowering *self, const struct step *step, const struct walk *walk);

#endif
