/* What every op in the registry must refuse, and then the refusals that belong to one op. */
#include <math.h>
#include <string.h>

#include "tests/ops/samples.h"

static struct trial usual_trial(int sample)
{
    return trial_of(sample, (tg_dtype)__builtin_ctz(sample_at(sample).dtypes), 3);
}

/* The message must name the op, and nothing may be left behind, on a tape or off it. */
static void expect_refusal(const struct trial *trial, tg_status status, const char *text)
{
    size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
    tg_tape_begin();
    ck_assert_msg(!run_trial(trial), "%s did not fail with \"%s\"", trial->op, text);
    ck_assert_msg(strstr(tg_error_message(), trial->op), "%s is not named in: %s", trial->op,
                  tg_error_message());
    ASSERT_FOR(wrong_error(status, text), "%s", trial->op);
    ck_assert(tg_live_tensors() == tensors && tg_live_bytes() == bytes);
    tg_tape_end();
}

START_TEST(what_is_no_tensor_is_refused)
{
    struct trial trial = usual_trial(_i);
    for (int i = 0; i < trial.count; i++) {
        struct trial bad = trial;
        bad.inputs[i] = tg_clone(trial.inputs[i]);
        tg_dispose(bad.inputs[i]);
        expect_refusal(&bad, TG_ERROR_ARGUMENT, "the Tensor is disposed");
        bad.inputs[i] = (tg_tensor *)&trial;
        expect_refusal(&bad, TG_ERROR_ARGUMENT, "never was one");
        bad.inputs[i] = NULL;
        expect_refusal(&bad, TG_ERROR_ARGUMENT, "must be a Tensor, but got NULL");

        tg_fail(TG_ERROR_FILE, "the first cause");
        ck_assert_ptr_null(run_trial(&bad));
        ck_assert(!sample_at(_i).typed || !sample_at(_i).typed(bad.inputs, 3));
        ASSERT_FOR(wrong_error(TG_ERROR_FILE, "the first cause"), "%s", trial.op);
    }
    trial.inputs[0] = TG_NO_TENSOR;
    expect_refusal(&trial, TG_ERROR_ARGUMENT, "but got TG_NO_TENSOR");
}
END_TEST

START_TEST(exactly_the_listed_dtypes_are_taken)
{
    struct sample sample = sample_at(_i);
    for (tg_dtype dtype = TG_FLOAT32; dtype <= TG_QINT16; dtype++) {
        struct trial trial = trial_of(_i, dtype, 3);
        if (!is_among(dtype, sample.dtypes)) {
            expect_refusal(&trial, TG_ERROR_DTYPE, tg_dtype_name(dtype));
            continue;
        }
        if (dtype == TG_BOOL) /* so as not to divide by zero */
            trial.inputs[trial.count - 1] = tg_ones_like(trial.inputs[trial.count - 1]);
        ck_assert_msg(run_trial(&trial), "%s", tg_error_message());
    }
    for (int i = 0; i < MOST_SAMPLE_INPUTS; i++) {
        if (!sample.inputs[i].dtype) continue;
        struct trial trial = usual_trial(_i);
        trial.inputs[i] = tg_cast(trial.inputs[i], TG_COMPLEX64);
        expect_refusal(&trial, TG_ERROR_DTYPE, "but got complex64 tensor");
    }
}
END_TEST

START_TEST(shapes_that_do_not_fit_are_refused_and_printed)
{
    struct trial trial = usual_trial(_i);
    bool is_free = trial.count == 1 || strcmp(trial.op, "gather") == 0;
    for (int i = 0; i < trial.count && !is_free; i++) {
        struct trial bad = trial;
        bad.inputs[i] = tg_zeros(tg_dtype_of(trial.inputs[i]), TG_DIMS(7, 11, 13));
        expect_refusal(&bad, TG_ERROR_SHAPE, "[7, 11, 13]");
    }
    for (int i = 0; i < trial.attr_count; i++) {
        struct trial bad = trial;
        if (strcmp(bad.attrs[i].name, "axis") == 0)
            bad.attrs[i].as.number = -5;
        else if (strcmp(bad.attrs[i].name, "axes") == 0)
            bad.attrs[i].as.dims = TG_DIMS(4);
        else
            continue;
        expect_refusal(&bad, TG_ERROR_SHAPE, "is out of range for shape");
    }
}
END_TEST

