#include "extras/onnx/file/tensors.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is copied as it is");

static const int32_t types[] = {[TG_FLOAT32] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
                                [TG_FLOAT64] = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
                                [TG_FLOAT16] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT16,
                                [TG_BFLOAT16] = ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16,
                                [TG_INT32] = ONNX__TENSOR_PROTO__DATA_TYPE__INT32,
                                [TG_INT64] = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
                                [TG_UINT8] = ONNX__TENSOR_PROTO__DATA_TYPE__UINT8,
                                [TG_BOOL] = ONNX__TENSOR_PROTO__DATA_TYPE__BOOL};

tg_dtype tgi_onnx_dtype_of_type(int64_t type)
{
    for (int dtype = 0; dtype < COUNT(types); dtype++)
        if (types[dtype] == type) return (tg_dtype)dtype;
    return TG_NO_DTYPE;
}

int32_t tgi_onnx_type_of_dtype(tg_dtype dtype) { return (int)dtype < COUNT(types) ? types[dtype] : 0; }

struct type_name tgi_onnx_type_name(int64_t type)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor, (int)type);
    struct type_name name;
    if (known && known->value == type)
        tgi_format(name.text, sizeof name.text, "%s", known->name);
    else
        tgi_format(name.text, sizeof name.text, "%lld", (long long)type);
    return name;
}

static tg_tensor *fail_tensor(const Onnx__TensorProto *proto, const char *problem)
{
    tg_fail(TG_ERROR_FORMAT, "the tensor '%s' %s", text_or_empty(proto->name), problem);
    return NULL;
}

/* ---- External data ---- */

static const char *external_entry(const Onnx__TensorProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (same_text(text_or_empty(proto->external_data[i]->key), key))
            return text_or_empty(proto->external_data[i]->value);
    return NULL;
}

/* SIZE_MAX for what is no number. */
static size_t external_number(const Onnx__TensorProto *proto, const char *key, size_t fallback)
{
    const char *text = external_entry(proto, key);
    if (!text) return fallback;
    return *text && !text[strspn(text, "0123456789")] ? strtoull(text, NULL, 10) : SIZE_MAX;
}

