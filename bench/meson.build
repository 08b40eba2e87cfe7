# The peers get their inputs through a file.
if get_option('io')
  executable('bench', 'activations.c', 'cliffs.c', 'families.c', 'main.c', 'models.c', 'op_case.c', 'peak.c',
             'products.c', 'scaling.c', 'training.c',
             c_args: '-ffp-contract=fast', # for the multiply-adds that measure the peak
             include_directories: includes, dependencies: [tapegrad_dep, jemalloc_dep, libm], build_by_default: false)
endif
