#include "tests/extras/export_c/builder.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/tensors/tensor.h"

#define FLAGS "-std=c99 -pedantic -Wall -Wextra -Werror"

enum { MOST_EXPECTED = 8192, LONGEST_PATH = 4096 };

/* A run's failure comes first, as an int32, and then its outputs unless it has failed. */
static struct expected {
    tg_tensor *tensor;
    const char *label;
    int step;
    double relative, absolute;
} expected[MOST_EXPECTED];

static struct {
    const char *name;
    char folder[LONGEST_PATH / 2];
    FILE *source, *inputs;
    tg_program *program;
    int steps, expected_count, input_count, output_count;
    size_t output_bytes[MOST_ARGUMENTS];
} self;

__attribute__((format(printf, 1, 2))) static void run_command(const char *format, ...)
{
    char command[LONGEST_PATH];
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start in a file that is built twice
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    ck_assert_msg(system(command) == 0, "this failed: %s", command); // NOLINT(cert-env33-c)
}

static FILE *open_file(const char *file, const char *mode)
{
    char path[LONGEST_PATH];
    snprintf(path, sizeof path, "%s/%s", self.folder, file);
    FILE *stream = fopen(path, mode);
    ck_assert_msg(stream, "cannot open %s", path);
    return stream;
}

const char *exported_text(const char *file)
{
    FILE *stream = open_file(file, "r");
    fseek(stream, 0, SEEK_END);
    long length = ftell(stream);
    char *text = (char *)zeroed_doubles(length / 8 + 1);
    rewind(stream);
    ck_assert(fread(text, 1, (size_t)length, stream) == (size_t)length);
    fclose(stream);
    return text;
}

const char *begin_exports(const char *name)
{
    memset(&self, 0, sizeof self);
    self.name = name;
    snprintf(self.folder, sizeof self.folder, "%s/%s", SCRATCH, name);
    run_command("rm -rf '%s' && mkdir '%s'", self.folder, self.folder);
    return self.folder;
}

static void end_step(void)
{
    if (self.program) fputs("free(state);\n}\n", self.source);
    tg_program_free(self.program);
    self.program = NULL;
}

static size_t bytes_in(tg_tensor *x) { return x == TG_NO_TENSOR ? 0 : bytes_of(value_at(x)); }

void export_step(tg_step_function *f, void *context, tg_tensor *const *inputs, int input_count,
                 int output_count)
{
    end_step();
    if (!self.source) {
        self.inputs = open_file("inputs", "wb");
        self.source = open_file("main.c", "w");
        fputs("#include \"" SOURCE_ROOT "/tests/extras/export_c/runner.inc\"\n", self.source);
    }
    tg_tensor *outputs[MOST_ARGUMENTS];
    char name[32];
    snprintf(name, sizeof name, "step%d", self.steps++);
    ck_assert_int_le(input_count + output_count, MOST_ARGUMENTS);
    self.program = tg_compile(f, context, self.input_count = input_count, self.output_count = output_count);
    ASSERT_OK(tg_run(self.program, inputs, outputs));
    ASSERT_OK(tg_export_c(self.program, self.folder, name));
    for (int i = 0; i < output_count; i++)
        self.output_bytes[i] = outputs[i] == TG_NO_TENSOR ? SIZE_MAX : bytes_in(outputs[i]);
    fprintf(self.source,
            "#include \"%s.h\"\nstatic void test_%s(void)\n{\n%s_state *state = room(sizeof "
            "*state);\n%s_init(state);\n",
            name, name, name, name);
}

void add_statement(const char *statement) { fprintf(self.source, "%s\n", statement); }

static void expect(tg_tensor *x, const char *label, double relative, double absolute)
{
    ck_assert_int_lt(self.expected_count, MOST_EXPECTED);
    expected[self.expected_count++] = (struct expected){x, label, self.steps - 1, relative, absolute};
}

void expect_run(tg_tensor *const *inputs, double relative, double absolute, const char *const *labels)
{
    tg_tensor *outputs[MOST_ARGUMENTS];
    tg_status status = tg_run(self.program, inputs, outputs);
    tg_error_clear();
    expect(tg_fill(TG_INT32, TG_NO_DIMS,
                   status == TG_OK              ? 0
                   : status == TG_ERROR_NUMERIC ? 2
                                                : 1),
           "the status", 0, 0);

    /* The arguments have arrays of their own, so that a sanitizer sees their ends. */
    int count = 0;
    for (int i = 0; i < self.input_count; i++) {
        if (inputs[i] == TG_NO_TENSOR) continue;
        fwrite(value_at(inputs[i])->data, 1, bytes_in(inputs[i]), self.inputs);
        fprintf(self.source, "take_input(%d, %zu);\n", count++, bytes_in(inputs[i]));
    }
    int first_output = count;
    for (int i = 0; i < self.output_count; i++) {
        if (self.output_bytes[i] == SIZE_MAX) continue;
        if (status == TG_OK) expect(outputs[i], labels ? labels[i] : self.name, relative, absolute);
        fprintf(self.source, "make_argument(%d, %zu);\n", count++, self.output_bytes[i]);
    }
    fprintf(self.source, "give_outputs(step%d_run(state", self.steps - 1);
    for (int i = 0; i < count; i++) fprintf(self.source, ", arguments[%d]", i);
    fprintf(self.source, "), %d, %d);\n", first_output, count);
}

static void compare(const char *compiler)
{
    run_command("cd '%s' && %s " FLAGS " *.c -lm -o program && ./program <inputs >outputs", self.folder,
                compiler);
    FILE *outputs = open_file("outputs", "rb");
    for (const struct expected *want = expected; want < expected + self.expected_count; want++) {
        const struct value *value = value_at(want->tensor);
        void *data = NULL;
        tg_tensor *got = tgi_new_tensor(value->dtype, &value->shape, &data, __func__);
        ck_assert(fread(data, 1, bytes_of(value), outputs) == bytes_of(value));
        /* float64 is held to the square of the bounds, and whole numbers to none. */
        double relative =
            want->relative * (value->dtype == TG_FLOAT64 ? want->relative : value->dtype == TG_FLOAT32);
        double absolute =
            want->absolute * (value->dtype == TG_FLOAT64 ? want->absolute : value->dtype == TG_FLOAT32);
        ASSERT_FOR(wrong_tensor(got, want->tensor, relative, absolute), "%s in %s/step%d, built with %s",
                   want->label, self.name, want->step, compiler);
    }
    fclose(outputs);
}

void build_and_compare(void)
{
    end_step();
    fputs("int main(void)\n{\n", self.source);
    for (int i = 0; i < self.steps; i++) fprintf(self.source, "test_step%d();\n", i);
    fputs("return 0;\n}\n", self.source);
    ck_assert(fclose(self.source) == 0 && fclose(self.inputs) == 0);

    char compilers[LONGEST_PATH / 4], *rest = compilers;
    const char *given = getenv("TAPEGRAD_TEST_COMPILERS");
    snprintf(compilers, sizeof compilers, "%s", given ? given : COMPILER);
    while (rest) compare(strsep(&rest, ";"));
}
