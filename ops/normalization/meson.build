sources += files('channel_norm.c', 'norm.c', 'row_norm.c')
cold_sources += files('batch_norm.c', 'normalization.c')
network_loop_sources += files('norm_loops.c')
op_families += {'normalization': 'Normalization'}
