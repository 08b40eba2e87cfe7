/* Names, several steps with one state, weights in a file, and CasADi's entry points. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/extras/export_c/builder.h"

static tg_model *model;
static tg_optimizer *optimizer;
static tg_export_step steps[3];
static tg_tensor *batch[2];

static tg_status infer(tg_tensor *const *x, tg_tensor **y, void *context)
{
    (void)context;
    *y = tg_nn_dense(model, "out",
                     tg_nn_layer_norm(model, "norm", tg_nn_dense(model, "blocks.0", *x, 20, "tanh")), 1,
                     "identity");
    return tg_error();
}

static tg_status train(tg_tensor *const *in, tg_tensor **loss, void *context)
{
    tg_tape_begin();
    infer(in, loss, context);
    return tg_minimize(optimizer, *loss = tg_mean_squared_error(*loss, in[1]));
}

static void take_steps(int count)
{
    for (int i = 0; i < count; i++) ASSERT_OK(tg_run(steps[0].program, batch, &(tg_tensor *){NULL}));
}

static double prediction(void)
{
    tg_tensor *y = NULL;
    ASSERT_OK(tg_run(steps[1].program, batch, &y));
    return elements_of(y)[0];
}

static tg_optimizer *new_adagrad(void)
{
    return tg_adagrad_with(tg_model_trainable(model), tg_model_trainable_count(model), 0.05, 0.3, 0.1, 1e-3, 0);
}

static void set_up(void)
{
    model = tg_model_new(5);
    batch[0] = tg_reshape(LIST_OF(TG_FLOAT32, 0.5, -1), TG_DIMS(1, 2));
    batch[1] = tg_fill(TG_FLOAT32, TG_DIMS(1, 1), 3);
    static const char *const inputs[] = {"points", "targets"}, *const loss = "loss";
    steps[0] = (tg_export_step){tg_compile(train, NULL, 2, 1), "train", inputs, &loss};
    steps[1] = (tg_export_step){tg_compile(infer, NULL, 1, 1), NULL, inputs};
    ASSERT_OK(infer(batch, &(tg_tensor *){NULL}, NULL));
    prediction();
    ASSERT_OK(tg_model_set_frozen(model, "out.weight", true));
    optimizer = new_adagrad();
}

static void tear_down(void)
{
    for (int i = 0; i < COUNT(steps); i++) tg_program_free(steps[i].program);
    tg_optimizer_free(optimizer);
    tg_model_free(model);
}

__attribute__((format(printf, 1, 2))) static void run_main(const char *format, ...)
{
    char statements[2000], source[3000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(statements, sizeof statements, format, arguments); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(arguments);
    snprintf(source, sizeof source,
             "#include <math.h>\n#include \"net.h\"\nnet_state state;\nconst float x[] = {0.5F, -1}, target = "
             "3;\nfloat y;\n"
             "size_t load(const char *path, void *to)\n{\nFILE *file = fopen(path, \"rb\");\nreturn fread(to, "
             "1, 9999, file);\n}\n"
             "int main(void)\n{\n%s\n}\n",
             statements);
    build_and_run(source);
}

static long flash_bytes(void)
{
    return strtol(strstr(exported_text("net.h"), "Flash:") + strlen("Flash:"), NULL, 10);
}

START_TEST(inference_uses_what_training_learns)
{
    const char *folder = begin_exports("shared");
    set_up();
    take_steps(1);
    double before = prediction();
    ASSERT_OK(tg_export_c_with(steps, 2, folder, "net", NULL));
    take_steps(3);
    ck_assert(prediction() > before + 0.1);
    run_main("net_init(&state);\nREQUIRE(net_run(&state, x, &y) == 0 && fabs(y - %a) < 1e-5);\n"
             "for (int i = 0; i < 3; i++) REQUIRE(net_train(&state, x, &target, &y) == 0);\n"
             "REQUIRE(net_run(&state, x, &y) == 0 && fabs(y - %a) < 1e-5);\n"
             "REQUIRE(fabs(state.out_bias[0] - %a) < 1e-5 && state.optimizer0_steps_of_blocks_0_weight == 4);\n"
             "REQUIRE(net_points_size == 2 && net_input0_size == 2 && net_train_targets_size == 1 && "
             "net_train_output0_size == 1);",
             before, prediction(), elements_of(tg_model_get(model, "out.bias"))[0]);
    ck_assert(strstr(exported_text("net.h"),
                     "net_train(net_state *state, const float *points, const float *targets, float *loss)"));
    ck_assert_msg(!strstr(exported_text("net.h"), "out_weight"), "what no step writes takes no RAM");
    tear_down();
}
END_TEST

START_TEST(fresh_optimizers_take_no_flash)
{
    const char *folder = begin_exports("fresh");
    set_up();
    take_steps(2);
    prediction();
    ASSERT_OK(tg_export_c_with(steps, 2, folder, "net", NULL));
    long with_moments = flash_bytes();
    ASSERT_OK(tg_export_c_with(steps, 2, folder, "net", &(tg_export_options){.fresh_optimizers = true}));
    ck_assert_int_eq(with_moments - flash_bytes(), sizeof(float[40 + 3 * 20]));
    tg_optimizer_free(optimizer);
    optimizer = new_adagrad();
    take_steps(2);
    run_main("net_init(&state);\nfor (int i = 0; i < 2; i++) REQUIRE(net_train(&state, x, &target, &y) == 0);\n"
             "REQUIRE(net_run(&state, x, &y) == 0 && fabs(y - %a) < 1e-5);",
             prediction());
    tear_down();
}
END_TEST

static void export_weights(int first, const char *file)
{
    ASSERT_OK(
        tg_export_c_with(steps + first, 2 - first, ".", "net", &(tg_export_options){.weights_file = true}));
    ck_assert(rename("net.weights", file) == 0);
}

/* With the training step, and without it. The first weights have biases that are equal, which the next have
 * not. */
