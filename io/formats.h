/* Telling formats apart by their content, and the readers that tg_load chooses between. */
#ifndef TAPEGRAD_IO_FORMATS_H
#define TAPEGRAD_IO_FORMATS_H

#include "io/source.h"

#define NPY_MAGIC "\x93NUMPY"

enum format { NPY_FORMAT, IDX_FORMAT, SAFETENSORS_FORMAT, CSV_FORMAT };

/* Fails, and says what to do instead, unless the source has the format. */
tg_status tgi_expect_format(const struct source *source, enum format expected);

tg_tensor *tgi_read_npy(const struct source *source);
tg_tensor *tgi_read_idx(const struct source *source);
tg_tensor *tgi_read_csv(struct source *source);

#endif
