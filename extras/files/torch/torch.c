#include "extras/files/torch/torch.h"

#include <stdlib.h>

#include "extras/files/torch/pickle.h"
#include "runtime/platform/text.h"

enum { LONGEST_NAME = 1024 };

/* A storage in a file of the older sort. */
struct storage {
    const struct pickled *key;
    size_t element_size, offset, size;
};

struct reader {
    const struct source *file;
    struct catalog *catalog;
    struct pickle pickle;
    struct storage *storages; /* sorted by key */
    size_t storage_count;
    bool is_big_endian;
    size_t spent;            /* objects can be shared, so a short pickle can stand for any number of names */
    char name[LONGEST_NAME]; /* of the object being listed */
};

static const struct pickled *item(const struct reader *reader, const struct pickled *object, int index)
{
    return item_of(&reader->pickle, object, index);
}

/* Also of a call's function. */
static void name_global(const struct reader *reader, const struct pickled *object, char name[static 128])
{
    if (object->kind == PICKLED_CALL) object = item(reader, object, 0);
    const struct pickled *module = item(reader, object, 0), *own = item(reader, object, 1);
    if (object->kind == PICKLED_GLOBAL && module->kind == PICKLED_TEXT && own->kind == PICKLED_TEXT)
        tgi_format(name, 128, "%.*s.%.*s", (int)module->size, module->text, (int)own->size, own->text);
    else
        tgi_format(name, 128, "a Python object");
}

/* ---- Storages. The id of one is ("storage", its class, its key, its device, its length). ---- */

/* From a storage's class, or from a dtype that has none. */
static const struct element_type *type_named(const char *name)
{
    static const char names[][2][28] = {{"torch.FloatStorage", "F32"}, {"torch.DoubleStorage", "F64"},
                                        {"torch.HalfStorage", "F16"},  {"torch.BFloat16Storage", "BF16"},
                                        {"torch.LongStorage", "I64"},  {"torch.IntStorage", "I32"},
                                        {"torch.ShortStorage", "I16"}, {"torch.CharStorage", "I8"},
                                        {"torch.ByteStorage", "U8"},   {"torch.BoolStorage", "BOOL"},
                                        {"torch.uint16", "U16"},       {"torch.uint32", "U32"},
                                        {"torch.uint64", "U64"},       {"torch.ComplexFloatStorage", "C64"}};
    for (int i = 0; i < COUNT(names); i++)
        if (same_text(name, names[i][0])) return tgi_element_type_named(names[i][1]);
    return same_text(name, "torch.ComplexDoubleStorage") ? tgi_element_type_of(TG_COMPLEX128) : NULL;
}

static int compare_keys(const void *a, const void *b)
{
    const struct pickled *x = ((const struct storage *)a)->key, *y = ((const struct storage *)b)->key;
    return x->size == y->size ? memcmp(x->text, y->text, x->size) : x->size < y->size ? -1 : 1;
}

static bool is_key(const struct pickled *key) { return key->kind == PICKLED_TEXT && key->size < 64; }

static struct storage *storage_with(const struct reader *reader, const struct pickled *key)
{
    if (!is_key(key)) return NULL;
    return bsearch(&(struct storage){key}, reader->storages, reader->storage_count, sizeof(struct storage),
                   compare_keys);
}

/* They follow the pickles in the order of `keys`, each after its length. Only its id tells the type. */
static tg_status place_storages(struct reader *reader, const struct pickled *keys, size_t offset)
{
    const struct pickle *pickle = &reader->pickle;
    const struct source *file = reader->file;
    reader->storages = tgi_alloc(pickle->object_count, sizeof *reader->storages, file->who);
    if (!reader->storages) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < pickle->object_count; i++) {
        const struct pickled *id = item(reader, &pickle->objects[i], 0), *key = item(reader, id, 2);
        if (pickle->objects[i].kind != PICKLED_PERSISTENT || !is_key(key)) continue;
        char name[128];
        name_global(reader, item(reader, id, 1), name);
        const struct element_type *type = type_named(name);
        if (!type || item(reader, id, 5)->kind != PICKLED_NONE)
            return tgi_fail_format(file, "it holds a %s that cannot be read; save it with a newer PyTorch",
                                   name);
        reader->storages[reader->storage_count++] = (struct storage){key, type->size};
    }
    qsort(reader->storages, reader->storage_count, sizeof *reader->storages, compare_keys);
    for (uint32_t link = keys->first; link;) {
        struct storage *storage = storage_with(reader, next_item(pickle, &link));
        uint64_t length = 0;
        if (!storage) return tgi_fail_format(file, "it has a storage that no tensor uses");
        if (tgi_read_source(file, offset, &length, sizeof length)) return tg_error();
        storage->offset = offset + sizeof length;
        if (length > (file->size - storage->offset) / storage->element_size)
            return tgi_fail_format(file, "the file is cut short in a storage");
        storage->size = length * storage->element_size;
        offset = storage->offset + storage->size;
    }
    return TG_OK;
}

