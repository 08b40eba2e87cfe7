sources += files(
  'ancestry.c', 'backward.c', 'chain.c', 'custom.c', 'formula.c', 'function.c', 'registered_op.c', 'request.c',
  'rows.c', 'tape.c', 'unseen.c', 'walk.c',
)
cold_sources += files('checker.c', 'dot.c')
