/* What torch.save writes: a pickle, and the storages that its tensors are views of. Since PyTorch 1.6 they are
 * members of a zip file, and before that they lie one after another. */
#ifndef TAPEGRAD_EXTRAS_FILES_TORCH_TORCH_H
#define TAPEGRAD_EXTRAS_FILES_TORCH_TORCH_H

#include "extras/files/streams/catalog.h"

/* The index of the pickle among the members, or -1 if the archive is not PyTorch's. */
int64_t tgi_find_torch_pickle(struct archive *archive);

/* The file is of the older sort unless the catalog has an archive. */
tg_status tgi_list_torch(const struct source *file, struct catalog *catalog);

#endif
