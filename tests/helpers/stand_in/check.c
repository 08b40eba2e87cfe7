/* All test programs are linked into one. It runs the cases of $TEST_PROGRAM from number $FIRST_CASE on, and
 * ends at the first that fails, since some systems have neither fork nor longjmp. tools/ports/run_cases.sh goes
 * on from there. */
#include "tests/helpers/stand_in/check.h"

#include <stdarg.h>
#include <unistd.h>

enum { MOST_FIXTURES = 4, SKIPPED = 77 };

struct cases {
    struct test {
        void (*run)(int);
        const char *name;
        int first, end;
    } tests[4096];
    void (*set_ups[MOST_FIXTURES])(void), (*tear_downs[MOST_FIXTURES])(void);
    int count, fixture_count;
};

/* A case may redirect stdout. */
static FILE *report(void)
{
#ifdef __wasi__
    return stdout;
#else
    static FILE *copy;
    return copy ? copy : (copy = fdopen(dup(STDOUT_FILENO), "w"));
#endif
}

#ifndef FOR_EACH_PROGRAM
#define FOR_EACH_PROGRAM(apply)
#endif
#define DECLARE(name) void add_##name(TCase *cases);
FOR_EACH_PROGRAM(DECLARE)

void add_tests(TCase *cases)
{
    const char *program = getenv("TEST_PROGRAM");
#define ADD(name) \
    if (program && strcmp(program, #name) == 0) add_##name(cases);
    FOR_EACH_PROGRAM(ADD)
    ck_assert_msg(cases->count > 0, "there is no program named %s", program);
}

TCase *tcase_create(const char *name)
{
    static TCase cases;
    static char folder[1024]; /* Wine would take TMPDIR for itself */
    snprintf(folder, sizeof folder, "TMPDIR=%s", getenv("TEST_FOLDER") ? getenv("TEST_FOLDER") : ".");
    putenv(folder);
    fprintf(report(), "target %s\n", name);
    return &cases;
}

void tcase_add_loop_test(TCase *cases, const TTest *test, int first, int end)
{
    ck_assert_uint_lt(cases->count, sizeof cases->tests / sizeof *cases->tests);
    cases->tests[cases->count++] = (struct test){test->run, test->name, first, end};
}

void tcase_add_checked_fixture(TCase *cases, void (*set_up)(void), void (*tear_down)(void))
{
    ck_assert_int_lt(cases->fixture_count, MOST_FIXTURES);
    cases->set_ups[cases->fixture_count] = set_up;
    cases->tear_downs[cases->fixture_count++] = tear_down;
}

static void run_case(const TCase *cases, const struct test *test, int row)
{
    for (int i = 0; i < cases->fixture_count; i++)
        if (cases->set_ups[i]) cases->set_ups[i]();
    test->run(row);
    for (int i = cases->fixture_count; i-- > 0;)
        if (cases->tear_downs[i]) cases->tear_downs[i]();
}

void run_cases(TCase *cases)
{
    const char *text = getenv("FIRST_CASE");
    long first = text ? strtol(text, NULL, 10) : 0, number = 0;
    for (const struct test *test = cases->tests; test < cases->tests + cases->count; test++)
        for (int row = test->first; row < test->end; row++, number++) {
            if (number < first) continue;
            fprintf(report(), "case %ld %s:%d\n", number, test->name, row);
            fflush(report());
            run_case(cases, test, row);
        }
    fprintf(report(), "end %ld\n", number);
}

void fail_case(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(report(), "%s:%d: ", file, line);
    vfprintf(report(), format, arguments);
    va_end(arguments);
    fprintf(report(), "\n");
    exit(tg_error() == TG_ERROR_UNAVAILABLE ? SKIPPED : EXIT_FAILURE);
}

int skip_case(void) { exit(SKIPPED); }

void compare_texts(const char *file, int line, const char *a, const char *b)
{
    if (a != b && (!a || !b || strcmp(a, b) != 0))
        fail_case(file, line, "\"%s\" is not \"%s\"", a ? a : "(NULL)", b ? b : "(NULL)");
}
