executable('bench', 'activations.c', 'cliffs.c', 'main.c', 'peak.c', 'products.c', 'scaling.c', 'training.c',
           c_args: '-ffp-contract=fast', # for the multiply-adds that measure the peak
           include_directories: includes, dependencies: [tapegrad_dep, jemalloc_dep, libm, dependency('openblas')],
           build_by_default: false)
