/* Tables of text. */
#ifndef TAPEGRAD_EXTRAS_FILES_CSV_CSV_H
#define TAPEGRAD_EXTRAS_FILES_CSV_CSV_H

#include "extras/files/streams/source.h"

tg_tensor *tgi_read_csv(struct source *source);

#endif
