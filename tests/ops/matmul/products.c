/* matmul and dense against three loops. */
#include <math.h>
#include <string.h>

#include "ops/matmul/gemm.h"
#include "tests/ops/naive.h"

static const struct size {
    int64_t m, n, k;
    const char *why;
} sizes[] = {
    {47, 33, 5, "one block of rows, less one"},
    {49, 65, 7, "a last block of rows too short for a tile"},
    {103, 17, 3, "several blocks of rows"},
    {700, 19, 4, "blocks that are taller because their rows are short"},
    {13, 35, 257, "two blocks of depth, and b packed"},
    {8, 20, 520, "three blocks of depth"},
    {7, 259, 9, "two blocks of columns"},
    {9, 530, 40, "threads share out the columns"},
    {301, 40, 30, "threads share out the rows"},
    {70, 150, 131, "a transposed a is packed"},
    {56, 144, 260, "the same, with rows left for tiles of 4"},
    {1, 7, 4500, "dot products, in several blocks"},
    {2, 131, 70, "a few rows, as scaled rows of b"},
    {261, 1, 37, "one column, as scaled rows of a transposed a"},
    {30, 2, 67, "a few columns, as dot products"},
    {600, 3, 3, "a few short rows, which take the lanes in turn"},
    {70, 4, 300, "the same, in two blocks of depth"},
    {131, 13, 100, "fewer columns than lanes, which a transposed a flips"},
    {9, 64, 290, "a transposed a against one panel, in shallow blocks"},
    {150, 64, 140, "a transposed a that is packed for one panel"},
    {20, 272, 40, "a spread-out b that is read in place"},
    {24, 257, 40, "a column that is too little for a thread"},
    {21, 3, 600, "a few columns of a transposed a, in three parts"},
    {15, 300, 270, "a few rows, which a transposed b flips, in two blocks each way"},
    {800, 35, 20, "each thread has several parts of the rows"},
    {2, 2, 0, "a sum of nothing"},
    {300, 1, 0, "the same, in one column"},
};

/* Adds a b to c. Bit 0 of transposes is for a, and bit 1 for b. */
static double *naive_product(const double *a, const double *b, struct size s, int transposes, double *c)
{
    for (int64_t i = 0; i < s.m; i++)
        for (int64_t j = 0; j < s.n; j++)
            for (int64_t p = 0; p < s.k; p++)
                c[i * s.n + j] += a[transposes & 1 ? p * s.m + i : i * s.k + p] *
                                  b[transposes & 2 ? j * s.k + p : p * s.n + j];
    return c;
}

static tg_dims batch_of(tg_dims batch, int64_t rows, int64_t columns, bool is_transposed)
{
    batch.at[batch.count++] = is_transposed ? columns : rows;
    batch.at[batch.count++] = is_transposed ? rows : columns;
    return batch;
}

static tg_tensor *naive_batches(tg_tensor *a, tg_tensor *b, tg_dims batch, struct size s, int transposes)
{
    tg_dims a_batch = tg_shape(a), b_batch = tg_shape(b);
    a_batch.count -= 2;
    b_batch.count -= 2;
    const double *as = elements_of(a), *bs = elements_of(b);
    double *c = zeroed_doubles(size_of(batch) * s.m * s.n);
    for (int64_t i = 0; i < size_of(batch); i++)
        naive_product(as + index_of(position_of(i, batch), a_batch) * s.m * s.k,
                      bs + index_of(position_of(i, batch), b_batch) * s.k * s.n, s, transposes,
                      c + i * s.m * s.n);
    return tg_from_doubles(batch_of(batch, s.m, s.n, false), c);
}

