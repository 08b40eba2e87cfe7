sources += files('decompose.c', 'decompose_large.c', 'decompose_small.c', 'decompositions.c', 'lapack.c',
                 'matrices.c', 'solving.c', 'triangles.c', 'triangular.c')
loop_sources += files('lanes_loops.c', 'triangles_loops.c')
op_families += {'triangular': 'Triangular matrices', 'solving': 'Linear systems', 'decomposition': 'Decompositions'}
