/* Machine code calls nothing. A nest is cut into stages at its calls, and runs a block of turns at a time: a
 * stage leaves the arguments of the whole block in arrays, the ordinary vector loops work through those, and
 * the next stage goes on from there.
 *
 * Every stage exists for whole vectors, and for single numbers with a copy in each lane. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_STAGES_H
#define TAPEGRAD_PROGRAM_NATIVE_STAGES_H

#include "ops/elementwise/elementwise.h"
#include "program/native/encoder.h"
#include "program/native/native.h"

/* The start of the memory that one thread's stages work in. The rest is known by its offsets from here. */
struct frame {
    uint8_t is_as_expected[WIDEST_VECTOR]; /* truths */
    int64_t row, row_end, column, column_end;
    int64_t first_step; /* from column to column. A short one makes vectors overlap; for single numbers, each is
                           so */
    int64_t turn;       /* the column's place in the arrays */
    int64_t rows_ahead; /* how far on the indices may be read */
    uintptr_t column_base; /* the frame, less a real for each column before the block's */
    int64_t *stop; /* gets the next column when a first carry is false; when it is true, the word before does */
    uintptr_t buffers[];
};

enum { ARGUMENT, VALUE_RESULT, SLOPE_RESULT };

/* The calls of one callee that come before a stage. Each has an array for its first argument, which becomes its
 * result, and one for its second or its slope. Arrays of a kind lie side by side. */
struct batch {
    struct callee callee;
    struct loop_set loops; /* of an activation, or of a sine with its cosine. Else it has the next */
    rows_loop *loop;
    int count;
    bool gives_values, gives_slopes;
    bool fills_vector; /* with each number, since a vector's load would have to wait for a shorter store */
    struct access buffers[3]; /* that stand in for an array, where the stride is not 0 */
    int32_t first, second;
};

struct stage {
    size_t entries[2]; /* in the code: for single numbers, and for vectors. 0 if it has nothing to do */
    const struct batch *batch_end; /* of those that come before it */
};

/* An expression that the driver has a part in. */
struct duty {
    struct expression expression;
    struct access start; /* of a DO_NEXT's carry */
    int32_t home;        /* of that carry, partial sums, a copy, or the pointer for a shift */
    int64_t first_total; /* of a reduction */
};

enum duty_kind {
    CARRIES,
    SHIFTS,
    PICKS,
    COLUMN_COPIES,
    WHOLE_SUMS,
    ROW_SUMS,
    COLUMN_SUMS,
    DUTY_KINDS,
    NO_DUTY = DUTY_KINDS
};

struct duties {
    struct duty *first, *end;
};

struct native {
    uint8_t *code; /* which starts with the pool of constants */
    size_t code_bytes;
    tg_dtype dtype;
    int lanes, input_count, output_count;
    int64_t rows, columns;
    int64_t block;     /* the most turns at a time */
    bool overlaps;     /* doing a turn twice does no harm */
    bool is_one_block; /* and has no duties */
    /* Then the stages know each vector's column, and the wraps of columns are theirs to deal with. Only the
     * vectors from loop_start up to loop_end share their code. */
    bool takes_whole_rows;
    int64_t loop_start, loop_end;
    int32_t frame_bytes;
    struct stage *stages;
    struct batch *batches;
    int stage_count, batch_count;
    size_t opening; /* the entry of a first stage that only a scan's first step needs; or 0 */
    struct duties duties[DUTY_KINDS];
    const struct activation **activations; /* closed by NULL. They must be using their own kernels */

    int *tables; /* the results that it adds to */
    int table_count;
    size_t spare_bytes;

    /* Threads take parts, which depend on the lengths alone, so that totals do not depend on the threads. */
    double work;
    int parts;
    bool splits_rows;
    int64_t total_count;
    struct storage storage;
};

/* The most terms that a partial sum takes in its own dtype, and the most rows that share one. */
enum { MOST_PARTIAL_TERMS = 64 };

static inline int count_of(const struct native *native, enum duty_kind kind)
{
    return (int)(native->duties[kind].end - native->duties[kind].first);
}

static inline int64_t reals_at_home(const struct native *native, enum duty_kind kind)
{
    if (kind == COLUMN_SUMS || kind == COLUMN_COPIES) return min64(native->block, native->columns);
    return kind >= WHOLE_SUMS ? native->lanes : 1;
}

static inline bool has_duties(const struct native *native, enum duty_kind kind)
{
    return native->duties[kind].first != native->duties[kind].end;
}