static const char *wrong_product(tg_dtype dtype, tg_dims a_batch, tg_dims b_batch, tg_dims batch, struct size s,
                                 int transposes)
{
    tg_tensor *a = drawn_wholes(dtype, batch_of(a_batch, s.m, s.k, transposes & 1));
    tg_tensor *b = drawn_wholes(dtype, batch_of(b_batch, s.k, s.n, transposes & 2));
    tg_tensor *expected = naive_batches(tg_real(a), tg_real(b), batch, s, transposes);
    if (dtype == TG_COMPLEX64 || dtype == TG_COMPLEX128)
        expected = tg_complex(tg_sub(expected, naive_batches(tg_imag(a), tg_imag(b), batch, s, transposes)),
                              tg_add(naive_batches(tg_real(a), tg_imag(b), batch, s, transposes),
                                     naive_batches(tg_imag(a), tg_real(b), batch, s, transposes)));
    return wrong_copy(tg_matmul_with(a, b, transposes & 1, transposes & 2), tg_cast(expected, dtype));
}

static const char *wrong_matrices(tg_dtype dtype, struct size s, int transposes)
{
    tg_scope_begin();
    const char *wrong = wrong_product(dtype, TG_NO_DIMS, TG_NO_DIMS, TG_NO_DIMS, s, transposes);
    tg_scope_end();
    return wrong;
}

START_TEST(matmul_holds_at_every_tile_edge)
{
    tg_dtype dtype = _i & 4 ? TG_FLOAT64 : TG_FLOAT32;
    for (int m = 1; m <= 14; m++)
        for (int n = 1; n <= 67; n += n < 18 ? 1 : 7)
            ASSERT_FOR(wrong_matrices(dtype, (struct size){m, n, 1 + (m + n) % 9}, _i % 4), "%d by %d", m, n);
}
END_TEST

/* Bit 2 of the variant adds to c, bit 3 adds a bias, and bit 4 is for float64. */
static const char *wrong_sum(struct size s, int variant)
{
    tg_scope_begin();
    tg_dtype dtype = variant & 16 ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *a = drawn_wholes(dtype, TG_DIMS(s.m * s.k)), *b = drawn_wholes(dtype, TG_DIMS(s.k * s.n)),
              *c = drawn_wholes(dtype, TG_DIMS(s.m * s.n)), *bias = drawn_wholes(dtype, TG_DIMS(s.n));
    const double *old = elements_of(c), *biases = elements_of(bias);
    double *expected = naive_product(elements_of(a), elements_of(b), s, variant, zeroed_doubles(s.m * s.n));
    for (int64_t i = 0; i < s.m * s.n; i++)
        expected[i] += variant & 4 ? old[i] : variant & 8 ? biases[i % s.n] : 0;
    ASSERT_OK(tgi_multiply(
        &(struct product){dtype, s.m, s.n, s.k, row_major(tg_data(a), variant & 1 ? s.m : s.k, variant & 1),
                          row_major(tg_data(b), variant & 2 ? s.k : s.n, variant & 2), tg_mutable_data(c), s.n,
                          variant & 4, variant & 8 ? tg_data(bias) : NULL},
        "test"));
    const char *wrong = wrong_values(c, expected, s.m * s.n, 0, 0);
    tg_scope_end();
    return wrong;
}

/* Tall and shallow; small; short and deep; and the transpose of that. */
static const struct size plain_sizes[] = {{72, 64, 61}, {140, 272, 5}, {32, 64, 13},  {16, 272, 127},
                                          {68, 64, 65}, {76, 16, 256}, {264, 68, 300}};

START_TEST(plain_tiles_hold_at_every_edge)
{
    choose_threads(_i / 12);
    for (int i = 0; i < COUNT(plain_sizes); i++)
        for (int64_t more = 0; more <= 4; more++) {
            struct size s = plain_sizes[i];
            s.m += more, s.n += more * more, s.k += more;
            ASSERT_FOR(wrong_sum(s, _i % 12), "%d by %d by %d", (int)s.m, (int)s.n, (int)s.k);
        }
}
END_TEST

