/* The loop over rows of several operands, which an element-wise formula is compiled into. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_ROWS_H
#define TAPEGRAD_OPS_ELEMENTWISE_ROWS_H

#include "ops/elementwise/elementwise.h"
#include "ops/simd/vector.h"

enum { TURN_VECTORS = 4, TURN = TURN_VECTORS * LANES };

/* A formula of two operands ignores c. */
typedef vreal vector_formula(vreal a, vreal b, vreal c);

/* A place in an operand's row. One that repeats stays on a few copies of its element, so one loop serves both.
 */
struct cursor {
    const real *at;
    int64_t moves; /* all ones, or 0 */
};

ALWAYS_INLINE struct cursor start_of_row(struct row_operand operand, int64_t row, real *copies, int vectors)
{
    const real *first = (const real *)operand.first + row * operand.stride;
    if (!operand.repeats) return (struct cursor){first, -1};
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) v_store(copies + v * LANES, v_broadcast(*first));
    return (struct cursor){copies, 0};
}

ALWAYS_INLINE const real *moved(struct cursor cursor, int64_t column)
{
    return cursor.at + (column & cursor.moves);
}

/* Unrolling costs space, so only the ops that training spends time in have a `quick` formula, which runs in
 * whole turns. If that is not the exact one, it must be right unless it gives NaN. */
ALWAYS_INLINE void run_rows(vector_formula *exact, vector_formula *quick, int operands,
                            const struct row_operand *in, real *out, int64_t rows, int64_t columns)
{
    _Alignas(vreal) real copies[3][TURN];
    const int vectors = quick ? TURN_VECTORS : 1;
    for (int64_t row = 0; row < rows; row++, out += columns) {
        struct cursor a = start_of_row(in[0], row, copies[0], vectors),
                      b = start_of_row(in[1], row, copies[1], vectors);
        struct cursor c = operands > 2 ? start_of_row(in[2], row, copies[2], vectors) : b;
        int64_t i = 0;
        for (; quick && i + TURN <= columns; i += TURN) {
            vreal y[TURN_VECTORS];
#pragma GCC unroll 4
            for (int v = 0; v < TURN_VECTORS; v++)
                y[v] = quick(v_load(moved(a, i) + v * LANES), v_load(moved(b, i) + v * LANES),
                             v_load(moved(c, i) + v * LANES));
            if (quick != exact && v_any(~(v_are_numbers(y[0], y[1]) & v_are_numbers(y[2], y[3])))) break;
#pragma GCC unroll 4
            for (int v = 0; v < TURN_VECTORS; v++) v_store(out + i + v * LANES, y[v]);
        }
        for (; i < columns; i += LANES) {
            int64_t left = columns - i;
            vreal first = v_load_up_to(moved(a, i), left), second = v_load_up_to(moved(b, i), left);
            v_store_up_to(out + i,
                          exact(first, second, operands > 2 ? v_load_up_to(moved(c, i), left) : second), left);
        }
    }
}

/* An elementwise_loop from a rows_loop. */
ALWAYS_INLINE void run_one_row(rows_loop *loop, int operands, const void *const *in, void *out, int64_t count)
{
    loop((struct row_operand[]){{in[0]}, {in[1]}, {in[operands - 1]}}, out, 1, count);
}

#endif
