/* Making and writing tensors from inside the library. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_TENSOR_H
#define TAPEGRAD_RUNTIME_TENSORS_TENSOR_H

#include "runtime/platform/error.h"
#include "runtime/tensors/watcher.h"

/* A tensor in the current scope whose elements the caller fills through *data. Not for strings. */
tg_tensor *tgi_new_tensor(tg_dtype dtype, const tg_dims *shape, void **data, const char *who);

/* A tensor with the elements of a kernel's input: shared, or copied if they are lent. NULL gives TG_NO_TENSOR.
 */
tg_tensor *tgi_tensor_of(struct thread *thread, const struct value *value, const char *who);

/* The value of an argument that must be a variable; NULL, with the error set, if it is not. */
struct value *tgi_variable_value(tg_tensor *x, const char *who, const char *argument);

/* A write takes two steps, so that several tensors can change all or none. The first gives the value a
 * buffer of its own if it shares one, which nobody can observe. The second makes it a new value to the tape. */
static inline tg_status prepare_write(struct thread *thread, struct value *value, const char *who)
{
    return is_writable(value) ? TG_OK : tgi_copy_elements(thread, value, who);
}

static inline void commit_write(struct thread *thread, struct value *value)
{
    value->id = new_id(thread);
    value->is_weak = false;
}

/* Checks the scale and offset for a quantized dtype. */
tg_status tgi_make_quantization(tg_dtype dtype, double scale, double offset, const char *who,
                                struct quantization *quantization);

struct code_range {
    int32_t lowest, highest;
};

static inline struct code_range code_range(tg_dtype dtype)
{
    return dtype == TG_QUINT8  ? (struct code_range){0, UINT8_MAX}
           : dtype == TG_QINT8 ? (struct code_range){INT8_MIN, INT8_MAX}
                               : (struct code_range){INT16_MIN, INT16_MAX};
}

#endif
