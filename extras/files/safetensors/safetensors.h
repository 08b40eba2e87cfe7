/* What the safetensors reader and writer agree on. A file is the length of its header as 8 bytes, the header
 * as JSON, and the tensors back to back. */
#ifndef TAPEGRAD_EXTRAS_FILES_SAFETENSORS_SAFETENSORS_H
#define TAPEGRAD_EXTRAS_FILES_SAFETENSORS_SAFETENSORS_H

#include "extras/files/streams/catalog.h"

#define METADATA_NAME "__metadata__"

/* A quantized tensor is stored as its codes, with "dtype scale offset" under this key and its name. */
#define QUANTIZATION_KEY RESERVED_KEY "quantization."

/* The name in a key that starts with QUANTIZATION_KEY, or NULL. */
static inline const char *quantized_name_in(const char *key)
{
    size_t length = strlen(QUANTIZATION_KEY);
    return strncmp(key, QUANTIZATION_KEY, length) == 0 ? key + length : NULL;
}

tg_status tgi_list_safetensors(const struct source *source, struct catalog *catalog);

#endif
