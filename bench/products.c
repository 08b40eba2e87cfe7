/* Matrix products, beside the cores' peak. */
#include <math.h>

#include "bench/op_case.h"

static void print_rate(const struct row *row, double seconds)
{
    static double peak;
    peak = fmax(peak, peak_flops() * tg_threads());
    tg_tensor *a = row->tensors->at[0], *b = row->tensors->at[1];
    bool transposes_b = row->attrs[1].as.number != 0;
    double rate = 2 * (double)tg_size(a) * (double)tg_dim(b, transposes_b ? 0 : 1) / seconds;
    printf("%.0f GFLOP/s of %.0f", rate * 1e-9,
           peak * 1e-9 * sizeof(float) / (double)tg_dtype_size(tg_dtype_of(a)));
}

void bench_products(void)
{
    static const struct product {
        int m, n, k;
        char form[4]; /* whether a and b are as they are (n) or transposed (t) */
        tg_dtype dtype;
    } products[] = {
        {32, 16, 16, "nn", TG_FLOAT32},       {32, 64, 64, "nn", TG_FLOAT32},
        {33, 65, 63, "nn", TG_FLOAT32},       {1, 1024, 1024, "nn", TG_FLOAT32},
        {128, 256, 784, "nn", TG_FLOAT32},    {256, 1024, 1024, "nn", TG_FLOAT32},
        {256, 1024, 1024, "nt", TG_FLOAT32},  {1024, 1024, 256, "tn", TG_FLOAT32},
        {2048, 2048, 2048, "nn", TG_FLOAT32}, {32, 64, 64, "nn", TG_FLOAT64},
        {1024, 1024, 1024, "nn", TG_FLOAT64},
    };
    for (int i = 0; i < COUNT(products); i++) {
        struct product p = products[i];
        bool ta = p.form[0] == 't', tb = p.form[1] == 't';
        char label[NAME_SIZE];
        snprintf(label, sizeof label, "%s/%s/%dx%dx%d", tg_dtype_name(p.dtype), p.form, p.m, p.n, p.k);
        measure_op(&(struct op_group){"products", .has_twins = true, .print_note = print_rate},
                   &(struct op_case){"matmul",
                                     label,
                                     {OF(p.dtype, ta ? p.k : p.m, ta ? p.m : p.k),
                                      OF(p.dtype, tb ? p.n : p.k, tb ? p.k : p.n)},
                                     {tg_number_attr("transpose_a", ta), tg_number_attr("transpose_b", tb)}});
    }
}
