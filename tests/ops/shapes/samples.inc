SAMPLE(reshape, ANYTHING | ONE_THREAD, (ANY(N, 2, 3)), tg_reshape(x[0], TG_DIMS(-1, 2)), WITH_DIMS("shape", -1, 2))
SAMPLE(expand_dims, ANYTHING | ONE_THREAD, (ANY(N, 3)), tg_expand_dims(x[0], -2), WITH_NUMBER("axis", -2))
SAMPLE(squeeze, ANYTHING | ONE_THREAD, (ANY(N, 1, 3)), tg_squeeze(x[0], TG_DIMS(1)), WITH_DIMS("axes", 1))
SAMPLE(transpose, ANYTHING, (ANY(N, 2, 3)), tg_transpose(x[0], TG_DIMS(1, -1, 0)), WITH_DIMS("perm", 1, -1, 0))
SAMPLE(transpose, ANYTHING, (ANY(N, 3)), tg_transpose(x[0], TG_ALL_AXES), NONE)
SAMPLE(broadcast_to, ANYTHING, (ANY(N, 1)), tg_broadcast_to(x[0], TG_DIMS(2, n, 3)), WITH_DIMS("shape", 2, N, 3))
SAMPLE(slice, ANYTHING, (ANY(N, 4, 2)), tg_slice(x[0], TG_DIMS(0, 1), TG_DIMS(-1, 2)), WITH_DIMS("begin", 0, 1),
       WITH_DIMS("size", -1, 2))
SAMPLE(slice, ANYTHING, (ANY(4, N)), tg_rows(x[0], 1, 2), WITH_DIMS("begin", 1), WITH_DIMS("size", 2))
SAMPLE(concat, ANYTHING, (ANY(2, N), ANY(2, 1), ANY(2, 3)), tg_concat(x, 3, 1), WITH_NUMBER("axis", 1))
SAMPLE(stack, ANYTHING, (ANY(N, 3), ANY(N, 3)), tg_stack(x, 2, -2), WITH_NUMBER("axis", -2))
SAMPLE(tile, ANYTHING, (ANY(2, N, 2)), tg_tile(x[0], TG_DIMS(2, 1, 3)), WITH_DIMS("reps", 2, 1, 3))
SAMPLE(pad, ANYTHING, (ANY(N, 3)), tg_pad(x[0], TG_DIMS(1, 0), TG_DIMS(0, 2), 5), WITH_DIMS("before", 1, 0),
       WITH_DIMS("after", 0, 2), WITH_NUMBER("value", 5))
SAMPLE(reverse, ANYTHING, (ANY(N, 2, 3)), tg_reverse(x[0], TG_DIMS(0, 2)), WITH_DIMS("axes", 0, 2))
SAMPLE(gather, ANYTHING, (ANY(2, 3, 2), BELOW(3, N, 2)), tg_gather(x[0], x[1], 1), WITH_NUMBER("axis", 1))
SAMPLE(segment_sum, NUMBERS & ~BOOLS, (ANY(N, 3), BELOW(2, N)), tg_segment_sum(x[0], x[1], 3),
       WITH_NUMBER("segments", 3))
SAMPLE(one_hot, INDICES | ONE_THREAD, (POSITIVE(N, 2)), tg_one_hot(x[0], 4, TG_FLOAT32), WITH_NUMBER("depth", 4))
SAMPLE(band_part, NUMBERS | ONE_THREAD, (ANY(N, 3, 4)), tg_band_part(x[0], 1, 0), WITH_NUMBER("lower", 1),
       WITH_NUMBER("upper", 0))
SAMPLE(strided_slice, ANYTHING, (ANY(5, 3, N)), tg_strided_slice(x[0], TG_DIMS(-1, 0), TG_DIMS(-9, 9), TG_DIMS(-1, 2)),
       WITH_DIMS("begin", -1, 0), WITH_DIMS("end", -9, 9), WITH_DIMS("strides", -1, 2))
SAMPLE(slice_update, ANYTHING, (ANY(N, 4), ANY(N, 2)), tg_slice_update(x[0], x[1], TG_DIMS(0, 1)),
       WITH_DIMS("begin", 0, 1))
SAMPLE(slice_update_at, NUMBERS, (ANY(N, 4), ANY(N, 2), ONE_BELOW(3)), tg_slice_update_at(x[0], x[1], x[2], 1),
       WITH_NUMBER("axis", 1))
SAMPLE(mirror_pad, ANYTHING, (ANY(2, N, 3)), tg_mirror_pad(x[0], TG_DIMS(1, 0, 2), TG_DIMS(0, 0, 4), TG_PAD_SYMMETRIC),
       WITH_DIMS("before", 1, 0, 2), WITH_DIMS("after", 0, 0, 4), WITH_TEXT("mode", "symmetric"))
SAMPLE(roll, ANYTHING | ONE_THREAD, (ANY(N, 3)), tg_roll(x[0], -4, -1), WITH_NUMBER("shift", -4))
SAMPLE(take_along_axis, ANYTHING, (ANY(N, 3), BELOW(3, N, 4)), tg_take_along_axis(x[0], x[1], -1), NONE)
SAMPLE(scatter_add, NUMBERS & ~BOOLS, (ANY(3, N), BELOW(3, 4, N), ANY(4, N)), tg_scatter_add(x[0], x[1], x[2], 0),
       WITH_NUMBER("axis", 0))
SAMPLE(diagonal, ANYTHING, (ANY(N, 2, 3)), tg_diagonal(x[0]), NONE)
SAMPLE(diagonal_matrix, NUMBERS, (ANY(N, 2)), tg_diagonal_matrix(x[0]), NONE)
