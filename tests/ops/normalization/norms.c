/* The norms. Their rows go in parts of 32 to 256, and a row's sums in blocks of 64 vectors. */
#include "ops/normalization/norm.h"
#include "tests/ops/reference.h"

enum kind { LAYER, RMS, GROUP, BATCH, EVALUATION, KIND_COUNT };

/* Of x [examples, places, channels]. */
static const struct size {
    tg_dims x;
    int64_t groups;
    tg_dims parameter; /* with no axes, there is neither scale nor offset */
} sizes[] = {
    {DIMS_OF(2, 3, 6), 2, DIMS_OF(6)},           {DIMS_OF(3, 270, 35), 5, DIMS_OF(35)},
    {DIMS_OF(2, 19, 1030), 1, DIMS_OF(1, 1030)}, {DIMS_OF(3, 17, 16), 16},
    {DIMS_OF(4, 1, 12), 3, DIMS_OF(12)},         {DIMS_OF(2, 5, 4), 2, DIMS_OF(5, 1)},
};

struct norm {
    enum kind kind;
    int64_t groups;
    double epsilon;
};

enum { X, GIVEN_SCALE, GIVEN_OFFSET, GIVEN_MEAN, GIVEN_VARIANCE };

static tg_tensor *in_training(tg_tensor *const *x, double epsilon)
{
    tg_tensor *zeros = tg_zeros(tg_dtype_of(x[X]), TG_DIMS(tg_dim(x[X], -1)));
    tg_tensor *mean = tg_variable(zeros), *variance = tg_variable(zeros);
    tg_tensor *y = tg_batch_norm_training(x[X], mean, variance, x[GIVEN_OFFSET], x[GIVEN_SCALE], epsilon, 0.1);
    tg_dispose(mean);
    tg_dispose(variance);
    return y;
}

static tg_tensor *normalize(tg_tensor *const *x, const void *row)
{
    const struct norm *norm = row;
    switch (norm->kind) {
    case LAYER: return tg_layer_norm(x[X], x[GIVEN_SCALE], x[GIVEN_OFFSET], norm->epsilon);
    case RMS: return tg_rms_norm(x[X], x[GIVEN_SCALE], norm->epsilon);
    case GROUP: return tg_group_norm(x[X], x[GIVEN_SCALE], x[GIVEN_OFFSET], norm->groups, norm->epsilon);
    case BATCH: return in_training(x, norm->epsilon);
    default:
        return tg_batch_norm(x[X], x[GIVEN_MEAN], x[GIVEN_VARIANCE], x[GIVEN_OFFSET], x[GIVEN_SCALE],
                             norm->epsilon);
    }
}

/* The number of the set that an element is normalized with. */
static int64_t set_of(const struct norm *norm, const tg_dims *shape, int64_t i)
{
    int64_t channels = shape->at[2];
    if (norm->kind == LAYER || norm->kind == RMS) return i / channels;
    if (norm->kind != GROUP) return i % channels;
    return i / channels / shape->at[1] * norm->groups + i % channels / (channels / norm->groups);
}

static tg_tensor *naive_normalize(tg_tensor *const *in, const void *row)
{
    const struct norm *norm = row;
    tg_dims shape = tg_shape(in[X]);
    int64_t size = size_of(shape), sets = set_of(norm, &shape, size - 1) + 1;
    const double *x = elements_of(in[X]);
    double *means = zeroed_doubles(sets), *variances = zeroed_doubles(sets), *z = zeroed_doubles(size);
    double share = (double)sets / (double)size;
    for (int64_t i = 0; i < size && norm->kind != RMS; i++) means[set_of(norm, &shape, i)] += x[i] * share;
    for (int64_t i = 0; i < size; i++) {
        double apart = x[i] - means[set_of(norm, &shape, i)];
        variances[set_of(norm, &shape, i)] += apart * apart * share;
    }
    const double *mean = norm->kind == EVALUATION ? elements_of(in[GIVEN_MEAN]) : means;
    const double *variance = norm->kind == EVALUATION ? elements_of(in[GIVEN_VARIANCE]) : variances;
    for (int64_t i = 0; i < size; i++)
        z[i] = (x[i] - mean[set_of(norm, &shape, i)]) / sqrt(variance[set_of(norm, &shape, i)] + norm->epsilon);
    tg_tensor *y = tensor_from(TG_FLOAT64, shape, z);
    if (in[GIVEN_SCALE] != TG_NO_TENSOR) y = tg_mul(y, in[GIVEN_SCALE]);
    return in[GIVEN_OFFSET] == TG_NO_TENSOR ? y : tg_add(y, in[GIVEN_OFFSET]);
}

