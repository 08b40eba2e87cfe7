sources += files('attention.c', 'attention_heads.c', 'batch_norm.c', 'channel_norm.c', 'cross_entropy.c', 'losses.c',
                 'norm.c', 'normalization.c', 'recurrent.c', 'recurrent_steps.c', 'row_norm.c')
loop_sources += files('attention_loops.c', 'cell_loops.c', 'loss_loops.c', 'norm_loops.c')
op_families += {'normalization': 'Normalization', 'attention': 'Attention', 'recurrent': 'Recurrent layers',
                'loss': 'Losses'}
