#include "extras/files/streams/source.h"

#include <errno.h>

#include "extras/files/streams/system_error.h"
#include "runtime/memory/memory.h"
#include "runtime/os/files.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/watcher.h"

enum { DEFAULT_HEADER_BYTES = 16 << 20, DEFAULT_NESTING = 16, DEFAULT_DECOMPRESSED_BYTES = 1 << 30 };

tg_status tgi_fail_format(const struct source *source, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return tg_fail(TG_ERROR_FORMAT, "%s: %s: %s", source->who, source->path, cause);
}

static tg_status check_extent(const struct source *source, size_t offset, size_t bytes)
{
    if (offset <= source->size && bytes <= source->size - offset) return TG_OK;
    return tgi_fail_format(source, "the file is cut short: it has %zu bytes, but needs %zu from byte %zu on",
                           source->size, bytes, offset);
}

tg_status tgi_read_source(const struct source *source, size_t offset, void *to, size_t bytes)
{
    if (check_extent(source, offset, bytes)) return TG_ERROR_FORMAT;
    if (source->read_part) return source->read_part(source, offset, to, bytes);
    if (source->content) {
        memcpy(to, source->content + offset, bytes);
        return TG_OK;
    }
    for (size_t done = 0; done < bytes;) {
        int64_t count = tgi_read_at(source->descriptor, (char *)to + done, bytes - done, offset + done);
        if (count == 0) return tgi_fail_format(source, "the file was cut short after it was opened");
        if (count < 0 && errno != EINTR) return tgi_fail_system(source->who, "read", source->path);
        if (count > 0) done += (size_t)count;
    }
    return TG_OK;
}

static char *read_text(const struct source *source, size_t offset, size_t bytes)
{
    char *text = tgi_alloc(bytes + 1, 1, source->who);
    if (!text || tgi_read_source(source, offset, text, bytes)) {
        tgi_free(text);
        return NULL;
    }
    text[bytes] = '\0';
    return text;
}

char *tgi_read_header(const struct source *source, size_t offset, size_t bytes)
{
    if (check_extent(source, offset, bytes)) return NULL;
    if (bytes <= source->limits.max_header_bytes) return read_text(source, offset, bytes);
    tgi_fail_format(source, "the header has %zu bytes; max_header_bytes of tg_file_limits allows %zu", bytes,
                    source->limits.max_header_bytes);
    return NULL;
}

void tgi_close_source(struct source *source)
{
    if (source->descriptor >= 0) tgi_close_file(source->descriptor);
    tgi_free(source->content);
    source->descriptor = -1;
    source->content = NULL;
}

void tgi_replace_content(struct source *source, char *content, size_t size)
{
    tgi_close_source(source);
    source->content = content;
    source->size = size;
}

tg_status tgi_load_source(struct source *source)
{
    if (source->content) return TG_OK;
    char *content = read_text(source, 0, source->size);
    if (content) tgi_replace_content(source, content, source->size);
    return status_of(content);
}

/* ---- Content whose size is known only at its end ---- */

struct stream {
    char *bytes;
    size_t size, capacity, expected;
};

/* Doubles the capacity, but only up to one byte past the limit, which is enough to notice it. */
static tg_status grow(const struct source *source, struct stream *stream)
{
    enum { FIRST_CAPACITY = 4096 };
    size_t limit = source->limits.max_decompressed_bytes;
    size_t capacity =
        stream->capacity ? 2 * stream->capacity : (size_t)max64((int64_t)stream->expected + 1, FIRST_CAPACITY);
    if (capacity > limit) capacity = limit + 1;
    char *bytes = tgi_alloc(capacity, 1, source->who);
    if (!bytes) return TG_ERROR_MEMORY;
    if (stream->bytes) memcpy(bytes, stream->bytes, stream->size);
    tgi_free(stream->bytes);
    stream->bytes = bytes;
    stream->capacity = capacity;
    return TG_OK;
}

/* Sets how many bytes may be added next, which must fit zlib's counters. */
static tg_status make_room(const struct source *source, struct stream *stream, size_t *room)
{
    enum { STEP = 1 << 20 };
    if (stream->size == stream->capacity && grow(source, stream)) return TG_ERROR_MEMORY;
    *room = stream->capacity - stream->size < STEP ? stream->capacity - stream->size : STEP;
    return TG_OK;
}

static tg_status add_bytes(const struct source *source, struct stream *stream, size_t count)
{
    stream->size += count;
    if (stream->size <= source->limits.max_decompressed_bytes) return TG_OK;
    return tgi_fail_format(source, "the content passes max_decompressed_bytes of tg_file_limits, which is %zu",
                           source->limits.max_decompressed_bytes);
}

static tg_status finish_stream(struct source *source, struct stream *stream, tg_status status)
{
    if (status)
        tgi_free(stream->bytes);
    else
        tgi_replace_content(source, stream->bytes, stream->size);
    return status;
}

static tg_status drain(const struct source *source, struct stream *stream)
{
    for (;;) {
        size_t room = 0;
        if (make_room(source, stream, &room)) return TG_ERROR_MEMORY;
        int64_t count = tgi_read_next(source->descriptor, stream->bytes + stream->size, room);
        if (count == 0) return TG_OK;
        if (count < 0 && errno != EINTR) return tgi_fail_system(source->who, "read", source->path);
        if (count > 0 && add_bytes(source, stream, (size_t)count)) return TG_ERROR_FORMAT;
    }
}

