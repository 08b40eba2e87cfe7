sources += files('checkpoint.c', 'layout.c')
