test_programs += [
  {'name': 'methods', 'sources': files('test_methods.c')},
  {'name': 'lbfgs', 'sources': files('test_lbfgs.c')},
  {'name': 'rows', 'sources': files('test_rows.c')},
  {'name': 'groups', 'sources': files('test_groups.c')},
  {'name': 'clipping', 'sources': files('test_clipping.c')},
  {'name': 'steps', 'sources': files('test_steps.c')},
  {'name': 'optimizer_exhaustion', 'sources': files('test_exhaustion.c') + counting_allocator},
]