START_TEST(bad_attributes_and_counts_are_refused)
{
    struct trial trial = usual_trial(_i), bad = trial;
    bad.attrs[bad.attr_count++] = tg_number_attr("unheard_of", 1);
    expect_refusal(&bad, TG_ERROR_ARGUMENT, "unknown attribute 'unheard_of'");
    for (int i = 0; i < trial.attr_count; i++) {
        const char *name = trial.attrs[i].name;
        bad.attrs[trial.attr_count] = trial.attrs[i];
        expect_refusal(&bad, TG_ERROR_ARGUMENT, "is given twice");
        struct trial mistyped = trial;
        mistyped.attrs[i] =
            trial.attrs[i].kind == TG_ATTR_NUMBER ? tg_text_attr(name, "1") : tg_number_attr(name, 1);
        expect_refusal(&mistyped, TG_ERROR_ARGUMENT, name);
    }
    trial.count = 0;
    expect_refusal(&trial, TG_ERROR_ARGUMENT, "but got 0");
}
END_TEST

static tg_tensor *ones(tg_dims shape) { return tg_ones(TG_FLOAT32, shape); }

#define BAD_SHAPE(call, text) ASSERT_NULL_WITH(call, TG_ERROR_SHAPE, text)
#define BAD_ARGUMENT(call, text) ASSERT_NULL_WITH(call, TG_ERROR_ARGUMENT, text)
#define BAD_DTYPE(call, text) ASSERT_NULL_WITH(call, TG_ERROR_DTYPE, text)

static tg_tensor *call_with(const char *op, tg_tensor *x, tg_attr attr) { return tg_call(op, &x, 1, &attr, 1); }

START_TEST(calls_by_name_are_checked)
{
    tg_tensor *x = ones(TG_DIMS(2, 2)), *xs[] = {x, x, x, x};
    BAD_ARGUMENT(tg_call("nonesuch", xs, 1, NULL, 0), "unknown op 'nonesuch'");
    BAD_ARGUMENT(tg_call("add", xs, 3, NULL, 0), "takes 2 inputs, but got 3");
    BAD_ARGUMENT(tg_call("dense", xs, 4, NULL, 0), "takes 2 to 3 inputs, but got 4");
    BAD_ARGUMENT(tg_call("reshape", xs, 1, NULL, 0), "'shape' is missing");
    BAD_ARGUMENT(tg_activate(x, "clip"), "'min' is missing");
    BAD_ARGUMENT(call_with("softmax", x, tg_number_attr("axis", 0.5)), "must be a whole number");
    BAD_ARGUMENT(call_with("sum", x, tg_number_attr("keep_dims", 2)), "from 0 to 1");
    BAD_ARGUMENT(call_with("cast", x, tg_text_attr("dtype", "float8")), "but got 'float8'");
    BAD_ARGUMENT(call_with("cast", x, tg_text_attr("dtype", NULL)), "is not a number, dims or text");
    BAD_ARGUMENT(call_with("cast", x, tg_text_attr(NULL, "bool")), "has no name");
    BAD_ARGUMENT(tg_call("huber_loss", xs, 2, &(tg_attr)WITH_TEXT("reduction", "max"), 1), "but got 'max'");
    BAD_ARGUMENT(tg_call("conv2d", xs, 2, &(tg_attr)WITH_TEXT("padding", "full"), 1), "but got 'full'");
    BAD_ARGUMENT(tg_call("dense", xs, 2, &(tg_attr)WITH_TEXT("activation", "sin"), 1),
                 "unknown activation 'sin'");
    BAD_ARGUMENT(tg_op_name(-1), "but got -1");
    BAD_ARGUMENT(tg_op_name(tg_op_count()), "'index' must be");
}
END_TEST

START_TEST(parameters_out_of_range_are_refused)
{
    tg_tensor *x = ones(TG_DIMS(2, 2));
    BAD_ARGUMENT(tg_leaky_relu(x, NAN), "'alpha' must not be NaN");
    BAD_ARGUMENT(tg_celu(x, 0), "must not be 0");
    BAD_ARGUMENT(tg_soft_shrink(x, -1), "must not be negative");
    BAD_ARGUMENT(call_with("relu", x, tg_number_attr("out_scale", 1)), "only for a quantized x");
    BAD_ARGUMENT(tg_dense_with(x, x, TG_NO_TENSOR, "relu", &(tg_attr)WITH_NUMBER("out_offset", 1), 1),
                 "only for a quantized x");
    BAD_ARGUMENT(tg_quantize(x, TG_QINT8, 0, 0), "the scale must be a positive float32");
    BAD_ARGUMENT(tg_quantize(x, TG_QUINT8, 1, -1), "from 0 to 255");
    BAD_ARGUMENT(tg_quantize(x, TG_QINT16, 1, 1), "from 0 to 0");
    BAD_ARGUMENT(tg_layer_norm(x, TG_NO_TENSOR, TG_NO_TENSOR, -1), "'epsilon' must be at least 0");
    BAD_ARGUMENT(tg_huber_loss(x, x, 0), "'delta' must be");
    BAD_ARGUMENT(tg_mean_squared_error_with(x, x, (tg_reduction)3), "is not a tg_reduction");
    BAD_ARGUMENT(tg_floor_div(LIST_OF(TG_INT32, 1), LIST_OF(TG_INT32, 1, 0)), "division by zero at element 1");
    BAD_ARGUMENT(tg_mod(LIST_OF(TG_UINT8, 1), LIST_OF(TG_UINT8, 0)), "division by zero");
}
END_TEST

