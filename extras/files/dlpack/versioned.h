/* DLPack's header, with what its versions before 1.0 lack. */
#ifndef TAPEGRAD_EXTRAS_FILES_DLPACK_VERSIONED_H
#define TAPEGRAD_EXTRAS_FILES_DLPACK_VERSIONED_H

#include <dlpack/dlpack.h>

enum { BOOL_CODE = 6, READ_ONLY_FLAG = 1, COPIED_FLAG = 2 };

#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};
#endif

#endif
