/* What ONNX's own tests of 1.12 leave out: later opsets, images held with their channels last, and bad shapes.
 */
#include <math.h>

#include "tests/extras/onnx/models.h"

#define GIVES(opset, op, inputs, attributes, constants) \
    GRAPH(opset, OUTPUT("y") constants NODE(op, inputs, "'y'", attributes))
#define EXPECT(...) {__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__}))
#define ROW FLOATS("x", "1, 1, 4", 1, 2, 4, 8)
#define RAMP FLOATS("x", "1, 5", 0, 1, 2, 3, 4)
#define SCATTER_ELEMENTS(reduction)                                                            \
    GIVES(18, "ScatterElements", "'x', 'i', 'u'", INT("axis", 1) TEXT("reduction", reduction), \
          FLOATS("x", "2, 2", 4, 5, 6, 7) INT64S("i", "2, 1", -1, 0) FLOATS("u", "2, 1", 9, 3))
#define SCATTER(reduction)                                                \
    GIVES(18, "ScatterND", "'x', 'i', 'u'", TEXT("reduction", reduction), \
          FLOATS("x", "3", 4, 5, 6) INT64S("i", "4, 1", 0, -1, 0, 0) FLOATS("u", "4", 9, 2, 3, 7))
#define PARTS ROW INT64S("three", "", 3) NODE("SplitToSequence", "'x', 'three'", "'s'", INT("axis", 2))
#define MAPPING(mode) TEXT("mode", "linear") TEXT("coordinate_transformation_mode", mode)

#define CODES(name, type, dims, ...) \
    " initializer { name: '" name "' data_type: " #type " dims: [" dims "] int32_data: [" #__VA_ARGS__ "] }"
#define SAMPLED(attributes, ...) \
    GIVES(20, "GridSample", "'x', 'grid'", attributes, ROW FLOATS("grid", "1, 2, 1", __VA_ARGS__))
#define ALIGNED INT("align_corners", 1)

/* Two queries in each of two heads. The scores are 0 for the first key, and ln 3 and 0 for the second, by head.
 */
#define QUERIES \
    FLOATS("q", "1, 2, 2", 1.0986123, 0, 1.0986123, 0) FLOATS("k", "1, 2, 1", 0, 1) FLOATS("v", "1, 2, 1", 4, 8)
#define HEADS INT("q_num_heads", 2) INT("kv_num_heads", 1)
#define ATTENDED(more_inputs, attributes, constants) \
    GIVES(24, "Attention", "'q', 'k', 'v'" more_inputs, HEADS attributes, QUERIES constants)
#define ROTATED(...)                                                                        \
    GIVES(23, "RotaryEmbedding", "'x', 'cos', 'sin', 'i'", INT("num_heads", 1) __VA_ARGS__, \
          ROW FLOATS("cos", "2, 2", 1, 1, 0, -1) FLOATS("sin", "2, 2", 0, 0, 1, 0) INT64S("i", "1, 1", 1))

