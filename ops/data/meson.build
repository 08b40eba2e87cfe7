sources += files('codes.c', 'convert.c', 'create.c', 'print.c', 'read.c', 'strided.c')
loop_sources += files('convert_loops.c', 'transpose_loops.c')
