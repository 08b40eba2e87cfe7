sources += files(
  'ancestry.c', 'backward.c', 'callbacks.c', 'chain.c', 'checker.c', 'custom.c', 'dot.c', 'function.c',
  'registered_op.c', 'request.c', 'tape.c', 'walk.c',
)
