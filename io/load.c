/* Telling formats apart by their content. */
#include "io/formats.h"

static tg_tensor *load(const char *path, const tg_file_limits *limits, const char *who)
{
    struct source source;
    if (tgi_open_source(&source, path, limits, who)) return NULL;
    tg_tensor *x = tgi_read_idx(&source);
    tgi_close_source(&source);
    return x;
}

tg_tensor *tg_load(const char *path) { return load(path, NULL, __func__); }

tg_tensor *tg_load_with(const char *path, const tg_file_limits *limits) { return load(path, limits, __func__); }
