#include "tests/host/calls/arguments.h"

void call_shapes(void)
{
    CALL(tg_reshape, anything(), shape(TG_DIMS(4, 1)));
    CALL(tg_expand_dims, anything(), axis());
    CALL(tg_squeeze, handle(ones(TG_FLOAT32, TG_DIMS(2, 1))), axes());
    CALL(tg_transpose, anything(), dims(TG_DIMS(axis(), 0), "9"));
    CALL(tg_broadcast_to, anything(), shape(TG_DIMS(3, 2, 2)));
    CALL(tg_slice, anything(), shape(TG_DIMS(0, 1)), shape(TG_DIMS(2, 1)));
    CALL_AS("slice", tg_rows, anything(), amount(1), amount(1));
    CALL(tg_concat, PAIR(matrix(), matching()), two(), axis());
    CALL(tg_stack, PAIR(matrix(), matching()), two(), axis());
    CALL(tg_split, anything(), axis(), RESULTS, two());
    CALL(tg_unstack, anything(), axis(), RESULTS, two());
    CALL(tg_tile, anything(), shape(TG_DIMS(2, 2)));
    CALL(tg_pad, anything(), shape(TG_DIMS(1, 1)), shape(TG_DIMS(1, 1)), 0);
    CALL(tg_reverse, anything(), axes());
    CALL(tg_gather, anything(), indices(), axis());
    CALL(tg_segment_sum, matrix(), indices(), amount(2));
    CALL(tg_one_hot, indices(), amount(2), dtype(TG_FLOAT32));
    CALL_AS("transpose", tg_swap_axes, anything(), axis(), axis());
    CALL(tg_strided_slice, anything(), dims(TG_DIMS(1), "9"), dims(TG_DIMS(-3), "9"), dims(TG_DIMS(-1), "9"));
    CALL(tg_slice_update, matrix(), matching(), shape(TG_DIMS(0, 0)));
    CALL_AS("slice_update", tg_slice_update_in_place, matrix(), matching(), shape(TG_DIMS(0, 0)));
    CALL(tg_mirror_pad, anything(), shape(TG_DIMS(1, 1)), shape(TG_DIMS(1, 1)),
         (tg_pad_mode)amount(TG_PAD_REFLECT));
    CALL(tg_slice_update_at, matrix(), matching(), handle(PREPARED(tg_zeros(TG_INT32, TG_NO_DIMS))), axis());
    CALL(tg_at, anything(), EITHER(1, 9, "9"));
    CALL(tg_roll, anything(), 1, axis());
    CALL(tg_take_along_axis, anything(), numeric(ones(TG_INT32, TG_DIMS(2, 2))), axis());
    CALL(tg_scatter_add, matrix(), numeric(ones(TG_INT32, TG_DIMS(2, 2))), matching(), axis());
    CALL(tg_diagonal, anything());
    CALL(tg_diagonal_matrix, matrix());
    CALL(tg_band_part, matrix(), 0, 1);
}
