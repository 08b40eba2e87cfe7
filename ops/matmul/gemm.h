/* The matrix product under matmul, dense and the convolutions. */
#ifndef TAPEGRAD_OPS_MATMUL_GEMM_H
#define TAPEGRAD_OPS_MATMUL_GEMM_H

#include "ops/activations/activation.h"

/* One of the strides, which count elements, is 1. */
struct matrix {
    const void *data;
    int64_t row_stride, column_stride;
};

static inline struct matrix row_major(const void *data, int64_t columns, bool is_transposed)
{
    return (struct matrix){data, is_transposed ? 1 : columns, is_transposed ? columns : 1};
}

/* c = activation(a b + bias), or c += a b, for a [m, k] and b [k, n]. m and n are not 0. */
struct product {
    tg_dtype dtype;
    int64_t m, n, k;
    struct matrix a, b;
    void *c;
    int64_t c_stride;
    bool accumulates;
    const void *bias;                 /* [n], or NULL */
    const struct activation_use *use; /* or NULL */
    bool b_is_packed;                 /* see packing.h. Its strides are those of a transposed b */

    /* Offsets that take the place of strides, so that a or c can be the patches of an image. Rows of c may
     * overlap if it accumulates, but on several threads only column for column. k must not be 0. */
    const int64_t *a_rows, *a_columns, *c_rows;
    bool is_lanewise; /* column j of c reads a j elements further on; b is row-major */

    /* For the small loops alone. Each lies as c does, or is NULL. */
    const void *factor;      /* c becomes a b times it */
    const void *sum;         /* with a packed b: what c is taken to hold, if it accumulates */
    struct errands *errands; /* or NULL */
};

enum {
    THIN_SIDE = 2,             /* a product with no more rows, or columns, may do without tiles */
    TINY_DEPTH = 12,           /* and so may a tiny one that is no deeper */
    UNPACKED_BYTES = 32 << 10, /* an operand that spans no more is read where it lies */
    BYTES_A_NANOSECOND = 150,  /* of terms that one core multiplies and adds */
};

/* Rough nanoseconds. */
static inline double work_of(const struct product *product)
{
    return (double)product->m * (double)product->n * ((double)product->k + 4) *
           (double)dtype_size(product->dtype) / BYTES_A_NANOSECOND;
}

/* The size of each of the fewest equal parts that are no larger than `most`. */
static inline int64_t even_part(int64_t total, int64_t most, int64_t multiple)
{
    return total <= most ? total : round_up(divide_up(total, divide_up(total, most)), multiple);
}

/* For real and complex dtypes, on as many threads as pay. */
tg_status tgi_multiply(const struct product *product, const char *who);

/* Applies the product's activation to a block of c. */
ALWAYS_INLINE void activate_block(const struct product *product, int64_t row, int64_t rows, int64_t column,
                                  int64_t columns)
{
    const tg_kernel *kernel = selected_kernel(product->use->activation, product->dtype);
    if (LIKELY(columns == product->c_stride)) columns *= rows, rows = 1;
    do {
        void *run = element_at(product->c, row++ * product->c_stride + column, product->dtype);
        kernel->forward(run, run, (size_t)columns, product->use->parameters, kernel->context);
    } while (RARELY(--rows > 0));
}
void tgi_activate_block(const struct product *product, int64_t row, int64_t rows, int64_t column,
                        int64_t columns);

struct gemm_loops {
    size_t (*scratch_bytes)(const struct product *product);         /* enough for any part of it, too */
    void (*multiply)(const struct product *product, void *scratch); /* on this thread */
    /* Reorders b as tiles read it: panels of [k, tile_columns], then the columns that are left as [k, the
     * rest]. */
    void (*pack)(void *to, struct matrix b, int64_t k, int64_t n);
    /* Copies a complex matrix in row-major order, each row followed by i times itself if that is asked for. */
    void (*spread_complexes)(void *to, struct matrix from, int64_t rows, int64_t columns, bool adds_turned);
    int64_t tile_rows, tile_columns;
};
DECLARE_LOOPS(gemm)

/* For some columns of c, from b's part of them. False if a factor leaves a NaN, which a zero might have to
 * stop. */
typedef bool small_loop(const struct product *product, const void *b, int64_t b_step, int64_t column,
                        int64_t columns);

struct small_loops {
    small_loop *(*choose)(const struct product *product); /* for all columns; NULL if it is not small enough */
};
DECLARE_LOOPS(small)

static inline bool multiply_small(small_loop *loop, const struct product *product)
{
    if (!loop || !loop(product, product->b.data, product->b.row_stride, 0, product->n)) return false;
    if (product->use) activate_block(product, 0, product->m, 0, product->n);
    return true;
}

#endif
