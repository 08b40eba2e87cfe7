sources += files('convolve.c', 'convolve_kernel.c', 'neighbours.c', 'patches.c', 'pooling.c', 'resize.c')
cold_sources += files('convolutions.c', 'window.c')
network_loop_sources += files('patches_loops.c', 'pooling_loops.c', 'resize_loops.c')
op_families += {'convolution': 'Convolution', 'convolve': 'The convolution core', 'pooling': 'Pooling',
                'resize': 'Resizing', 'neighbour': 'Neighbouring pixels and channels'}