START_TEST(dtypes_that_do_not_mix_are_refused)
{
    tg_tensor *x = ones(TG_DIMS(1)), *text = tg_from_data(TG_STRING, TG_DIMS(1), (const char *[]){"a"});
    tg_tensor *codes[] = {tg_quantize(x, TG_QINT8, 1, 0), tg_quantize(x, TG_QINT8, 2, 0)};
    BAD_DTYPE(tg_concat((tg_tensor *[]){x, text}, 2, 0), "does not mix with float32");
    BAD_DTYPE(tg_concat(codes, 2, 0), "differ in scale or offset");
    BAD_DTYPE(tg_stack(codes, 2, 0), "differ in scale or offset");
    BAD_DTYPE(tg_add_n((tg_tensor *[]){x, tg_cast(x, TG_FLOAT64)}, 2),
              "must be float32 tensor, but got float64");
    BAD_DTYPE(tg_cast(x, TG_STRING), "but got string");
    BAD_DTYPE(tg_quantize(x, TG_UINT8, 1, 0), "must be quint8, qint8 or qint16");
    BAD_DTYPE(tg_one_hot(LIST_OF(TG_INT32, 0), 1, TG_QINT8), "but got qint8");
    BAD_DTYPE(tg_scale(text, 2), "passed to 'tg_scale'");
    BAD_DTYPE(tg_exp(LIST_OF(TG_INT32, 0)),
              "; it also takes float64, float16, bfloat16, complex64 or complex128");
}
END_TEST

START_TEST(impossible_shapes_are_refused)
{
    tg_tensor *x = ones(TG_DIMS(2, 3)), *deepest = ones(TG_DIMS(1, 1, 1, 1, 1, 1, 1, 1));
    BAD_SHAPE(tg_reshape(x, TG_DIMS(4, -1)), "[2, 3], which cannot become [4, -1]");
    BAD_SHAPE(tg_reshape(x, TG_DIMS(-1, -1)), "cannot become");
    BAD_SHAPE(tg_reshape(ones(TG_DIMS(0)), TG_DIMS(0, -1)), "cannot become"); /* any length would do */
    BAD_SHAPE(tg_squeeze(x, TG_DIMS(0)), "is not of length 1");
    BAD_SHAPE(tg_expand_dims(deepest, 0), "no room for another axis");
    BAD_SHAPE(tg_transpose(x, TG_DIMS(0)), "must name each axis");
    BAD_SHAPE(tg_transpose(x, TG_DIMS(1, -1)), "twice");
    BAD_SHAPE(tg_broadcast_to(x, TG_DIMS(3)), "does not broadcast to [3]");
    BAD_SHAPE(tg_slice(x, TG_DIMS(1), TG_DIMS(2)), "do not fit");
    BAD_SHAPE(tg_slice(x, TG_DIMS(-1), TG_DIMS(1)), "do not fit");
    BAD_SHAPE(tg_slice(x, TG_DIMS(0, 0, 0), TG_NO_DIMS), "do not fit");
    BAD_SHAPE(tg_pad(x, TG_DIMS(0, -1), TG_DIMS(0, 0), 0), "a count of 0 or more for each axis");
    BAD_SHAPE(tg_tile(x, TG_DIMS(2)), "a count of 0 or more for each axis");
    BAD_SHAPE(tg_tile(x, TG_DIMS(INT64_C(1) << 40, INT64_C(1) << 40)), "too many elements");
    BAD_SHAPE(tg_band_part(ones(TG_DIMS(3)), 0, 0), "two axes or more");
    BAD_SHAPE(tg_glu(x, 1), "an even length");
    BAD_SHAPE(tg_gather(deepest, tg_zeros(TG_INT32, TG_DIMS(1, 1)), 0), "may have 8 axes");
    BAD_SHAPE(tg_max(ones(TG_DIMS(2, 0)), TG_DIMS(1)), "must not be empty");
    BAD_SHAPE(tg_argmin(ones(TG_DIMS(0)), 0), "must not be empty");
}
END_TEST

