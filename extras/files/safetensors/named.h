/* The safetensors functions that checkpoints are built on, which report errors under the caller's name. */
#ifndef TAPEGRAD_EXTRAS_FILES_SAFETENSORS_NAMED_H
#define TAPEGRAD_EXTRAS_FILES_SAFETENSORS_NAMED_H

#include "runtime/platform/base.h"

struct metadata {
    const char *const *keys, *const *values;
    int count;
    bool may_be_reserved; /* whether the keys are the library's own */
};

tg_status tgi_save_named(const char *path, const char *const *names, tg_tensor *const *tensors, int count,
                         struct metadata metadata, const char *who);

tg_safetensors *tgi_safetensors_open(const char *path, const tg_file_limits *limits, const char *who);
tg_dtype tgi_safetensors_dtype(tg_safetensors *file, const char *name, const char *who);
tg_tensor *tgi_safetensors_load(tg_safetensors *file, const char *name, const char *who);

#endif
