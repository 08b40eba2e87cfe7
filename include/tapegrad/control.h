/* Loops and branches that stay loops and branches: in a plan, on a tape, and in exported C.
 *
 * A body describes one step. It is not called for each step: its ops are traced by their shapes, and planned
 * once, with or without tg_compile. It may use tensors from outside, which get gradients, and it may draw and
 * assign to variables. Those are written when the loop has ended, and not if it fails. It may not read
 * elements, in a custom gradient either, nor step an optimizer. The gradient of a tensor from outside is dense,
 * and is zeros for a branch that is not taken, so look an embedding up before the loop. A body is traced twice,
 * and if it does something else the second time, say by counting in its context, that is TG_ERROR_ARGUMENT with
 * the op that differs.
 *
 * All of this has gradients of any order and tangents, maps with tg_vmap, nests, compiles, and exports to C. On
 * failure all results, the carry too, are NULL. */
#ifndef TAPEGRAD_CONTROL_H
#define TAPEGRAD_CONTROL_H

#include "gradients.h"
#include "program.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_scan_options {
    int64_t length; /* needed if there are no xs, and otherwise 0 or their length */
    bool reverse;   /* from the last row to the first; the ys keep the order of the xs */
    bool recompute; /* a gradient keeps about sqrt(length) steps, and runs the others again */
} tg_scan_options;

/* The body's inputs are the carry, then one row of each x. Its outputs are the next carry, then one row of each
 * y. Each carry keeps its dtype and shape, but a tg_scalar takes the dtype that the body gives it. The carry's
 * handles are replaced by the last ones; the tensors that they named do not change. The length may be 0. */
TG_API tg_status tg_scan(tg_step_function *body, void *context, tg_tensor **carry, int carry_count,
                         tg_tensor *const *xs, int x_count, tg_tensor **ys, int y_count,
                         const tg_scan_options *options);

/* Runs the body, from carry to carry, while goes_on gives true as one bool. Needing more than limit steps is
 * TG_ERROR_NUMERIC. A gradient keeps what the steps taken need, not what limit allows, except in exported C. */
TG_API tg_status tg_while(tg_function *goes_on, tg_step_function *body, void *context, tg_tensor **carry,
                          int count, int64_t limit);

/* Only the branch that one bool chooses runs, draws, assigns or fails. Both give the same dtypes and shapes. */
TG_API tg_status tg_cond(tg_tensor *condition, tg_step_function *if_true, tg_step_function *if_false,
                         void *context, tg_tensor *const *inputs, int input_count, tg_tensor **outputs,
                         int output_count);

TG_END_DECLARATIONS

#endif
