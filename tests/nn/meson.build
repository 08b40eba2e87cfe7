test_programs += [
  {'name': 'nn_exhaustion', 'sources': files('../embedding/allocator.c', 'exhaustion.c')},
  {'name': 'nn_layers', 'sources': files('layers.c')},
  {'name': 'nn_models', 'sources': files('models.c')},
  {'name': 'nn_programs', 'sources': files('programs.c')},
]
if get_option('io')
  test_programs += {'name': 'nn_files', 'sources': files('files.c'), 'dependencies': scratch}
endif
