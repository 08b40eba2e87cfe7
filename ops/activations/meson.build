sources += files('activation.c', 'builtin.c', 'gated.c', 'gradient.c', 'kernels.c', 'quantization.c', 'user.c')
loop_sources += files('loops.c')
op_families += {
  'activation': 'Activations', 'gated': 'Gated activations', 'quantization': 'Quantization',
  'slope': 'Slopes',
}

# The public header is the one list of built-in activations.
activations = []
formula_includes = []
formula_paths = []
foreach line : fs.read('../../include/tapegrad/activations.h').split('\n')
  if line.startswith('TG_ACTIVATION tg_')
    name = line.split('(')[0].substring(17)
    activations += 'apply(@0@)'.format(name)
    formula_includes += '#include "ops/activations/formulas/@0@.h"'.format(name)
    formula_paths += 'ops/activations/formulas/@0@.h'.format(name)
  endif
endforeach
configure_file(input: 'activation_list.h.in', output: 'activation_list.h',
               configuration: {'ACTIVATIONS': ' '.join(activations)})
configure_file(input: 'activation_formulas.h.in', output: 'activation_formulas.h',
               configuration: {'INCLUDES': '\n'.join(formula_includes)})
