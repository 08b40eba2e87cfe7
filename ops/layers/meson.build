sources += files('attention.c', 'batch_norm.c', 'channel_norm.c', 'classes.c', 'losses.c', 'norm.c', 'normalization.c', 'row_norm.c')
loop_sources += files('norm_loops.c')
op_families += {'normalization': 'Normalization', 'attention': 'Attention', 'loss': 'Losses'}