/* Worked out by hand from the operators' definitions. */
static const struct example {
    const char *model;
    double expected[8];
    int count;
} examples[] = {
    {GIVES(14, "Div", "'a', 'b'", "", INT64S("a", "4", 7, -7, 7, -6) INT64S("b", "4", 2, 2, -2, 2)),
     EXPECT(3, -3, -3, -3)},
    {GIVES(20, "Gelu", "'x'", "", FLOATS("x", "1", 1)), EXPECT(0.84134475)},
    {GIVES(20, "Gelu", "'x'", TEXT("approximate", "tanh"), FLOATS("x", "1", 1)), EXPECT(0.84119199)},
    {GIVES(24, "Swish", "'x'", FLOAT("alpha", 2), FLOATS("x", "1", 1)), EXPECT(0.88079708)},
    {GIVES(13, "Clip", "'x', 'min', 'max'", "", ROW FLOATS("min", "", 5) FLOATS("max", "", 3)),
     EXPECT(3, 3, 3, 3)},
    {GIVES(13, "Clip", "'x', 'min', 'max'", "", ROW FLOATS("min", "", 0) FLOATS("max", "", 6)),
     EXPECT(1, 2, 4, 6)},
    {GIVES(13, "Pow", "'x', 'two'", "", ROW INT64S("two", "", 2)), EXPECT(1, 4, 16, 64)},
    {GIVES(13, "Gather", "'x', 'i'", INT("axis", 2), ROW INT64S("i", "", -2)), EXPECT(4)},
    {GIVES(13, "Constant", "", "attribute { name: 'value_floats' type: FLOATS floats: [1.5, 2] }", ""),
     EXPECT(1.5, 2)},
    {GIVES(13, "Constant", "", INTS("value_ints", 3, 4), ""), EXPECT(3, 4)},
    {GIVES(13, "Constant", "", INT("value_int", 3), ""), EXPECT(3)},
    {GIVES(13, "Constant", "", FLOAT("value_float", 3), ""), EXPECT(3)},
    {GIVES(13, "Identity", "'x'", "",
           "initializer { name: 'x' data_type: 10 dims: 2 int32_data: [15360, 49152] }"),
     EXPECT(1, -2)},
    {GIVES(13, "Not", "'x'", "", "initializer { name: 'x' data_type: 9 dims: 2 raw_data: '\\002\\000' }"),
     EXPECT(0, 1)},
    {GIVES(9, "Slice", "'x'", INTS("starts", -3) INTS("ends", 99) INTS("axes", 2), ROW), EXPECT(2, 4, 8)},
    {GIVES(19, "Pad", "'x', 'pads', '', 'axes'", TEXT("mode", "wrap"),
           ROW INT64S("pads", "2", 2, -1) INT64S("axes", "1", -1)),
     EXPECT(2, 4, 1, 2, 4)},
    {GIVES(13, "Pad", "'x', 'pads', 'value'", "",
           INT64S("x", "1", 5) INT64S("pads", "2", 1, 0) INT64S("value", "", -3)),
     EXPECT(-3, 5)},
    {GRAPH(18, OUTPUT("y") ROW NODE("Split", "'x'", "'a', 'y', ''", INT("axis", 2) INT("num_outputs", 3))),
     EXPECT(4, 8)},
    {GIVES(18, "ReduceMax", "'x', 'axes'", "", FLOATS("x", "2, 0", ) INT64S("axes", "1", 1)),
     EXPECT(-INFINITY, -INFINITY)},
    {GIVES(11, "Softmax", "'x'", "", FLOATS("x", "1, 2, 2", 3, 3, 3, 3)), EXPECT(0.25, 0.25, 0.25, 0.25)},
    {GIVES(13, "SequenceAt", "'s', 'last'", "", PARTS INT64S("last", "", -1)), EXPECT(8)},
    {GIVES(13, "SequenceLength", "'s'", "", PARTS), EXPECT(2)},
    {GIVES(13, "ConcatFromSequence", "'t'", INT("axis", -1),
           PARTS NODE("SequenceInsert", "'s', 'x'", "'t'", "")),
     EXPECT(1, 2, 4, 8, 1, 2, 4, 8)},
    {GIVES(13, "SequenceLength", "'s'", "", NODE("SequenceEmpty", "", "'s'", "")), EXPECT(0)},
    {SCATTER("none"), EXPECT(7, 5, 2)},
    {SCATTER("max"), EXPECT(9, 5, 6)},
    {SCATTER("min"), EXPECT(3, 5, 2)},
    {SCATTER("mul"), EXPECT(756, 5, 12)},
    {GIVES(19, "AveragePool", "'x'", INTS("kernel_shape", 2) INTS("dilations", 2) INTS("pads", 1, 0), ROW),
     EXPECT(2, 2.5, 5)},
    {GIVES(19, "AveragePool", "'x'",
           INTS("kernel_shape", 3) INTS("strides", 3) INTS("pads", 0, 1) INT("ceil_mode", 1)
               INT("count_include_pad", 1),
           ROW),
     EXPECT(7.0 / 3, 4)},
    {GIVES(13, "LRN", "'x'", INT("size", 2) FLOAT("alpha", 2) FLOAT("beta", 1), FLOATS("x", "1, 2, 1", 1, 2)),
     EXPECT(1.0 / 6, 0.4)},
    {GIVES(18, "GroupNormalization", "'x', 's', 'b'", INT("num_groups", 2) FLOAT("epsilon", 0),
           FLOATS("x", "1, 4, 1", 1, 3, 9, 5) FLOATS("s", "2", 1, 2) FLOATS("b", "2", 0, 10)),
     EXPECT(-1, 1, 12, 8)},
    {GIVES(23, "RMSNormalization", "'x', 's'", FLOAT("epsilon", 0),
           FLOATS("x", "2", 1, 7) FLOATS("s", "2", 5, 10)),
     EXPECT(1, 14)},
    {GIVES(23, "RMSNormalization", "'x', 's'", FLOAT("epsilon", 0) INT("axis", 0),
           FLOATS("x", "2, 1", 1, 7) FLOATS("s", "1", 5)),
     EXPECT(1, 7)},
    {GIVES(10, "Resize", "'x', 's'", TEXT("mode", "linear"), FLOATS("x", "2", 0, 4) FLOATS("s", "1", 2)),
     EXPECT(0, 2, 4, 4)},
    {GIVES(18, "Resize", "'x', '', '', 'n'", TEXT("mode", "linear") INT("antialias", 1) INTS("axes", 2),
           ROW INT64S("n", "1", 2)),
     EXPECT(1.75, 5.75)},
    {GIVES(19, "Resize", "'x', '', 's'", MAPPING("half_pixel_symmetric"),
           FLOATS("x", "3", 0, 10, 20) FLOATS("s", "1", 0.5)),
     EXPECT(10)},
    {GIVES(18, "Resize", "'x', '', '', 'n'", TEXT("keep_aspect_ratio_policy", "not_larger"),
           FLOATS("x", "1, 2", 3, 4) INT64S("n", "2", 9, 4)),
     EXPECT(3, 3, 4, 4, 3, 3, 4, 4)},
    {SCATTER_ELEMENTS("none"), EXPECT(4, 9, 3, 7)},
    {SCATTER_ELEMENTS("add"), EXPECT(4, 14, 9, 7)},
    {SCATTER_ELEMENTS("mul"), EXPECT(4, 45, 18, 7)},

    {ATTENDED("", "", ""), EXPECT(7, 6, 7, 6)},
    {ATTENDED("", INT("is_causal", 1), ""), EXPECT(4, 4, 7, 6)},
    {ATTENDED("", INT("is_causal", 1) FLOAT("softcap", 1), ""), EXPECT(4, 4, 6.7598979, 6)},
    {ATTENDED(", 'mask'", "", CODES("mask", 9, "2, 2", 0, 1, 0, 0)), EXPECT(8, 8, 0, 0)},
    {ATTENDED(", '', '', '', 'n'", "", INT64S("n", "1", 1)), EXPECT(4, 4, 4, 4)},
    {ATTENDED(", '', 'old', 'old'", INT("is_causal", 1), FLOATS("old", "1, 1, 1, 1", 0)), EXPECT(2, 2, 5.6, 4)},
    {GRAPH(23, OUTPUT("y") QUERIES NODE("Attention", "'q', 'k', 'v'", "'a', 'b', 'c', 'y'",
                                        HEADS INT("qk_matmul_output_mode", 3))),
     EXPECT(0.25, 0.75, 0.25, 0.75, 0.5, 0.5, 0.5, 0.5)},
    {GIVES(23, "Attention", "'q', 'x', 'x'", "",
           FLOATS("q", "1, 4, 1, 1", 0, 0, 0, 0) FLOATS("x", "1, 2, 1, 1", 3, 5)),
     EXPECT(3, 3, 5, 5)},
    {ROTATED(""), EXPECT(-4, -2, 1, -8)},
    {ROTATED(INT("interleaved", 1)), EXPECT(-2, 1, -4, -8)},
    {SAMPLED(ALIGNED, 0, 1.5), EXPECT(3, 2)},
    {SAMPLED(ALIGNED TEXT("padding_mode", "reflection"), -1.5, 1.5), EXPECT(1.75, 5)},
    {SAMPLED(TEXT("mode", "nearest") TEXT("padding_mode", "border"), 0.1, -9), EXPECT(4, 1)},
    {GIVES(20, "DFT", "'x', 'n', 'axis'", INT("onesided", 1),
           FLOATS("x", "2, 1", 1, 2) INT64S("n", "", 4) INT64S("axis", "", 0)),
     EXPECT(3, 0, 1, -2, -1, 0)},
    {GIVES(20, "DFT", "'x'", INT("onesided", 1) INT("inverse", 1), FLOATS("x", "3, 2", 3, 0, 1, -2, -1, 0)),
     EXPECT(1, 2, 0, 0)},
    {GIVES(21, "QuantizeLinear", "'x', 's'", INT("axis", 2) INT("block_size", 2) INT("output_dtype", 3),
           ROW FLOATS("s", "1, 1, 2", -2, 0.05)),
     EXPECT(0, -1, 80, 127)},
    {GIVES(13, "MatMulInteger", "'a', 'b', 'a0', 'b0'", "",
           CODES("a", 2, "2, 1", 3, 255) CODES("b", 3, "1, 2", -128, 5) CODES("a0", 2, "2", 1, 0)
               CODES("b0", 3, "2", 127, 0)),
     EXPECT(-510, 10, -65025, 1275)},
    {GIVES(13, "QLinearConv", "'x', 'one', 'zero', 'w', 's', 'zero', 'one', 'zero', 'b'", "",
           CODES("x", 3, "1, 1, 2", -4, 100) CODES("w", 3, "2, 1, 1", 1, -1) FLOATS("one", "", 1)
               FLOATS("s", "2", 0.5, 2) CODES("zero", 3, "", 0) CODES("b", 6, "2", 10, 0)),
     EXPECT(3, 55, 8, -128)},
    {GIVES(14, "RNN", "'x', 'w', 'w'", "attribute { name: 'activations' type: STRINGS strings: 'Relu' }",
           FLOATS("x", "3, 1, 1", -1, 1, 3) FLOATS("w", "1, 1, 1", 2)),
     EXPECT(0, 2, 10)},
    {GIVES(15, "Bernoulli", "'p'", INT("dtype", 6), FLOATS("p", "4", 0, 1, 1, 0)), EXPECT(0, 1, 1, 0)},
    {GIVES(15, "Multinomial", "'x'", INT("sample_size", 2), FLOATS("x", "2, 2", -inf, 0, 0, -inf)),
     EXPECT(1, 1, 0, 0)},

    /* As PyTorch or ONNX Runtime has them. */
    {GIVES(19, "Resize", "'x', '', 's'", MAPPING("align_corners"), RAMP FLOATS("s", "2", 1, 0.5)),
     EXPECT(0, 4)},
    {GIVES(19, "Resize", "'x', '', 's'", MAPPING("align_corners"), RAMP FLOATS("s", "2", 1, 1.1)),
     EXPECT(0, 1, 2, 3, 4)},
    {GIVES(19, "Resize", "'x', '', 's'", MAPPING("half_pixel"), RAMP FLOATS("s", "2", 1, 1.1)),
     EXPECT(0, 1, 2, 3, 4)},
    {GIVES(19, "Resize", "'x', 'roi', 's'", MAPPING("tf_crop_and_resize"),
           RAMP FLOATS("roi", "4", 0, 0, 1, 1) FLOATS("s", "2", 1, 0.5)),
     EXPECT(0, 4)},
    {GIVES(11, "Resize", "'x', '', 's'",
           TEXT("coordinate_transformation_mode", "tf_half_pixel_for_nn") TEXT("nearest_mode", "ceil"),
           FLOATS("x", "2, 2", 1, 2, 3, 4) FLOATS("s", "2", 1, 0.5)),
     EXPECT(2, 4)},
    {GIVES(13, "MaxPool", "'x'", INTS("kernel_shape", 3) INTS("pads", 1, 0) TEXT("auto_pad", ""), ROW),
     EXPECT(2, 4, 8)},
    {GIVES(17, "STFT", "'x', 'two', '', 'two'", "", FLOATS("x", "1, 4", 1, 2, 4, 8) INT64S("two", "", 2)),
     EXPECT(3, 0, -1, 0, 12, 0, -4, 0)},
    {GIVES(13, "Cast", "'any'", INT("to", 9),
           INT64S("x", "2, 0", ) NODE("ReduceMax", "'x'", "'any'", INTS("axes", 1))),
     EXPECT(0, 0)},
    {GIVES(13, "Cast", "'all'", INT("to", 9),
           INT64S("x", "2, 0", ) NODE("ReduceMin", "'x'", "'all'", INTS("axes", 1))),
     EXPECT(1, 1)},
};

