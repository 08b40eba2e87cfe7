sources += files('gemm.c', 'joined.c', 'matmul.c', 'packing.c')
cold_sources += files('contract.c', 'einsum.c')
loop_sources += files('tile_loops.c')
aligned_loop_sources += files('plain_loops.c')
calling_loop_sources += files('gemm_loops.c', 'small_loops.c', 'thin_loops.c')
op_families += {'matmul': 'Matrix products', 'einsum': 'Sums of products', 'packing': 'Packed weights'}
