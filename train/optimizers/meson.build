sources += files('accumulate.c', 'methods.c', 'optimizer.c', 'schedule.c', 'step.c', 'update.c')
loop_sources += files('update_loops.c')
