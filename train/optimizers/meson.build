sources += files('guards.c', 'lbfgs.c', 'step.c', 'update.c')
cold_sources += files('accumulate.c', 'groups.c', 'line_search.c', 'methods.c', 'optimizer.c', 'schedule.c')
network_loop_sources += files('update_loops.c')
