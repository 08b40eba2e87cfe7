/* The element types that files and other libraries have, and how they become ours. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_ELEMENTS_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_ELEMENTS_H

#include "extras/files/streams/source.h"
#include "runtime/tensors/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are saved as they lie in memory");

/* All but the last are NumPy's letters. */
enum element_kind {
    BOOL_KIND = 'b',
    SIGNED_KIND = 'i',
    UNSIGNED_KIND = 'u',
    FLOAT_KIND = 'f',
    COMPLEX_KIND = 'c',
    BFLOAT_KIND = 0x100
};

struct element_type {
    enum element_kind kind;
    unsigned size;
    tg_dtype dtype; /* that it loads as, which may be wider */
    char name[8];   /* in safetensors, or "" */
};

/* Each gives NULL if there is no such type. A quantized dtype is stored as its codes. */
const struct element_type *tgi_element_type(enum element_kind kind, size_t size);
const struct element_type *tgi_element_type_named(const char *name);
const struct element_type *tgi_element_type_of(tg_dtype dtype);

/* Turns count elements at the start of an array of type->dtype into that dtype. False if one does not fit. */
bool tgi_widen_elements(void *data, const struct element_type *type, int64_t count);

/* The bytes that a shape takes; false if it is not a tensor's. */
bool tgi_count_bytes(const tg_dims *shape, size_t element_size, size_t *bytes);

/* An array in a source. */
struct stored_array {
    const struct element_type *type;
    bool is_big_endian;
    tg_dims shape;
    size_t offset;
};

/* Fails unless the array's elements take exactly the rest of the source. */
tg_status tgi_check_array_fills(const struct source *source, const struct stored_array *array,
                                size_t element_size);

/* Reads it as dtype: type->dtype, or a quantized one whose codes it holds. */
tg_tensor *tgi_read_array(const struct source *source, const struct stored_array *array, tg_dtype dtype);
tg_status tgi_read_array_into(const struct source *source, const struct stored_array *array, tg_dtype dtype,
                              void *data);

#endif
