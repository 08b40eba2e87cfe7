#include "extras/files/streams/archive.h"

#include "runtime/memory/memory.h"
#include "runtime/os/threads.h"
#include "runtime/tensors/watcher.h"

#ifdef HAS_LIBZIP
#include <zip.h>

struct archive {
    struct source file; /* its `who` is the call that is reading */
    size_t position;
    tg_status status; /* of that call's reads from the file */
    zip_t *zip;
    zip_error_t error;
    os_mutex lock; /* libzip serves one thread at a time */
};

static bool is_out_of_memory(const zip_error_t *error) { return zip_error_code_zip(error) == ZIP_ER_MEMORY; }

static tg_status fail_zip(const struct archive *archive, zip_error_t *error)
{
    if (archive->status) return archive->status;
    if (is_out_of_memory(error))
        return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for libzip", archive->file.who);
    return tgi_fail_format(&archive->file, "the zip archive is damaged: %s", zip_error_strerror(error));
}

/* libzip reads through the source, which may be a pipe's content, and keeps no offset that a fork would share.
 */
static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    struct archive *archive = context;
    switch (command) {
    case ZIP_SOURCE_READ:
        if (size > archive->file.size - archive->position) size = archive->file.size - archive->position;
        if (!archive->status) archive->status = tgi_read_source(&archive->file, archive->position, data, size);
        if (archive->status) return -1;
        archive->position += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_SEEK: {
        zip_int64_t to =
            zip_source_seek_compute_offset(archive->position, archive->file.size, data, size, &archive->error);
        if (to >= 0) archive->position = (size_t)to;
        return min64(to, 0);
    }
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = archive->file.size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_TELL: return (zip_int64_t)archive->position;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&archive->error, data, size);
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default: return 0;
    }
}

struct archive *tgi_open_archive(const struct source *file)
{
    struct archive *archive = tgi_alloc(1, sizeof *archive, file->who);
    if (!archive) return NULL;
    *archive = (struct archive){.file = *file, .lock = NEW_MUTEX};
    zip_source_t *source = zip_source_function_create(serve, archive, &archive->error);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &archive->error) : NULL;
    if (archive->zip) return archive;
    fail_zip(archive, &archive->error);
    zip_source_free(source);
    tgi_close_archive(archive);
    return NULL;
}

void tgi_close_archive(struct archive *archive)
{
    if (!archive) return;
    if (archive->zip) zip_discard(archive->zip);
    zip_error_fini(&archive->error);
    tgi_free(archive);
}

const char *tgi_member_name(struct archive *archive, int64_t index)
{
    return zip_get_name(archive->zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW);
}

int64_t tgi_member_named(struct archive *archive, const char *name)
{
    return zip_name_locate(archive->zip, name, 0);
}

tg_status tgi_find_member(struct archive *archive, int64_t index, struct member *member)
{
    enum { DEFLATE_RATIO = 1032 }; /* the most that it can reach */
    const struct source *file = &archive->file;
    zip_stat_t stat;
    if (zip_stat_index(archive->zip, (zip_uint64_t)index, 0, &stat))
        return fail_zip(archive, zip_get_error(archive->zip));
    /* PyTorch writes 0 for every sum when it is told to compute none. */
    *member =
        (struct member){archive, (size_t)index, stat.size, stat.comp_method == ZIP_CM_STORE, stat.crc != 0};
    if (stat.size > PTRDIFF_MAX || stat.comp_size > file->size ||
        stat.size > stat.comp_size * (member->is_stored ? 1 : DEFLATE_RATIO))
        return tgi_fail_format(file, "the zip archive is damaged: '%s' cannot have %zu bytes", stat.name,
                               member->size);
    if (member->is_stored || member->size <= file->limits.max_decompressed_bytes) return TG_OK;
    return tgi_fail_format(file, "'%s' passes max_decompressed_bytes of tg_file_limits, which is %zu",
                           stat.name, file->limits.max_decompressed_bytes);
}

static bool read_all(zip_file_t *file, void *to, size_t bytes)
{
    enum { STEP = 1 << 30 }; /* fits zlib's counters */
    for (size_t done = 0; done < bytes;) {
        zip_int64_t count = zip_fread(file, (char *)to + done, bytes - done < STEP ? bytes - done : STEP);
        if (count <= 0) return false;
        done += (size_t)count;
    }
    return true;
}

