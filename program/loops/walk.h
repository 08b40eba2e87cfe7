/* How a step goes through its inputs, and how that maps onto the loops of a nest. */
#ifndef TAPEGRAD_PROGRAM_LOOPS_WALK_H
#define TAPEGRAD_PROGRAM_LOOPS_WALK_H

#include "ops/elements/strided.h"
#include "ops/elementwise/elementwise.h"
#include "program/loops/form.h"

enum {
    TINY_SIZE = 16,         /* beyond this, vectors beat single numbers... */
    TINY_SIZE_IN_SCAN = 64, /* ...unless that keeps a whole loop in one nest */
    MOST_UNROLLED = 128,    /* elements of a tensor for each row and column */
    SHORTEST_LOOP = 8,
    MOST_WALKED = 3
};

enum rule {
    NO_RULE,
    /* Each element follows from one element of each input. */
    BY_FUNCTION,
    BY_ACTIVATION,
    BY_SLOPE,
    BY_TIMES_SLOPE,
    BY_AND,
    BY_OR,
    BY_XOR,
    BY_NOT,
    BY_CAST,
    BY_ZEROS,
    BY_ONES,
    BY_REARRANGING,
    BY_SLICING,
    /* Several elements go into one. */
    BY_SUM,
    BY_MEAN,
    BY_MAX,
    BY_MIN,
    BY_MATMUL,
    BY_AFFINE,
    BY_ADD_PRODUCT,
    /* Whole rows or columns move. */
    BY_ROLLING,
    BY_GATHERING,
    BY_SCATTERING,
    BY_JOINING,
    /* For tiny tensors alone. */
    BY_PROBING,
    BY_LU,
    BY_LU_SOLVE,
    BY_DET,
    BY_LOG_DET,
    BY_COFACTORS,
    BY_TRIANGULAR_SOLVE,
    BY_CHOLESKY,
};

static inline bool is_reducing(enum rule rule) { return rule >= BY_SUM && rule <= BY_MIN; }
static inline bool is_product(enum rule rule) { return rule >= BY_MATMUL && rule <= BY_ADD_PRODUCT; }
static inline bool is_indexing(enum rule rule) { return rule == BY_GATHERING || rule == BY_SCATTERING; }

static inline bool is_cheap_function(const struct op *op)
{
    if (op->kernel == tgi_elementwise_kernel) return ((const struct elementwise *)op->family)->work <= CHEAP;
    return activation_of(op) && activation_of(op)->work <= CHEAP;
}

static inline bool is_addition(const struct step *step)
{
    return step->op->kernel == tgi_elementwise_kernel && !is_view(step) &&
           ((const struct elementwise *)step->op->family)->real == LOOP_ADD;
}

/* A step visits `size` places in order. A view says which element of a tensor belongs to each. */
struct walk {
    enum rule rule;
    tg_dtype dtype; /* of its reals; TG_NO_DTYPE if it has only bools and integers */
    int64_t size;
    int64_t widest; /* the most elements of a tensor that it must have one by one */
    int view_count;
    struct strided views[MOST_WALKED]; /* of its first inputs */
    struct strided target;             /* of its result, if several elements go into one */
};

/* False if a nest of that kind cannot hold the step, which is no view. */
bool tgi_find_walk(const struct trace *trace, const struct step *step, enum nest_kind kind, struct walk *walk);

struct domain {
    int64_t rows, columns;
};

static inline int64_t turns_of(struct domain domain) { return domain.rows * domain.columns; }

/* For a tensor whose first axes are the loops: where one of the elements of each turn is. */
static inline struct access own_access(struct domain domain, int64_t size, int64_t element)
{
    if (turns_of(domain) == 1) return (struct access){.offset = element};
    int64_t unrolled = size / turns_of(domain);
    return (struct access){.offset = element,
                           .row_stride = domain.rows > 1 ? domain.columns * unrolled : 0,
                           .column_stride = domain.columns > 1 ? unrolled : 0};
}

static inline bool is_own_access(struct domain domain, int64_t size, const struct access *access)
{
    if (turns_of(domain) == 1) return true;
    struct access own = own_access(domain, size, 0);
    return size % turns_of(domain) == 0 && access->offset < size / turns_of(domain) &&
           access->row_stride == own.row_stride && access->column_stride == own.column_stride;
}

/* From a walk's places to a view's elements. False if those are not evenly spaced. */
bool tgi_look_through(struct domain domain, const struct strided *view, struct access *access);

/* Of a scatter: they come before its terms. Only a scan can hold such a step. */
static inline bool has_first_sums(const struct step *step) { return step->count == 3; }

static inline bool flag_of(const struct step *step, const char *name)
{
    return *(const bool *)tgi_attr_field(step->op, step->attrs, name);
}

#endif
