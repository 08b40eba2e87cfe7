#include "tests/extras/export_c/builder.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/tensors/tensor.h"

#define FLAGS "-std=c99 -pedantic -Wall -Wextra -Werror"

enum { MOST_RUNS = 256, LONGEST_PATH = 4096 };

struct expected_run {
    int step, failure, count;
    tg_tensor *outputs[MOST_ARGUMENTS];
    const char *labels[MOST_ARGUMENTS];
    double relative, absolute;
};

static struct expected_run expected[MOST_RUNS];

static struct {
    const char *name, *compiler;
    char folder[LONGEST_PATH / 2];
    FILE *source, *inputs, *outputs;
    tg_program *program;
    int steps, expected_count, input_count, output_count;
} self;

TG_FORMATS(1, 2) static void run_command(const char *format, ...)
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

const char *refusal_to_compile(const char *file, const char *flags)
{
    run_command("cd '%s' && if " COMPILER " %s -fsyntax-only %s 2>errors; then : >errors; fi", self.folder,
                flags, file);
    return exported_text("errors");
}

void build_and_run(const char *main_source)
{
    FILE *stream = open_file("main.c", "w");
    fprintf(stream, "#include \"" SOURCE_ROOT "/tests/extras/export_c/runner.inc\"\n%s", main_source);
    ck_assert(fclose(stream) == 0);
    run_command("cd '%s' && " COMPILER " " FLAGS " *.c -lm -o program && ./program", self.folder);
}

const char *begin_exports(const char *name)
{
    memset(&self, 0, sizeof self);
    self.name = name;
    snprintf(self.folder, sizeof self.folder, "%s/%s", SCRATCH, name);
    run_command("rm -rf '%s' && mkdir '%s'", self.folder, self.folder);
    return self.folder;
}

void end_step(void)
{
    if (self.program) fputs("free(state);\n}\n", self.source);
    tg_program_free(self.program);
    self.program = NULL;
}

/* Lists the bytes of each that is a tensor, and counts those. */
static int write_sizes(tg_tensor *const *xs, int count)
{
    int written = 0;
    for (int i = 0; i < count; i++)
        if (xs[i] != TG_NO_TENSOR) written += fprintf(self.source, "%zu, ", bytes_of(value_at(xs[i]))) > 0;
    return written;
}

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

    fprintf(self.source, "#include \"%s.h\"\nstatic void run_%s(%s_state *state)\n{\n", name, name, name);
    fputs("static const size_t sizes[] = {", self.source);
    int first_output = write_sizes(inputs, input_count),
        count = first_output + write_sizes(outputs, output_count);
    fprintf(self.source, "0};\ntake_inputs(sizes, %d, %d);\ngive_outputs(%s_run(state", first_output, count,
            name);
    for (int i = 0; i < count; i++) fprintf(self.source, ", arguments[%d]", i);
    fprintf(self.source, "), sizes, %d, %d);\n}\n", first_output, count);
    fprintf(self.source,
            "static void test_%s(void)\n{\n%s_state *state = room(sizeof *state);\n%s_init(state);\n", name,
            name, name);
}

void add_statement(const char *statement) { fprintf(self.source, "%s\n", statement); }

void add_run(tg_tensor *const *inputs)
{
    for (int i = 0; i < self.input_count; i++)
        if (inputs[i] != TG_NO_TENSOR)
            fwrite(value_at(inputs[i])->data, 1, bytes_of(value_at(inputs[i])), self.inputs);
    fprintf(self.source, "run_step%d(state);\n", self.steps - 1);
}

void expect_run(tg_tensor *const *inputs, double relative, double absolute, const char *const *labels)
{
    ck_assert_int_lt(self.expected_count, MOST_RUNS);
    struct expected_run *run = &expected[self.expected_count++];
    *run = (struct expected_run){self.steps - 1, .count = self.output_count, .relative = relative, absolute};
    tg_status status = tg_run(self.program, inputs, run->outputs);
    run->failure = status == TG_OK                                                          ? 0
                   : status == TG_ERROR_NUMERIC && !strstr(tg_error_message(), "its limit") ? 2
                                                                                            : 1;
    tg_error_clear();
    for (int i = 0; i < run->count; i++) run->labels[i] = labels ? labels[i] : self.name;
    add_run(inputs);
}

int read_run(tg_tensor *const *like, int count, tg_tensor **outputs)
{
    int32_t failure = 0;
    ck_assert(fread(&failure, sizeof failure, 1, self.outputs) == 1);
    for (int i = 0; i < count && !failure; i++) {
        if ((outputs[i] = like[i]) == TG_NO_TENSOR) continue;
        ck_assert_msg(like[i], "a run of %s succeeds that fails in the library", self.name);
        const struct value *value = value_at(like[i]);
        void *data = NULL;
        outputs[i] = tgi_new_tensor(value->dtype, &value->shape, &data, __func__);
        if (fread(data, 1, bytes_of(value), self.outputs) != bytes_of(value)) ck_abort_msg("too few outputs");
    }
    return failure;
}

/* float64 is held to the square of the bounds, and whole numbers to none. */
static double bound_for(tg_tensor *x, double bound)
{
    return bound * (tg_dtype_of(x) == TG_FLOAT64 ? bound : tg_dtype_of(x) == TG_FLOAT32);
}

static void compare(void)
{
    for (const struct expected_run *run = expected; run < expected + self.expected_count; run++) {
        tg_tensor *got[MOST_ARGUMENTS] = {0}, *const *want = run->outputs;
        ck_assert_int_eq(read_run(want, run->count, got), run->failure);
        for (int i = 0; i < run->count && !run->failure; i++)
            if (want[i] != TG_NO_TENSOR)
                ASSERT_FOR(wrong_tensor(got[i], want[i], bound_for(want[i], run->relative),
                                        bound_for(want[i], run->absolute)),
                           "%s in %s/step%d, built with %s", run->labels[i], self.name, run->step,
                           self.compiler);
    }
}

void build_and_compare(void) { build_and_check(compare); }

void build_and_check(void (*check)(void))
{
    end_step();
    fputs("int main(void)\n{\n", self.source);
    for (int i = 0; i < self.steps; i++) fprintf(self.source, "test_step%d();\n", i);
    fputs("return 0;\n}\n", self.source);
    ck_assert(fclose(self.source) == 0 && fclose(self.inputs) == 0);

    char compilers[LONGEST_PATH / 4], *rest = compilers;
    const char *given = getenv("TAPEGRAD_TEST_COMPILERS");
    snprintf(compilers, sizeof compilers, "%s", given ? given : COMPILER);
    while ((self.compiler = strsep(&rest, ";"))) {
        run_command("cd '%s' && %s " FLAGS " *.c -lm -o program && ./program <inputs >outputs", self.folder,
                    self.compiler);
        self.outputs = open_file("outputs", "rb");
        check();
        fclose(self.outputs);
    }
}
