/* .npz: a zip file of .npy files. */
#include "extras/files/npy/npy.h"
#include "extras/files/streams/formats.h"

#define SUFFIX ".npy"

tg_status tgi_list_npz(const struct source *file, struct catalog *catalog)
{
    catalog->is_npz = true;
    const char *name = NULL;
    for (int64_t i = 0; (name = tgi_member_name(catalog->archive, i)); i++) {
        if (!tgi_has_ending(name, SUFFIX))
            return tgi_fail_format(file,
                                   "it is a zip archive that holds '%s', so neither .npz nor .pt; unzip "
                                   "it, or save a spreadsheet as CSV",
                                   name);
        struct entry entry = {0};
        if (tgi_find_member(catalog->archive, i, &entry.member) ||
            tgi_add_entry(catalog, name, &entry, file->who))
            return tg_error();
        catalog->entries[i].name[strlen(name) - strlen(SUFFIX)] = '\0';
    }
    return tgi_sort_catalog(file, catalog);
}

tg_status tgi_save_npz(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                       const char *who)
{
    if (count == 0) return tg_fail(TG_ERROR_ARGUMENT, "%s: a .npz file needs at least one tensor", who);
    size_t text_bytes = 0;
    for (int i = 0; i < count; i++) {
        if (strlen(names[i]) + strlen(SUFFIX) > UINT16_MAX)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: number %d of 'names' is too long for a .npz file", who, i);
        text_bytes += strlen(names[i]) + sizeof SUFFIX;
    }
    struct new_member *members =
        tgi_alloc((size_t)count * (sizeof *members + sizeof(struct npy)) + text_bytes, 1, who);
    if (!members) return TG_ERROR_MEMORY;
    struct npy *files = (struct npy *)(members + count);
    char *room = (char *)(files + count);
    int made = 0;
    for (; made < count && tgi_encode_npy(&files[made], value_at(tensors[made]), names[made], who) == TG_OK;
         made++) {
        members[made] = (struct new_member){room, {files[made].parts[0], files[made].parts[1]}};
        room = stpcpy(stpcpy(room, names[made]), SUFFIX) + 1;
    }
    tg_status status = made == count ? tgi_write_archive(path, members, count, who) : tg_error();
    for (int i = 0; i < made; i++) tgi_free(files[i].strings);
    tgi_free(members);
    return status;
}