/* Whether its code can be a whole while. With more stages it would prepare steps that are never taken. */
static inline bool can_stop(const struct native *native)
{
    return native->stage_count == 1 && has_duties(native, CARRIES) &&
           native->duties[CARRIES].first->expression.is_truth;
}

static inline int64_t totals_in(const struct native *native, enum duty_kind kind)
{
    return kind == ROW_SUMS ? native->rows : kind == COLUMN_SUMS ? native->columns : 1;
}

/* Parts share the totals unless they would add to the same ones. */
static inline int copies_of_totals(const struct native *native, enum duty_kind kind)
{
    return kind == (native->splits_rows ? ROW_SUMS : COLUMN_SUMS) ? 1 : native->parts;
}

/* Its buffer has truths or integers. */
static inline bool is_converted(const struct expression *x) { return dtype_in(x->access.dtype, WHOLE_DTYPES); }

static inline bool is_look_up(const struct expression *x)
{
    return x->opcode == DO_LOAD && *x->operands != NO_OPERAND;
}

static inline bool lies_apart(const struct nest *nest, const struct access *at)
{
    return nest->columns > 1 && at->column_stride != 0 && at->column_stride != 1;
}

/* The same shift of columns, the shorter way round. */
static inline int64_t nearest_shift(const struct nest *nest, const struct access *at)
{
    return at->column_shift - (2 * at->column_shift > nest->columns ? nest->columns : 0);
}

static inline enum duty_kind duty_of(const struct nest *nest, const struct expression *x)
{
    if (is_reduction(x->opcode))
        return x->access.column_stride ? COLUMN_SUMS : x->access.row_stride ? ROW_SUMS : WHOLE_SUMS;
    if (x->access.row_shift || x->access.column_shift) return SHIFTS;
    if (nest->rows > 1 && x->access.row_stride == 0 && lies_apart(nest, &x->access) && !is_converted(x))
        return COLUMN_COPIES;
    return x->access.is_picked ? PICKS : x->opcode == DO_NEXT ? CARRIES : NO_DUTY;
}

/* ---- While the code is made ---- */

enum { NO_HOME = -1 };

struct task {
    enum {
        EVALUATE, /* or, for an effect, have it */
        PUT_AWAY, /* in an array, for a call or a later stage */
        PUT_VECTOR,
        EXPECT_NUMBER
    } kind;
    int expression, stage;
    int32_t array;
};

/* What is known of an expression. */
struct placing {
    int stage;
    int32_t array; /* that holds its value for the block; or NO_HOME */
    int32_t home;  /* of a carry, partial sums, the pointer for a shift, or a constant in the pool */
    int store;     /* whose place its call writes in place of the array; or NO_OPERAND */
};

struct schedule {
    const struct trace *trace;
    const struct nest *nest;
    struct native *native;
    struct placing *placings;
    struct task *tasks; /* by stage */
    int task_count;
    int opening_count;      /* of the first stage's, if the last stage does them for the next step; else 0 */
    struct storage storage; /* for what only this needs */
    const char *who;
};

/* Those whose values it needs. */
static inline int operand_count(const struct expression *x)
{
    return x->opcode == DO_NEXT ? 1
                                : (x->operands[0] != NO_OPERAND) + (x->operands[1] != NO_OPERAND) +
                                      (x->operands[2] != NO_OPERAND);
}

static inline bool has_vectors(const struct nest *nest) { return nest->columns > 1; }

/* A load or a store that goes straight through its buffer. */
static inline bool is_in_order(const struct nest *nest, const struct expression *x)
{
    return (x->opcode == DO_LOAD || x->opcode == DO_STORE) && x->access.column_stride == 1 &&
           x->access.row_stride == (nest->rows > 1 ? nest->columns : 0) && duty_of(nest, x) == NO_DUTY;
}

/* A load of more than one instruction. */
static inline bool is_assembled(const struct nest *nest, const struct expression *x)
{
    return is_converted(x) || is_look_up(x) ||
           (lies_apart(nest, &x->access) && duty_of(nest, x) != COLUMN_COPIES);
}

/* Whether it is in memory, and so takes a register only when it is needed. */
static inline bool is_at_hand(const struct nest *nest, const struct expression *x)
{
    return x->opcode == DO_LOAD ? !is_assembled(nest, x) : x->opcode <= DO_CARRY || is_call(x->opcode);
}

/* Room in the frame, aligned as far as its size suggests. */
int32_t tgi_take_frame(struct native *native, int64_t bytes);

/* Sets the stages, the batches, the block, the placings' stages and arrays, and the tasks. */
tg_status tgi_schedule(struct schedule *schedule);

/* Writes the pool and the stages. */
tg_status tgi_generate(struct schedule *schedule, struct code *code);

#endif
