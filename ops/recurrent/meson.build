sources += files('recurrent_steps.c')
cold_sources += files('recurrent.c')
network_loop_sources += files('cell_loops.c')
op_families += {'recurrent': 'Recurrent layers'}
