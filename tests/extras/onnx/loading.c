/* What a file may hold, and what is refused. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/extras/onnx/models.h"

#define RELU NODE("Relu", "'x'", "'y'", "")
#define WITH_W(initializer) \
    GRAPH(18, X_TO_Y NODE("Add", "'x', 'w'", "'y'", "") " initializer { name: 'w' " initializer " }")
#define ENTRY(key, value) " external_data { key: '" key "' value: '" value "' }"
#define EXTERNAL(location, ...) \
    WITH_W("data_type: 1 dims: 2 data_location: EXTERNAL" ENTRY("location", location) __VA_ARGS__)
#define CODES " initializer { name: 'w' data_type: 3 int32_data: -128 }"
#define GIVES(op, name) NODE(op, "'x'", "'" name "'", "") OUTPUT(name)

static const struct refusal {
    const char *model, *cause;
} refusals[] = {
    {"ir_version: 8", "it has no graph"},
    {GRAPH(18, X_TO_Y NODE("Add", "'x', 'z'", "'y'", "") NODE("Neg", "'y'", "'z'", "")), "is part of a cycle"},
    {GRAPH(18, X_TO_Y), "'y' is used, but is not defined"},
    {GRAPH(18, X_TO_Y RELU RELU), "it defines 'y' twice"},
    {GRAPH(18, X_TO_Y NODE("Add", "'x', ''", "'y'", "")), "leaves out a value that is needed"},
    {GRAPH(27, X_TO_Y RELU), "opset 27 (the node of 'y')"},
    {GRAPH(19, X_TO_Y NODE("Gelu", "'x'", "'y'", "")), "the operator Gelu in opset 19"},
    {GRAPH(18, X_TO_Y CALL("Relu", "'x'", "'y'", "")), "the operator ours.Relu"},
    {GRAPH(18, X_TO_Y NODE("Relu", "'x', 'x'", "'y'", "")), "Relu with 2 inputs"},
    {GRAPH(18, X_TO_Y NODE("Relu", "'x'", "'y', 'z'", "")), "Relu with 2 outputs"},
    {GRAPH(18, X_TO_Y NODE("Concat", "'x'", "'y'", "")), "Concat without 'axis'"},
    {GRAPH(18, X_TO_Y NODE("Elu", "'x'", "'y'", INT("alpha", 1))), "Elu with a 'alpha' of that kind"},
    {GRAPH(18, X_TO_Y NODE("Elu", "'x'", "'y'", FLOAT("alpha", 1) FLOAT("alpha", 2))),
     "'alpha' of the node of 'y' is repeated"},
    {GRAPH(18, X_TO_Y NODE("Cast", "'x'", "'y'", INT("to", 17))), "the element type 17"},
    {GRAPH(18, X_TO_Y NODE("Constant", "", "'y'", "")), "must have one value"},
    {GRAPH(18, X_TO_Y NODE("GRU", "'x', 'x', 'x'", "'y'",
                           "attribute { name: 'activations' type: STRINGS strings: ['Sigmoid', 'Relu'] }")),
     "GRU with activations = Sigmoid,Relu"},
    {GRAPH(18, INPUT("x", 8) OUTPUT("x")), "the element type STRING (input 'x')"},
    {GRAPH(18, "input { name: 'x' type { sequence_type {} } }"), "a value that is no tensor (input 'x')"},
    {GRAPH(18, "input { name: 'x' type { tensor_type { elem_type: 1 shape { dim: [{}, {}, {}, {}, {}, {}, {}, "
               "{}, {}] } } } }"),
     "more than 8 axes"},
    {GRAPH(18, "sparse_initializer { values { name: 'y' } }" OUTPUT("y")),
     "not supported: sparse initializers"},
    {GRAPH(18, X_TO_Y NODE("Transpose", "'w'", "'t'", "") NODE("Neg", "'t'", "'y'", "") CODES),
     "Neg with INT8"},
    {GRAPH(18, X_TO_Y NODE("CastLike", "'x', 'w'", "'y'", "") CODES), "CastLike with INT8"},
    {GRAPH(18,
           X_TO_Y NODE("QuantizeLinear", "'x', 'x', 'w'", "'q'", "") NODE("Add", "'q', 'q'", "'y'", "") CODES),
     "Add with INT8"},
    {WITH_W("data_type: 5"), "the element type INT16 (initializer 'w')"},
    {WITH_W("data_type: 1 dims: 3 float_data: [1, 2]"), "'w' has more or fewer elements"},
    {WITH_W("data_type: 1 dims: 1000000000000 raw_data: 'abcd'"), "'w' has more or fewer elements"},
    {WITH_W("data_type: 1 dims: [4294967296, 4294967296]"), "impossible length"},
    {WITH_W("data_type: 1 dims: -1"), "a negative or"},
    {WITH_W("data_type: 1 dims: [1, 1, 1, 1, 1, 1, 1, 1, 1] float_data: 1"), "more than 8 axes"},
    {EXTERNAL("../data", ""), "not inside the model's folder"},
    {EXTERNAL("inner/../../data", ""), "not inside the model's folder"},
    {EXTERNAL("/data", ""), "not inside the model's folder"},
    {EXTERNAL("", ""), "not inside the model's folder"},
    {EXTERNAL("model.onnx", ENTRY("offset", "100000")), "does not fit its shape"},
    {EXTERNAL("model.onnx", ENTRY("offset", "-1")), "does not fit its shape"},
    {EXTERNAL("model.onnx", ENTRY("length", "4")), "does not fit its shape"},
    {GRAPH(18, X_TO_Y CALL("F", "'x'", "'y'", "")) FUNCTION("F", "'x'", "'y'", CALL("G", "'x'", "'y'", ""))
         FUNCTION("G", "'x'", "'y'", CALL("F", "'x'", "'y'", "")),
     "'F' calls itself"},
    {GRAPH(18, "") FUNCTION("F", "", "", "") FUNCTION("F", "", "", ""), "defines the function 'F' twice"},
    {GRAPH(18, X_TO_Y CALL("F", "'x', 'x'", "'y'", "")) FUNCTION("F", "'x'", "'y'", RELU),
     "more inputs or outputs than its function"},
    {GRAPH(18,
           X_TO_Y NODE("If", "'x'", "'y'", BRANCH("then_branch", GIVES("Neg", "a")) BRANCH("else_branch", ""))),
     "each branch of"},
    {GRAPH(18, X_TO_Y NODE("If", "'x'", "'y'",
                           BRANCH("then_branch", GIVES("Neg", "a")) BRANCH("else_branch", OUTPUT("a")))),
     "'a' is used, but"},
};

START_TEST(a_wrong_file_is_refused)
{
    ASSERT_NULL_WITH(tg_onnx_load(encoded(refusals[_i].model)), TG_ERROR_FORMAT, refusals[_i].cause);
}
END_TEST

START_TEST(all_that_is_not_supported_is_listed_at_once)
{
    const char *path =
        encoded(GRAPH(18, X_TO_Y NODE("Det", "'x'", "'a'", "name: 'first'") NODE("Det", "'a'", "'b'", "")
                              NODE("Pad", "'b', 'b'", "'y'", TEXT("mode", "odd") INT("new", 1))));
    ASSERT_NULL_WITH(
        tg_onnx_load(path), TG_ERROR_FORMAT,
        "model.onnx: not supported: the operator Det (node 'first'); Pad with mode = odd (the node of 'y'); "
        "Pad with the attribute 'new' (the node of 'y'); and 1 more");
    char text[400] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    ASSERT_FAILS_WITH(tg_onnx_describe(stream, path), TG_ERROR_FORMAT, "tg_onnx_describe: ");
    fclose(stream);
    ck_assert_str_eq(
        text, "input 'x': float32[...]\noutput 'y': unknown[...]\n"
              "unsupported: the operator Det (node 'first')\nunsupported: the operator Det (the node of 'b')\n"
              "unsupported: Pad with mode = odd (the node of 'y')\n"
              "unsupported: Pad with the attribute 'new' (the node of 'y')\n");
}
END_TEST

START_TEST(a_file_that_is_cut_short_never_loads)
{
    /* The opset comes last in the file, and the last of its bytes are its version. */
    struct bytes whole = content_of(encoded(WITH_W("data_type: 1 dims: 1 float_data: 2")));
    for (size_t size = 0; size < whole.size; size++)
        ASSERT_NULL_WITH(tg_onnx_load(file_of((struct bytes){whole.at, size})), TG_ERROR_FORMAT,
                         "tg_onnx_load: ");
    ASSERT_NULL_WITH(tg_onnx_load(FILE_OF("\x3A\x00\x3A\x00")), TG_ERROR_FORMAT, "damaged");
    ASSERT_NULL_WITH(tg_onnx_load(FILE_OF("\x0A\x00")), TG_ERROR_FORMAT, "damaged");
    ASSERT_NULL_WITH(tg_onnx_load(scratch_path("absent")), TG_ERROR_FILE, "tg_onnx_load: cannot open");
    ASSERT_NULL_WITH(tg_onnx_load(scratch_path(".")), TG_ERROR_FILE, "not a regular file");
    const char *huge = FILE_OF("");
    ck_assert_int_eq(truncate(huge, INT64_C(1) << 31), 0);
    ASSERT_NULL_WITH(tg_onnx_load(huge), TG_ERROR_FORMAT, "less than 2 GiB");
}
END_TEST

