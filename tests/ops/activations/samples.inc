/* Activations that take more dtypes, or have parameters or a domain. */
UNARY(identity, FLOATS | CODES | INTEGERS, ANY)
UNARY(abs, FLOATS | CODES | INTEGERS | COMPLEX, ANY)
UNARY(square, FLOATS | CODES | INTEGERS | COMPLEX, ANY)
UNARY(sqrt, FLOATS | CODES | COMPLEX, POSITIVE)
UNARY(relu, FLOATS | CODES | INTEGERS, ANY)
UNARY(relu6, FLOATS | CODES | INTEGERS, WIDE)
SAMPLE(clip, FLOATS | CODES | INTEGERS, (WIDE(N, 3)), tg_clip(x[0], -3, 2), WITH_NUMBER("min", -3),
       WITH_NUMBER("max", 2))
SAMPLE(elu, FLOATS | CODES, (ANY(N, 3)), tg_elu_with(x[0], 0.7), WITH_NUMBER("alpha", 0.7))
SAMPLE(celu, FLOATS | CODES, (ANY(N, 3)), tg_celu(x[0], 0.7), WITH_NUMBER("alpha", 0.7))
SAMPLE(celu, FLOATS | CODES, (ANY(N, 3)), tg_celu(x[0], -1.5), WITH_NUMBER("alpha", -1.5))
SAMPLE(scaled_tanh, FLOATS | CODES, (ANY(N, 3)), tg_scaled_tanh(x[0], 1.7, -0.6), WITH_NUMBER("alpha", 1.7),
       WITH_NUMBER("beta", -0.6))

BINARY(prelu, FLOATS, ANY, ANY)
SAMPLE(glu, FLOATS, (ANY(4, N)), tg_glu(x[0], 0), WITH_NUMBER("axis", 0))
SAMPLE(softmax, FLOATS, (ANY(N, 5)), tg_softmax(x[0], -1), NONE)
SAMPLE(softmax, FLOATS, (ANY(2, 3, N)), tg_softmax_with(x[0], 1, 2.5), WITH_NUMBER("axis", 1),
       WITH_NUMBER("scale", 2.5))
SAMPLE(log_softmax, FLOATS, (ANY(N, 5)), tg_log_softmax(x[0], -1), NONE)
SAMPLE(log_softmax, FLOATS, (ANY(2, 3, N)), tg_log_softmax(x[0], 1), WITH_NUMBER("axis", 1))
SAMPLE(quantize, FLOATS | ONE_THREAD, (ANY(N, 3)), tg_quantize(x[0], TG_QINT8, 0.25, 3), WITH_TEXT("dtype", "qint8"),
       WITH_NUMBER("scale", 0.25), WITH_NUMBER("offset", 3))
UNARY(dequantize, CODES | ONE_THREAD, ANY)
