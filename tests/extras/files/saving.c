/* Whatever happens to a save, the previous file stays whole. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/extras/files/scratch.h"

enum { NPY, SAFETENSORS, FORMATS };

static tg_status save(int format, const char *path, tg_tensor *x)
{
    const char *name = "x";
    return format == NPY ? tg_save(path, x) : tg_save_named(path, &name, &x, 1);
}

static tg_tensor *load(int format, const char *path)
{
    return format == NPY ? tg_load(path) : tg_load_named(path, "x");
}

static const char *previous_file(int format)
{
    const char *path = scratch_path("saved");
    ASSERT_OK(save(format, path, TG_VECTOR(1, 2)));
    return path;
}

/* The kernel stops this save part of the way, as on a full disk, and calls the handler. */
static tg_status save_without_room(int format, const char *path, void (*handler)(int))
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, handler);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    tg_status status = save(format, path, tg_ones(TG_FLOAT32, TG_DIMS(1000)));
    setrlimit(RLIMIT_FSIZE, &usual);
    return status;
}

START_TEST(a_disk_that_fills_while_writing)
{
    const char *path = previous_file(_i);
    tg_status status = save_without_room(_i, path, SIG_IGN);
    ASSERT_FAILS_WITH(status, TG_ERROR_FILE, "cannot write");
    ASSERT_EXACTLY(load(_i, path), 1, 2);
    ck_assert_int_eq(count_scratch_files(), 1);
}
END_TEST

static bool is_disk_full;

/* Stands in for the C library's: a file system that allocates late reports a full disk only here. */
int fsync(int fd)
{
    if (!is_disk_full) return (int)syscall(SYS_fsync, fd);
    errno = ENOSPC;
    return -1;
}

START_TEST(a_disk_that_is_full_when_syncing)
{
    const char *path = previous_file(_i);
    is_disk_full = true;
    ASSERT_FAILS_WITH(save(_i, path, TG_VECTOR(3)), TG_ERROR_FILE, "No space left");
    is_disk_full = false;
    ASSERT_EXACTLY(load(_i, path), 1, 2);
    ck_assert_int_eq(count_scratch_files(), 1);
}
END_TEST

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

START_TEST(a_kill_while_writing)
{
    const char *path = previous_file(_i);
    pid_t child = fork();
    if (child == 0) _exit((int)save_without_room(_i, path, die));
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    ASSERT_EXACTLY(load(_i, path), 1, 2);
    ASSERT_OK(save(_i, path, TG_VECTOR(3)));
    ASSERT_EXACTLY(load(_i, path), 3);
}
END_TEST

static mode_t mode_of(const char *path)
{
    struct stat file;
    ck_assert_int_eq(lstat(path, &file), 0);
    return file.st_mode;
}

START_TEST(permissions_and_links_are_kept)
{
    mode_t mask = umask(027);
    const char *path = previous_file(NPY), *link = scratch_path("link");
    ck_assert_int_eq(mode_of(path), S_IFREG | 0640);
    ck_assert_int_eq(chmod(path, 0606), 0);
    ck_assert_int_eq(symlink("saved", link), 0);
    ASSERT_OK(tg_save(link, TG_VECTOR(3)));
    ck_assert(S_ISLNK(mode_of(link)));
    ck_assert_int_eq(mode_of(path), S_IFREG | 0606);
    ASSERT_EXACTLY(tg_load(path), 3);
    umask(mask);
}
END_TEST

START_TEST(a_bare_name_is_in_the_working_directory)
{
    ck_assert_int_eq(chdir(scratch_path(".")), 0);
    ASSERT_OK(tg_save("bare", TG_VECTOR(3)));
    ASSERT_EXACTLY(tg_load(scratch_path("bare")), 3);
}
END_TEST

START_TEST(only_regular_files_are_replaced)
{
    const char *pipe = scratch_path("pipe");
    ck_assert_int_eq(mkfifo(pipe, 0600), 0);
    ASSERT_FAILS_WITH(tg_save(pipe, TG_VECTOR(1)), TG_ERROR_FILE, "not a regular file");
    ck_assert(S_ISFIFO(mode_of(pipe)));
    ASSERT_FAILS_WITH(tg_save(scratch_path("absent/x"), TG_VECTOR(1)), TG_ERROR_FILE, "No such file");
    ck_assert_int_eq(count_scratch_files(), 1);
}
END_TEST

START_TEST(an_ending_of_another_format_is_refused)
{
    const char *others[] = {"x.csv", "x.pt", "x.PTH", "x.onnx", "x.npy.gz", _i == NPY ? "x.npz" : "x.npy"};
    for (int i = 0; i < COUNT(others); i++)
        ASSERT_FAILS_WITH(save(_i, scratch_path(others[i]), TG_VECTOR(1)), TG_ERROR_ARGUMENT,
                          _i == NPY ? "name it .npy" : "name it .safetensors");
    ck_assert_int_eq(count_scratch_files(), 0);
    const char *own[] = {"x.bin", "x.csv.1", "script", _i == NPY ? "x.NPY" : "x.pt.safetensors"};
    for (int i = 0; i < COUNT(own); i++) {
        ASSERT_OK(save(_i, scratch_path(own[i]), TG_VECTOR(1)));
        ASSERT_EXACTLY(load(_i, scratch_path(own[i])), 1);
    }
}
END_TEST

START_TEST(a_save_goes_through_links_to_a_file_that_is_not_there_yet)
{
    ck_assert_int_eq(symlink("saved", scratch_path("near")), 0);
    ck_assert_int_eq(symlink(scratch_path("near"), scratch_path("far")), 0);
    ASSERT_OK(tg_save(scratch_path("far"), TG_VECTOR(3)));
    ck_assert(S_ISLNK(mode_of(scratch_path("far"))) && S_ISLNK(mode_of(scratch_path("near"))));
    ASSERT_EXACTLY(tg_load(scratch_path("saved")), 3);
    ck_assert_int_eq(symlink("loop", scratch_path("loop")), 0);
    ASSERT_FAILS_WITH(tg_save(scratch_path("loop"), TG_VECTOR(3)), TG_ERROR_FILE, "symbolic links");
}
END_TEST

/* Root gives the file to a stranger. Anyone else can only move it to another of their groups. */
START_TEST(the_owner_and_the_group_are_kept)
{
    const char *path = previous_file(_i);
    gid_t groups[256];
    int count = getgroups(COUNT(groups), groups);
    uid_t owner = geteuid() ? geteuid() : 1234;
    gid_t group = !geteuid() ? 5678 : count > 0 ? groups[count - 1] : getegid();
    ck_assert_int_eq(chown(path, owner, group), 0);
    ASSERT_OK(save(_i, path, TG_VECTOR(3)));
    struct stat file;
    ck_assert(stat(path, &file) == 0 && file.st_uid == owner && file.st_gid == group);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_disk_that_fills_while_writing, 0, FORMATS);
    tcase_add_loop_test(cases, a_disk_that_is_full_when_syncing, 0, FORMATS);
    tcase_add_loop_test(cases, a_kill_while_writing, 0, FORMATS);
    tcase_add_test(cases, permissions_and_links_are_kept);
    tcase_add_test(cases, a_bare_name_is_in_the_working_directory);
    tcase_add_test(cases, only_regular_files_are_replaced);
    tcase_add_loop_test(cases, an_ending_of_another_format_is_refused, 0, FORMATS);
    tcase_add_test(cases, a_save_goes_through_links_to_a_file_that_is_not_there_yet);
    tcase_add_loop_test(cases, the_owner_and_the_group_are_kept, 0, FORMATS);
}
