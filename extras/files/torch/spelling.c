#include "extras/files/torch/spelling.h"
#include "extras/files/streams/encoding.h"

#include "extras/files/streams/elements.h"
#include "nn/names.h"
#include "runtime/platform/text.h"

void tgi_name_global(const struct pickle *pickle, const struct pickled *object, char name[static 128])
{
    const struct pickled *module = item_of(pickle, object, 0), *own = item_of(pickle, object, 1);
    if (object->kind == PICKLED_GLOBAL && module->kind == PICKLED_TEXT && own->kind == PICKLED_TEXT)
        tgi_format(name, 128, "%.*s.%.*s", (int)min64(module->size, 128), module->text,
                   (int)min64(own->size, 128), own->text);
    else
        tgi_format(name, 128, "a Python object");
}

bool tgi_is_global(const struct pickle *pickle, const struct pickled *object, const char *patterns)
{
    char name[128];
    tgi_name_global(pickle, object, name);
    return tgi_matches(patterns, name);
}

/* The argument of a call to that function; None for any other object. */
static const struct pickled *argument_of(const struct pickle *pickle, const struct pickled *call,
                                         const char *function, int index)
{
    bool is_it = call->kind == PICKLED_CALL && tgi_is_global(pickle, item_of(pickle, call, 0), function);
    return is_it ? item_of(pickle, item_of(pickle, call, 1), index) : &pickle->objects[0];
}

/* Copies exactly `size` bytes. Protocol 2 has none, and writes each as the character of that number. */
static bool copy_bytes(const struct pickle *pickle, const struct pickled *bytes, uint8_t *to, size_t size)
{
    if (bytes->kind == PICKLED_BYTES) return bytes->size == size && memcpy(to, bytes->text, size);
    const struct pickled *text = argument_of(pickle, bytes, "_codecs.encode", 0);
    if (text->kind != PICKLED_TEXT) return false;
    const char *at = text->text, *end = at + text->size;
    for (; size > 0 && at < end; size--) {
        int32_t character = tgi_take_character(&at, end);
        if (character < 0) return false;
        *to++ = (uint8_t)character;
    }
    return size == 0 && at == end;
}

/* A NumPy scalar is a call with its dtype, such as dtype("i8"), and its bytes. Gives a bool, an integer or a
 * float as Python's, and any other object as it is. */
static struct pickled plain_number(const struct pickle *pickle, const struct pickled *object)
{
    const char *scalar = "numpy.*core.multiarray.scalar";
    const struct pickled *code = argument_of(pickle, argument_of(pickle, object, scalar, 0), "numpy.dtype", 0);
    if (code->kind != PICKLED_TEXT || code->size != 2) return *object;
    const struct element_type *type =
        tgi_element_type((enum element_kind)code->text[0], (size_t)(code->text[1] - '0'));
    union {
        uint8_t bytes[8];
        int32_t int32;
        int64_t int64;
        float float32;
        double float64;
    } value = {0};
    if (!type || type->size > sizeof value ||
        !copy_bytes(pickle, argument_of(pickle, object, scalar, 1), value.bytes, type->size) ||
        !tgi_widen_elements(&value, type, 1))
        return *object;
    switch (type->dtype) {
    case TG_BOOL: return (struct pickled){PICKLED_BOOL, .integer = value.bytes[0]};
    case TG_UINT8:
    case TG_INT32: return (struct pickled){PICKLED_INTEGER, .integer = value.int32};
    case TG_INT64: return (struct pickled){PICKLED_INTEGER, .integer = value.int64};
    case TG_FLOAT32: return (struct pickled){PICKLED_FLOAT, .real = (double)value.float32};
    case TG_FLOAT64: return (struct pickled){PICKLED_FLOAT, .real = value.float64};
    default: return *object;
    }
}

static bool append_scalar(const struct pickle *pickle, const struct pickled *object, char *text, size_t room)
{
    struct pickled plain = plain_number(pickle, object);
    char real[32];
    switch (plain.kind) {
    case PICKLED_NONE: tgi_append(text, room, "None"); return true;
    case PICKLED_BOOL: tgi_append(text, room, "%s", plain.integer ? "True" : "False"); return true;
    case PICKLED_INTEGER: tgi_append(text, room, "%lld", (long long)plain.integer); return true;
    case PICKLED_TEXT:
        tgi_append(text, room, "%.*s", (int)min64(plain.size, (int64_t)room), plain.text);
        return true;
    case PICKLED_FLOAT:
        tgi_format(real, sizeof real, "%.15g", plain.real);
        tgi_append(text, room, "%.*g", tgi_parse_double(real, NULL) == plain.real ? 15 : 17, plain.real);
        return true;
    default: return false;
    }
}

static bool append_tuple(const struct pickle *pickle, const struct pickled *tuple, char *text, size_t room)
{
    tgi_append(text, room, "(");
    for (uint32_t link = tuple->first; link && strlen(text) + 1 < room;) {
        const struct pickled *item = next_item(pickle, &link);
        const char *quote = item->kind == PICKLED_TEXT ? "'" : "";
        tgi_append(text, room, "%s", quote);
        if (!append_scalar(pickle, item, text, room)) return false;
        tgi_append(text, room, "%s%s", quote, link ? ", " : tuple->first == tuple->last ? "," : "");
    }
    tgi_append(text, room, ")");
    return true;
}

bool tgi_spell_pickled(const struct pickle *pickle, const struct pickled *object, char *text, size_t room)
{
    *text = '\0';
    return (object->kind == PICKLED_SEQUENCE ? append_tuple : append_scalar)(pickle, object, text, room) &&
           strlen(text) + 1 < room;
}
