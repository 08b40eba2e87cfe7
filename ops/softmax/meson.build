sources += files('softmax.c')
loop_sources += files('softmax_loops.c')
op_families += {'softmax': 'Softmax'}
