/* NumPy's .npy and .npz files. */
#ifndef TAPEGRAD_EXTRAS_FILES_NPY_NPY_H
#define TAPEGRAD_EXTRAS_FILES_NPY_NPY_H

#include "extras/files/streams/catalog.h"

tg_tensor *tgi_read_npy(const struct source *source);

/* Sets the dtype and the shape that it would give. */
tg_status tgi_describe_npy(const struct source *source, struct entry *entry);

/* The bytes of a .npy file. */
struct npy {
    struct chunk parts[2]; /* the header and the elements */
    char *strings;         /* encoded elements, or NULL; for the caller to free, unless encoding failed */
    char header[384];
};

tg_status tgi_encode_npy(struct npy *npy, const struct value *x, const char *name, const char *who);

/* The catalog has its archive. */
tg_status tgi_list_npz(const struct source *file, struct catalog *catalog);

/* The names and the tensors have been checked. */
tg_status tgi_save_npz(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                       const char *who);

#endif
