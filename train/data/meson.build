sources += files('accuracy.c', 'batcher.c', 'standardization.c')
