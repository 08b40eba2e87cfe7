/* What the safetensors reader and writer agree on. A file is the length of its header as 8 bytes, the header
 * as JSON, and the tensors back to back. */
#ifndef TAPEGRAD_IO_SAFETENSORS_SAFETENSORS_H
#define TAPEGRAD_IO_SAFETENSORS_SAFETENSORS_H

#include <jansson.h>

#include "io/streams/elements.h"

#define METADATA_NAME "__metadata__"

/* Metadata keys that start so are the library's. */
#define RESERVED_KEY "tapegrad."

static inline bool is_reserved(const char *key)
{
    return strncmp(key, RESERVED_KEY, strlen(RESERVED_KEY)) == 0;
}

/* A quantized tensor is stored as its codes, with "dtype scale offset" under this key and its name. */
#define QUANTIZATION_KEY RESERVED_KEY "quantization."

/* The name in a key that starts with QUANTIZATION_KEY, or NULL. */
static inline const char *quantized_name_in(const char *key)
{
    size_t length = strlen(QUANTIZATION_KEY);
    return strncmp(key, QUANTIZATION_KEY, length) == 0 ? key + length : NULL;
}

struct entry {
    const char *name, *type_name;
    struct stored_array array; /* its type is NULL if we have no dtype for it */
    size_t end;
    tg_dtype dtype;
    struct quantization quantization;
};

/* A header, checked against its file. The JSON owns all of the text. */
struct catalog {
    json_t *json, *metadata;
    struct entry *entries; /* sorted by name */
    const char **keys;     /* of the metadata, but for the reserved ones */
    int entry_count, key_count;
};

/* The catalog must start as zeros, and be freed even after a failure. */
tg_status tgi_read_catalog(const struct source *source, struct catalog *catalog);
void tgi_free_catalog(struct catalog *catalog);

/* NULL, with no error, if there is none. */
struct entry *tgi_find_entry(const struct catalog *catalog, const char *name);

#endif