static struct layer bare_layer(const struct norm *norm, tg_tensor *x)
{
    return (struct layer){normalize, naive_normalize, norm, GIVEN_MEAN, {x, TG_NO_TENSOR, TG_NO_TENSOR}};
}

START_TEST(each_matches_naive_loops)
{
    const struct size *size = &sizes[_i / KIND_COUNT];
    struct norm norm = {(enum kind)(_i % KIND_COUNT), size->groups, 0.125};
    choose_threads(_i / KIND_COUNT);
    struct layer layer = bare_layer(&norm, drawn(size->x, 2));
    if (size->parameter.count > 0) layer.x[GIVEN_SCALE] = drawn(size->parameter, 2);
    if (size->parameter.count > 0 && norm.kind != RMS) layer.x[GIVEN_OFFSET] = drawn(size->parameter, 2);
    if (norm.kind == EVALUATION) {
        layer.x[layer.count++] = drawn(TG_DIMS(size->x.at[2]), 1);
        layer.x[layer.count++] = tg_abs(drawn(TG_DIMS(size->x.at[2]), 1));
    }
    check_layer(layer);
}
END_TEST

/* Each x is one set. */
static tg_tensor *one_set(enum kind kind, tg_tensor *x)
{
    return tg_reshape(x, kind == LAYER || kind == RMS ? TG_DIMS(1, 1, -1) : TG_DIMS(1, -1, 1));
}

static const struct pair {
    tg_dtype dtype;
    double low, high;
    const char *why;
} pairs[] = {
    {TG_FLOAT32, -2e19, 2e19, "the squares overflow"},
    {TG_FLOAT32, -3e38, 3e38, "the difference overflows"},
    {TG_FLOAT32, 2e38, 3e38, "the sum overflows"},
    {TG_FLOAT32, 0x1p23, 0x1p23 + 1, "the mean lies between two floats"},
    {TG_FLOAT64, -1e300, 1e300, "the squares overflow"},
    {TG_FLOAT64, 1, 1 + 0x1p-52, "the mean lies between two doubles"},
    {TG_FLOAT16, -6e4, 6e4, "the variance does not fit the dtype"},
    {TG_BFLOAT16, -2e19, 2e19, "the squares overflow"},
};

START_TEST(any_two_numbers_become_minus_one_and_one)
{
    const struct pair *pair = &pairs[_i];
    for (enum kind kind = LAYER; kind <= BATCH; kind++) {
        if (kind == RMS && pair->low != -pair->high) continue;
        struct norm norm = {kind, 1, 0};
        struct layer layer = bare_layer(&norm, one_set(kind, LIST_OF(pair->dtype, pair->low, pair->high)));
        ASSERT_FOR(wrong_values(normalize(layer.x, &norm), (double[]){-1, 1}, 2, 1e-6, 0), "norm %d, where %s",
                   kind, pair->why);
    }
}
END_TEST

START_TEST(gradients_keep_their_range)
{
    /* With no epsilon, the gradient at s x is that at x over s. */
    const double scales[] = {0x1p70, 0x1p-50};
    struct norm norm = {(enum kind)_i, 1, 0};
    tg_tensor *x = one_set(norm.kind, TG_VECTOR(1, 2, -4)), *dy = one_set(norm.kind, TG_VECTOR(1, 0, 3));
    struct pass plain = pass_through(bare_layer(&norm, x), dy, false);
    for (int i = 0; i < 2 * COUNT(scales); i++) {
        struct pass pass = pass_through(bare_layer(&norm, tg_scale(x, scales[i / 2])), dy, i % 2);
        ASSERT_FOR(wrong_tensor(tg_scale(pass.dx[X], scales[i / 2]), plain.dx[X], 0, 1e-6), "pass %d", i);
    }
}
END_TEST

START_TEST(an_infinite_set_leaves_the_others_alone)
{
    struct norm norm = {(enum kind)_i, 1, 1e-5};
    int axis = norm.kind == BATCH ? 2 : 0;
    tg_dims shape = TG_DIMS(3, 4, 5), flags = TG_DIMS(1, 1, 1);
    flags.at[axis] = -1;
    tg_tensor *is_kept = tg_reshape(tg_cast(tg_range(TG_INT32, 0, (double)shape.at[axis], 1), TG_BOOL), flags);
    tg_tensor *x = drawn(shape, 2), *dy = tg_where(is_kept, drawn(shape, 1), tg_scalar(0));
    struct pass clean = pass_through(bare_layer(&norm, x), dy, false);
    struct pass got = pass_through(bare_layer(&norm, tg_where(is_kept, x, tg_scalar(HUGE_VAL))), dy, false);
    ASSERT_COPY(got.y, tg_where(is_kept, clean.y, tg_scalar((double)NAN)));
    ASSERT_NOTHING_WRONG(wrong_tensor(got.dx[X], clean.dx[X], 0, 0));
}
END_TEST