static bool climbs(const char *location)
{
    for (const char *part = location; (part = strstr(part, "..")); part++)
        if ((part == location || part[-1] == '/') && (part[2] == '/' || !part[2])) return true;
    return *location == '/';
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Follows links, which must not lead out of the model's folder either, unless the model is a link to the same
 * place, as in the Hugging Face cache. */
static tg_status find_external_file(const Onnx__TensorProto *proto, const char *model_path, char path[PATH_MAX])
{
    const char *location = text_or_empty(external_entry(proto, "location"));
    if (!model_path)
        return tg_fail(TG_ERROR_FORMAT,
                       "the data of the tensor '%s' is in '%s', but a model in memory has no folder",
                       text_or_empty(proto->name), location);
    if (*location && !climbs(location)) {
        char given[2 * PATH_MAX + 2], real[PATH_MAX];
        tgi_format(given, sizeof given, "%.*s%s", folder_length(model_path), model_path, location);
        if (!realpath(given, path)) return tgi_onnx_fail_system("open", given);
        tgi_format(given, sizeof given, "%.*s.", folder_length(model_path), model_path);
        if (!realpath(given, real)) return tgi_onnx_fail_system("open", given);
        size_t start = same_text(real, "/") ? 0 : strlen(real);
        if (strncmp(path, real, start) == 0 && path[start] == '/') return TG_OK;
        if (!realpath(model_path, real)) return tgi_onnx_fail_system("open", model_path);
        if (folder_length(real) == folder_length(path) && strncmp(path, real, (size_t)folder_length(real)) == 0)
            return TG_OK;
    }
    return tg_fail(TG_ERROR_FORMAT,
                   "the data of the tensor '%s' is in '%s', which is not inside the model's folder",
                   text_or_empty(proto->name), location);
}

/* Tensors may share their data, but a small model must not fill the memory with copies of one file. */
static bool may_read(struct folder *folder, int descriptor, size_t bytes)
{
    enum { MOST_READINGS = 4 };
    struct stat file;
    if (fstat(descriptor, &file)) return false;
    struct reading *reading = &folder->readings[file.st_ino % COUNT(folder->readings)];
    *reading = (struct reading){file.st_ino, bytes + (reading->inode == file.st_ino ? reading->bytes : 0)};
    return reading->bytes / MOST_READINGS <= (uint64_t)file.st_size;
}

static tg_tensor *read_external(const Onnx__TensorProto *proto, tg_dtype dtype, tg_dims shape, size_t bytes,
                                struct folder *folder)
{
    char path[PATH_MAX];
    size_t size = 0, offset = external_number(proto, "offset", 0);
    int descriptor = find_external_file(proto, folder->model_path, path) ? -1 : tgi_onnx_open(path, &size);
    if (descriptor < 0) return NULL;
    bool fits = offset <= size && bytes <= size - offset && external_number(proto, "length", bytes) == bytes;
    tg_tensor *x = !fits ? fail_tensor(proto, "has external data that does not fit its shape")
                   : may_read(folder, descriptor, bytes)
                       ? tg_zeros(dtype, shape)
                       : fail_tensor(proto, "has its data in a file that has been read four times over");
    void *elements = tg_mutable_data(x);
    if (!elements || tgi_onnx_read(descriptor, path, offset, elements, bytes)) x = NULL;
    close(descriptor);
    return x;
}

/* ---- Data in the message ---- */

static tg_tensor *read_inside(const Onnx__TensorProto *proto, tg_dtype dtype, tg_dims shape, size_t count)
{
    size_t size = tg_dtype_size(dtype), given = proto->n_int32_data;
    const void *elements = proto->int32_data;
    if (dtype == TG_FLOAT32) given = proto->n_float_data, elements = proto->float_data;
    if (dtype == TG_FLOAT64) given = proto->n_double_data, elements = proto->double_data;
    if (dtype == TG_INT64) given = proto->n_int64_data, elements = proto->int64_data;
    if (proto->raw_data.len > 0 ? proto->raw_data.len != count * size : given != count)
        return fail_tensor(proto, "has more or fewer elements than its shape");

    tg_tensor *x = tg_zeros(dtype, shape);
    char *to = tg_mutable_data(x);
    if (!to || count == 0) return to ? x : NULL;
    if (proto->raw_data.len > 0 || size >= sizeof(int32_t))
        memcpy(to, proto->raw_data.len > 0 ? proto->raw_data.data : elements, count * size);
    else
        for (size_t i = 0; i < count; i++) memcpy(to + i * size, &proto->int32_data[i], size);
    return x;
}

tg_tensor *tgi_onnx_decode(const Onnx__TensorProto *proto, struct folder *folder)
{
    if (proto->n_dims > TG_MAX_RANK) return fail_tensor(proto, "has more than 8 axes");
    tg_dtype dtype = is_int8(proto) ? TG_UINT8 : tgi_onnx_dtype_of_type(proto->data_type);
    tg_dims shape = {(int)proto->n_dims};
    int64_t count = 1, most = INT64_C(1) << 48; /* what an empty axis leaves of it must be small enough too */
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t length = shape.at[axis] = proto->dims[axis];
        if (length < 0 || length > most) return fail_tensor(proto, "has a negative or an impossible length");
        most /= max64(length, 1);
        count *= length;
    }
    /* Bytes other than 0 and 1 are no bool. */
    tg_dtype stored = dtype == TG_BOOL ? TG_UINT8 : dtype;
    tg_tensor *x = proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL
                       ? read_external(proto, stored, shape, (size_t)count * tg_dtype_size(dtype), folder)
                       : read_inside(proto, stored, shape, (size_t)count);
    if (is_int8(proto)) {
        tg_tensor *half = tg_fill(TG_UINT8, TG_NO_DIMS, 128);
        return tg_sub(tg_cast(tg_add(x, half), TG_INT32), half); /* bytes wrap */
    }
    return dtype == stored ? x : tg_cast(x, dtype);
}

void tgi_onnx_drop_elements(Onnx__TensorProto *proto)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        onnx__string_string_entry_proto__free_unpacked(proto->external_data[i], NULL);
    void *arrays[] = {proto->raw_data.data, proto->float_data, proto->double_data,
                      proto->int32_data,    proto->int64_data, proto->external_data};
    for (int i = 0; i < COUNT(arrays); i++) free(arrays[i]);
    proto->raw_data = (ProtobufCBinaryData){0};
    proto->float_data = NULL, proto->double_data = NULL, proto->int32_data = NULL, proto->int64_data = NULL;
    proto->external_data = NULL;
    proto->n_float_data = proto->n_double_data = proto->n_int32_data = proto->n_int64_data = 0;
    proto->n_external_data = 0;
    proto->has_data_location = false;
    proto->has_raw_data = true;
}