/* All members are in one folder, of any name. */
static int64_t find_record(struct archive *archive, const char *prefix, const char *rest, uint32_t size)
{
    const char *first = tgi_member_name(archive, 0);
    if (!first) return -1;
    char name[LONGEST_NAME];
    tgi_format(name, sizeof name, "%.*s/%s%.*s", (int)strcspn(first, "/"), first, prefix, (int)size, rest);
    return tgi_member_named(archive, name);
}

int64_t tgi_find_torch_pickle(struct archive *archive) { return find_record(archive, "data.pkl", "", 0); }

/* Sets the entry's member, offset and end to those of the whole storage. */
static tg_status find_storage(const struct reader *reader, const struct pickled *key, struct entry *entry)
{
    struct archive *archive = reader->catalog->archive;
    const struct storage *storage = archive ? NULL : storage_with(reader, key);
    int64_t index = archive && is_key(key) ? find_record(archive, "data/", key->text, key->size) : -1;
    if (!storage && index < 0) return tgi_fail_format(reader->file, "tensor '%s' has no storage", reader->name);
    if (!storage && tgi_find_member(archive, index, &entry->member)) return tg_error();
    entry->array.offset = storage ? storage->offset : 0;
    entry->end = storage ? storage->offset + storage->size : entry->member.size;
    return TG_OK;
}

/* ---- Tensors. The arguments are a storage, an offset, a shape and strides. ---- */

static bool is_count(const struct pickled *number)
{
    return number->kind == PICKLED_INTEGER && number->integer >= 0;
}

static bool read_counts(const struct reader *reader, const struct pickled *tuple, tg_dims *counts)
{
    for (uint32_t link = tuple->first; link;) {
        const struct pickled *number = next_item(&reader->pickle, &link);
        if (!is_count(number) || counts->count == TG_MAX_RANK) return false;
        counts->at[counts->count++] = number->integer;
    }
    return tuple->kind == PICKLED_SEQUENCE;
}

/* Narrows the entry from its storage to the part that the view spans. False if that is not within it. */
static bool place_view(struct entry *entry, size_t first, size_t most_bytes)
{
    struct stored_array *array = &entry->array;
    size_t width = array->type->size, room = (entry->end - array->offset) / width, bytes = 0, last = first;
    if (entry->strides.count != array->shape.count || !tgi_count_bytes(&array->shape, width, &bytes))
        return false;
    bool is_row_major = true;
    for (int axis = 0; bytes > 0 && axis < array->shape.count; axis++) {
        size_t steps = (size_t)array->shape.at[axis] - 1, stride = (size_t)entry->strides.at[axis];
        if (steps == 0) continue;
        if (stride > room / steps) return false;
        last += steps * stride;
        is_row_major &= (int64_t)stride == product_of(&array->shape, axis + 1, array->shape.count);
    }
    if (is_row_major) entry->strides.count = 0;
    if (bytes == 0) return true;
    entry->end = array->offset + (last + 1) * width;
    array->offset += first * width;
    /* A stride of 0 repeats elements, as compression does. */
    return last < room && (bytes <= room * width || bytes <= most_bytes);
}

