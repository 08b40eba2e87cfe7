#include "extras/files/streams/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "extras/files/streams/system_error.h"
#include "runtime/platform/text.h"

/* The functions up to stage_file fail as system calls do, through errno. */

static bool write_chunk(int descriptor, struct chunk chunk)
{
    for (size_t done = 0; done < chunk.size;) {
        ssize_t count = write(descriptor, (const char *)chunk.bytes + done, chunk.size - done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += (size_t)count;
    }
    return true;
}

/* Closes the descriptor, even on failure. */
static bool write_and_close(int descriptor, const struct chunk *chunks, size_t count)
{
    size_t written = 0;
    while (written < count && write_chunk(descriptor, chunks[written])) written++;
    if (written == count && fsync(descriptor) == 0) return close(descriptor) == 0;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return false;
}

/* The length of the path's directory, with its slash. */
static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Beside the target, because a rename cannot cross file systems. Not mkstemp, whose files ignore the umask. */
static int create_temporary(char name[PATH_MAX], const char *target, mode_t mode)
{
    static _Atomic unsigned serial;
    for (;;) {
        if (tgi_format(name, PATH_MAX, "%.*s.tapegrad-%d-%u.tmp", directory_length(target), target, getpid(),
                       serial++) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

/* Makes a rename outlast a power cut. The file is in place by now, so a refusal is no failure of the save. */
static void sync_directory_of(char *path)
{
    path[directory_length(path)] = '\0';
    int directory = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return;
    fsync(directory);
    close(directory);
}

/* Only root may give a file away, but any member of its group may keep that. */
static void inherit(int descriptor, const struct stat *old)
{
    UNUSED bool has_group =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    fchmod(descriptor, old->st_mode & ACCESSPERMS); /* gives back what the umask took */
}

/* A new file that waits beside the one that it will replace. */
struct staged {
    char target[PATH_MAX], temporary[PATH_MAX];
};

static bool write_beside(struct staged *staged, const struct stat *old, const struct new_file *file)
{
    mode_t mode = old ? old->st_mode & ACCESSPERMS : DEFFILEMODE;
    int descriptor = create_temporary(staged->temporary, staged->target, mode);
    if (descriptor < 0) return false;
    if (old) inherit(descriptor, old);
    if (write_and_close(descriptor, file->chunks, file->count)) return true;
    int cause = errno;
    unlink(staged->temporary);
    errno = cause;
    return false;
}

/* Not realpath, which fails for a link to a file that does not exist yet. */
static bool follow_links(char target[PATH_MAX], const char *path)
{
    enum { MOST_LINKS = 40 }; /* as in Linux */
    char link[PATH_MAX];
    int start = 0;
    for (int links = 0; links <= MOST_LINKS; links++) {
        if (tgi_format(target + start, (size_t)(PATH_MAX - start), "%s", path) >= PATH_MAX - start) {
            errno = ENAMETOOLONG;
            return false;
        }
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0) return errno == EINVAL || errno == ENOENT;
        link[length] = '\0';
        start = link[0] == '/' ? 0 : directory_length(target);
        path = link;
    }
    errno = ELOOP;
    return false;
}

static tg_status stage_file(struct staged *staged, const struct new_file *file, const char *who)
{
    const char *path = file->path;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return tg_fail(TG_ERROR_FILE, "%s: cannot write %s: it is not a regular file", who, path);

    /* As a plain write would, respect a read-only file and go through a symbolic link. */
    bool may_write = exists ? faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 : errno == ENOENT;
    bool is_done =
        may_write && follow_links(staged->target, path) && write_beside(staged, exists ? &old : NULL, file);
    return is_done ? TG_OK : tgi_fail_system(who, "write", path);
}

tg_status tgi_replace_files(const struct new_file *files, int count, const char *who)
{
    struct staged staged[MOST_NEW_FILES] = {0};
    tg_status status = TG_OK;
    int ready = 0;
    while (status == TG_OK && ready < count &&
           (status = stage_file(&staged[ready], &files[ready], who)) == TG_OK)
        ready++;
    for (int i = 0; i < ready; i++) {
        if (status == TG_OK && rename(staged[i].temporary, staged[i].target) != 0)
            status = tgi_fail_system(who, "write", files[i].path);
        if (status)
            unlink(staged[i].temporary);
        else
            sync_directory_of(staged[i].temporary);
    }
    return status;
}

tg_status tgi_replace_file(const char *path, const struct chunk *chunks, size_t count, const char *who)
{
    return tgi_replace_files(&(struct new_file){path, chunks, count}, 1, who);
}
