# Exported code takes the activations' formulas and the optimizers' rules from the library's own sources.
helper_sources = files(
  'helpers.inc', '../../ops/activations/formula.h', '../../ops/simd/exponential.h', '../../ops/simd/vector.h',
  '../../ops/data/convert.h', '../../ops/data/convert_loops.c', '../../ops/elementwise/arithmetic.c',
  '../../ops/elementwise/elementwise_loops.c', '../../ops/elementwise/gamma.c', '../../ops/random/generator.h',
  '../../ops/random/generator.c', '../../ops/random/reproducible_math.h', '../../runtime/platform/base.h',
  '../../train/optimizers/update_loops.h', '../../train/optimizers/update_loops.c',
  '../../train/optimizers/optimizer.h', '../../train/optimizers/methods.c', '../../train/optimizers/schedule.c',
)
sources += custom_target(input: [helper_sources, formula_files], output: 'gathered_helpers.h',
                         command: [find_program('gather_helpers.py'), '@OUTPUT@', '@INPUT@'])
sources += files('actions.c', 'draws.c', 'export.c', 'functions.c', 'header.c', 'kernel.c', 'lines.c', 'maps.c',
                 'moves.c', 'products.c', 'storage.c', 'text.c')
