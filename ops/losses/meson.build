sources += files('cross_entropy.c', 'losses.c')
loop_sources += files('loss_loops.c')
op_families += {'loss': 'Losses'}