START_TEST(indices_out_of_range_are_refused)
{
    tg_tensor *x = ones(TG_DIMS(2, 3));
    BAD_SHAPE(tg_gather(x, LIST_OF(TG_INT32, 0, -1), 0), "element 1 of 'indices' is -1");
    BAD_SHAPE(tg_gather(x, LIST_OF(TG_INT64, 0x1p32), 1), "is 4294967296"); /* 0 if narrowed */
    BAD_SHAPE(tg_segment_sum(x, LIST_OF(TG_INT32, 0, 2), 2), "outside the range [0, 2)");
    BAD_SHAPE(tg_segment_sum(x, LIST_OF(TG_INT32, 0, 0), -1), "negative length");
    BAD_SHAPE(tg_one_hot(LIST_OF(TG_INT32, 3), 3, TG_BOOL), "outside the range [0, 3)");
    BAD_SHAPE(tg_softmax_cross_entropy(x, LIST_OF(TG_UINT8, 0, 3)), "outside the range [0, 3)");
}
END_TEST

START_TEST(layers_refuse_what_they_cannot_lay_out)
{
    tg_tensor *one = tg_scalar(1), *image = ones(TG_DIMS(1, 2, 2, 1)), *filter = ones(TG_DIMS(3, 1, 1, 1));
    tg_tensor *line = ones(TG_DIMS(1, 1, 1));
    BAD_SHAPE(tg_matmul(one, one), "neither may be a scalar");
    BAD_SHAPE(tg_matmul(ones(TG_DIMS(2, 1, 1)), ones(TG_DIMS(3, 1, 1))), "the batch axes must broadcast");
    BAD_SHAPE(tg_attention(TG_VECTOR(1), line, line, false), "[..., steps, d]");
    BAD_SHAPE(tg_rms_norm(one, TG_NO_TENSOR, 0), "an axis to normalize");
    BAD_SHAPE(tg_softmax_cross_entropy(one, one), "an axis of classes");
    BAD_SHAPE(tg_mean_squared_error(ones(TG_DIMS(2, 1)), ones(TG_DIMS(2))), "the shapes must be equal");
    BAD_SHAPE(tg_conv2d(image, filter, TG_NO_TENSOR, TG_PADDING_VALID, "relu"), "does not fit");
    BAD_SHAPE(tg_max_pool(line, TG_DIMS(1, 1)), "[batch, height, width, channels]");
    BAD_ARGUMENT(tg_conv2d(image, filter, TG_NO_TENSOR, TG_DIMS(1, 1), "relu"), "'padding' must be");
    BAD_ARGUMENT(tg_avg_pool(image, TG_DIMS(2)), "'window' must be two numbers");
    BAD_ARGUMENT(tg_avg_pool_with(image, TG_DIMS(1, 1), TG_DIMS(1, 0), TG_PADDING_SAME),
                 "'strides' must be two numbers");
    BAD_ARGUMENT(tg_conv1d(line, line, 0, 1, TG_PADDING_VALID), "must be at least 1");
    BAD_ARGUMENT(tg_conv1d(line, line, 1, 1, TG_DIMS(1)), "[left, right]");
}
END_TEST

START_TEST(helpers_with_several_results_clear_them_on_failure)
{
    tg_tensor *x = ones(TG_DIMS(3)), *results[] = {x, x, x, x, x, x, x, x};
    ASSERT_FAILS_WITH(tg_split(x, 0, results, 2), TG_ERROR_SHAPE, "does not give 2 parts");
    ASSERT_FAILS_WITH(tg_unstack(x, 1, results + 2, 2), TG_ERROR_SHAPE, "axis 1 is out of range");
    ASSERT_FAILS_WITH(tg_top_k(x, 4, results + 4, results + 5), TG_ERROR_SHAPE, "'k' must be 0 to 3");
    ASSERT_FAILS_WITH(tg_moments(x, TG_DIMS(1), false, results + 6, results + 7), TG_ERROR_SHAPE, "tg_moments");
    for (int i = 0; i < COUNT(results); i++) ck_assert_ptr_null(results[i]);
    ASSERT_FAILS_WITH(tg_top_k(tg_scalar(1), 1, results, results + 1), TG_ERROR_SHAPE, "out of range");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, what_is_no_tensor_is_refused, 0, sample_count());
    tcase_add_loop_test(cases, exactly_the_listed_dtypes_are_taken, 0, sample_count());
    tcase_add_loop_test(cases, shapes_that_do_not_fit_are_refused_and_printed, 0, sample_count());
    tcase_add_loop_test(cases, bad_attributes_and_counts_are_refused, 0, sample_count());
    tcase_add_test(cases, calls_by_name_are_checked);
    tcase_add_test(cases, parameters_out_of_range_are_refused);
    tcase_add_test(cases, dtypes_that_do_not_mix_are_refused);
    tcase_add_test(cases, impossible_shapes_are_refused);
    tcase_add_test(cases, indices_out_of_range_are_refused);
    tcase_add_test(cases, layers_refuse_what_they_cannot_lay_out);
    tcase_add_test(cases, helpers_with_several_results_clear_them_on_failure);
}
