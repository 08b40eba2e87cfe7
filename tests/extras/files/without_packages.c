/* What a build with no dependency does in their place. Only ./dev ports builds this. */
#include "tests/extras/files/scratch.h"

START_TEST(a_call_names_the_package_that_it_lacks)
{
    ASSERT_NULL_WITH(tg_load(FILE_OF("\x1f\x8b\x08\0\0\0\0\0\0\3\3\0\0\0\0\0\0\0\0\0")), TG_ERROR_UNAVAILABLE,
                     "zlib");
    ASSERT_FAILS_WITH(
        tg_save_named(scratch_path("x.npz"), (const char *[]){"x"}, (tg_tensor *[]){TG_VECTOR(1)}, 1),
        TG_ERROR_UNAVAILABLE, "libzip");
    ASSERT_FAILS_WITH(tg_load_csv(FILE_OF("caf\xc3\xa9,b\n1,2\n"), NULL, &(tg_table){0}), TG_ERROR_UNAVAILABLE,
                      "utf8proc");
    ASSERT_NULL_WITH(tg_load_csv(FILE_OF("\xff\xfe"
                                         "1\0,\0"
                                         "2\0\n\0"),
                                 NULL),
                     TG_ERROR_UNAVAILABLE, "iconv");
    ASSERT_NULL_WITH(tg_to_dlpack(TG_VECTOR(1)), TG_ERROR_UNAVAILABLE, "dlpack");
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