START_TEST(weights_are_replaced_without_compiling)
{
    ck_assert(chdir(begin_exports("weights_file")) == 0);
    set_up();
    take_steps(1);
    for (int i = 0; i < 2; i++)
        ASSERT_OK(tg_assign(tg_model_get(model, i ? "norm.bias" : "blocks.0.bias"),
                            tg_zeros(TG_FLOAT32, TG_DIMS(20))));
    ASSERT_OK(tg_assign(tg_model_get(model, "out.bias"), tg_zeros(TG_FLOAT32, TG_DIMS(1))));
    double old = prediction();
    export_weights(1 - _i, "other");
    export_weights(_i, "old");
    const char *source = exported_text("net.c"), *header = exported_text("net.h");
    take_steps(3);
    double new = prediction();
    export_weights(_i, "new");
    ck_assert(strcmp(exported_text("net.c"), source) == 0 && strcmp(exported_text("net.h"), header) == 0);
    run_main("char *bytes = room(9999);\n"
             "REQUIRE(net_init(&state, bytes, load(\"old\", bytes)) == 0 && net_run(&state, x, &y) == 0 && "
             "fabs(y - %a) < 1e-5);\n"
             "REQUIRE(net_init(&state, bytes, load(\"new\", bytes)) == 0 && net_run(&state, x, &y) == 0 && "
             "fabs(y - %a) < 1e-5);\n"
             "REQUIRE(net_init(&state, bytes, net_weights_size - 8) == 1 && net_init(&state, NULL, "
             "net_weights_size) == 1);\n"
             "for (int i = 0; i < net_weights_size; i += i == 23 ? 41 : 1) {\nbytes[i] ^= 0x40;\n"
             "REQUIRE(net_init(&state, bytes, net_weights_size) == 1);\nbytes[i] ^= 0x40;\n}\n"
             "REQUIRE(net_init(&state, bytes + 1, load(\"new\", bytes + 1)) == 1);\n"
             "REQUIRE(net_init(&state, bytes, load(\"other\", bytes)) == 1);\n"
             "REQUIRE(net_init(&state, bytes, net_weights_size) == 1);",
             old, new);
    tear_down();
}
END_TEST

/* ---- Names ---- */

static const struct {
    const char *given, *safe;
} names[] = {
    {"fc.0/weight", "fc_0_weight"},
    {"fc 0..weight!", "fc_0_weight_2"},
    {"int", "int_"},
    {"class", "class_"},
    {"NAN", "NAN_"},
    {"X", "X"},
    {"uint8_t", "uint8_t_"},
    {"state", "state_"},
    {"weights", "weights_"},
    {"12", "the_12"},
    {"output0", "the_output0"},
    {"__linux__", "linux_"},
    {"\xc3\xa9", "unnamed"},
    {"*/ #error\n\"", "error"},
    {"net_fingerprint", "net_fingerprint_"},
};

static tg_status add_to_buffers(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    (void)context;
    for (int i = 0; i < COUNT(names); i++) tg_assign(*outputs = tg_model_get(model, names[i].given), inputs[i]);
    return tg_error();
}

START_TEST(any_text_makes_a_safe_name)
{
    const char *folder = begin_exports("safe_names"), *given[COUNT(names)];
    tg_tensor *inputs[COUNT(names)];
    model = tg_model_new(1);
    for (int i = 0; i < COUNT(names); i++)
        ck_assert(tg_nn_buffer(model, given[i] = names[i].given, inputs[i] = LIST_OF(TG_FLOAT32, i)));
    steps[0] = (tg_export_step){tg_compile(add_to_buffers, NULL, COUNT(names), 1), .input_names = given};
    ASSERT_OK(tg_run(steps[0].program, inputs, inputs));
    ASSERT_OK(tg_export_c_with(steps, 1, folder, "net", NULL));
    for (int i = 0; i < COUNT(names); i++) {
        char argument[64], member[64];
        snprintf(argument, sizeof argument, "const float *%s,", names[i].safe);
        snprintf(member, sizeof member, "float %s[1];", names[i].safe);
        ck_assert_msg(strstr(exported_text("net.h"), argument) && strstr(exported_text("net.h"), member), "%s",
                      names[i].safe);
    }
    ck_assert_str_eq(refusal_to_compile("net.c", "-Wall -Werror"), "");
    tear_down();
}
END_TEST

