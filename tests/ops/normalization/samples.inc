SAMPLE(batch_norm, FLOATS, (ANY(N, 3), ANY(3), POSITIVE(3), ANY(3), ANY(3)),
       tg_batch_norm(x[0], x[1], x[2], x[3], x[4], 0.001), NONE)
SAMPLE(layer_norm, FLOATS, (WIDE(N, 5), ANY(5), ANY(5)), tg_layer_norm(x[0], x[1], x[2], 1e-5), NONE)
SAMPLE(layer_norm, FLOATS, (ANY(N, 5)), tg_layer_norm(x[0], TG_NO_TENSOR, TG_NO_TENSOR, 0.5),
       WITH_NUMBER("epsilon", 0.5))
SAMPLE(rms_norm, FLOATS, (WIDE(N, 5), ANY(5)), tg_rms_norm(x[0], x[1], 1e-6), NONE)
SAMPLE(group_norm, FLOATS, (WIDE(N, 2, 4), ANY(4), ANY(4)), tg_group_norm(x[0], x[1], x[2], 2, 1e-5),
       WITH_NUMBER("groups", 2))
