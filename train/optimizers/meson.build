sources += files(
  'accumulate.c', 'groups.c', 'guards.c', 'lbfgs.c', 'line_search.c', 'methods.c', 'optimizer.c', 'schedule.c', 'step.c', 'update.c',
)
loop_sources += files('update_loops.c')
