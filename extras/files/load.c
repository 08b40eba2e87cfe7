/* tg_load, which chooses a reader by what the file holds. */
#include "extras/files/csv/csv.h"
#include "extras/files/idx/idx.h"
#include "extras/files/npy/npy.h"
#include "extras/files/streams/formats.h"

static tg_tensor *read_tensor(struct source *source)
{
    enum format format = CSV_FORMAT;
    if (tgi_detect_format(source, format, &format)) return NULL;
    switch (format) {
    case NPY_FORMAT: return tgi_read_npy(source);
    case IDX_FORMAT: return tgi_read_idx(source);
    case CSV_FORMAT: return tgi_read_csv(source);
    default: tgi_fail_other_format(source, format); return NULL;
    }
}

static tg_tensor *load(const char *path, const tg_file_limits *limits, const char *who)
{
    struct source source;
    if (tgi_open_source(&source, path, limits, who)) return NULL;
    tg_tensor *x = read_tensor(&source);
    tgi_close_source(&source);
    return x;
}

tg_tensor *tg_load(const char *path) { return load(path, NULL, __func__); }

tg_tensor *tg_load_with(const char *path, const tg_file_limits *limits) { return load(path, limits, __func__); }
