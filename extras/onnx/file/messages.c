#include "extras/onnx/file/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "extras/files/streams/sink.h"
#include "extras/files/streams/system_error.h"

/* ---- Memory and errors ---- */

static tg_status fail_for_memory(void) { return tg_fail(TG_ERROR_MEMORY, "out of memory"); }

void *tgi_onnx_alloc(size_t count, size_t size)
{
    void *block = calloc(count ? count : 1, size);
    if (!block) fail_for_memory();
    return block;
}

tg_status tgi_onnx_grow(void *address_of_array, int count, size_t size)
{
    if (count & (count - 1)) return TG_OK; /* the capacity is the next power of two */
    void *array = NULL;
    memcpy(&array, address_of_array, sizeof array);
    if (!(array = reallocarray(array, count ? 2 * (size_t)count : 1, size))) return fail_for_memory();
    memcpy(address_of_array, &array, sizeof array);
    return TG_OK;
}

tg_status tgi_onnx_report(tg_status status, const char *who, const char *subject, bool was_muted)
{
    tg_mute_error_handler(was_muted);
    if (status == TG_OK) return TG_OK;
    char message[1024];
    tgi_format(message, sizeof message, "%s", tg_error_message());
    const char *cause = printable(message);
    cause += strspn(cause, ": "); /* what a function of the core leaves when it is given no name */
    if (!subject || strstr(cause, subject)) return tg_fail(status, "%s: %s", who, cause);
    return tg_fail(status, "%s: %s: %s", who, subject, cause);
}

tg_status tgi_onnx_fail_system(const char *verb, const char *path) { return tgi_fail_system("", verb, path); }

/* ---- The wire format. protobuf-c recurses and allocates as the bytes ask, so they are looked over first. ----
 */

static bool take_varint(ProtobufCBinaryData *rest, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && rest->len > 0; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->len--;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static bool take_content(ProtobufCBinaryData *rest, uint64_t wire_type, ProtobufCBinaryData *content)
{
    uint64_t length = 0;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return take_varint(rest, &length);
    case PROTOBUF_C_WIRE_TYPE_64BIT: length = 8; break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: length = 4; break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (take_varint(rest, &length)) break;
        return false;
    default: return false;
    }
    if (length > rest->len) return false;
    *content = (ProtobufCBinaryData){length, rest->data};
    *rest = (ProtobufCBinaryData){rest->len - length, rest->data + length};
    return true;
}

static tg_status fail_damaged(const ProtobufCMessageDescriptor *type)
{
    return tg_fail(TG_ERROR_FORMAT, "it is damaged, cut short or no ONNX file: a %s cannot be read",
                   type->short_name);
}

static tg_status look_over(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData rest, int depth,
                           int *count)
{
    if (depth > DEEPEST_MESSAGE)
        return tg_fail(TG_ERROR_FORMAT, "its messages nest more than %d deep", DEEPEST_MESSAGE);
    if (++*count > MOST_MESSAGES)
        return tg_fail(TG_ERROR_FORMAT, "it has more than %d messages", MOST_MESSAGES);
    for (uint64_t key = 0, seen = 0; rest.len > 0;) {
        ProtobufCBinaryData content = {0};
        if (!take_varint(&rest, &key) || key > UINT32_MAX || key < 8 || !take_content(&rest, key & 7, &content))
            return fail_damaged(type);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)key >> 3);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        /* A message that is given again would be merged, in quadratic time. */
        uint64_t bit = UINT64_C(1) << (field - type->fields);
        if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit)) return fail_damaged(type);
        seen |= bit;
        if (look_over(field->descriptor, content, depth + 1, count)) return TG_ERROR_FORMAT;
    }
    return TG_OK;
}

void *tgi_onnx_unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes, int *count)
{
    if (look_over(type, bytes, 1, count)) return NULL;
    errno = 0;
    void *message = protobuf_c_message_unpack(type, NULL, bytes.len, bytes.data);
    if (!message) errno == ENOMEM ? fail_for_memory() : fail_damaged(type);
    return message;
}

bool tgi_onnx_find_newer(const ProtobufCMessage *message, uint32_t number, unsigned *next,
                         ProtobufCBinaryData *bytes)
{
    while (*next < message->n_unknown_fields) {
        const ProtobufCMessageUnknownField *field = &message->unknown_fields[(*next)++];
        if (field->tag == number && field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return take_content(&(ProtobufCBinaryData){field->len, field->data}, field->wire_type, bytes);
    }
    return false;
}

/* ---- Files ---- */

int tgi_onnx_open(const char *path, size_t *size)
{
    struct stat file;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not keep us waiting */
    if (descriptor < 0 || fstat(descriptor, &file) != 0) {
        tgi_onnx_fail_system("open", path);
    } else if (!S_ISREG(file.st_mode)) {
        tg_fail(TG_ERROR_FILE, "cannot read %s: it is not a regular file", path);
    } else {
        *size = (size_t)file.st_size;
        return descriptor;
    }
    if (descriptor >= 0) close(descriptor);
    return -1;
}

tg_status tgi_onnx_read(int descriptor, const char *path, size_t offset, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t count = pread(descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (count == 0) return tg_fail(TG_ERROR_FORMAT, "%s is cut short", path);
        if (count < 0 && errno != EINTR) return tgi_onnx_fail_system("read", path);
        if (count > 0) done += (size_t)count;
    }
    return TG_OK;
}

static tg_status check_size(size_t size)
{
    if (size <= MOST_FILE_BYTES) return TG_OK;
    return tg_fail(TG_ERROR_FORMAT, "it has %zu bytes, but an ONNX file has less than 2 GiB", size);
}

Onnx__ModelProto *tgi_onnx_unpack_model(const void *bytes, size_t size)
{
    if (check_size(size)) return NULL;
    return tgi_onnx_unpack(&onnx__model_proto__descriptor,
                           (ProtobufCBinaryData){size, (uint8_t *)(uintptr_t)bytes}, &(int){0});
}

Onnx__ModelProto *tgi_onnx_read_model(const char *path)
{
    ProtobufCBinaryData bytes = {0};
    int descriptor = tgi_onnx_open(path, &bytes.len);
    if (descriptor < 0) return NULL;
    if (!check_size(bytes.len)) bytes.data = tgi_onnx_alloc(bytes.len, 1);
    bool is_read = bytes.data && tgi_onnx_read(descriptor, path, 0, bytes.data, bytes.len) == TG_OK;
    close(descriptor);
    Onnx__ModelProto *model = is_read ? tgi_onnx_unpack_model(bytes.data, bytes.len) : NULL;
    free(bytes.data);
    return model;
}

tg_status tgi_onnx_write_model(const Onnx__ModelProto *model, const char *path)
{
    /* A compiled function could not replay the writing, and this is a call that it refuses. */
    tg_scope_begin();
    tg_tensor *probe = tg_keep(tg_scalar(0));
    tg_scope_end();
    if (!probe) return tg_error();
    tg_dispose(probe);

    size_t size = onnx__model_proto__get_packed_size(model);
    if (size > MOST_FILE_BYTES)
        return tg_fail(TG_ERROR_ARGUMENT, "the model has %zu bytes, but an ONNX file has less than 2 GiB",
                       size);
    uint8_t *bytes = tgi_onnx_alloc(size, 1);
    if (!bytes) return TG_ERROR_MEMORY;
    tg_status status =
        tgi_replace_file(path, &(struct chunk){bytes, onnx__model_proto__pack(model, bytes)}, 1, "");
    free(bytes);
    return status;
}
