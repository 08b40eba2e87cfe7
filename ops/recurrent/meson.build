sources += files('recurrent.c', 'recurrent_steps.c')
loop_sources += files('cell_loops.c')
op_families += {'recurrent': 'Recurrent layers'}
