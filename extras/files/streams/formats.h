/* Telling formats apart by their content, and by the names that they are saved under. */
#ifndef TAPEGRAD_EXTRAS_FILES_STREAMS_FORMATS_H
#define TAPEGRAD_EXTRAS_FILES_STREAMS_FORMATS_H

#include "extras/files/streams/source.h"

#define NPY_MAGIC "\x93NUMPY"

enum format { NPY_FORMAT, IDX_FORMAT, SAFETENSORS_FORMAT, ZIP_FORMAT, TORCH_FORMAT, CSV_FORMAT };

/* Fails, and says what to do instead, unless the source has the format. */
tg_status tgi_expect_format(const struct source *source, enum format expected);

/* Gives `expected` for a file that can have that format. */
tg_status tgi_detect_format(const struct source *source, enum format expected, enum format *format);

/* Says which function reads a file of that format. */
tg_status tgi_fail_other_format(const struct source *source, enum format format);

/* Whether the path ends so, in either case. */
bool tgi_has_ending(const char *path, const char *ending);

/* Fails if the path of a file to be written ends as those of another format do. */
tg_status tgi_check_ending(const char *path, const char *own, const char *who);

#endif