START_TEST(a_model_loads_from_memory)
{
    struct bytes whole = content_of(encoded(WITH_W("data_type: 1 dims: 1 float_data: 2")));
    tg_onnx *model = tg_onnx_load_bytes(whole.at, whole.size);
    ASSERT_NULL_WITH(tg_onnx_load_bytes(whole.at, whole.size - 1), TG_ERROR_FORMAT,
                     "tg_onnx_load_bytes: it is damaged");
    ASSERT_NULL_WITH(tg_onnx_load_bytes(NULL, 1), TG_ERROR_ARGUMENT, "'bytes'");
    whole = content_of(encoded(EXTERNAL("model.onnx", "")));
    ASSERT_NULL_WITH(tg_onnx_load_bytes(whole.at, whole.size), TG_ERROR_FORMAT, "in memory has no folder");
    tg_tensor *x = TG_VECTOR(5);
    ASSERT_OK(tg_onnx_run(model, &x, &x));
    ASSERT_EXACTLY(x, 7);
    tg_onnx_free(model);
}
END_TEST

/* Function i calls the next one `calls` times. */
static const char *chain_of_functions(int count, int calls)
{
    static char text[16384];
    char *end = stpcpy(text, GRAPH(18, X_TO_Y CALL("F0", "'x'", "'y'", "")));
    for (int i = 0; i < count; i++) {
        end += sprintf(end, "functions { domain: 'ours' name: 'F%d' input: 'x' output: 'x'", i);
        for (int call = 0; i + 1 < count && call < calls; call++)
            end += sprintf(end, CALL("F%d", "'x', '', '', '', '', '', '', ''", "", ""), i + 1);
        end = stpcpy(end, " input: ['', '', '', '', '', '', ''] }");
    }
    return encoded(text);
}

