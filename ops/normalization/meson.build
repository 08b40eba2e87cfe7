sources += files('batch_norm.c', 'channel_norm.c', 'norm.c', 'normalization.c', 'row_norm.c')
loop_sources += files('norm_loops.c')
op_families += {'normalization': 'Normalization'}
