/* SAMPLE(op, dtypes, (inputs), the typed call on x and n, attributes...). samples.c includes this twice. */
#include "tests/ops/operands.h"

/* clang-format off */
#define NONE {0}

#define UNARY(op, dtypes, range) SAMPLE(op, dtypes, (range(N, 3)), tg_##op(x[0]), NONE)
#define BINARY(op, dtypes, a, b) SAMPLE(op, dtypes, (a(N, 1, 3), b(2, 1)), tg_##op(x[0], x[1]), NONE)
#define ALIGNED(op, dtypes, a, b) SAMPLE(op, dtypes, (a(N, 3), b(N, 3)), tg_##op(x[0], x[1]), NONE)
#define REDUCTION(op, dtypes) \
    SAMPLE(op, dtypes, (ANY(2, N, 3)), tg_##op(x[0], TG_DIMS(0, -1)), WITH_DIMS("axes", 0, -1))
#define KEEPING(op, dtypes) \
    SAMPLE(op, dtypes, (ANY(N, 4)), tg_##op##_with(x[0], TG_DIMS(1), true), WITH_DIMS("axes", 1), \
           WITH_NUMBER("keep_dims", 1))
#define SCAN(op, exclusive, reverse) \
    SAMPLE(op, ORDERED, (ANY(4, N)), tg_##op##_with(x[0], 0, exclusive, reverse), \
           WITH_NUMBER("exclusive", exclusive), WITH_NUMBER("reverse", reverse))
#define MATMUL(a, b, transpose_a, transpose_b) \
    SAMPLE(matmul, FLOATS | COMPLEX, (a, b), tg_matmul_with(x[0], x[1], transpose_a, transpose_b), \
           WITH_NUMBER("transpose_a", transpose_a), WITH_NUMBER("transpose_b", transpose_b))
#define LOSS(op, reduction, name) \
    SAMPLE(op, FLOATS, (ANY(N, 3), ANY(N, 3)), tg_##op##_with(x[0], x[1], reduction), WITH_TEXT("reduction", name))

#define FAMILY activations_
#include "tests/ops/activations/samples.inc"
#undef FAMILY
#define FAMILY elementwise_
#include "tests/ops/elementwise/samples.inc"
#undef FAMILY
#define FAMILY reductions_
#include "tests/ops/reductions/samples.inc"
#undef FAMILY
#define FAMILY shapes_
#include "tests/ops/shapes/samples.inc"
#undef FAMILY
#define FAMILY matmul_
#include "tests/ops/matmul/samples.inc"
#undef FAMILY
#define FAMILY linear_algebra_
#include "tests/ops/linear_algebra/samples.inc"
#undef FAMILY
#define FAMILY fourier_
#include "tests/ops/fourier/samples.inc"
#undef FAMILY
#define FAMILY images_
#include "tests/ops/images/samples.inc"
#undef FAMILY
#define FAMILY normalization_
#include "tests/ops/normalization/samples.inc"
#undef FAMILY
#define FAMILY attention_
#include "tests/ops/attention/samples.inc"
#undef FAMILY
#define FAMILY recurrent_
#include "tests/ops/recurrent/samples.inc"
#undef FAMILY
#define FAMILY losses_
#include "tests/ops/losses/samples.inc"
#undef FAMILY
/* clang-format on */
