/* ONNX's protobuf messages, from and to files. This library is built on the public API, and on what the core
 * marks COMPANION_API.
 *
 * Inside it the error handler is muted and an error gives only its cause, to which tgi_onnx_report adds. */
#ifndef TAPEGRAD_EXTRAS_ONNX_FILE_MESSAGES_H
#define TAPEGRAD_EXTRAS_ONNX_FILE_MESSAGES_H

#include <onnx.pb-c.h>

#include "runtime/platform/text.h"

enum {
    MOST_FILE_BYTES = INT32_MAX, /* protobuf's own limit */
    MOST_MESSAGES = 1 << 22,     /* a message of two bytes takes hundreds once it is parsed */
    DEEPEST_MESSAGE = 64,
};

/* Zeros, for free(); NULL, with the error set, on failure. */
void *tgi_onnx_alloc(size_t count, size_t size);

/* Makes room for one more element in an array that has `count`, and has grown only through this. */
tg_status tgi_onnx_grow(void *address_of_array, int count, size_t size);

/* Ends a public call that began with tg_mute_error_handler(true), which gave was_muted. If the status is an
 * error, reports that once, as "who: subject: cause". The subject may be NULL. */
tg_status tgi_onnx_report(tg_status status, const char *who, const char *subject, bool was_muted);

/* Whether a pointer argument is there; sets the error if not. */
static inline bool has_argument(const void *pointer, const char *who, const char *argument)
{
    if (!pointer) tg_fail(TG_ERROR_ARGUMENT, "Argument '%s' passed to '%s' must not be NULL", argument, who);
    return pointer != NULL;
}

/* Fails with TG_ERROR_FILE, for the errno of a system call. */
tg_status tgi_onnx_fail_system(const char *verb, const char *path);

/* A descriptor, and the file's size; -1, with the error set, unless it is a regular file. */
int tgi_onnx_open(const char *path, size_t *size);
tg_status tgi_onnx_read(int descriptor, const char *path, size_t offset, void *to, size_t bytes);

/* For protobuf_c_message_free_unpacked; NULL on failure. */
Onnx__ModelProto *tgi_onnx_read_model(const char *path);
Onnx__ModelProto *tgi_onnx_unpack_model(const void *bytes, size_t size);

/* The same for any message. Adds the messages in them to *count, which has the limit. */
void *tgi_onnx_unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes, int *count);

tg_status tgi_onnx_write_model(const Onnx__ModelProto *model, const char *path);

/* Finds the next text or message with that number among those that are newer than our schema. *next starts at
 * 0. */
bool tgi_onnx_find_newer(const ProtobufCMessage *message, uint32_t number, unsigned *next,
                         ProtobufCBinaryData *bytes);

/* Any text may be missing from a message. */
static inline const char *text_or_empty(const char *text) { return text ? text : ""; }

static inline bool same_bytes(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool bytes_spell(ProtobufCBinaryData bytes, const char *text)
{
    return same_bytes(bytes, (ProtobufCBinaryData){strlen(text), (uint8_t *)(uintptr_t)text});
}

/* A file's names reach terminals and logs, where a control character could forge a line. */
static inline char *printable(char *text)
{
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f') *c = '?';
    return text;
}

#endif
