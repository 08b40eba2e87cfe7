/* Tables of text. */
#ifndef TAPEGRAD_IO_CSV_CSV_H
#define TAPEGRAD_IO_CSV_CSV_H

#include "io/streams/source.h"

tg_tensor *tgi_read_csv(struct source *source);

#endif
