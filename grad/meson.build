sources += files(
  'backward.c', 'checker.c', 'custom.c', 'dot.c', 'function.c', 'jacobian.c', 'tape.c',
)