START_TEST(nesting_and_size_have_limits)
{
    ASSERT_EXACTLY(output_of(chain_of_functions(32, 1), (tg_tensor *[]){TG_VECTOR(5)}), 5);
    ASSERT_NULL_WITH(tg_onnx_load(chain_of_functions(33, 1)), TG_ERROR_FORMAT, "nest more than 32 deep");
    ASSERT_NULL_WITH(tg_onnx_load(chain_of_functions(30, 2)), TG_ERROR_FORMAT, "more than 4194304 parts");

    char text[4096], *end = stpcpy(text, "graph {");
    for (int i = 0; i < 22; i++) end = stpcpy(end, "node { attribute { g {");
    for (int i = 0; i < 22; i++) end = stpcpy(end, "} } }");
    stpcpy(end, "}");
    ASSERT_NULL_WITH(tg_onnx_load(encoded(text)), TG_ERROR_FORMAT, "nest more than 64 deep");
}
END_TEST

#define SHARER(name)              \
    " initializer { name: '" name \
    "' data_type: 1 dims: 2 data_location: EXTERNAL" ENTRY("location", "data") " }"

START_TEST(a_small_file_cannot_ask_for_much_or_forge_a_line)
{
    ck_assert_int_eq(rename(file_of((struct bytes){"8 bytes", 8}), scratch_path("data")), 0);
    tg_onnx_free(tg_onnx_load(encoded(GRAPH(18, SHARER("a") SHARER("b") SHARER("c") SHARER("d")))));
    ASSERT_OK(tg_error());
    ASSERT_NULL_WITH(
        tg_onnx_load(encoded(GRAPH(18, SHARER("a") SHARER("b") SHARER("c") SHARER("d") SHARER("e")))),
        TG_ERROR_FORMAT, "read four times over");
    ASSERT_NULL_WITH(tg_onnx_load(encoded(GRAPH(18, X_TO_Y NODE("New\\nline", "'x'", "'y'", "")))),
                     TG_ERROR_FORMAT, "the operator New?line");
}
END_TEST

