/* IDX files, as MNIST has. */
#ifndef TAPEGRAD_EXTRAS_FILES_IDX_IDX_H
#define TAPEGRAD_EXTRAS_FILES_IDX_IDX_H

#include "extras/files/streams/source.h"

tg_tensor *tgi_read_idx(const struct source *source);

#endif
