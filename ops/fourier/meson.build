sources += files('circle.c', 'transform.c')
cold_sources += files('fourier.c')
loop_sources += files('fourier_loops.c')
op_families += {'fourier': 'Fourier transforms'}