START_TEST(external_data_is_read_from_the_models_folder_alone)
{
    const float numbers[] = {1, 20, 300};
    const char *data = file_of((struct bytes){(const char *)numbers, sizeof numbers});
    ck_assert_int_eq(symlink(data, scratch_path("link")), 0);
    const char *path = encoded(EXTERNAL("link", ENTRY("offset", "4") ENTRY("length", "8")));
    tg_onnx *model = tg_onnx_load(path);
    ASSERT_OK(tg_onnx_write_back(model, path));
    tg_onnx_free(model);
    unlink(scratch_path("link"));
    ASSERT_EXACTLY(output_of(scratch_path("model.onnx"), (tg_tensor *[]){TG_VECTOR(1, 2)}), 21, 302);
    ASSERT_NULL_WITH(tg_onnx_load(encoded(EXTERNAL("link", ""))), TG_ERROR_FILE, "cannot open");

    ck_assert_int_eq(symlink(SOURCE_ROOT "/LICENSE", scratch_path("link")), 0);
    ASSERT_NULL_WITH(tg_onnx_load(scratch_path("model.onnx")), TG_ERROR_FORMAT,
                     "not inside the model's folder");
}
END_TEST

START_TEST(a_model_and_its_data_may_be_links_into_one_other_folder)
{
    const float numbers[] = {20, 300};
    char snapshot[512], model[600], data[600];
    snprintf(snapshot, sizeof snapshot, "%s", scratch_path("snapshot"));
    snprintf(model, sizeof model, "%s/model.onnx", snapshot);
    snprintf(data, sizeof data, "%s/data", snapshot);
    ck_assert_int_eq(mkdir(snapshot, 0700), 0);
    ck_assert_int_eq(symlink(file_of((struct bytes){(const char *)numbers, sizeof numbers}), data), 0);
    ck_assert_int_eq(symlink(encoded(EXTERNAL("data", "")), model), 0);
    ASSERT_EXACTLY(output_of(model, (tg_tensor *[]){TG_VECTOR(1, 2)}), 21, 302);

    /* With the model itself in the folder, the data is outside. */
    ck_assert_int_eq(rename(scratch_path("model.onnx"), model), 0);
    ASSERT_NULL_WITH(tg_onnx_load(model), TG_ERROR_FORMAT, "not inside the model's folder");
    ck_assert(unlink(model) == 0 && unlink(data) == 0 && rmdir(snapshot) == 0);
}
END_TEST

