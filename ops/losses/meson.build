sources += files('cross_entropy.c')
cold_sources += files('losses.c')
network_loop_sources += files('loss_loops.c')
op_families += {'loss': 'Losses'}
