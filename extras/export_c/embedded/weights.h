/* A weights file starts with a word each of letters, of its code's fingerprint, and of the arrays' checksum. */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_EMBEDDED_WEIGHTS_H
#define TAPEGRAD_EXTRAS_EXPORT_C_EMBEDDED_WEIGHTS_H

#include "runtime/platform/base.h"

enum { WEIGHTS_START = 64 };

static inline void find_seal(uint64_t seal[3], const void *weights, size_t size, uint64_t fingerprint)
{
    uint64_t word = 0, checksum = 0;
    for (size_t i = WEIGHTS_START; i < size; i += sizeof word) {
        memcpy(&word, (const char *)weights + i, sizeof word);
        checksum = (checksum ^ checksum >> 32 ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    }
    memcpy(seal, "TGWEIGHT", sizeof word);
    seal[1] = fingerprint, seal[2] = checksum;
}

static inline bool are_own_weights(const void *weights, size_t size, size_t own_size, uint64_t fingerprint)
{
    uint64_t seal[3];
    if (!weights || size != own_size || (uintptr_t)weights % 8 != 0) return false;
    find_seal(seal, weights, size, fingerprint);
    return memcmp(seal, weights, sizeof seal) == 0;
}

#endif
