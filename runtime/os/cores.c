#include "runtime/os/cores.h"

#include "runtime/platform/text.h"

#if defined(__linux__)
#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATH_BYTES = 1024 };

static void add_cores_of(pid_t thread, cpu_set_t *cores)
{
    cpu_set_t own;
    if (sched_getaffinity(thread, sizeof own, &own) == 0) CPU_OR(cores, cores, &own);
}

/* Those that any of the process's threads may run on: Linux keeps no such set for a process. Empty if the
 * machine has more cores than a set holds. */
static cpu_set_t process_cores(void)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    add_cores_of(0, &cores);
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry = NULL; threads && (entry = readdir(threads));)
        add_cores_of((pid_t)strtol(entry->d_name, NULL, 10), &cores);
    if (threads) closedir(threads);
    return cores;
}

static FILE *open_in(const char *directory, const char *name)
{
    char path[PATH_BYTES];
    return tgi_format(path, sizeof path, "%s/%s", directory, name) < PATH_BYTES ? fopen(path, "re") : NULL;
}

/* A word of a file's first line as a number, or 0. */
static int64_t number_in(const char *directory, const char *name, bool is_second)
{
    char line[64];
    FILE *file = open_in(directory, name);
    bool is_read = file && fgets(line, sizeof line, file);
    if (file) fclose(file);
    return is_read ? strtoll(line + (is_second ? strcspn(line, " ") : 0), NULL, 10) : 0;
}

/* The least quota from a group up to the top. A container sees its own group there, and not under its path. */
static int64_t quota_along(const char *root, const char *group, bool is_version_2)
{
    char path[PATH_BYTES];
    int top = tgi_format(path, sizeof path, "%ssys/fs/cgroup%s", root, is_version_2 ? "" : "/cpu");
    tgi_append(path, sizeof path, "%.*s/", (int)strcspn(group, "\n"), group);
    int64_t least = INT64_MAX;
    for (char *slash = NULL; (slash = strrchr(path, '/')) && slash - path >= top;) {
        *slash = '\0';
        int64_t quota = number_in(path, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", false);
        int64_t period = number_in(path, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
        if (quota > 0 && period > 0) least = min64(least, divide_up(quota, period));
    }
    return least;
}

int64_t tgi_cpu_quota(const char *root)
{
    int64_t least = INT64_MAX;
    FILE *groups = open_in(root, "proc/self/cgroup");
    /* A line is "4:cpu,cpuacct:/group", or in version 2 "0::/group". */
    for (char line[PATH_BYTES]; groups && fgets(line, sizeof line, groups);) {
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        while (group && controllers) {
            const char *name = strsep(&controllers, ",");
            if (!*name || same_text(name, "cpu")) least = min64(least, quota_along(root, group, !*name));
        }
    }
    if (groups) fclose(groups);
    return least;
}

int64_t tgi_usable_cores(void)
{
    cpu_set_t cores = process_cores();
    return min64(CPU_COUNT(&cores) ? CPU_COUNT(&cores) : sysconf(_SC_NPROCESSORS_ONLN), tgi_cpu_quota("/"));
}

void tgi_give_all_cores(pthread_t thread)
{
    cpu_set_t cores = process_cores();
    pthread_setaffinity_np(thread, sizeof cores, &cores);
}
#elif defined(_WIN32)
#include <windows.h>

/* The mask is empty if the process has threads in several groups of processors. */
int64_t tgi_usable_cores(void)
{
    DWORD_PTR own = 0, all = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    return own ? __builtin_popcountll(own) : (int64_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}
#elif defined(__wasi__)
int64_t tgi_usable_cores(void) { return 1; }
#else
#include <unistd.h>

int64_t tgi_usable_cores(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
void tgi_give_all_cores(UNUSED pthread_t thread) {}
#endif
