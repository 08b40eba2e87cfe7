sources += files('batcher.c', 'standardization.c')
