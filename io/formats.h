/* The readers that tg_load chooses between. */
#ifndef TAPEGRAD_IO_FORMATS_H
#define TAPEGRAD_IO_FORMATS_H

#include "io/source.h"

tg_tensor *tgi_read_idx(struct source *source);

#endif
