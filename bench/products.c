/* Matrix products, beside OpenBLAS and the cores' peak. */
#include <cblas.h>
#include <unistd.h>

#include "bench/bench.h"

struct product {
    int m, n, k;
    char form[4]; /* whether a and b are as they are (n) or transposed (t) */
    tg_dtype dtype;
    tg_tensor *a, *b, *c;
};

static void ours(void *context)
{
    const struct product *p = context;
    tg_matmul_with(p->a, p->b, p->form[0] == 't', p->form[1] == 't');
}

static void openblas(void *context)
{
    const struct product *p = context;
    enum CBLAS_TRANSPOSE a = p->form[0] == 't' ? CblasTrans : CblasNoTrans,
                         b = p->form[1] == 't' ? CblasTrans : CblasNoTrans;
    int a_stride = (int)tg_dim(p->a, 1), b_stride = (int)tg_dim(p->b, 1);
    if (p->dtype == TG_FLOAT32)
        cblas_sgemm(CblasRowMajor, a, b, p->m, p->n, p->k, 1, tg_data(p->a), a_stride, tg_data(p->b), b_stride,
                    0, tg_mutable_data(p->c), p->n);
    else
        cblas_dgemm(CblasRowMajor, a, b, p->m, p->n, p->k, 1, tg_data(p->a), a_stride, tg_data(p->b), b_stride,
                    0, tg_mutable_data(p->c), p->n);
}

void bench_products(void)
{
    static const struct product products[] = {
        {32, 16, 16, "nn", TG_FLOAT32},       {32, 64, 64, "nn", TG_FLOAT32},
        {33, 65, 63, "nn", TG_FLOAT32},       {1, 1024, 1024, "nn", TG_FLOAT32},
        {128, 256, 784, "nn", TG_FLOAT32},    {256, 1024, 1024, "nn", TG_FLOAT32},
        {256, 1024, 1024, "nt", TG_FLOAT32},  {1024, 1024, 256, "tn", TG_FLOAT32},
        {2048, 2048, 2048, "nn", TG_FLOAT32}, {32, 64, 64, "nn", TG_FLOAT64},
        {1024, 1024, 1024, "nn", TG_FLOAT64},
    };
    double peak = 0;
    for (int i = 0; i < COUNT(products); i++) {
        struct product p = products[i];
        char name[96];
        snprintf(name, sizeof name, "matmul/%s/%s/%dx%dx%d", tg_dtype_name(p.dtype), p.form, p.m, p.n, p.k);
        if (!is_wanted(name)) continue;
        if (peak == 0) peak = peak_flops() * tg_threads();
        p.a = random_tensor(p.dtype, p.form[0] == 't' ? TG_DIMS(p.k, p.m) : TG_DIMS(p.m, p.k), 1);
        p.b = random_tensor(p.dtype, p.form[1] == 't' ? TG_DIMS(p.n, p.k) : TG_DIMS(p.k, p.n), 1);
        p.c = tg_zeros(p.dtype, TG_DIMS(p.m, p.n));
        double operations = 2.0 * p.m * p.n * p.k, seconds = seconds_per_call(ours, &p),
               theirs = seconds_per_call(openblas, &p);
        print_row(name, seconds, "%.0f GFLOP/s; OpenBLAS %.0f; peak %.0f", operations / seconds * 1e-9,
                  operations / theirs * 1e-9, peak * 1e-9 * sizeof(float) / (double)tg_dtype_size(p.dtype));
        usleep(200000); /* until OpenBLAS's threads stop spinning */
    }
}
