/* What a tensor holds at one moment. Handles and the tape keep values, each with its own hold on the buffer. */
#ifndef TAPEGRAD_RUNTIME_TENSORS_VALUE_H
#define TAPEGRAD_RUNTIME_TENSORS_VALUE_H

#include "runtime/memory/buffer.h"
#include "runtime/tensors/dtype.h"
#include "runtime/tensors/shape.h"
#include "runtime/tensors/thread.h"

struct quantization {
    float scale;
    int32_t offset;
};

struct value {
    void *data;
    struct block *buffer; /* NULL if it is only described, or its elements are lent, as they are in a plan */
    uint64_t id;          /* how tapes and tracers know it: every op and every write makes a new one */
    int64_t size;
    tg_dtype dtype; /* TG_NO_DTYPE for an input or a result that is left out */
    bool is_weak;   /* made by tg_scalar, or of such scalars alone: its data is a struct weak_scalar */
    struct quantization quantization;
    tg_dims shape;
};

struct weak_scalar {
    float rounded, padding;
    double unrounded;
};

static inline double unrounded_of(const struct value *weak)
{
    return ((const struct weak_scalar *)weak->data)->unrounded;
}

static inline void set_weak_scalar(const struct value *weak, double number)
{
    *(struct weak_scalar *)weak->data = (struct weak_scalar){(float)number, .unrounded = number};
}

/* Ids from here on belong to what a tracer describes and does not compute. They are above all others, so a tape
 * stays sorted. */
#define FIRST_DESCRIBED_ID (UINT64_C(1) << 63)

/* Of the elements, and of all that its data holds. */
static inline size_t bytes_of(const struct value *value)
{
    return (size_t)value->size * dtype_size(value->dtype);
}

static inline size_t storage_of(const struct value *value)
{
    return value->is_weak ? sizeof(struct weak_scalar) : bytes_of(value);
}

/* Whether an op would treat the two alike, but for their elements. */
static inline bool is_described_alike(const struct value *a, const struct value *b)
{
    return a->dtype == b->dtype && a->is_weak == b->is_weak && same_shape(&a->shape, &b->shape) &&
           (!dtype_in(a->dtype, QUANTIZED_DTYPES) || (a->quantization.scale == b->quantization.scale &&
                                                      a->quantization.offset == b->quantization.offset));
}

static inline void describe_like(struct value *out, const struct value *like)
{
    *out = *like;
    out->data = out->buffer = NULL;
}

static inline void hold_value(struct value *copy, const struct value *value)
{
    *copy = *value;
    hold_buffer(copy->buffer);
}

static inline void release_value(struct thread *thread, struct value *value)
{
    struct block *buffer = value->buffer;
    value->buffer = NULL;
    release_buffer(thread->heap, buffer);
}

/* Whether the value's holder may overwrite the elements without anyone else noticing. */
static inline bool is_writable(const struct value *value)
{
    return value->buffer && has_one_holder(value->buffer) && !value->buffer->is_read_only;
}

/* Gives a described value a buffer of its own, not yet filled. */
static inline tg_status allocate_value(struct thread *thread, struct value *value, const char *who)
{
    value->buffer = tgi_new_buffer(thread->heap, storage_of(value), who);
    if (!value->buffer) return TG_ERROR_MEMORY;
    value->data = payload_of(value->buffer);
    return TG_OK;
}

/* Moves the value to a buffer of its own with the same elements. For strings, that copies the text that
 * they point to. The value may lack a buffer. On failure it is unchanged. */
tg_status tgi_copy_elements(struct thread *thread, struct value *value, const char *who);

enum finiteness { ALL_FINITE, HAS_INFINITY, HAS_NAN };

/* The worst that a value holds. */
enum finiteness tgi_finiteness(const struct value *value);

#endif