static bool read_part(zip_file_t *file, const struct member *member, size_t offset, void *to, size_t bytes)
{
    char passed[4096];
    /* libzip checks the sum only at the end of a member that it has read all through. */
    bool seeks = member->is_stored && offset > sizeof passed;
    if (seeks && zip_fseek(file, (zip_int64_t)offset, SEEK_SET)) return false;
    for (size_t done = 0; !seeks && done < offset; done += sizeof passed)
        if (!read_all(file, passed, offset - done < sizeof passed ? offset - done : sizeof passed))
            return false;
    return read_all(file, to, bytes) &&
           (seeks || !member->has_sum || offset + bytes < member->size || zip_fread(file, passed, 1) == 0);
}

static tg_status read_member(const struct source *source, size_t offset, void *to, size_t bytes)
{
    const struct member *member = source->part;
    struct archive *archive = member->archive;
    tgi_lock_mutex(&archive->lock);
    archive->file.who = source->who;
    archive->status = TG_OK;
    zip_file_t *file = zip_fopen_index(archive->zip, member->index, 0);
    tg_status status = file ? TG_OK : fail_zip(archive, zip_get_error(archive->zip));
    if (file && !read_part(file, member, offset, to, bytes))
        status = fail_zip(archive, zip_file_get_error(file));
    if (file) zip_fclose(file);
    tgi_unlock_mutex(&archive->lock);
    return status;
}

struct source tgi_member_source(const struct source *file, const struct member *member, const char *who)
{
    struct source source = *file;
    source.who = who;
    if (!member->archive) return source;
    source.size = member->size;
    source.read_part = read_member;
    source.part = member;
    return source;
}

/* ---- Writing ---- */

static bool add_member(zip_t *zip, const struct new_member *member)
{
    enum { FIRST_DAY = 0x21 }; /* of 1980, so that the same tensors give the same bytes */
    zip_buffer_fragment_t parts[COUNT(member->parts)];
    for (int i = 0; i < COUNT(parts); i++)
        parts[i] =
            (zip_buffer_fragment_t){(zip_uint8_t *)(uintptr_t)member->parts[i].bytes, member->parts[i].size};
    zip_source_t *content = zip_source_buffer_fragment(zip, parts, COUNT(parts), 0);
    zip_int64_t index = content ? zip_file_add(zip, member->name, content, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) zip_source_free(content);
    return index >= 0 && zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(zip, (zip_uint64_t)index, 0, FIRST_DAY, 0) == 0;
}

static bool fill_archive(zip_source_t *memory, const struct new_member *members, int count)
{
    zip_t *zip = zip_open_from_source(memory, ZIP_TRUNCATE, NULL);
    if (!zip) return false;
    zip_source_keep(memory);
    int added = 0;
    while (added < count && add_member(zip, &members[added])) added++;
    if (added == count && zip_close(zip) == 0) return true;
    zip_discard(zip);
    return false;
}

tg_status tgi_write_archive(const char *path, const struct new_member *members, int count, const char *who)
{
    if (check_not_captured(who)) return tg_error();
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_stat_t stat;
    if (!memory || !fill_archive(memory, members, count) || zip_source_stat(memory, &stat) ||
        zip_source_open(memory)) {
        zip_source_free(memory);
        return tg_fail(TG_ERROR_MEMORY, "%s: out of memory for libzip", who);
    }
    char *bytes = tgi_alloc(stat.size, 1, who);
    struct chunk whole = {bytes, bytes ? (size_t)zip_source_read(memory, bytes, stat.size) : 0};
    zip_source_free(memory);
    tg_status status = bytes ? tgi_replace_file(path, &whole, 1, who) : TG_ERROR_MEMORY;
    tgi_free(bytes);
    return status;
}
#else
/* No archive opens, so nothing asks for a member. */
struct archive *tgi_open_archive(const struct source *file)
{
    tgi_fail_without(file->who, "a .npz or .pt file", "libzip");
    return NULL;
}

void tgi_close_archive(UNUSED struct archive *archive) {}
const char *tgi_member_name(UNUSED struct archive *archive, UNUSED int64_t index) { return NULL; }
int64_t tgi_member_named(UNUSED struct archive *archive, UNUSED const char *name) { return -1; }

tg_status tgi_find_member(UNUSED struct archive *archive, UNUSED int64_t index, UNUSED struct member *member)
{
    return TG_ERROR_UNAVAILABLE;
}

struct source tgi_member_source(const struct source *file, UNUSED const struct member *member, const char *who)
{
    struct source source = *file;
    source.who = who;
    return source;
}

tg_status tgi_write_archive(UNUSED const char *path, UNUSED const struct new_member *members, UNUSED int count,
                            const char *who)
{
    return tgi_fail_without(who, "a .npz file", "libzip");
}
#endif
