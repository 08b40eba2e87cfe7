sources += files('softmax.c')
network_loop_sources += files('softmax_loops.c')
op_families += {'softmax': 'Softmax'}
