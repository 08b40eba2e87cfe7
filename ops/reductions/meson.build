sources += files('lines.c', 'order.c', 'reduce.c', 'reductions.c', 'scans.c', 'statistics.c')
loop_sources += files('reduce_loops.c')
op_families += {'reduction': 'Reductions', 'statistics': 'Statistics', 'order': 'Order', 'scan': 'Scans'}