START_TEST(each_example_holds)
{
    const struct example *example = &examples[_i];
    ASSERT_NOTHING_WRONG(
        wrong_values(output_of(encoded(example->model), NULL), example->expected, example->count, 1e-6, 1e-6));
}
END_TEST

/* A pool of one pixel changes nothing but how the images are held. */
#define BOTH_WAYS(op, more_inputs, attributes, constants)                                \
    GRAPH(18, INPUT("x", 1) OUTPUT("plain") OUTPUT("y")                                  \
                  constants NODE("MaxPool", "'x'", "'held'", INTS("kernel_shape", 1, 1)) \
                      NODE(op, "'x'" more_inputs, "'plain'", attributes)                 \
                          NODE(op, "'held'" more_inputs, "'y'", attributes))

static const char *const on_images[] = {
    BOTH_WAYS("Add", ", 'b'", "", FLOATS("b", "3, 1, 1", 1, 2, 3)),
    BOTH_WAYS("Mul", ", 'b'", "", FLOATS("b", "5", 1, 2, 3, 4, 5)),
    BOTH_WAYS("Sub", ", 'b'", "", FLOATS("b", "2, 1, 1, 1, 1", 1, 2)),
    BOTH_WAYS("Concat", ", 'x'", INT("axis", -3), ""),
    BOTH_WAYS("Shape", "", INT("start", 1), ""),
    BOTH_WAYS("Transpose", "", INTS("perm", 3, 1, 0, 2), ""),
    BOTH_WAYS("Transpose", "", INTS("perm", 0, 3, 1, 2), ""),
    BOTH_WAYS("ReduceMax", ", 'axes'", INT("keepdims", 0), INT64S("axes", "1", 2)),
    BOTH_WAYS("ReduceMean", ", 'axes'", "", INT64S("axes", "2", 1, -1)),
    BOTH_WAYS("Slice", ", 'first', 'end', 'axes'", "",
              INT64S("first", "2", 1, 2) INT64S("end", "2", 3, 4) INT64S("axes", "2", 1, 3)),
    BOTH_WAYS("Pad", ", 'pads'", TEXT("mode", "reflect"), INT64S("pads", "8", 0, 1, 2, 0, 0, 0, 1, 3)),
    BOTH_WAYS("Resize", ", '', 's'", MAPPING("half_pixel"), FLOATS("s", "4", 1, 1, 2, 0.6)),
    BOTH_WAYS("Resize", ", '', '', 'n'", MAPPING("align_corners"), INT64S("n", "4", 2, 3, 7, 3)),
    BOTH_WAYS("Resize", ", '', '', 'n'", MAPPING("pytorch_half_pixel"), INT64S("n", "4", 2, 3, 7, 3)),
    BOTH_WAYS("Flatten", "", "", ""),
};

