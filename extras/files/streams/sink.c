#include "extras/files/streams/sink.h"

#include <errno.h>

#include "extras/files/streams/system_error.h"
#include "runtime/os/files.h"

/* These two fail as system calls do, through errno. */
static bool write_chunk(int descriptor, struct chunk chunk)
{
    for (size_t done = 0; done < chunk.size;) {
        int64_t count = tgi_write_next(descriptor, (const char *)chunk.bytes + done, chunk.size - done);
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
    if (written == count && tgi_sync_file(descriptor)) return tgi_close_file(descriptor);
    int cause = errno;
    tgi_close_file(descriptor);
    errno = cause;
    return false;
}

static tg_status stage_file(struct staged *staged, const struct new_file *file, const char *who)
{
    int descriptor = tgi_stage_file(staged, file->path);
    if (descriptor == NOT_REGULAR)
        return tg_fail(TG_ERROR_FILE, "%s: cannot write %s: it is not a regular file", who, file->path);
    if (descriptor >= 0 && write_and_close(descriptor, file->chunks, file->count)) return TG_OK;
    if (descriptor >= 0) tgi_discard_staged(staged);
    return tgi_fail_system(who, "write", file->path);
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
        if (status == TG_OK && !tgi_put_in_place(&staged[i]))
            status = tgi_fail_system(who, "write", files[i].path);
        if (status) tgi_discard_staged(&staged[i]);
    }
    return status;
}

tg_status tgi_replace_file(const char *path, const struct chunk *chunks, size_t count, const char *who)
{
    return tgi_replace_files(&(struct new_file){path, chunks, count}, 1, who);
}
