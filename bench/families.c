/* The families of ops beyond a plain network's: each op forward, and with its gradients. */
#include "bench/op_case.h"

#define IMAGES(...) IN_ROLE("images", __VA_ARGS__)
#define FILTER(...) IN_ROLE("filter", __VA_ARGS__)
#define SIGNAL(...) OF(TG_COMPLEX64, __VA_ARGS__)

static void measure_family(const char *name, const struct op_case *cases, int count)
{
    for (int i = 0; i < count; i++)
        measure_op(&(struct op_group){name, .has_twins = true, .has_gradients = true}, &cases[i]);
}

static void bench_images(void)
{
    const struct operand images = IMAGES(8, 32, 32, 32), volumes = IMAGES(4, 16, 16, 16, 16);
    const tg_attr same = tg_text_attr("padding", "same"), doubled = tg_dims_attr("size", TG_DIMS(64, 64));
    const tg_attr cube = tg_dims_attr("window", TG_DIMS(2, 2, 2)), block = tg_dims_attr("block", TG_DIMS(2, 2));
    const struct op_case cases[] = {
        {"conv2d", "4_groups", {images, FILTER(3, 3, 8, 64)}, {same, tg_number_attr("groups", 4)}},
        {"depthwise_conv2d", "3x3", {images, IN_ROLE("depthwise", 3, 3, 32, 1)}, {same}},
        {"conv2d_transpose",
         "doubled",
         {images, FILTER(2, 2, 16, 32)},
         {tg_dims_attr("shape", TG_DIMS(8, 64, 64, 16)), tg_dims_attr("strides", TG_DIMS(2, 2))}},
        {"conv3d", "3x3x3", {volumes, FILTER(3, 3, 3, 16, 16)}, {same}},
        {"max_pool3d", "2x2x2", {volumes}, {cube}},
        {"avg_pool3d", "2x2x2", {volumes}, {cube}},
        {"resize", "bilinear", {images}, {doubled, tg_text_attr("method", "bilinear")}},
        {"resize", "nearest", {images}, {doubled, tg_text_attr("method", "nearest")}},
        {"lrn", "radius_2", {images}, {tg_number_attr("radius", 2), tg_number_attr("beta", 0.75)}},
        {"dilation2d", "3x3", {ANY(8, 32, 32, 32), ANY(3, 3, 32)}},
        {"space_to_batch", "2x2", {ANY(8, 32, 32, 32)}, {block}},
        {"batch_to_space", "2x2", {ANY(8, 32, 32, 32)}, {block}},
    };
    measure_family("images", cases, COUNT(cases));
}

static void bench_indexing(void)
{
    const struct operand square = ANY(512, 512), picks = BELOW(512, 512, 128);
    const tg_dims border = TG_DIMS(0, 3, 3);
    const struct op_case cases[] = {
        {"take_along_axis", "512x128", {square, picks}},
        {"scatter_add", "512x128", {square, picks, ANY(512, 128)}},
        {"strided_slice",
         "every_other",
         {square},
         {tg_dims_attr("begin", TG_DIMS(0, 1)), tg_dims_attr("end", TG_DIMS(512, 512)),
          tg_dims_attr("strides", TG_DIMS(2, 2))}},
        {"slice_update", "64_rows", {square, ANY(64, 512)}, {tg_dims_attr("begin", TG_DIMS(100))}},
        {"mirror_pad",
         "16x128x128",
         {ANY(16, 128, 128)},
         {tg_dims_attr("before", border), tg_dims_attr("after", border)}},
        {"roll", "512x512", {square}, {tg_number_attr("shift", 100)}},
        {"sort", "128x512", {ANY(128, 512)}},
        {"diagonal", "64x64x64", {ANY(64, 64, 64)}},
        {"diagonal_matrix", "64x64", {ANY(64, 64)}},
    };
    measure_family("indexing", cases, COUNT(cases));
}

static void bench_math(void)
{
    const struct operand square = ANY(256, 256), positive = BETWEEN(0.1, 20, 256, 256);
    const tg_attr rows = tg_dims_attr("axes", TG_DIMS(1));
    const struct op_case cases[] = {
        {"log2", "65536", {positive}},      {"log10", "65536", {positive}},
        {"erfc", "65536", {square}},        {"lgamma", "65536", {positive}},
        {"digamma", "65536", {positive}},   {"logaddexp", "65536", {square, square}},
        {"norm", "rows", {square}, {rows}}, {"deviation", "rows", {square}, {rows}},
    };
    measure_family("math", cases, COUNT(cases));
}

