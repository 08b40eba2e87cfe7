/* IDX, the format of MNIST: two zero bytes, a type, a rank, the lengths and the elements, all big-endian. */
#include "extras/files/idx/idx.h"
#include "extras/files/streams/elements.h"
#include "extras/files/streams/formats.h"

static const struct element_type *type_coded(uint8_t code)
{
    switch (code) {
    case 0x08: return tgi_element_type(UNSIGNED_KIND, 1);
    case 0x09: return tgi_element_type(SIGNED_KIND, 1);
    case 0x0B: return tgi_element_type(SIGNED_KIND, 2);
    case 0x0C: return tgi_element_type(SIGNED_KIND, 4);
    case 0x0D: return tgi_element_type(FLOAT_KIND, 4);
    case 0x0E: return tgi_element_type(FLOAT_KIND, 8);
    default: return NULL;
    }
}

struct start {
    uint8_t zeros[2], type, rank;
};

static tg_status read_shape(const struct source *source, uint8_t rank, struct stored_array *array)
{
    if (rank > TG_MAX_RANK)
        return tgi_fail_format(source, "the array has %d axes; the most is %d", rank, TG_MAX_RANK);
    uint32_t lengths[TG_MAX_RANK];
    size_t bytes = rank * sizeof *lengths;
    if (tgi_read_source(source, sizeof(struct start), lengths, bytes)) return tg_error();
    array->shape.count = rank;
    for (int i = 0; i < rank; i++) array->shape.at[i] = __builtin_bswap32(lengths[i]);
    array->offset = sizeof(struct start) + bytes;
    return tgi_check_array_fills(source, array, array->type->size);
}

tg_tensor *tgi_read_idx(const struct source *source)
{
    struct start start;
    if (tgi_read_source(source, 0, &start, sizeof start)) return NULL;
    struct stored_array array = {type_coded(start.type), .is_big_endian = true};
    if (!array.type) {
        tgi_fail_format(source, "IDX has no element type 0x%02X", start.type);
        return NULL;
    }
    return read_shape(source, start.rank, &array) ? NULL : tgi_read_array(source, &array, array.type->dtype);
}
