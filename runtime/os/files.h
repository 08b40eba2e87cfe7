/* Files, by paths in UTF-8 and by descriptors. These fail as system calls do, through errno. */
#ifndef TAPEGRAD_RUNTIME_OS_FILES_H
#define TAPEGRAD_RUNTIME_OS_FILES_H

#include "runtime/platform/base.h"

enum { LONGEST_PATH = 4096, NOT_REGULAR = -2 };

/* A descriptor, or -1. */
int tgi_open_to_read(const char *path);

/* In bytes; NOT_REGULAR for a pipe or a device; or -1. */
int64_t tgi_file_size(int descriptor);

/* As read, pread, write and close. Each may move fewer bytes than it is asked to. */
int64_t tgi_read_next(int descriptor, void *to, size_t bytes);
int64_t tgi_read_at(int descriptor, void *to, size_t bytes, size_t offset);
COMPANION_API int64_t tgi_write_next(int descriptor, const void *from, size_t bytes);
COMPANION_API bool tgi_close_file(int descriptor);

/* A new file that waits beside the one that it will replace, because a rename cannot cross file systems. */
struct staged {
    char target[LONGEST_PATH], temporary[LONGEST_PATH];
};

/* Creates it, and returns a descriptor to write to; NOT_REGULAR if the path is something else; or -1. As a
 * plain write would, it respects a read-only file, goes through a symbolic link, and keeps the owner and the
 * mode. */
COMPANION_API int tgi_stage_file(struct staged *staged, const char *path);

/* Returns when what was written is on the disk. */
COMPANION_API bool tgi_sync_file(int descriptor);

/* Each ends the wait: the first at one stroke, and the second without a change to errno. */
COMPANION_API bool tgi_put_in_place(struct staged *staged);
COMPANION_API void tgi_discard_staged(const struct staged *staged);

/* As strerror, for any thread. */
COMPANION_API const char *tgi_error_text(int error, char *room, size_t capacity);

#endif