/* These three multiply their results out, so that each has a part in the gradient. */
static tg_tensor *qr(tg_tensor *a)
{
    tg_tensor *q = NULL, *r = NULL;
    tg_qr(a, &q, &r);
    return tg_matmul(q, r);
}

static tg_tensor *eigh(tg_tensor *a)
{
    tg_tensor *values = NULL, *vectors = NULL;
    tg_eigh(a, &values, &vectors);
    return tg_mul(vectors, tg_expand_dims(values, -2));
}

static tg_tensor *svd(tg_tensor *a)
{
    tg_tensor *u = NULL, *s = NULL, *vt = NULL;
    tg_svd(a, &u, &s, &vt);
    return tg_matmul(tg_mul(u, tg_expand_dims(s, -2)), vt);
}

static void bench_linear_algebra(void)
{
    const struct operand small = DEFINITE(8, 8), medium = DEFINITE(100, 100), large = DEFINITE(1000, 1000);
    const struct operand batch = DEFINITE(10000, 3, 3), few = DEFINITE(1000, 3, 3);
    const struct op_case cases[] = {
        {"einsum",
         "scores",
         {ANY(4, 128, 8, 32), ANY(4, 128, 8, 32)},
         {tg_text_attr("equation", "bqhd,bkhd->bhqk")}},
        {"einsum",
         "bilinear",
         {ANY(256, 32), ANY(32, 32, 32), ANY(256, 32)},
         {tg_text_attr("equation", "bi,oij,bj->bo")}},
        {"cholesky", "8", {small}},
        {"cholesky", "100", {medium}},
        {"cholesky", "1000", {large}},
        {"cholesky", "10000x3x3", {batch}},
        {"solve", "8", {small, ANY(8, 1)}},
        {"solve", "100", {medium, ANY(100, 1)}},
        {"solve", "1000", {large, ANY(1000, 1)}},
        {"solve", "10000x3x3", {batch, ANY(10000, 3, 1)}},
        {"triangular_solve", "10000x3x3", {batch, ANY(10000, 3, 1)}},
        {"triangular_solve", "1000", {large, ANY(1000, 1)}},
        {"triangular_solve", "1000_by_100", {large, ANY(1000, 100)}},
        {"inverse", "100", {medium}},
        {"det", "10000x3x3", {batch}},
        {"log_abs_det", "100", {medium}},
        {"eigenvalues", "100", {medium}},
        {"singular_values", "100", {medium}},
        {"qr", "300x100", {ANY(300, 100)}, .function = qr},
        {"qr", "1000x3x3", {few}, .function = qr},
        {"eigh", "200", {DEFINITE(200, 200)}, .function = eigh},
        {"eigh", "1000x3x3", {few}, .function = eigh},
        {"svd", "300x100", {ANY(300, 100)}, .function = svd},
        {"svd", "1000x3x3", {few}, .function = svd},
    };
    measure_family("linear_algebra", cases, COUNT(cases));
}

static void bench_fourier(void)
{
    const struct op_case cases[] = {
        {"fft", "1000", {SIGNAL(1000)}},
        {"fft", "1009", {SIGNAL(1009)}},
        {"fft", "4096", {SIGNAL(4096)}},
        {"fft", "1048576", {SIGNAL(1 << 20)}},
        {"fft", "4096/complex128", {OF(TG_COMPLEX128, 4096)}},
        {"fft", "64x1009", {SIGNAL(64, 1009)}},
        {"fft", "1024x64", {SIGNAL(1024, 64)}},
        {"ifft", "256x256/columns", {SIGNAL(256, 256)}, {tg_number_attr("axis", 0)}},
        {"rfft", "4096", {ANY(4096)}},
        {"rfft", "256x400", {ANY(256, 400)}},
        {"irfft", "256x257", {SIGNAL(256, 257)}},
    };
    measure_family("fourier", cases, COUNT(cases));
}

void bench_families(void)
{
    bench_images();
    bench_indexing();
    bench_math();
    bench_linear_algebra();
    bench_fourier();
}
