/* Exports steps, links them into one program, and holds its runs against the library's.
 *
 * TAPEGRAD_TEST_COMPILERS may list the commands to build it with, separated by semicolons. */
#ifndef TAPEGRAD_TESTS_EXTRAS_EXPORT_C_BUILDER_H
#define TAPEGRAD_TESTS_EXTRAS_EXPORT_C_BUILDER_H

#include "tests/helpers/support.h"

enum { MOST_ARGUMENTS = 512 };

/* Empties a folder of that name, for all that follows, and gives its path. */
const char *begin_exports(const char *name);

/* Runs f once and exports it, as step0, step1 and so on. The builder frees the program. */
void export_step(tg_step_function *f, void *context, tg_tensor *const *inputs, int input_count,
                 int output_count);

/* Runs the latest step in the library, and has the built program do the same. Both must succeed, or both fail.
 * `labels` name the outputs in messages; NULL gives the folder's name. */
void expect_run(tg_tensor *const *inputs, double relative, double absolute, const char *const *labels);

/* Adds a statement to the program, in which `state` is the latest step's, and REQUIRE(condition) a check. */
void add_statement(const char *statement);

/* Frees the latest program, for a test that builds nothing. */
void end_step(void);

void build_and_compare(void);

/* The same for a caller that does its own comparing. After each build, `check` must read every run in order. A
 * run's status is what the exported function returned, and its outputs, of the current scope, are shaped like
 * `like`, whose elements do not matter. */
void add_run(tg_tensor *const *inputs);
void build_and_check(void (*check)(void));
int read_run(tg_tensor *const *like, int count, tg_tensor **outputs);

/* Builds the folder's sources with this one, which has REQUIRE too, and runs that there. */
void build_and_run(const char *main_source);

/* What the compiler says when it refuses a file of the folder, in the current scope; "" if it takes it. */
const char *refusal_to_compile(const char *file, const char *flags);

/* A file of the folder, in the current scope. */
const char *exported_text(const char *file);

#endif
