/* OpenBLAS takes none of the host's guarantees away. Each case is a process that has not yet loaded it. */
#include <dirent.h>
#include <dlfcn.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/os/lapack.h"
#include "runtime/platform/float_mode.h"
#include "tests/helpers/support.h"
#include "tests/host/model.h"

enum { SIDE = 200 /* for which OpenBLAS would use its threads */ };

#define FUNCTION_IN(library, type, name) (*(__typeof__(type) **)&(void *){dlsym(library, name)})

static void *loaded_openblas(void) { return dlopen(tgi_openblas_file, RTLD_NOW | RTLD_NOLOAD); }

static int threads_of(void *openblas) { return FUNCTION_IN(openblas, int(void), "openblas_get_num_threads")(); }

static tg_tensor *some_matrix(int64_t rows, int64_t columns)
{
    tg_tensor *counting = tg_range(TG_FLOAT64, 0, (double)(rows * columns), 1);
    return tg_cast(tg_reshape(tg_sin(tg_square(counting)), TG_DIMS(rows, columns)), TG_FLOAT32);
}

/* Of a complex product and a decomposition; 0 on failure. */
static uint64_t hash_of_work(void)
{
    tg_scope_begin();
    tg_tensor *a = some_matrix(SIDE, SIDE), *z = tg_complex(a, a), *values = NULL, *vectors = NULL;
    uint64_t hash = tg_eigh(tg_add(a, tg_swap_axes(a, 0, 1)), &values, &vectors)
                        ? 0
                        : hash_of(tg_add(tg_matmul(z, z), vectors));
    tg_scope_end();
    return hash;
}

static int threads_in_process(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; tasks && (task = readdir(tasks));) count += task->d_name[0] != '.';
    ck_assert(tasks && closedir(tasks) == 0);
    return count;
}

