/* Tensors to and from NumPy, PyTorch and other libraries, through DLPack's DLManagedTensor. Include
 * <dlpack/dlpack.h> as well to look inside one.
 *
 * These functions are absent from a library built with -Dio=false. */
#ifndef TAPEGRAD_DLPACK_H
#define TAPEGRAD_DLPACK_H

#include "base.h"

TG_BEGIN_DECLARATIONS

struct DLManagedTensor;

/* A copy of x, which the receiver may write to. It belongs to no scope: whoever takes it calls its deleter
 * once, on any thread. Strings and quantized dtypes are TG_ERROR_DTYPE. */
TG_API struct DLManagedTensor *tg_to_dlpack(tg_tensor *x);

/* The same with no copy, for a receiver that only reads: clones and the tape may share the elements. They stay
 * valid and unchanged until the deleter is called, even if x is written or disposed. */
TG_API struct DLManagedTensor *tg_to_dlpack_shared(tg_tensor *x);

/* A tensor in the current scope with the elements of one in the CPU's memory, of any strides and alignment.
 * Integers widen as in tg_load. Takes over `managed` and calls its deleter, except on failure. */
TG_API tg_tensor *tg_from_dlpack(struct DLManagedTensor *managed);

/* The same, but as tg_wrap does, with no copy, if the elements are row-major, aligned and of one of our dtypes.
 * The library never writes to them, and their owner must not while an op or a tape still needs the values. */
TG_API tg_tensor *tg_from_dlpack_shared(struct DLManagedTensor *managed);

/* ---- DLPack 1.x, which NumPy needs for its read-only and memory-mapped arrays ---- */

struct DLManagedTensorVersioned;

/* As tg_to_dlpack or, with is_shared, as tg_to_dlpack_shared, and then flagged read-only. */
TG_API struct DLManagedTensorVersioned *tg_to_dlpack_versioned(tg_tensor *x, bool is_shared);

/* As tg_from_dlpack or tg_from_dlpack_shared. A major version other than 1 is TG_ERROR_ARGUMENT. */
TG_API tg_tensor *tg_from_dlpack_versioned(struct DLManagedTensorVersioned *managed, bool is_shared);

TG_END_DECLARATIONS

#endif
