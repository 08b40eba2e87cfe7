/* ONNX's own tests, as Debian's libonnx-testdata installs them. Each model gives its expected outputs, or is
 * refused as unsupported; none may give another answer. */
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "extras/onnx/file/tensors.h"
#include "tests/extras/onnx/models.h"

static const struct suite {
    const char *folders;
    int least_right;
} suites[] = {{"node/*", 709}, {"pytorch-converted/*", 69}, {"pytorch-operator/*", 28}, {"simple/*", 6}};

static tg_tensor *stored(const char *folder, const char *side, int index)
{
    char path[512];
    snprintf(path, sizeof path, "%s/test_data_set_0/%s_%d.pb", folder, side, index);
    ProtobufCBinaryData bytes = {0};
    int descriptor = tgi_onnx_open(path, &bytes.len);
    bytes.data = malloc(bytes.len);
    ASSERT_OK(tgi_onnx_read(descriptor, path, 0, bytes.data, bytes.len));
    close(descriptor);
    Onnx__TensorProto *proto = onnx__tensor_proto__unpack(NULL, bytes.len, bytes.data);
    free(bytes.data);
    /* NumPy has no bfloat16, so they were stored as UINT16. */
    if (proto->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__UINT16)
        proto->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16;
    tg_tensor *x = tgi_onnx_decode(proto, &(struct folder){path});
    onnx__tensor_proto__free_unpacked(proto, NULL);
    return x;
}

/* Whether it is supported. */
static bool check_model(const char *folder)
{
    char path[512];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    tg_onnx *model = tg_onnx_load(path);
    tg_tensor *inputs[16], *outputs[16];
    for (int i = 0; model && i < tg_onnx_input_count(model); i++) inputs[i] = stored(folder, "input", i);
    bool has_run = tg_onnx_run(model, inputs, outputs) == TG_OK;
    if (!has_run)
        ASSERT_FOR(wrong_error(model ? TG_ERROR_ARGUMENT : TG_ERROR_FORMAT, "not supported"), "%s", folder);
    for (int i = 0; has_run && i < tg_onnx_output_count(model); i++) {
        tg_tensor *expected = stored(folder, "output", i);
        tg_dtype dtype = tg_dtype_of(expected);
        ASSERT_FOR(wrong_shape(outputs[i], dtype, tg_shape(expected)), "%s", folder);
        /* Its spectra were found in float64. In float32, each frequency has the rounding of the largest. */
        bool is_spectrum = strstr(folder, "test_dft") || strstr(folder, "test_stft");
        double absolute = is_spectrum ? 2e-7 * tg_item(tg_max(expected, TG_ALL_AXES)) : 1e-6;
        /* ONNX's own tolerance. Its bfloat16 is cut off, not rounded. */
        ASSERT_FOR(wrong_tensor(outputs[i], expected, dtype == TG_BFLOAT16 ? 0x1p-7 : 1e-3, absolute), "%s",
                   folder);
    }
    tg_onnx_free(model);
    return has_run;
}

START_TEST(each_model_is_right_or_refused)
{
    char pattern[128];
    snprintf(pattern, sizeof pattern, "/usr/share/libonnx-testdata/data/%s", suites[_i].folders);
    glob_t folders;
    ck_assert_msg(glob(pattern, GLOB_ONLYDIR, NULL, &folders) == 0, "no %s: install libonnx-testdata", pattern);
    int right = 0;
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        /* These give an input that their own model declares otherwise. */
        if (strstr(folders.gl_pathv[i], "castlike") && strstr(folders.gl_pathv[i], "BFLOAT16")) continue;
        /* These expect NumPy's own draws. */
        if (strstr(folders.gl_pathv[i], "bernoulli")) continue;
        /* PyTorch and ONNX Runtime agree with each other against these, and operators.c has their values. */
        if (strstr(folders.gl_pathv[i], "resize_downsample_scales") &&
            strstr(folders.gl_pathv[i], "align_corners"))
            continue;
        tg_scope_begin();
        right += check_model(folders.gl_pathv[i]);
        tg_scope_end();
    }
    globfree(&folders);
    ck_assert_int_ge(right, suites[_i].least_right);
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(each_model_is_right_or_refused, suites); }