START_TEST(the_layout_of_images_changes_no_result)
{
    tg_onnx *model = tg_onnx_load(encoded(on_images[_i]));
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(2, 3, 4, 5), -1, 1), *y[2];
    ASSERT_OK(tg_onnx_run(model, &x, y));
    ASSERT_NOTHING_WRONG(wrong_tensor(y[1], y[0], 1e-5, 1e-6));
    tg_onnx_free(model);
}
END_TEST

/* With no recurrent weights for the candidate, it does not matter when a GRU resets; nor do peepholes of 0. */
#define OPERANDS "'x', 'w', 'r', 'b', 'lengths', 'h'"
#define BOTH TEXT("direction", "bidirectional")
#define SEQUENCE_INPUTS INPUT("x", 1) INPUT("w", 1) INPUT("r", 1) INPUT("b", 1) INPUT("lengths", 6)
#define PORTS SEQUENCE_INPUTS INPUT("h", 1) OUTPUT("y") OUTPUT("last") OUTPUT("y2") OUTPUT("last2")

static const char two_lstms[] = GRAPH(14, PORTS FLOATS("p", "2, 6", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
                                              NODE("LSTM", OPERANDS ", 'h'", "'y', 'last'", BOTH)
                                                  NODE("LSTM", OPERANDS ", 'h', 'p'", "'y2', 'last2'", BOTH));
static const char two_grus[] =
    GRAPH(14, PORTS NODE("GRU", OPERANDS, "'y', 'last'", BOTH)
                  NODE("GRU", OPERANDS, "'y2', 'last2'", BOTH INT("linear_before_reset", 1)));

START_TEST(going_step_by_step_agrees_with_the_fused_layers)
{
    bool is_lstm = _i;
    int64_t rows = is_lstm ? 8 : 6;
    tg_onnx *model = tg_onnx_load(encoded(is_lstm ? two_lstms : two_grus));
    tg_tensor *r = drawn_tensor(TG_FLOAT32, TG_DIMS(2, rows, 2), -1, 1),
              *b = drawn_tensor(TG_FLOAT32, TG_DIMS(2, 2 * rows), -1, 1), *y[4];
    if (!is_lstm) {
        r = tg_slice_update(r, tg_zeros(TG_FLOAT32, TG_DIMS(2, 2, 2)), TG_DIMS(0, 4));
        b = tg_slice_update(b, tg_zeros(TG_FLOAT32, TG_DIMS(2, 2)), TG_DIMS(0, 10));
    }
    tg_tensor *inputs[] = {drawn_tensor(TG_FLOAT32, TG_DIMS(4, 3, 5), -1, 1),
                           drawn_tensor(TG_FLOAT32, TG_DIMS(2, rows, 5), -1, 1),
                           r,
                           b,
                           LIST_OF(TG_INT32, 4, 1, 3),
                           drawn_tensor(TG_FLOAT32, TG_DIMS(2, 3, 2), -1, 1)};
    ASSERT_OK(tg_onnx_run(model, inputs, y));
    ASSERT_SHAPE(y[0], TG_FLOAT32, TG_DIMS(4, 2, 3, 2));
    for (int i = 0; i < 2; i++) ASSERT_NOTHING_WRONG(wrong_tensor(y[i + 2], y[i], 1e-5, 1e-6));
    tg_onnx_free(model);
}
END_TEST

static const struct distribution {
    const char *model;
    double mean, variance;
} distributions[] = {
    {GIVES(18, "RandomUniform", "", INTS("shape", 4000) FLOAT("low", 1) FLOAT("high", 7), ""), 4, 3},
    {GIVES(18, "RandomNormalLike", "'x'", FLOAT("mean", -3) FLOAT("scale", 2),
           INT64S("n", "1", 4000) NODE("ConstantOfShape", "'n'", "'x'", "")),
     -3, 4},
};

START_TEST(each_compiled_run_draws_anew)
{
    tg_onnx *model = tg_onnx_load(encoded(distributions[_i].model));
    tg_program *program = tg_compile(run_model, model, 0, 1);
    tg_tensor *y[2];
    for (int i = 0; i < 2; i++) ASSERT_OK(tg_run(program, NULL, &y[i]));
    ASSERT_CLOSE(tg_mean(y[1], TG_ALL_AXES), 0.05, 0, distributions[_i].mean);
    ASSERT_CLOSE(tg_variance(tg_sub(y[0], y[1]), TG_ALL_AXES), 0.1, 0, 2 * distributions[_i].variance);
    tg_program_free(program);
    tg_onnx_free(model);
}
END_TEST

static const struct misuse {
    const char *model;
    tg_status status;
    const char *cause;
} misuses[] = {
    {GIVES(13, "Gather", "'x', 'i'", INT("axis", 2), ROW INT64S("i", "1", -5)), TG_ERROR_SHAPE,
     "(Gather): gather: "},
    {GIVES(13, "GatherND", "'x', 'i'", "", FLOATS("x", "2, 2", 1, 2, 3, 4) INT64S("i", "2", 0, 2)),
     TG_ERROR_SHAPE, "gather: "},
    {GIVES(13, "GatherND", "'x', 'i'", "", FLOATS("x", "2", 1, 2) INT64S("i", "2", 0, 0)), TG_ERROR_SHAPE,
     "does not suit the data"},
    {GIVES(13, "Reshape", "'x', 's'", "", ROW INT64S("s", "9", 4, 1, 1, 1, 1, 1, 1, 1, 1)), TG_ERROR_SHAPE,
     "'shape' has 9 numbers"},
    {GIVES(13, "Transpose", "'x'", INTS("perm", 0, 1, -2), ROW), TG_ERROR_SHAPE, "'perm' has axis 1 twice"},
    {GIVES(13, "Transpose", "'x'", INTS("perm", 0, 1), ROW), TG_ERROR_SHAPE, "each of 3 axes"},
    {GIVES(11, "Split", "'x'", INTS("split", 3) INT("axis", 2), ROW), TG_ERROR_SHAPE, "add up to 4"},
    {GIVES(11, "Split", "'x'", INTS("split", 3, 1), ROW), TG_ERROR_SHAPE, "as many outputs as parts"},
    {GIVES(9, "Slice", "'x'", INTS("starts", 0) INTS("ends", 1, 1), ROW), TG_ERROR_SHAPE,
     "one start, end and step"},
    {GIVES(2, "Pad", "'x'", INTS("pads", 0, 0), ROW), TG_ERROR_SHAPE, "two numbers for each of 3 axes"},
    {GIVES(2, "Pad", "'x'", INTS("pads", 0, 0, -3, 0, 0, -2), ROW), TG_ERROR_SHAPE, "takes more from an axis"},
    {GIVES(11, "Range", "'x', 'x', 'x'", "", ROW), TG_ERROR_SHAPE, "input 0 must have one element"},
    {GIVES(11, "Range", "'zero', 'zero', 'zero'", "", FLOATS("zero", "", 0)), TG_ERROR_ARGUMENT,
     "cannot count"},
    {GIVES(13, "DepthToSpace", "'x'", INT("blocksize", 2), ROW), TG_ERROR_SHAPE,
     "rank of 3, but must have at least 4"},
    {GIVES(13, "DepthToSpace", "'x'", INT("blocksize", 0), FLOATS("x", "1, 1, 1, 1", 1)), TG_ERROR_SHAPE,
     "must divide"},
    {GIVES(13, "MaxPool", "'x'", INTS("kernel_shape", 2) INTS("strides", 0), ROW), TG_ERROR_SHAPE,
     "'strides' must be 1 numbers from 1"},
    {GIVES(13, "Neg", "'s'", "", PARTS), TG_ERROR_ARGUMENT, "needs a tensor, but got a sequence"},
    {GIVES(13, "SequenceLength", "'x'", "", ROW), TG_ERROR_ARGUMENT, "needs a sequence, but got a tensor"},
    {GIVES(13, "SequenceAt", "'s', 'three'", "", PARTS), TG_ERROR_SHAPE, "one of 2 items"},
    {GIVES(13, "Identity", "'s'", "", PARTS), TG_ERROR_ARGUMENT, "output 'y' is a sequence"},
    {GIVES(13, "MatMul", "'i', 'i'", "", INT64S("i", "1", 2)), TG_ERROR_DTYPE, "int64"},
    {GIVES(11, "OneHot", "'i', 'i', 'i'", "", INT64S("i", "1", 2)), TG_ERROR_SHAPE, "two values"},
    {GIVES(14, "LSTM", "'x', 'x', 'x'", "", ROW), TG_ERROR_SHAPE, "the weights do not suit"},
    {GIVES(20, "DFT", "'x'", "", ROW), TG_ERROR_SHAPE, "a last axis of 1 or 2"},
    {GIVES(17, "HannWindow", "'n'", "", INT64S("n", "", -1)), TG_ERROR_SHAPE, "must be a length"},
    {GIVES(17, "STFT", "'x', 'n'", "", FLOATS("x", "1, 1, 1", 1) INT64S("n", "", 1)), TG_ERROR_SHAPE,
     "a window or a frame length"},
    {GIVES(20, "GridSample", "'x', 'x'", "", ROW), TG_ERROR_SHAPE, "a coordinate for each"},
    {GIVES(13, "SpaceToDepth", "'x'", INT("blocksize", 2), FLOATS("x", "1, 1, 1, 1", 1)), TG_ERROR_SHAPE,
     "must divide"},
    {GIVES(23, "Attention", "'x', 'x', 'x'", "", ROW), TG_ERROR_SHAPE, "'q_num_heads' must divide"},
    {GIVES(23, "Attention", "'x', 'x', 'x'", INT("q_num_heads", 1) INT("kv_num_heads", 2), ROW), TG_ERROR_SHAPE,
     "those of the queries"},
    {GIVES(13, "Resize", "'x'", "", ROW), TG_ERROR_ARGUMENT, "scales or sizes"},
    {GIVES(13, "Resize", "'x', '', 's'", "", ROW FLOATS("s", "3", 1, 1, -2)), TG_ERROR_SHAPE,
     "cannot resize a length of 4 to -8"},
    {GIVES(13, "Resize", "'x', '', 's'", "", ROW FLOATS("s", "1", 1)), TG_ERROR_SHAPE,
     "'scales' is read on the host, as 3 numbers"},
    {GIVES(13, "Resize", "'i', '', '', 'i'", TEXT("mode", "cubic"), INT64S("i", "1", 2)), TG_ERROR_DTYPE,
     "only the mode 'nearest'"},
};

START_TEST(what_does_not_fit_fails_the_run)
{
    ASSERT_NULL_WITH(output_of(encoded(misuses[_i].model), NULL), misuses[_i].status, misuses[_i].cause);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(each_example_holds, examples);
    ADD_FOR_ROWS(the_layout_of_images_changes_no_result, on_images);
    tcase_add_loop_test(cases, going_step_by_step_agrees_with_the_fused_layers, 0, 2);
    ADD_FOR_ROWS(each_compiled_run_draws_anew, distributions);
    ADD_FOR_ROWS(what_does_not_fit_fails_the_run, misuses);
}