START_TEST(the_formulas_give_what_the_kernels_give)
{
    tg_tensor *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(4, 2, 2), 1, 2, 4, 9, 1e30, -3e30, 2e30, 5e29, 4e6, 4e6 + 1,
                             4e6 + 4, 4e6, 1e-15, 0, 3e-15, 4e-15);
    struct channel_sets sets = {4, 1};
    tg_tensor *in[] = {x, TG_VECTOR(2, 3), TG_VECTOR(-1, 1), by_formula(&tgi_channel_moments_op, &x, &sets)};
    tg_tensor *y = tg_group_norm(x, in[1], in[2], 1, 0);
    ASSERT_NOTHING_WRONG(wrong_overall(tgi_normalize_channels(x, in[1], in[2], in[3], 0), y, 1e-6));
    ASSERT_NOTHING_WRONG(wrong_overall(by_formula(&tgi_normalize_channels_op, in, &(double){0}), y, 1e-6));
}
END_TEST

START_TEST(a_16_bit_running_average_does_not_stall)
{
    tg_dtype dtype = _i ? TG_FLOAT16 : TG_BFLOAT16;
    tg_tensor *x = TENSOR_OF(dtype, TG_DIMS(2, 2), 9, -1, 11, 1);
    tg_tensor *mean = tg_variable(LIST_OF(dtype, 0, 0)), *variance = tg_variable(LIST_OF(dtype, 1, 50));
    for (int step = 0; step < 1000; step++)
        tg_dispose(tg_batch_norm_training(x, mean, variance, TG_NO_TENSOR, TG_NO_TENSOR, 1e-5, 0.01));
    ASSERT_EXACTLY(mean, 10, 0);
    ASSERT_EXACTLY(variance, 2, 2);
    tg_dispose(mean);
    tg_dispose(variance);
}
END_TEST

START_TEST(a_running_variance_takes_its_share_of_one_that_overflows)
{
    tg_tensor *mean = tg_variable(TG_VECTOR(0)), *variance = tg_variable(TG_VECTOR(0));
    tg_batch_norm_training(one_set(BATCH, TG_VECTOR(0, 4e19)), mean, variance, TG_NO_TENSOR, TG_NO_TENSOR, 1e-5,
                           0.1);
    ASSERT_NEAR(mean, 2e18);
    ASSERT_NEAR(variance, 8e37);
    tg_dispose(mean);
    tg_dispose(variance);
}
END_TEST

START_TEST(groups_must_divide_the_channels)
{
    tg_tensor *x = drawn(TG_DIMS(2, 6), 1), *none = TG_NO_TENSOR;
    ASSERT_NULL_WITH(tg_group_norm(x, none, none, 4, 0), TG_ERROR_SHAPE, "'groups' must divide the channels");
    ASSERT_NULL_WITH(tg_group_norm(TG_VECTOR(1, 2), none, none, 1, 0), TG_ERROR_SHAPE,
                     "[batch, ..., channels]");
    ASSERT_SHAPE(tg_group_norm(drawn(TG_DIMS(2, 0, 6), 1), none, none, 3, 0), TG_FLOAT64, TG_DIMS(2, 0, 6));
}
END_TEST

START_TEST(empty_rows_have_empty_gradients)
{
    tg_tensor *x = tg_zeros(TG_FLOAT32, TG_DIMS(2, 0, 6)), *rows = tg_swap_axes(x, 1, 2), *none = TG_NO_TENSOR;
    tg_tape_begin();
    ASSERT_COPY(gradient_by(tg_rms_norm(rows, none, 1e-5), rows), rows);
    ASSERT_COPY(gradient_by(tg_layer_norm(rows, none, none, 1e-5), rows), rows);
    ASSERT_COPY(backward_by(tg_group_norm(x, none, none, 3, 1e-5), x), x);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, empty_rows_have_empty_gradients);
    tcase_add_loop_test(cases, each_matches_naive_loops, 0, COUNT(sizes) * KIND_COUNT);
    ADD_FOR_ROWS(any_two_numbers_become_minus_one_and_one, pairs);
    tcase_add_loop_test(cases, gradients_keep_their_range, LAYER, EVALUATION);
    tcase_add_loop_test(cases, an_infinite_set_leaves_the_others_alone, LAYER, EVALUATION);
    tcase_add_test(cases, the_formulas_give_what_the_kernels_give);
    tcase_add_loop_test(cases, a_16_bit_running_average_does_not_stall, 0, 2);
    tcase_add_test(cases, a_running_variance_takes_its_share_of_one_that_overflows);
    tcase_add_test(cases, groups_must_divide_the_channels);
}
