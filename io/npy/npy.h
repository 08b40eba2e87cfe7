/* NumPy's .npy files. */
#ifndef TAPEGRAD_IO_NPY_NPY_H
#define TAPEGRAD_IO_NPY_NPY_H

#include "io/streams/source.h"

tg_tensor *tgi_read_npy(const struct source *source);

#endif