START_TEST(narrow_and_flat_products_hold_at_every_vector_edge)
{
    int variant = _i % 12 + _i / 12 * 16;
    for (int few = 1; few <= 5; few++)
        for (int many = 1; many <= 131; many += many < 50 ? 1 : 9) {
            int k = 1 + (7 * many + few) % 37;
            ASSERT_FOR(wrong_sum((struct size){many, few, k}, variant), "%d by %d", many, few);
            ASSERT_FOR(wrong_sum((struct size){few, many, k}, variant), "%d by %d", few, many);
            ASSERT_FOR(wrong_sum((struct size){k, many, few}, variant), "%d by %d, and shallow", k, many);
        }
}
END_TEST

START_TEST(matmul_holds_at_every_block_edge)
{
    choose_threads(_i);
    for (int variant = 0; variant < 8; variant++)
        ASSERT_FOR(wrong_matrices(variant & 4 ? TG_FLOAT64 : TG_FLOAT32, sizes[_i / 2], variant % 4),
                   "%s, variant %d", sizes[_i / 2].why, variant);
}
END_TEST

static const char *wrong_random_batch(void)
{
    tg_dims batch = drawn_shape(0, 40), narrow = drawn_narrowing(batch);
    struct size s = {0};
    s.m = draw_below(20);
    s.n = draw_below(20);
    s.k = draw_below(4) ? draw_below(40) : draw_below(2);
    tg_dtype dtype = (tg_dtype)(TG_FLOAT32 + draw_below(6));
    int64_t variant = draw_below(8);
    return wrong_product(dtype, variant & 4 ? batch : narrow, variant & 4 ? narrow : batch, batch, s,
                         (int)variant % 4);
}

START_TEST(batches_broadcast_in_every_dtype) { run_seeds(_i, 100, wrong_random_batch); }
END_TEST

START_TEST(a_vector_is_a_row_on_the_left_and_a_column_on_the_right)
{
    tg_tensor *v = TG_VECTOR(1, 10), *matrix = TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 1, 2, 3, 4);
    ASSERT_COPY(tg_matmul(v, matrix), TG_VECTOR(31, 42));
    ASSERT_COPY(tg_matmul(matrix, v), TG_VECTOR(21, 43));
    ASSERT_COPY(tg_matmul(v, v), tg_scalar(101));
    ASSERT_COPY(tg_matmul_with(v, v, true, true), tg_scalar(101));
}
END_TEST

START_TEST(dense_adds_its_bias_and_activates_exactly_once)
{
    struct size s = sizes[_i / 2];
    choose_threads(_i);
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_FLOAT64; dtype++) {
        tg_tensor *x = drawn_wholes(dtype, TG_DIMS(s.m, s.k)),
                  *weights = drawn_wholes(dtype, TG_DIMS(s.k, s.n));
        tg_tensor *bias = drawn_wholes(dtype, TG_DIMS(s.n));
        const double *biases = elements_of(bias);
        double *y = naive_product(elements_of(x), elements_of(weights), s, 0, zeroed_doubles(s.m * s.n));
        for (int64_t i = 0; i < s.m * s.n; i++)
            y[i] = fmax(y[i] + biases[i % s.n], (y[i] + biases[i % s.n]) / 4);
        tg_attr alpha = tg_number_attr("alpha", 0.25);
        ASSERT_FOR(wrong_values(tg_dense_with(x, weights, bias, "leaky_relu", &alpha, 1), y, s.m * s.n, 0, 0),
                   "%s", s.why);
    }
}
END_TEST

START_TEST(dense_takes_every_activation)
{
    tg_tensor *x = drawn_wholes(TG_FLOAT32, TG_DIMS(2, 3, 4)),
              *weights = drawn_wholes(TG_FLOAT32, TG_DIMS(4, 5));
    tg_attr bounds[] = {WITH_NUMBER("min", -3), WITH_NUMBER("max", 2)};
    for (int i = 0; i < tg_op_count(); i++) {
        const char *op = tg_op_name(i);
        int count = strcmp(op, "clip") == 0 ? COUNT(bounds) : 0;
        if (tg_is_activation(op))
            ASSERT_FOR(wrong_copy(tg_dense_with(x, weights, TG_NO_TENSOR, op, bounds, count),
                                  tg_activate_with(tg_matmul(x, weights), op, bounds, count)),
                       "%s", op);
    }
}
END_TEST

