SAMPLE(conv2d, FLOATS, (SMALL(N, 3, 3, 2), SMALL(2, 2, 2, 2), ANY(2)),
       tg_conv2d(x[0], x[1], x[2], TG_PADDING_SAME, "tanh"), WITH_TEXT("padding", "same"),
       WITH_TEXT("activation", "tanh"))
SAMPLE(conv2d, FLOATS, (SMALL(N, 4, 3, 1), SMALL(2, 2, 1, 2)),
       tg_conv2d_with(x[0], x[1], TG_NO_TENSOR, TG_DIMS(2, 1), TG_DIMS(1, 2), TG_DIMS(1, 0, 0, 1), "identity", NULL, 0),
       WITH_DIMS("strides", 2, 1), WITH_DIMS("dilations", 1, 2), WITH_DIMS("padding", 1, 0, 0, 1))
SAMPLE(depthwise_conv2d, FLOATS, (SMALL(N, 3, 3, 2), SMALL(2, 2, 2, 2)),
       tg_depthwise_conv2d(x[0], x[1], TG_DIMS(1, 2), TG_NO_DIMS, TG_PADDING_VALID), WITH_DIMS("strides", 1, 2))
SAMPLE(conv2d_transpose, FLOATS, (SMALL(N, 2, 2, 2), SMALL(3, 2, 1, 2)),
       tg_conv2d_transpose(x[0], x[1], TG_DIMS(n, 4, 3, 1), TG_DIMS(2, 2), TG_PADDING_SAME),
       WITH_DIMS("shape", N, 4, 3, 1), WITH_DIMS("strides", 2, 2), WITH_TEXT("padding", "same"))
SAMPLE(conv1d, FLOATS, (SMALL(N, 6, 2), SMALL(2, 2, 3)), tg_conv1d(x[0], x[1], 2, 3, TG_DIMS(1, 2)),
       WITH_NUMBER("stride", 2), WITH_NUMBER("dilation", 3), WITH_DIMS("padding", 1, 2))
SAMPLE(max_pool, FLOATS, (ANY(N, 4, 2, 2)), tg_max_pool(x[0], TG_DIMS(2, 2)), WITH_DIMS("window", 2, 2))
SAMPLE(max_pool, FLOATS, (ANY(N, 3, 3, 1)), tg_max_pool_with(x[0], TG_DIMS(2, 3), TG_DIMS(1, 2), TG_PADDING_SAME),
       WITH_DIMS("window", 2, 3), WITH_DIMS("strides", 1, 2), WITH_TEXT("padding", "same"))
SAMPLE(avg_pool, FLOATS, (ANY(N, 4, 2, 2)), tg_avg_pool(x[0], TG_DIMS(2, 2)), WITH_DIMS("window", 2, 2))
SAMPLE(avg_pool, FLOATS, (ANY(N, 3, 3, 1)), tg_avg_pool_with(x[0], TG_DIMS(2, 3), TG_DIMS(1, 2), TG_PADDING_SAME),
       WITH_DIMS("window", 2, 3), WITH_DIMS("strides", 1, 2), WITH_TEXT("padding", "same"))
