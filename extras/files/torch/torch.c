#include "extras/files/torch/torch.h"

#include <stdlib.h>

#include "extras/files/torch/pickle.h"
#include "extras/files/torch/spelling.h"
#include "nn/names.h"
#include "runtime/platform/text.h"

enum { NAME_BYTES = 1024, NUMBER_BYTES = 32 };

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
    size_t spent;          /* objects can be shared, so a short pickle can stand for any number of names */
    char name[NAME_BYTES]; /* of the object being listed */
};

static const struct pickled *item(const struct reader *reader, const struct pickled *object, int index)
{
    return item_of(&reader->pickle, object, index);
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

/* Also for those whose tensors we cannot hold, which must be passed over. 0 if it is not known. */
static size_t element_size_of(const char *storage)
{
    if (type_named(storage)) return type_named(storage)->size;
    if (same_text(storage, "torch.QInt32Storage")) return sizeof(int32_t);
    return tgi_matches("torch.Q*Storage|torch.storage.UntypedStorage", storage) ? 1 : 0;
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
        tgi_name_global(&reader->pickle, item(reader, id, 1), name);
        size_t element_size = element_size_of(name);
        if (!element_size || item(reader, id, 5)->kind != PICKLED_NONE)
            return tgi_fail_format(file, "it holds a %s that cannot be read; save it with a newer PyTorch",
                                   name);
        reader->storages[reader->storage_count++] = (struct storage){key, element_size};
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
    char name[NAME_BYTES];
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
    tgi_name_global(&reader->pickle, has_dtype ? item(reader, arguments, DTYPE_OR_FLAGS) : item(reader, id, 1),
                    obstacle);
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

static tg_status list_item(struct reader *reader, const struct pickled *key, int64_t position,
                           const struct pickled *value, size_t depth, bool is_in_dict)
{
    size_t used = strlen(reader->name);
    if (depth) tgi_append(reader->name, NAME_BYTES, ".");
    char *own = reader->name + strlen(reader->name);
    size_t room = (size_t)(reader->name + NAME_BYTES - own);
    if (!tgi_spell_pickled(&reader->pickle, key, own, room))
        tgi_format(own, room, "#%lld", (long long)position);
    if (strlen(own) + 1 >= room)
        return tgi_fail_format(reader->file, "a name has more than %d bytes", NAME_BYTES - 2);
    tg_status status = list_object(reader, value, depth + 1, is_in_dict);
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
        if (list_item(reader, key, index.integer, value, depth, items != VALUES)) return tg_error();
    }
    return TG_OK;
}

static tg_status list_call(struct reader *reader, const struct pickled *function,
                           const struct pickled *arguments, size_t depth)
{
    /* A subclass of Tensor, or a tensor with attributes, as an nn.Buffer is, wraps the call for a plain one. */
    if (tgi_is_global(&reader->pickle, function,
                      "torch._tensor._rebuild_from_type*|torch.tensor._rebuild_from_type")) {
        function = item(reader, arguments, 0);
        arguments = item(reader, arguments, 2);
    }
    char name[128];
    tgi_name_global(&reader->pickle, function, name);
    const struct pickled *first = item(reader, arguments, 0);
    /* Either it is empty, or it is passed its pairs, as by Python 2. */
    if (tgi_matches("collections.OrderedDict|collections.defaultdict", name))
        return list_items(reader, first->kind == PICKLED_SEQUENCE ? first->first : 0, PAIRS, depth);
    if (same_text(name, "collections.Counter")) return list_items(reader, first->first, KEYS_AND_VALUES, depth);
    /* How protocol 1 makes a subclass of dict, list or tuple. */
    const struct pickled *base = item(reader, arguments, 2);
    if (same_text(name, "copy_reg._reconstructor") &&
        (base->kind == PICKLED_DICT || base->kind == PICKLED_SEQUENCE))
        return list_object(reader, base, depth, false);
    if (tgi_matches("torch._utils._rebuild_parameter*", name))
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
    if (object->kind == PICKLED_SEQUENCE) return list_items(reader, object->first, VALUES, depth);
    if (object->kind == PICKLED_DICT) return list_items(reader, object->first, KEYS_AND_VALUES, depth);
    if (object->kind == PICKLED_TEXT)
        return is_in_dict ? tgi_add_note(reader->catalog, reader->name, object->text, object->size, file->who)
                          : TG_OK;
    char text[NUMBER_BYTES];
    if (object->kind != PICKLED_NONE && tgi_spell_pickled(&reader->pickle, object, text, sizeof text))
        return is_in_dict ? tgi_add_note(reader->catalog, reader->name, text, strlen(text), file->who) : TG_OK;
    if (object->kind != PICKLED_CALL && object->kind != PICKLED_INSTANCE) return TG_OK;
    const struct pickled *arguments = item(reader, object, 1);
    bool is_named_tuple = object->kind == PICKLED_INSTANCE && arguments->first;
    return is_named_tuple ? list_items(reader, arguments->first, VALUES, depth)
                          : list_call(reader, item(reader, object, 0), arguments, depth);
}

/* ---- The two sorts of file. Each leaves the pickle's bytes for the caller to free. ---- */

/* A pickle holds the elements of its NumPy arrays, so by default it may be as long as the file. */
static char *read_start(struct source source, size_t bytes)
{
    source.limits.max_header_bytes = source.max_listing_bytes;
    return tgi_read_header(&source, 0, bytes);
}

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
    const char *at = *bytes = read_start(tgi_member_source(file, &member, file->who), member.size);
    uint32_t root = 0;
    if (!at || tgi_read_pickle(file, &reader->pickle, &at, at + member.size, &root, NULL)) return NULL;
    return &reader->pickle.objects[root];
}

/* Nothing tells where the pickles end, so it reads `size` bytes, and more if they are too few. */
static const struct pickled *read_unzipped(struct reader *reader, char **bytes, size_t size)
{
    enum { MAGIC, VERSION, SYSTEM, ROOT, KEYS, PICKLES };
    const struct source *file = reader->file;
    size_t most = file->size < file->max_listing_bytes ? file->size : file->max_listing_bytes;
    if (size > most) size = most;
    const char *at = *bytes = read_start(*file, size);
    uint32_t results[PICKLES] = {0};
    bool is_cut = false;
    for (int i = 0; i < PICKLES && !is_cut; i++)
        if (!at || tgi_read_pickle(file, &reader->pickle, &at, *bytes + size, &results[i],
                                   size < most ? &is_cut : NULL))
            return NULL;
    if (is_cut) {
        tgi_free(*bytes);
        tgi_free_pickle(&reader->pickle);
        reader->pickle = (struct pickle){0};
        return read_unzipped(reader, bytes, 4 * size);
    }
    const struct pickled *objects = reader->pickle.objects;
    return place_storages(reader, &objects[results[KEYS]], (size_t)(at - *bytes)) ? NULL
                                                                                  : &objects[results[ROOT]];
}

tg_status tgi_list_torch(const struct source *file, struct catalog *catalog)
{
    enum { FIRST_BYTES = 1024 };
    struct reader reader = {file, catalog};
    char *bytes = NULL;
    const struct pickled *root =
        catalog->archive ? read_zipped(&reader, &bytes) : read_unzipped(&reader, &bytes, FIRST_BYTES);
    tg_status status = root ? list_object(&reader, root, 0, false) : tg_error();
    tgi_free(bytes);
    tgi_free(reader.storages);
    tgi_free_pickle(&reader.pickle);
    return status ? status : tgi_sort_catalog(file, catalog);
}
