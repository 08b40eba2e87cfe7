SAMPLE(matmul, FLOATS | COMPLEX, (ANY(N, 3), ANY(3, 2)), tg_matmul(x[0], x[1]), NONE)
MATMUL(SMALL(N, 3), SMALL(N, 2), 1, 0)
MATMUL(ANY(N, 2, 3), ANY(4, 3), 0, 1)
MATMUL(ANY(N, 1, 3, 2), ANY(2, 1, 3), 1, 1)
MATMUL(ANY(3), ANY(N, 3, 2), 0, 0)
MATMUL(ANY(N, 2, 3), ANY(3), 0, 0)
MATMUL(SMALL(N), SMALL(N), 0, 0)
SAMPLE(dense, FLOATS, (ANY(N, 3), SMALL(3, 4), ANY(4)), tg_dense(x[0], x[1], x[2], "gelu"),
       WITH_TEXT("activation", "gelu"))
SAMPLE(dense, FLOATS, (ANY(N, 2, 3), SMALL(3, 2), ANY(2)),
       tg_dense_with(x[0], x[1], x[2], "elu", &(tg_attr)WITH_NUMBER("alpha", 0.5), 1),
       WITH_TEXT("activation", "elu"), WITH_NUMBER("alpha", 0.5))
SAMPLE(dense, FLOATS, (SMALL(N), SMALL(N, 2)), tg_dense(x[0], x[1], TG_NO_TENSOR, "identity"), NONE)
SAMPLE(einsum, FLOATS | COMPLEX, (SMALL(N, 2, 3), SMALL(3, 4), SMALL(4, 2)), tg_einsum("...ij,jk,ki->...k", x, 3),
       WITH_TEXT("equation", "...ij,jk,ki->...k"))
SAMPLE(einsum, FLOATS | COMPLEX, (SMALL(2, N, 2)), tg_einsum("iji", x, 1), WITH_TEXT("equation", "iji"))
