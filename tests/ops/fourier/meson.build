test_programs += {'name': 'ops_fourier', 'sources': files('fourier.c')}
