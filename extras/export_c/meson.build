# Exported code takes the activations' formulas and the optimizers' rules from the library's own sources.
helper_sources = files(
  'helpers.inc', '../../ops/activations/formula.h', '../../ops/simd/exponential.h', '../../ops/simd/vector.h',
  '../../ops/elements/convert.h', '../../ops/elements/convert_loops.c', '../../ops/elementwise/arithmetic.c',
  '../../ops/elementwise/elementwise_loops.c', '../../ops/elementwise/gamma.c', '../../ops/random/generator.h',
  '../../ops/random/generator.c', '../../ops/random/reproducible_math.h', '../../runtime/platform/base.h',
  '../../train/optimizers/update_loops.h', '../../train/optimizers/update_loops.c',
  '../../train/optimizers/optimizer.h', '../../train/optimizers/methods.c', '../../train/optimizers/schedule.c',
)
helpers = custom_target(input: [helper_sources, formula_files], output: 'gathered_helpers.h',
                        command: [find_program('gather_helpers.py'), '@OUTPUT@', '@INPUT@'])

# It runs once for an export, so it is built for size.
objects += static_library('exporter', 'actions.c', 'casadi.c', 'draws.c', 'export.c', 'functions.c', 'header.c',
  'kernel.c', 'lines.c', 'loops.c', 'maps.c', 'matrices.c', 'moves.c', 'names.c', 'nests.c', 'products.c', 'state.c',
  'steps.c', 'storage.c', 'text.c', 'twins.c', helpers, pic: true,
  c_args: library_args + (get_option('optimization') == '3' ? ['-Os'] : []), implicit_include_directories: false,
  include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)