/* (a b) v is a (b v), which takes only thin products. */
START_TEST(the_largest_products_are_right)
{
    tg_dtype dtype = _i ? TG_FLOAT64 : TG_FLOAT32;
    tg_tensor *a = drawn_tensor(dtype, _i ? TG_DIMS(1025, 1024) : TG_DIMS(1024, 1025), -1, 1);
    tg_tensor *b = drawn_tensor(dtype, _i ? TG_DIMS(1025, 1026) : TG_DIMS(1026, 1025), -1, 1);
    tg_tensor *v = drawn_tensor(dtype, TG_DIMS(1026), -1, 1);
    tg_tensor *expected = tg_matmul_with(a, tg_matmul_with(b, v, !_i, false), _i, false);
    ASSERT_NOTHING_WRONG(
        wrong_tensor(tg_matmul(tg_matmul_with(a, b, _i, !_i), v), expected, 0, _i ? 1e-10 : 1e-2));
}
END_TEST

/* Each use of the weights adds x' dy, and with ones for dy that is the sum of x's rows in every column. */
START_TEST(weights_that_are_used_many_times_sum_their_gradients)
{
    draw_from_seed((uint64_t)_i);
    int64_t rows = 1 + draw_below(40), in = _i % 2 ? 1 + draw_below(70) : 33,
            out = _i % 3 ? 1 + draw_below(70) : 2;
    tg_tensor *w = drawn_tensor(TG_FLOAT64, TG_DIMS(in, out), -1, 1),
              *x = drawn_tensor(TG_FLOAT64, TG_DIMS(2, rows + _i, in), -1, 1);
    tg_tape_begin();
    tg_tensor *turned = tg_swap_axes(w, 0, 1),
              *first = tg_reshape(tg_slice(x, TG_NO_DIMS, TG_DIMS(1, 1)), TG_DIMS(in));
    tg_tensor *y = tg_add(tg_matmul(x, w), tg_dense(x, w, TG_NO_TENSOR, "identity"));
    for (int i = 0; i < 2; i++) y = tg_add(y, tg_matmul_with(x, turned, false, true));
    y = tg_add(tg_sum(tg_matmul(first, w), TG_ALL_AXES),
               tg_add(tg_sum(y, TG_ALL_AXES), tg_sum(w, TG_ALL_AXES)));
    tg_tensor *gradient = backward_by(y, w),
              *column = tg_shift(tg_add(tg_scale(tg_sum(x, TG_DIMS(0, 1)), 4), first), 1);
    ASSERT_NOTHING_WRONG(
        wrong_tensor(gradient, tg_broadcast_to(tg_expand_dims(column, 1), TG_DIMS(in, out)), 1e-12, 1e-12));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, weights_that_are_used_many_times_sum_their_gradients, 0, 12);
    /* Elsewhere they would only be slow. */
    if (strncmp(tg_target(), "avx", 3) == 0) tcase_add_loop_test(cases, the_largest_products_are_right, 0, 2);
    tcase_add_loop_test(cases, matmul_holds_at_every_tile_edge, 0, 8);
    tcase_add_loop_test(cases, plain_tiles_hold_at_every_edge, 0, 24);
    tcase_add_loop_test(cases, narrow_and_flat_products_hold_at_every_vector_edge, 0, 24);
    tcase_add_loop_test(cases, matmul_holds_at_every_block_edge, 0, 2 * COUNT(sizes));
    tcase_add_loop_test(cases, batches_broadcast_in_every_dtype, 0, 4);
    tcase_add_test(cases, a_vector_is_a_row_on_the_left_and_a_column_on_the_right);
    tcase_add_loop_test(cases, dense_adds_its_bias_and_activates_exactly_once, 0, 2 * COUNT(sizes));
    tcase_add_test(cases, dense_takes_every_activation);
}