START_TEST(mistaken_steps_are_refused)
{
    const char *folder = begin_exports("mistaken");
    set_up();
    take_steps(1);
    const tg_export_options for_casadi = {.casadi = true};
    ASSERT_FAILS_WITH(tg_export_c_with(steps, 0, folder, "net", NULL), TG_ERROR_ARGUMENT,
                      "'count' must be at least 1");
    ASSERT_FAILS_WITH(tg_export_c_with(steps, 1, folder, "net", &for_casadi), TG_ERROR_ARGUMENT,
                      "no step may draw or change");
    ASSERT_FAILS_WITH(tg_export_c_with(steps + 1, 1, folder, "net", &(tg_export_options){true, .casadi = true}),
                      TG_ERROR_ARGUMENT, "must be in the source");
    steps[2] = (tg_export_step){tg_compile(infer, NULL, 1, 1), "jacobian"};
    ASSERT_OK(tg_run(steps[2].program, batch, &(tg_tensor *){NULL}));
    ASSERT_FAILS_WITH(tg_export_c_with(steps + 1, 2, folder, "net", &for_casadi), TG_ERROR_ARGUMENT,
                      "give the Jacobian");
    static const char *const bad_names[] = {"init", "two words", "run"}, *const complaints[] = {"has a use for",
                                                                                                "C identifier",
                                                                                                "must differ"};
    for (int i = 0; i < COUNT(bad_names); i++) {
        steps[0].name = bad_names[i];
        ASSERT_FAILS_WITH(tg_export_c_with(steps, 2, folder, "net", NULL), TG_ERROR_ARGUMENT, complaints[i]);
    }
    ck_assert(chdir(folder) == 0 && access("net.h", F_OK) != 0);
    tear_down();
}
END_TEST

/* ---- CasADi. ./dev interop has the real one load such files ---- */

static tg_tensor *products(tg_tensor *x, void *context)
{
    (void)context;
    return tg_mul(tg_mul(x, x), tg_at(x, 0));
}

static tg_tensor *slopes(tg_tensor *x, void *context) { return tg_jacobian(products, context, x); }
static tg_tensor *curvatures(tg_tensor *x, void *context) { return tg_jacobian(slopes, context, x); }

static tg_status apply(tg_tensor *const *x, tg_tensor **y, void *function)
{
    *y = (*(tg_unary_function **)function)(*x, NULL);
    return tg_error();
}

/* y = (a^3, a b^2) at (2, 5). */
START_TEST(casadi_gets_its_blocks_by_columns)
{
    static tg_unary_function *functions[] = {products, slopes, curvatures};
    static const char *const step_names[] = {"run", "jacobian", "hessian"};
    tg_tensor *x = LIST_OF(TG_FLOAT32, 1, 1);
    for (int i = 0; i < COUNT(steps); i++) {
        steps[i] = (tg_export_step){tg_compile(apply, &functions[i], 1, 1), step_names[i]};
        ASSERT_OK(tg_run(steps[i].program, &x, &(tg_tensor *){NULL}));
    }
    ASSERT_OK(tg_export_c_with(steps, 3, begin_exports("casadi"), "net", &(tg_export_options){.casadi = true}));
    run_main("typedef int function(const double **, double **, long long *, double *, int);\n"
             "extern function net, jac_net, jac_jac_net;\nextern const long long "
             "*jac_jac_net_sparsity_out(long long);\n"
             "extern int jac_jac_net_work(long long *, long long *, long long *, long long *);\n"
             "long long inputs, outputs, size;\njac_jac_net_work(&inputs, &outputs, NULL, &size);\n"
             "double got[8], *res[] = {got, NULL}, *w = room((size_t)size * sizeof *w);\nconst double *arg[3] "
             "= {(double[]){2, 5}};\n"
             "REQUIRE(inputs == 3 && outputs == 2 && !memcmp(jac_jac_net_sparsity_out(1), (long long[]){4, 2, "
             "0, 0, 0}, 40));\n"
             "REQUIRE(net(arg, res, NULL, w, 0) == 0 && got[0] == 8 && got[1] == 50);\n"
             "REQUIRE(jac_net(arg, res, NULL, w, 0) == 0 && got[0] == 12 && got[1] == 25 && got[2] == 0 && "
             "got[3] == 20);\n"
             "REQUIRE(jac_jac_net(arg, res, NULL, w, 0) == 0);\n"
             "for (int i = 0; i < 8; i++) REQUIRE(got[i] == ((double[]){12, 0, 0, 10, 0, 10, 0, 4})[i]);");
    tear_down();
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, inference_uses_what_training_learns);
    tcase_add_test(cases, fresh_optimizers_take_no_flash);
    tcase_add_loop_test(cases, weights_are_replaced_without_compiling, 0, 2);
    tcase_add_test(cases, any_text_makes_a_safe_name);
    tcase_add_test(cases, mistaken_steps_are_refused);
    tcase_add_test(cases, casadi_gets_its_blocks_by_columns);
}
