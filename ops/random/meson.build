sources += files('dropout.c', 'floats.c', 'generator.c', 'integers.c')
loop_sources += files('draw_loops.c')
op_families += {'dropout': 'Dropout', 'random_float': 'Random floats', 'random_integer': 'Random integers'}
