sources += files(
  'activations/activation.c', 'activations/builtin.c', 'activations/gated.c', 'activations/gradient.c',
  'activations/kernels.c', 'activations/quantization.c', 'activations/user.c', 'attrs.c', 'call.c',
  'data/codes.c', 'data/convert.c', 'data/create.c', 'data/print.c', 'data/read.c', 'data/strided.c',
  'elementwise/arithmetic.c', 'elementwise/complex_numbers.c', 'elementwise/copies.c',
  'elementwise/elementwise.c', 'elementwise/logic.c', 'elementwise/math.c', 'images/convolution.c',
  'images/convolutions.c', 'images/pooling.c', 'images/window.c', 'layers/attention.c', 'layers/classes.c',
  'layers/losses.c', 'layers/normalization.c', 'matmul/gemm.c', 'matmul/matmul.c', 'promote.c',
  'reductions/lines.c', 'reductions/order.c', 'reductions/reduce.c', 'reductions/reductions.c',
  'reductions/scans.c', 'reductions/statistics.c', 'registry.c', 'shapes/indexing.c', 'shapes/joining.c',
  'shapes/rearranging.c', 'shapes/views.c', 'softmax/softmax.c',
)
loop_sources += files(
  'activations/loops.c', 'data/convert_loops.c', 'data/transpose_loops.c', 'elementwise/elementwise_loops.c',
  'images/pooling_loops.c', 'images/window_loops.c', 'matmul/gemm_loops.c', 'matmul/thin_loops.c',
  'reductions/reduce_loops.c', 'softmax/softmax_loops.c',
)

# The public header is the one list of built-in activations.
activations = []
formula_includes = []
foreach line : fs.read('../include/tapegrad/activations.h').split('\n')
  if line.startswith('TG_ACTIVATION tg_')
    name = line.split('(')[0].substring(17)
    activations += 'apply(@0@)'.format(name)
    formula_includes += '#include "ops/activations/formulas/@0@.h"'.format(name)
  endif
endforeach
configure_file(input: 'activations/activation_list.h.in', output: 'activation_list.h',
               configuration: {'ACTIVATIONS': ' '.join(activations)})
configure_file(input: 'activations/activation_formulas.h.in', output: 'activation_formulas.h',
               configuration: {'INCLUDES': '\n'.join(formula_includes)})
