SAMPLE(attention, FLOATS, (ANY(N, 2, 2), ANY(3, 2), ANY(3, 4)), tg_attention(x[0], x[1], x[2], false), NONE)
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 3, 2), ANY(N, 3, 1)), tg_attention(x[0], x[1], x[2], true),
       WITH_NUMBER("causal", 1))
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 4, 2), ANY(N, 4, 2), ANY(3, 4)),
       tg_attention_with(x[0], x[1], x[2], x[3],
                         &(tg_attention_options){.scale = 0.5, .offset = 1, .causal = true}),
       WITH_NUMBER("causal", 1), WITH_NUMBER("offset", 1), WITH_NUMBER("scale", 0.5))
SAMPLE(attention, FLOATS, (ANY(N, 3, 2), ANY(N, 2, 2), ANY(N, 2, 2), TRUTHS(N, 1, 2)),
       tg_attention_with(x[0], x[1], x[2], x[3], NULL), NONE)
