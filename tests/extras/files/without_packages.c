/* What a build with no dependency does in their place. Only ./dev ports builds this. */
#include "tests/extras/files/scratch.h"

/* The error is cleared first, or a failure would count as a skip. */
static void assert_lacks(const char *package)
{
    bool is_named = tg_error() == TG_ERROR_UNAVAILABLE && strstr(tg_error_message(), package);
    tg_error_clear();
    ck_assert_msg(is_named, "no error names %s", package);
}

START_TEST(a_call_names_the_package_that_it_lacks)
{
    tg_table table = {0};
    tg_load(FILE_OF("\x1f\x8b\x08\0\0\0\0\0\0\3\3\0\0\0\0\0\0\0\0\0"));
    assert_lacks("zlib");
    tg_save_named(scratch_path("x.npz"), (const char *[]){"x"}, (tg_tensor *[]){TG_VECTOR(1)}, 1);
    assert_lacks("libzip");
    tg_load_csv(FILE_OF("caf\xc3\xa9,b\n1,2\n"), NULL, &table);
    assert_lacks("utf8proc");
    tg_load_csv(FILE_OF("\xff\xfex\0\n\0"), NULL, &table);
    assert_lacks("iconv");
    tg_to_dlpack(TG_VECTOR(1));
    assert_lacks("dlpack");
}
END_TEST

static tg_status doubled(tg_tensor *const *x, tg_tensor **y, void *context)
{
    (void)context;
    *y = tg_add(*x, *x);
    return tg_error();
}

START_TEST(the_export_to_c_takes_none)
{
    tg_program *program = tg_compile(doubled, NULL, 1, 1);
    tg_tensor *x = TG_VECTOR(1, 2);
    ASSERT_OK(tg_run(program, &x, &x));
    ASSERT_OK(tg_export_c(program, scratch_path("."), "twice"));
    ck_assert_ptr_nonnull(strstr(content_of(scratch_path("twice.h")).at, "twice_run(twice_state *state"));
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_call_names_the_package_that_it_lacks);
    tcase_add_test(cases, the_export_to_c_takes_none);
}
