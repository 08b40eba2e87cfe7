#include "runtime/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/platform/text.h"

static bool fail_with(int error)
{
    errno = error;
    return false;
}

/* Some systems refuse a larger count. */
static unsigned step_of(size_t bytes) { return bytes < INT32_MAX ? (unsigned)bytes : INT32_MAX; }

int64_t tgi_read_next(int descriptor, void *to, size_t bytes) { return read(descriptor, to, step_of(bytes)); }
int64_t tgi_write_next(int descriptor, const void *from, size_t bytes)
{
    return write(descriptor, from, step_of(bytes));
}
bool tgi_close_file(int descriptor) { return close(descriptor) == 0; }

/* With the last of the separators. */
static int directory_length(const char *path, const char *separators)
{
    size_t length = strlen(path);
    while (length > 0 && !strchr(separators, path[length - 1])) length--;
    return (int)length;
}

/* Another name at each call. Not mkstemp's, whose files ignore the umask. */
static bool name_temporary(struct staged *staged, const char *separators, long process)
{
    static _Atomic unsigned serial;
    return tgi_format(staged->temporary, LONGEST_PATH, "%.*s.tapegrad-%ld-%u.tmp",
                      directory_length(staged->target, separators), staged->target, process,
                      serial++) < LONGEST_PATH ||
           fail_with(ENAMETOOLONG);
}

#ifdef _WIN32
#include <io.h>
#include <windows.h>

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

static bool fail_as_windows_did(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME: return fail_with(ENOENT);
    case ERROR_FILE_EXISTS: return fail_with(EEXIST);
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
    case ERROR_SHARING_VIOLATION: return fail_with(EACCES);
    case ERROR_DISK_FULL: return fail_with(ENOSPC);
    case ERROR_NOT_ENOUGH_MEMORY: return fail_with(ENOMEM);
    case ERROR_NO_UNICODE_TRANSLATION: return fail_with(EILSEQ);
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: return fail_with(ENAMETOOLONG);
    default: return fail_with(EIO);
    }
}

static bool widen(wchar_t wide[LONGEST_PATH], const char *path)
{
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, LONGEST_PATH) ||
           fail_as_windows_did();
}

static HANDLE handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); }

/* Opens a directory too. */
static int open_file(const char *path, DWORD access, DWORD creation)
{
    wchar_t wide[LONGEST_PATH];
    if (!widen(wide, path)) return -1;
    HANDLE file = CreateFileW(wide, access, SHARE_ALL, NULL, creation, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) return fail_as_windows_did() - 1;
    int descriptor = _open_osfhandle((intptr_t)file, _O_BINARY | _O_NOINHERIT);
    if (descriptor < 0) CloseHandle(file);
    return descriptor;
}

int tgi_open_to_read(const char *path) { return open_file(path, GENERIC_READ, OPEN_EXISTING); }

int64_t tgi_file_size(int descriptor)
{
    BY_HANDLE_FILE_INFORMATION file;
    if (GetFileType(handle_of(descriptor)) != FILE_TYPE_DISK) return NOT_REGULAR;
    if (!GetFileInformationByHandle(handle_of(descriptor), &file)) return fail_as_windows_did() - 1;
    if (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) return fail_with(EISDIR) - 1;
    return (int64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow;
}

int64_t tgi_read_at(int descriptor, void *to, size_t bytes, size_t offset)
{
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)((uint64_t)offset >> 32)};
    DWORD count = 0;
    if (ReadFile(handle_of(descriptor), to, step_of(bytes), &count, &place)) return count;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : fail_as_windows_did() - 1;
}

/* Where any links lead. Some drives cannot tell, and have none. */
static void follow_links(char target[LONGEST_PATH], int descriptor)
{
    wchar_t wide[LONGEST_PATH / 3];
    DWORD length = GetFinalPathNameByHandleW(handle_of(descriptor), wide, COUNT(wide), 0);
    if (length > 0 && length < COUNT(wide))
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, target, LONGEST_PATH, NULL, NULL);
}

