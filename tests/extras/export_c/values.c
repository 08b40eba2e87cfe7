/* Inputs on which a plain formula goes wrong, with values from mathematics. Both the library and exported C
 * must give them. */
#include <math.h>

#include "tests/extras/export_c/builder.h"

enum { MOST_ELEMENTS = 8, FAILS = 0 };

static tg_tensor *norm(tg_tensor *x) { return tg_norm(x, TG_ALL_AXES); }
static tg_tensor *mean(tg_tensor *x) { return tg_mean(x, TG_ALL_AXES); }
static tg_tensor *variance(tg_tensor *x) { return tg_variance(x, TG_ALL_AXES); }
static tg_tensor *deviation(tg_tensor *x) { return tg_deviation(x, TG_ALL_AXES); }
static tg_tensor *long_mean(tg_tensor *x) { return mean(tg_tile(x, TG_DIMS(5000))); }
static tg_tensor *long_variance(tg_tensor *x) { return variance(tg_tile(x, TG_DIMS(5000))); }
static tg_tensor *rms_norm(tg_tensor *x) { return tg_rms_norm(x, TG_NO_TENSOR, 0); }

/* These show the sign of a zero, as that of an infinity. */
static tg_tensor *inverse_mod(tg_tensor *x) { return tg_reciprocal(tg_mod(x, tg_scalar(2))); }
static tg_tensor *inverse_mean(tg_tensor *x) { return tg_reciprocal(mean(x)); }

/* Of rows and columns, short and long, alone and fused with the step before. */
static tg_tensor *inverse_sums(tg_tensor *x)
{
    tg_tensor *sums[MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++) {
        tg_tensor *terms = tg_broadcast_to(x, i & 1 ? TG_DIMS(5000, 40) : TG_DIMS(40, 5));
        sums[i] = tg_at(tg_sum(i & 2 ? tg_scale(terms, i) : terms, TG_DIMS(i / 4)), 0);
    }
    return tg_reciprocal(tg_stack(sums, MOST_ELEMENTS, 0));
}

static tg_tensor *doubled(tg_tensor *x, tg_resize_method method)
{
    return tg_resize_with(tg_reshape(x, TG_DIMS(1, 1, -1, 1)), TG_DIMS(1, 2 * tg_size(x)), method, false);
}

static tg_tensor *nearest(tg_tensor *x) { return doubled(x, TG_RESIZE_NEAREST); }
static tg_tensor *bilinear(tg_tensor *x) { return doubled(x, TG_RESIZE_BILINEAR); }

/* x is the filter, over an image of two ones. */
static tg_tensor *padded_conv(tg_tensor *x)
{
    return tg_conv1d(tg_ones(tg_dtype_of(x), TG_DIMS(1, 2, 1)), tg_reshape(x, TG_DIMS(-1, 1, 1)), 1, 1,
                     TG_DIMS(1, 0));
}

/* x holds the values. The first query sees no key, the second the first and the last, and the third the last.
 */
static tg_tensor *attention(tg_tensor *x)
{
    tg_tensor *zeros = tg_zeros(tg_dtype_of(x), TG_DIMS(3, 1));
    return tg_attention_with(zeros, zeros, tg_expand_dims(x, 1),
                             TENSOR_OF(TG_BOOL, TG_DIMS(3, 3), 0, 0, 0, 1, 0, 1, 0, 0, 1), NULL);
}

/* x holds the lengths, of at most 2 steps. With no weights, each step halves the state, which starts at 8. */
static tg_tensor *last_state(tg_tensor *x)
{
    tg_tensor *weights = tg_zeros(TG_FLOAT32, TG_DIMS(1, 3)), *h = NULL;
    tg_gru_with(tg_ones(TG_FLOAT32, TG_DIMS(tg_size(x), 2, 1)), weights, weights, TG_NO_TENSOR, TG_NO_TENSOR,
                tg_fill(TG_FLOAT32, TG_DIMS(tg_size(x), 1), 8), x, false, &h);
    return h;
}

