sources += files('circle.c', 'fourier.c', 'transform.c')
loop_sources += files('fourier_loops.c')
op_families += {'fourier': 'Fourier transforms'}