/* Leaves the entry without a dtype if it is one that we cannot hold, and then says what it is. */
static tg_status read_tensor(const struct reader *reader, const struct pickled *arguments, bool has_dtype,
                             struct entry *entry, char obstacle[static 128])
{
    enum { STORAGE, OFFSET, SHAPE, STRIDES, DTYPE_OR_FLAGS = 6 };
    const struct pickled *id = item(reader, item(reader, arguments, STORAGE), 0);
    const struct pickled *first = item(reader, arguments, OFFSET), *shape = item(reader, arguments, SHAPE);
    name_global(reader, has_dtype ? item(reader, arguments, DTYPE_OR_FLAGS) : item(reader, id, 1), obstacle);
    entry->array = (struct stored_array){type_named(obstacle), reader->is_big_endian};
    if (!entry->array.type) return TG_OK;
    if (item(reader, shape, TG_MAX_RANK)->kind || item(reader, arguments, DTYPE_OR_FLAGS + has_dtype)->first) {
        tgi_format(obstacle, 128, "of more than %d axes, or a lazy conjugate or negative", TG_MAX_RANK);
        return TG_OK;
    }
    if (find_storage(reader, item(reader, id, 2), entry)) return tg_error();
    entry->dtype = entry->array.type->dtype;
    if (is_count(first) && read_counts(reader, shape, &entry->array.shape) &&
        read_counts(reader, item(reader, arguments, STRIDES), &entry->strides) &&
        place_view(entry, (size_t)first->integer, reader->file->limits.max_decompressed_bytes))
        return TG_OK;
    return tgi_fail_format(reader->file, "tensor '%s' does not fit its storage", reader->name);
}

/* ---- Names ---- */

static tg_status list_object(struct reader *reader, const struct pickled *object, size_t depth,
                             bool is_in_dict);

/* The text of a number, or "". */
static void spell(const struct pickled *object, char text[static 32])
{
    *text = '\0';
    if (object->kind == PICKLED_BOOL) tgi_format(text, 32, "%s", object->integer ? "True" : "False");
    if (object->kind == PICKLED_INTEGER) tgi_format(text, 32, "%lld", (long long)object->integer);
    if (object->kind == PICKLED_FLOAT) tgi_format(text, 32, "%.17g", object->real);
}

static tg_status list_item(struct reader *reader, const struct pickled *key, const struct pickled *value,
                           size_t depth, bool is_in_dict)
{
    char number[32];
    spell(key, number);
    size_t used = strlen(reader->name), size = key->kind == PICKLED_TEXT ? key->size : strlen(number);
    if (used + size + 1 >= LONGEST_NAME)
        return tgi_fail_format(reader->file, "a name has more than %d bytes", LONGEST_NAME - 2);
    tgi_format(reader->name + used, LONGEST_NAME - used, "%s%.*s", depth ? "." : "", (int)size,
               key->kind == PICKLED_TEXT ? key->text : number);
    /* A key such as a tuple makes no name, so a plain value under it is passed over. */
    tg_status status = list_object(reader, value, depth + 1, is_in_dict && size > 0);
    reader->name[used] = '\0';
    return status;
}

enum items { VALUES, KEYS_AND_VALUES, PAIRS };

static tg_status list_items(struct reader *reader, uint32_t link, enum items items, size_t depth)
{
    for (struct pickled index = {PICKLED_INTEGER}; link; index.integer++) {
        const struct pickled *key = items == KEYS_AND_VALUES ? next_item(&reader->pickle, &link) : &index;
        const struct pickled *value = next_item(&reader->pickle, &link);
        if (items == PAIRS) key = item(reader, value, 0), value = item(reader, value, 1);
        if (list_item(reader, key, value, depth, items != VALUES)) return tg_error();
    }
    return TG_OK;
}

static tg_status list_call(struct reader *reader, const struct pickled *call, size_t depth)
{
    char name[128];
    name_global(reader, call, name);
    uint32_t link = call->first;
    next_item(&reader->pickle, &link);
    const struct pickled *arguments = next_item(&reader->pickle, &link), *first = item(reader, arguments, 0);
    /* Python 2 passes an OrderedDict its pairs, and Python 3 adds them afterwards. */
    if (same_text(name, "collections.OrderedDict") && !link)
        return list_items(reader, first->first, PAIRS, depth);
    if (same_text(name, "collections.OrderedDict") || same_text(name, "collections.defaultdict"))
        return list_items(reader, link, KEYS_AND_VALUES, depth);
    if (same_text(name, "torch._utils._rebuild_parameter") ||
        same_text(name, "torch._utils._rebuild_parameter_with_state"))
        return list_object(reader, first, depth + 1, false);

    struct entry entry = {0};
    bool has_dtype = same_text(name, "torch._utils._rebuild_tensor_v3");
    if (has_dtype || same_text(name, "torch._utils._rebuild_tensor_v2") ||
        same_text(name, "torch._utils._rebuild_tensor")) {
        if (read_tensor(reader, arguments, has_dtype, &entry, name)) return tg_error();
    } else if (depth == 0) {
        return tgi_fail_format(reader->file,
                               "it holds a whole %s, which only Python can make; save its state_dict()", name);
    }
    entry.obstacle = entry.dtype ? NULL : name;
    reader->spent += sizeof entry;
    return tgi_add_entry(reader->catalog, reader->name, &entry, reader->file->who);
}

