measuring = files('measure.c', 'reference.c')
test_programs += {'name': 'accuracy', 'sources': files('bounds.c') + measuring}
executable('sweep', 'sweep.c', measuring, dependencies: internal_dep, build_by_default: false)
