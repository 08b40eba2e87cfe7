/* The one loop template. A kernel is a nest of loops, each of which moves several indices by strides of their
 * own.
 *
 * In its code, y is the result and a, b and c are the inputs. These stand for more:
 *
 *   @0 to @6          the indices: into y, a, b and c, and then three for any use
 *   $y, $a, $b, $c    the elements at those: y[@0] and so on
 *   $T, $U            the C type of the kernel's dtype, and an unsigned one in which it wraps
 *   $Y                the C type of y
 *   $_, $f            the suffix of an embedded name for that dtype, and of a function of <math.h> */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_KERNEL_H
#define TAPEGRAD_EXTRAS_EXPORT_C_KERNEL_H

#include "extras/export_c/exporter.h"
#include "ops/attrs.h"

enum index { Y, A, B, C, FREE_INDEX, INDEX_COUNT = FREE_INDEX + 3 };
enum { MOST_LOOPS = 2 * TG_MAX_RANK + 1 };

/* From this many terms on, float32 sums are kept in a double. */
enum { MANY_TERMS = 4096 };

struct kernel_loop {
    int64_t length, strides[INDEX_COUNT];
};

struct kernel {
    struct exporter *exporter;
    const struct step *step;
    const struct writer *writer;
    int terms[FREE_INDEX];
    const struct value *y, *a, *b, *c; /* NULL where there is none */
    int64_t y_offset;                  /* at the call */
    tg_dtype dtype;                    /* a's, unless the writer changes it */
    bool is_in_place;                  /* a is y, and must be written only as $a */
    int64_t scratch[DTYPE_COUNT];      /* how many elements its code has at float64s, int64s and so on */
    int64_t starts[INDEX_COUNT];
    struct kernel_loop loops[MOST_LOOPS];
    int loop_count, open_count;
};

/* How an op is exported. Each file of writers has a list, closed by one with no names. */
struct writer {
    const char *names;                    /* of its ops */
    void (*write)(struct kernel *kernel); /* for a result that is not empty */
    const char *code, *whole_code; /* for that function, if it serves several ops; for reals and integers */
    void (*check)(struct kernel *kernel); /* for an op that has one */
};
extern const struct writer tgi_map_writers[], tgi_move_writers[], tgi_line_writers[], tgi_product_writers[],
    tgi_draw_writers[], tgi_matrix_writers[];

/* NULL for none. No user's op has a kernel, so names tell. */
static inline const struct writer *writer_among(const struct writer *writer, const struct op *op)
{
    while (writer->names && !tgi_mentions(writer->names, op->name)) writer++;
    return writer->names ? writer : NULL;
}

/* For every built-in activation. */
extern const struct writer tgi_activation_writer;

void tgi_write_kernel(struct exporter *exporter, const struct step *step, const struct writer *writer);

/* Ends the function and calls it. A writer needs this only to make several. */
void tgi_call_kernel(struct kernel *kernel);

/* Adds a loop inside the others. It merges with the one before where it can, unless code has come between. */
void tgi_add_loop(struct kernel *kernel, const struct kernel_loop *loop);
#define LOOP(kernel, length, ...) tgi_add_loop(kernel, &(struct kernel_loop){length, {__VA_ARGS__}})

/* Adds loops over y, to which the inputs broadcast. */
void tgi_add_broadcast_loops(struct kernel *kernel);

/* The same over all but the last two axes. */
void tgi_add_batch_loops(struct kernel *kernel);

/* Of the axis that is `back` from the end; 0 if it is repeated. */
int64_t tgi_broadcast_stride(const tg_dims *shape, int back);

/* Adds lines inside the loops, and returns how many those are. */
int tgi_code(struct kernel *kernel, const char *format, ...) FORMATS(2);

/* Goes on with the innermost loop unless the index is from 0 up to but without length. */
void tgi_skip_if_outside(struct kernel *kernel, int index, int64_t length);

/* Ends all but the outer `count` loops. */
void tgi_end_loops(struct kernel *kernel, int count);

/* Ends all loops, and starts the indices at 0. */
void tgi_start_again(struct kernel *kernel);

/* Outside all loops, sets all of y to an expression, which may use $a. */
void tgi_fill_result(struct kernel *kernel, const char *expression);

/* For an activation's use, a struct with the value and the slope at an expression. */
struct activation_use;
struct phrase tgi_point_phrase(const struct activation_use *use, const char *x);

/* The largest up to `most`, for loops that work on so many at a time. */
static inline int64_t divisor_of(int64_t length, int64_t most)
{
    while (length % most != 0) most--;
    return most;
}

static inline bool is_real(const struct kernel *kernel) { return dtype_in(kernel->dtype, REAL_DTYPES); }

static inline const char *code_for_dtype(const struct kernel *kernel)
{
    return is_real(kernel) || !kernel->writer->whole_code ? kernel->writer->code : kernel->writer->whole_code;
}

#define ATTRIBUTE(kernel, type, name) \
    (*(const type *)tgi_attr_field((kernel)->step->op, (kernel)->step->attrs, name))

#endif
