/* ONNX's element types and tensors. */
#ifndef TAPEGRAD_EXTRAS_ONNX_FILE_TENSORS_H
#define TAPEGRAD_EXTRAS_ONNX_FILE_TENSORS_H

#include "extras/onnx/file/messages.h"

/* Either way; TG_NO_DTYPE or 0 for one that the other side lacks. */
tg_dtype tgi_onnx_dtype_of_type(int64_t type);
int32_t tgi_onnx_type_of_dtype(tg_dtype dtype);

/* Such as "INT8", for messages. */
struct type_name {
    char text[32];
};
struct type_name tgi_onnx_type_name(int64_t type);

/* Where external data lies, and how much has been read of the latest files there. */
struct folder {
    const char *model_path;
    struct reading {
        uint64_t inode, bytes;
    } readings[61];
};

/* Such a constant is held as int32. */
static inline bool is_int8(const Onnx__TensorProto *proto)
{
    return proto->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__INT8;
}

/* The tensor, in the current scope, of a message that is that or whose type has a dtype. */
tg_tensor *tgi_onnx_decode(const Onnx__TensorProto *proto, struct folder *folder);

/* Frees the elements of an unpacked message, wherever they were, so that raw_data can be lent to it. */
void tgi_onnx_drop_elements(Onnx__TensorProto *proto);

static inline bool is_float(tg_dtype dtype)
{
    return dtype == TG_FLOAT32 || dtype == TG_FLOAT64 || dtype == TG_FLOAT16 || dtype == TG_BFLOAT16;
}

static inline size_t bytes_in(tg_tensor *x) { return (size_t)tg_size(x) * tg_dtype_size(tg_dtype_of(x)); }

#endif