/* The branch's own 'late' is not the one that the graph makes from the If's result. */
START_TEST(nodes_may_come_in_any_order)
{
    const char *path = encoded(
        GRAPH(18, X_TO_Y NODE("Sub", "'late', 'x'", "'y'", "")
                      NODE("If", "'test'", "'chosen'",
                           BRANCH("then_branch", NODE("Mul", "'late', 'minus'", "'z'", "")
                                                     NODE("Abs", "'x'", "'late'", "") OUTPUT("z"))
                               BRANCH("else_branch", OUTPUT("twice"))) CALL("F", "'chosen'", "'late'", "")
                          NODE("Neg", "'x'", "'minus'", "") NODE("Add", "'x', 'x'", "'twice'", "")
                              NODE("Cast", "'x'", "'test'", INT("to", 9)))
            FUNCTION("F", "'x'", "'y'", NODE("Add", "'a', 'x'", "'y'", "") NODE("Mul", "'x', 'x'", "'a'", "")));
    ASSERT_EXACTLY(output_of(path, (tg_tensor *[]){TG_VECTOR(3)}), 81 - 9 - 3);
}
END_TEST

#define SLOPE "attribute { name: 'alpha' ref_attr_name: 'slope' type: FLOAT }"

START_TEST(functions_take_attributes_defaults_and_overloads)
{
    const char *path = encoded(
        GRAPH(18,
              X_TO_Y CALL("F", "'x'", "'a'", FLOAT("slope", 2) "future: 'skipped'") CALL("F", "'x'", "'b'", "")
                  CALL("F", "'x'", "'c'", "overload: 'bare'") CALL("G", "'x'", "'d'", FLOAT("outer", 3))
                      NODE("Concat", "'a', 'b', 'c', 'd'", "'y'", INT("axis", 0)))
            FUNCTION(
                "F", "'x'", "'y'",
                NODE("LeakyRelu", "'x'", "'y'", SLOPE) "attribute_proto { name: 'slope' type: FLOAT f: 0.5 }")
                FUNCTION("F", "'x'", "'y'", NODE("LeakyRelu", "'x'", "'y'", SLOPE) "overload: 'bare'")
                    FUNCTION("G", "'x', 'max'", "'y'",
                             CALL("F", "'x'", "'a'", "attribute { name: 'slope' ref_attr_name: 'outer' }")
                                 NODE("Clip", "'a', '', 'max'", "'y'", "")));
    ASSERT_NEAR(output_of(path, (tg_tensor *[]){TG_VECTOR(-10)}), -20, -5, -0.1, -30);
}
END_TEST

START_TEST(branches_see_the_values_around_them)
{
    const char *path =
        encoded(GRAPH(18, X_TO_Y INPUT("test", 9) NODE("Neg", "'x'", "'minus'", "") NODE(
                              "If", "'test'", "'y'",
                              BRANCH("then_branch", OUTPUT("minus"))
                                  BRANCH("else_branch", FLOATS("ten", "", 10) NODE("Mul", "'minus', 'ten'",
                                                                                   "'z'", "") OUTPUT("z")))));
    ASSERT_EXACTLY(output_of(path, (tg_tensor *[]){TG_VECTOR(2), LIST_OF(TG_BOOL, 1)}), -2);
    ASSERT_EXACTLY(output_of(path, (tg_tensor *[]){TG_VECTOR(2), LIST_OF(TG_BOOL, 0)}), -20);
    ASSERT_NULL_WITH(output_of(path, (tg_tensor *[]){TG_VECTOR(2), LIST_OF(TG_BOOL, 0, 1)}), TG_ERROR_SHAPE,
                     "the node of 'y' (If)");
}
END_TEST

