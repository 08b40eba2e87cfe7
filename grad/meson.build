sources += files(
  'backward.c', 'chain.c', 'checker.c', 'custom.c', 'dot.c', 'function.c', 'jacobian.c', 'tape.c',
)
