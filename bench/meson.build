# The peers get their inputs through a file.
if get_option('io')
  exported = custom_target(output: ['networks.h', 'networks.c'], depends: libraries.get_shared_lib(),
    command: [executable('export_models', 'export_models.c', include_directories: includes,
                         dependencies: tapegrad_dep, build_by_default: false), '@OUTDIR@'])
  executable('bench', 'activations.c', 'cliffs.c', 'exported.c', 'families.c', 'main.c', 'models.c', 'op_case.c',
             'peak.c', 'products.c', 'scaling.c', 'science.c', 'solvers.c', 'training.c', 'transforms.c', exported[0],
             link_with: static_library('exported', exported, c_args: ['-O3', '-march=native'], build_by_default: false),
             c_args: '-ffp-contract=fast', # for the multiply-adds that measure the peak
             include_directories: includes, dependencies: [tapegrad_dep, jemalloc_dep, libm], build_by_default: false)
endif