#define STATE INPUT("i", 7) INPUT("c", 9) INPUT("p", 1) INPUT("q", 1)
#define LOOP(limit, condition, ...) \
    NODE("Loop", limit ", " condition ", 'x', 'b'", "'y', 'z'", BRANCH("body", STATE __VA_ARGS__))
#define NEXT NODE("Neg", "'x'", "'minus'", "") NODE("Sub", "'p', 'minus'", "'sum'", "")
#define SWAPS NEXT NODE("Less", "'sum', 'ten'", "'more'", "") OUTPUT("more") OUTPUT("q") OUTPUT("sum")
#define START                                                                             \
    X_TO_Y INT64S("five", "", 5) FLOATS("ten", "", 10) NODE("Mul", "'x', 'x'", "'b'", "") \
        NODE("Less", "'x', 'ten'", "'yes'", "")

/* From (3, 9), each round makes (p, q) into (q, p + 3). */
START_TEST(loops_carry_values_until_a_count_or_a_condition_ends_them)
{
    tg_tensor *x = TG_VECTOR(3);
    ASSERT_EXACTLY(output_of(encoded(GRAPH(18, START LOOP("'five'", "''", SWAPS))), &x), 15);
    ASSERT_EXACTLY(output_of(encoded(GRAPH(18, START LOOP("''", "'yes'", SWAPS))), &x), 6);
    ASSERT_EXACTLY(
        output_of(encoded(GRAPH(18, START LOOP("'five'", "'yes'", SWAPS))), (tg_tensor *[]){TG_VECTOR(11)}),
        11);
    ASSERT_NULL_WITH(
        output_of(encoded(GRAPH(18, START LOOP("''", "''", OUTPUT("c") OUTPUT("p") OUTPUT("q")))), &x),
        TG_ERROR_ARGUMENT, "may go over 524288 nodes");
    ASSERT_NULL_WITH(tg_onnx_load(encoded(GRAPH(18, START LOOP("''", "''", "")))), TG_ERROR_FORMAT,
                     "the body of the node of 'y'");

    /* b must outlast its last use in the body. */
    tg_onnx *model = tg_onnx_load(encoded(
        GRAPH(18, START LOOP("'five'", "''",
                             NODE("Add", "'p', 'b'", "'sum'", "") OUTPUT("c") OUTPUT("sum") OUTPUT("q")))));
    tg_program *program = tg_compile(run_model, model, 1, 1);
    ASSERT_OK(tg_run(program, &x, &x));
    ASSERT_EXACTLY(x, 3 + 5 * 9);
    ASSERT_OK(tg_run(program, (tg_tensor *[]){TG_VECTOR(2)}, &x));
    ASSERT_EXACTLY(x, 2 + 5 * 4);
    tg_program_free(program);
    tg_onnx_free(model);
}
END_TEST

#define PILED(output)                                                                        \
    NODE("Loop", "'n', ''", "'y'",                                                           \
         BRANCH("body", INPUT("i", 7) INPUT("c", 9) NODE("Cast", "'i'", "'f'", INT("to", 1)) \
                            NODE("Mul", "'f', 'x'", "'row'", "") OUTPUT("c") output ""))
#define ROW_OF_TWO \
    " output { name: 'row' type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } }"

