/* Attention in tiles of queries and keys, so that the scores never exist all at once. */
#ifndef TAPEGRAD_OPS_ATTENTION_ATTENTION_H
#define TAPEGRAD_OPS_ATTENTION_ATTENTION_H

#include "ops/random/generator.h"
#include "ops/simd/dispatch.h"

/* The op's inputs and attributes. The stream is there only with dropout. */
enum { QUERIES, KEYS, VALUES, MASK, OPERAND_COUNT, STREAM = OPERAND_COUNT };

struct attention {
    bool causal;
    int64_t offset;
    double scale, dropout;
};

static inline int64_t steps_of(const struct value *x) { return x->shape.at[x->shape.count - 2]; }

tg_status tgi_attention_kernel(const struct call *call);
tg_status tgi_attention_backward_kernel(const struct call *call);

enum { TILE_QUERIES = 64, TILE_SCORES = 4096 };

/* What all heads share. A head is one place along the batch axes. */
struct attention_plan {
    struct attention attrs;
    struct generator stream;
    int64_t queries, keys, depth, value_depth;
    int64_t tile_queries; /* at most TILE_QUERIES */
    int64_t mask_query_stride, mask_key_stride;
    bool is_mask_bool;
};

/* One head's arrays. The mask, and what is not wanted, is NULL. */
struct attention_head {
    int64_t index;
    const void *in[OPERAND_COUNT], *dy;
    void *y;
    void *totals;            /* [2, queries]: each one's largest score, and 1 over the sum of its weights */
    void *dx[OPERAND_COUNT]; /* which the gradient adds to */
};

/* For the tile of queries that begins with `first`. */
typedef void attention_loop(const struct attention_plan *plan, const struct attention_head *head, int64_t first,
                            void *scratch);

struct attention_loops {
    size_t (*scratch_bytes)(const struct attention_plan *plan);
    attention_loop *forward, *gradient;
    int64_t few_queries; /* up to so many go one at a time */
};
DECLARE_LOOPS(attention)

#endif
