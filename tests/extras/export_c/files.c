/* What an export refuses, and what it then leaves. */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/extras/export_c/builder.h"

static tg_tensor *weights;
static tg_optimizer *optimizer;
static tg_generator *generator;

typedef tg_tensor *function(tg_tensor *x);

static tg_status apply(tg_tensor *const *x, tg_tensor **y, void *context)
{
    *y = (*(function **)context)(*x);
    return tg_error();
}

static tg_program *run_once(function *const *f, tg_tensor *x)
{
    tg_program *program = tg_compile(apply, (void *)f, 1, 1);
    ASSERT_OK(tg_run(program, &x, &x));
    return program;
}

static int files_in(const char *folder)
{
    DIR *directory = opendir(folder);
    int count = -2;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static double cube(double x) { return x * x * x; }

static tg_tensor *reading(tg_frame *frame)
{
    return tg_scale(frame->inputs[0], elements_of(frame->inputs[0])[0]);
}

static void passing(const tg_frame *frame, tg_tensor *dy, tg_tensor **dx)
{
    (void)frame;
    *dx = dy;
}

static tg_tensor *own_activation(tg_tensor *x) { return tg_activate(x, "cube"); }
static tg_tensor *own_layer(tg_tensor *x) { return tg_dense(x, weights, TG_NO_TENSOR, "cube"); }
static tg_tensor *own_op(tg_tensor *x) { return tg_call("reader", &x, 1, NULL, 0); }
static tg_tensor *own_gradient(tg_tensor *x) { return tg_custom_gradient(reading, passing, NULL, &x, 1); }
static tg_tensor *halves(tg_tensor *x) { return tg_cast(x, TG_FLOAT16); }
static tg_tensor *noisy(tg_tensor *x) { return tg_dropout(generator, x, 0.5); }

static tg_tensor *loss_of(tg_tensor *x)
{
    tg_tape_begin();
    return tg_softmax_cross_entropy(tg_dense(x, weights, TG_NO_TENSOR, "gelu"), tg_zeros(TG_INT32, TG_DIMS(2)));
}

static tg_tensor *accumulating(tg_tensor *x) { return tg_accumulate(optimizer, loss_of(x), 1) ? NULL : x; }
static tg_tensor *training(tg_tensor *x) { return tg_minimize(optimizer, loss_of(noisy(x))) ? NULL : x; }

static tg_tensor *set_up(void)
{
    weights = tg_variable(drawn_tensor(TG_FLOAT32, TG_DIMS(2, 2), -1, 1));
    optimizer = tg_adam(&weights, 1, 0.1);
    generator = tg_generator_new(1);
    return drawn_tensor(TG_FLOAT32, TG_DIMS(2, 2), -1, 1);
}

static void tear_down(tg_program *program)
{
    tg_program_free(program);
    tg_generator_free(generator);
    tg_optimizer_free(optimizer);
    tg_dispose(weights);
}

static const struct refusal {
    function *f;
    tg_status status;
    const char *message;
} refusals[] = {
    {own_activation, TG_ERROR_ARGUMENT, "'cube' cannot be exported, because it calls back"},
    {own_layer, TG_ERROR_ARGUMENT, "'cube' cannot be exported, because it calls back"},
    {own_op, TG_ERROR_ARGUMENT, "because 'reader' reads elements"},
    {own_gradient, TG_ERROR_ARGUMENT, "tg_custom_gradient"},
    {halves, TG_ERROR_DTYPE, "'cast' has a tensor of float16"},
    {accumulating, TG_ERROR_ARGUMENT, "'tg_accumulate' cannot be exported"},
};

START_TEST(refusals_come_before_any_file)
{
    const char *folder = begin_exports("refusals");
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"cube", cube}));
    ASSERT_OK(tg_register_op(&(tg_op_definition){
        .name = "reader", .input_names = (const char *[]){"x"}, .input_count = 1, .forward = reading}));
    tg_program *program = run_once(&refusals[_i].f, set_up());
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "step"), refusals[_i].status, refusals[_i].message);
    ck_assert_int_eq(files_in(folder), 0);
    tear_down(program);
}
END_TEST

static function *const trains = training;

START_TEST(an_input_that_is_a_weight_too_is_refused)
{
    static function *const f = loss_of;
    const char *folder = begin_exports("ambiguous");
    set_up();
    tg_program *program = run_once(&f, weights);
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "step"), TG_ERROR_ARGUMENT,
                      "input 0 of the latest run was a variable");
    tear_down(program);
}
END_TEST

START_TEST(only_identifiers_are_names)
{
    static const char *const names[] = {"",       "2net",    "my net", " net",       "net.h",
                                        "../net", "a;int b", "a*/",    "n\xc3\xa9t", "net\n"};
    const char *folder = begin_exports("names");
    tg_program *program = run_once(&trains, set_up());
    for (int i = 0; i < COUNT(names); i++)
        ASSERT_FAILS_WITH(tg_export_c(program, folder, names[i]), TG_ERROR_ARGUMENT, "must be a C identifier");
    char long_name[102] = "";
    ASSERT_FAILS_WITH(tg_export_c(program, folder, memset(long_name, 'a', 101)), TG_ERROR_ARGUMENT,
                      "at most 100");
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "Math"), TG_ERROR_ARGUMENT, "would hide");
    ASSERT_FAILS_WITH(tg_export_c(program, "", "net"), TG_ERROR_ARGUMENT, "'folder' must not be empty");
    ck_assert_int_eq(files_in(folder), 0);
    ASSERT_OK(tg_export_c(program, folder, long_name + 1));
    ck_assert_int_eq(files_in(folder), 2);
    tear_down(program);
}
END_TEST

