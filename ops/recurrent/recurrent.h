/* The LSTM and the GRU, which differ only in their cells. */
#ifndef TAPEGRAD_OPS_RECURRENT_RECURRENT_H
#define TAPEGRAD_OPS_RECURRENT_RECURRENT_H

#include "ops/simd/dispatch.h"
#include "runtime/op/op.h"

/* The inputs that both ops have in one place. The first states come just before the lengths. */
enum { SEQUENCE, INPUT_WEIGHTS, RECURRENT_WEIGHTS, INPUT_BIAS, RECURRENT_BIAS /* of the GRU */, LENGTHS = 6 };

struct recurrent {
    bool reverse;
    bool appends_states; /* the last states follow the result's steps, as steps of their own */
};

enum cell_kind { LSTM_CELL, GRU_CELL, CELL_KIND_COUNT };

/* An op's family. */
struct cell {
    enum cell_kind kind;
    int gates, states;
    /* In ordinary ops: replaces the states, given the products of x and of h with their weights. */
    void (*step)(tg_tensor *from_x, tg_tensor *from_h, tg_tensor **states);
};

static inline int first_state_of(const struct cell *cell) { return LENGTHS - cell->states; }

tg_status tgi_recurrent_kernel(const struct call *call);
tg_status tgi_recurrent_backward_kernel(const struct call *call);
bool tgi_describe_history(const struct call *call, struct value *memo);

/* One step of one row. The GRU has no c, so its next_c keeps the part of gate n that comes from h. */
struct cell_work {
    int64_t hidden;
    void *gates; /* before their activations: the part from x, to which the step adds that from h */
    const void *h, *c;
    void *next_h, *next_c;
    void *from_h, *y; /* or their gradients */
    /* The gradient of the gates; and those of the next states, which become what the states get directly. */
    void *d_gates, *dh, *dc;
};

typedef void cell_loop(const struct cell_work *work);

struct cell_loops {
    cell_loop *forward[CELL_KIND_COUNT], *gradient[CELL_KIND_COUNT];
};
DECLARE_LOOPS(cell)

#endif
