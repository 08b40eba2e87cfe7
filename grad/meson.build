sources += files(
  'ancestry.c', 'backward.c', 'callbacks.c', 'chain.c', 'custom.c', 'function.c', 'registered_op.c', 'request.c',
  'tape.c', 'walk.c',
)
cold_sources += files('checker.c', 'dot.c')
