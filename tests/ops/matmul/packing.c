/* Weights that are packed ahead give the bits that they give as they are. */
#include "ops/matmul/packing.h"

#include <string.h>

#include "ops/images/convolve.h"
#include "ops/registry.h"
#include "tests/ops/naive.h"

static const struct op *op_named(const struct op *const *ops, const char *name)
{
    while (strcmp((*ops)->name, name) != 0) ops++;
    return *ops;
}

static struct packed_form form_for(const struct op *op, tg_tensor *const *xs, void *attrs, tg_tensor *y)
{
    const struct value *in[3] = {NULL};
    for (int i = 0; i < op->input_count; i++) in[i] = value_at(xs[i]);
    struct value out = *value_at(y);
    struct call call = {op, .in = in, .count = op->input_count, .attrs = attrs, .out = &out};
    struct packed_form form = tgi_packed_product(&call);
    return form.op ? form : tgi_packed_convolution(&call);
}

static const char *wrong_packing(const struct op *op, tg_tensor *x, tg_tensor *weights, tg_tensor *bias,
                                 void *attrs, bool gains)
{
    tg_tensor *xs[] = {x, weights, bias}, *y = tgi_run(op, xs, op->input_count, attrs);
    struct packed_form form = form_for(op, xs, attrs, y);
    if (!form.op || !gains) return form.op || gains ? "the wrong choice of whether to pack" : NULL;
    xs[1] = tgi_run(form.pack, &weights, 1, NULL);
    return wrong_copy(tgi_run(form.op, xs, op->input_count, attrs), y);
}

static const struct {
    int64_t m, n, k;
    bool gains;
    const char *why;
} sizes[] = {
    {3, 128, 70, true, "whole panels"},
    {13, 147, 300, true, "a last panel with part of a vector, in two blocks of depth"},
    {80, 336, 30, true, "two blocks of columns, and of rows"},
    {9, 513, 40, true, "threads share out the columns"},
    {200, 70, 130, true, "threads share out the rows"},
    {8, 80, 300, true, "a few rows, which a transposed b flips unless it is packed"},
    {16, 275, 64, true, "plain tiles in a small product, and an edge"},
    {150, 275, 40, true, "plain tiles in a tall one, and rows that are left"},
    {2, 128, 70, false, "a thin product"},
    {600, 128, 70, false, "many rows"},
    {9, 3, 70, false, "few columns"},
};

START_TEST(products_keep_their_bits)
{
    choose_threads(_i);
    int64_t m = sizes[_i / 2].m, n = sizes[_i / 2].n, k = sizes[_i / 2].k;
    for (int variant = 0; variant < 8; variant++) {
        tg_dtype dtype = variant & 4 ? TG_FLOAT64 : TG_FLOAT32;
        bool transposes[] = {variant & 1, variant & 2}, gains = sizes[_i / 2].gains && !transposes[0];
        tg_tensor *a = drawn_tensor(dtype, transposes[0] ? TG_DIMS(k, m) : TG_DIMS(m, k), -1, 1);
        tg_tensor *b = drawn_tensor(dtype, transposes[1] ? TG_DIMS(n, k) : TG_DIMS(k, n), -1, 1);
        ASSERT_FOR(wrong_packing(op_named(tgi_matmul_ops, "matmul"), a, b, NULL, transposes, gains),
                   "%s, variant %d", sizes[_i / 2].why, variant);
        if (variant % 4 == 0)
            ASSERT_FOR(wrong_packing(op_named(tgi_matmul_ops, "affine"), a, b,
                                     drawn_tensor(dtype, TG_DIMS(n), -1, 1), &(struct activation_use){0},
                                     gains),
                       "%s, with a bias", sizes[_i / 2].why);
    }
}
END_TEST

/* Their weights are packed only if they are transposed. */
START_TEST(small_products_keep_their_bits)
{
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    for (int64_t n = 64; n < 100; n++) {
        int64_t m = 3 + n % 7, k = 2 + n % 11;
        ASSERT_FOR(wrong_packing(op_named(tgi_matmul_ops, "matmul"), drawn_tensor(dtype, TG_DIMS(m, k), -1, 1),
                                 drawn_tensor(dtype, TG_DIMS(n, k), -1, 1), NULL, (bool[]){false, true}, true),
                   "%d columns", (int)n);
    }
}
END_TEST

START_TEST(convolutions_keep_their_bits)
{
    choose_threads(_i);
    struct convolution c = {.out_channels = 150, .groups = 1 + _i / 2};
    tg_dims shape = TG_DIMS(2, 7, 6, 34);
    ASSERT_OK(tgi_make_window(&c.window, &shape, (int64_t[]){3, 3},
                              &(struct window_attrs){.padding = TG_PADDING_SAME}, "test"));
    tg_tensor *x = drawn_tensor(TG_FLOAT32, shape, -1, 1),
              *bias = drawn_tensor(TG_FLOAT32, TG_DIMS(150), -1, 1);
    tg_tensor *filter = drawn_tensor(TG_FLOAT32, TG_DIMS(3, 3, 34 / c.groups, 150), -1, 1);
    ASSERT_NOTHING_WRONG(wrong_packing(&tgi_convolve_op, x, filter, bias, &c, c.groups == 1));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, products_keep_their_bits, 0, 2 * COUNT(sizes));
    tcase_add_loop_test(cases, small_products_keep_their_bits, 0, 2);
    tcase_add_loop_test(cases, convolutions_keep_their_bits, 0, 4);
}
