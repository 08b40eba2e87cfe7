sweep = declare_dependency(
  link_with: static_library('test_sweep', 'cases.c', 'functions.c', 'feeds.c', 'tally.c',
                            include_directories: includes, dependencies: [samples, check]),
  dependencies: samples)

test_programs += {'name': 'sweep_forms', 'sources': files('forms.c'), 'dependencies': sweep}
