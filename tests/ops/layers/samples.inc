SAMPLE(batch_norm, FLOATS, (ANY(N, 3), ANY(3), POSITIVE(3), ANY(3), ANY(3)),
       tg_batch_norm(x[0], x[1], x[2], x[3], x[4], 0.001), NONE)
SAMPLE(layer_norm, FLOATS, (WIDE(N, 5), ANY(5), ANY(5)), tg_layer_norm(x[0], x[1], x[2], 1e-5), NONE)
SAMPLE(layer_norm, FLOATS, (ANY(N, 5)), tg_layer_norm(x[0], TG_NO_TENSOR, TG_NO_TENSOR, 0.5),
       WITH_NUMBER("epsilon", 0.5))
SAMPLE(rms_norm, FLOATS, (WIDE(N, 5), ANY(5)), tg_rms_norm(x[0], x[1], 1e-6), NONE)
SAMPLE(group_norm, FLOATS, (WIDE(N, 2, 4), ANY(4), ANY(4)), tg_group_norm(x[0], x[1], x[2], 2, 1e-5),
       WITH_NUMBER("groups", 2))
SAMPLE(attention, FLOATS, (ANY(N, 2, 2), ANY(3, 2), ANY(3, 4)), tg_attention(x[0], x[1], x[2], false), NONE)
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 3, 2), ANY(N, 3, 1)), tg_attention(x[0], x[1], x[2], true),
       WITH_NUMBER("causal", 1))
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 4, 2), ANY(N, 4, 2), ANY(3, 4)),
       tg_attention_with(x[0], x[1], x[2], x[3],
                         &(tg_attention_options){sizeof(tg_attention_options), 0.5, .offset = 1, .causal = true}),
       WITH_NUMBER("causal", 1), WITH_NUMBER("offset", 1), WITH_NUMBER("scale", 0.5))
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 2, 2), ANY(N, 2, 2), TRUTHS(N, 1, 2)),
       tg_attention_with(x[0], x[1], x[2], x[3], NULL), NONE)

SAMPLE(lstm, FLOATS, (ANY(N, 2, 1), SMALL(1, 8), SMALL(2, 8), SMALL(8)), tg_lstm(x[0], x[1], x[2], x[3]), NONE)
SAMPLE(lstm, FLOATS, (ANY(N, 3, 2), SMALL(2, 4), SMALL(1, 4), SMALL(4), ANY(N, 1), ANY(N, 1), BELOW(4, N)),
       tg_lstm_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], true, NULL, NULL), WITH_NUMBER("reverse", 1))
SAMPLE(gru, FLOATS, (ANY(N, 2, 1), SMALL(1, 6), SMALL(2, 6), SMALL(6), SMALL(6)),
       tg_gru(x[0], x[1], x[2], x[3], x[4]), NONE)
SAMPLE(gru, FLOATS, (ANY(N, 3, 2), SMALL(2, 3), SMALL(1, 3), SMALL(3), SMALL(3), ANY(N, 1), BELOW(4, N)),
       tg_gru_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], true, NULL), WITH_NUMBER("reverse", 1))

/* These labels are negative too, and do not sum to 1. */
LOSS(softmax_cross_entropy, TG_REDUCE_NONE, "none")
ALIGNED(softmax_cross_entropy, FLOATS, ANY, ANY)
SAMPLE(softmax_cross_entropy, FLOATS, (ANY(N, 3), BELOW(3, N)), tg_softmax_cross_entropy(x[0], x[1]), NONE)
SAMPLE(softmax_cross_entropy, FLOATS, (ANY(N, 3), BELOW(3, N)),
       tg_softmax_cross_entropy_with_options(
           x[0], x[1], &(tg_cross_entropy_options){sizeof(tg_cross_entropy_options), 0.25, 1, TG_REDUCE_NONE, true}),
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