static const struct row {
    const char *why;
    tg_tensor *(*f)(tg_tensor *x);
    tg_dtype dtype;
    int x_count;
    double x[MOST_ELEMENTS];
    int y_count;
    double y[MOST_ELEMENTS];
} rows[] = {
    {"a norm has no sign", norm, TG_FLOAT32, 2, {-5, -12}, 1, {13}},
    {"its unit is the largest size", norm, TG_FLOAT32, 2, {1e-20, -70}, 1, {70}},
    {"a sum overflows", mean, TG_FLOAT32, 3, {3e38, 2e38, 1e38}, 1, {2e38}},
    {"a sum overflows in float64", mean, TG_FLOAT64, 3, {1.5e308, 1.5e308, -6e307}, 1, {8e307}},
    {"a long sum overflows", long_mean, TG_FLOAT64, 2, {1e308, 5e307}, 1, {7.5e307}},
    {"a whole multiple leaves +0",
     inverse_mod,
     TG_FLOAT32,
     3,
     {-4, -0.0, 4},
     3,
     {HUGE_VAL, HUGE_VAL, HUGE_VAL}},
    {"the mean of -0 is -0", inverse_mean, TG_FLOAT32, 3, {-0.0, -0.0, -0.0}, 1, {-HUGE_VAL}},
    {"that of both zeros is +0", inverse_mean, TG_FLOAT64, 2, {-0.0, 0}, 1, {HUGE_VAL}},
    {"any sum of -0 is -0",
     inverse_sums,
     TG_FLOAT32,
     1,
     {-0.0},
     8,
     {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}},
    {"a square overflows", variance, TG_FLOAT32, 4, {0, 0, 0, 4e19}, 1, {3e38}},
    {"a square of many overflows", long_variance, TG_FLOAT32, 4, {0, 0, 0, 4e19}, 1, {3e38}},
    {"a variance overflows", variance, TG_FLOAT32, 3, {3e38, 3e38, -3e38}, 1, {HUGE_VAL}},
    {"a distance overflows", deviation, TG_FLOAT32, 5, {3e38, 3e38, 3e38, 3e38, -3e38}, 1, {2.4e38}},
    {"squares vanish", deviation, TG_FLOAT32, 2, {1e-30, 5e-30}, 1, {2e-30}},
    {"an infinity dwarfs the rest", rms_norm, TG_FLOAT32, 2, {7, HUGE_VAL}, 2, {0, NAN}},
    {"a NaN stays in its pixel", nearest, TG_FLOAT32, 3, {1, NAN, 5}, 6, {1, 1, NAN, NAN, 5, 5}},
    {"a NaN reaches its neighbours", bilinear, TG_FLOAT32, 3, {1, 5, NAN}, 6, {1, 2, 4, NAN, NAN, NAN}},
    {"an infinity stays one", bilinear, TG_FLOAT64, 2, {HUGE_VAL, 5}, 4, {HUGE_VAL, HUGE_VAL, HUGE_VAL, 5}},
    {"padding is zeros", padded_conv, TG_FLOAT32, 2, {HUGE_VAL, 1}, 2, {NAN, HUGE_VAL}},
    {"no query sees the NaN", attention, TG_FLOAT32, 3, {1, NAN, 7}, 3, {0, 4, 7}},
    {"one query sees nothing", attention, TG_FLOAT32, 3, {1, 2, NAN}, 3, {0, NAN, NAN}},
    {"a row stops at its length", last_state, TG_INT32, 3, {0, 1, 2}, 3, {8, 4, 2}},
    {"a length is too long", last_state, TG_INT32, 2, {1, 3}, FAILS},
    {"a length is negative", last_state, TG_INT64, 2, {-1, 1}, FAILS},
    {"the exponential rounds by adding",
     tg_sigmoid,
     TG_FLOAT32,
     2,
     {1.0986122887, -2.1972245773},
     2,
     {0.75, 0.1}},
};

static tg_status apply(tg_tensor *const *x, tg_tensor **y, void *row)
{
    *y = ((const struct row *)row)->f(*x);
    return tg_error();
}

static tg_tensor *ones_for(const struct row *row) { return tg_ones(row->dtype, TG_DIMS(row->x_count)); }
static tg_tensor *input_of(const struct row *row) { return list_from(row->dtype, row->x, row->x_count); }

static void check_rows(void)
{
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        tg_tensor *like = row->f(ones_for(row)), *exported = NULL, *eager = row->f(input_of(row));
        tg_error_clear();
        int failure = read_run(&like, 1, &exported);
        ck_assert_msg(failure == (row->y_count == FAILS) && (eager == NULL) == failure, "%s", row->why);
        if (failure) continue;
        ASSERT_FOR(wrong_values(eager, row->y, row->y_count, 1e-6, 0), "%s, in the library", row->why);
        tg_program *program = tg_compile(apply, (void *)row, 1, 1);
        tg_tensor *compiled = NULL;
        for (int run = 0; run < 3; run++) ASSERT_OK(tg_run(program, (tg_tensor *[]){input_of(row)}, &compiled));
        tg_program_free(program);
        ASSERT_FOR(wrong_values(compiled, row->y, row->y_count, 1e-6, 0), "%s, compiled", row->why);
        ASSERT_FOR(wrong_values(exported, row->y, row->y_count, 1e-6, 0), "%s, exported", row->why);
    }
}

START_TEST(hard_inputs_give_the_right_values)
{
    begin_exports("values");
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        export_step(apply, (void *)row, (tg_tensor *[]){ones_for(row)}, 1, 1);
        add_run((tg_tensor *[]){input_of(row)});
    }
    build_and_check(check_rows);
}
END_TEST

void add_tests(TCase *cases) { tcase_add_test(cases, hard_inputs_give_the_right_values); }
