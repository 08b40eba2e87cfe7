sources += files('attention.c', 'batch_norm.c', 'classes.c', 'losses.c', 'normalization.c')
op_families += {'normalization': 'Normalization', 'attention': 'Attention', 'loss': 'Losses'}
