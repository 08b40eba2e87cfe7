/* These labels are negative too, and do not sum to 1. */
LOSS(softmax_cross_entropy, TG_REDUCE_NONE, "none")
ALIGNED(softmax_cross_entropy, FLOATS, ANY, ANY)
SAMPLE(softmax_cross_entropy, FLOATS, (ANY(N, 3), BELOW(3, N)), tg_softmax_cross_entropy(x[0], x[1]), NONE)
SAMPLE(softmax_cross_entropy, FLOATS, (ANY(N, 3), BELOW(3, N)),
       tg_softmax_cross_entropy_with_options(
           x[0], x[1], &(tg_cross_entropy_options){0.25, 1, TG_REDUCE_NONE, true}),
       WITH_NUMBER("label_smoothing", 0.25), WITH_NUMBER("ignore_label", 1), WITH_TEXT("reduction", "none"))
LOSS(sigmoid_cross_entropy, TG_REDUCE_NONE, "none")
ALIGNED(sigmoid_cross_entropy, FLOATS, ANY, ANY)
LOSS(mean_squared_error, TG_REDUCE_SUM, "sum")
ALIGNED(mean_squared_error, FLOATS, ANY, ANY)
LOSS(mean_absolute_error, TG_REDUCE_NONE, "none")
ALIGNED(mean_absolute_error, FLOATS, ANY, ANY)
SAMPLE(huber_loss, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_huber_loss(x[0], x[1], 1), NONE)
SAMPLE(huber_loss, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_huber_loss_with(x[0], x[1], 1.5, TG_REDUCE_NONE),
       WITH_NUMBER("delta", 1.5), WITH_TEXT("reduction", "none"))
