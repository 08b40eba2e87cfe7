sources += files(
  'ancestry.c', 'backward.c', 'chain.c', 'entries.c', 'formula.c', 'function.c', 'parts.c', 'request.c', 'rows.c',
  'tape.c', 'unseen.c', 'walk.c',
)
cold_sources += files('checker.c', 'custom.c', 'dot.c', 'registered_op.c')
