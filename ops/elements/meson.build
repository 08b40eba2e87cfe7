sources += files('codes.c', 'convert.c', 'create.c', 'read.c', 'strided.c')
cold_sources += files('print.c')
loop_sources += files('convert_loops.c', 'move_loops.c', 'transpose_loops.c')
