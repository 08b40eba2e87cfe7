/* The loop over rows of several operands, which an element-wise formula is compiled into. */
#ifndef TAPEGRAD_OPS_ELEMENTWISE_ROWS_H
#define TAPEGRAD_OPS_ELEMENTWISE_ROWS_H

#include "ops/elementwise/elementwise.h"
#include "ops/simd/prefetch.h"

enum { TURN_VECTORS = 4, TURN = TURN_VECTORS * LANES };

/* A formula of two operands ignores c. */
typedef vreal vector_formula(vreal a, vreal b, vreal c);

/* A place in an operand's row. One that repeats stays on copies of its element, so one loop serves both. */
struct cursor {
    const real *at;
    int64_t moves; /* all ones, or 0 */
};

ALWAYS_INLINE const real *moved(struct cursor cursor, int64_t column)
{
    return cursor.at + (column & cursor.moves);
}

typedef void row_loop(const struct cursor *in, real *out, int64_t columns);

/* The body of a row_loop. Unrolling costs space, so only the ops that training spends time in have a `quick`
 * formula, which runs in whole turns. If that is not the exact one, it must be right unless it gives NaN. */
ALWAYS_INLINE void run_row(vector_formula *exact, vector_formula *quick, int operands, const struct cursor *in,
                           real *out, int64_t columns)
{
    const struct cursor a = in[0], b = in[1], c = in[operands - 1];
    int64_t i = 0;
    for (; FAVOURS_ARITHMETIC && quick && i + TURN <= columns; i += TURN) {
        if (gains_from_prefetch(columns - i)) {
#pragma GCC unroll 3
            for (int k = 0; k < operands; k++) prefetch_vectors(moved(in[k], i + ELEMENTS_AHEAD), TURN_VECTORS);
            prefetch_vectors(out + i + ELEMENTS_AHEAD, TURN_VECTORS);
        }
        vreal y[TURN_VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < TURN_VECTORS; v++)
            y[v] = quick(v_load(moved(a, i) + v * LANES), v_load(moved(b, i) + v * LANES),
                         v_load(moved(c, i) + v * LANES));
        if (quick != exact && (v_any_nan(y[0], y[1]) || v_any_nan(y[2], y[3]))) break;
#pragma GCC unroll 4
        for (int v = 0; v < TURN_VECTORS; v++) v_store(out + i + v * LANES, y[v]);
    }
    for (; i < columns; i += LANES) {
        int64_t left = columns - i;
        vreal first = v_load_up_to(moved(a, i), left), second = v_load_up_to(moved(b, i), left);
        v_store_up_to(out + i, exact(first, second, operands > 2 ? v_load_up_to(moved(c, i), left) : second),
                      left);
    }
}

ALWAYS_INLINE void for_each_row(row_loop *loop, int operands, const struct row_operand *in, real *out,
                                int64_t rows, int64_t columns)
{
    _Alignas(vreal) real copies[3][TURN];
    for (int64_t row = 0; row < rows; row++, out += columns) {
        struct cursor cursors[3];
#pragma GCC unroll 3
        for (int i = 0; i < operands; i++) {
            const real *first = (const real *)in[i].first + row * in[i].stride;
            cursors[i] = (struct cursor){first, -1};
            if (!in[i].repeats) continue;
            vreal element = v_broadcast(*first);
#pragma GCC unroll 4
            for (int v = 0; v < (FAVOURS_ARITHMETIC ? TURN_VECTORS : 1); v++)
                v_store(copies[i] + v * LANES, element);
            cursors[i] = (struct cursor){copies[i], 0};
        }
        loop(cursors, out, columns);
    }
}

/* One copy of that for all the ops that can afford a call for each row. */
NEVER_INLINE static void call_for_each_row(const struct row_operand *in, real *out, int64_t rows,
                                           int64_t columns, row_loop *loop)
{
    for_each_row(loop, 2, in, out, rows, columns);
}

#endif
