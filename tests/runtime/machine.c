/* The choice of target and of threads. */
#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/os/cores.h"
#include "tests/helpers/support.h"

START_TEST(targets_start_at_portable_and_each_can_be_chosen)
{
    const char *own = tg_target();
    ck_assert_str_eq(tg_target_name(0), "portable");
    ck_assert_ptr_null(tg_target_name(-1));
    for (int i = 0; tg_target_name(i); i++) {
        ASSERT_OK(tg_set_target(tg_target_name(i)));
        ck_assert_str_eq(tg_target(), tg_target_name(i));
        ASSERT_EXACTLY(tg_relu(TG_VECTOR(-1, 2)), 0, 2);
    }
    ASSERT_OK(tg_set_target(own));
    ASSERT_FAILS_WITH(tg_set_target("abacus"), TG_ERROR_ARGUMENT, "has no target 'abacus'");
    ck_assert_str_eq(tg_target(), own);
}
END_TEST

START_TEST(the_target_is_the_one_asked_for_or_the_best)
{
    const char *asked = getenv("TAPEGRAD_TARGET"), *expected = "portable";
    for (int i = 0; tg_target_name(i) && !(asked && strcmp(expected, asked) == 0); i++)
        expected = tg_target_name(i);
    ck_assert_str_eq(tg_target(), expected);
}
END_TEST

/* The variable is read once, so no test before this one may use threads. */
START_TEST(the_environment_sets_the_default_threads)
{
    ck_assert_int_eq(setenv("TAPEGRAD_THREADS", "7", 1), 0);
    ck_assert_int_eq(tg_threads(), 7);
}
END_TEST

START_TEST(threads_can_be_set_within_bounds)
{
    cpu_set_t cores;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    ASSERT_OK(tg_set_threads(0));
    ck_assert_int_eq(tg_threads(), min64(min64(CPU_COUNT(&cores), 256), tgi_cpu_quota("/")));
    ASSERT_OK(tg_set_threads(3));
    ASSERT_FAILS_WITH(tg_set_threads(-1), TG_ERROR_ARGUMENT, "must be 0 to 256");
    ASSERT_FAILS_WITH(tg_set_threads(257), TG_ERROR_ARGUMENT, "must be 0 to 256");
    ck_assert_int_eq(tg_threads(), 3);
}
END_TEST

START_TEST(a_sum_has_the_same_bits_on_any_number_of_threads)
{
    tg_tensor *x = drawn_tensor(TG_FLOAT32, TG_DIMS(1000003), -1, 1);
    ASSERT_OK(tg_set_threads(1));
    tg_tensor *alone = tg_sum(tg_gelu(x), TG_ALL_AXES);
    static const int counts[] = {5, 2, 3}; /* fewer than have been started, too */
    for (int i = 0; i < COUNT(counts); i++) {
        ASSERT_OK(tg_set_threads(counts[i]));
        ASSERT_COPY(tg_sum(tg_gelu(x), TG_ALL_AXES), alone);
    }
}
END_TEST

START_TEST(the_version_has_three_numbers)
{
    const char *rest = tg_version();
    for (int i = 0; i < 3; i++) {
        size_t digits = strspn(rest, "0123456789");
        ck_assert(digits > 0 && rest[digits] == (i < 2 ? '.' : '\0'));
        rest += digits + 1;
    }
}
END_TEST

static void pin_this_thread(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
}

static int count_threads_on(const cpu_set_t *expected)
{
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(threads);
    for (const struct dirent *entry = NULL; (entry = readdir(threads));) {
        cpu_set_t cores;
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        count += thread && !sched_getaffinity(thread, sizeof cores, &cores) && CPU_EQUAL(&cores, expected);
    }
    closedir(threads);
    return count;
}

