/* What belongs to the host stays as it was, and does not change what the library does. */
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/platform/float_mode.h"
#include "tests/helpers/support.h"
#include "tests/host/model.h"

enum { MANY_ROWS = 4096 /* which the pool shares out */ };

/* ---- dlopen. This program has the static library, so the shared one is a second copy. ---- */

#define LOADED(library, function) (*(__typeof__(function) **)&(void *){dlsym(library, #function)})

static pthread_barrier_t barrier;

static void *compute_then_outlive_library(void *library)
{
    LOADED(library, tg_scope_begin)();
    LOADED(library, tg_set_threads)(2);
    tg_tensor *halves = LOADED(library, tg_sigmoid)(LOADED(library, tg_zeros)(TG_FLOAT32, TG_DIMS(1 << 18)));
    double sum = LOADED(library, tg_item)(LOADED(library, tg_sum)(halves, TG_ALL_AXES));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return sum == 1 << 17 ? library : NULL;
}

START_TEST(the_library_can_be_opened_and_closed_again_and_again_under_a_thread_that_used_it)
{
    ck_assert_int_eq(pthread_barrier_init(&barrier, NULL, 2), 0);
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        void *library = dlopen(SHARED_LIBRARY, RTLD_NOW), *result = NULL;
        ck_assert_msg(library, "%s", dlerror());
        ck_assert_uint_eq(LOADED(library, tg_live_tensors)(), 0);
        ck_assert_int_eq(pthread_create(&thread, NULL, compute_then_outlive_library, library), 0);
        pthread_barrier_wait(&barrier);
        ck_assert_int_eq(dlclose(library), 0);
        pthread_barrier_wait(&barrier);
        ck_assert_int_eq(pthread_join(thread, &result), 0);
        ck_assert_ptr_nonnull(result);
    }
}
END_TEST

/* ---- The locale ---- */

#ifdef LOCALES
/* Everything that the library can put into words with a fraction in it. The caller frees the text. */
static char *library_text(void)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ASSERT_OK(tg_print_to(stream, TG_VECTOR(1.5, -0.1, 1234567.5, 2.5e-20)));
    ASSERT_OK(tg_print_to(stream, tg_quantize(TG_VECTOR(1.5), TG_QINT8, 0.25, 0)));

    ck_assert_ptr_null(tg_quantize(TG_VECTOR(1), TG_QINT8, -0.5, 0));
    fputs(tg_error_message(), stream);
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "-0.5");

    tg_plot *plot = tg_plot_new("loss");
    for (int step = 0; step < 7; step++) ASSERT_OK(tg_plot_add(plot, "training", step, 1.0 / (step + 1)));
    ASSERT_OK(tg_plot_write_svg(stream, plot));
    tg_plot_free(plot);
    fclose(stream);
    return text;
}

START_TEST(a_comma_locale_changes_no_text_and_is_left_in_force)
{
    char *expected = library_text(), hosts[8];
    setenv("LOCPATH", LOCALES, 1);
    ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "comma"));
    char *got = library_text();
    ck_assert_msg(strcmp(got, expected) == 0, "the text changed: %.300s", got);
    snprintf(hosts, sizeof hosts, "%.1f", 1.5);
    ck_assert_str_eq(hosts, "1,5");
    free(expected);
    free(got);
}
END_TEST

