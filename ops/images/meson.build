sources += files('convolutions.c', 'convolve.c', 'pooling.c', 'window.c')
loop_sources += files('pooling_loops.c', 'window_loops.c')
op_families += {'convolution': 'Convolution', 'convolve': 'The convolution core', 'pooling': 'Pooling'}
