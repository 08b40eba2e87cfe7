#include "extras/files/streams/catalog.h"

#include <stdlib.h>

/* One block: the name, and after it `size` bytes of text. */
static char *copy_pair(const char *name, const char *text, size_t size, const char **copy, const char *who)
{
    char *block = tgi_alloc(strlen(name) + size + 2, 1, who);
    if (!block) return NULL;
    char *rest = stpcpy(block, name) + 1;
    *(char *)mempcpy(rest, text ? text : "", size) = '\0';
    *copy = text ? rest : NULL;
    return block;
}

tg_status tgi_add_entry(struct catalog *catalog, const char *name, const struct entry *entry, const char *who)
{
    if (catalog->entry_count == catalog->entry_capacity) {
        struct entry *grown =
            tgi_grow(catalog->entries, &catalog->entry_capacity, catalog->entry_count + 1, sizeof *grown, who);
        if (!grown) return TG_ERROR_MEMORY;
        catalog->entries = grown;
    }
    struct entry *added = &catalog->entries[catalog->entry_count++];
    *added = *entry;
    added->name =
        copy_pair(name, entry->obstacle, entry->obstacle ? strlen(entry->obstacle) : 0, &added->obstacle, who);
    return status_of(added->name);
}

tg_status tgi_add_note(struct catalog *catalog, const char *key, const char *text, size_t size, const char *who)
{
    if (catalog->note_count == catalog->note_capacity) {
        struct note *grown =
            tgi_grow(catalog->notes, &catalog->note_capacity, catalog->note_count + 1, sizeof *grown, who);
        if (!grown) return TG_ERROR_MEMORY;
        catalog->notes = grown;
    }
    struct note *added = &catalog->notes[catalog->note_count++];
    added->key = copy_pair(key, text, size, &added->text, who);
    return status_of(added->key);
}

void tgi_free_catalog(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->entry_count; i++) tgi_free(catalog->entries[i].name);
    for (size_t i = 0; i < catalog->note_count; i++) tgi_free(catalog->notes[i].key);
    tgi_free(catalog->entries);
    tgi_free(catalog->notes);
    tgi_free(catalog->keys);
    tgi_close_archive(catalog->archive);
}

static const char *name_of(const void *record) { return *(const char *const *)record; }

static int compare_names(const void *a, const void *b) { return strcmp(name_of(a), name_of(b)); }

const char *tgi_sort_by_name(void *records, size_t count, size_t size)
{
    if (count > 0) qsort(records, count, size, compare_names);
    for (size_t i = 1; i < count; i++) {
        const char *record = (const char *)records + i * size;
        if (compare_names(record - size, record) == 0) return name_of(record);
    }
    return NULL;
}

tg_status tgi_sort_catalog(const struct source *source, struct catalog *catalog)
{
    catalog->keys = tgi_alloc(catalog->note_count, sizeof *catalog->keys, source->who);
    if (!catalog->keys) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < catalog->note_count; i++)
        if (!is_reserved(catalog->notes[i].key)) catalog->keys[catalog->key_count++] = catalog->notes[i].key;
    const char *twice = tgi_sort_by_name(catalog->entries, catalog->entry_count, sizeof *catalog->entries);
    if (!twice) twice = tgi_sort_by_name(catalog->notes, catalog->note_count, sizeof *catalog->notes);
    return twice ? tgi_fail_format(source, "the name '%s' is a duplicate", twice) : TG_OK;
}

struct entry *tgi_find_entry(const struct catalog *catalog, const char *name)
{
    if (!catalog->entries) return NULL;
    return bsearch(&name, catalog->entries, catalog->entry_count, sizeof *catalog->entries, compare_names);
}

const char *tgi_find_note(const struct catalog *catalog, const char *key)
{
    if (!catalog->notes) return NULL;
    const struct note *note = bsearch(&key, catalog->notes, catalog->note_count, sizeof *note, compare_names);
    return note ? note->text : NULL;
}
