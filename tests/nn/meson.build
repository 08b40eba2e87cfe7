test_programs += [
  {'name': 'nn_exhaustion', 'sources': files('exhaustion.c') + counting_allocator},
  {'name': 'nn_layers', 'sources': files('layers.c')},
  {'name': 'nn_models', 'sources': files('models.c')},
  {'name': 'nn_programs', 'sources': files('programs.c')},
]