static tg_status list_object(struct reader *reader, const struct pickled *object, size_t depth, bool is_in_dict)
{
    enum { OBJECT_COST = 64, COST_OF_A_BYTE = 8, DEEPEST = 128 }; /* the last spares a small stack */
    const struct source *file = reader->file;
    reader->spent += OBJECT_COST + strlen(reader->name) + (object->kind == PICKLED_TEXT ? object->size : 0);
    if (depth > file->limits.max_nesting || depth > DEEPEST)
        return tgi_fail_format(file, "the pickle nests deeper than max_nesting of tg_file_limits");
    if (reader->spent / COST_OF_A_BYTE > file->limits.max_header_bytes)
        return tgi_fail_format(file, "it has more names than max_header_bytes of tg_file_limits allows");
    char number[32];
    switch (object->kind) {
    case PICKLED_SEQUENCE: return list_items(reader, object->first, VALUES, depth);
    case PICKLED_DICT: return list_items(reader, object->first, KEYS_AND_VALUES, depth);
    case PICKLED_CALL: return list_call(reader, object, depth);
    case PICKLED_TEXT:
        return is_in_dict ? tgi_add_note(reader->catalog, reader->name, object->text, object->size, file->who)
                          : TG_OK;
    default:
        spell(object, number);
        return is_in_dict && *number
                   ? tgi_add_note(reader->catalog, reader->name, number, strlen(number), file->who)
                   : TG_OK;
    }
}

/* ---- The two sorts of file. Each leaves the pickle's bytes for the caller to free. ---- */

/* Both give the object that was saved, or NULL. */
static const struct pickled *read_zipped(struct reader *reader, char **bytes)
{
    const struct source *file = reader->file;
    struct archive *archive = reader->catalog->archive;
    struct member member;
    int64_t order = find_record(archive, "byteorder", "", 0);
    if (order >= 0 && tgi_find_member(archive, order, &member)) return NULL;
    reader->is_big_endian = order >= 0 && member.size == strlen("big");

    if (tgi_find_member(archive, tgi_find_torch_pickle(archive), &member)) return NULL;
    struct source source = member_source(file, member, file->who);
    const char *at = *bytes = tgi_read_header(&source, 0, source.size);
    uint32_t root = 0;
    if (!at || tgi_read_pickle(file, &reader->pickle, &at, at + source.size, &root)) return NULL;
    return &reader->pickle.objects[root];
}

static const struct pickled *read_unzipped(struct reader *reader, char **bytes)
{
    enum { MAGIC, VERSION, SYSTEM, ROOT, KEYS, PICKLES };
    const struct source *file = reader->file;
    size_t size = file->size < file->limits.max_header_bytes ? file->size : file->limits.max_header_bytes;
    const char *at = *bytes = tgi_read_header(file, 0, size);
    uint32_t results[PICKLES] = {0};
    for (int i = 0; i < PICKLES; i++)
        if (!at || tgi_read_pickle(file, &reader->pickle, &at, *bytes + size, &results[i])) return NULL;
    const struct pickled *objects = reader->pickle.objects;
    return place_storages(reader, &objects[results[KEYS]], (size_t)(at - *bytes)) ? NULL
                                                                                  : &objects[results[ROOT]];
}

tg_status tgi_list_torch(const struct source *file, struct catalog *catalog)
{
    struct reader reader = {file, catalog};
    char *bytes = NULL;
    const struct pickled *root = (catalog->archive ? read_zipped : read_unzipped)(&reader, &bytes);
    tg_status status = root ? list_object(&reader, root, 0, false) : tg_error();
    tgi_free(bytes);
    tgi_free(reader.storages);
    tgi_free_pickle(&reader.pickle);
    return status ? status : tgi_sort_catalog(file, catalog);
}