START_TEST(a_loop_stacks_its_scan_outputs)
{
    tg_tensor *x = TG_VECTOR(1, 10), *three[] = {x, LIST_OF(TG_INT64, 3)}, *none[] = {x, LIST_OF(TG_INT64, 0)};
    const char *path = encoded(GRAPH(18, X_TO_Y INPUT("n", 7) PILED(ROW_OF_TWO)));
    tg_tape_begin();
    tg_tensor *y = output_of(path, three);
    ASSERT_SHAPE(y, TG_FLOAT32, TG_DIMS(3, 2));
    ASSERT_EXACTLY(y, 0, 0, 1, 10, 2, 20);
    ASSERT_EXACTLY(backward_by(y, x), 3, 3);
    ASSERT_SHAPE(output_of(path, none), TG_FLOAT32, TG_DIMS(0, 2));
    ASSERT_NULL_WITH(output_of(encoded(GRAPH(18, X_TO_Y INPUT("n", 7) PILED(OUTPUT("row")))), none),
                     TG_ERROR_DTYPE, "does not declare a scan output's type");

    /* An inner loop's pile starts anew in each round of the outer one. */
    path = encoded(GRAPH(
        18, INPUT("x", 1) INPUT("n", 7) OUTPUT("z")
                NODE("Loop", "'n', ''", "'z'",
                     BRANCH("body", INPUT("j", 7) INPUT("d", 9) PILED(ROW_OF_TWO) OUTPUT("d") OUTPUT("y")))));
    ASSERT_EXACTLY(output_of(path, (tg_tensor *[]){x, LIST_OF(TG_INT64, 2)}), 0, 0, 1, 10, 0, 0, 1, 10);
}
END_TEST

#define TYPED(side, name)  \
    side " { name: '" name \
         "' type { tensor_type { elem_type: 1 shape { dim: [{ dim_param: 'batch' }, { dim_value: 2 }] } } } }"

START_TEST(inputs_and_outputs_are_described_and_checked)
{
    const char *path = encoded(GRAPH(8, INPUT("w", 1) TYPED("input", "x") TYPED("output", "y")
                                            FLOATS("w", "2", 1, 2) NODE("Add", "'x', 'w'", "'y'", "")));
    tg_onnx *model = tg_onnx_load(path);
    ck_assert(tg_onnx_input_count(model) == 1 && tg_onnx_output_count(model) == 1);
    ck_assert_str_eq(tg_onnx_input_name(model, 0), "x");
    ck_assert_str_eq(tg_onnx_output_name(model, 0), "y");
    ck_assert(tg_onnx_input_dtype(model, 0) == TG_FLOAT32 && tg_onnx_output_dtype(model, 0) == TG_FLOAT32);
    tg_dims in = tg_onnx_input_shape(model, 0), out = tg_onnx_output_shape(model, 0);
    ck_assert(in.count == 2 && in.at[0] == -1 && in.at[1] == 2 && out.count == 2 && out.at[0] == -1);
    ASSERT_NULL_WITH(tg_onnx_input_name(model, 1), TG_ERROR_ARGUMENT,
                     "tg_onnx_input_name: 'index' must be at least 0 and below 1");
    ck_assert_int_eq(tg_onnx_output_shape(model, -1).count, -2);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "'index'");

    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(2, 2));
    ASSERT_OK(tg_onnx_run(model, &x, &x));
    ASSERT_EXACTLY(x, 2, 3, 2, 3);
    x = tg_ones(TG_FLOAT32, TG_DIMS(2, 1));
    ASSERT_FAILS_WITH(tg_onnx_run(model, &x, &x), TG_ERROR_SHAPE,
                      "tg_onnx_run: input 'x' must be float32[?, 2], but is float32[2, 1]");
    ck_assert_ptr_null(x);
    ASSERT_FAILS_WITH(tg_onnx_run(model, (tg_tensor *[]){tg_ones(TG_INT32, TG_DIMS(1, 2))}, &x), TG_ERROR_DTYPE,
                      "int32[1, 2]");
    char text[300] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    ASSERT_OK(tg_onnx_describe(stream, path));
    fclose(stream);
    ck_assert_ptr_eq(
        strstr(text, "input 'x': float32[?, 2]\noutput 'y': float32[?, 2]\nweights:\nw  float32  [2]"), text);
    tg_onnx_free(model);
}
END_TEST

