sources += files('arithmetic.c', 'chain_rule.c', 'complex_numbers.c', 'copies.c', 'elementwise.c', 'gamma.c',
                 'logic.c', 'math.c', 'polynomials.c')
loop_sources += files('elementwise_loops.c')
op_families += {
  'math': 'Functions', 'gamma': 'Gamma functions', 'arithmetic': 'Arithmetic', 'logic': 'Comparison and logic',
  'copy': 'Copies', 'complex': 'Complex numbers', 'chain_rule': 'The chain rule',
}
