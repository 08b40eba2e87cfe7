cold_sources += files('checkpoint.c', 'layout.c')
