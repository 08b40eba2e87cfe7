sources += files('dropout.c', 'floats.c', 'generator.c', 'integers.c')
op_families += {'dropout': 'Dropout'}