static void count_error(tg_status status, const char *message, void *count)
{
    (void)status;
    (void)message;
    ++*(int *)count;
}

START_TEST(bad_arguments_are_reported_once)
{
    const char *path = encoded(GRAPH(18, X_TO_Y NODE("Softmax", "'x'", "'y'", INT("axis", 3))));
    tg_onnx *model = tg_onnx_load(path);
    tg_tensor *x = TG_VECTOR(1), *y = NULL;
    int count = 0;
    tg_set_error_handler(count_error, &count);
    ASSERT_NULL_WITH(tg_onnx_load(NULL), TG_ERROR_ARGUMENT, "'path' passed to 'tg_onnx_load'");
    ASSERT_FAILS_WITH(tg_onnx_describe(NULL, path), TG_ERROR_ARGUMENT, "'stream'");
    ASSERT_FAILS_WITH(tg_onnx_run(model, NULL, &y), TG_ERROR_ARGUMENT, "'inputs'");
    ASSERT_FAILS_WITH(tg_onnx_run(model, &x, NULL), TG_ERROR_ARGUMENT, "'outputs'");
    ASSERT_FAILS_WITH(tg_onnx_run(model, (tg_tensor *[]){TG_NO_TENSOR}, &y), TG_ERROR_ARGUMENT,
                      "'inputs[0]' passed to 'tg_onnx_run'");
    ASSERT_FAILS_WITH(tg_onnx_run(model, (tg_tensor *[]){tg_reshape(x, TG_DIMS(2))}, &y), TG_ERROR_SHAPE,
                      "reshape");
    ASSERT_FAILS_WITH(tg_onnx_run(model, &x, &y), TG_ERROR_SHAPE,
                      "tg_onnx_run: the node of 'y' (Softmax): axis 3 is out of range");
    ASSERT_FAILS_WITH(tg_onnx_write_back(model, NULL), TG_ERROR_ARGUMENT, "'path'");
    ASSERT_FAILS_WITH(tg_onnx_write_back(model, scratch_path("absent/file")), TG_ERROR_FILE,
                      "tg_onnx_write_back: cannot write");
    ASSERT_FAILS_WITH(tg_onnx_run(tg_onnx_load(scratch_path("absent")), &x, &y), TG_ERROR_FILE, "cannot open");
    tg_onnx_free(model);
    tg_onnx_free(model);
    tg_onnx_free(NULL);
    ASSERT_NULL_WITH(tg_onnx_weights(model), TG_ERROR_ARGUMENT, "must be a tg_onnx, but got a stale handle");
    ck_assert_int_eq(tg_onnx_input_count((tg_onnx *)x), -1);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "never was one");
    tg_set_error_handler(NULL, NULL);
    ck_assert_int_eq(count, 12);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_small_file_cannot_ask_for_much_or_forge_a_line);
    ADD_FOR_ROWS(a_wrong_file_is_refused, refusals);
    tcase_add_test(cases, all_that_is_not_supported_is_listed_at_once);
    tcase_add_test(cases, a_file_that_is_cut_short_never_loads);
    tcase_add_test(cases, a_model_loads_from_memory);
    tcase_add_test(cases, nesting_and_size_have_limits);
    tcase_add_test(cases, external_data_is_read_from_the_models_folder_alone);
    tcase_add_test(cases, a_model_and_its_data_may_be_links_into_one_other_folder);
    tcase_add_test(cases, nodes_may_come_in_any_order);
    tcase_add_test(cases, a_loop_stacks_its_scan_outputs);
    tcase_add_test(cases, functions_take_attributes_defaults_and_overloads);
    tcase_add_test(cases, branches_see_the_values_around_them);
    tcase_add_test(cases, loops_carry_values_until_a_count_or_a_condition_ends_them);
    tcase_add_test(cases, inputs_and_outputs_are_described_and_checked);
    tcase_add_test(cases, bad_arguments_are_reported_once);
}
