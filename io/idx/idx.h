/* IDX files, as MNIST has. */
#ifndef TAPEGRAD_IO_IDX_IDX_H
#define TAPEGRAD_IO_IDX_IDX_H

#include "io/streams/source.h"

tg_tensor *tgi_read_idx(const struct source *source);

#endif