#ifdef HAS_IO
START_TEST(a_comma_locale_changes_no_number_that_is_read)
{
    const char *path = SCRATCH "/in_comma_locale", *name = "x";
    setenv("LOCPATH", LOCALES, 1);
    ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "comma"));
    FILE *file = fopen(path, "w");
    /* The last two have too many digits for any short cut past strtod. */
    ck_assert(file &&
              fputs("1.5,2.5e-1,0.12500000000000000000000001,3.0517578125000000000000e-5\n", file) >= 0 &&
              fclose(file) == 0);
    ASSERT_EXACTLY(tg_load(path), 1.5, 0.25, 0.125, 0x1p-15);

    tg_tensor *codes = tg_quantize(TG_VECTOR(1.5, -2.25), TG_QINT8, 0.75, 3);
    ASSERT_OK(tg_save_named(path, &name, &codes, 1));
    ASSERT_EXACTLY(tg_dequantize(tg_load_named(path, name)), 1.5, -2.25);
    tg_safetensors *saved = tg_safetensors_open(path);
    ck_assert_str_eq(tg_safetensors_metadata(saved, "tapegrad.quantization.x"), "qint8 0.75 3");
    tg_safetensors_close(saved);
    unlink(path);
}
END_TEST
#endif
#endif

/* ---- The floating-point mode ---- */

static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

static float_mode mode_without_raised_flags(void)
{
    feclearexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
    return get_float_mode() & ~(float_mode)2; /* the flag for subnormal operands, which C does not name */
#else
    return get_float_mode();
#endif
}

START_TEST(training_leaves_the_floating_point_mode_as_it_was)
{
    ASSERT_OK(tg_set_threads(2));
    tg_tensor *images = some_images(MANY_ROWS);
    ck_assert_int_eq(fesetround(roundings[_i / 2]), 0);
    if (_i % 2) set_float_mode(get_float_mode() | FLUSH_SUBNORMALS);
    float_mode hosts = mode_without_raised_flags();
    ck_assert_uint_ne(hash_after_training(1, images), 0);
    ck_assert_uint_eq(mode_without_raised_flags(), hosts);
    ck_assert_int_eq(fegetround(), roundings[_i / 2]);
}
END_TEST

/* ---- Signals and output ---- */

START_TEST(no_signal_handler_is_set_and_nothing_is_printed)
{
    struct sigaction before[NSIG] = {0}, after;
    sigset_t mask_before, mask_after;
    FILE *output = tmpfile();
    ck_assert(dup2(fileno(output), STDOUT_FILENO) >= 0 && dup2(fileno(output), STDERR_FILENO) >= 0);
    pthread_sigmask(SIG_SETMASK, NULL, &mask_before);
    for (int number = 1; number <= SIGSYS; number++) sigaction(number, NULL, &before[number]);

    ASSERT_OK(tg_set_threads(2));
    ck_assert_uint_ne(hash_after_training(1, some_images(MANY_ROWS)), 0);
    ASSERT_NULL_WITH(tg_matmul(TG_VECTOR(1), TG_VECTOR(1, 2)), TG_ERROR_SHAPE, "matmul");

    pthread_sigmask(SIG_SETMASK, NULL, &mask_after);
    for (int number = 1; number <= SIGSYS; number++) {
        ck_assert_int_eq(sigaction(number, NULL, &after), 0);
        ck_assert(after.sa_handler == before[number].sa_handler);
        ck_assert_int_eq(sigismember(&mask_after, number), sigismember(&mask_before, number));
    }
    fflush(NULL);
    ck_assert_int_eq(lseek(fileno(output), 0, SEEK_END), 0);
    fclose(output);
}
END_TEST

START_TEST(the_headers_have_the_version_of_the_build)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", TG_VERSION_MAJOR, TG_VERSION_MINOR, TG_VERSION_PATCH);
    ck_assert_str_eq(tg_version(), version);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, the_library_can_be_opened_and_closed_again_and_again_under_a_thread_that_used_it);
#ifdef LOCALES
    tcase_add_test(cases, a_comma_locale_changes_no_text_and_is_left_in_force);
#ifdef HAS_IO
    tcase_add_test(cases, a_comma_locale_changes_no_number_that_is_read);
#endif
#endif
    tcase_add_loop_test(cases, training_leaves_the_floating_point_mode_as_it_was, 0, 2 * COUNT(roundings));
    tcase_add_test(cases, no_signal_handler_is_set_and_nothing_is_printed);
    tcase_add_test(cases, the_headers_have_the_version_of_the_build);
}
