/* Handles of objects other than tensors. A handle is a number: a tag, a kind, a generation and the index of a
 * slot. Any number can be checked without being followed, and none is given out twice.
 *
 * Nothing here locks or allocates, so a fork can come at any time. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_OBJECT_H
#define TAPEGRAD_RUNTIME_PLATFORM_OBJECT_H

#include "runtime/platform/base.h"

enum object_kind {
    OPTIMIZER_OBJECT,
    GENERATOR_OBJECT,
    ONNX_OBJECT,
    BATCHER_OBJECT,
    PROGRESS_OBJECT,
    PLOT_OBJECT,
    SAFETENSORS_OBJECT,
    MPI_OPTIMIZER_OBJECT,
    PROGRAM_OBJECT,
    MODEL_OBJECT,
    OBJECT_KINDS
};

/* Gives the object a handle. NULL for a NULL object; or, with the error set, if there is no slot left. */
COMPANION_API void *tgi_publish_object(void *object, enum object_kind kind, const char *who);

/* NULL, with no error, unless the handle is a live one of that kind. */
void *tgi_live_object(const void *handle, enum object_kind kind);

/* The object behind an argument; NULL, with the error set, unless it is a live one of that kind. Like a NULL
 * tensor, a NULL handle keeps the pending error. */
COMPANION_API void *tgi_object_of(const void *handle, enum object_kind kind, const char *who,
                                  const char *argument);

/* Ends the handle, and returns its object for the caller to free. Otherwise NULL: silently for a handle that is
 * NULL or has already ended, and with the error set for anything else. */
COMPANION_API void *tgi_retire_object(const void *handle, enum object_kind kind, const char *who,
                                      const char *argument);

#endif
