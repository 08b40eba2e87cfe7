sources += files(
  'decompose.c', 'reflections.c', 'rotations.c', 'solving.c', 'triangles.c', 'triangular.c',
)
cold_sources += files(
  'by_lapack.c', 'decomposition_gradients.c', 'decompositions.c', 'determinants.c', 'matrices.c',
)
loop_sources += files('lanes_loops.c', 'runs_loops.c', 'triangles_loops.c')
op_families += {'triangular': 'Triangular matrices', 'solving': 'Linear systems', 'determinant': 'Determinants',
                'decomposition': 'Decompositions'}