static void *call_while_pinned(void *cores)
{
    int usual = tg_threads();
    pin_this_thread();
    ASSERT_OK(tg_set_threads(0));
    ck_assert_int_eq(tg_threads(), usual);
    int unpinned = count_threads_on(cores);
    ASSERT_OK(tg_set_threads(3));
    tg_scope_begin();
    ck_assert_ptr_nonnull(tg_gelu(tg_ones(TG_FLOAT32, TG_DIMS(1000003))));
    tg_scope_end();
    ck_assert_int_eq(count_threads_on(cores), unpinned + 2);
    return NULL;
}

START_TEST(a_pinned_caller_does_not_pin_the_pool)
{
    cpu_set_t cores;
    pthread_t thread;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    ASSERT_OK(tg_set_threads(0));
    ck_assert_int_eq(pthread_create(&thread, NULL, call_while_pinned, &cores), 0);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_process_that_is_pinned_as_a_whole_gets_one_core)
{
    cpu_set_t one;
    pin_this_thread();
    ck_assert_int_eq(sched_getaffinity(0, sizeof one, &one), 0);
    DIR *threads = opendir("/proc/self/task"); /* a sanitizer has threads of its own */
    ck_assert_ptr_nonnull(threads);
    for (const struct dirent *entry = NULL; (entry = readdir(threads));)
        sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof one, &one);
    closedir(threads);
    ASSERT_OK(tg_set_threads(0));
    ck_assert_int_eq(tg_threads(), 1);
}
END_TEST

static const struct {
    const char *groups, *files[2][2];
    int64_t cores;
} quotas[] = {
    {"0::/\n", {{"cpu.max", "150000 100000\n"}}, 2},
    {"0::/\n", {{"cpu.max", "max 100000\n"}}, INT64_MAX},
    {"0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "150000 50000\n"}}, 3},
    {"0::/a\n", {{"a/cpu.max", "1000 100000\n"}, {"cpu.max", "max 100000\n"}}, 1},
    {"5:cpuset:/\n4:cpuacct,cpu:/a\n",
     {{"cpu/a/cpu.cfs_quota_us", "400\n"}, {"cpu/a/cpu.cfs_period_us", "100\n"}},
     4},
    {"4:cpu:/docker/1\n0::/\n", {{"cpu/cpu.cfs_quota_us", "500\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, 5},
    {"4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, INT64_MAX},
    {"damaged\n4:cpuset:/\n", {{"cpu.max", "1 1\n"}}, INT64_MAX},
};

static void write_file(const char *directory, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, UNUSED const struct stat *file, UNUSED int kind,
                        UNUSED struct FTW *at)
{
    return remove(path);
}

START_TEST(the_quota_is_the_least_of_the_groups)
{
    char root[] = P_tmpdir "/tapegrad-test-XXXXXX";
    ck_assert(mkdtemp(root) && chdir(root) == 0);
    ck_assert_int_eq(tgi_cpu_quota("./"), INT64_MAX);
    write_file("proc/self", "cgroup", quotas[_i].groups);
    for (int i = 0; i < 2 && quotas[_i].files[i][0]; i++)
        write_file("sys/fs/cgroup", quotas[_i].files[i][0], quotas[_i].files[i][1]);
    int64_t cores = tgi_cpu_quota("./");
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    ck_assert_int_eq(cores, quotas[_i].cores);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, targets_start_at_portable_and_each_can_be_chosen);
    tcase_add_test(cases, the_target_is_the_one_asked_for_or_the_best);
    tcase_add_test(cases, the_environment_sets_the_default_threads);
    tcase_add_test(cases, threads_can_be_set_within_bounds);
    tcase_add_test(cases, a_sum_has_the_same_bits_on_any_number_of_threads);
    tcase_add_test(cases, the_version_has_three_numbers);
    tcase_add_test(cases, a_pinned_caller_does_not_pin_the_pool);
    tcase_add_test(cases, a_process_that_is_pinned_as_a_whole_gets_one_core);
    ADD_FOR_ROWS(the_quota_is_the_least_of_the_groups, quotas);
}