int tgi_stage_file(struct staged *staged, const char *path)
{
    int old = open_file(path, GENERIC_WRITE, OPEN_EXISTING), descriptor = -1;
    if (old < 0 && errno != ENOENT) return -1;
    if (tgi_format(staged->target, LONGEST_PATH, "%s", path) >= LONGEST_PATH) *staged->target = '\0';
    if (old >= 0) {
        bool is_regular = tgi_file_size(old) >= 0;
        if (is_regular) follow_links(staged->target, old);
        close(old);
        if (!is_regular) return NOT_REGULAR;
    }
    while (name_temporary(staged, "/\\:", (long)GetCurrentProcessId()) &&
           (descriptor = open_file(staged->temporary, GENERIC_WRITE, CREATE_NEW)) < 0 && errno == EEXIST) {
    }
    return descriptor;
}

bool tgi_sync_file(int descriptor) { return FlushFileBuffers(handle_of(descriptor)) || fail_as_windows_did(); }

bool tgi_put_in_place(struct staged *staged)
{
    wchar_t from[LONGEST_PATH], to[LONGEST_PATH];
    return widen(from, staged->temporary) && widen(to, staged->target) &&
           (MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) || fail_as_windows_did());
}

void tgi_discard_staged(const struct staged *staged)
{
    wchar_t wide[LONGEST_PATH];
    if (widen(wide, staged->temporary)) DeleteFileW(wide);
}

const char *tgi_error_text(int error, UNUSED char *room, UNUSED size_t capacity) { return strerror(error); }
#else
int tgi_open_to_read(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY); }

int64_t tgi_file_size(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) ? -1 : S_ISREG(file.st_mode) ? file.st_size : NOT_REGULAR;
}

int64_t tgi_read_at(int descriptor, void *to, size_t bytes, size_t offset)
{
    return pread(descriptor, to, step_of(bytes), (off_t)offset);
}

/* Not realpath, which fails for a link to a file that does not exist yet. */
static bool follow_links(char target[LONGEST_PATH], const char *path)
{
    enum { MOST_LINKS = 40 }; /* as in Linux */
    char link[LONGEST_PATH];
    int start = 0;
    for (int links = 0; links <= MOST_LINKS; links++) {
        if (tgi_format(target + start, (size_t)(LONGEST_PATH - start), "%s", path) >= LONGEST_PATH - start)
            return fail_with(ENAMETOOLONG);
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0) return errno == EINVAL || errno == ENOENT;
        link[length] = '\0';
        start = link[0] == '/' ? 0 : directory_length(target, "/");
        path = link;
    }
    return fail_with(ELOOP);
}

#ifdef __wasi__ /* which has neither processes, owners nor modes */
static long process_number(void) { return 0; }
static bool may_write(UNUSED const char *path) { return true; }
static void inherit(UNUSED int descriptor, UNUSED const struct stat *old) {}
#else
static long process_number(void) { return getpid(); }
static bool may_write(const char *path) { return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0; }

/* Only root may give a file away, but any member of its group may keep that. */
static void inherit(int descriptor, const struct stat *old)
{
    UNUSED bool has_group =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    fchmod(descriptor, old->st_mode & 0777); /* gives back what the umask took */
}
#endif

int tgi_stage_file(struct staged *staged, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) return NOT_REGULAR;
    if (!(exists ? may_write(path) : errno == ENOENT) || !follow_links(staged->target, path)) return -1;
    int descriptor = -1;
    mode_t mode = exists ? old.st_mode & 0777 : 0666;
    while (name_temporary(staged, "/", process_number()) &&
           (descriptor = open(staged->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) < 0 &&
           errno == EEXIST) {
    }
    if (descriptor >= 0 && exists) inherit(descriptor, &old);
    return descriptor;
}

bool tgi_sync_file(int descriptor)
{
#ifdef F_FULLFSYNC /* Apple's fsync leaves the data in the drive's cache */
    if (fcntl(descriptor, F_FULLFSYNC) == 0) return true;
#endif
    return fsync(descriptor) == 0;
}

bool tgi_put_in_place(struct staged *staged)
{
    if (rename(staged->temporary, staged->target)) return false;
    /* Makes the rename outlast a power cut. The file is in place by now, so a refusal is no failure. */
    staged->temporary[directory_length(staged->temporary, "/")] = '\0';
    int directory = open(*staged->temporary ? staged->temporary : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return true;
    fsync(directory);
    close(directory);
    return true;
}

void tgi_discard_staged(const struct staged *staged)
{
    int cause = errno;
    unlink(staged->temporary);
    errno = cause;
}

const char *tgi_error_text(int error, char *room, size_t capacity)
{
#ifdef __GLIBC__
    return strerror_r(error, room, capacity);
#else
    return strerror_r(error, room, capacity) ? "unknown error" : room;
#endif
}
#endif
