/* The sweep's cases as saved files. */
#include "tests/sweep/sweep.h"

#include "tests/extras/files/scratch.h"
#include "tests/extras/onnx/runtime.h"

#define CONVOLUTIONS "conv conv1d conv2d conv3d depthwise_conv2d conv_transpose conv2d_transpose"

static const struct refusal refusals[] = {
    {NULL, COMPLEX | CODES},
    {"complex quantize fft ifft rfft irfft"},
    {"cholesky triangular_solve solve inverse det log_abs_det eigenvalues singular_values qr eigh svd"},
    {"dropout random random_categorical attention_with"},
    {"erfc lgamma digamma atan2 angle cumprod diagonal diagonal_matrix"},
    {"asin acos atan asinh acosh atanh erf gelu_erf lstm gru", TG_DTYPE_BIT(TG_FLOAT64)},
    {CONVOLUTIONS " avg_pool avg_pool3d lrn", TG_DTYPE_BIT(TG_FLOAT64)},
    {CONVOLUTIONS " max_pool avg_pool max_pool3d avg_pool3d dilation2d", .from_order = 1},
    {"prod strided_slice mirror_pad einsum", .from_order = 1},
    {NULL},
};

static tg_status save(struct sweep_case *c, const char *path)
{
    struct run run = eager_run(c, PLAIN_FEED);
    tg_program *program = tg_compile(run_case, c, c->input_count, c->output_count);
    ASSERT_OK(tg_run(program, run.inputs, run.outputs));
    tg_status status = tg_onnx_save(program, path);
    tg_program_free(program);
    return status;
}

/* A step on real inputs may be refused for a complex tensor that it makes, which then names the cause. */
static void count_refusal(struct tally *tally, struct sweep_case c)
{
    for (tg_dtype dtype = TG_COMPLEX64; dtype <= TG_COMPLEX128; dtype++)
        if (may_refuse(tally, &c) && strstr(tg_error_message(), tg_dtype_name(dtype))) c.dtype = dtype;
    tally_refusal(tally, &c);
}

/* A saved recurrent layer whose weights or first state are not finite is NaN from its first step, where ours
 * may take one more to get there. It must never give a number that ours does not. */
static void allow_early_nans(const struct sweep_case *c, struct run *run, tg_tensor *got)
{
    bool is_recurrent = strcmp(c->sample.op, "lstm") == 0 || strcmp(c->sample.op, "gru") == 0;
    if (is_recurrent && (run->feed == LAST_NAN_FEED || run->feed == MINUS_INFINITY_FEED))
        *run->outputs = tg_where(tg_is_nan(got), got, *run->outputs);
}

static void check_case(struct tally *tally, struct sweep_case *c)
{
    const char *path = scratch_path("saved.onnx");
    if (save(c, path)) {
        count_refusal(tally, *c);
    } else if (open_saved(path)) {
        tally_fault(tally, c, PLAIN_FEED, "the file is rejected", tg_error_message());
        tg_error_clear();
    } else {
        for (int feed = 0; feed < FEED_COUNT; feed++) {
            struct run run = eager_run(c, feed);
            tg_tensor *outputs[MOST_CASE_OUTPUTS];
            tg_status status = run_saved(run.inputs, c->input_count, outputs, c->output_count);
            if (!status && !run.status) allow_early_nans(c, &run, *outputs);
            tally_run(tally, c, &run, status, outputs);
        }
        close_saved();
    }
}

START_TEST(a_saved_file_means_what_eager_calls_do)
{
    struct tally tally = {"saved ONNX", refusals};
    for (int i = 0; i < case_count(); i++) {
        tg_scope_begin();
        struct sweep_case c = case_at(i);
        check_case(&tally, &c);
        tg_scope_end();
    }
    ASSERT_NOTHING_WRONG(wrong_tally(&tally));
}
END_TEST

void add_tests(TCase *cases)
{
    case_count();
    tcase_add_test(cases, a_saved_file_means_what_eager_calls_do);
}
