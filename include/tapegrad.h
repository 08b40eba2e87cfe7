/* Tapegrad: tensors with tape-based reverse-mode gradients.
 *
 *     tg_scope_begin();
 *     tg_tensor *x = TG_VECTOR(1, 3, -2, 0.4);
 *     tg_tensor *slope = tg_grad(tg_elu, x, TG_NO_TENSOR);
 *     if (tg_print(slope) != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
 *     tg_scope_end();
 *
 * prints float32[4] [1, 1, 0.13533528, 1]. Four rules hold for every function:
 *
 *   Errors     A call that fails returns NULL or a non-zero status and sets the thread's error. A NULL
 *              tensor makes the next call fail too, so one check covers a whole expression (error.h).
 *   Ownership  A new tensor belongs to the innermost scope, or to the caller outside any (memory.h).
 *   Names      tg_<op>_with is tg_<op> with all of its attributes as arguments, and so is
 *              tg_<op>_in_place.
 *   Options    A field of an options struct that is left 0 takes its default, and NULL takes them all.
 */
#ifndef TAPEGRAD_H
#define TAPEGRAD_H

#include "tapegrad/activations.h"
#include "tapegrad/base.h"
#include "tapegrad/checkpoint.h"
#include "tapegrad/control.h"
#include "tapegrad/custom.h"
#include "tapegrad/data.h"
#include "tapegrad/dlpack.h"
#include "tapegrad/elementwise.h"
#include "tapegrad/error.h"
#include "tapegrad/files.h"
#include "tapegrad/formula.h"
#include "tapegrad/fourier.h"
#include "tapegrad/gradients.h"
#include "tapegrad/images.h"
#include "tapegrad/kernels.h"
#include "tapegrad/layers.h"
#include "tapegrad/linear_algebra.h"
#include "tapegrad/machine.h"
#include "tapegrad/memory.h"
#include "tapegrad/model.h"
#include "tapegrad/nn.h"
#include "tapegrad/optimizer.h"
#include "tapegrad/products.h"
#include "tapegrad/program.h"
#include "tapegrad/progress.h"
#include "tapegrad/random.h"
#include "tapegrad/reductions.h"
#include "tapegrad/registry.h"
#include "tapegrad/shapes.h"
#include "tapegrad/solvers.h"
#include "tapegrad/tensor.h"
#include "tapegrad/transforms.h"

#endif
