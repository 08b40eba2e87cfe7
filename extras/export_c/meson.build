# The headers that exported code is made of, by whether they have `real`. They must be C99, and include only each other.
embedded = {
  'false': ['extras/export_c/embedded/base.h', 'extras/export_c/embedded/long_runs.h', 'extras/export_c/embedded/weights.h',
            'ops/elements/wholes.h', 'ops/elementwise/polygamma.h', 'ops/linear_algebra/cofactors.h',
            'ops/linear_algebra/pivoting.h', 'ops/linear_algebra/runs.h', 'ops/random/distributions.h',
            'ops/random/stream.h', 'train/optimizers/coefficients.h'],
  'true': ['extras/export_c/embedded/cholesky.h', 'extras/export_c/embedded/products.h',
           'extras/export_c/embedded/sums.h', 'extras/export_c/embedded/vector.h',
           'ops/activations/points.h', 'ops/elements/saturation.h', 'ops/elementwise/operators.h',
           'ops/linear_algebra/elimination.h', 'ops/random/polar.h', 'ops/simd/exponential.h', 'ops/simd/lanewise.h',
           'ops/simd/real.h', 'train/optimizers/rules.h'] + formula_paths,
}
rows = []
foreach has_reals, paths : embedded
  foreach path : paths
    paragraphs = []
    foreach paragraph : fs.read('../..' / path).strip().split('\n\n')
      # The rest of an activation's file is about tensors, as is what formula.h adds to points.h.
      if path in formula_paths and (paragraph.contains('CURVATURE(') or paragraph.contains('SLOPE_FROM_OUTPUT(') or
                                    paragraph.contains('ACTIVATION('))
        break
      endif
      paragraphs += paragraph.replace('activations/formula.h', 'activations/points.h')
    endforeach
    text = '\n\n'.join(paragraphs).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n"\n"')
    rows += '{"' + path + '", ' + has_reals + ',\n"' + text + '\\n"},'
  endforeach
endforeach
configure_file(input: 'embedded_files.h.in', output: 'embedded_files.h', configuration: {'FILES': '\n'.join(rows)})

# It runs once for an export, so it is built for size.
objects += static_library('exporter', 'actions.c', 'casadi.c', 'draws.c', 'embedding.c', 'export.c', 'functions.c',
  'header.c', 'kernel.c', 'lines.c', 'loops.c', 'maps.c', 'matrices.c', 'moves.c', 'names.c', 'nests.c', 'products.c',
  'state.c', 'steps.c', 'storage.c', 'text.c', 'twins.c', pic: true,
  c_args: library_args + for_size, implicit_include_directories: false,
  include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)