#ifdef HAS_ZLIB
#define ZLIB_CONST
#include <zlib.h>

static void *zlib_allocate(void *source, unsigned count, unsigned size)
{
    return tgi_alloc(count, size, ((const struct source *)source)->who);
}

static void zlib_release(void *source, void *block)
{
    (void)source;
    tgi_free(block);
}

static bool is_all_zeros(const Bytef *at, const Bytef *end)
{
    while (at < end && *at == 0) at++;
    return at == end;
}

/* A gzip file is one or more members, back to back. tar and dd may pad it with zeros. */
static tg_status inflate_members(const struct source *source, z_stream *zlib, struct stream *stream)
{
    const Bytef *end = zlib->next_in + source->size;
    for (;;) {
        size_t room = 0;
        if (make_room(source, stream, &room)) return TG_ERROR_MEMORY;
        zlib->avail_in = (uInt)min64(end - zlib->next_in, INT32_MAX);
        zlib->next_out = (Bytef *)stream->bytes + stream->size;
        zlib->avail_out = (uInt)room;
        int result = inflate(zlib, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR) return TG_ERROR_MEMORY;
        if (result != Z_OK && result != Z_STREAM_END)
            return tgi_fail_format(source, "the gzip data is damaged: %s",
                                   zlib->msg ? zlib->msg : "it is cut short");
        if (add_bytes(source, stream, room - zlib->avail_out)) return TG_ERROR_FORMAT;
        if (result == Z_STREAM_END && is_all_zeros(zlib->next_in, end)) return TG_OK;
        if (result == Z_STREAM_END) inflateReset(zlib);
    }
}

static tg_status gunzip(struct source *source)
{
    enum { GZIP_WRAPPER = 16, LIKELY_RATIO = 16 };
    /* The last four bytes give the size. They save regrowing, but a damaged file's cannot be trusted. */
    uint32_t stated = 0;
    if (tgi_load_source(source) ||
        tgi_read_source(source, source->size - sizeof stated, &stated, sizeof stated))
        return tg_error();
    struct stream stream = {.expected = (size_t)min64(stated, (int64_t)source->size * LIKELY_RATIO)};

    z_stream zlib = {.next_in = (const Bytef *)source->content,
                     .zalloc = zlib_allocate,
                     .zfree = zlib_release,
                     .opaque = source};
    int result = inflateInit2(&zlib, GZIP_WRAPPER + MAX_WBITS);
    if (result == Z_MEM_ERROR) return TG_ERROR_MEMORY; /* which zlib_allocate has set */
    if (result != Z_OK) return tgi_fail_format(source, "zlib cannot start: %s", zError(result));
    tg_status status = inflate_members(source, &zlib, &stream);
    inflateEnd(&zlib);
    return finish_stream(source, &stream, status);
}
#else
static tg_status gunzip(struct source *source) { return tgi_fail_without(source->who, "a gzip file", "zlib"); }
#endif

/* ---- Opening ---- */

static void read_limits(tg_file_limits *limits, const tg_file_limits *given)
{
    if (given) *limits = *given;
    if (!limits->max_nesting) limits->max_nesting = DEFAULT_NESTING;
    if (!limits->max_decompressed_bytes) limits->max_decompressed_bytes = DEFAULT_DECOMPRESSED_BYTES;
}

static tg_status find_content(struct source *source)
{
    int64_t size = tgi_file_size(source->descriptor);
    if (size == -1) return tgi_fail_system(source->who, "read", source->path);
    if (as_size(max64(size, 0)) > PTRDIFF_MAX)
        return tgi_fail_format(source, "the file is too large for 32 bits");
    source->size = (size_t)max64(size, 0);
    struct stream stream = {0};
    if (size == NOT_REGULAR && finish_stream(source, &stream, drain(source, &stream))) return tg_error();

    source->max_listing_bytes = source->limits.max_header_bytes;
    if (!source->limits.max_header_bytes) {
        source->limits.max_header_bytes = DEFAULT_HEADER_BYTES;
        source->max_listing_bytes = (size_t)max64(DEFAULT_HEADER_BYTES, (int64_t)source->size);
    }

    /* The length of a safetensors header can look like gzip's magic, but gzip's ninth byte is never a brace. */
    char start[9];
    if (source->size < sizeof start) return TG_OK;
    if (tgi_read_source(source, 0, start, sizeof start)) return tg_error();
    return memcmp(start, "\x1F\x8B\x08", 3) == 0 && start[8] != '{' ? gunzip(source) : TG_OK;
}

tg_status tgi_open_source(struct source *source, const char *path, const tg_file_limits *limits,
                          const char *who)
{
    *source = (struct source){.who = who, .path = path, .descriptor = -1};
    if (check_not_captured(who) || !is_given(path, who, "path")) return TG_ERROR_ARGUMENT;
    read_limits(&source->limits, limits);
    source->descriptor = tgi_open_to_read(path);
    if (source->descriptor < 0) return tgi_fail_system(who, "open", path);
    tg_status status = find_content(source);
    if (status) tgi_close_source(source);
    return status;
}
