sources += files('arithmetic.c', 'complex_numbers.c', 'copies.c', 'elementwise.c', 'logic.c', 'math.c')
loop_sources += files('elementwise_loops.c')
op_families += {
  'math': 'Functions', 'arithmetic': 'Arithmetic', 'logic': 'Comparison and logic', 'copy': 'Copies',
  'complex': 'Complex numbers',
}
