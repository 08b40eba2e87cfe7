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
SAMPLE(conv, FLOATS, (SMALL(N, 4, 4), SMALL(2, 2, 4), ANY(4)),
       tg_conv(x[0], x[1], x[2], &(tg_conv_options){.activation = "tanh", .groups = 2}),
       WITH_TEXT("activation", "tanh"), WITH_NUMBER("groups", 2))
SAMPLE(conv3d, FLOATS, (SMALL(N, 2, 2, 2, 1), SMALL(2, 1, 2, 1, 2), ANY(2)),
       tg_conv3d(x[0], x[1], x[2], TG_PADDING_SAME, "identity"), WITH_TEXT("padding", "same"))
SAMPLE(conv_transpose, FLOATS, (SMALL(N, 2, 2, 2), SMALL(2, 2, 1, 2), ANY(1)),
       tg_conv_transpose(x[0], x[1], x[2],
                         &(tg_conv_options){TG_DIMS(2, 1), .activation = "tanh"}),
       WITH_DIMS("strides", 2, 1), WITH_TEXT("activation", "tanh"))
SAMPLE(depthwise_conv2d, FLOATS, (SMALL(N, 3, 3, 2), SMALL(2, 2, 2, 1), ANY(2)),
       tg_depthwise_conv2d_with(x[0], x[1], x[2], &(tg_conv_options){.activation = "tanh"}),
       WITH_TEXT("activation", "tanh"))
SAMPLE(max_pool3d, FLOATS, (ANY(N, 3, 2, 2, 1)), tg_max_pool3d(x[0], TG_DIMS(2, 1, 2), TG_NO_DIMS, TG_PADDING_SAME),
       WITH_DIMS("window", 2, 1, 2), WITH_TEXT("padding", "same"))
SAMPLE(avg_pool3d, FLOATS, (ANY(N, 3, 2, 2, 1)), tg_avg_pool3d(x[0], TG_DIMS(2, 2, 1), TG_DIMS(1, 1, 1), TG_PADDING_VALID),
       WITH_DIMS("window", 2, 2, 1), WITH_DIMS("strides", 1, 1, 1))
SAMPLE(resize, FLOATS, (ANY(N, 2, 3, 2)), tg_resize(x[0], TG_DIMS(3, 2)), WITH_DIMS("size", 3, 2))
SAMPLE(resize, FLOATS, (ANY(N, 2, 3, 1)), tg_resize_with(x[0], TG_DIMS(4, 2), TG_RESIZE_NEAREST, true),
       WITH_DIMS("size", 4, 2), WITH_TEXT("method", "nearest"), WITH_NUMBER("align_corners", 1))
SAMPLE(lrn, FLOATS, (ANY(N, 1, 2, 4)), tg_lrn(x[0], 1, 2, 0.5, 0.75), WITH_NUMBER("radius", 1), WITH_NUMBER("bias", 2),
       WITH_NUMBER("alpha", 0.5), WITH_NUMBER("beta", 0.75))
SAMPLE(dilation2d, FLOATS, (ANY(N, 3, 2, 2), ANY(2, 2, 2)), tg_dilation2d(x[0], x[1], TG_DIMS(2, 1), TG_NO_DIMS, TG_PADDING_SAME),
       WITH_DIMS("strides", 2, 1), WITH_TEXT("padding", "same"))
SAMPLE(space_to_batch, ANYTHING, (ANY(N, 2, 4, 2)), tg_space_to_batch(x[0], TG_DIMS(2, 2)), WITH_DIMS("block", 2, 2))
SAMPLE(batch_to_space, ANYTHING, (ANY(4, N, 2, 2)), tg_batch_to_space(x[0], TG_DIMS(2, 1)), WITH_DIMS("block", 2, 1))