START_TEST(a_failure_leaves_the_earlier_files)
{
    const char *folder = begin_exports("earlier");
    tg_tensor *x = set_up();
    tg_program *program = run_once(&trains, x), *other = run_once(&(function *){noisy}, x);
    ASSERT_OK(tg_export_c(program, folder, "net"));
    const char *header = exported_text("net.h");
    ck_assert(chdir(folder) == 0 && unlink("net.c") == 0 && mkdir("net.c", 0700) == 0);
    ASSERT_FAILS_WITH(tg_export_c(other, ".", "net"), TG_ERROR_FILE, "net.c");
    ck_assert(strcmp(exported_text("net.h"), header) == 0);
    ck_assert_int_eq(files_in(folder), 2);
    tg_program_free(other);
    tear_down(program);
}
END_TEST

/* As a process leaves them that is killed between the two. Only a weight tells these exports apart. */
START_TEST(files_of_two_exports_do_not_compile)
{
    const char *folder = begin_exports("pairs");
    tg_program *program = run_once(&trains, set_up());
    ASSERT_OK(tg_export_c(program, folder, "net"));
    ck_assert(chdir(folder) == 0 && rename("net.c", "old.c") == 0);
    ck_assert_str_eq(refusal_to_compile("old.c", ""), "");
    ASSERT_OK(tg_assign(weights, tg_neg(weights)));
    ASSERT_OK(tg_export_c(program, folder, "net"));
    ck_assert_str_eq(refusal_to_compile("net.c", ""), "");
    ck_assert(strstr(refusal_to_compile("old.c", ""), "net.h and net.c are from different exports"));
    tear_down(program);
}
END_TEST

static const struct {
    const char *flags, *complaint;
} builds[] = {
    {"-Ofast", "without -ffast-math"},
    {"-ffinite-math-only", "without -ffast-math"},
#ifndef __clang__
    {"-funsafe-math-optimizations", "without -ffast-math"},
    {"-fsingle-precision-constant", "needs_64_bit_constants"},
#ifdef __x86_64__
    {"-O2 -mfpmath=387", "without excess precision"},
#endif
#endif
};

START_TEST(builds_that_change_the_arithmetic_do_not_compile)
{
    tg_program *program = run_once(&(function *){tg_sigmoid}, set_up());
    ASSERT_OK(tg_export_c(program, begin_exports("builds"), "net"));
    ck_assert_str_eq(refusal_to_compile("net.c", "-O3 -ffast-math -fno-fast-math"), "");
    for (int i = 0; i < COUNT(builds); i++)
        ck_assert_msg(strstr(refusal_to_compile("net.c", builds[i].flags), builds[i].complaint), "%s",
                      builds[i].flags);
    tear_down(program);
}
END_TEST

static const char *initial_state(void)
{
    char *start = strstr(exported_text("net.c"), "void net_init");
    *strchr(start, '}') = '\0';
    return start;
}

START_TEST(an_export_changes_nothing_and_minds_no_mode)
{
    const char *folder = begin_exports("modes");
    tg_program *program = run_once(&trains, set_up());
    ASSERT_OK(tg_export_c(program, folder, "net"));
    const char *state = initial_state();
    tg_tape_begin();
    tg_set_debug_numerics(true);
    ASSERT_OK(tg_export_c(program, folder, "net"));
    tg_set_debug_numerics(false);
    ck_assert(strcmp(initial_state(), state) == 0);
    tear_down(program);
}
END_TEST

START_TEST(what_has_ended_is_an_error)
{
    const char *folder = begin_exports("ended");
    tg_tensor *x = set_up();
    tg_program *program = run_once(&trains, x);
    accumulating(x);
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "net"), TG_ERROR_ARGUMENT, "accumulated gradients");
    ASSERT_OK(tg_discard_accumulated(optimizer));
    tg_generator_free(generator);
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "net"), TG_ERROR_ARGUMENT, "generator");
    tg_optimizer_free(optimizer);
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "net"), TG_ERROR_ARGUMENT, "optimizer");
    tg_dispose(weights);
    ASSERT_FAILS_WITH(tg_export_c(program, folder, "net"), TG_ERROR_ARGUMENT,
                      "float32[2, 2], has been disposed");
    ck_assert_int_eq(files_in(folder), 0);
    tg_program_free(program);
}
END_TEST

/* Exporting that plan would silently ignore the second. */
START_TEST(one_tensor_as_two_inputs_is_refused)
{
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(2)), *y = NULL;
    tg_program *program = tg_compile(apply, &(function *){tg_exp}, 2, 1);
    ASSERT_OK(tg_run(program, (tg_tensor *[]){x, x}, &y));
    ASSERT_FAILS_WITH(tg_export_c(program, begin_exports("twice"), "net"), TG_ERROR_ARGUMENT,
                      "input 1 of the latest run was a variable, another input too");
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, an_input_that_is_a_weight_too_is_refused);
    ADD_FOR_ROWS(refusals_come_before_any_file, refusals);
    tcase_add_test(cases, only_identifiers_are_names);
    tcase_add_test(cases, a_failure_leaves_the_earlier_files);
    tcase_add_test(cases, files_of_two_exports_do_not_compile);
    tcase_add_test(cases, builds_that_change_the_arithmetic_do_not_compile);
    tcase_add_test(cases, an_export_changes_nothing_and_minds_no_mode);
    tcase_add_test(cases, what_has_ended_is_an_error);
    tcase_add_test(cases, one_tensor_as_two_inputs_is_refused);
}
