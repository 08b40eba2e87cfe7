sources += files(
  'averages.c', 'extremes.c', 'lines.c', 'norms.c', 'products.c', 'reduce.c', 'reductions.c', 'scans.c',
  'sorting.c', 'wholes.c',
)
cold_sources += files('statistics.c')
loop_sources += files('reduce_loops.c')
op_families += {'reduction': 'Reductions', 'statistics': 'Statistics', 'norm': 'Norms', 'extreme': 'Places of extremes',
                'sorting': 'Sorting', 'scan': 'Scans'}