static void expect_clean_exit(pid_t child)
{
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(it_is_not_loaded_before_a_large_decomposition)
{
    ck_assert_ptr_nonnull(dlopen(SHARED_LIBRARY, RTLD_NOW));
    tg_tensor *a = some_matrix(SIDE, SIDE), *z = tg_complex(a, a);
    ck_assert(tg_matmul(z, z) && tg_inverse(a) && tg_singular_values(some_matrix(32, 32)));
    ck_assert_ptr_null(loaded_openblas());
    ck_assert(tg_singular_values(some_matrix(33, 32)) && loaded_openblas() && tgi_lapack(TG_FLOAT32));
}
END_TEST

/* The squares of the singular values add up to those of the elements. */
static void expect_work_without_lapack(void)
{
    tg_tensor *a = some_matrix(SIDE, SIDE);
    ASSERT_CLOSE(tg_sum(tg_square(tg_singular_values(a)), TG_ALL_AXES), 1e-5, 0,
                 tg_item(tg_sum(tg_square(a), TG_ALL_AXES)));
    ck_assert_ptr_null(tgi_lapack(TG_FLOAT32));
}

static const char *const other_files[] = {"libabsent.so", "libm.so.6"};

START_TEST(a_missing_openblas_is_no_obstacle)
{
    tgi_openblas_file = other_files[_i];
    expect_work_without_lapack();
}
END_TEST

static _Atomic bool should_stop;

static void *work_until_stopped(void *expected)
{
    while (!should_stop)
        if (hash_of_work() != *(const uint64_t *)expected) return NULL;
    return expected;
}

static void stop_work(pthread_t thread)
{
    void *result = NULL;
    should_stop = true;
    ck_assert(pthread_join(thread, &result) == 0 && result);
}

START_TEST(a_fork_during_products_and_decompositions_hangs_nobody)
{
    pthread_t busy;
    uint64_t expected = hash_of_work();
    ck_assert(expected != 0 && pthread_create(&busy, NULL, work_until_stopped, &expected) == 0);
    for (int i = 0; i < 8; i++) {
        pid_t child = fork();
        if (child == 0) _exit(hash_of_work() != expected);
        expect_clean_exit(child);
    }
    stop_work(busy);
}
END_TEST

static void leave_address_space(rlim_t bytes)
{
    char pages[32] = "";
    struct rlimit limit;
    FILE *sizes = fopen("/proc/self/statm", "r");
    ck_assert(sizes && fgets(pages, sizeof pages, sizes) && fclose(sizes) == 0 &&
              getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = bytes ? strtoul(pages, NULL, 10) * (rlim_t)getpagesize() + bytes : limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

/* qemu-user accepts such a limit, and sets none. */
static bool can_limit_address_space(void)
{
    struct rlimit usual = {0}, lower = {0};
    getrlimit(RLIMIT_AS, &usual);
    setrlimit(RLIMIT_AS, &(struct rlimit){usual.rlim_cur - 1, usual.rlim_max});
    getrlimit(RLIMIT_AS, &lower);
    setrlimit(RLIMIT_AS, &usual);
    return lower.rlim_cur < usual.rlim_cur;
}

/* Each limit has room for the library, but not for one more of its buffers. */
START_TEST(scarce_address_space_keeps_it_from_loading)
{
    ASSERT_OK(tg_set_threads(1));
    ck_assert_ptr_nonnull(some_matrix(SIDE, SIDE));
    leave_address_space(64 << 20);
    expect_work_without_lapack();
    leave_address_space(0);
    ck_assert_ptr_null(loaded_openblas());
}
END_TEST

START_TEST(scarce_address_space_is_no_obstacle_once_it_is_loaded)
{
    pthread_t busy;
    ASSERT_OK(tg_set_threads(1));
    ck_assert(some_matrix(SIDE, SIDE) && tgi_lapack(TG_FLOAT32));
    leave_address_space(100 << 20);
    uint64_t expected = hash_of_work();
    ck_assert(expected != 0 && pthread_create(&busy, NULL, work_until_stopped, &expected) == 0);
    for (int i = 0; i < 4; i++) ck_assert_uint_eq(hash_of_work(), expected);
    stop_work(busy);
    leave_address_space(0);
}
END_TEST

START_TEST(no_thread_is_started_that_could_take_a_signal_which_the_host_awaits)
{
    sigset_t awaited;
    int threads = threads_in_process(), number = 0;
    ASSERT_OK(tg_set_threads(1));
    ck_assert_uint_ne(hash_of_work(), 0);
    ck_assert(tgi_lapack(TG_FLOAT32) && threads_in_process() == threads);
    ck_assert(pthread_sigmask(SIG_BLOCK, NULL, &awaited) == 0 && !sigismember(&awaited, SIGTERM));
    ck_assert(sigaddset(&awaited, SIGTERM) == 0 && pthread_sigmask(SIG_BLOCK, &awaited, NULL) == 0);
    ck_assert(kill(getpid(), SIGTERM) == 0 && hash_of_work() != 0 && sigwait(&awaited, &number) == 0);
    ck_assert_int_eq(number, SIGTERM);
}
END_TEST

START_TEST(the_calling_thread_keeps_its_cores)
{
    cpu_set_t before, after;
    ck_assert(sched_getaffinity(0, sizeof before, &before) == 0 && tgi_lapack(TG_FLOAT32));
    ck_assert(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
}
END_TEST

static const char *const settings[][2] = {
    {"OPENBLAS_NUM_THREADS", "1"}, {"OMP_NUM_THREADS", "2"}, {"OPENBLAS_NUM_THREADS", "2"}};

START_TEST(the_environment_changes_no_bit)
{
    uint64_t *other = mmap(NULL, sizeof *other, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) _exit(setenv(settings[_i][0], settings[_i][1], 1) != 0 || (*other = hash_of_work()) == 0);
    expect_clean_exit(child);
    ck_assert_uint_eq(hash_of_work(), *other);
}
END_TEST

/* Turning columns of the smallest normal numbers gives many that are smaller. */
START_TEST(the_callers_flush_to_zero_is_followed)
{
    tg_tensor *halves[] = {some_matrix(SIDE / 2, SIDE / 2),
                           tg_scale(tg_sign(some_matrix(SIDE / 2, SIDE)), FLT_MIN)};
    tg_tensor *a = tg_concat(halves, 2, 1), *q = NULL, *r = NULL;
    float_mode usual = get_float_mode();
    for (int flushes = 0; flushes < 2; flushes++) {
        set_float_mode(flushes ? usual | FLUSH_SUBNORMALS : usual);
        ASSERT_OK(tg_qr(a, &q, &r));
        set_float_mode(usual);
        tg_tensor *is_subnormal = tg_logical_and(tg_cast(r, TG_BOOL), tg_less(tg_abs(r), tg_scalar(FLT_MIN)));
        ASSERT_EXACTLY(tg_any(is_subnormal, TG_ALL_AXES), !flushes);
    }
}
END_TEST

/* _i says whether the host loads it first. */
START_TEST(a_hosts_own_openblas_keeps_its_settings)
{
    ck_assert(_i || hash_of_work() != 0);
    void *hosts = dlopen(tgi_openblas_file, RTLD_NOW);
    ck_assert_msg(hosts, "%s", dlerror());
    FUNCTION_IN(hosts, void(int), "openblas_set_num_threads")(2);
    ASSERT_OK(tg_set_threads(3));
    expect_work_without_lapack();
    ck_assert_int_eq(threads_of(hosts), 2);
    FUNCTION_IN(hosts, void(int), "openblas_set_num_threads")(1);
    ck_assert(hash_of_work() != 0 && tgi_lapack(TG_FLOAT32) && threads_of(hosts) == 1);
}
END_TEST

START_TEST(a_blas_that_the_host_links_is_left_alone)
{
    ck_assert(setenv("OPENBLAS_NUM_THREADS", "1", 1) == 0 && dlopen(tgi_openblas_file, RTLD_NOW | RTLD_GLOBAL));
    expect_work_without_lapack();
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, it_is_not_loaded_before_a_large_decomposition);
    ADD_FOR_ROWS(a_missing_openblas_is_no_obstacle, other_files);
    if (CAN_FORK_AMONG_THREADS) tcase_add_test(cases, a_fork_during_products_and_decompositions_hangs_nobody);
    if (can_limit_address_space()) {
        tcase_add_test(cases, scarce_address_space_keeps_it_from_loading);
        tcase_add_test(cases, scarce_address_space_is_no_obstacle_once_it_is_loaded);
    }
    tcase_add_test(cases, the_calling_thread_keeps_its_cores);
    tcase_add_test(cases, no_thread_is_started_that_could_take_a_signal_which_the_host_awaits);
    ADD_FOR_ROWS(the_environment_changes_no_bit, settings);
    tcase_add_test(cases, the_callers_flush_to_zero_is_followed);
    tcase_add_loop_test(cases, a_hosts_own_openblas_keeps_its_settings, 0, 2);
    tcase_add_test(cases, a_blas_that_the_host_links_is_left_alone);
}
