#include "runtime/tensors/value.h"

static tg_status copy_strings(struct thread *thread, struct value *copy, const char *const *texts,
                              const char *who)
{
    size_t bytes = bytes_of(copy);
    for (int64_t i = 0; i < copy->size; i++) bytes += strlen(texts[i]) + 1;
    copy->buffer = tgi_new_buffer(thread->heap, bytes, who);
    if (!copy->buffer) return TG_ERROR_MEMORY;

    char **pointers = copy->data = payload_of(copy->buffer);
    char *text = (char *)(pointers + copy->size);
    for (int64_t i = 0; i < copy->size; i++) {
        pointers[i] = text;
        text = stpcpy(text, texts[i]) + 1;
    }
    return TG_OK;
}

tg_status tgi_copy_elements(struct thread *thread, struct value *value, const char *who)
{
    struct value copy = *value;
    if (value->dtype == TG_STRING) {
        if (copy_strings(thread, &copy, value->data, who)) return TG_ERROR_MEMORY;
    } else {
        if (allocate_value(thread, &copy, who)) return TG_ERROR_MEMORY;
        if (copy.size) memcpy(copy.data, value->data, storage_of(value));
    }
    release_value(thread, value);
    *value = copy;
    return TG_OK;
}

/* In every float format, magnitudes order as their bits do, with the NaNs above infinity. */
ALWAYS_INLINE enum finiteness scan_bits(const void *data, size_t bytes, size_t width, uint64_t infinity)
{
    uint64_t magnitude_mask = (UINT64_C(1) << (8 * width - 1)) - 1, largest = 0;
    for (size_t offset = 0; offset < bytes; offset += width) {
        const void *element = (const char *)data + offset;
        uint16_t bits16 = 0;
        uint32_t bits32 = 0;
        uint64_t bits64 = 0;
        memcpy(width == 2 ? (void *)&bits16 : width == 4 ? (void *)&bits32 : (void *)&bits64, element, width);
        uint64_t magnitude = (bits16 | bits32 | bits64) & magnitude_mask;
        if (magnitude > largest) largest = magnitude;
    }
    return largest > infinity ? HAS_NAN : largest == infinity ? HAS_INFINITY : ALL_FINITE;
}

enum finiteness tgi_finiteness(const struct value *value)
{
    switch (part_dtype(value->dtype)) {
    case TG_FLOAT16: return scan_bits(value->data, bytes_of(value), 2, 0x7C00);
    case TG_BFLOAT16: return scan_bits(value->data, bytes_of(value), 2, 0x7F80);
    case TG_FLOAT32: return scan_bits(value->data, bytes_of(value), 4, 0x7F800000);
    case TG_FLOAT64: return scan_bits(value->data, bytes_of(value), 8, UINT64_C(0x7FF) << 52);
    default: return ALL_FINITE;
    }
}
