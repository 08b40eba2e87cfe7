sources += files(
  'ancestry.c', 'backward.c', 'chain.c', 'checker.c', 'custom.c', 'dot.c', 'function.c', 'jacobian.c',
  'registered_op.c', 'request.c', 'tape.c', 'walk.c',
)
